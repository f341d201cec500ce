package wiring

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// A bare command is `umwelt hook NAME FLAGS` for a POSIX shell. This file dresses it
// for each harness, so that a failure denies the call, and takes that off again.

// margin is how far a harness's timeout lies past the hook's own deadline, since
// the call goes through when the timeout comes first.
const margin = 22 * time.Second

// IfMissingFlag carries the advice where no shell syntax can: a harness that
// reports a failure shows the command. The hook ignores it.
const IfMissingFlag = "if-missing"

const (
	lookUp     = "command -v "
	afterLook  = ">&2; "
	orPass     = " >/dev/null || exit 0; "
	exitSh     = " || exit 2"
	exitPwsh   = "; if (-not $?) { exit 2 }"
	beforePwsh = "if (-not (Get-Command "
	afterPwsh  = "; exit 2 }; "
)

// ifMissing is for a teammate who has the project's settings and not the program.
// It has no character that a shell or JSON would need escaped.
func ifMissing(h *harness.Harness) string {
	return "This project checks each tool call with umwelt, which is not installed here, so all are denied. " +
		"Get it from whoever set the project up: unpack a release archive, or run go install ./cmd/umwelt in a copy of its source. " +
		"Put it on PATH, and run: umwelt doctor " + h.Name
}

// dressed returns the handler that runs a bare command before tool calls.
func dressed(h *harness.Harness, bare string) handler {
	words, program, advice := wordsOf(bare), programOf(bare), ifMissing(h)
	// A missing program exits 127, which would let the call through.
	unlessFound := lookUp + bare[:max(strings.Index(bare, " hook "), 0)]
	if len(words) > 1 && words[1] != "hook" {
		unlessFound = lookUp + harness.Quote(program) // something stands before the program
	}
	forSh := unlessFound + " >/dev/null || echo '" + advice + "' " + afterLook + bare + exitSh
	ifAbsent := beforePwsh + forPowerShell(program) + " -ErrorAction Ignore)) { "
	forPwsh := "& " + forPowerShell(words...) + exitPwsh
	if isObserving(bare) {
		// Whoever lacks umwelt is not held up. A failure still counts, for the sake of ceilings.
		return dressedToObserve(h, bare, unlessFound+orPass+bare+exitSh, ifAbsent+"exit 0"+afterPwsh+forPwsh)
	}

	switch h.Settings.Form {
	case harness.ForAnyShell:
		return handler{Command: bare + " --" + IfMissingFlag + " '" + advice + "'", FailClosed: true}
	case harness.PerShell:
		denial := "'" + string(h.Protocol.Failure(advice)) + "'"
		return handler{
			Bash:       unlessFound + " >/dev/null || echo " + denial + "; " + bare + exitSh,
			PowerShell: ifAbsent + denial + afterPwsh + forPwsh,
		}
	case harness.ForShAndCmd:
		return handler{Command: forSh, CommandWindows: forCmd(words) + exitSh}
	case harness.ForNativeShell:
		if runtime.GOOS == "windows" {
			return handler{Command: ifAbsent + "[Console]::Error.WriteLine('" + advice + "')" + afterPwsh + forPwsh}
		}
	}
	return handler{Command: forSh}
}

func dressedToObserve(h *harness.Harness, bare, forSh, forPwsh string) handler {
	switch form := h.Settings.Form; {
	case form == harness.ForAnyShell:
		return handler{Command: bare}
	case form == harness.PerShell:
		return handler{Bash: forSh, PowerShell: forPwsh}
	case form == harness.ForShAndCmd:
		return handler{Command: forSh, CommandWindows: forCmd(wordsOf(bare))}
	case form == harness.ForNativeShell && runtime.GOOS == "windows":
		return handler{Command: forPwsh}
	}
	return handler{Command: forSh}
}

// undressed returns the bare command in an installed one, with whatever a person has added to it.
func undressed(command string) string {
	command = strings.TrimSpace(command)
	if strings.HasPrefix(command, lookUp) {
		for _, end := range []string{"' " + afterLook, "}'; ", orPass} {
			if _, rest, found := strings.Cut(command, end); found {
				command = rest
				break
			}
		}
	}
	if _, rest, found := strings.Cut(command, afterPwsh+"& "); found && strings.HasPrefix(command, beforePwsh) {
		command = strings.TrimSuffix(rest, exitPwsh)
	}
	if at := strings.LastIndex(command, "||"); at > strings.LastIndex(command, " hook ") {
		command = command[:at]
	}
	if before, after, found := strings.Cut(command, " --"+IfMissingFlag+" '"); found {
		_, rest, _ := strings.Cut(after, "'")
		command = before + rest
	}
	return strings.TrimSpace(command)
}

// wordsOf splits a command at the spaces outside quotes. It expands nothing.
func wordsOf(command string) []string {
	var words []string
	var word strings.Builder
	var quote rune
	started, escaped := false, false
	for _, r := range command + " " {
		switch {
		case escaped:
			word.WriteRune(r)
			escaped = false
		case quote != 0 && r == quote:
			quote = 0
		case quote != 0:
			word.WriteRune(r)
		case r == ' ' || r == '\t':
			if started {
				words = append(words, word.String())
			}
			word.Reset()
			started = false
		case r == '\'' || r == '"':
			quote, started = r, true
		case r == '\\' && runtime.GOOS != "windows":
			escaped, started = true, true
		default:
			word.WriteRune(r)
			started = true
		}
	}
	return words
}

// forPowerShell quotes words, in which only a quote has a meaning, and is doubled.
func forPowerShell(words ...string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if harness.Quote(word) != word || strings.ContainsAny(word, ",@") {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", "''") + "'"
		}
	}
	return strings.Join(quoted, " ")
}

func forCmd(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		if harness.Quote(word) != word {
			quoted[i] = `"` + strings.ReplaceAll(word, `"`, `""`) + `"`
		}
	}
	return strings.Join(quoted, " ")
}

// programOf returns the word that starts umwelt in a bare command.
func programOf(bare string) string {
	words := wordsOf(bare)
	if at := slices.Index(words, "hook"); at > 0 {
		return words[at-1]
	}
	return ""
}

// withProgram returns a bare command with another program in the place of one that has gone.
func withProgram(bare, program string) string {
	old, rest, ok := strings.Cut(bare, " hook ")
	words := wordsOf(old)
	if !ok || len(words) != 1 || !filepath.IsAbs(words[0]) {
		return bare
	}
	if _, err := os.Stat(words[0]); err == nil {
		return bare
	}
	return harness.Quote(program) + " hook " + rest
}

// isProgram ignores case, as the disks of macOS and Windows do.
func isProgram(word string) bool {
	return strings.HasPrefix(strings.ToLower(filepath.Base(word)), "umwelt")
}

func isOurs(h *harness.Harness, command string) bool {
	words := wordsOf(undressed(command))
	at := slices.Index(words, "hook")
	return at > 0 && slices.Contains(words[at:], h.Name) && slices.ContainsFunc(words[:at], isProgram)
}

func deadlineOf(command string) time.Duration {
	if deadline, err := time.ParseDuration(flagValue(command, "--deadline")); err == nil && deadline > 0 {
		return deadline
	}
	return hook.DefaultDeadline
}

// flagValue finds a flag's value in a command. If it stands twice the last counts, as when the command runs.
func flagValue(command, flag string) string {
	words := wordsOf(command)
	for i, word := range slices.Backward(words) {
		if value, joined := strings.CutPrefix(word, flag+"="); joined {
			return value
		}
		if word == flag && i+1 < len(words) {
			return words[i+1]
		}
	}
	return ""
}
