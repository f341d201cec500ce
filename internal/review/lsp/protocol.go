package lsp

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file holds the part of the protocol's types that the server uses.

// A position counts lines, and then UTF-16 code units, from zero.
type position struct {
	Line      int `json:"line"`
	Character int `json:"character"`
}

func (p position) before(other position) bool {
	return p.Line < other.Line || (p.Line == other.Line && p.Character < other.Character)
}

type textRange struct {
	Start position `json:"start"`
	End   position `json:"end"`
}

func (r textRange) touches(other textRange) bool {
	return !r.End.before(other.Start) && !other.End.before(r.Start)
}

type location struct {
	URI   string    `json:"uri"`
	Range textRange `json:"range"`
}

type textEdit struct {
	Range   textRange `json:"range"`
	NewText string    `json:"newText"`
}

// params has the fields of every request and notification about a document.
type params struct {
	TextDocument struct {
		URI  string `json:"uri"`
		Text string `json:"text"`
	} `json:"textDocument"`
	ContentChanges []struct {
		Text string `json:"text"`
	} `json:"contentChanges"`
	Position position  `json:"position"`
	Range    textRange `json:"range"`
}

type diagnostic struct {
	Range    textRange `json:"range"`
	Severity int       `json:"severity"`
	Code     string    `json:"code,omitempty"`
	Source   string    `json:"source"`
	Message  string    `json:"message"`
	Related  []related `json:"relatedInformation,omitempty"`
}

type related struct {
	Location location `json:"location"`
	Message  string   `json:"message"`
}

type published struct {
	URI         string       `json:"uri"`
	Diagnostics []diagnostic `json:"diagnostics"`
}

type codeAction struct {
	Title       string       `json:"title"`
	Kind        string       `json:"kind"`
	Diagnostics []diagnostic `json:"diagnostics"`
	IsPreferred bool         `json:"isPreferred"`
	Edit        struct {
		Changes map[string][]textEdit `json:"changes"`
	} `json:"edit"`
}

type completionList struct {
	IsIncomplete bool             `json:"isIncomplete"`
	Items        []completionItem `json:"items"`
}

type completionItem struct {
	Label    string   `json:"label"`
	Kind     itemKind `json:"kind"`
	Detail   string   `json:"detail,omitempty"`
	TextEdit textEdit `json:"textEdit"`
}

type itemKind int

const (
	classItem    itemKind = 7
	propertyItem itemKind = 10
	valueItem    itemKind = 12
	keywordItem  itemKind = 14
	fileItem     itemKind = 17
)

type hover struct {
	Contents struct {
		Kind  string `json:"kind"`
		Value string `json:"value"`
	} `json:"contents"`
}

// plainHover is plain text, so that an id or a reason cannot become a link or an image.
func plainHover(text string) *hover {
	if text == "" {
		return nil
	}
	h := &hover{}
	h.Contents.Kind, h.Contents.Value = "plaintext", text
	return h
}

// pathOf returns the real path of a document, or "" if it is no file.
func pathOf(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" {
		return ""
	}
	return realPath(filepath.Clean(worldpath.Native(u.Path)))
}

// realPath follows links, unless the file is not on the disk yet.
func realPath(path string) string {
	if realPath, err := filepath.EvalSymlinks(path); err == nil {
		return realPath
	}
	return path
}

func uriOf(path string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}).String()
}

func positionOf(source *diag.Source, offset int) position {
	offset = min(offset, len(source.Text))
	line := diag.Span{Source: source, Start: offset}.Line()
	return position{line - 1, len(utf16.Encode([]rune(source.Text[source.At(line, 1, 0).Start:offset])))}
}

func rangeOf(at diag.Span) textRange {
	return textRange{positionOf(at.Source, at.Start), positionOf(at.Source, at.End)}
}

// offsetOf is the inverse of [positionOf]. A position past the end of a line is its end.
func offsetOf(source *diag.Source, p position) int {
	if p.Line > strings.Count(source.Text, "\n") {
		return len(source.Text)
	}
	start, units := source.At(p.Line+1, 1, 0).Start, 0
	for i, r := range source.Text[start:] {
		if units >= p.Character || slices.Contains([]rune{'\r', '\n'}, r) {
			return start + i
		}
		units += utf16.RuneLen(r)
	}
	return len(source.Text)
}
