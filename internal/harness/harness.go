// Package harness holds all that umwelt knows of the programs that run agents.
// Each has one file, which fills in a [Harness]: its tools and what their
// arguments mean, its files, its settings, its events and its answers.
//
// To add a harness, write its file and name it in [all].
package harness

import (
	"fmt"
	"slices"
	"strings"
)

// all lists the tool sets, in the order in which messages name them.
var all = [...]*Harness{&claudeCode, &codex, &gemini, &cursor, &copilot, &opencode, &filesystemServer}

// Harness describes a program that runs an agent. An MCP server whose tools are
// built in has only a Name, a Server and Tools.
type Harness struct {
	// Name is its name in a world's `harnesses` and on the command line.
	Name string
	// Server is the name that people give this MCP server in their settings.
	Server string
	Tools  []Tool
	// PlainNames says that its tools are named with everyday words, as an MCP server's may be too.
	PlainNames bool
	// MCPNames is how it spells the name of an MCP server's tool.
	MCPNames Spelling

	// Guarded holds `:glob()` patterns for the files through which it can be
	// given hooks, servers or permissions.
	Guarded []string
	// Credentials are the files and folders with its keys, from its [Harness.HomeFolder].
	Credentials []string
	// Imports is set if it loads files that can pull in others.
	Imports *Imports
	// RoleFolders are where a project keeps its skills and sub-agents.
	RoleFolders []string
	// OwnFolders lie outside the project, and it has the agent use them.
	OwnFolders []Folder

	Settings Settings
	Protocol Protocol
}

func (h *Harness) String() string { return h.Name }

// ToolNames returns the names of its tools, sorted.
func (h *Harness) ToolNames() []string {
	var names []string
	for i := range h.Tools {
		names = append(names, h.Tools[i].Names...)
	}
	slices.Sort(names)
	return names
}

// Hooked returns the harnesses that ask a hook before each tool call.
func Hooked() []*Harness {
	return slices.DeleteFunc(slices.Clone(all[:]), func(h *Harness) bool { return h.Server != "" })
}

// HookedNames returns the names of [Hooked].
func HookedNames() []string { return namesOf(Hooked()) }

// Names returns the names that a world's `harnesses` takes.
func Names() []string { return namesOf(all[:]) }

func namesOf(harnesses []*Harness) []string {
	names := make([]string, len(harnesses))
	for i, h := range harnesses {
		names[i] = h.Name
	}
	return names
}

// Choices names the hooked harnesses in a message: "a, b or c".
func Choices() string {
	names := HookedNames()
	last := len(names) - 1
	return strings.Join(names[:last], ", ") + " or " + names[last]
}

// InstallExample returns a command that installs the hook, and the other names that it takes.
func InstallExample() (command, others string) {
	names := HookedNames()
	return "umwelt hook install " + names[0], strings.Join(names[1:], ", ")
}

// Find returns the hooked harness with a name.
func Find(name string) (*Harness, error) {
	for _, h := range Hooked() {
		if h.Name == name {
			return h, nil
		}
	}
	return nil, fmt.Errorf("unknown harness %q; use %s", name, Choices())
}

// speltNames returns the names that harnesses give to the tools of a server that goes by its usual name.
func (h *Harness) speltNames() (spelt []string) {
	for _, tool := range h.ToolNames() {
		if h.Server != "" {
			spelt = append(spelt, Spellings(h.Server, tool)...)
		}
	}
	return spelt
}

// Tools returns the tools of one set, or nil if there is no such set.
func Tools(name string) []string {
	for _, h := range all {
		if h.Name == name {
			return slices.Concat(h.ToolNames(), h.speltNames())
		}
	}
	return nil
}

// GuardedFiles returns the Guarded patterns of every harness.
func GuardedFiles() []string { return gather(func(h *Harness) []string { return h.Guarded }) }

// DependencyFolders names the folders of installed packages. Many a package ships its
// author's settings by mistake, and no harness loads them from there.
func DependencyFolders() []string { return []string{"node_modules", "site-packages"} }

// RoleFolders returns the RoleFolders of every harness.
func RoleFolders() []string { return gather(func(h *Harness) []string { return h.RoleFolders }) }

// OwnFolders returns the OwnFolders of every harness.
func OwnFolders() []Folder { return gather(func(h *Harness) []Folder { return h.OwnFolders }) }

func gather[T any](part func(*Harness) []T) []T {
	var items []T
	for _, h := range all {
		items = append(items, part(h)...)
	}
	return items
}
