// Package world reads world files, which say what exists. Call [Load] first.
//
// A loaded world has its includes resolved and narrowed. Because a call is
// decided in a world and in all that it includes, an entity can have other
// classes and attributes in each; every such reading is a view.
package world

import (
	"sync"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/walk"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// World is what exists.
type World struct {
	// Root is the outermost world's root folder, absolute and free of links.
	Root string
	// Views is at least one. View zero is that of the outermost file.
	Views int
	// Entities are those listed one by one, sorted by type and id.
	Entities []Entity
	// Scopes hold what exists by pattern. They are already narrowed, so an id
	// exists if it is listed or any scope holds it.
	Scopes []Scope
	// Ignored holds, as a union, the ids of the files that git ignores.
	Ignored []Ignore
	Mounts  []Mount
	Fixed   []Fixed
	// Inputs are the files read, the outermost world file first.
	Inputs []Input
	// AttributeNames holds, by type, the attributes that any file gives, even to
	// an entity that is narrowed away. Selectors may test them all.
	AttributeNames map[string][]string
	// OwnTypes are the places that name a type which the policy must declare.
	OwnTypes []Line
	// Gitignores spells Ignored, for snapshots.
	Gitignores []snapshot.Ignore
	// TreeFiles is what the walk found, in the form of [Options.TreeFiles].
	TreeFiles []string
	// Discoveries are the `discover` entries of every file, as written.
	Discoveries []Discovery
	// Sources are the world files, the outermost first.
	Sources []*diag.Source
	// Unsaved is that of the [Options].
	Unsaved Unsaved

	// readsIgnores says that the tree's .gitignore files were looked for.
	readsIgnores bool
	// tree lists today's files once. It is nil if nothing is enumerated.
	tree func() *walk.Dir
	// beyond holds, by id, the folders that only [World.HasName] has listed.
	beyond sync.Map
}

// Discovery is one `discover` entry, before any narrowing.
type Discovery struct {
	// Matcher is "filesystem" or "acc".
	Matcher string
	// IDs holds the files beneath the outermost root at which it looks.
	IDs       *automata.Lang
	Ignorable bool
	// Found is the number of files that an "acc" entry read.
	Found int
	Span  diag.Span
}

// Origin says how an entity or a scope came to be in the world.
type Origin struct {
	// Provenance is "explicit", "discovered", "projected" or "included".
	Provenance string
	// From names the file that brought it.
	From string
}

// Unclamped returns the same world without [World.Fixed], for a second policy
// that is enforced beside the first.
func (w *World) Unclamped() *World {
	return &World{
		Root: w.Root, Views: w.Views, Entities: w.Entities, Scopes: w.Scopes, Ignored: w.Ignored, Mounts: w.Mounts,
		Inputs: w.Inputs, AttributeNames: w.AttributeNames, OwnTypes: w.OwnTypes, Gitignores: w.Gitignores, TreeFiles: w.TreeFiles,
		Discoveries: w.Discoveries, Sources: w.Sources, tree: w.tree, readsIgnores: w.readsIgnores,
	}
}

// Entity is one listed entity. It also has the classes of each scope that holds it.
type Entity struct {
	Type, ID string
	// Facts has one element for each view.
	Facts []Facts
	// Described says that `args` was given. Args is merged over all views, so
	// that restating it gains nothing.
	Described bool
	Args      []Arg
	// Spellings are the names that harnesses give a pinned MCP tool.
	Spellings []string
	// Usage describes a program's options and operands.
	Usage []Line
	// Link is the id of the file that a symbolic link leads to. Only a
	// snapshot has it; in a live tree, links are resolved on each call.
	Link   string
	Span   diag.Span
	Origin Origin

	// replayed says that a snapshot gave it, so the tree has no say.
	replayed bool
}

// Facts are an entity's classes, sorted, and attributes in one view.
type Facts struct {
	Classes    []string
	Attributes map[string]string
}

// Unlisted is the effect of an argument that one of the worlds which describe a
// tool leaves out. It makes the call ask, and the other effects still apply.
const Unlisted = "unlisted"

// Arg says what one argument of a tool touches, such as "read file". After
// merging, a tool can have several of one name.
type Arg struct {
	Name, Effect string
	Span         diag.Span
}

// Line is a string from a world file, with its place.
type Line struct {
	Text string
	Span diag.Span
}

// Scope is a set of ids of one type that exist.
type Scope struct {
	Type string
	IDs  *automata.Lang
	// Ignorable says that the files in [World.Ignored] are left out.
	Ignorable bool
	// Classes has one sorted list for each view.
	Classes [][]string
	Span    diag.Span
	// Enumerated says that a discovery made the scope, so that [World.Files]
	// lists what it holds.
	Enumerated bool
	// Pattern spells IDs, for people and for snapshots.
	Pattern snapshot.Pattern
	Origin  Origin
}

// Ignore is what one line of a .gitignore file really ignores: later negations
// are taken out, and all that lies beneath an ignored folder is put in.
type Ignore struct {
	IDs *automata.Lang
	// Beneath, unless it is nil, is the part of IDs that lies beneath an ignored
	// folder. A .gitignore there has no effect.
	Beneath *automata.Lang
	Span    diag.Span
}

// Mount places a folder from outside the root at an id. Root is absolute,
// starts with "~", or is relative to [World.Root].
type Mount struct{ At, Root string }

// Fixed is one selector of a `fixed` block with its clamps, still as text.
type Fixed struct {
	Selector Line
	Clamps   []Clamp
	// Frame is where the selector's paths start from.
	Frame Frame
	// Generated says that nobody wrote the selector, so it may match nothing.
	Generated bool
	// Guard marks a clamp by which the world guards its own files.
	Guard bool
}

// Clamp is one property and its value, in the policy's syntax.
type Clamp struct{ Property, Value Line }

// Frame relates an included world's root to the outermost one. The zero Frame
// is the outermost root itself.
type Frame struct {
	// Down is the included root's id, such as "/pkg", if it lies inside.
	Down string
	// Up is the outermost root's path from the included root, such as "/pkg",
	// if that lies above.
	Up string
	// Apart says that neither root holds the other.
	Apart bool
	// Mounts are the ids that the included world gives with `at`. They mean
	// the same in every frame.
	Mounts []string
}

// Input is a file that a world or a policy was read from.
type Input struct {
	// Path has forward slashes and is relative to [World.Root].
	Path   string
	SHA256 [32]byte
}
