package overview

import (
	"cmp"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/review/sample"
	"github.com/umwelt-policy/umwelt/world"
)

// entities adds a section for each type that has `allow`.
func (o *overview) entities() {
	titles := map[string]string{"tool": "tools", "exec": "programs", "network": "hosts", "recipient": "recipients", "skill": "skills", "secret": "secrets"}
	types := []string{"tool", "exec", "network"}
	for _, t := range o.Sheet.Types {
		// A resource is not used but limited.
		if o.Table.HasProperty(t.Name, "allow") && t.Name != "resource" && !slices.Contains(types, t.Name) {
			types = append(types, t.Name)
		}
	}
	for _, entityType := range types {
		start := len(o.rows)
		o.section(entityType)
		if len(o.rows) > start+maxUnpacked {
			o.rows = append(o.rows[:start], pack(o.rows[start:])...)
		}
		if len(o.rows) > start {
			o.rows = slices.Insert(o.rows, start, row{label: cmp.Or(titles[entityType], entityType)})
		}
	}
}

// maxUnpacked is the most rows of a section in which each entity has its own.
const maxUnpacked = 20

// pack puts entities with the same cells on shared lines. Those with rows for
// particular calls, and the examples of patterns, follow as they are.
func pack(rows []row) []row {
	var plain, rest []row
	isCall := func(i int) bool { return i < len(rows) && strings.HasPrefix(rows[i].label, "    ") }
	for i, r := range rows {
		if isCall(i) || isCall(i+1) || strings.HasPrefix(r.label, "  (") {
			rest = append(rest, r)
		} else {
			plain = append(plain, r)
		}
	}
	slices.SortStableFunc(plain, func(x, y row) int { return slices.Compare(x.cells, y.cells) })
	var packed []row
	for _, r := range plain {
		n := len(packed) - 1
		r.continues = n >= 0 && slices.Equal(packed[n].cells, r.cells)
		if r.continues && len(packed[n].label)+len(r.label) <= maxLabel {
			packed[n].label += "," + r.label[1:]
		} else {
			packed = append(packed, r)
		}
	}
	return append(packed, rest...)
}

func (o *overview) section(entityType string) {
	var ids []string
	for _, e := range o.World.Listed(entityType) {
		ids = append(ids, e.ID)
	}
	// Of what exists by pattern, those that a rule names are shown one by one.
	named, general := map[string][]*compile.Rule{}, []*compile.Rule(nil)
	var patterns []*compile.Rule
	for _, r := range o.Program.Rules {
		if r.Shape.Type != entityType || r.Declaration.Property.Kind == cascade.Fact {
			continue
		}
		id, single := r.Shape.IDs.Single()
		conditional := slices.ContainsFunc(r.Shape.Dims, func(d cascade.Dim) bool { return d.Of == "" && !sample.Own(d) })
		switch {
		case single && o.Table.Exists(entityType, id):
			ids = append(ids, id)
			if conditional {
				named[id] = append(named[id], r)
			}
		case single:
		case conditional:
			general = append(general, r)
		case !r.Shape.IDs.Covers(""):
			patterns = append(patterns, r)
		}
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for _, id := range ids {
		o.entity(id, entityType, id, slices.Concat(named[id], general))
	}
	for i := range o.World.Scopes {
		if scope := &o.World.Scopes[i]; scope.Type == entityType {
			o.scope(scope, ids, patterns, general)
		}
	}
}

// scope shows what exists by pattern through examples: one for each pattern in
// a rule, and one for the rest.
func (o *overview) scope(scope *world.Scope, shown []string, patterns, conditional []*compile.Rule) {
	example := func(ids *automata.Lang) (string, bool) {
		for {
			id, found := ids.Witness(glob.IDs(scope.Type))
			if _, taken := slices.BinarySearch(shown, id); !found || !taken {
				return id, found
			}
			var err error
			if ids, err = automata.Minus(ids, automata.Literal(id)); err != nil {
				return "", false
			}
		}
	}
	rest, seen := scope.IDs, map[automata.Key]bool{}
	for _, r := range patterns {
		if seen[r.Shape.IDs.Key()] || len(seen) == maxPatterns {
			continue
		}
		seen[r.Shape.IDs.Key()] = true
		within, err := automata.Intersect(scope.IDs, r.Shape.IDs)
		if err != nil {
			continue
		}
		id, found := example(within)
		// The shortest match of "*.example.com" is no host that anyone would write.
		if _, taken := slices.BinarySearch(shown, "a"+id); found && !taken && strings.IndexAny(id, ".@") == 0 && within.Matches("a"+id) {
			id = "a" + id
		}
		if found {
			o.entity("(such as "+id+")", scope.Type, id, conditional)
		}
		if smaller, err := automata.Minus(rest, within); err == nil {
			rest = smaller
		}
	}
	if id, found := example(rest); found {
		label := "(any other)"
		if match := strings.Join(scope.Pattern.Match, ", "); match != "" && match != "*" {
			label = "(any other " + match + ")"
		}
		if len(seen) == maxPatterns {
			label = "(such as " + id + ")"
		}
		o.entity(label, scope.Type, id, conditional)
	}
}

// maxPatterns bounds the examples of one scope.
const maxPatterns = 64

// entity adds an entity's row and, where the call matters, a row for the
// simplest call that each rule speaks of.
func (o *overview) entity(label, entityType, id string, conditional []*compile.Rule) {
	base := checker.Request{Access: checker.AccessTo(entityType), Type: entityType, ID: id}
	if slash := strings.LastIndexByte(id, '/'); entityType == "exec" && slash >= 0 {
		base.Alias = id[slash+1:]
	}
	r, varies := row{label: "  " + label}, false
	for _, context := range o.contexts {
		req := within(base, context)
		low, high := o.Table.Bounds(req)
		req.Requested = true
		_, requested := o.Table.Bounds(req)
		cell := o.between(low.String(), max(high, requested).String())
		if max(high, requested) != checker.Deny && low == max(high, requested) {
			cell += o.state(req)
		}
		r.cells, varies = append(r.cells, cell), varies || low != max(high, requested)
	}
	o.rows = append(o.rows, r)
	if !varies {
		return
	}
	facts, _ := o.World.Facts(entityType, id, 0)
	var calls []row
	if bare := base; entityType == "exec" {
		bare.Command = &checker.Command{}
		calls = append(calls, o.callRow(bare, "(no arguments)"))
	}
	for _, rule := range conditional {
		if sample.Accepts(rule.Shape, "", sample.Entity{ID: id, Facts: facts}) {
			if req, label := call(base, rule.Shape); label != "" {
				calls = append(calls, o.callRow(o.withAmounts(req), label))
			}
		}
	}
	slices.SortFunc(calls, func(x, y row) int { return strings.Compare(x.label, y.label) })
	o.rows = append(o.rows, slices.CompactFunc(calls, func(x, y row) bool { return x.label == y.label })...)
}

// withAmounts gives a call each argument that a `max-sum` adds up, without which it would be denied.
func (o *overview) withAmounts(req checker.Request) checker.Request {
	for _, rule := range o.Program.Rules {
		name := rule.Declaration.Value.Argument
		if name != "" && req.ArgsKnown && !slices.ContainsFunc(req.Args, func(arg checker.Arg) bool { return arg.Name == name }) {
			req.Args = append(slices.Clip(req.Args), checker.Arg{Name: name, Value: "0"})
		}
	}
	return req
}

// within puts a request in a context. A tool is judged as the call's own tool.
func within(req checker.Request, context checker.Context) *checker.Request {
	context.Args, context.ArgsKnown = req.Args, req.ArgsKnown
	req.Context = context
	if req.Type == "tool" {
		req.Tool = req.ID
	}
	return &req
}

func (o *overview) callRow(base checker.Request, label string) row {
	r := row{label: "    " + label}
	for _, context := range o.contexts {
		req := within(base, context)
		low, high := o.Table.Bounds(req)
		cell := o.between(low.String(), high.String())
		if high != checker.Deny {
			cell += o.state(req)
		}
		r.cells = append(r.cells, cell)
	}
	return r
}

// call returns the simplest call that meets a shape's conditions, and its words.
func call(req checker.Request, s *cascade.Shape) (checker.Request, string) {
	var words []string
	var command checker.Command
	for _, d := range s.Dims {
		if d.Of != "" || d.Absent || sample.Own(d) {
			continue
		}
		text := d.Sample
		switch d.Kind {
		case cascade.DimOperands:
			command.Operands = strings.FieldsFunc(text, func(r rune) bool { return r == 0 })
			text = strings.Join(command.Operands, " ")
		case cascade.DimWords:
			text = strings.TrimSpace(text)
			command.Args = strings.Split(d.Sample, " ")
			// The operands and flags in these words are for the shell's reader to find.
			command.MoreOperands, command.MoreFlags = true, true
		case cascade.DimFlag:
			command.Flags, text = append(command.Flags, d.Name), d.Name
		case cascade.DimMethod:
			req.Method = text
		case cascade.DimScheme:
			req.Scheme, text = text, text+":"
		case cascade.DimPort:
			req.Port, text = text, ":"+text
		case cascade.DimPath:
			req.Path = text
		case cascade.DimArg:
			req.Args, req.ArgsKnown, text = append(req.Args, checker.Arg{Name: d.Name, Value: text}), true, d.Name+"="+text
		case cascade.DimRequested:
			req.Requested, text = true, "when requested"
		}
		words = append(words, text)
	}
	if req.Type == "exec" {
		req.Command = &command
		if command.Args == nil {
			command.Args = slices.Concat(command.Operands, command.Flags)
		}
	}
	return req, strings.TrimSpace(strings.Join(words, " "))
}
