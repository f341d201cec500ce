package cssparse

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// maxWidth is the width past which [Format] opens a block that was on one line.
const maxWidth = 100

const indentation = "  "

// Format returns a policy in the standard layout. It changes only white space,
// the case of keywords and final semicolons, and keeps the file's line ending.
// A file with errors is returned as it is.
func Format(source *diag.Source) (string, diag.List) {
	file, errors := Parse(source)
	if len(errors) > 0 {
		return source.Text, errors
	}
	f := formatter{file: file, text: source.Text}
	out := strings.TrimPrefix(f.lines(file.Nodes, -1, ""), "\n")
	if out != "" {
		out += "\n"
	}
	out = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(out)
	if i := strings.IndexByte(f.text, '\n'); i > 0 && f.text[i-1] == '\r' {
		out = strings.ReplaceAll(out, "\n", "\r\n")
	}
	return out, nil
}

type formatter struct {
	file *File
	text string
}

// breaks counts the line breaks in a part of the source.
func (f *formatter) breaks(start, end int) int {
	part := f.text[start:end]
	return strings.Count(part, "\n") + strings.Count(part, "\r") - strings.Count(part, "\r\n")
}

func (f *formatter) hasComment(start, end int) bool {
	i, _ := slices.BinarySearchFunc(f.file.Comments, start, func(c diag.Span, at int) int { return c.Start - at })
	return i < len(f.file.Comments) && f.file.Comments[i].Start < end
}

func isComment(n Node) bool {
	_, is := n.(*Comment)
	return is
}

// lines lays out statements, each after a line break. A comment stays on the
// line that it shares with a statement or with the brace that ends at open.
func (f *formatter) lines(nodes []Node, open int, indent string) string {
	sharesLine := func(i int) bool {
		if i == 0 {
			return open >= 0 && isComment(nodes[0]) && f.breaks(open, nodes[0].Extent().Start) == 0
		}
		return i < len(nodes) && (isComment(nodes[i]) || isComment(nodes[i-1])) &&
			f.breaks(nodes[i-1].Extent().End, nodes[i].Extent().Start) == 0
	}
	var b strings.Builder
	for i, n := range nodes {
		switch {
		case sharesLine(i):
			b.WriteString(" ")
		case i > 0 && f.breaks(nodes[i-1].Extent().End, n.Extent().Start) > 1:
			b.WriteString("\n\n" + indent)
		default:
			b.WriteString("\n" + indent)
		}
		// Opening a block would part it from a comment that speaks of its line.
		b.WriteString(f.node(n, indent, sharesLine(i+1)))
	}
	return b.String()
}

func (f *formatter) node(n Node, indent string, keepLine bool) string {
	switch n := n.(type) {
	case *Rule:
		head := f.head(n.Head, n.Body, func() string { return f.selectors(n.Selectors, indent) })
		return f.block(head, n.Body, n.Block, indent, keepLine)
	case *AtRule:
		head := f.head(n.Head, n.Body, func() string {
			var b strings.Builder
			b.WriteByte('@')
			writeName(&b, n.Name)
			if len(n.Args) > 0 {
				b.WriteByte(' ')
			}
			writeValues(&b, n.Args)
			return b.String()
		})
		if !n.HasBlock {
			return head + ";"
		}
		return f.block(head, n.Body, n.Block, indent, keepLine)
	case *Declaration:
		return f.declaration(n, indent)
	}
	return f.text[n.Extent().Start:n.Extent().End]
}

// head leaves what precedes a block as it is if it holds a comment or an escape
// that could swallow the white space after it.
func (f *formatter) head(head, body diag.Span, layOut func() string) string {
	if trimmed := strings.TrimRight(f.text[head.Start:body.Start], spaces); endsInHexEscape(trimmed) {
		return trimmed
	}
	if f.hasComment(head.Start, body.Start) {
		return f.text[head.Start:head.End] + strings.TrimRight(f.text[head.End:body.Start], spaces)
	}
	laidOut := layOut()
	if trimmed := strings.TrimSuffix(laidOut, " "); endsInHexEscape(trimmed) {
		return trimmed
	}
	return laidOut
}

func (f *formatter) selectors(list []Selector, indent string) string {
	var b strings.Builder
	for i, s := range list {
		switch {
		case i == 0:
		case f.breaks(list[i-1].Span.End, s.Span.Start) > 0:
			b.WriteString(",\n" + indent)
		default:
			b.WriteString(", ")
		}
		if f.breaks(s.Span.Start, s.Span.End) > 0 {
			b.WriteString(f.text[s.Span.Start:s.Span.End])
		} else {
			s.write(&b)
		}
	}
	return b.String()
}

func (f *formatter) block(head string, body diag.Span, nodes []Node, indent string, keepLine bool) string {
	if len(nodes) == 0 {
		return head + " {}"
	}
	if f.breaks(body.Start, body.End) == 0 {
		parts := []string{head, "{"}
		for _, n := range nodes {
			parts = append(parts, f.node(n, indent, true))
		}
		line := strings.Join(append(parts, "}"), " ")
		last := indent + line
		last = last[strings.LastIndexAny(last, "\r\n")+1:]
		if keepLine || utf8.RuneCountInString(last) <= maxWidth || f.hasComment(body.Start, body.End) {
			return line
		}
	}
	return head + " {" + f.lines(nodes, body.Start+1, indent+indentation) + "\n" + indent + "}"
}

func (f *formatter) declaration(d *Declaration, indent string) string {
	if written := f.text[d.Span.Start:d.Span.End]; f.hasComment(d.Span.Start, d.Span.End) {
		return strings.TrimSuffix(written, ";") + ";"
	}
	var b strings.Builder
	b.WriteString(f.text[d.NameSpan.Start:d.NameSpan.End] + ":")
	previous := d.NameSpan.End
	for i, v := range d.Values {
		switch {
		case f.breaks(previous, v.Span.Start) > 0:
			b.WriteString("\n" + indent + indentation)
		case i == 0 || v.Spaced:
			b.WriteByte(' ')
		}
		b.WriteString(v.Raw)
		previous = v.Span.End
	}
	if d.Important {
		if !endsInHexEscape(d.Values[len(d.Values)-1].Raw) {
			b.WriteByte(' ')
		}
		b.WriteString("!important")
	}
	return b.String() + ";"
}
