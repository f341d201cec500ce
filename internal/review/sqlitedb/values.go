package sqlitedb

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/toolcall"
	"github.com/umwelt-policy/umwelt/world"
)

// maxCases bounds the combinations of an entity, a property and a context that
// rules tell apart.
const maxCases = 5_000_000

// tabulator asks the checker once for each case that rules can tell apart, and
// stores the answers as a graph in which equal parts are shared.
type tabulator struct {
	*project.Project
	out     *writer
	judge   *toolcall.Judge
	levels  []*level
	types   map[string]*typeRules
	numbers map[*compile.Rule]int
	// These map a description to the number of a profile or a node.
	profiles, roots, nodes map[string]int
	results                map[checker.Value]int
	cases                  int
	hits                   []int32
	// testsStanding says that some rule has `:own` or `:ignored`.
	testsStanding bool
}

// typeRules indexes the rules about one type by their ids.
type typeRules struct {
	index *automata.Index
	rules [][]*compile.Rule
}

// question is a property of one entity, which stands for all of its profile.
type question struct {
	entityType, id, property string
	isLink                   bool
}

func newTabulator(p *project.Project, out *writer) (*tabulator, error) {
	judge, err := toolcall.New(p.Table, p.World.Root, toolcall.Options{})
	if err != nil {
		return nil, err
	}
	t := &tabulator{
		Project: p, out: out, judge: judge, levels: newLevels(p), types: map[string]*typeRules{}, numbers: map[*compile.Rule]int{},
		profiles: map[string]int{}, roots: map[string]int{}, nodes: map[string]int{}, results: map[checker.Value]int{},
	}
	for i, r := range p.Program.Rules {
		t.numbers[r] = i
		for _, d := range r.Shape.Dims {
			t.testsStanding = t.testsStanding || d.Kind == cascade.DimOwn || d.Kind == cascade.DimIgnored
		}
	}
	for _, l := range t.levels {
		for _, id := range l.ids {
			out.insert("contexts", l.name, id)
		}
	}
	return t, nil
}

func (t *tabulator) rulesOf(entityType string) *typeRules {
	if known := t.types[entityType]; known != nil {
		return known
	}
	all := &typeRules{}
	var langs []*automata.Lang
	places := map[automata.Key]int{}
	for _, r := range t.Program.Rules {
		if r.Shape.Type != entityType {
			continue
		}
		key := r.Shape.IDs.Key()
		if _, known := places[key]; !known {
			places[key], langs, all.rules = len(langs), append(langs, r.Shape.IDs), append(all.rules, nil)
		}
		all.rules[places[key]] = append(all.rules[places[key]], r)
	}
	all.index = automata.NewIndex(langs)
	t.types[entityType] = all
	return all
}

func number[N int | int32 | views](key []byte, n N) []byte {
	return binary.AppendUvarint(key, uint64(n))
}

// profile returns the number of an entity's profile, and writes it if it is new.
func (t *tabulator) profile(entityType, id, link string, facts []world.Facts) int {
	all := t.rulesOf(entityType)
	t.hits = all.index.Match(id, t.hits[:0])
	key := fmt.Appendf(nil, "%q", entityType)
	if link != "" {
		key = fmt.Appendf(key, "link %q", id)
	}
	for view, f := range facts {
		if len(f.Classes)+len(f.Attributes) > 0 {
			key = fmt.Appendf(key, "%d%q%q", view, f.Classes, f.Attributes)
		}
	}
	// Whose a file is, and whether git ignores it, tell files apart as a class would.
	var standing string
	if entityType == "file" && t.testsStanding {
		standing = fmt.Sprint(t.judge.Ownership(&checker.Request{Type: entityType, ID: id}), t.World.GitIgnores(id))
	}
	if entityType == "file" && path.Base(id) == ".gitignore" {
		standing += fmt.Sprint(t.World.InIgnoredFolder(id))
	}
	key = append(append(key, standing...), 0)
	for _, hit := range t.hits {
		key = number(key, hit)
	}
	if known, ok := t.profiles[string(key)]; ok {
		return known
	}
	profile := len(t.profiles) + 1
	t.profiles[string(key)] = profile

	if link != "" {
		t.hits = all.index.Match(link, t.hits)
	}
	var rules []*compile.Rule
	for _, hit := range t.hits {
		rules = append(rules, all.rules[hit]...)
	}
	for _, p := range t.Sheet.Properties {
		if !p.On(entityType) {
			continue
		}
		// Entities of several profiles may still be alike for this property.
		key = fmt.Appendf(key[:0], "%q%q%q", entityType, p.Name, standing)
		if link != "" {
			key = fmt.Appendf(key, "link %q", id)
		}
		key = append(key, 0)
		var live []*compile.Rule
		for _, r := range rules {
			if !bearsOn(r.Declaration.Property, p) {
				continue
			}
			if in := matches(r, "", id, facts); in != 0 || link != "" {
				live, key = append(live, r), number(number(key, t.numbers[r]), in)
			}
		}
		if live == nil && p.Initial == nil {
			continue
		}
		root, known := t.roots[string(key)]
		if !known {
			root = t.node(question{entityType, id, p.Name, link != ""}, 0, live, checker.Context{})
			t.roots[string(key)] = root
		}
		t.out.insert("profile_properties", profile, p.Name, root)
	}
	return profile
}

// bearsOn reports whether rules for one property can change the value of another.
func bearsOn(rule, asked *cascade.Property) bool {
	return rule == asked || (asked.Kind == cascade.Permission && (rule.Name == "available" || (rule.Name == "visible" && asked.Name == "editable")))
}

// change is how the rules that match in one context differ from those in the nameless one.
type change struct{ gained, lost []*compile.Rule }

// node returns the node for a question, given the contexts before a level and
// the rules that can match in them.
func (t *tabulator) node(q question, depth int, live []*compile.Rule, c checker.Context) int {
	if depth == len(t.levels) {
		return t.result(q, c)
	}
	l := t.levels[depth]
	var base []*compile.Rule
	keys, own := map[int][]byte{}, map[int]*change{}
	for _, r := range live {
		read := l.read(r)
		if read == nil || read.nameless != 0 {
			base = append(base, r)
		}
		if read == nil {
			continue
		}
		for _, d := range read.others {
			if own[d.member] == nil {
				own[d.member] = &change{}
			}
			keys[d.member] = number(number(keys[d.member], t.numbers[r]), d.views)
			if k := own[d.member]; read.nameless == 0 {
				k.gained = append(k.gained, r)
			} else if d.views == 0 {
				k.lost = append(k.lost, r)
			}
		}
	}
	otherwise := t.node(q, depth+1, base, c)
	key := number(number(nil, depth), otherwise)
	next := map[string]int{}
	var branches [][2]int
	for _, member := range slices.Sorted(maps.Keys(own)) {
		child, known := next[string(keys[member])]
		if !known && t.out.err == nil {
			k, inner := own[member], c
			sample.Enter(&inner, l.name, l.ids[member])
			rules := slices.DeleteFunc(slices.Concat(base, k.gained), func(r *compile.Rule) bool { return slices.Contains(k.lost, r) })
			child = t.node(q, depth+1, rules, inner)
			next[string(keys[member])] = child
		}
		if child != otherwise {
			branches, key = append(branches, [2]int{member, child}), number(number(key, member), child)
		}
	}
	node, known := t.nodes[string(key)]
	if !known {
		node = len(t.nodes) + 1
		t.nodes[string(key)] = node
		t.out.insert("nodes", node, otherwise)
		for _, b := range branches {
			t.out.insert("branches", node, l.ids[b[0]], b[1])
		}
	}
	return node
}

// result returns the number of the checker's answer, or zero for no value.
func (t *tabulator) result(q question, c checker.Context) int {
	t.cases++
	if t.cases > maxCases && t.out.err == nil {
		t.out.err = fmt.Errorf("the rules tell apart more than %d combinations of an entity and a context; give principals or modes that are alike a class, and write their rules once", maxCases)
	}
	req := &checker.Request{Context: c, Type: q.entityType, ID: q.id}
	req.Own = t.judge.Ownership(req)
	value, ok := t.Table.Value(req, q.property)
	if q.isLink {
		value, ok = t.throughLink(req, q.property)
	}
	if !ok {
		return 0
	}
	value = checker.Value{Text: value.Text, Source: value.Source}
	node, known := t.results[value]
	if !known {
		node = len(t.results) + 1
		t.results[value] = node
		t.out.insert("results", node, value.Text, orNull(value.Source))
	}
	return node
}

// throughLink answers as `umwelt decide` does, which gives a link nothing that its target lacks.
func (t *tabulator) throughLink(req *checker.Request, property string) (checker.Value, bool) {
	q := query.Query{
		Principal: req.Principal, Mode: req.Mode, Tool: req.Tool, Skill: req.Skill, Task: req.Task, Context: map[string]string{},
		Entity: req.Type + "#" + req.ID, Property: property,
	}
	for _, ref := range req.Other {
		q.Context[ref.Type] = ref.ID
	}
	answer := q.Answer(t.judge)
	var text *string
	if err := json.Unmarshal(answer.Value, &text); err != nil {
		t.out.err = fmt.Errorf("%s: %s", q.Entity, answer.Reason)
	}
	if text == nil {
		return checker.Value{}, false
	}
	return checker.Value{Text: *text, Source: answer.Source}, true
}
