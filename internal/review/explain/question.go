package explain

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/review/query"
)

const example = `name one entity after its context, as in 'mode#review tool#Edit file#/src/a.py'`

// Parse reads a question in the syntax of a selector. It must name each entity
// by its id, and may give conditions on the call.
func Parse(sheet *cascade.Sheet, text string) (*query.Query, diag.List) {
	source := &diag.Source{Name: "(question)", Text: text}
	list, diags := cssparse.ParseSelectors(text, diag.Span{Source: source, End: len(text)})
	if len(diags) > 0 {
		diags[0].Helpf(`%s; an id with spaces or punctuation is written file[id="/my file"]`, example)
		return nil, diags
	}
	if len(list) > 1 {
		diags.Errorf(list[1].Span, "a question is about one entity").Helpf(example)
		return nil, diags
	}
	p := questionParser{sheet: sheet, query: &query.Query{Context: map[string]string{}}}
	for i, c := range list[0].Compounds {
		p.compound(handled(c), i == len(list[0].Compounds)-1)
	}
	return p.query, p.diags
}

// handled turns use[of="file#/a"] into the entity that it is a handle on.
func handled(c cssparse.Compound) cssparse.Compound {
	if c.Type != "use" || len(c.Parts) == 0 || c.Parts[0].Name != "of" || c.Parts[0].Op != "=" {
		return c
	}
	id := cssparse.Part{Kind: cssparse.ID, Span: c.Parts[0].Span}
	c.Type, id.Name, _ = strings.Cut(c.Parts[0].Args[0].Text, "#")
	c.Parts = append([]cssparse.Part{id}, c.Parts[1:]...)
	return c
}

type questionParser struct {
	sheet *cascade.Sheet
	query *query.Query
	diags diag.List
	named []string
}

func (p *questionParser) compound(c cssparse.Compound, target bool) {
	switch t := p.sheet.Type(c.Type); {
	case t == nil || c.Child || c.Nested:
		var names []string
		for _, known := range p.sheet.Types {
			names = append(names, known.Name)
		}
		d := p.diags.Errorf(c.Span, "this does not name a type of entity").Helpf(example)
		if guess, found := diag.Suggest(c.Type, names); found && t == nil {
			d.Helpf("did you mean %q?", guess)
		}
		return
	case !target && (!t.Context || slices.Contains(p.named, c.Type)), target && c.Type == "task":
		p.diags.Errorf(c.Span, "a %s cannot stand here", c.Type).Helpf(example)
		return
	}
	p.named = append(p.named, c.Type)
	id, before := "", len(p.diags)
	for i := range c.Parts {
		part := &c.Parts[i]
		if named, isID := p.id(c.Type, part); isID && id == "" {
			id = named
		} else if !p.condition(c.Type, part) {
			p.diags.Errorf(part.Span, "a question cannot give this").
				Helpf(`it gives one id, and conditions on the call such as [access="delete"], [method="GET"] or :command(push); classes and attributes come from the world`)
		}
	}
	q := p.query
	switch field := map[string]*string{"principal": &q.Principal, "mode": &q.Mode, "tool": &q.Tool, "skill": &q.Skill}[c.Type]; {
	case c.Type == "task" || len(p.diags) > before:
	case id == "":
		p.diags.Errorf(c.Span, "this %s has no id", c.Type).Helpf(example)
	case target:
		// A tool is used in a call to that tool.
		q.Entity = c.Type + "#" + id
		if c.Type == "tool" && q.Tool == "" {
			q.Tool = id
		}
	case field != nil:
		*field = id
	default:
		q.Context[c.Type] = id
	}
}

// id returns the id that a part gives. In a question, dots always belong to it.
func (p *questionParser) id(entityType string, part *cssparse.Part) (string, bool) {
	switch {
	case entityType == "task":
	case part.Kind == cssparse.ID:
		return part.Name, true
	case part.Kind == cssparse.Attribute && part.Op == "=" && (part.Name == "id" || (part.Name == "path" && entityType == "file")):
		return part.Args[0].Text, true
	}
	return "", false
}

// condition takes in a condition on the call, and reports whether the part is one.
func (p *questionParser) condition(entityType string, part *cssparse.Part) bool {
	q := p.query
	var words []string
	for _, arg := range part.Args {
		if arg.Kind != cssparse.Comma {
			words = append(words, arg.Text)
		}
	}
	switch {
	case part.Kind == cssparse.Class && entityType == "task":
		q.Task = append(q.Task, part.Name)
	case part.Kind == cssparse.Pseudo && part.Name == "requested":
		q.Requested = true
	case entityType == "file" && isOwn(part):
		q.Own = new(true)
	case entityType == "file" && isNotOwn(part):
		q.Own = new(false)
	case part.Kind == cssparse.Pseudo && entityType == "exec":
		return p.command(part.Name, words)
	case part.Kind != cssparse.Attribute || part.Op != "=":
		return false
	case entityType == "tool" && strings.HasPrefix(part.Name, "arg-"):
		if q.Args == nil {
			q.Args = map[string]json.RawMessage{}
		}
		value, err := json.Marshal(words[0])
		q.Args[strings.TrimPrefix(part.Name, "arg-")] = value
		return err == nil
	case entityType == "file" && part.Name == "access":
		q.Access = strings.ToLower(words[0])
		return q.Access == "read" || q.Access == "write" || q.Access == "delete"
	default:
		field := map[string]*string{"method": &q.Method, "scheme": &q.Scheme, "port": (*string)(&q.Port), "path": &q.Path}[part.Name]
		if field == nil || entityType != "network" {
			return false
		}
		*field = words[0]
	}
	return true
}

func isOwn(part *cssparse.Part) bool {
	return part.Kind == cssparse.Pseudo && part.Name == "own" && !part.Called
}

func isNotOwn(part *cssparse.Part) bool {
	if part.Kind != cssparse.Pseudo || part.Name != "not" || len(part.Selectors) != 1 {
		return false
	}
	inner := part.Selectors[0].Compounds
	return len(inner) == 1 && len(inner[0].Parts) == 1 && isOwn(&inner[0].Parts[0])
}

func (p *questionParser) command(name string, words []string) bool {
	if p.query.Command == nil {
		p.query.Command = &query.Command{}
	}
	switch c := p.query.Command; name {
	case "command":
		c.Operands = append(c.Operands, words...)
		return !slices.ContainsFunc(words, func(word string) bool { return len(word) > 1 && word[0] == '-' })
	case "flag":
		c.Flags = append(c.Flags, words...)
	case "args":
		c.Args = strings.Fields(strings.Join(words, " "))
	default:
		return false
	}
	return true
}
