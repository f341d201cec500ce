package cascade

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// Ceiling is a sheet that a person or an organisation lays over every policy. It
// has a cascade of its own, in which whatever no rule matches is unrestricted,
// and the stricter of its value and the policy's stands.
type Ceiling struct {
	// Path is absolute, with forward slashes.
	Path  string
	Rules []*Rule
	// Doubts are warnings for whoever wrote it. They are no findings about the repository.
	Doubts diag.List
}

// AddCeilings reads ceilings, and adds them to a sheet that has loaded. Their file
// selectors speak of the repository in the folder top; see [Places]. The world gains
// the resources through which they cap processes.
func (s *Sheet) AddCeilings(paths []string, top string) diag.List {
	var diags diag.List
	for _, path := range paths {
		diags = append(diags, s.addCeiling(path)...)
	}
	s.Places = newPlaces(s.world, top)
	return diags
}

// CeilingRules returns the rules of all the ceilings.
func (s *Sheet) CeilingRules() []*Rule {
	var rules []*Rule
	for _, c := range s.Ceilings {
		rules = append(rules, c.Rules...)
	}
	return rules
}

func (s *Sheet) addCeiling(path string) diag.List {
	// It has its own layers and imports, and shares only the vocabulary.
	l := newLoader(s.world)
	l.vocab, l.sheet.vocab, l.ceiling = s.vocab, s.vocab, len(s.Ceilings)+1
	file, err := l.read(path, 0)
	if err != nil {
		l.diags.Errorf(diag.Span{}, "cannot read the ceiling %s: %v", path, diag.WithoutPath(err)).Helpf("make it a file that you can read, or remove it")
		return l.diags
	}
	l.declareAll()
	l.statements(file.tree.Nodes, place{file: file, into: &l.sheet.Rules})
	for _, rule := range l.sheet.Asserts {
		l.diags.Errorf(rule.Span, "a ceiling cannot hold an assertion").Helpf("write it as a rule, which holds whatever a policy says")
	}
	for _, rule := range l.sheet.Rules {
		// A fact restricts nothing. The rule has already taken its reason from them.
		rule.Declarations = slices.DeleteFunc(rule.Declarations, func(d *Declaration) bool { return d.Property.Kind == Fact })
		l.addResources(rule)
		l.doubtLabels(rule)
	}
	l.sheet.Fixed = slices.Concat(s.Fixed, s.Rules, s.CeilingRules())
	l.checkUnits()

	s.Types, s.Properties = s.vocab.typeList, s.vocab.propertyList
	s.Inputs = append(s.Inputs, l.sheet.Inputs...)
	s.Ceilings = append(s.Ceilings, &Ceiling{Path: filepath.ToSlash(path), Rules: l.sheet.Rules, Doubts: l.sheet.doubts.Sorted()})
	return l.diags.Sorted()
}

// addResources lists the resources through which a rule caps processes. A cap on a
// resource that the world lacks would hold nothing, and a repository writes its world.
func (l *loader) addResources(rule *Rule) {
	w := l.world
	for _, sel := range rule.Selectors {
		named := ""
		for _, c := range sel.Target.Conds {
			if c.Exactly() && c.Name == "id" && !c.Negated {
				named = c.Value
			}
		}
		for _, d := range rule.Declarations {
			id := cmp.Or(named, d.Property.Name)
			if _, listed := w.Entity("resource", id); listed || !checker.CapsProcess(d.Property.Name, id) {
				continue
			}
			w.Entities = append(w.Entities, world.Entity{
				Type: "resource", ID: id, Facts: make([]world.Facts, w.Views), Span: sel.Span,
				Origin: world.Origin{Provenance: "explicit", From: sel.Span.Source.Name},
			})
			slices.SortFunc(w.Entities, func(a, b world.Entity) int {
				return cmp.Or(strings.Compare(a.Type, b.Type), strings.Compare(a.ID, b.ID))
			})
		}
	}
}

// doubtLabels warns of a rule that depends on what each world says of its entities.
func (l *loader) doubtLabels(rule *Rule) {
	for _, sel := range rule.Selectors {
		for _, compound := range append([]Compound{sel.Target}, sel.Context...) {
			for _, c := range compound.Conds {
				isLabel := c.Kind == CondClass || (c.Kind == CondAttr && attrKey(compound.Type, c.Name).Kind == DimAttr)
				if isLabel && compound.Type != "task" && !rule.Pack && !l.sheet.reported[c.Span] {
					l.sheet.reported[c.Span] = true
					l.sheet.doubts.Warnf(MatchesNothing, c.Span, "each repository's world chooses what has %q, so it can step around this rule", c.Name).
						Helpf("name the entities by their ids")
				}
			}
		}
	}
}

// mayBeOfAnotherWorld reports whether a ceiling may test an attribute that this world
// lacks. It serves every world, so only what looks like a slip is refused.
func (l *loader) mayBeOfAnotherWorld(entityType, attribute string) bool {
	if l.ceiling == 0 {
		return false
	}
	known := slices.Concat(builtInAttributes(entityType), builtInAttributes("file"), builtInAttributes("network"), []string{"class", "of", "of-like"})
	_, isSlip := diag.Suggest(attribute, slices.AppendSeq(known, maps.Keys(l.vocab.attributes[entityType])))
	return !isSlip && !slices.Contains(known, attribute) && !strings.HasPrefix(attribute, "arg-") && entityType != "dir"
}
