// Package prompt tells an agent what it has.
//
// A rule is mentioned only if the table bears it out for an example of what the
// rule selects, so a grant that a denial defeats is not promised. What is
// hidden is never named.
package prompt

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// maxItems is how many things one line names, so that the text stays short.
const maxItems = 80

type writer struct {
	world *world.World
	sheet *cascade.Sheet
	table *checker.Table
	ctx   checker.Context
	out   strings.Builder
}

// Text describes what is allowed in a context.
func Text(w *world.World, sheet *cascade.Sheet, table *checker.Table, ctx checker.Context) (string, error) {
	var named []string
	for _, ref := range []checker.Ref{{Type: "principal", ID: ctx.Principal}, {Type: "mode", ID: ctx.Mode}, {Type: "tool", ID: ctx.Tool}} {
		if ref.ID == "" {
			continue
		}
		if !table.Exists(ref.Type, ref.ID) {
			return "", fmt.Errorf("the world has no %s %q; name one that it lists", ref.Type, ref.ID)
		}
		named = append(named, ref.Type+" "+diag.Printable(ref.ID))
	}
	p := &writer{world: w, sheet: sheet, table: table, ctx: ctx}
	p.out.WriteString("# What you have here")
	if named != nil {
		p.out.WriteString(" (" + strings.Join(named, ", ") + ")")
	}
	p.out.WriteString("\n\nEach tool call is checked against a policy, by the files, programs and hosts that it touches.\n" +
		"What is not listed is refused, through every tool alike. A narrower entry is an exception to a\n" +
		"broader one. If you need more, tell the user.\n")
	p.section("Tools", "tool", "allow", "Use")
	p.section("Files (paths start at the project's root)", "file", "editable", "Change")
	p.section("Commands", "exec", "allow", "Run")
	p.section("Hosts", "network", "allow", "Connect to")
	p.section("Recipients", "recipient", "allow", "Send to")
	p.section("Skills", "skill", "allow", "Use")
	p.limits()
	return p.out.String(), nil
}

func (p *writer) line(label string, items []string) string {
	if len(items) == 0 {
		return ""
	}
	return "- " + label + ": " + diag.Printable(strings.Join(shortened(items), ", ")) + "\n"
}

func add(list *[]string, item string) {
	// Past the limit only the count matters.
	if !slices.Contains((*list)[:min(len(*list), maxItems)], item) {
		*list = append(*list, item)
	}
}

func (p *writer) section(title, entityType, property, verb string) {
	var lists [checker.Allow + 1][]string
	patterned := slices.ContainsFunc(p.world.Scopes, func(s world.Scope) bool { return s.Type == entityType })
	for _, e := range p.table.Entities(entityType) {
		r := plain(p.ctx, entityType, e.ID)
		switch verdict := p.table.Check(&r).Verdict; {
		case entityType == "file", verdict == checker.Deny:
		case slices.Contains(e.Classes, "bookkeeping"):
			add(&lists[verdict], "bookkeeping tools")
		default:
			add(&lists[verdict], e.ID)
		}
	}
	p.rules(entityType, property, func(d *cascade.Declaration, text string, r *checker.Request, got checker.Decision, simple bool) {
		_, listed := p.table.Entity(entityType, r.ID)
		if got.Verdict == d.Value.Level && (!simple || !listed || entityType == "file" || (got.Verdict == checker.Deny && patterned)) {
			add(&lists[got.Verdict], text)
		}
	})
	for i := 0; entityType == "exec" && i < len(lists); i++ {
		lists[i] = byProgram(lists[i])
	}
	text := p.line(verb, lists[checker.Allow]) + p.line(verb+" once a person approves", lists[checker.Ask])
	if text != "" {
		text += p.line("Never", lists[checker.Deny])
	}
	if entityType == "file" {
		text = p.readable() + text
	}
	if text != "" {
		p.out.WriteString("\n## " + title + "\n" + text)
	}
}

// byProgram writes "git add, git commit" as "git {add | commit}".
func byProgram(commands []string) []string {
	var programs []string
	uses := map[string][]string{}
	for _, command := range commands {
		program, words, _ := strings.Cut(command, " ")
		if words == "" || program == "any" {
			program, words = command, ""
		}
		if uses[program] == nil {
			programs = append(programs, program)
		}
		list := uses[program]
		add(&list, words)
		uses[program] = list
	}
	for i, program := range programs {
		words := shortened(uses[program])
		if len(words) == 1 {
			programs[i] = strings.TrimSpace(program + " " + words[0])
			continue
		}
		if at := slices.Index(words, ""); at >= 0 {
			words[at] = "*"
		}
		programs[i] = program + " {" + strings.Join(words, " | ") + "}"
	}
	return programs
}

func shortened(items []string) []string {
	if len(items) > maxItems {
		return append(items[:maxItems:maxItems], fmt.Sprintf("and %d more", len(items)-maxItems))
	}
	return items
}

// readable describes the world's files.
func (p *writer) readable() string {
	var places, asked []string
	scopes := slices.Clone(p.world.Scopes)
	slices.SortStableFunc(scopes, func(a, b world.Scope) int { return strings.Compare(a.Pattern.Root, b.Pattern.Root) })
	for _, s := range scopes {
		onlyGivesClasses := !s.Enumerated && len(s.Pattern.Match) > 0 && slices.Contains(places, "the project") && strings.Trim(s.Pattern.Root, "/") == ""
		if s.Type != "file" || onlyGivesClasses {
			continue
		}
		r := plain(p.ctx, "file", strings.TrimSuffix(s.Pattern.Root, "/")+"/")
		r.Open = true
		if _, high := p.table.Bounds(&r); high == checker.Deny {
			continue
		}
		// A folder that asks throughout, but for exceptions, is named in the next line.
		if inside := plain(p.ctx, "file", r.ID+"file"); r.ID != "/" && p.table.Check(&inside).Verdict == checker.Ask {
			continue
		}
		text := r.ID
		if text == "/" {
			text = "the project"
		}
		if len(s.Pattern.Match) > 0 && !slices.Contains(s.Pattern.Match, "**") {
			text += " (" + strings.Join(s.Pattern.Match, " ") + ")"
		}
		if s.Ignorable {
			text += " but for what git ignores"
		}
		add(&places, text)
	}
	if slices.Contains(places, "the project") {
		places = slices.DeleteFunc(places, func(place string) bool { return place == "the project but for what git ignores" })
	}
	for _, e := range p.table.Entities("file") {
		if r := plain(p.ctx, "file", e.ID); p.table.Check(&r).Verdict == checker.Allow {
			add(&places, e.ID)
		}
	}
	hides := false
	p.rules("file", "visible", func(d *cascade.Declaration, text string, _ *checker.Request, got checker.Decision, _ bool) {
		hides = hides || got.Verdict == checker.Deny
		if got.Verdict == checker.Ask && d.Value.Level == checker.Ask {
			add(&asked, text)
		}
	})
	text := p.line("Read", places) + p.line("Read once a person approves", asked)
	if hides && text != "" {
		text += "- Some files there are hidden. A search that crosses one is refused; search a narrower folder.\n"
	}
	return text
}

func (p *writer) limits() {
	var lines []string
	for _, t := range p.sheet.Types {
		for _, property := range []string{"max-calls", "max-rate", "max-sum", "ask-above", "memory", "wall-time", "cpu-time", "max-fds", "limit"} {
			p.rules(t.Name, property, func(d *cascade.Declaration, text string, r *checker.Request, got checker.Decision, _ bool) {
				value, ok := p.table.Value(r, property)
				if ok && value.Source == d.Span.String() && (got.Verdict != checker.Deny || t.Name == "resource") {
					add(&lines, fmt.Sprintf("%s %s for %s", property, d.Value.Text, text))
				}
			})
		}
	}
	if lines != nil {
		p.out.WriteString("\n## Limits\n" + p.line("At most", lines))
	}
}

// rules tries an example of each selector that sets a property. It reports
// those whose example exists and whose context applies. A simple one has no
// condition on the call.
func (p *writer) rules(entityType, property string, report func(d *cascade.Declaration, text string, r *checker.Request, got checker.Decision, simple bool)) {
	for _, rule := range slices.Concat(p.sheet.Rules, p.sheet.Fixed, p.sheet.CeilingRules()) {
		for _, d := range rule.Declarations {
			if d.Property.Name != property || rule.Guard {
				continue
			}
			for _, sel := range rule.Selectors {
				// The packs' fine exceptions, as for an .npmrc inside a dependency, would drown the rest.
				isDetail := rule.Pack && entityType == "file" && len(sel.Target.Conds) > 1 && !isOwnFolder(sel.Target)
				if sel.Target.Type != entityType || isDetail {
					continue
				}
				shape, err := cascade.ShapeOf(sel)
				if err != nil || shape.Empty {
					continue
				}
				for _, r := range p.examples(shape, property) {
					got := p.table.Check(&r)
					if !p.bearsOut(sel, d, &r, got) {
						continue
					}
					simple := !slices.ContainsFunc(shape.Dims, func(dim cascade.Dim) bool { return dim.Of == "task" || dim.Kind > cascade.DimAttr })
					report(d, describe(sel, p.ctx), &r, got, simple)
				}
			}
		}
	}
}

// isOwnFolder says that a target is just the task's own files in some place.
func isOwnFolder(target cascade.Compound) bool {
	return len(target.Conds) == 2 && target.Conds[0].Kind == cascade.CondOwn
}

func (p *writer) bearsOut(sel *cascade.Selector, d *cascade.Declaration, r *checker.Request, got checker.Decision) bool {
	if got.Cause == checker.Absent || got.Cause == checker.Malformed {
		return false
	}
	// A denial must not give away the name of what is hidden.
	if d.Property.Name != "visible" {
		hiding := "available"
		if r.Type == "file" {
			hiding = "visible"
		}
		if v, _ := p.table.Value(r, hiding); v.Text == "false" {
			return false
		}
	}
	plainTarget := len(sel.Context) == 0 && !slices.ContainsFunc(sel.Target.Conds, func(c cascade.Cond) bool { return c.Kind == cascade.CondClass })
	return plainTarget || d.Property.Kind != cascade.Permission || got.Source == d.Span.String()
}

// examples returns requests that a shape may select: one for each scope that
// it meets, and some listed entities, under each tool that it may speak of.
func (p *writer) examples(shape *cascade.Shape, property string) []checker.Request {
	var ids []string
	for _, s := range p.world.Scopes {
		if s.Type != shape.Type {
			continue
		}
		if both, err := automata.Intersect(shape.IDs, s.IDs); err == nil {
			if id, ok := both.Witness(glob.IDs(shape.Type)); ok {
				add(&ids, id)
			}
		}
	}
	for _, e := range p.world.Listed(shape.Type) {
		if len(ids) < maxItems && shape.IDs.Matches(e.ID) {
			ids = append(ids, e.ID)
		}
	}
	tools := []string{p.ctx.Tool}
	if p.ctx.Tool == "" && slices.ContainsFunc(shape.Dims, func(d cascade.Dim) bool { return d.Of == "tool" }) {
		for _, e := range p.world.Listed("tool") {
			tools = append(tools, e.ID)
		}
	}
	var requests []checker.Request
	for _, id := range ids {
		for _, tool := range tools {
			ctx := p.ctx
			ctx.Tool = tool
			r := plain(ctx, shape.Type, id)
			if property == "editable" {
				r.Access = checker.Write
			}
			meet(&r, shape.Dims)
			requests = append(requests, r)
		}
	}
	return requests
}

// meet gives a request the conditions that a selector asks for.
func meet(r *checker.Request, dims []cascade.Dim) {
	for _, d := range dims {
		if !d.HasValues || d.Absent {
			continue
		}
		switch d.Kind {
		case cascade.DimClass:
			if d.Of == "task" {
				r.Task = append(slices.Clip(r.Task), d.Name)
			}
		case cascade.DimAccess:
			r.Access, _ = checker.ParseAccess(d.Sample)
		case cascade.DimMethod:
			r.Method = d.Sample
		case cascade.DimScheme:
			r.Scheme = d.Sample
		case cascade.DimPort:
			r.Port = d.Sample
		case cascade.DimPath:
			r.Path = d.Sample
		case cascade.DimOperands:
			r.Command.Operands = strings.FieldsFunc(d.Sample, func(r rune) bool { return r == 0 })
		case cascade.DimWords:
			r.Command.Args = strings.Split(d.Sample, " ")
		case cascade.DimFlag:
			r.Command.Flags = append(r.Command.Flags, d.Name)
		case cascade.DimArg:
			r.Args = append(r.Args, checker.Arg{Name: d.Name, Value: d.Sample})
		case cascade.DimRequested:
			r.Requested = true
		case cascade.DimOwn:
			r.Own = checker.Own
		}
	}
}
