package materialize

import "github.com/umwelt-policy/umwelt/internal/format/snapshot"

// The parts of a [Snapshot].
type (
	// Count is the number of entities of a type.
	Count = snapshot.Count
	// Names are the names of a type's attributes.
	Names = snapshot.Names
	// Entity is one entity.
	Entity = snapshot.Entity
	// Facts are an entity's classes and attributes.
	Facts = snapshot.Facts
	// Rights say what the agent may do with an entry of an outline.
	Rights = snapshot.Rights
	// Exception is some of a harness's tools, with their rights.
	Exception = snapshot.Exception
	// Rule is a rule that an outline's entries cannot show.
	Rule = snapshot.Rule
	// Pack is a built-in pack, with its digest.
	Pack = snapshot.Pack
	// Arg is one effect of a tool's argument.
	Arg = snapshot.Arg
	// Scope is a set of ids that exist by pattern.
	Scope = snapshot.Scope
	// Pattern spells a set of ids.
	Pattern = snapshot.Pattern
	// Ignore is the lines of one .gitignore.
	Ignore = snapshot.Ignore
	// Mount places a folder at an id.
	Mount = snapshot.Mount
	// Fixed is one selector and its clamps.
	Fixed = snapshot.Fixed
)
