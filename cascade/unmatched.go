package cascade

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/world"
)

// MatchesNothing is the id of the warnings that [Sheet.Unmatched] gives.
const MatchesNothing = "matches-nothing"

// mention is one condition as a person wrote it.
type mention struct {
	entityType string
	Cond
	// protective says that the rule only takes away, or that the condition is
	// negated. A pattern there need not match anything yet.
	protective bool
}

// census checks mentions against what exists today.
type census struct {
	world *world.World
	real  *realNames
	// classes holds those that exist, by type.
	classes map[string]map[string]bool
	files   []mention
	// reported holds the places of which [Load] has said enough.
	reported map[diag.Span]bool
	// names holds some of the names in the tree, for "file" and for "dir".
	names map[string][]string
	diags diag.List
}

// Unmatched warns of each id, class and pattern that matches nothing today. It
// walks the tree if a rule needs that.
func (s *Sheet) Unmatched() diag.List {
	c := census{world: s.world, real: newRealNames(s.world), classes: s.classes(), reported: s.reported, diags: slices.Clone(s.doubts)}
	type place struct {
		diag.Span
		name, value string
	}
	seen := map[place]bool{}
	for _, rule := range slices.Concat(s.Rules, s.Asserts, s.ownClamps()) {
		if rule.Pack {
			continue
		}
		protective := !slices.ContainsFunc(rule.Declarations, func(d *Declaration) bool {
			return d.Property.Kind == Permission && d.Value.Level == checker.Allow
		})
		for _, sel := range rule.Selectors {
			for _, d := range rule.Declarations {
				if d.Value.Argument != "" {
					c.checkArgument(mention{entityType: "tool", Cond: Cond{Value: d.Value.Argument, Span: d.Span}}, d.Value.Argument, sel.Target)
				}
			}
			for _, compound := range append(slices.Clip(sel.Context), sel.Target) {
				for _, cond := range compound.Conds {
					if at := (place{cond.Span, cond.Name, cond.Value}); !seen[at] || cond.Folder != nil {
						seen[at] = true
						c.check(mention{compound.Type, cond, protective || cond.Negated}, compound)
					}
				}
			}
		}
	}
	c.checkFiles()
	return c.diags.Sorted()
}

// ownClamps leaves out the clamps of included worlds, which may rightly name
// what has been narrowed away.
func (s *Sheet) ownClamps() []*Rule {
	return slices.DeleteFunc(slices.Clone(s.Fixed), func(r *Rule) bool {
		return r.Generated || len(s.world.Sources) == 0 || r.Span.Source != s.world.Sources[0]
	})
}

func (s *Sheet) classes() map[string]map[string]bool {
	all := map[string]map[string]bool{}
	add := func(entityType string, classes []string) {
		if all[entityType] == nil {
			all[entityType] = map[string]bool{}
		}
		for _, class := range classes {
			all[entityType][class] = true
		}
	}
	for i := range s.world.Entities {
		for _, facts := range s.world.Entities[i].Facts {
			add(s.world.Entities[i].Type, facts.Classes)
		}
	}
	for _, scope := range s.world.Scopes {
		add(scope.Type, slices.Concat(scope.Classes...))
	}
	// One policy serves every harness, whichever of their tools a world lists.
	for _, name := range harness.Names() {
		for _, tool := range harness.Tools(name) {
			add("tool", harness.Classes(tool))
		}
	}
	add("task", checker.EnforcersClasses())
	for _, rule := range slices.Concat(s.Rules, s.Fixed) {
		for _, d := range rule.Declarations {
			if d.Property.Name == "taints" {
				add("task", d.Value.Items)
			}
		}
	}
	return all
}

func (c *census) warn(m mention, message, help string, candidates func() []string) {
	d := c.diags.Warnf(MatchesNothing, m.Span, "%s", message).Helpf("%s", help)
	if len(c.diags) > maxSuggestions || candidates == nil {
		return
	}
	word := m.Value
	if m.Kind == CondClass || strings.HasPrefix(m.Name, "arg-") {
		word = m.Name
	}
	if guess, found := diag.Suggest(word, candidates()); found {
		d.Helpf("did you mean %q?", guess).Respell(word, guess, false)
	}
}

func (m mention) exact() bool {
	return m.Exactly() && (m.Name == "id" || m.Name == "name" || (m.Name == "path" && m.entityType != "network"))
}

func (c *census) check(m mention, in Compound) {
	switch key := attrKey(m.entityType, m.Name); {
	case c.reported[m.Span] && m.Folder == nil:
	case m.Kind == CondClass && !c.classes[m.entityType][m.Name]:
		message, help := fmt.Sprintf("no %s has the class %q", m.entityType, m.Name), `give it to an entity under "classes" in the world, or remove it here`
		if m.entityType == "task" {
			message, help = fmt.Sprintf("nothing gives a task the class %q", m.Name), fmt.Sprintf("add a rule such as network { taints: %s; }", m.Name)
		}
		c.warn(m, message, help, func() []string { return slices.Collect(maps.Keys(c.classes[m.entityType])) })
	case m.Kind == CondBeneath || m.Kind == CondWithin:
		for _, inner := range m.Folder {
			c.check(mention{"dir", inner, m.protective || inner.Negated}, in)
		}
	case m.Kind != CondGlob && (m.Kind != CondAttr || m.Op == ""):
	case m.Kind == CondAttr && key.Kind == DimAttr:
		c.checkAttribute(m)
	case m.Kind == CondAttr && key.Kind == DimArg:
		c.checkArgument(m, key.Name, in)
	case m.Kind == CondAttr && key.Kind != DimID:
	case m.entityType == "file" || m.entityType == "dir":
		c.files = append(c.files, m)
	default:
		c.checkID(m)
	}
}

func (c *census) listedIDs(entityType string) []string {
	var ids []string
	for _, e := range c.world.Listed(entityType) {
		ids = append(ids, e.ID)
	}
	return ids
}

func (c *census) checkID(m mention) {
	if !m.exact() {
		_, ids, err := meaning(m.entityType, m.Cond, false)
		if err == nil && !m.protective && !c.projected(m.entityType, ids) && !slices.ContainsFunc(c.listedIDs(m.entityType), ids.Matches) {
			c.warn(m, fmt.Sprintf("no %s in the world matches %q", m.entityType, m.Value), "a policy cannot add one; list it in the world, or add a projection", nil)
		}
		return
	}
	if _, exists := c.world.Facts(m.entityType, m.Value, 0); exists {
		return
	}
	// A denial on a program also matches the base name of one that is given by its path.
	if m.entityType == "exec" && m.protective && slices.ContainsFunc(c.world.Listed("exec"), func(e world.Entity) bool { return path.Base(e.ID) == m.Value }) {
		return
	}
	message := fmt.Sprintf("there is no %s %q in the world", m.entityType, m.Value)
	if help, found := c.misplacedClass(m); found {
		c.warn(m, message, help, nil)
		return
	}
	c.warn(m, message, "what is not in the world is refused already; list it there, or remove it here", func() []string { return c.listedIDs(m.entityType) })
}

// misplacedClass recognises `exec#git.safe`, where the dot belongs to the id.
func (c *census) misplacedClass(m mention) (string, bool) {
	dot := strings.LastIndexByte(m.Value, '.')
	if !dottedIDs(m.entityType) || dot <= 0 || !c.classes[m.entityType][m.Value[dot+1:]] {
		return "", false
	}
	return fmt.Sprintf("dots belong to the id here, so a class comes first: %s%s#%s", m.entityType, m.Value[dot:], m.Value[:dot]), true
}

// projected reports whether a scope that is never enumerated holds one of some ids.
func (c *census) projected(entityType string, ids *automata.Lang) bool {
	// A projection of the root itself would excuse every misspelt path, so the tree is asked instead.
	isFromRoot := func(scope world.Scope) bool {
		return scope.Type == "file" && !scope.Enumerated && strings.Trim(scope.Pattern.Root, "/") == ""
	}
	wholeTree := slices.ContainsFunc(c.world.Scopes, func(scope world.Scope) bool { return isFromRoot(scope) && len(scope.Pattern.Match) == 0 })
	return slices.ContainsFunc(c.world.Scopes, func(scope world.Scope) bool {
		if scope.Type != entityType || scope.Enumerated || (wholeTree && isFromRoot(scope)) {
			return false
		}
		both, err := automata.Intersect(scope.IDs, ids)
		return err != nil || !both.Empty()
	})
}

func (c *census) checkAttribute(m mention) {
	var values []string
	for _, e := range c.world.Listed(m.entityType) {
		for _, facts := range e.Facts {
			value, has := facts.Attributes[m.Name]
			if has && m.meets(value) {
				return
			}
			values = append(append(values, value), strings.Fields(value)...)
		}
	}
	c.warn(m, fmt.Sprintf("no %s has [%s%s%q]", m.entityType, m.Name, m.Op, m.Value), "compare it with the attributes in the world", func() []string { return values })
}

// checkArgument finds an argument that the world's description of a tool lacks.
func (c *census) checkArgument(m mention, name string, in Compound) {
	for _, cond := range in.Conds {
		tool, listed := c.world.Entity("tool", cond.Value)
		if !listed || cond.Negated || !(mention{Cond: cond}).exact() || !tool.Described ||
			slices.ContainsFunc(tool.Args, func(arg world.Arg) bool { return arg.Name == name }) {
			continue
		}
		var names []string
		for _, arg := range tool.Args {
			// A selector spells an argument with "arg-" before it, and a `max-sum` does not.
			names = append(names, strings.TrimSuffix(m.Name, name)+arg.Name)
		}
		c.warn(m, fmt.Sprintf("the world gives the tool %q no argument %q", tool.ID, name), `list it under the tool's "args"`, func() []string { return names })
	}
}
