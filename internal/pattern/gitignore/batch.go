package gitignore

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// A language for each line costs a build, a place in the table and a merge with all
// the others. So in a long file, plain lines that apply in any folder are joined.

const (
	// minBatched is the number of lines from which a file's are joined. A message then
	// points at a stretch of lines, not at one.
	minBatched = 500
	batchSize  = 250
)

// A batch is some lines that begin alike, and so can share that beginning.
type batch struct {
	folderOnly bool
	// stars is 0 for "name", 1 for "*.ext" and 2 for "name*.ext".
	stars int
}

// batchOf returns the kind of line that a rule is, and its pattern without the shared beginning.
func (r *rule) batchOf() (kind batch, rest string, ok bool) {
	rest, anywhere := strings.CutPrefix(r.pattern, "**/")
	kind.folderOnly = r.folderOnly
	before, after, starred := strings.Cut(rest, "*")
	switch {
	case r.negated, r.anchored && !anywhere, strings.Contains(rest, `\`):
		return kind, "", false
	// Wildcards after a star multiply the states.
	case starred && (r.anchored || strings.ContainsAny(after, "*?[")):
		return kind, "", false
	case starred && before == "":
		kind.stars, rest = 1, after
	case starred:
		kind.stars = 2
	}
	return kind, rest, rest != ""
}

// batched returns a file's rules, with those joined that no negation can touch.
func (f *File) batched(negations []negation) []*rule {
	if len(f.rules) < minBatched {
		return f.rules
	}
	var rules []*rule
	var kinds []batch
	members := map[batch][]*rule{}
	for _, r := range f.rules {
		kind, _, ok := r.batchOf()
		if !ok || slices.ContainsFunc(negations, r.yieldsTo) {
			rules = append(rules, r)
			continue
		}
		if members[kind] == nil {
			kinds = append(kinds, kind)
		}
		members[kind] = append(members[kind], r)
	}
	for _, kind := range kinds {
		for chunk := range slices.Chunk(members[kind], batchSize) {
			rules = append(rules, joinRules(kind, chunk)...)
		}
	}
	return rules
}

// joinRules returns one rule that stands for several, or else those.
func joinRules(kind batch, rules []*rule) []*rule {
	names := make([]automata.Expr, len(rules))
	for i, r := range rules {
		_, rest, _ := r.batchOf()
		names[i], _ = new(rule).translateNames(rest) // it has been translated before
	}
	start := []automata.Expr{automata.Text("/"), anyFolders()}
	if kind.stars == 1 {
		start = append(start, automata.Star(automata.Except("/")))
	}
	paths, err := automata.Build(automata.Seq(append(start, automata.Alt(names...))...))
	if err != nil {
		return rules
	}
	span := rules[0].span
	span.End = rules[len(rules)-1].span.End
	return []*rule{{joined: true, mayBeFolders: kind.stars != 1, folderOnly: kind.folderOnly, paths: paths, span: span}}
}
