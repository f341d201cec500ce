package harness

import (
	"os"
	"path/filepath"
	"time"
)

// Settings says where a harness keeps its hooks and in what form: what
// `umwelt hook install` writes and `umwelt doctor` reads.
type Settings struct {
	// File holds the hooks in a project, and its LocalFiles may hold more.
	File       string
	LocalFiles []string
	// UserFile, in UserFolder, holds those for all of a user's projects.
	UserFolder UserFolder
	UserFile   string
	// OnlyWhereStarted says that it reads no project's file from a folder above its own.
	OnlyWhereStarted bool
	// PlainJSON says that it skips a file with a comment or a trailing comma, and
	// SkipsLinks one that is reached through a link.
	PlainJSON, SkipsLinks bool
	// TakesByteOrderMark says that the file may start with that of UTF-8.
	TakesByteOrderMark bool
	// OnlyKeys, if set, are all that the file may have at its top.
	OnlyKeys []string
	// Version, if set, is the JSON that the file must have as its "version".
	Version string

	Form Form
	// Matcher matches every tool, in the group that holds a handler. With none,
	// handlers stand in the event's list by themselves.
	Matcher string
	// NamesHandlers says that a handler has a "name".
	NamesHandlers bool
	// MergesEqualHooks says that it runs a command once, though several files have it.
	MergesEqualHooks bool
	// TimeoutUnit is the unit of a handler's timeout.
	TimeoutUnit time.Duration
	// Script is the text of a [Plugin], in which "SETTINGS" stands for its JSON.
	Script *string
	// Companion is a further file that the hook needs, if it has a Path.
	Companion Companion

	// OffSwitches are the settings that stop all hooks from running. They count in the
	// files that hold hooks, and in a project's SwitchFiles and the UserSwitchFiles.
	OffSwitches                  []Setting
	SwitchFiles, UserSwitchFiles []string
	// OffVariables do the same when they are set in its environment.
	OffVariables []string
	// DisabledList points to a list of the names of hooks that do not run.
	DisabledList string
	// AfterInstall is said when a hook was written, of a step that is left to the user.
	AfterInstall string

	// DeniesReads says that it opens some files before it asks the hook, unless a
	// "Read(pattern)" in permissions.deny stops it.
	DeniesReads bool
	// SkipsDotenv points to the switch that keeps it from loading .env into its commands.
	SkipsDotenv string

	// WriteCall returns a call that writes a file, with which doctor tries the hook.
	WriteCall func(path string) (tool string, args map[string]string)
}

// Form is how a harness is given the hook's command.
type Form uint8

const (
	// ForSh is a "command" for a POSIX shell, which Windows has from Git.
	ForSh Form = iota
	// ForShAndCmd adds a "commandWindows".
	ForShAndCmd
	// ForNativeShell is a "command" that PowerShell runs on Windows.
	ForNativeShell
	// ForAnyShell is a "command" that both sh and PowerShell 5.1 can run, and
	// "failClosed" to make any failure deny the call.
	ForAnyShell
	// PerShell is a "bash" and a "powershell".
	PerShell
	// Plugin is a script that starts the command, in a file that is wholly umwelt's.
	Plugin
)

// Companion is a file that is wholly umwelt's.
type Companion struct {
	// Path starts from the folder of the file that holds the hook.
	Path string
	// Text is given the word that starts umwelt.
	Text func(program string) string
	// ToConfine says that only a hook that confines commands needs it.
	ToConfine bool
}

// UserFolder is a folder that a variable names, or else that lies in the home folder.
type UserFolder struct{ Variable, Default string }

// Path returns the folder, or "" if there is no home folder.
func (u UserFolder) Path() string {
	if path := os.Getenv(u.Variable); filepath.IsAbs(path) {
		return path
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, filepath.FromSlash(u.Default))
}

// Setting is a JSON pointer, with the JSON that stands there.
type Setting struct{ Pointer, Value string }
