package diag

import (
	"slices"
	"strconv"
	"strings"
)

// Fix is one way to settle a diagnostic, for `umwelt check --fix` and for editors.
type Fix struct {
	// Title says what it does, such as `write "push"`.
	Title string
	// Certain says that it may be applied without asking: it has one possible
	// outcome, and gives the agent nothing that a policy which loads withholds.
	Certain bool
	// Edits belong together, and do not overlap.
	Edits []Edit
}

// Edit replaces a span by a text.
type Edit struct {
	Span Span
	Text string
}

// Offer adds a fix. One without edits is dropped.
func (d *Diagnostic) Offer(title string, certain bool, edits ...Edit) *Diagnostic {
	if len(edits) > 0 {
		d.Fixes = append(d.Fixes, Fix{title, certain, edits})
	}
	return d
}

// Respell adds a fix that replaces a word in the diagnostic's span. It adds none
// unless the word stands there just once, as it may not if it has escapes.
func (d *Diagnostic) Respell(word, meant string, certain bool) *Diagnostic {
	at := d.Span
	if at.Source == nil || at.End > len(at.Source.Text) || at.Start > at.End {
		return d
	}
	written := at.Source.Text[at.Start:at.End]
	if !strings.Contains(written, word) && strings.HasPrefix(word, "/") {
		// A path may be written without its leading slash.
		word, meant = word[1:], strings.TrimPrefix(meant, "/")
	}
	// Anything else might need quotes or escapes where it is put.
	needsCare := strings.ContainsAny(meant, " \t\r\n\"'\\,:;#*?()[]{}<>+$%&!=@|")
	if word == "" || needsCare || strings.Count(written, word) != 1 {
		return d
	}
	at.Start += strings.Index(written, word)
	at.End = at.Start + len(word)
	return d.Offer("write "+strconv.Quote(meant), certain, Edit{at, meant})
}

// OnlySlip reports whether exactly one candidate is one slip from a word that is
// long enough for that to be no chance.
func OnlySlip(word string, candidates []string) bool {
	const shortest = 4
	near := slices.DeleteFunc(slices.Clone(candidates), func(c string) bool { return !OneSlipApart(word, c) })
	return len(word) >= shortest && len(slices.Compact(slices.Sorted(slices.Values(near)))) == 1
}
