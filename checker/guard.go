package checker

import (
	"slices"
	"strings"
)

// guard protects an entity, and all beneath it, whatever the rules say. The
// guards that the compiler knows of are clamps; these are added to a loaded table.
type guard struct {
	entityType, id string
	// most is Deny to hide the entity, or Ask to have a person approve a change to it.
	most Verdict
}

// Guarding returns a table in which the files with these ids, and all beneath
// them, are never more editable than Ask. Use it for what only the running
// program knows: where the table and its own state are kept.
func (t *Table) Guarding(ids ...string) *Table { return t.withGuards(ids, Ask) }

// Hiding is [Table.Guarding] for files that must not even be read, such as keys.
func (t *Table) Hiding(ids ...string) *Table { return t.withGuards(ids, Deny) }

func (t *Table) withGuards(ids []string, most Verdict) *Table {
	guarded := *t
	guarded.guards = slices.Clone(t.guards)
	for _, id := range ids {
		next := guard{"file", strings.TrimSuffix(id, "/"), most}
		// Each guard is tried on every check, so none is kept that says nothing new.
		isImplied := slices.ContainsFunc(guarded.guards, func(g guard) bool {
			return g.entityType == "file" && g.most <= most && covers(g.id, &Request{ID: next.id}) == yes
		})
		if !isImplied {
			guarded.guards = append(guarded.guards, next)
		}
	}
	return &guarded
}

// Ignores reports whether `:ignored` matches the file with an id.
func (t *Table) Ignores(id string) bool {
	var atoms [32]match
	q := query{t: t, req: &Request{Type: "file", ID: id}, assume: askIfUnsure}
	q.resolve(atoms[:0])
	return q.ignored == yes && q.inMount() == no
}

// Guards reports whether the compiler has guarded the file with an id, whatever
// the policy says of it and whether or not it is in the world.
func (t *Table) Guards(id string) bool {
	var atoms [32]match
	var buffer [16]hit
	q := query{t: t, req: &Request{Access: Write, Type: "file", ID: id}, assume: askIfUnsure}
	found, _ := q.resolve(atoms[:0])
	if !q.resolved {
		return false
	}
	hits, _ := q.hits(buffer[:0], found, search{target, 0, Write, 1<<editable | 1<<visible})
	return slices.ContainsFunc(hits, func(h hit) bool { return h.rule.cause == Guard })
}

// guarded returns the most that the guards leave of a request.
func (t *Table) guarded(req *Request, changes bool, assume assumption) outcome {
	out := outcome{verdict: Allow, cause: Guard}
	for _, g := range t.guards {
		guardsOnlyChanges := g.most == Ask
		if req.Type != g.entityType || (guardsOnlyChanges && !changes) {
			continue
		}
		switch covers(g.id, req) {
		case yes:
			out.verdict = min(out.verdict, g.most)
		case maybe:
			out.verdict = min(out.verdict, assume.soften(g.most))
		}
	}
	return out
}

// covers says whether a request's target is the entity with the id top, or lies beneath it.
func covers(top string, req *Request) certainty {
	head := req.ID[:min(len(top), len(req.ID))]
	rest := req.ID[len(head):]
	startsWithTop := head == top || (req.IgnoreCase && strings.EqualFold(head, top))
	startsTop := strings.HasPrefix(top, req.ID) || (req.IgnoreCase && strings.EqualFold(top[:len(head)], req.ID))
	switch {
	case startsWithTop && strings.HasPrefix(rest, "/"):
		return yes
	case startsWithTop && rest == "" && !req.Open:
		return yes
	case req.Open && startsTop:
		// The unknown end of the id may turn out to be the rest of top.
		return maybe
	}
	return no
}
