package prompt

import (
	"cmp"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
)

// describe puts a selector into words, leaving out the context that is given.
func describe(sel *cascade.Selector, ctx checker.Context) string {
	text := compound(sel.Target)
	for _, c := range sel.Context {
		if c.Type == "task" || (c.Type == "tool" && ctx.Tool == "") {
			text += " (with " + compound(c) + ")"
		}
	}
	return text
}

func compound(c cascade.Compound) string {
	var name string
	var words, details []string
	for _, cond := range c.Conds {
		switch text := condition(cond); {
		case cond.Negated:
			details = append(details, "not "+text)
		case name == "" && (namesID(cond) || cond.Kind == cascade.CondGlob):
			name = text
		case name == "" && c.Type == "file" && cond.Name == "path" && (cond.Op == "=" || cond.Op == "^="):
			name = cond.Value + strings.Repeat("**", len(cond.Op)-1)
		case name == "" && cond.Kind == cascade.CondBeneath && len(cond.Folder) == 1 && namesID(cond.Folder[0]):
			name = strings.TrimSuffix(cond.Folder[0].Value, "/") + "/"
		case cond.Kind == cascade.CondCommand, cond.Kind == cascade.CondFlag, cond.Kind == cascade.CondArgs && cond.Value != "":
			words = append(words, text)
		default:
			details = append(details, text)
		}
	}
	noun := cmp.Or(map[string]string{"exec": "program", "network": "host"}[c.Type], c.Type)
	text := strings.Join(append([]string{cmp.Or(name, "any "+noun)}, words...), " ")
	if details != nil {
		text += " [" + strings.Join(details, "; ") + "]"
	}
	return text
}

func condition(c cascade.Cond) string {
	switch c.Kind {
	case cascade.CondClass:
		return "class " + c.Name
	case cascade.CondGlob:
		return c.Value
	case cascade.CondArgs:
		return cmp.Or(c.Value, "no arguments")
	case cascade.CondCommand:
		return strings.Join(c.Words, " ")
	case cascade.CondFlag:
		return c.Name
	case cascade.CondRequested:
		return "named in the user's request"
	case cascade.CondOwn:
		return "new, or made in this task"
	case cascade.CondIgnored:
		return "ignored by git"
	case cascade.CondBeneath:
		return "beneath " + compound(cascade.Compound{Type: "folder", Conds: c.Folder})
	case cascade.CondWithin:
		return "directly in " + compound(cascade.Compound{Type: "folder", Conds: c.Folder})
	}
	if namesID(c) {
		return c.Value
	}
	verb := map[string]string{"": "is given", "=": "is", "^=": "starts with", "$=": "ends with", "*=": "contains", "~=": "has the word",
		"<": "is below", "<=": "is at most", ">": "is above", ">=": "is at least"}[c.Op]
	return strings.TrimSpace(c.Name + " " + verb + " " + c.Value)
}
