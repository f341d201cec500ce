package lint

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// Report holds the diagnostics of one or more worlds.
type Report struct {
	parts []part
	// findings are the same diagnostics, apart from their sources.
	findings []finding
	seen     map[string]bool
}

type part struct {
	*diag.Diagnostic
	path func(name string) string
}

// reportVersion is that of the JSON format.
const reportVersion = 1

type finding struct {
	Severity string `json:"severity"`
	ID       string `json:"id,omitempty"`
	note
	Help  string `json:"help,omitempty"`
	Docs  string `json:"docs,omitempty"`
	Notes []note `json:"notes,omitempty"`
	Fixes []fix  `json:"fixes,omitempty"`
}

type fix struct {
	Title   string `json:"title"`
	Certain bool   `json:"certain"`
	Edits   []edit `json:"edits"`
}

// edit puts a text in the place of a range.
type edit struct {
	place
	Text string `json:"text"`
}

// note is a message at a place.
type note struct {
	Message string `json:"message"`
	place
}

// place is a range. Columns count characters from one, and the end is just past the last.
type place struct {
	File      string `json:"file,omitempty"`
	Line      int    `json:"line,omitempty"`
	Column    int    `json:"column,omitempty"`
	EndLine   int    `json:"end_line,omitempty"`
	EndColumn int    `json:"end_column,omitempty"`
}

// Add takes one world's diagnostics. Path turns a source's name into the path
// to show. What a file shared by several worlds gives in each is kept once.
func (r *Report) Add(diags diag.List, path func(name string) string) {
	if r.seen == nil {
		r.seen = map[string]bool{}
	}
	for _, d := range diags {
		f := finding{Severity: d.Severity.String(), ID: d.ID, note: noteAt(d.Span, d.Message, path), Help: d.Help, Docs: Link(d.ID)}
		for _, n := range d.Notes {
			f.Notes = append(f.Notes, noteAt(n.Span, n.Message, path))
		}
		for _, offered := range d.Fixes {
			one := fix{Title: diag.Printable(offered.Title), Certain: offered.Certain}
			for _, e := range offered.Edits {
				one.Edits = append(one.Edits, edit{noteAt(e.Span, "", path).place, e.Text})
			}
			f.Fixes = append(f.Fixes, one)
		}
		if key := fmt.Sprint(f.note); !r.seen[key] {
			r.seen[key], r.parts, r.findings = true, append(r.parts, part{d, path}), append(r.findings, f)
		}
	}
}

// noteAt makes text printable, since whatever reads it may show it on a terminal.
func noteAt(at diag.Span, message string, path func(string) string) note {
	n := note{Message: diag.Printable(message)}
	if at.Source != nil {
		size := len(at.Source.Text)
		at.Start = min(at.Start, size)
		end := diag.Span{Source: at.Source, Start: min(max(at.End, at.Start), size)}
		n.File, n.Line, n.Column, n.EndLine, n.EndColumn = path(at.Source.Name), at.Line(), at.Column(), end.Line(), end.Column()
	}
	return n
}

// Count returns how many errors and warnings the report holds.
func (r *Report) Count() (errors, warnings int) {
	for _, p := range r.parts {
		if p.Severity == diag.Error {
			errors++
		}
	}
	return errors, len(r.parts) - errors
}

// Fixable returns how many findings `check --fix` would settle.
func (r *Report) Fixable() int {
	n := 0
	for _, p := range r.parts {
		if slices.ContainsFunc(p.Fixes, func(f diag.Fix) bool { return f.Certain }) {
			n++
		}
	}
	return n
}

// Placed returns the findings with those that have no place put at the start of
// a file. GitHub refuses a SARIF log in which one has none.
func Placed(diags diag.List, file *diag.Source) diag.List {
	placed := slices.Clone(diags)
	for i, d := range diags {
		if d.Span.Source == nil {
			moved := *d
			moved.Span = file.At(1, 1, 0)
			placed[i] = &moved
		}
	}
	return placed
}

// WriteText shows the report as a compiler would.
func (r *Report) WriteText(w io.Writer, colour bool) {
	for _, p := range r.parts {
		diag.Render(w, diag.List{p.Diagnostic}, diag.RenderOptions{Color: colour, Path: p.path})
		if link := Link(p.ID); link != "" {
			fmt.Fprintln(w, "  see:", link)
		}
	}
}

// WriteJSON writes the report as one object.
func (r *Report) WriteJSON(w io.Writer) error {
	errors, warnings := r.Count()
	findings := append([]finding{}, r.findings...)
	for i := range findings {
		findings[i].Help = diag.Printable(findings[i].Help)
	}
	return encode(w, struct {
		Version  int       `json:"version"`
		Errors   int       `json:"errors"`
		Warnings int       `json:"warnings"`
		Findings []finding `json:"findings"`
	}{reportVersion, errors, warnings, findings})
}

func encode[T any](w io.Writer, value T) error {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	return e.Encode(value)
}

// WriteGitHub writes one workflow command for each finding.
func (r *Report) WriteGitHub(w io.Writer) error {
	// The runner also obeys "##[" anywhere in a line that it cannot read otherwise.
	data := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", "##[", "## [")
	property := strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A", "##[", "## [", ":", "%3A", ",", "%2C")
	var out strings.Builder
	for _, f := range r.findings {
		var properties []string
		if f.File != "" {
			properties = append(properties, "file="+property.Replace(diag.Printable(f.File)), fmt.Sprintf("line=%d,endLine=%d", f.Line, f.EndLine))
			if f.Line == f.EndLine {
				properties = append(properties, fmt.Sprintf("col=%d,endColumn=%d", f.Column, max(f.EndColumn-1, f.Column)))
			}
		}
		properties = append(properties, "title="+property.Replace(strings.TrimSpace("umwelt "+f.ID)))
		lines := []string{f.Message}
		for _, n := range f.Notes {
			if n.File != "" {
				n.Message = fmt.Sprintf("%s:%d: %s", diag.Printable(n.File), n.Line, n.Message)
			}
			lines = append(lines, "note: "+n.Message)
		}
		fmt.Fprintf(&out, "::%s %s::%s\n", f.Severity, strings.Join(properties, ","), data.Replace(strings.Join(slices.Concat(lines, f.advice()), "\n")))
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (f finding) advice() []string {
	var lines []string
	if f.Help != "" {
		lines = append(lines, "help: "+diag.Printable(f.Help))
	}
	if f.Docs != "" {
		lines = append(lines, "see: "+f.Docs)
	}
	return lines
}
