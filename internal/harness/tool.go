package harness

import "slices"

// Class is the class that a built-in tool has in every world.
type Class string

// The classes of built-in tools.
const (
	Shell       Class = "shell"       // runs commands
	Read        Class = "read"        // reads or lists files
	Write       Class = "write"       // changes files
	Web         Class = "web"         // reaches the network
	Agent       Class = "agent"       // starts or steers other agents
	Skill       Class = "skill"       // loads a skill
	Remote      Class = "remote"      // acts on the vendor's or another service
	Bookkeeping Class = "bookkeeping" // touches nothing outside the conversation
)

type names = []string

// Tool describes one built-in tool, or several that differ only by name.
type Tool struct {
	Names   []string
	Class   Class
	Effects []Effect
}

// Effect is one thing that a tool does, with the arguments that say to what.
// Each list holds the names that one argument has had; all that a call gives are
// judged. A dotted name reaches into an object.
type Effect struct {
	Does Action
	// Args hold what is acted on: the path, the command, the URL or the pattern.
	Args []string
	// Optional says that a call may give none of Args. Unless says so only of a
	// call that gives the argument with that name.
	Optional bool
	Unless   string
	// List says that an argument may be a list: of paths, or of a command's words.
	List bool

	// Folders hold where a command starts or a search looks; without one, that is
	// the call's folder. MayIgnoreFolders says that it can be so in any case.
	Folders          []string
	MayIgnoreFolders bool
	// To holds where a file is moved.
	To []string

	// Of names the harness whose files are loaded. Text holds what the call puts into
	// a file or a skill, and Replaced the text that this takes the place of.
	Of             string
	Text, Replaced []string

	// Include and Exclude hold a search's globs, and Types ripgrep's file types.
	Include, Exclude, Types []string
	// A search opens what git ignores if a switch in IgnoredIfTrue is true, or
	// one in IgnoredIfFalse is false. GitIfFalse does the same for .git.
	IgnoredIfTrue, IgnoredIfFalse, GitIfFalse []string
}

// ImportsOf returns the harness that Of names.
func (e *Effect) ImportsOf() *Harness {
	return all[slices.IndexFunc(all[:], func(h *Harness) bool { return h.Name == e.Of })]
}

// Action is a kind of effect. Package toolcall judges each.
type Action uint8

// The actions, by what their Args hold.
const (
	RunsBash       Action = iota + 1 // a bash command
	RunsPowerShell                   // a command that umwelt cannot read
	Reads                            // a file
	Writes                           // a file
	Edits                            // a file, of which some is also shown
	Deletes                          // a file or a folder
	MakesFolder                      // a folder
	Moves                            // a file or a folder, which goes to To
	Patches                          // a patch, which names its files
	Lists                            // a folder
	ListsTree                        // a folder, with all beneath it
	FindsNames                       // a glob, or a part of a name, to look for beneath Folders
	Globs                            // a glob, matched in Folders
	Ripgreps                         // a pattern for `rg --hidden`, where a glob in Include opens even ignored files
	Greps                            // a pattern for a search that skips ignored files whatever Include says
	ReadsGlobs                       // globs that ignore case, whose files are all read
	ReadsURI                         // a URI, which may be a file's
	Fetches                          // a URL
	FetchesInText                    // free text with URLs in it
	LoadsSkill                       // the name of a skill
	LoadsImports                     // nothing: the harness loads its [Imports] for the files that the call reaches
	ExpandsSkill                     // the name of a skill, whose commands are run and whose mentions are read
	Mentions                         // free text, in which each "@path" is read
	GuessesFile                      // a file; if it is missing, the tool edits another whose path ends so
	Nothing                          // what touches nothing that a policy speaks of
)

func (h *Harness) tool(name string) *Tool {
	for i := range h.Tools {
		if slices.Contains(h.Tools[i].Names, name) {
			return &h.Tools[i]
		}
	}
	return nil
}

// Effects returns what the built-in tool with a name does. A call does not say
// which harness it comes from, so where several have the name, it has the
// effects of them all and takes the arguments of any.
func Effects(tool string) []Effect {
	var effects []Effect
	for _, h := range all {
		t := h.tool(tool)
		if t == nil {
			continue
		}
		for _, e := range t.Effects {
			same := slices.IndexFunc(effects, func(other Effect) bool { return other.Does == e.Does && other.Optional == e.Optional })
			if same < 0 {
				effects = append(effects, e)
			} else {
				effects[same].merge(e)
			}
		}
	}
	return effects
}

func (e *Effect) merge(other Effect) {
	add := func(to *[]string, more []string) {
		for _, name := range more {
			if !slices.Contains(*to, name) {
				*to = append(slices.Clip(*to), name)
			}
		}
	}
	add(&e.Args, other.Args)
	add(&e.Folders, other.Folders)
	add(&e.To, other.To)
	add(&e.Include, other.Include)
	add(&e.Exclude, other.Exclude)
	add(&e.Types, other.Types)
	add(&e.IgnoredIfTrue, other.IgnoredIfTrue)
	add(&e.IgnoredIfFalse, other.IgnoredIfFalse)
	add(&e.GitIfFalse, other.GitIfFalse)
	e.List = e.List || other.List
	e.MayIgnoreFolders = e.MayIgnoreFolders || other.MayIgnoreFolders
}

// Classes returns the classes of a built-in tool, or nil for any other tool. A
// name has the same class in every harness that has it.
func Classes(tool string) []string {
	tool = BuiltIn(tool)
	for _, h := range all {
		if t := h.tool(tool); t != nil {
			return []string{string(t.Class)}
		}
	}
	return nil
}

// Knows says whether a tool is built in, so that its arguments need no describing.
func Knows(tool string) bool { return Classes(tool) != nil }

// IsShell says whether a tool is a built-in one that runs commands.
func IsShell(tool string) bool { return slices.Contains(Classes(tool), string(Shell)) }

// IsOwnTool says whether a name is that of a harness's own tool, and of no tool
// of the filesystem server. No MCP tool is ever taken for such a tool.
func IsOwnTool(name string) bool {
	return !IsFilesystemTool(name) && slices.ContainsFunc(all[:], func(h *Harness) bool { return h.tool(name) != nil })
}
