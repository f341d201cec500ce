package harness

import (
	"errors"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"unicode"
)

// ShellArgument names the shell of a call that is not written in bash, and PowerShell is one.
const (
	ShellArgument = "shell"
	PowerShell    = "powershell"
)

// startsWithDrive says whether a path is "c:", or starts from there, with or without
// the slash that an editor's URLs put before it.
func startsWithDrive(path string) bool {
	path = strings.TrimPrefix(path, "/")
	hasDrive := len(path) >= 2 && path[0] < unicode.MaxASCII && unicode.IsLetter(rune(path[0])) && path[1] == ':'
	return hasDrive && (len(path) == 2 || path[2] == '/' || path[2] == '\\')
}

// fromWindows says that the harness runs on Windows. The hook may not, as under WSL.
func (e *Event) fromWindows() bool {
	return runtime.GOOS == "windows" || startsWithDrive(e.Workspace) || startsWithDrive(e.Cwd)
}

// readAsWindows marks a command that is PowerShell there, though its tool runs bash elsewhere.
func (e *Event) readAsWindows() error {
	p := &e.Harness.Protocol
	if e.Tool != "" && e.Tool == p.powerShellOnWindows {
		e.Args[ShellArgument] = jsonValue(PowerShell)
	}
	// Copilot calls its PowerShell tool Bash in Claude Code's hook.
	if e.Borrowed && e.Tool == "Bash" {
		e.Args[ShellArgument] = jsonValue(PowerShell)
	}
	if p.pipedByPowerShell && e.namesPathBeyondASCII() {
		// Version 5.1 reads the event in the system's code page, so such a name would miss its rules.
		if _, err := exec.LookPath("pwsh"); err != nil {
			return errors.New("a path in it has letters that Windows PowerShell 5.1 garbles; install PowerShell 7, which the harness then uses")
		}
	}
	return nil
}

func (e *Event) namesPathBeyondASCII() bool {
	texts := []string{e.Cwd, e.Workspace}
	for _, effect := range Effects(e.Tool) {
		paths := slices.Concat(effect.Folders, effect.Include)
		if slices.Contains([]Action{Reads, Writes, Edits, Deletes, Lists, Globs}, effect.Does) {
			paths = append(paths, effect.Args...)
		}
		for _, name := range paths {
			texts = append(texts, string(e.Args[name]))
		}
	}
	return strings.ContainsFunc(strings.Join(texts, ""), func(r rune) bool { return r > unicode.MaxASCII })
}
