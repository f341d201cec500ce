package shell

import "github.com/umwelt-policy/umwelt/checker"

// Effect is one thing that a command may do: a [Run], [File], [*Selection], [*Settings],
// [Mention], [Copy], [Link], [Fetch], [Variable], [Patch] or [Unknown].
type Effect interface{ effect() }

// Run starts a program or a builtin.
type Run struct {
	// Name is the word as typed.
	Name string
	// ID is the bare name if Name is bare or is just what PATH resolves that
	// name to. Otherwise it is a path, starting "./" inside the root, and Alias
	// is its base name.
	ID, Alias string
	// Open says that the program is not known; ID is then empty.
	Open bool
	// Free marks a wrapper that only passes a command on, or a builtin that
	// only steers the shell. It needs no grant and need not be in the world,
	// but a denial that names it holds.
	Free bool
	// Respelt marks a free run that is another spelling of the one before it. Only
	// a denial of those very words holds, not one of the whole program.
	Respelt bool
	// Builtin says that the shell does the work itself, so no process starts.
	Builtin bool
	// Through is the ID of the sudo or doas that starts it, if one does.
	Through string
	Reach   Reach
	Command checker.Command
}

// Reach says how much of what a program does is among the command's effects.
type Reach uint8

const (
	// Unseen is a program that runs code which its words do not show, or that nothing describes.
	Unseen Reach = iota
	// Described is a program that does no more than its description says.
	Described
	// Inert is a described program that touches nothing here but its input and output.
	Inert
)

// Path names a file. Text is absolute and is not cleaned, since ".." follows links.
type Path struct {
	Text string
	// Open says that Text is only the known start of the path, perhaps empty.
	// What follows may hold "..", so the start proves nothing in its favour.
	Open bool
}

// Walk says what a recursive access reaches beneath a folder.
type Walk struct {
	// Follow says that links beneath the folder are followed. Otherwise a
	// search skips them, and a copy or a deletion takes the link itself.
	Follow bool
	// SkipIgnored leaves out what .gitignore files ignore, and SkipHidden the
	// names that start with a dot.
	SkipIgnored, SkipHidden bool
	// SkipGit leaves out folders named .git.
	SkipGit bool
	// GitRules says that only git's ignore files count, not ripgrep's.
	GitRules bool
	// Search says that the files are only searched, so that one which may not be
	// read is met in passing and a person may let the call go on.
	Search bool
	// Keep, if set, is asked about each entry, by its slash-separated path from
	// the folder. A folder that is not kept is not entered.
	Keep func(rel string, dir bool) bool
	// Force, if set, names the entries that are taken although they are ignored
	// or hidden, as with ripgrep's --glob. Keep still applies.
	Force func(rel string, dir bool) bool
}

// File reads, writes or deletes a file.
type File struct {
	Access checker.Access
	Path   Path
	// NoFollow says that a link in the last place is itself meant, as for rm.
	NoFollow bool
	// Walk is set if the access reaches all beneath Path when that is a folder.
	// A Read with no Walk of an existing folder opens no file.
	Walk *Walk
	// Folder says that Path is a folder that is made or removed, not a file.
	Folder bool
	// IfExists says that there is no access if nothing is at Path today: the
	// word may as well be a revision or a package.
	IfExists bool
	// Purpose marks an open write that is what the command is for, as unpacking
	// an archive into a folder is. It stays beneath the known start of Path. With
	// Folder, the names do not matter, as when packages are installed there.
	Purpose bool
}

// Selection is an access to each of the files that git picks for a command.
type Selection struct {
	Access checker.Access
	// Top is the real path from which the names start.
	Top string
	// List asks git for the names. It may name a file twice, or one that is only in the history.
	List func() ([]string, error)
}

// Settings is the printing of git's settings, or of its remotes' addresses.
type Settings struct {
	// HaveLogin asks git whether those hold a password or a token.
	HaveLogin func() (bool, error)
}

// Mention is a word that names a file, but of which nothing says what the program
// does with it. It may as well be plain text.
type Mention struct {
	Path string
	// MayWrite says that the file may be changed, and Output that the word stands
	// where programs name their output.
	MayWrite, Output bool
	// Bare says that the word looks like no path, as "build" does.
	Bare bool
	// Purpose says that to write it is a part of the command's work, as with a lock
	// file. A confined command declares that, so that an approval covers it.
	Purpose bool
}

// Variable puts the value of an inherited variable where it can be printed or sent.
type Variable struct {
	// Name is empty for the whole environment.
	Name string
	// Common marks one that every program is given, such as HOME. It needs no grant
	// and need not be in the world, but a denial that names it holds.
	Common bool
}

// Copy reads From and writes To, which is the copy's own name and not the
// folder that receives it. With Walk, each file beneath From is read and its
// counterpart beneath To is written. Move deletes the source too.
type Copy struct {
	From, To Path
	Move     bool
	// NoFollow says that a link at From is itself copied or moved.
	NoFollow bool
	Walk     *Walk
}

// Link writes a link at Path. Target is absolute. A hard link is a second name
// for Target, so it amounts to reading and writing it.
type Link struct {
	Path, Target Path
	Hard         bool
}

// Fetch opens a connection. URL always has a scheme, which may be one such as
// "ssh" or "tcp".
type Fetch struct {
	URL string
	// Open says that URL is only the known start, perhaps empty.
	Open bool
	// Method is in upper case, or empty if it is not known.
	Method string
	// AnyPath says that the host is certain but the paths requested are not.
	AnyPath bool
	// Mentioned says that the URL is only a word of the command, and may be plain text.
	Mentioned bool
}

// Patch applies Text, in the format of apply_patch, in the folder Dir.
type Patch struct{ Text, Dir string }

// Unknown is a part of the command that cannot be known before it runs. It
// makes the call at most `ask`. Reason is a phrase for the agent.
type Unknown struct{ Reason string }

func (Run) effect()        {}
func (File) effect()       {}
func (*Selection) effect() {}
func (*Settings) effect()  {}
func (Mention) effect()    {}
func (Variable) effect()   {}
func (Copy) effect()       {}
func (Link) effect()       {}
func (Fetch) effect()      {}
func (Patch) effect()      {}
func (Unknown) effect()    {}
