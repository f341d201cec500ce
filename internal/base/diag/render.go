package diag

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// Of a long line, this many bytes are shown before and after a span's start.
const (
	shownBefore = 70
	shownAfter  = 90
)

// Printable escapes what a terminal would obey or hide: control characters,
// line breaks, bidirectional and other format characters, and invalid bytes.
func Printable(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, hidden) {
		return s
	}
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		if hidden(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.QuoteToASCII(s[:size])
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

func hidden(r rune) bool {
	return unicode.IsControl(r) || (r > unicode.MaxASCII && unicode.In(r, unicode.Cf, unicode.Zl, unicode.Zp))
}

// String returns "error" or "warning".
func (s Severity) String() string {
	if s == Warning {
		return "warning"
	}
	return "error"
}

// Sorted returns the diagnostics by file and position, without repeats.
func (l *List) Sorted() List {
	order := func(a, b *Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Span.name(), b.Span.name()), cmp.Compare(a.Span.Start, b.Span.Start),
			cmp.Compare(a.Severity, b.Severity), cmp.Compare(a.Message, b.Message))
	}
	sorted := slices.Clone(*l)
	slices.SortStableFunc(sorted, order)
	return slices.CompactFunc(sorted, func(a, b *Diagnostic) bool { return order(a, b) == 0 })
}

func (s Span) name() string {
	if s.Source == nil {
		return ""
	}
	return s.Source.Name
}

// RenderOptions says how to show diagnostics.
type RenderOptions struct {
	Color bool
	// Path turns a source's name into the path to show. Nil keeps the name.
	Path func(name string) string
}

// Render writes the diagnostics in order of position, as a compiler would.
// A failed write is dropped, since there is nowhere left to report it.
func Render(w io.Writer, list List, opts RenderOptions) {
	const red, yellow, cyan = "1;31", "1;33", "1;36"
	for _, d := range list.Sorted() {
		colour, message := red, d.Message
		if d.Severity == Warning {
			colour = yellow
		}
		if d.ID != "" {
			message += " [" + d.ID + "]"
		}
		text := opts.entry(d.Span, d.Severity.String(), colour, message)
		for _, note := range d.Notes {
			text += opts.entry(note.Span, "note", cyan, note.Message)
		}
		if d.Help != "" {
			text += "  " + opts.paint(cyan, "help:") + " " + Printable(d.Help) + "\n"
		}
		_, _ = io.WriteString(w, text)
	}
}

func (o RenderOptions) paint(colour, text string) string {
	if !o.Color {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func (o RenderOptions) entry(at Span, label, colour, message string) string {
	head := o.paint(colour, label+":") + " " + Printable(message) + "\n"
	if at.Source == nil {
		return head
	}
	name := at.Source.Name
	if o.Path != nil {
		name = o.Path(name)
	}
	at.Start = min(at.Start, len(at.Source.Text))
	number := strconv.Itoa(at.Line())
	before, marked, after := excerpt(at)
	return o.paint("1", fmt.Sprintf("%s:%s:%d:", Printable(name), number, at.Column())) + " " + head +
		strings.TrimRight("  "+number+" | "+before+marked+after, " ") + "\n" +
		"  " + strings.Repeat(" ", len(number)) + " | " + strings.Repeat(" ", columns(before)) +
		o.paint(colour, strings.Repeat("^", max(columns(marked), 1))) + "\n"
}

// excerpt returns the span's first line, clipped and printable, in three parts.
func excerpt(at Span) (before, marked, after string) {
	text := at.Source.Text
	from, to := max(at.Start-shownBefore, 0), min(at.Start+shownAfter, len(text))
	for from > 0 && from < at.Start && !utf8.RuneStart(text[from]) {
		from++
	}
	for to < len(text) && to > at.Start && !utf8.RuneStart(text[to]) {
		to--
	}
	before, rest, tail := text[from:at.Start], text[at.Start:to], ""
	if i := strings.LastIndexByte(before, '\n'); i >= 0 {
		before = before[i+1:]
	} else if from > 0 && text[from-1] != '\n' {
		before = "..." + before
	}
	if i := strings.IndexAny(rest, "\r\n"); i >= 0 {
		rest = rest[:i]
	} else if to < len(text) && text[to] != '\n' && text[to] != '\r' {
		tail = "..."
	}
	cut := min(max(at.End-at.Start, 0), len(rest))
	for cut < len(rest) && !utf8.RuneStart(rest[cut]) {
		cut++
	}
	show := func(s string) string { return Printable(strings.ReplaceAll(s, "\t", "    ")) }
	return show(before), show(rest[:cut]), show(rest[cut:]) + tail
}

// columns is the room that printable text takes in a terminal.
func columns(s string) int {
	n := 0
	for _, r := range s {
		switch kind := width.LookupRune(r).Kind(); {
		case unicode.Is(unicode.Mn, r):
		case kind == width.EastAsianWide, kind == width.EastAsianFullwidth:
			n += 2
		default:
			n++
		}
	}
	return n
}
