package lsp

import (
	"regexp"
	"strings"
	"sync"
)

// A cursor is what stands before a place in a policy. The parser drops a statement
// that is half typed, so completion reads the text itself.
type cursor struct {
	inComment bool
	// statement runs from the last brace or semicolon, without comments, and compound from
	// the last space or comma outside brackets.
	statement, compound string
	// targets has the type that each open block is about, or "" for an at-rule's.
	targets []string
}

func cursorAfter(text string) cursor {
	var c cursor
	var statement []byte
	var quote byte
	// The last compound lies between from and to, and is whole if to is not the end.
	depth, from, to := 0, 0, 0
	for i := 0; i < len(text); i++ {
		b := text[i]
		switch {
		case b == '\\' && i+1 < len(text):
			statement, i, b = append(statement, b), i+1, text[i+1]
		case quote != 0:
			if b == quote || b == '\n' {
				quote = 0
			}
		case strings.HasPrefix(text[i:], "/*"):
			length := strings.Index(text[i+2:], "*/")
			if length < 0 {
				return cursor{inComment: true}
			}
			i += length + 3
			continue
		case b == '{' || b == '}' || b == ';':
			c.turn(b, string(statement), string(statement[from:to]))
			statement, depth, from, to = nil, 0, 0, 0
			continue
		case depth == 0 && strings.IndexByte(" \t\r\n,>", b) >= 0:
			statement = append(statement, b)
			continue
		case b == '"' || b == '\'':
			quote = b
		case b == '(' || b == '[':
			depth++
		case b == ')' || b == ']':
			depth = max(depth-1, 0)
		}
		if to < len(statement) && text[i-1] != '\\' {
			from = len(statement)
		}
		statement = append(statement, b)
		to = len(statement)
	}
	c.statement = strings.TrimLeft(string(statement), " \t\r\n")
	if to == len(statement) {
		c.compound = string(statement[from:])
	}
	return c
}

// turn opens or closes a block.
func (c *cursor) turn(b byte, statement, lastCompound string) {
	switch {
	case b == '{' && strings.HasPrefix(strings.TrimSpace(statement), "@"):
		c.targets = append(c.targets, "")
	case b == '{':
		c.targets = append(c.targets, c.typeOf(lastCompound))
	case b == '}' && len(c.targets) > 0:
		c.targets = c.targets[:len(c.targets)-1]
	}
}

// target returns the type that the innermost block is about, if any.
func (c *cursor) target() string {
	if len(c.targets) == 0 {
		return ""
	}
	return c.targets[len(c.targets)-1]
}

func (c *cursor) typeOf(compound string) string {
	if strings.HasPrefix(compound, "&") {
		return c.target()
	}
	name, _ := match(`^([\w-]*)`, compound)
	return name[1]
}

// patterns holds the compiled expressions, so that none is compiled when the program starts.
var patterns sync.Map

// match returns the groups of an expression in a text.
func match(expression, text string) ([]string, bool) {
	compiled, ok := patterns.Load(expression)
	if !ok {
		compiled, _ = patterns.LoadOrStore(expression, regexp.MustCompile(expression))
	}
	groups := compiled.(*regexp.Regexp).FindStringSubmatch(text)
	return groups, groups != nil
}
