package diff

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
)

// Format is a way to show a report.
type Format string

// The formats.
const (
	Text     Format = "text"
	Markdown Format = "markdown"
	JSON     Format = "json"
)

// Check reports an unknown format.
func (f Format) Check() error {
	if !slices.Contains([]Format{Text, Markdown, JSON}, f) {
		return fmt.Errorf("unknown format %q; use text, markdown or json", string(f))
	}
	return nil
}

// maxMarkdown keeps a report within a GitHub comment, in bytes.
const maxMarkdown = 60_000

// style spells the parts of a report. Only quote is given text from the files.
type style struct {
	heading      func(title string) string
	quote        func(text string) string
	item, detail string
	limit        int
}

// Write shows a report. Colour is for text only.
func (r *Report) Write(w io.Writer, format Format, colour bool) error {
	var text string
	switch format {
	case JSON:
		text = string(prove.JSON(r)) + "\n"
	case Markdown:
		text = r.spell(style{func(title string) string { return "### " + title + "\n\n" }, codeSpan, "- ", "  - ", maxMarkdown})
	default:
		heading := func(title string) string { return either(colour, "\x1b[1m"+title+"\x1b[0m\n", title+"\n") }
		text = r.spell(style{heading, diag.Printable, "  ", "    ", 0})
	}
	_, err := io.WriteString(w, text)
	return err
}

// codeSpan quotes text so that Markdown takes none of it for markup, HTML, a
// link or a mention.
func codeSpan(text string) string {
	text, fence := diag.Printable(text), "`"
	for strings.Contains(text, fence) {
		fence += "`"
	}
	if len(fence) > 1 || text == "" || text[0] == ' ' || text[len(text)-1] == ' ' {
		text = " " + text + " "
	}
	return fence + text + fence
}

func (r *Report) spell(s style) string {
	var out strings.Builder
	section := func(title string, count int, item func(i int) string) {
		if count == 0 {
			return
		}
		fmt.Fprint(&out, s.heading(fmt.Sprintf("%s (%d)", title, count)))
		for i := range count {
			text := item(i)
			if s.limit > 0 && out.Len()+len(text) > s.limit {
				fmt.Fprintf(&out, "%s%d more do not fit here; run `umwelt diff` to see them\n", s.item, count-i)
				break
			}
			out.WriteString(text)
		}
		out.WriteString("\n")
	}
	lines := func(title string, list []string) {
		section(title, len(list), func(i int) string { return s.item + s.quote(list[i]) + "\n" })
	}
	lines("Incomplete", r.Incomplete)
	section("Widened", len(r.Widened), func(i int) string { return r.Widened[i].spell(s) })
	section("Narrowed", len(r.Narrowed), func(i int) string { return r.Narrowed[i].spell(s) })
	lines("Also in the world", r.World)
	lines("Not enforced", r.Observed)
	switch {
	case len(r.Incomplete) > 0 && len(r.Widened) > 0:
		out.WriteString("The agent's authority widened. The analysis is incomplete, so more may have widened.\n")
	case len(r.Incomplete) > 0:
		out.WriteString("The analysis is incomplete, so it is not proved that nothing widened.\n")
	case len(r.Widened) > 0:
		out.WriteString("The agent's authority widened.\n")
	case len(r.Narrowed) > 0:
		out.WriteString("The agent's authority only narrowed.\n")
	default:
		out.WriteString("No change in the agent's authority.\n")
	}
	return out.String()
}

func (ch *Change) spell(s style) string {
	text := s.item + ch.Verb + ": " + s.quote(ch.Cause)
	if ch.Source != "" {
		text += " (" + s.quote(ch.Source) + ")"
	}
	detail := func(line string) { text += "\n" + s.detail + line }
	if len(ch.Worlds) > 0 {
		detail("in: " + s.quote(strings.Join(ch.Worlds, ", ")))
	}
	if ch.Reason != "" {
		detail("reason: " + s.quote(ch.Reason))
	}
	if ch.Note != "" {
		detail("note: " + s.quote(ch.Note))
	}
	none := "none"
	before, after := *cmp.Or(ch.Before, &none), *cmp.Or(ch.After, &none)
	switch {
	case before == after:
	case ch.Example != nil:
		detail(s.quote(before) + " → " + s.quote(after) + " for " + s.quote(string(prove.JSON(ch.Example))))
	case ch.Verb == changed || ch.Before == nil || ch.After == nil:
		detail(s.quote(before) + " → " + s.quote(after))
	}
	return text + "\n"
}
