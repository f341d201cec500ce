package overview

import (
	"cmp"
	"encoding/binary"
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
)

// maxSituations bounds the contexts that one rule stands for in an outline.
const maxSituations = 64

// situation is a context in which an answer may differ from the plain one.
type situation struct {
	checker.Context
	// own says that the file is new, or was made by the task.
	own bool
}

// parts spells a situation, one selector for each of its parts.
func (s situation) parts() []string {
	parts := strings.Fields(sample.Spell(checker.Context{Principal: s.Principal, Mode: s.Mode, Tool: s.Tool, Skill: s.Skill, Other: s.Other}))
	for _, class := range s.Task {
		parts = append(parts, "task."+class)
	}
	if s.own {
		parts = append(parts, "file:own")
	}
	return parts
}

// situations returns the contexts that a shape tells apart from the plain one.
func situations(p *project.Project, shape *cascade.Shape) []situation {
	all := []situation{{}}
	// Each choice changes every situation so far. If the plain value is accepted too, that stays.
	branch := func(keepPlain bool, choices []string, enter func(*situation, string)) {
		var next []situation
		if keepPlain {
			next = slices.Clone(all)
		}
		for _, choice := range choices {
			for _, s := range all {
				enter(&s, choice)
				next = append(next, s)
			}
		}
		all = next[:min(len(next), maxSituations)]
	}
	seen := map[string]bool{}
	for _, d := range shape.Dims {
		enter := func(s *situation, id string) { sample.Enter(&s.Context, d.Of, id) }
		switch {
		case d.Kind == cascade.DimOwn:
			branch(d.Absent, []string{""}, func(s *situation, _ string) { s.own = true })
		case d.Of == "task":
			branch(d.Absent, []string{d.Name}, enter)
		case d.Of != "" && sample.Own(d) && !seen[d.Of]:
			seen[d.Of] = true
			nameless := sample.Accepts(shape, d.Of, sample.Entity{})
			branch(nameless, unlike(p, shape, d, nameless), enter)
		}
	}
	return all
}

// unlike returns the entities of a context's type that a shape treats otherwise than the nameless one.
func unlike(p *project.Project, shape *cascade.Shape, d cascade.Dim, nameless bool) []string {
	var ids []string
	named, isNamed := shape.Dim(cascade.DimKey{Of: d.Of, Kind: cascade.DimID})
	listed := p.World.Listed(d.Of)
	for i := range listed {
		e := &listed[i]
		if isNamed && !nameless && !named.Values.Matches(e.ID) {
			// A rule for one principal of thousands needs no look at the others' facts.
			continue
		}
		if facts, _ := p.World.Facts(d.Of, e.ID, 0); sample.Accepts(shape, d.Of, sample.Entity{ID: e.ID, Facts: facts}) != nameless {
			ids = append(ids, e.ID)
		}
	}
	if ids == nil && !nameless && d.Kind == cascade.DimID && p.Table.Exists(d.Of, d.Sample) {
		return []string{d.Sample}
	}
	return ids
}

// rightsFinder says what may be done with the entities of one type. It tries only
// the situations that some rule about the entity speaks of.
type rightsFinder struct {
	table      *checker.Table
	entityType string
	index      *automata.Index
	byRule     [][]situation
	// byHits holds the situations of each set of rules, the simplest first.
	byHits map[string][]situation
	hits   []int32
	// tellsAccess says that some rule tells deleting a file from writing it.
	tellsAccess bool
}

func newRightsFinder(p *project.Project, entityType string) *rightsFinder {
	f := &rightsFinder{table: p.Table, entityType: entityType, byHits: map[string][]situation{}}
	var langs []*automata.Lang
	for _, r := range p.Program.Rules {
		if r.Shape.Type != entityType || r.Declaration.Property.Kind != cascade.Permission {
			continue
		}
		if _, tested := r.Shape.Dim(cascade.DimKey{Kind: cascade.DimAccess}); tested {
			f.tellsAccess = true
		}
		if found := slices.DeleteFunc(situations(p, r.Shape), func(s situation) bool { return len(s.parts()) == 0 }); len(found) > 0 {
			langs, f.byRule = append(langs, r.Shape.IDs), append(f.byRule, found)
		}
	}
	f.index = automata.NewIndex(langs)
	return f
}

func (f *rightsFinder) situationsOf(ids ...string) []situation {
	f.hits = f.hits[:0]
	for _, id := range ids {
		f.hits = f.index.Match(id, f.hits)
	}
	var key []byte
	for _, hit := range f.hits {
		key = binary.AppendVarint(key, int64(hit))
	}
	found, known := f.byHits[string(key)]
	if !known {
		for _, hit := range f.hits {
			found = append(found, f.byRule[hit]...)
		}
		order := func(a, b situation) int {
			return cmp.Or(len(a.parts())-len(b.parts()), slices.Compare(a.parts(), b.parts()))
		}
		slices.SortFunc(found, order)
		found = slices.CompactFunc(found, func(a, b situation) bool { return order(a, b) == 0 })
		f.byHits[string(key)] = found
	}
	return found
}

// rights returns what may be done with an entity. A second id is the file that a link leads to.
func (f *rightsFinder) rights(ids ...string) snapshot.Rights {
	rights := snapshot.Rights{May: f.may(situation{}, checker.Request{}, ids...)}
	type exception struct {
		parts []string
		may   string
	}
	var exceptions []exception
	for _, s := range f.situationsOf(ids...) {
		may := f.may(s, checker.Request{}, ids...)
		if may == rights.May && exceptions == nil {
			continue
		}
		// A reader takes the answer of the most particular situation that this one is a case of.
		parts, expected := s.parts(), rights.May
		for _, e := range exceptions {
			if !slices.ContainsFunc(e.parts, func(part string) bool { return !slices.Contains(parts, part) }) {
				expected = e.may
			}
		}
		if may != expected {
			exceptions = append(exceptions, exception{parts, may})
		}
	}
	alike := map[string][]string{}
	for _, e := range exceptions {
		alike[e.may] = append(alike[e.may], strings.Join(e.parts, " "))
	}
	for may, labels := range alike {
		if rights.When == nil {
			rights.When = map[string]string{}
		}
		rights.When[strings.Join(labels, snapshot.Or)] = may
	}
	return rights
}

// may answers for one situation. Call holds the conditions of the call that are known.
func (f *rightsFinder) may(s situation, call checker.Request, ids ...string) string {
	// Whether the tool may be used at all is said on the tool's own line.
	s.Enforces, s.Admitted = checker.AllDuties, f.entityType != "tool"
	call.Type, call.ID, call.Access = f.entityType, ids[0], checker.AccessTo(f.entityType)
	if f.entityType == "file" {
		return f.fileWord(s, call, ids)
	}
	if slash := strings.LastIndexByte(call.ID, '/'); f.entityType == "exec" && slash >= 0 {
		call.Alias = call.ID[slash+1:]
	}
	req := within(call, s.Context)
	low, high := f.table.Bounds(req)
	req.Requested = true
	_, requested := f.table.Bounds(req)
	return bounds(low, max(high, requested))
}

func bounds(low, high checker.Verdict) string {
	if low == high {
		return low.String()
	}
	return low.String() + ".." + high.String()
}

func (f *rightsFinder) fileWord(s situation, req checker.Request, ids []string) string {
	req.Context, req.Own = s.Context, checker.NotOwn
	if s.own {
		req.Own = checker.Own
	}
	verdicts := [3]checker.Verdict{checker.Allow, checker.Allow, checker.Allow}
	for _, req.ID = range ids {
		for i, access := range [...]checker.Access{checker.Read, checker.Write, checker.Delete} {
			if access == checker.Delete && !f.tellsAccess {
				verdicts[i] = verdicts[i-1]
				continue
			}
			req.Access = access
			verdicts[i] = min(verdicts[i], f.table.Check(&req).Verdict)
		}
	}
	return shortWord(verdicts)
}

// shortWord names what may be done with a file, from the verdicts on reading, writing and deleting it.
func shortWord(v [3]checker.Verdict) string {
	return strings.Replace(word(v[0], v[1], v[2]), "ask to edit", "ask", 1)
}

// Rises reports whether something may be done with an entity under some rights
// that may not under others. It says so too of words that it cannot read.
func Rises(isFile bool, from, to snapshot.Rights) bool {
	before, after := from.BySituation(), to.BySituation()
	for _, label := range slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)) {
		was, is := cmp.Or(before[label], from.May), cmp.Or(after[label], to.May)
		x, knownBefore := verdictsOf(isFile, was)
		y, knownAfter := verdictsOf(isFile, is)
		if was != is && (!knownBefore || !knownAfter || y[0] > x[0] || y[1] > x[1] || y[2] > x[2]) {
			return true
		}
	}
	return false
}

// verdictsOf reads an outline's word back: the three verdicts on a file, or else the bounds of one.
func verdictsOf(isFile bool, text string) ([3]checker.Verdict, bool) {
	const levels = 3
	for n := range checker.Verdict(levels * levels * levels) {
		v := [3]checker.Verdict{n / levels / levels, n / levels % levels, n % levels}
		if (isFile && shortWord(v) == text) || (!isFile && bounds(v[0], v[1]) == text) {
			return v, true
		}
	}
	return [3]checker.Verdict{}, false
}
