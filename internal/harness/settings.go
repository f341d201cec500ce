package harness

import "time"

// Settings says where a harness keeps its hooks and in what form: what
// `umwelt hook install` writes and `umwelt doctor` reads.
type Settings struct {
	// File holds the hooks, in a project and in the home folder. A project's
	// LocalFiles may hold more.
	File       string
	LocalFiles []string
	// PlainJSON says that it skips a file with a comment or a trailing comma.
	PlainJSON bool
	// Version, if set, is the JSON that the file must have as its "version".
	Version string

	// Matcher matches every tool, in the group that holds a handler. With none,
	// handlers stand in the event's list by themselves, and have no "type".
	Matcher string
	// NamesHandlers says that a handler has a "name".
	NamesHandlers bool
	// TimeoutUnit is the unit of a handler's "timeout".
	TimeoutUnit time.Duration
	// HasFailClosed says that a handler can ask, with "failClosed", that any
	// failure deny the call.
	HasFailClosed bool

	// OffSwitches are the settings that stop all hooks from running.
	OffSwitches []Setting
	// DisabledList points to a list of the names of hooks that do not run.
	DisabledList string
	// AfterInstall is said when a hook was written, and Unseen by doctor, of a
	// step that is left to the user.
	AfterInstall, Unseen string

	// WriteCall returns a call that writes a file, with which doctor tries the hook.
	WriteCall func(path string) (tool string, args map[string]string)
}

// Setting is a JSON pointer, with the JSON that stands there.
type Setting struct{ Pointer, Value string }
