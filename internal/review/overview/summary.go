package overview

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
)

// Summary is what [Write] shows, for a page that lays it out itself. Its texts are not escaped.
type Summary struct {
	// Columns has a title for each cell of a row. That of a lone column may be empty.
	Columns  []string
	Sections []Section
	Legend   []string
}

// Section is the rows of one type of entity.
type Section struct {
	Title string
	Rows  []Row
}

// Row is some entities with their verdicts.
type Row struct {
	Label string
	// Depth is how many rows it lies beneath, as a file does beneath its folders.
	Depth int
	Cells []string
}

// Summarize returns the authority with no principal, for each mode and for none.
func Summarize(p *project.Project) (Summary, error) {
	o, err := survey(p, checker.Context{})
	if err != nil {
		return Summary{}, err
	}
	firsts, titles := o.columns()
	s := Summary{Columns: titles, Legend: slices.Sorted(slices.Values(o.legend))}
	for _, r := range o.rows {
		if r.cells == nil {
			s.Sections = append(s.Sections, Section{Title: r.label})
			continue
		}
		next := Row{Label: strings.TrimLeft(r.label, " ")}
		next.Depth = max((len(r.label)-len(next.Label))/len("  ")-1, 0)
		for _, first := range firsts {
			next.Cells = append(next.Cells, r.cells[first])
		}
		rows := &s.Sections[len(s.Sections)-1].Rows
		// A page wraps a long row by itself, so the lines of one list are joined again.
		if last := len(*rows) - 1; r.continues && last >= 0 {
			(*rows)[last].Label += ", " + next.Label
		} else {
			*rows = append(*rows, next)
		}
	}
	return s, nil
}

// Tone says how a cell reads at a glance: as "allow", "read", "ask" or "deny".
func Tone(cell string) string {
	switch {
	case strings.Contains(cell, "ask") || strings.Contains(cell, ".."):
		return "ask"
	case cell == "deny" || cell == "hidden":
		return "deny"
	case strings.HasPrefix(cell, "read"):
		return "read"
	}
	return "allow"
}
