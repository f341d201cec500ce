package cascade

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
)

// declare reads each @entity or each @property.
func (l *loader) declare(nodes []cssparse.Node, kind string) {
	for _, node := range nodes {
		at, ok := node.(*cssparse.AtRule)
		switch {
		case !ok:
		case at.Name == "layer":
			l.declare(at.Block, kind)
		case at.Name == kind && kind == "entity":
			l.declareType(at)
		case at.Name == kind:
			l.declareProperty(at)
		}
	}
}

// plainName reports whether a word can be written as a type, property or layer.
func plainName(s string) bool {
	for i, r := range s {
		if r != '_' && !unicode.IsLetter(r) && (i == 0 || (r != '-' && !unicode.IsDigit(r))) {
			return false
		}
	}
	return s != ""
}

// declaredName returns the new name that an at-rule gives.
func (l *loader) declaredName(at *cssparse.AtRule, taken func(string) bool, example string) (string, bool) {
	if len(at.Args) != 1 || at.Args[0].Kind != cssparse.Word || !plainName(at.Args[0].Text) || !at.HasBlock {
		l.diags.Errorf(at.Head, "@%s takes one name, which starts with a letter, and a block", at.Name).Helpf("write it as in %s", example)
		return "", false
	}
	name, span := at.Args[0].Text, at.Args[0].Span
	key := at.Name + " " + strings.ToLower(name)
	if first, again := l.vocab.declared[key]; again {
		if !slices.Equal(wording(first), wording(at)) {
			l.diags.Errorf(span, "@%s %s is declared twice, in different ways", at.Name, name).Notef(first.Args[0].Span, "it is first declared here").
				Helpf("keep one, and @import its file where it is needed")
		}
		return "", false
	}
	if taken(strings.ToLower(name)) {
		l.diags.Errorf(span, "%q is built in, and cannot be declared", name).Helpf("choose another name")
		return "", false
	}
	l.vocab.declared[key] = at
	return name, true
}

// wording is what a declaration says, whatever its order and layout.
func wording(at *cssparse.AtRule) []string {
	said := []string{at.Args[0].Text}
	for _, node := range at.Block {
		switch n := node.(type) {
		case *cssparse.Comment:
		case *cssparse.Declaration:
			said = append(said, fmt.Sprint(strings.ToLower(n.Name), ":", valuesText(n.Values), n.Important))
		default:
			said = append(said, n.Extent().String())
		}
	}
	slices.Sort(said)
	return said
}

// descriptors returns the declarations of an at-rule's block by name.
func (l *loader) descriptors(at *cssparse.AtRule, known ...string) map[string]*cssparse.Declaration {
	found := map[string]*cssparse.Declaration{}
	help := "@" + at.Name + " takes " + strings.Join(known, ", ")
	for _, node := range at.Block {
		switch d := node.(type) {
		case *cssparse.Comment:
		case *cssparse.Declaration:
			switch name := strings.ToLower(d.Name); {
			case !slices.Contains(known, name):
				l.offer(l.diags.Errorf(d.NameSpan, "unknown descriptor %q", d.Name), name, func() []string { return known }, help)
			case found[name] != nil:
				l.diags.Errorf(d.NameSpan, "%q is given twice", d.Name).Notef(found[name].NameSpan, "it is first given here").Helpf("keep one")
			case d.Important:
				l.diags.Errorf(d.Span, "a descriptor cannot be !important").Helpf("remove !important")
			default:
				found[name] = d
			}
		default:
			l.diags.Errorf(node.Extent(), "a rule cannot stand inside @%s", at.Name).Helpf("%s", help)
		}
	}
	return found
}

func (l *loader) declareType(at *cssparse.AtRule) {
	builtIn := func(name string) bool { return l.vocab.types[name] != nil || name == "dir" || name == "use" }
	name, ok := l.declaredName(at, builtIn, "@entity pipeline { context: false; }")
	if !ok {
		return
	}
	t := &Type{Name: name}
	if d := l.descriptors(at, "context")["context"]; d != nil {
		word, _ := l.keyword(d.Name, d.Values, "false", "true")
		t.Context = word == "true"
	}
	l.vocab.addType(t)
	for _, property := range onEveryTarget() {
		p := l.vocab.properties[property]
		p.Types = append(p.Types, name)
	}
}

func (l *loader) declareProperty(at *cssparse.AtRule) {
	const example = `@property max-retries { entity: pipeline; syntax: "<integer>"; restrictive-direction: min; }`
	name, ok := l.declaredName(at, func(name string) bool { return l.vocab.properties[name] != nil }, example)
	if !ok {
		return
	}
	// Even a faulty property is added, so that its uses give no further errors.
	p := &Property{Name: name, Kind: Fact, syntax: textSyntax, restrictive: "false"}
	l.vocab.addProperty(p)
	given := l.descriptors(at, "entity", "syntax", "initial-value", "restrictive-direction")
	for _, needed := range []string{"entity", "syntax"} {
		if given[needed] == nil {
			l.diags.Errorf(at.Head, "@property %s lacks %q", name, needed).Helpf("write it as in %s", example)
			return
		}
	}
	p.Types = l.propertyTypes(given["entity"])
	syntaxes := map[string]valueSyntax{
		"<integer>": integerSyntax, "<number>": numberSyntax, "<boolean>": booleanSyntax, "<list>": listSyntax,
		"<string>": textSyntax, "<size>": sizeSyntax, "<duration>": durationSyntax,
	}
	word, ok := l.keyword("syntax", given["syntax"].Values, slices.Sorted(maps.Keys(syntaxes))...)
	if !ok {
		return
	}
	p.syntax = syntaxes[word]
	p.Kind = p.syntax.kind()
	l.direction(p, given["restrictive-direction"])
	if d := given["initial-value"]; d != nil {
		if v, ok := l.value(p, d.Values); ok {
			p.Initial = &v
			if p.Kind == List {
				v.Text = strings.Join(v.Items, ", ")
			}
		}
	} else if p.Kind == Permission {
		p.Initial = &Value{Text: p.restrictive, Level: checker.Deny}
	}
}

func (l *loader) propertyTypes(d *cssparse.Declaration) []string {
	var types []string
	for _, item := range l.items(d.Values) {
		switch {
		case item.Text == "task":
			l.diags.Errorf(item.Span, "a task has no properties").Helpf("name the type that the property is about")
		case item.Text == "dir" || item.Text == "use":
			l.diags.Errorf(item.Span, "%s is a way to select entities, and has no properties of its own", item.Text).Helpf("name the type, such as file")
		case l.vocab.types[item.Text] == nil:
			l.unknownType(item.Text, item.Span)
		default:
			types = append(types, item.Text)
		}
	}
	return types
}

func (l *loader) direction(p *Property, d *cssparse.Declaration) {
	switch {
	case d == nil && p.Kind == Cap:
		p.Kind = Fact // with no stricter value, a number is set as in CSS
	case d == nil:
	case p.Kind == Cap:
		word, _ := l.keyword(d.Name, d.Values, "min", "max")
		p.Rising = word == "max"
	case p.Kind == Permission:
		if word, ok := l.keyword(d.Name, d.Values, "false", "true"); ok {
			p.restrictive = word
		}
	default:
		l.diags.Errorf(d.NameSpan, "a list or a string has no restrictive direction").Helpf("remove this line")
	}
}
