package checker

import "strings"

// Check decides one access. It is allowed when the context's entities exist,
// the tool is allowed, the entity exists, the cascade grants the access and no
// clamp takes it away. It does not allocate.
func (t *Table) Check(req *Request) (d Decision) {
	out := t.decide(req, askIfUnsure)
	if req.Open && out.verdict == Allow {
		// The rest of the id could be anything, even "../..".
		out = outcome{verdict: Ask, cause: Uncertain}
	}
	t.describe(&d, req, out)
	return d
}

// Bounds returns verdicts between which Check stays, however an Open id and
// the unknown conditions turn out. They are safe, though not always tight.
func (t *Table) Bounds(req *Request) (low, high Verdict) {
	return t.decide(req, worstCase).verdict, t.decide(req, bestCase).verdict
}

// assumption says what to make of a rule that only might match, such as
// `exec#git:command(push)` when the command is `git $CMD`.
type assumption Verdict

const (
	worstCase   = assumption(Deny)  // as a denial it denies, and it grants nothing
	askIfUnsure = assumption(Ask)   // as a denial it asks, and it grants nothing
	bestCase    = assumption(Allow) // as a denial it does nothing, and it grants
)

// soften returns what a restriction comes to if it only might apply.
func (a assumption) soften(restriction Verdict) Verdict { return max(restriction, Verdict(a)) }

// outcome is a Decision before it is put into words. The zero verdict is Deny.
type outcome struct {
	verdict Verdict
	cause   Cause
	// slot is the entity that the verdict is about.
	slot uint8
	// rule is the rule that decided, if one did.
	rule *rule
}

// lower returns the stricter of two outcomes, and o if they are equal.
func (o outcome) lower(other outcome) outcome {
	if other.verdict < o.verdict {
		return other
	}
	return o
}

// lowerByPrerequisite is lower for a permission that o depends on, as editable
// does on visible. If both refuse, the prerequisite is the better explanation.
func (o outcome) lowerByPrerequisite(prerequisite outcome) outcome {
	if prerequisite.verdict == Allow {
		return o
	}
	return prerequisite.lower(o)
}

// decide takes the steps that the package's overview lists. Each can only lower the verdict.
func (t *Table) decide(req *Request, assume assumption) outcome {
	if !wellFormed(req) {
		return outcome{verdict: Deny, cause: Malformed}
	}
	var buffer [32]match
	q := query{t: t, req: req, assume: assume}
	found, existence := q.resolve(buffer[:0])
	if existence.verdict == Deny {
		// No rule can grant what the world does not hold.
		return existence
	}
	context := q.judgeContext(found)
	if context.verdict == Deny {
		// A denied tool may do nothing, whatever is said of the target.
		return context
	}

	out := q.judge(found, target, req.Access).lower(context).lower(q.privateAddress(found))
	if req.Access == Run && out.verdict == Allow {
		// A program would escape its caps, unless the caller confines it.
		out = out.lower(t.unconfined(&req.Context))
	}
	linked := q.symlinkTarget(found)
	if linked != "" {
		// A link gives nothing that its target lacks. Load refuses a link to a
		// link, so this goes one level deep.
		through := *req
		through.ID = linked
		out = out.lower(t.decide(&through, assume))
	}
	if req.Open && assume == worstCase {
		out = out.lower(q.worstSymlink(found))
	}
	if len(t.guards) > 0 {
		out = out.lower(t.guarded(req, req.Access != Read, assume))
	}
	return out
}

// worstSymlink judges where each recorded link leads that an Open id may turn out to be.
func (q *query) worstSymlink(found []match) outcome {
	out := outcome{verdict: Allow}
	for _, m := range q.atoms(found, target) {
		for _, sc := range q.targetType.atoms[m.atom].scopes {
			if sc.symlink != "" {
				through := *q.req
				through.ID, through.Open = sc.symlink, false
				out = out.lower(q.t.decide(&through, worstCase))
			}
		}
	}
	return out
}

// wellFormed checks all of a request but its id, for which the table has an atom.
func wellFormed(req *Request) bool {
	if req.Command != nil {
		for _, operand := range req.Command.Operands {
			// Operands are matched with a NUL after each, so this one would pass for two.
			if strings.IndexByte(operand, 0) >= 0 {
				return false
			}
		}
	}
	// The access picks the permission, so a wrong one would be judged by the wrong rules.
	if req.Type == "file" {
		return req.Access >= Read && req.Access <= Delete
	}
	return req.Access == AccessTo(req.Type)
}

// noAccess asks [query.judge] only whether an entity is available.
const noAccess Access = 0

// judgeContext requires the context's entities to be available, and its tool to be allowed.
func (q *query) judgeContext(found []match) outcome {
	out := outcome{verdict: Allow}
	for slot := uint8(principal); int(slot) < len(q.t.slots); slot++ {
		switch {
		case len(q.atoms(found, slot)) == 0:
			// The nameless principal, mode or tool always exists, and needs no grant.
		case slot == tool && !q.req.Admitted:
			out = out.lower(q.judge(found, slot, Use))
		case q.t.slots[slot].ruledProperties&(1<<available) != 0:
			// The others need no grant either, but `available: false` removes one.
			out = out.lower(q.judge(found, slot, noAccess))
		}
	}
	return out
}

// permissionFor returns the permission that an access needs, and all the
// properties that bear on it.
func permissionFor(access Access) (needed int32, relevant mask) {
	switch access {
	case noAccess:
		return available, 1 << available
	case Read:
		return visible, 1<<available | 1<<visible | stateful
	case Write, Delete:
		return editable, 1<<available | 1<<visible | 1<<editable | stateful
	}
	return allow, 1<<available | 1<<allow | stateful
}

// judge applies the rules to an access to the entity in a slot.
func (q *query) judge(found []match, slot uint8, access Access) outcome {
	needed, relevant := permissionFor(access)
	var buffer [16]hit
	var lowest outcome
	for view := range q.t.views {
		hits, matched := q.hits(buffer[:0], found, search{slot, view, access, relevant})
		out := q.permission(hits, needed, q.t.properties[needed].initial)
		if needed == editable && matched&(1<<visible) != 0 {
			// A file is never more editable than it is visible.
			out = out.lowerByPrerequisite(q.permission(hits, visible, Allow))
		}
		if needed != available && matched&(1<<available) != 0 {
			// What is not available does not exist.
			out = out.lowerByPrerequisite(q.permission(hits, available, Allow))
		}
		if matched&stateful != 0 {
			out = out.lower(q.unenforced(hits))
		}
		if needed == editable && q.t.hidesByAccess {
			// `file[access="read"] { visible: false; }` does not match a write, but a
			// file that cannot be read must not be changed.
			hits, _ = q.hits(buffer[:0], found, search{slot, view, Read, 1<<visible | 1<<available})
			out = out.lower(q.permission(hits, visible, Allow)).lower(q.permission(hits, available, Allow))
		}
		// A world gains nothing by restating the classes of one that it includes.
		if view == 0 || out.verdict < lowest.verdict {
			lowest = out
		}
	}
	lowest.slot = slot
	return lowest
}
