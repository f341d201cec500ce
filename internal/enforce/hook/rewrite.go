package hook

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

// This file writes the command that runs a script in the sandbox.

// conflictNotice goes before a command of which a part would rather run outside.
const conflictNotice = "echo 'umwelt: a program here needs your own credentials, but the others keep it in the sandbox; if it fails, run it in a call of its own' >&2; "

// One of these ends the words of `umwelt run`, which judges the command again. Were
// it always told of an approval, a process in the background could swap a link in
// between, and have a file approved that nobody was asked about.
const (
	beforeScript         = " --judged -- bash -c "
	beforeApprovedScript = " --approved -- bash -c "
)

// folderFileAge is how long the note of a command's last folder is kept. The shell reads it at once.
const folderFileAge = 10 * time.Minute

// mayChangeFolder matches the words by which a script can end in another folder.
var mayChangeFolder = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b(cd|pushd|popd|source|eval)\b|(^|[\s;&(])\.\s`)
})

// wrap returns the command that runs a script in the sandbox.
func (s *session) wrap(script string) (string, error) {
	if s.replayed != nil {
		return "", nil // nothing is going to run
	}
	words, err := s.runWords()
	if err != nil || !s.event.Harness.Protocol.KeepsFolder || !mayChangeFolder().MatchString(script) {
		return s.commandLine(words, script), err
	}
	// The script's `cd` ends with the sandbox, so the harness's own shell repeats it, and keeps the status.
	file, err := s.folderFile(script)
	return s.commandLine(append(words, "--cwd-file", file), script) +
		"; umwelt_status=$?; { IFS= read -r umwelt_folder < " + harness.Quote(file) + `; cd -- "${umwelt_folder:-.}"; } 2>/dev/null` +
		`; umwelt_folder=; (exit "$umwelt_status")`, err
}

// asApproved returns the rewritten arguments for a command that a person approves.
func (s *session) asApproved(input harness.Arguments) harness.Arguments {
	if s.wrapped == "" {
		return input
	}
	approved := strings.Fields(beforeApprovedScript)
	copy(s.runArgs[len(s.runArgs)-len(approved)-1:], approved)
	before := strings.TrimSuffix(harness.CommandOf(input), s.wrapped)
	return harness.WithCommand(input, before+strings.Replace(s.wrapped, beforeScript, beforeApprovedScript, 1))
}

// FolderNotes returns the folder of the state in which scripts' last folders are noted.
func FolderNotes(state string) string { return filepath.Join(state, "folders") }

// folderFile returns where a script's last folder is to be noted, and clears old notes away.
func (s *session) folderFile(script string) (string, error) {
	folder := FolderNotes(s.gate.State())
	entries, _ := os.ReadDir(folder) // it may be missing
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > folderFileAge {
			_ = os.Remove(filepath.Join(folder, entry.Name())) // another hook may have come first
		}
	}
	// Calls that run side by side must not share a file, while one that is asked about again must keep its own.
	name := sha256.Sum256([]byte(s.gate.Conversation() + "\x00" + s.event.Cwd + "\x00" + script))
	return filepath.Join(folder, fmt.Sprintf("%x", name[:8])), os.MkdirAll(folder, 0o700)
}

// runWords returns the start of an `umwelt run` that decides as this hook does.
func (s *session) runWords() ([]string, error) {
	words, err := s.runCommand()
	flag := func(name, value string) {
		if value != "" {
			words = append(words, name, value)
		}
	}
	if s.opts.Table != "" {
		flag("--table", s.opts.Table)
		flag("--root", s.gate.Judge().Root())
	}
	files, _ := s.gate.Source()
	flag("--world", files.World)
	for _, policy := range files.Policies {
		flag("--policy", policy)
	}
	for _, name := range slices.Sorted(maps.Keys(files.Reading.Vars)) {
		flag("--var", name+"="+files.Reading.Vars[name])
	}
	c := s.context()
	flag("--mode", c.Mode)
	flag("--principal", c.Principal)
	flag("--tool", c.Tool)
	flag("--state", s.gate.State())
	flag("--conversation", s.gate.Conversation())
	return words, err
}

// unwrap returns the script inside a command, if that is exactly one of our rewrites.
func (s *session) unwrap(command string) (string, bool) {
	command = strings.TrimPrefix(command, conflictNotice)
	if head, rest, ok := strings.Cut(command, beforeApprovedScript); ok && !strings.Contains(head, beforeScript) {
		command = head + beforeScript + rest
	}
	_, quoted, ok := strings.Cut(command, beforeScript)
	if !ok {
		return "", false
	}
	// A guess at the quoted word is enough, since the whole is compared afterwards.
	script, _, _ := strings.Cut(quoted, ";")
	if rest, ok := strings.CutPrefix(quoted, "'"); ok {
		script, _, _ = strings.Cut(strings.ReplaceAll(rest, `'\''`, "\x00"), "'")
		script = strings.ReplaceAll(script, "\x00", "'")
	}
	again, err := s.wrap(script)
	return script, err == nil && again == command
}
