package lsp

import (
	"maps"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// A locator finds the spans of one analysis for the editor. It asks the disk once for each file.
type locator struct {
	*analysis
	uris map[*diag.Source]string
}

func (a *analysis) locator() locator { return locator{a, map[*diag.Source]string{}} }

// locate fails for a span that is in no file.
func (l locator) locate(at diag.Span) (location, bool) {
	if at.Source == nil {
		return location{}, false
	}
	uri, known := l.uris[at.Source]
	if !known {
		if path := l.pathOf(at.Source.Name); path != "" {
			uri = l.uriFor(path)
		}
		l.uris[at.Source] = uri
	}
	return location{uri, rangeOf(at)}, uri != ""
}

// finding words a diagnostic for the editor. One without a place goes to the top of a document.
func (l locator) finding(d *diag.Diagnostic, doc *document) (string, diagnostic) {
	const errorSeverity, warningSeverity = 1, 2
	found := diagnostic{Severity: errorSeverity, Code: d.ID, Source: "umwelt", Message: diag.Printable(d.Message)}
	if d.Severity == diag.Warning {
		found.Severity = warningSeverity
	}
	if d.Help != "" {
		found.Message += "\n" + diag.Printable(d.Help)
	}
	for _, note := range d.Notes {
		if at, ok := l.locate(note.Span); ok {
			found.Related = append(found.Related, related{at, diag.Printable(note.Message)})
		} else {
			found.Message += "\n" + diag.Printable(note.Span.String()+": "+note.Message)
		}
	}
	at, ok := l.locate(d.Span)
	if !ok {
		if d.Span.Source != nil {
			found.Message = d.Span.String() + ": " + found.Message
		}
		return doc.uri, found
	}
	found.Range = at.Range
	return at.URI, found
}

// diagnostics returns the findings in every open document's project, by URI.
func (w *workspace) diagnostics(now state) map[string][]diagnostic {
	all := map[string][]diagnostic{}
	seen := map[*analysis]bool{}
	for _, path := range slices.Sorted(maps.Keys(now.documents)) {
		doc := now.documents[path]
		if all[doc.uri] == nil {
			all[doc.uri] = []diagnostic{}
		}
		a := w.current(now, doc)
		if seen[a] {
			continue
		}
		seen[a] = true
		l := a.locator()
		for _, d := range a.diags {
			uri, found := l.finding(d, doc)
			all[uri] = append(all[uri], found)
		}
	}
	return all
}

// actions returns the fixes of the findings in a range.
func (a *analysis) actions(doc *document, within textRange) []codeAction {
	actions, l := []codeAction{}, a.locator()
	for _, d := range a.diags {
		uri, found := l.finding(d, doc)
		if uri != doc.uri || !found.Range.touches(within) {
			continue
		}
		for _, fix := range d.Fixes {
			action := codeAction{Title: diag.Printable(fix.Title), Kind: "quickfix", Diagnostics: []diagnostic{found}, IsPreferred: fix.Certain}
			action.Edit.Changes = map[string][]textEdit{}
			isWhole := true
			for _, edit := range fix.Edits {
				at, ok := l.locate(edit.Span)
				isWhole = isWhole && ok
				action.Edit.Changes[at.URI] = append(action.Edit.Changes[at.URI], textEdit{at.Range, edit.Text})
			}
			// The edits belong together, and a pack cannot be edited.
			if isWhole {
				actions = append(actions, action)
			}
		}
	}
	return actions
}
