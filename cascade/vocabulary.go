package cascade

import (
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// vocabulary is the types, properties and attributes that a sheet may name.
type vocabulary struct {
	typeList     []*Type
	propertyList []*Property
	types        map[string]*Type
	properties   map[string]*Property
	// attributes holds, by type, the names that the world's entities have.
	attributes map[string]map[string]bool
	// declared holds each declaration, by "entity x" or "property x".
	declared map[string]*cssparse.AtRule
}

// onEveryTarget names the properties that a declared type gains.
func onEveryTarget() []string {
	return []string{"allow", "max-calls", "max-rate", countedPer, "ask-above", "taints"}
}

func newVocabulary(w *world.World) *vocabulary {
	v := &vocabulary{
		types: map[string]*Type{}, properties: map[string]*Property{},
		attributes: map[string]map[string]bool{}, declared: map[string]*cssparse.AtRule{},
	}
	for _, name := range []string{"principal", "mode", "tool", "skill", "task"} {
		v.addType(&Type{Name: name, Context: true})
	}
	for _, name := range []string{"file", "exec", "network", "recipient", "env", "secret", "resource"} {
		v.addType(&Type{Name: name})
	}
	const allowed = "tool skill exec network recipient env secret resource"
	const accessed = allowed + " file"
	add := func(name string, syntax valueSyntax, types string, initial *Value) {
		p := &Property{Name: name, Kind: syntax.kind(), Initial: initial, syntax: syntax, restrictive: "false"}
		if types != "" {
			p.Types = strings.Fields(types)
		}
		v.addProperty(p)
	}
	yes, no := &Value{Text: "true", Level: checker.Allow}, &Value{Text: "false", Level: checker.Deny}
	add("available", permissionSyntax, "", yes)
	add("allow", permissionSyntax, allowed, no)
	add("visible", permissionSyntax, "file", yes)
	add("editable", permissionSyntax, "file", no)
	add("unconfined", permissionSyntax, "exec", no)
	add("deny", hostsSyntax, "network", nil)
	add("max-calls", countSyntax, accessed, nil)
	add("max-rate", rateSyntax, accessed, nil)
	add("max-sum", sumSyntax, "tool", nil)
	add(countedPer, textSyntax, accessed, nil)
	add("ask-above", countSyntax, accessed, nil)
	add("memory", sizeSyntax, "resource", nil)
	add("wall-time", durationSyntax, "resource", nil)
	add("cpu-time", durationSyntax, "resource", nil)
	add("max-fds", countSyntax, "resource", nil)
	add("limit", quantitySyntax, "resource", nil)
	add("taints", classesSyntax, accessed, nil)
	add("language", textSyntax, "", nil)
	add("reason", textSyntax, "", nil)

	for entityType, names := range w.AttributeNames {
		for _, name := range names {
			v.addAttribute(entityType, name)
		}
	}
	for i := range w.Entities {
		e := &w.Entities[i]
		for _, facts := range e.Facts {
			for name := range facts.Attributes {
				v.addAttribute(e.Type, name)
			}
		}
	}
	return v
}

func (v *vocabulary) addType(t *Type) {
	v.types[t.Name] = t
	v.typeList = append(v.typeList, t)
}

// declares reports whether a type is one of the policy's own.
func (v *vocabulary) declares(entityType string) bool {
	_, declared := v.declared["entity "+strings.ToLower(entityType)]
	return declared
}

func (v *vocabulary) addProperty(p *Property) {
	v.properties[p.Name] = p
	v.propertyList = append(v.propertyList, p)
}

func (v *vocabulary) addAttribute(entityType, name string) {
	if v.attributes[entityType] == nil {
		v.attributes[entityType] = map[string]bool{}
	}
	v.attributes[entityType][name] = true
}

// property finds a property, in any case. A `--name` is made on first use.
func (v *vocabulary) property(name string) *Property {
	if p, known := v.properties[name]; known {
		return p
	}
	if len(name) > 2 && strings.HasPrefix(name, "--") {
		v.addProperty(&Property{Name: name, Kind: Fact, syntax: textSyntax})
		return v.properties[name]
	}
	return v.properties[strings.ToLower(name)]
}

// On reports whether entities of a type have the property.
func (p *Property) On(entityType string) bool {
	return p.Types == nil || slices.Contains(p.Types, entityType)
}

// IsAboutRule reports whether a fact speaks of the other declarations in its block.
func (p *Property) IsAboutRule() bool { return p.Name == "reason" || p.Name == countedPer }

// Word spells one level of a permission.
func (p *Property) Word(level checker.Verdict) string {
	if p.restrictive == "true" {
		level = checker.Allow - level
	}
	return [...]string{"false", "ask", "true"}[level]
}

// Property returns the property of that exact name, or nil.
func (s *Sheet) Property(name string) *Property { return s.vocab.properties[name] }

// Type returns the type of that name, or nil.
func (s *Sheet) Type(name string) *Type { return s.vocab.types[name] }

// dottedIDs reports whether dots belong to the ids of a type.
func dottedIDs(entityType string) bool {
	switch entityType {
	case "file", "dir", "network", "recipient", "exec":
		return true
	}
	return false
}

// offer sets a diagnostic's help to the likely spelling, or else to a fallback.
// Past many errors it saves the search, which would take quadratic time.
func (l *loader) offer(d *diag.Diagnostic, word string, candidates func() []string, fallback string) {
	d.Help = fallback
	if len(l.diags) > maxSuggestions {
		return
	}
	if guess, found := diag.Suggest(word, candidates()); found {
		d.Helpf("did you mean %q?", guess).Respell(word, guess, diag.OnlySlip(word, candidates()))
	}
}

const maxSuggestions = 200

func (l *loader) unknownType(name string, at diag.Span) {
	d := l.diags.Errorf(at, "unknown type %q", name)
	l.offer(d, name, func() []string { return append(slices.Collect(maps.Keys(l.vocab.types)), "dir", "use") },
		"the built-in types are file, dir, tool, skill, exec, network, recipient, env, secret, resource, principal, mode and task; "+
			"a policy declares another with @entity "+name+" { context: false; }")
}

func (l *loader) unknownProperty(name string, at diag.Span) {
	d := l.diags.Errorf(at, "unknown property %q", name)
	l.offer(d, name, func() []string { return slices.Collect(maps.Keys(l.vocab.properties)) },
		"files have visible and editable, and most other types have allow; declare your own with @property, or write a note as --"+name)
}

// wrongType reports a property on a type that lacks it.
func (l *loader) wrongType(p *Property, at diag.Span, s *Selector) {
	d := l.diags.Errorf(at, "%s has no property %q", s.Target.Type, p.Name)
	if len(s.Text) > 0 && s.Span.Line() != at.Line() {
		d.Notef(s.Span, "the target of this selector is a %s", s.Target.Type)
	}
	switch target := s.Target.Type; {
	case target == "file" && (p.Name == "allow" || p.Name == "deny"):
		d.Helpf(`a file has "visible" for reading and "editable" for writing`)
	case target == "mode" || target == "principal":
		d.Helpf("a %s is a context, so name a target after it, as in %s %s { … }", target, s.Text, p.Types[0])
	case p.Name == "visible" || p.Name == "editable" || p.Name == "deny":
		d.Helpf(`%q is for %s; a %s has "allow" and "available"`, p.Name, p.Types[0], target)
	default:
		d.Helpf("%q is for %s", p.Name, strings.Join(p.Types, ", "))
	}
}
