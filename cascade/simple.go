package cascade

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// part appends the conditions of one simple selector, each with its alternatives.
func (r *resolver) part(conds [][]Cond, of subject, p *cssparse.Part) [][]Cond {
	classes := p.Kind == cssparse.Class || (p.Kind == cssparse.Pseudo && p.Name == "not")
	switch {
	case of.entityType == "task" && !classes:
		r.diags.Errorf(p.Span, "a task has only classes").Helpf("write it as in task.untrusted; a rule gives a task a class with taints")
		return conds
	case p.Kind == cssparse.Class && of.entityType == "dir":
		r.diags.Errorf(p.Span, "a dir has no classes").Helpf("put the class on the files, as in dir#/src file.%s", p.Name)
		return conds
	case p.Kind == cssparse.Class:
		return append(conds, []Cond{{Kind: CondClass, Name: p.Name, Span: p.Span}})
	case p.Kind == cssparse.Attribute:
		return append(conds, []Cond{r.attribute(of, p)})
	case p.Kind == cssparse.Pseudo && p.Name == "not" && p.Called:
		return r.negation(conds, of, p.Selectors)
	case p.Kind == cssparse.Pseudo:
		return append(conds, r.pseudo(of, p))
	case dottedIDs(of.entityType) || !strings.Contains(p.Name, "."):
		return append(conds, []Cond{r.id(of.entityType, p.Name, p.Span)})
	}
	pieces := p.Split()
	if slices.Contains(pieces, "") || slices.ContainsFunc(pieces[1:], func(class string) bool { return class[0] >= '0' && class[0] <= '9' }) {
		r.diags.Errorf(p.Span, "after the id of a %s, a dot starts a class", of.entityType).Helpf("if the dots belong to the id, write [id=%s]", cssparse.Quote(p.Name))
		return conds
	}
	r.dottedID(of.entityType, p, pieces[0])
	conds = append(conds, []Cond{r.id(of.entityType, pieces[0], p.Span)})
	for _, class := range pieces[1:] {
		conds = append(conds, []Cond{{Kind: CondClass, Name: class, Span: p.Span}})
	}
	return conds
}

// negation appends the opposite of each member of a `:not()`.
func (r *resolver) negation(conds [][]Cond, of subject, members []cssparse.Selector) [][]Cond {
	for _, member := range members {
		c := &member.Compounds[0]
		simple := len(member.Compounds) == 1 && len(c.Parts) == 1 && !c.Nested && !c.Child && (c.Type == "" || c.Type == of.entityType)
		var inner [][]Cond
		if simple {
			switch p := &c.Parts[0]; {
			case isChoice(*p):
				conds = r.negation(conds, of, p.Selectors)
				continue
			case p.Kind == cssparse.Pseudo && p.Name == "not":
				simple = false
			default:
				inner = r.part(nil, of, p)
			}
		}
		if !simple || len(inner) > 1 {
			r.diags.Errorf(member.Span, ":not() takes a list of simple selectors").
				Helpf(`each is one id, class, attribute or pseudo-class other than :not(), as in :not(#Edit, .risky, :glob("*.md"))`)
			continue
		}
		for _, choices := range inner {
			if !r.spend(len(choices), member.Span) {
				return conds
			}
			for _, cond := range choices {
				cond.Negated = true
				conds = append(conds, []Cond{cond})
			}
		}
	}
	return conds
}

// builtInAttributes names the attributes that a type has in every world.
func builtInAttributes(entityType string) []string {
	switch entityType {
	case "file":
		return []string{"id", "name", "path", "ext", "access"}
	case "dir":
		return []string{"id", "name", "path"}
	case "network":
		return []string{"id", "name", "method", "scheme", "port", "path"}
	}
	return []string{"id", "name"}
}

func (r *resolver) attribute(of subject, p *cssparse.Part) Cond {
	c := Cond{Kind: CondAttr, Name: p.Name, Op: p.Op, Span: p.Span}
	if p.Op != "" {
		c.Value = p.Args[0].Text
	}
	builtIn := slices.Contains(builtInAttributes(of.entityType), c.Name)
	argument := of.entityType == "tool" && strings.HasPrefix(c.Name, "arg-") && c.Name != "arg-"
	if p.AnyCase {
		r.anyCase(of.entityType, &c)
	}
	switch {
	case !builtIn && !argument && !r.vocab.attributes[of.entityType][c.Name] && !r.mayBeOfAnotherWorld(of.entityType, c.Name):
		r.unknownAttribute(of.entityType, p)
	case c.Compares():
		r.checkComparison(c, argument)
	case c.Void() && c.Value == "":
		r.doubt(p.Span, "%s with an empty value matches nothing", c.Op).Helpf("give a value, or remove the condition")
	case c.Void():
		r.doubt(p.Span, "~= matches one word, so a value with a space matches nothing").Helpf("use *= for a piece of text")
	case !builtIn || c.Op == "":
	case c.AnyCase && c.Op == "=" && c.Name == "id" && glob.IsPath(of.entityType) && !strings.Contains(c.Value, "/"):
		// As with #README.md, that is a name in any folder.
		c.Name = "name"
		r.canonical(of.entityType, &c)
	case c.Exactly() && (c.Name == "id" || (c.Name == "name" && of.entityType != "file" && of.entityType != "dir")):
		r.doubtWildcard(&c)
		return r.id(of.entityType, c.Value, p.Span)
	default:
		r.canonical(of.entityType, &c)
	}
	return c
}

func (r *resolver) unknownAttribute(entityType string, p *cssparse.Part) {
	d := r.diags.Errorf(p.Span, "%s has no attribute %q", entityType, p.Name)
	known := append(builtInAttributes(entityType), slices.Sorted(maps.Keys(r.vocab.attributes[entityType]))...)
	help := "it has " + strings.Join(known[:min(len(known), 12)], ", ") + "; the world gives an entity others under \"attributes\""
	switch {
	case strings.HasPrefix(p.Name, "arg-") && entityType != "tool":
		help = "arguments belong to a tool, as in tool#deploy[" + p.Name + `="…"] ` + entityType
	case p.Name == "of" || p.Name == "of-like":
		help = "it belongs to use, outside any :not()"
	case p.Name == "class":
		help = "write a class with a dot, as in " + entityType + ".risky"
	}
	r.offer(d, p.Name, func() []string { return known }, help)
}

var pseudoExamples = sync.OnceValue(func() map[string]string {
	return map[string]string{
		"glob": `:glob("src/**/*.py")`, "is": ":is(#Edit, #Write)", "not": ":not(#Bash)", "requested": ":requested",
		"own": ":own", "ignored": ":ignored",
		"command": ":command(stash drop)", "flag": ":flag(-f, --force)", "args": `:args("* --no-verify*")`,
	}
})

func (r *resolver) pseudo(of subject, p *cssparse.Part) []Cond {
	example, known := pseudoExamples()[p.Name]
	oneString := len(p.Args) == 1 && p.Args[0].Kind == cssparse.String
	switch {
	case !known:
		names := slices.Sorted(maps.Keys(pseudoExamples()))
		r.offer(r.diags.Errorf(p.Span, "unknown pseudo-class :%s", p.Name), p.Name, func() []string { return names },
			"the pseudo-classes are :"+strings.Join(names, ", :")+`; an id with a colon goes in quotes, as in [id="a:b"]`)
	case p.Name == "requested" && (of.context || slices.Contains([]string{"dir", "principal", "mode", "tool", "skill"}, of.entityType)):
		r.diags.Errorf(p.Span, ":requested is about what a call reaches, not about a %s", of.entityType).Helpf("put it on the target, as in recipient:requested")
	case p.Name == "requested" && !p.Called:
		return []Cond{{Kind: CondRequested, Span: p.Span}}
	case (p.Name == "own" || p.Name == "ignored") && of.entityType != "file":
		r.diags.Errorf(p.Span, ":%s is about a file, not about a %s", p.Name, of.entityType).Helpf("write it as in file%s, or dir#/tmp file%[1]s", example)
	case p.Name == "own" && !p.Called:
		return []Cond{{Kind: CondOwn, Span: p.Span}}
	case p.Name == "ignored" && !p.Called:
		return []Cond{{Kind: CondIgnored, Span: p.Span}}
	case p.Name == "glob" && oneString:
		return r.globs(of.entityType, p.Args[0].Pattern(), p.Span)
	case of.entityType != "exec" && (p.Name == "command" || p.Name == "flag" || p.Name == "args"):
		r.diags.Errorf(p.Span, ":%s is about a program, not about a %s", p.Name, of.entityType).Helpf("write it as in exec#git%s", example)
	case p.Name == "args" && oneString:
		if _, err := r.meter.Charge(func() (*automata.Lang, error) { return glob.Wildcard(p.Args[0].Pattern()) }); err != nil {
			r.badPattern(p.Span, err)
			return nil
		}
		return []Cond{{Kind: CondArgs, Value: p.Args[0].Pattern(), Span: p.Span}}
	case p.Name == "command" && len(p.Args) > 0:
		return []Cond{r.command(p)}
	case p.Name == "flag" && len(p.Args) > 0:
		return r.flags(p)
	case p.Name == "glob" || p.Name == "args":
		r.diags.Errorf(p.Span, ":%s takes one pattern in quotes", p.Name).Helpf("write it as in %s; for several, use :is()", example)
	default:
		r.diags.Errorf(p.Span, "wrong arguments for :%s", p.Name).Helpf("write it as in %s", example)
	}
	return nil
}

func (r *resolver) globs(entityType, pattern string, at diag.Span) []Cond {
	patterns := r.patterns(entityType, pattern, at)
	if entityType == "file" && !r.generated {
		r.checkLiterals(patterns, at)
	}
	conds := make([]Cond, len(patterns))
	for i, p := range patterns {
		conds[i] = Cond{Kind: CondGlob, Value: p, Span: at}
		if entityType == "dir" && (p == "/" || p == "./") {
			conds[i] = r.id(entityType, "/", at)
		}
	}
	return conds
}

func (r *resolver) command(p *cssparse.Part) Cond {
	c := Cond{Kind: CondCommand, Span: p.Span}
	if i := slices.IndexFunc(p.Args, func(v cssparse.Value) bool { return v.Kind == cssparse.Comma }); i >= 0 {
		r.diags.Errorf(p.Args[i].Span, ":command takes the words of one command").Helpf("for either of two, write :is(:command(push), :command(pull))")
		return c
	}
	for _, word := range r.items(p.Args) {
		switch {
		case word.Kind == cssparse.Word && len(word.Text) > 1 && word.Text[0] == '-':
			r.diags.Errorf(word.Span, "%s is a flag, and :command sees only operands", word.Text).Helpf("write :flag(%s) after the :command()", word.Text)
		case word.Kind == cssparse.Word && strings.Contains(word.Text, "*"):
			r.diags.Errorf(word.Span, ":command takes no wildcards").Helpf(`more operands may always follow; for a pattern, use :args("…*")`)
		case len(p.Args) == 1 && strings.Contains(word.Text, " "):
			r.doubt(word.Span, "in quotes this is one operand with a space in it").Helpf(`write :command(%s), or use :args() for such an operand`, word.Text)
		}
		c.Words = append(c.Words, word.Text)
	}
	return c
}

func (r *resolver) flags(p *cssparse.Part) []Cond {
	var conds []Cond
	for _, flag := range r.items(p.Args) {
		name := flag.Text
		switch {
		case strings.Trim(name, "-") == "" || name[0] != '-' || strings.Contains(name, " "):
			r.diags.Errorf(flag.Span, "%q is not a flag", name).Helpf("write each with its dashes, as in :flag(-f, --force)")
		case strings.ContainsAny(name, "=*"):
			r.diags.Errorf(flag.Span, ":flag takes the names of flags, without values or wildcards").Helpf(`write the name alone, or use :args("*%s*")`, name)
		}
		conds = append(conds, Cond{Kind: CondFlag, Name: name, Span: flag.Span})
	}
	return conds
}
