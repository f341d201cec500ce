package lint

import (
	"fmt"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// cause is a rule that is behind some findings of one kind. Where it is behind
// several, they are shown as one, at that rule.
type cause struct {
	id string
	at diag.Span
	// The finding says subject and then message, whose %d is the number of findings
	// gathered. Note stands at each of them. Without help, the first one's is given.
	subject, message, note, help string
}

// blame records what is behind a finding.
func (l *linter) blame(d *diag.Diagnostic, c cause) {
	c.id = d.ID
	l.causes[d] = c
}

// gather replaces the findings that share a cause by one.
func (l *linter) gather(diags diag.List) diag.List {
	groups := map[cause]diag.List{}
	for _, d := range diags {
		if c, blamed := l.causes[d]; blamed {
			groups[c] = append(groups[c], d)
		}
	}
	var kept diag.List
	for _, d := range diags {
		c := l.causes[d]
		switch group := groups[c]; {
		case len(group) < 2:
			kept = append(kept, d)
		case group[0] == d:
			kept = append(kept, c.finding(group))
		}
	}
	return kept
}

func (c cause) finding(group diag.List) *diag.Diagnostic {
	d := &diag.Diagnostic{Severity: diag.Warning, ID: c.id, Span: c.at, Message: c.subject + " " + fmt.Sprintf(c.message, len(group)), Help: c.help}
	if c.help == "" {
		d.Help = "for the first, " + group[0].Help
	}
	// Nobody can edit a guard or a pack, or put a comment there.
	if c.at.Source == nil || inPack(c.at) {
		d.Span = group[0].Span
	}
	for _, member := range group {
		note := diag.Note{Span: member.Span, Message: c.note}
		if len(d.Notes) < maxNotes && member.Span != d.Span && !slices.Contains(d.Notes, note) {
			d.Notes = append(d.Notes, note)
		}
		for _, fix := range member.Fixes {
			// Several findings may offer the same change to their cause.
			isNew := !slices.ContainsFunc(d.Fixes, func(other diag.Fix) bool { return slices.Equal(other.Edits, fix.Edits) })
			if isNew && (fix.Certain || len(d.Fixes) < maxNotes) {
				d.Fixes = append(d.Fixes, fix)
			}
		}
	}
	return d
}
