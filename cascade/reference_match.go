package cascade

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/format/decimal"
	"github.com/umwelt-policy/umwelt/world"
)

// Certainty says how well a selector matches a call.
type Certainty uint8

// The order is such that min is "and".
const (
	NoMatch Certainty = iota
	// Might means that it depends on what is unknown.
	Might
	// AsDenial means that it matches under a second name or an ambiguous flag,
	// which counts for a denial and not for a grant.
	AsDenial
	Certain
)

func certainIf(b bool) Certainty {
	if b {
		return Certain
	}
	return NoMatch
}

// element is an entity in a call, as a node that cascadia can match. A file's
// node has its folders above it. Every name is spelt in hex, since cascadia
// would put it in lower case.
type element struct {
	entityType string
	node       *html.Node
	// unknown holds the attributes that are there, with no known value.
	unknown []string
	// aliases holds the second texts of arguments, by attribute.
	aliases map[string]string
	req     *checker.Request
	// anySpelling says that a path matches however Unicode spells it.
	anySpelling bool
	// ignored says that git ignores the file.
	ignored bool
}

func nodeKey(kind, name string) string { return kind + "-" + hex.EncodeToString([]byte(name)) }

func setAttribute(n *html.Node, name, value string) {
	n.Attr = append(n.Attr, html.Attribute{Key: nodeKey("attr", name), Val: value})
}

func nodeAttribute(n *html.Node, name string) (string, bool) {
	i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == nodeKey("attr", name) })
	if i < 0 {
		return "", false
	}
	return n.Attr[i].Val, true
}

// newElement makes an entity's element. An empty id gives the nameless entity.
func newElement(entityType, id string, facts world.Facts, req *checker.Request, access checker.Access) *element {
	e := &element{entityType: entityType, node: &html.Node{Type: html.ElementNode, Data: "entity"}, req: req}
	switch {
	case entityType == "file":
		e.placeInFolders(id)
	case id != "":
		setAttribute(e.node, "id", id)
		setAttribute(e.node, "name", id)
	}
	condition := func(name, value string, known bool) {
		setAttribute(e.node, name, value)
		if !known {
			e.unknown = append(e.unknown, name)
		}
	}
	switch entityType {
	case "file":
		condition("access", access.String(), access != 0)
	case "network":
		for name, value := range map[string]string{"method": req.Method, "scheme": req.Scheme, "port": req.Port, "path": req.Path} {
			condition(name, value, value != "")
		}
	case "tool":
		e.aliases = map[string]string{}
		for _, arg := range req.Args {
			e.aliases["arg-"+arg.Name] = arg.Alias
			condition("arg-"+arg.Name, arg.Value, !arg.Unknown)
		}
	}
	for name, value := range facts.Attributes {
		if !slices.Contains(builtInAttributes(entityType), name) && (entityType != "tool" || !strings.HasPrefix(name, "arg-")) {
			setAttribute(e.node, name, value)
		}
	}
	for _, class := range facts.Classes {
		e.node.Attr = append(e.node.Attr, html.Attribute{Key: nodeKey("class", class)})
	}
	return e
}

func (e *element) placeInFolders(id string) {
	parent := &html.Node{Type: html.ElementNode, Data: "dir"}
	setAttribute(parent, "id", "/")
	setAttribute(parent, "path", "/")
	names := strings.Split(id, "/")
	for i := 1; i < len(names); i++ {
		n := e.node
		if i < len(names)-1 {
			n = &html.Node{Type: html.ElementNode, Data: "dir"}
		} else if dot := strings.LastIndexByte(names[i], '.'); dot >= 0 {
			setAttribute(n, "ext", names[i][dot+1:])
		}
		setAttribute(n, "id", strings.Join(names[:i+1], "/"))
		setAttribute(n, "path", strings.Join(names[:i+1], "/"))
		setAttribute(n, "name", names[i])
		parent.AppendChild(n)
		parent = n
	}
}

// meets says how well the element meets all of some conditions.
func (e *element) meets(conds []Cond) (Certainty, error) {
	all := Certain
	for i := 0; i < len(conds) && all != NoMatch; i++ {
		holds, err := e.holds(conds[i])
		if err != nil {
			return NoMatch, err
		}
		if conds[i].Negated && (holds == Certain || holds == NoMatch) {
			holds = certainIf(holds == NoMatch)
		}
		all = min(all, holds)
	}
	return all, nil
}

// meetsSpelt is meets under a declaration. A grant must match a path both as
// written and in any spelling; for the rest, either will do.
func (e *element) meetsSpelt(conds []Cond, grant bool) (Certainty, error) {
	written, err := e.meets(conds)
	if err != nil || e.entityType != "file" || !slices.ContainsFunc(conds, Cond.spellingMatters) {
		return written, err
	}
	respelt := *e
	respelt.anySpelling = true
	meant, err := respelt.meets(conds)
	if grant {
		return min(written, meant), err
	}
	return max(written, meant), err
}

// holds tests one condition, before any negation.
func (e *element) holds(c Cond) (Certainty, error) {
	id, _ := nodeAttribute(e.node, "id")
	if slices.Contains(c.Also, id) || slices.Contains(c.Except, id) {
		return certainIf(slices.Contains(c.Also, id)), nil
	}
	switch c.Kind {
	case CondRequested:
		return certainIf(e.req.Requested), nil
	case CondOwn:
		if e.req.Own == checker.OwnershipUnknown {
			return Might, nil
		}
		return certainIf(e.req.Own == checker.Own), nil
	case CondIgnored:
		return certainIf(e.ignored), nil
	case CondCommand, CondFlag, CondArgs:
		return commandMeets(e.req.Command, c), nil
	case CondAttr:
		value, present := nodeAttribute(e.node, c.Name)
		always := c.Op == "" || (c.Name == "path" && c.Value == "/" && (c.Op == "^=" || c.Op == "*="))
		switch {
		case c.Void():
			return NoMatch, nil
		case slices.Contains(e.unknown, c.Name) && always:
			return Certain, nil
		case slices.Contains(e.unknown, c.Name), e.entityType == "tool" && strings.HasPrefix(c.Name, "arg-") && !present && !e.req.ArgsKnown:
			return Might, nil
		case c.Compares() && present && !decimal.IsPlain(value):
			return Might, nil
		case !c.Compares() && e.aliases[c.Name] != "" && c.meets(value) != c.meets(e.aliases[c.Name]):
			return AsDenial, nil
		}
	default:
	}
	if e.anySpelling && c.spellingMatters() {
		id, _ := nodeAttribute(e.node, "id")
		// Cascadia compares bytes, and a path is the same in every Unicode spelling.
		_, ids, err := meaning("file", c, true)
		return certainIf(err == nil && ids.Matches(id)), err
	}
	c.Negated = false
	selector, err := cascadia.Parse(e.css("entity", []Cond{c}))
	if err != nil {
		return NoMatch, err
	}
	matched := selector.Match(e.node)
	for n := e.node; n != nil; n = n.Parent {
		n.Attr = slices.DeleteFunc(n.Attr, func(a html.Attribute) bool { return strings.HasPrefix(a.Key, "glob-") })
	}
	return certainIf(matched), nil
}

// css translates conditions on an "entity" or a "dir" node. Cascadia has no
// custom pseudo-classes, so each node that a glob matches is marked for it.
func (e *element) css(tag string, conds []Cond) string {
	above, own := "", tag
	for _, c := range conds {
		var simple string
		switch c.Kind {
		case CondBeneath:
			above = e.css("dir", c.Folder) + " "
			continue
		case CondWithin:
			above = e.css("dir", c.Folder) + " > "
			continue
		case CondClass:
			simple = "[" + nodeKey("class", c.Name) + "]"
		case CondGlob:
			simple = "[" + nodeKey("glob", c.Value) + "]"
			for n := e.node; n != nil; n = n.Parent {
				id, _ := nodeAttribute(n, "id")
				if _, named := nodeAttribute(n, "name"); named && globMatches(e.entityType, c.Value, id) {
					n.Attr = append(n.Attr, html.Attribute{Key: nodeKey("glob", c.Value)})
				}
			}
		default:
			if c.Compares() || (c.AnyCase && !c.Void()) {
				simple = e.mark(c)
				break
			}
			if c.Void() {
				c.Name = "" // cascadia's [a^=""] matches everything, and no node has this attribute
			}
			simple = "[" + nodeKey("attr", c.Name) + c.Op
			if c.Op != "" {
				simple += cssparse.Quote(c.Value)
			}
			simple += "]"
		}
		if c.Negated {
			simple = ":not(" + simple + ")"
		}
		own += simple
	}
	return above + own
}

// mark marks the nodes that meet a condition which cascadia reads otherwise or not
// at all, as for a glob, and returns the selector for them.
func (e *element) mark(c Cond) string {
	key := nodeKey("glob", fmt.Sprintf("\x00%q%q%q", c.Name, c.Op, c.Value))
	for n := e.node; n != nil; n = n.Parent {
		if value, has := nodeAttribute(n, c.Name); has && c.meets(value) {
			n.Attr = append(n.Attr, html.Attribute{Key: key})
		}
	}
	return "[" + key + "]"
}

func commandMeets(command *checker.Command, c Cond) Certainty {
	if command == nil {
		command = &checker.Command{MoreOperands: true, MoreFlags: true, MoreArgs: true}
	}
	var holds, open bool
	switch c.Kind {
	case CondFlag:
		holds, open = slices.Contains(command.Flags, c.Name), command.MoreFlags
		if !holds && slices.Contains(command.AmbiguousFlags, c.Name) {
			return AsDenial
		}
	case CondCommand:
		n := min(len(c.Words), len(command.Operands))
		agree := slices.Equal(c.Words[:n], command.Operands[:n])
		holds, open = agree && n == len(c.Words), agree && command.MoreOperands
	default:
		text, pattern := strings.Join(command.Args, " "), argsPattern(c.Value)
		holds = pattern.matches(text)
		if command.MoreArgs {
			if len(command.Args) > 0 {
				text += " "
			}
			open = holds || pattern.couldMatch(text)
			holds = holds && len(pattern) > 0 && pattern[len(pattern)-1].repeats
		}
	}
	if !holds && open {
		return Might
	}
	return certainIf(holds)
}

// partByID returns the conditions that a file's id must meet, and those that
// are not about its id. What the id must not meet is in neither.
func partByID(conds []Cond) (onID, others []Cond) {
	for _, c := range conds {
		isOtherAttribute := c.Kind == CondAttr && !slices.Contains([]string{"id", "name", "path", "ext"}, c.Name)
		switch {
		case isOtherAttribute, slices.Contains([]CondKind{CondClass, CondRequested, CondOwn, CondIgnored}, c.Kind):
			others = append(others, c)
		case !c.Negated:
			onID = append(onID, c)
		}
	}
	return onID, others
}

func lowerCased(conds []Cond) []Cond {
	conds = slices.Clone(conds)
	for i := range conds {
		conds[i].Value, conds[i].Folder = strings.ToLower(conds[i].Value), lowerCased(conds[i].Folder)
	}
	return conds
}
