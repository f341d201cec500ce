package lsp

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// definition returns where the word at an offset comes from: the entry of the world
// for an id or a class, a declaration, or the file that a path names.
func (a *analysis) definition(doc *document, offset int) []location {
	found, l := []location{}, a.locator()
	add := func(spans []diag.Span) {
		for _, span := range spans {
			if at, ok := l.locate(span); ok && !slices.Contains(found, at) {
				found = append(found, at)
			}
		}
	}
	for _, rule := range slices.Concat(a.Sheet.Rules, a.Sheet.Fixed, a.Sheet.Asserts) {
		if at, _ := l.locate(rule.Span); at.URI != doc.uri {
			continue
		}
		for _, sel := range rule.Selectors {
			for _, compound := range append([]cascade.Compound{sel.Target}, sel.Context...) {
				for _, c := range compound.Conds {
					if holds(c.Span, offset) {
						add(a.origins(compound.Type, c))
					}
				}
			}
		}
	}
	if len(found) > 0 {
		return found
	}
	word := wordAt(doc.source.Text, offset)
	add(a.declarations(word))
	// An import starts from its file's folder, and an include from that or from the root.
	for _, folder := range []string{filepath.Dir(doc.path), a.World.Root} {
		if len(found) == 0 && word != "" {
			add(fileSpan(worldpath.Join(folder, filepath.FromSlash(word))))
		}
	}
	return found
}

// wordAt returns the name or the path around an offset.
func wordAt(text string, offset int) string {
	const ends = " \t\r\n\"'{}[]();:,#&>="
	start := strings.LastIndexAny(text[:offset], ends) + 1
	if length := strings.IndexAny(text[offset:], ends); length >= 0 {
		return text[start : offset+length]
	}
	return text[start:]
}

// fileSpan is the top of a file, if there is one at a path.
func fileSpan(path string) []diag.Span {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	return []diag.Span{{Source: &diag.Source{Name: path}}}
}

// origins returns the entries of the world that a condition names.
func (a *analysis) origins(entityType string, c cascade.Cond) []diag.Span {
	isID := c.Exactly() && (c.Name == "id" || (entityType == "file" && c.Name == "path"))
	if isID && entityType == "file" {
		return fileSpan(a.World.PathOf(c.Value))
	}
	var spans []diag.Span
	for _, e := range a.World.Listed(entityType) {
		if (isID && e.ID == c.Value) || (c.Kind == cascade.CondClass && slices.Contains(e.Facts[0].Classes, c.Name)) {
			spans = append(spans, e.Span)
		}
	}
	if isID && len(spans) > 0 {
		return spans
	}
	for _, scope := range a.World.Scopes {
		gives := (isID && scope.IDs.Matches(c.Value)) || (c.Kind == cascade.CondClass && slices.Contains(scope.Classes[0], c.Name))
		if scope.Type == entityType && gives {
			spans = append(spans, scope.Span)
		}
	}
	return spans
}

// declarations returns the @entity or @property that declares a word.
func (a *analysis) declarations(word string) []diag.Span {
	// A class may follow a type.
	name, _, _ := strings.Cut(word, ".")
	var spans []diag.Span
	for _, kind := range []string{"entity", "property"} {
		if at := a.Sheet.Declaration(kind, name); at != nil {
			spans = append(spans, nameOf(at))
		}
	}
	return spans
}

func nameOf(at *cssparse.AtRule) diag.Span { return at.Args[0].Span }
