// Package cssparse reads the CSS syntax of a policy into a tree with positions.
// Call [Parse] first.
//
// A browser skips what it does not understand. In a policy that would drop a
// denial, so every fault is reported; the parser then goes on at the next
// statement, so that one run finds them all. It knows no vocabulary.
package cssparse

import "github.com/umwelt-policy/umwelt/internal/base/diag"

// Limits on one file.
const (
	// MaxSize is the most bytes of text.
	MaxSize = 64 << 20
	// maxDepth bounds the nesting of blocks, and that of parentheses.
	maxDepth = 32
	// maxTokens bounds the tree, which takes far more memory than the text.
	maxTokens = 4_000_000
	// MaxErrors is the number of errors after which reading stops.
	MaxErrors = 1000
)

// File is one policy file. A statement with a syntax error is left out.
type File struct {
	Source *diag.Source
	Nodes  []Node
	// Comments holds every comment in order, those within statements too.
	Comments []diag.Span
}

// Node is a [*Rule], [*AtRule], [*Declaration] or [*Comment].
type Node interface {
	// Extent runs from the node's first byte to its closing brace or semicolon.
	Extent() diag.Span
}

// Rule is a selector list and its block.
type Rule struct {
	Selectors []Selector
	// Head is the selector list, and Body the block with its braces.
	Head, Body diag.Span
	Block      []Node
	// Unclosed says that the block ran to the end of the file, which is an error.
	Unclosed bool
}

// AtRule is a statement or block such as `@layer a, b;`.
type AtRule struct {
	// Name is in lower case, without the @.
	Name string
	Args []Value
	// Head is the name and the arguments, and Body the block or the semicolon.
	Head, Body diag.Span
	HasBlock   bool
	Block      []Node
}

// Declaration is `name: value`.
type Declaration struct {
	Name string
	// Values is never empty.
	Values         []Value
	Important      bool
	NameSpan, Span diag.Span
}

// Comment is a comment that stands between statements.
type Comment struct{ Span diag.Span }

// Extent implements [Node].
func (r *Rule) Extent() diag.Span { return through(r.Head, r.Body) }

// Extent implements [Node].
func (r *AtRule) Extent() diag.Span { return through(r.Head, r.Body) }

func through(first, last diag.Span) diag.Span {
	first.End = last.End
	return first
}

// Extent implements [Node].
func (d *Declaration) Extent() diag.Span { return d.Span }

// Extent implements [Node].
func (c *Comment) Extent() diag.Span { return c.Span }

// ValueKind tells values apart.
type ValueKind uint8

// A Word is any unquoted run without spaces, such as `10/min` or `layer(a)`.
const (
	Word ValueKind = iota
	String
	Comma
)

// Value is one piece of a declaration's value or of a list of arguments.
type Value struct {
	Kind ValueKind
	// Spaced says that white space or a comment stands before it.
	Spaced bool
	// Raw is as written; Text has quotes removed and escapes resolved.
	Raw, Text string
	Span      diag.Span
}

// Pattern is like Text, but a wildcard that was written with a backslash keeps
// it, so that both `\*` and `\\*` give a literal star.
func (v Value) Pattern() string {
	if v.Kind != String {
		return v.Text
	}
	text, _ := unescape(v.Raw[1:len(v.Raw)-1], true)
	return text
}

// Selector is one member of a selector list.
type Selector struct {
	Compounds []Compound
	Span      diag.Span
}

// Compound is a run of simple selectors with no space between them.
type Compound struct {
	// Child says that `>` stands before it, and Nested that it holds `&`.
	Child, Nested bool
	// Type is empty if none is written.
	Type  string
	Parts []Part
	Span  diag.Span
}

// PartKind tells simple selectors apart.
type PartKind uint8

// The kinds of simple selector.
const (
	ID PartKind = iota
	Class
	Attribute
	Pseudo
)

// Part is a simple selector other than a type.
type Part struct {
	Kind PartKind
	// Called says that a pseudo-class has parentheses.
	Called bool
	// Name is an id with any dots that follow it, a class, an attribute, or a
	// pseudo-class in lower case.
	Name string
	// Op is an attribute's operator, if any.
	Op string
	// AnyCase says that an attribute has the flag `i`.
	AnyCase bool
	// Args holds an id as a Word, an attribute's value, or the arguments of a
	// pseudo-class other than `:is` and `:not`, which have Selectors.
	Args      []Value
	Selectors []Selector
	Span      diag.Span
}

// Split cuts an id at each dot that is not escaped. For a type whose ids hold
// no dots, the first piece is the id and the others are classes.
func (p *Part) Split() []string {
	raw := p.Args[0].Raw
	var pieces []string
	start := 0
	for i := 0; i <= len(raw); i++ {
		switch {
		case i == len(raw) || raw[i] == '.':
			piece, _ := unescape(raw[start:i], false)
			pieces, start = append(pieces, piece), i+1
		case raw[i] == '\\' && i+1 < len(raw):
			i++
		}
	}
	return pieces
}
