package checker

import (
	"slices"
	"strings"
)

// certainty says whether a condition or a rule matches. The order makes min the
// "and" of two, and max their "or".
type certainty uint8

const (
	no         certainty = iota
	maybe                // it depends on what is unknown
	denialOnly           // it restricts in full and grants nothing, as under an alias
	yes
)

func (c certainty) not() certainty { return [...]certainty{yes, maybe, denialOnly, no}[c] }

func certainly(b bool) certainty {
	if b {
		return yes
	}
	return no
}

// hit is a rule that matches a request, or might.
type hit struct {
	rule      *rule
	certainty certainty
}

// alias is the slot of a request's second name.
const alias = maxSlots

// query is one request on its way through the table. The atoms that hold its
// entities travel beside it as `found`, so that both stay on the stack.
type query struct {
	t      *Table
	req    *Request
	assume assumption

	// The rest is set by resolve.

	targetType *entityType
	// spans places each slot's atoms in found.
	spans [maxSlots + 1]struct{ from, to int32 }
	// ignored says whether git ignores the target.
	ignored certainty
	// resolved says that the context exists and the id is canonical. The target may be absent.
	resolved bool
}

// id returns the id of the context's entity in a slot, or "" for the nameless one.
func (q *query) id(slot uint8) string {
	switch slot {
	case principal:
		return q.req.Principal
	case mode:
		return q.req.Mode
	case tool:
		return q.req.Tool
	case skill:
		return q.req.Skill
	}
	for _, ref := range q.req.Other {
		if ref.Type == q.t.slots[slot].name {
			return ref.ID
		}
	}
	return ""
}

func (q *query) typeOf(slot uint8) *entityType {
	if slot == target || slot == alias {
		return q.targetType
	}
	return q.t.slots[slot]
}

// atoms returns the part of found that holds the entity in a slot.
func (q *query) atoms(found []match, slot uint8) []match {
	return found[q.spans[slot].from:q.spans[slot].to]
}

// unknownContext returns the first of Other that has no slot of its own. No rule
// would see it, so it must be refused.
func (t *Table) unknownContext(req *Request) (Ref, bool) {
	for i, ref := range req.Other {
		declared := slices.ContainsFunc(t.slots[skill+1:], func(et *entityType) bool { return et.name == ref.Type })
		repeated := slices.ContainsFunc(req.Other[:i], func(r Ref) bool { return r.Type == ref.Type })
		if !declared || repeated {
			return ref, true
		}
	}
	return Ref{}, false
}

// resolve finds the atoms of each entity in the request, and denies if one of
// the entities is not in the world.
func (q *query) resolve(found []match) ([]match, outcome) {
	req := q.req
	q.targetType = q.t.entityType(req.Type)
	if q.targetType == nil {
		return found, outcome{verdict: Deny, cause: Absent}
	}
	if len(req.Other) > 0 {
		_, unknown := q.t.unknownContext(req)
		if unknown {
			return found, outcome{verdict: Deny, cause: Absent}
		}
	}
	for slot := uint8(principal); int(slot) < len(q.t.slots); slot++ {
		id := q.id(slot)
		if id == "" {
			continue
		}
		from := len(found)
		var listed bool
		found, listed = q.t.slots[slot].findListed(found, id)
		if !listed {
			found = q.t.slots[slot].find(found, id)
		}
		q.spans[slot].from, q.spans[slot].to = int32(from), int32(len(found))
		if listed {
			continue
		}
		// One that the world does not list can still exist by a pattern.
		exists, _ := q.exists(found, slot)
		if exists != yes {
			return found, outcome{verdict: Deny, cause: Absent, slot: slot}
		}
	}

	if req.Alias != "" {
		// An alias need not exist. It only brings in more denials.
		q.spans[alias].from = int32(len(found))
		found = q.targetType.find(found, req.Alias)
		q.spans[alias].to = int32(len(found))
	}
	id := req.ID
	if req.Type == "file" {
		// The table keeps a file's id without its leading slash.
		var rooted bool
		id, rooted = strings.CutPrefix(id, "/")
		whollyUnknown := req.Open && req.ID == ""
		if !rooted && !whollyUnknown {
			return found, outcome{verdict: Deny, cause: Malformed}
		}
	}
	q.spans[target].from = int32(len(found))
	if req.Open {
		found = q.targetType.findOpen(found, id)
	} else {
		found = q.targetType.find(found, id)
	}
	q.spans[target].to = int32(len(found))

	exists, cause := q.exists(found, target)
	q.resolved = cause != Malformed
	// Only an Open id might exist, and Check never answers more than Ask for one.
	if exists == no || (exists == maybe && q.assume == worstCase) {
		return found, outcome{verdict: Deny, cause: cause}
	}
	return found, outcome{verdict: Allow}
}

// exists says whether some scope holds the entity in a slot, and the cause to
// give if none does. It also notes whether git ignores the entity.
func (q *query) exists(found []match, slot uint8) (certainty, Cause) {
	atoms := q.typeOf(slot).atoms
	always, unlessIgnored := no, no
	for _, m := range q.atoms(found, slot) {
		a := &atoms[m.atom]
		if a.malformed && !m.maybe {
			// An id such as "/src/../.env" would slip past the rules on its real name.
			return no, Malformed
		}
		if a.ignored {
			q.ignored = max(q.ignored, m.certainty())
		}
		if a.exists {
			always = max(always, m.certainty())
		}
		if a.existsUnlessIgnored {
			unlessIgnored = max(unlessIgnored, m.certainty())
		}
	}
	return max(always, min(unlessIgnored, q.ignored.not())), Absent
}

// symlinkTarget returns where the request's file leads, if a snapshot recorded it as a link.
func (q *query) symlinkTarget(found []match) string {
	// Only a listed file can be a link, and an Open id is no one file.
	if q.req.Open || len(q.targetType.entities) == 0 {
		return ""
	}
	for _, m := range q.atoms(found, target) {
		scopes := q.targetType.atoms[m.atom].scopes
		for i := range scopes {
			if scopes[i].symlink != "" {
				return scopes[i].symlink
			}
		}
	}
	return ""
}

// search says whose rules to gather: those about the entity in a slot, for
// some properties, under an access (zero for unknown), in a view.
type search struct {
	slot   uint8
	view   int32
	access Access
	want   mask
}

// hits appends the rules that match, and returns the properties among them.
func (q *query) hits(hits []hit, found []match, s search) ([]hit, mask) {
	et := q.typeOf(s.slot)
	if et.ruledProperties&s.want == 0 {
		return hits, 0
	}
	for _, m := range q.atoms(found, s.slot) {
		b := &et.atoms[m.atom].rules
		if b.rules != nil || b.branches != nil {
			hits = q.gather(hits, found, b, s, m.certainty())
		}
	}
	if s.slot == target && (q.req.Alias != "" || q.req.IgnoreCase) {
		hits = q.otherNames(hits, found, s)
	}
	var matched mask
	for _, h := range hits {
		matched |= h.rule.bit
	}
	return hits, matched
}

// otherNames appends the rules that match the target under another name. They
// can only restrict: "./rm" is denied as "rm" is, but gets none of its grants.
func (q *query) otherNames(hits []hit, found []match, s search) []hit {
	id, rooted := strings.CutPrefix(q.req.ID, "/")
	open := q.req.Open
	// Check answers at most Ask for an Open id, so only its lower bound needs this.
	if q.req.IgnoreCase && rooted && (!open || q.assume == worstCase) {
		rules := q.targetType.restrictions
		if !open && !strings.ContainsFunc(id, isCapital) {
			// The id's own atoms have brought in every rule that lower case can match.
			rules = q.targetType.restrictionsWithCapitals
		}
		for _, r := range rules {
			if r.bit&s.want != 0 && r.holdsInSomeCase(id, open) {
				hits = q.appendIfMatches(hits, found, r, s, denialOnly)
			}
		}
	}
	s.slot = alias
	for _, m := range q.atoms(found, alias) {
		hits = q.gather(hits, found, &q.targetType.atoms[m.atom].rules, s, denialOnly)
	}
	return hits
}

// holdsInSomeCase reports whether the rule is about some spelling of a file's id, or for an open one might be.
func (r *rule) holdsInSomeCase(id string, open bool) bool {
	var held bool
	if r.lowerCaseSuffices && !open {
		held = r.positive.holdsInLowerCase(id)
	} else {
		held = r.positive.holdsInSomeCase(id, open)
	}
	// What a rule leaves out with :not() stays out, in that very spelling.
	return held && r.except.holds(id, open) != yes
}

// gather appends the rules of a bucket that match. None is more certain than
// byID, which is how well the bucket's atom holds the entity.
func (q *query) gather(hits []hit, found []match, b *bucket, s search, byID certainty) []hit {
	for _, r := range b.rules {
		if r.bit&s.want != 0 {
			hits = q.appendIfMatches(hits, found, r, s, byID)
		}
	}
	command := q.req.Command
	for i := range b.branches {
		br, value := &b.branches[i], ""
		switch {
		case br.slot != target:
			value = q.id(br.slot)
		case command != nil && len(command.Operands) > 0:
			value = command.Operands[0]
		case command == nil || command.MoreOperands:
			// The first operand is unknown, so a denial under any value might match.
			for _, child := range br.byValue {
				hits = q.gather(hits, found, child, s, byID)
			}
			continue
		}
		child := br.byValue[value]
		if child != nil {
			hits = q.gather(hits, found, child, s, byID)
		}
	}
	return hits
}

// appendIfMatches tests a rule's conditions. It is as certain as the least certain of them.
func (q *query) appendIfMatches(hits []hit, found []match, r *rule, s search, byID certainty) []hit {
	all := byID
	for i := range r.tests {
		all = min(all, q.test(found, &r.tests[i], s))
		if all == no {
			return hits
		}
	}
	return append(hits, hit{r, all})
}
