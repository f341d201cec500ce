package world

import (
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// markdown holds the tables and the list items of a text, less those in fenced examples.
type markdown struct {
	tables []markdownTable
	items  []markdownItem
}

// A section is the heading above something, in lower case.
type (
	markdownTable struct {
		section string
		titles  []Line
		rows    [][]Line
	}
	markdownItem struct {
		section string
		Line
	}
)

func readMarkdown(source *diag.Source) (found markdown) {
	var section, fence string
	var previous Line
	inTable, offset := false, 0
	for text := range strings.Lines(source.Text) {
		line := trimmed(source, offset, offset+len(text))
		offset += len(text)
		hasCells := strings.Contains(line.Text, "|")
		inTable = inTable && hasCells
		switch {
		case fence != "":
			if strings.HasPrefix(line.Text, fence) {
				fence = ""
			}
		case strings.HasPrefix(line.Text, "```") || strings.HasPrefix(line.Text, "~~~"):
			fence = line.Text[:len(line.Text)-len(strings.TrimLeft(line.Text, line.Text[:1]))]
		case inTable:
			table := &found.tables[len(found.tables)-1]
			table.rows = append(table.rows, cellsOf(line))
		case hasCells && strings.Trim(line.Text, "|-: \t") == "" && previous.Text != "":
			// A line of dashes makes the one before it a table's titles.
			found.tables, inTable = append(found.tables, markdownTable{section: section, titles: cellsOf(previous)}), true
		case strings.HasPrefix(line.Text, "#"):
			section = strings.ToLower(line.Text)
		case isListItem(line.Text):
			marker := strings.IndexAny(line.Text, " \t")
			found.items = append(found.items, markdownItem{section, trimmed(source, line.Span.Start+marker, line.Span.End)})
		}
		previous = line
	}
	return found
}

func isListItem(line string) bool {
	words := strings.Fields(strings.TrimLeft(line, "0123456789"))
	return len(words) > 1 && len(words[0]) == 1 && strings.Contains("-*+.)", words[0]) && strings.ContainsAny(line, " \t")
}

// trimmed returns a part of a source, less the spaces around it.
func trimmed(source *diag.Source, start, end int) Line {
	text := strings.TrimSpace(source.Text[start:end])
	start += strings.Index(source.Text[start:end], text)
	return Line{text, diag.Span{Source: source, Start: start, End: start + len(text)}}
}

// cellsOf splits a table's row at each bar that is not escaped. Those at its ends are optional.
func cellsOf(row Line) (cells []Line) {
	start := 0
	for i := range len(row.Text) + 1 {
		atEnd := i == len(row.Text)
		isBar := !atEnd && row.Text[i] == '|' && (i == 0 || row.Text[i-1] != '\\')
		if (isBar && i > 0) || (atEnd && start < i) {
			cells = append(cells, trimmed(row.Span.Source, row.Span.Start+start, row.Span.Start+i))
		}
		if isBar {
			start = i + 1
		}
	}
	return cells
}

// namesIn returns the words of a cell without their markup. A dash or "none" stands for no word.
func namesIn(cell Line) (names []Line) {
	text := strings.NewReplacer(`\*`, "*", `\_`, "_", "<br>", " ").Replace(cell.Text)
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune("`, \t\u00a0", r) }) {
		if bold, ok := strings.CutPrefix(word, "**"); ok {
			word = strings.TrimSuffix(bold, "**")
		}
		if strings.Trim(word, "-–—") != "" && !strings.EqualFold(word, "none") {
			names = append(names, Line{word, cell.Span})
		}
	}
	return names
}
