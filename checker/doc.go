// Package checker answers from a compiled permission table. Call [Open] or
// [Load], then [Table.Check] for each access.
//
// It imports only the standard library, and knows nothing of YAML, CSS or the
// disk: package toolcall turns paths, URLs and commands into requests. A Table
// never changes, so it is safe for concurrent use.
//
// # How a request is decided
//
// A [Request] is one access to one entity, its target, in a [Context]: "ana, in
// mode review, writes file /src/a.go with the tool Edit". Verdicts are ordered,
// Deny < Ask < Allow, and the answer is the lowest that any of these steps gives:
//
//  1. The request is well formed, and the world holds every entity that it names.
//  2. The context's entities are available, and its tool is allowed.
//  3. The cascade grants the permission that the access needs, and no clamp takes it away.
//  4. No cap or taint applies that the caller does not enforce.
//  5. A private address is named by the grant, or listed in the world.
//  6. If the target is a recorded symbolic link, the file it leads to passes too.
//  7. No guard protects the target.
//
// The zero Verdict is Deny, so a step that returns only a cause denies.
//
// # The cascade
//
// A grant takes effect only if it overrides every stricter rule that also
// matches. The compiler has worked out which rule overrides which, and the
// checker looks that up. With these rules, /src/auth/a.go is editable, because
// the second is an exception to the first. /src/auth/.env is not, because the
// second only overlaps the third.
//
//	file:glob("/src/")      { editable: false; }
//	file:glob("/src/auth/") { editable: true; }
//	file:glob(".env*")      { editable: false; }
//
// # What is unknown
//
// Part of a request may be unknown, such as the operands of `git $CMD`. A rule
// that depends on it only might match. Such a rule never grants, and if it is a
// denial it lowers the verdict to Ask. [Table.Bounds] runs the same steps twice,
// assuming the worst of such rules and then the best.
//
// # Words used in the source
//
//   - A rule is one declaration under one selector. A hit is a rule that matches, or might.
//   - A clamp is a rule that can only restrict and that nothing overrides, such as one from `fixed`.
//   - An atom is a set of ids, such as those of one glob, with the rules and scopes on that set.
//   - A scope says that an atom's ids exist, and with which classes and attributes.
//   - A slot is an entity's place in a request: target, principal, mode, tool, skill or a declared context.
//   - A view is the classes and attributes as one world file sees them. A world that
//     includes others has several, and the lowest answer over all of them stands.
//
// # Where to read
//
// What decides is in checker.go (the steps), cascade.go (step 3), caps.go (4),
// address.go (5) and guard.go (7). Beneath those, query.go finds the entities and
// the rules that match, condition.go tests one condition, and index.go maps an id
// to its atoms, with the automata of machine.go. language.go matches one set of strings.
// values.go, own.go and tally.go answer the other questions. load.go and
// decode.go read the file into the types of table.go, and version1.go migrates it.
//
// Package cascade holds a slow and direct evaluator of the same language, and its
// tests compare the two on generated policies.
package checker
