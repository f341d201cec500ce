package cascade

import (
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/pattern/spelling"
)

func accessTo(entityType string) string { return checker.AccessTo(entityType).String() }

// meaning returns the dimension that a condition speaks of and the values that
// it accepts there, before any negation. With anySpelling, a path is accepted
// however Unicode spells it.
func meaning(entityType string, c Cond, anySpelling bool) (DimKey, *a.Lang, error) {
	text, pattern := a.Text, glob.Lang
	if anySpelling {
		text, pattern = spelling.Text, glob.AnySpelling
	}
	if c.AnyCase {
		exact := text
		text = func(value string) a.Expr { return inAnyCase(value, exact) }
	}
	var l *a.Lang
	var err error
	key := DimKey{Kind: DimID}
	switch c.Kind {
	case CondClass:
		key, l = DimKey{Kind: DimClass, Name: c.Name}, a.All()
	case CondFlag:
		key, l = DimKey{Kind: DimFlag, Name: c.Name}, a.All()
	case CondRequested:
		key, l = DimKey{Kind: DimRequested}, a.All()
	case CondOwn:
		key, l = DimKey{Kind: DimOwn}, a.All()
	case CondIgnored:
		key, l = DimKey{Kind: DimIgnored}, a.All()
	case CondCommand:
		key, l = DimKey{Kind: DimOperands}, a.All().Prepend(strings.Join(c.Words, "\x00")+"\x00")
	case CondArgs:
		key.Kind = DimWords
		l, err = glob.Wildcard(c.Value)
	case CondGlob:
		l, err = pattern(entityType, c.Value)
	case CondBeneath, CondWithin:
		l, err = below(c, anySpelling)
	case CondAttr:
		key = attrKey(entityType, c.Name)
		switch {
		case c.Void():
			l = a.None()
		case c.Compares():
			l, err = compared(c.Op, c.Value)
		case (entityType == "file" || entityType == "dir") && (c.Name == "name" || c.Name == "ext"):
			l, err = lastPart(c, text(c.Value))
		case c.AnyCase, anySpelling && glob.IsPath(entityType) && key.Kind == DimID && !spelling.IsASCII(c.Value):
			l, err = a.Build(operator(c.Op, text(c.Value), a.AnyText()))
		default:
			l, err = attrValues(c)
		}
	}
	if err == nil && len(c.Also) > 0 {
		l, err = respelt(l, c)
	}
	return key, l, err
}

func attrKey(entityType, name string) DimKey {
	isFile := entityType == "file" || entityType == "dir"
	switch {
	case name == "id", name == "name", isFile && (name == "path" || name == "ext"):
		return DimKey{Kind: DimID}
	case isFile && name == "access":
		return DimKey{Kind: DimAccess}
	case entityType == "tool" && strings.HasPrefix(name, "arg-"):
		return DimKey{Kind: DimArg, Name: name[len("arg-"):]}
	case entityType == "network":
		switch name {
		case "method":
			return DimKey{Kind: DimMethod}
		case "scheme":
			return DimKey{Kind: DimScheme}
		case "port":
			return DimKey{Kind: DimPort}
		case "path":
			return DimKey{Kind: DimPath}
		}
	}
	return DimKey{Kind: DimAttr, Name: name}
}

func attrValues(c Cond) (*a.Lang, error) {
	switch c.Op {
	case "":
		return a.All(), nil
	case "=":
		return a.Literal(c.Value), nil
	case "^=":
		return a.All().Prepend(c.Value), nil
	}
	return a.Build(operator(c.Op, a.Text(c.Value), a.AnyText()))
}

// operator is a CSS attribute operator over values that are made of filler.
func operator(op string, text, filler a.Expr) a.Expr {
	switch op {
	case "":
		return filler
	case "=":
		return text
	case "^=":
		return a.Seq(text, filler)
	case "$=":
		return a.Seq(filler, text)
	case "*=":
		return a.Seq(filler, text, filler)
	}
	space := a.Bytes(a.ByteRange{Lo: ' ', Hi: ' '}, a.ByteRange{Lo: '\t', Hi: '\n'}, a.ByteRange{Lo: '\f', Hi: '\r'})
	return a.Seq(a.Alt(a.Seq(), a.Seq(filler, space)), text, a.Alt(a.Seq(), a.Seq(space, filler)))
}

// lastPart is a condition on a file's name, or on what follows its last dot.
func lastPart(c Cond, value a.Expr) (*a.Lang, error) {
	mark, banned := "/", "/"
	if c.Name == "ext" {
		mark, banned = ".", "/."
	}
	if strings.ContainsAny(c.Value, banned) {
		return a.None(), nil
	}
	return a.Build(a.Seq(a.AnyText(), a.Text(mark), operator(c.Op, value, a.Star(a.Except(banned)))))
}

// below returns the ids of what lies beneath, or directly in, some folders.
func below(c Cond, anySpelling bool) (*a.Lang, error) {
	// Here the root is the empty string, and every other folder is its id.
	folders, root := a.All().Prepend("/"), true
	for _, inner := range c.Folder {
		_, l, err := meaning("dir", inner, anySpelling)
		if err != nil {
			return nil, err
		}
		narrow := a.Intersect
		if inner.Negated {
			narrow = a.Minus
		}
		if folders, err = narrow(folders, l); err != nil {
			return nil, err
		}
		root = root && holdsRoot(inner, l) != inner.Negated
	}
	rest := a.All()
	if c.Kind == CondWithin {
		rest, _ = glob.Lang("tool", "?*")
	}
	if id, single := folders.Single(); single && !root {
		return rest.Prepend(id + "/"), nil
	}
	above := a.Of(folders)
	if root {
		above = a.Alt(a.Seq(), above)
	}
	return a.Build(a.Seq(above, a.Text("/"), a.Of(rest)))
}

// holdsRoot reports whether the root folder meets a condition. Its path is "/";
// it has no name, no folder above it, and no pattern matches it.
func holdsRoot(c Cond, l *a.Lang) bool {
	return c.Kind == CondAttr && (c.Name == "id" || c.Name == "path") && l.Matches("/")
}
