package world

import (
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// markdown holds the tables and the lines of a text, less those in fenced examples and in comments.
type markdown struct {
	tables []markdownTable
	// items are those of lists, and prose the other lines but headings.
	items, prose []markdownLine
}

// A section is all the headings above something, in lower case.
type (
	markdownTable struct {
		section string
		titles  []Line
		rows    [][]Line
	}
	markdownLine struct {
		section string
		Line
	}
)

// boldLevel is that of a line in bold, which people use as the least of headings.
const boldLevel = 7

func readMarkdown(source *diag.Source) (found markdown) {
	// closer is what ends the example or the comment that is being passed over.
	var closer, section string
	var headings [boldLevel + 1]string
	var previous Line
	enter := func(level int, text string) {
		level = min(level, boldLevel)
		clear(headings[level:])
		headings[level] = strings.ToLower(text)
		section = strings.Join(headings[:], " ")
	}
	inTable, afterProse, offset := false, false, 0
	for text := range strings.Lines(source.Text) {
		line := trimmed(source, offset, offset+len(text))
		offset += len(text)
		hasCells, isProse := strings.Contains(line.Text, "|"), false
		inTable = inTable && hasCells
		switch {
		case closer == commentEnd || (closer == "" && strings.HasPrefix(line.Text, "<!--")):
			// A row that is commented out does not end its table.
			closer = commentEnd
			if strings.Contains(line.Text, commentEnd) {
				closer = ""
			}
		case closer != "":
			if strings.HasPrefix(line.Text, closer) {
				closer = ""
			}
		case strings.HasPrefix(line.Text, "```") || strings.HasPrefix(line.Text, "~~~"):
			closer = line.Text[:len(line.Text)-len(strings.TrimLeft(line.Text, line.Text[:1]))]
		case inTable:
			table := &found.tables[len(found.tables)-1]
			table.rows = append(table.rows, cellsOf(line))
		case afterProse && hasCells && !isIndented(text) && strings.Trim(line.Text, "|-: \t") == "":
			// A line of dashes makes the one before it a table's titles.
			found.prose = found.prose[:len(found.prose)-1]
			found.tables, inTable = append(found.tables, markdownTable{section: section, titles: cellsOf(previous)}), true
		case afterProse && line.Text != "" && strings.Trim(line.Text, "=") == "":
			enter(1, previous.Text)
		case afterProse && line.Text != "" && strings.Trim(line.Text, "-") == "":
			enter(2, previous.Text)
		case strings.HasPrefix(line.Text, "#"):
			enter(len(line.Text)-len(strings.TrimLeft(line.Text, "#")), line.Text)
		case isListItem(line.Text):
			marker := strings.IndexAny(line.Text, " \t")
			found.items = append(found.items, markdownLine{section, trimmed(source, line.Span.Start+marker, line.Span.End)})
		case line.Text != "":
			if isBold(line.Text) {
				enter(boldLevel, line.Text)
			}
			found.prose, isProse = append(found.prose, markdownLine{section, line}), true
		}
		previous, afterProse = line, isProse
	}
	return found
}

const commentEnd = "-->"

// isIndented says that Markdown shows a line as an example, and not as part of a table.
func isIndented(line string) bool {
	return strings.HasPrefix(line, "    ") || strings.HasPrefix(line, "\t")
}

func isBold(line string) bool {
	line = strings.TrimSuffix(line, ":")
	return strings.HasPrefix(line, "**") && strings.HasSuffix(line, "**") && !strings.Contains(line, "|")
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
