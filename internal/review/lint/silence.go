package lint

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

// marker starts a comment that silences warnings.
const marker = "umwelt-ignore:"

// mark is one such comment, with the lines that it silences.
type mark struct {
	span  diag.Span
	ids   []string
	lines [][2]int
}

// comments returns the marks in every file that a warning could be about.
func (l *linter) comments() []mark {
	var marks []mark
	sources := slices.Clone(l.World.Sources)
	for _, d := range l.diags {
		if s := d.Span.Source; s != nil && path.Ext(s.Name) == ".md" && !slices.Contains(sources, s) {
			sources = append(sources, s)
		}
	}
	for _, source := range sources {
		marks = append(marks, worldMarks(source)...)
	}
	if l.Sheet == nil {
		return marks
	}
	for _, in := range l.Sheet.Inputs {
		// A file that has gone since it was loaded silences nothing.
		if source, _, err := textfile.Read(l.onDisk(in.Path), in.Path, cssparse.MaxSize); err == nil {
			marks = append(marks, policyMarks(source)...)
		}
	}
	return marks
}

// silence drops the warnings that marks cover, or whose causes they cover, and
// reports the marks that name no warning.
func silence(diags diag.List, marks []mark, causes map[*diag.Diagnostic]cause) diag.List {
	type place struct {
		file, id string
		line     int
	}
	silenced := map[place]bool{}
	var faults diag.List
	for _, m := range marks {
		if len(m.ids) == 0 {
			faults.Warnf(badIgnore, m.span, "this comment names no warning, so it silences none").Helpf("write %s and the id from the warning's brackets", marker)
		}
		for _, id := range m.ids {
			if !known(id) {
				unknownID(&faults, m.span, id)
				continue
			}
			for _, lines := range m.lines {
				for line := lines[0]; line <= lines[1]; line++ {
					silenced[place{m.span.Source.Name, id, line}] = true
				}
			}
		}
	}
	return slices.DeleteFunc(append(diags, faults...), func(d *diag.Diagnostic) bool {
		covered := func(at diag.Span) bool { return at.Source != nil && silenced[place{at.Source.Name, d.ID, at.Line()}] }
		return d.Severity == diag.Warning && (covered(d.Span) || covered(causes[d].at))
	})
}

func unknownID(diags *diag.List, at diag.Span, id string) {
	var ids []string
	for _, k := range Kinds() {
		ids = append(ids, k.ID)
	}
	d := diags.Warnf(badIgnore, at, "there is no warning %q", id).Helpf("the ids are listed in %s; errors cannot be silenced", Page)
	if guess, found := diag.Suggest(id, ids); found {
		d.Helpf("did you mean %q?", guess).Respell(id, guess, false)
	}
}

// parseMark reads the text of a comment: the marker, ids with commas between
// them, and then any explanation.
func parseMark(text string) (ids []string, isMark bool) {
	rest, isMark := strings.CutPrefix(strings.TrimLeft(text, " \t\r\n*#"), strings.TrimSuffix(marker, ":"))
	rest, more := strings.CutPrefix(strings.TrimSpace(rest), ":")
	for more && isMark {
		rest = strings.TrimSpace(rest)
		end := strings.IndexFunc(rest+" ", func(r rune) bool { return !inWord(r) && r != '-' && r != '_' })
		if end > 0 {
			ids = append(ids, rest[:end])
		}
		rest, more = strings.CutPrefix(strings.TrimSpace(rest[end:]), ",")
	}
	return ids, isMark
}

func lastLine(s diag.Span) int { return diag.Span{Source: s.Source, Start: s.End}.Line() }

// policyMarks finds a policy's marks. Each covers the statement that it stands
// beside or above, with all inside it; for a declaration, that is its rule's selector too.
func policyMarks(source *diag.Source) []mark {
	if !strings.Contains(source.Text, "umwelt-ignore") {
		return nil
	}
	file, _ := cssparse.Parse(source)
	covered := map[int][][2]int{}
	var visit func(nodes []cssparse.Node, parent [2]int)
	visit = func(nodes []cssparse.Node, parent [2]int) {
		for _, node := range nodes {
			head, block := node.Extent(), []cssparse.Node(nil)
			switch n := node.(type) {
			case *cssparse.Comment:
				continue
			case *cssparse.Declaration:
				covered[head.Line()] = append(covered[head.Line()], parent)
			case *cssparse.Rule:
				head, block = n.Head, n.Block
			case *cssparse.AtRule:
				head, block = n.Head, n.Block
			}
			covered[head.Line()] = append(covered[head.Line()], [2]int{head.Line(), lastLine(node.Extent())})
			if last := lastLine(head); last > head.Line() {
				covered[last] = append(covered[last], [2]int{last, lastLine(node.Extent())})
			}
			visit(block, [2]int{head.Line(), lastLine(head)})
		}
	}
	visit(file.Nodes, [2]int{})

	var marks []mark
	for i, comment := range file.Comments {
		ids, isMark := parseMark(strings.TrimPrefix(source.Text[comment.Start:comment.End], "/*"))
		if !isMark {
			continue
		}
		line := comment.Line()
		if before := source.Text[strings.LastIndexByte(source.Text[:comment.Start], '\n')+1 : comment.Start]; strings.TrimSpace(before) == "" {
			line = nextCode(comment, file.Comments[i+1:])
		}
		marks = append(marks, mark{comment, ids, append([][2]int{{comment.Line(), comment.Line()}, {line, line}}, covered[line]...)})
	}
	return marks
}

// nextCode returns the line of the first thing after a comment that is no comment.
func nextCode(comment diag.Span, later []diag.Span) int {
	text, at := comment.Source.Text, comment.End
	for {
		at = len(text) - len(strings.TrimLeft(text[at:], " \t\r\n\f"))
		if len(later) == 0 || later[0].Start != at {
			return diag.Span{Source: comment.Source, Start: at}.Line()
		}
		at, later = later[0].End, later[1:]
	}
}

// worldMarks finds the marks in YAML or Markdown. Each covers the line that it
// stands on or above, and the lines that are indented beneath that one.
func worldMarks(source *diag.Source) []mark {
	if !strings.Contains(source.Text, "umwelt-ignore") {
		return nil
	}
	lines := strings.Split(source.Text, "\n")
	code := make([]string, len(lines))
	for i, line := range lines {
		code[i] = strings.TrimRight(line[:commentStart(line)], " \t\r")
	}
	var marks []mark
	offset := 0
	for i, line := range lines {
		start := offset
		offset += len(line) + 1
		at := commentStart(line)
		ids, isMark := parseMark(strings.TrimPrefix(line[at:], "<!--"))
		if !isMark {
			continue
		}
		first := i
		for first < len(lines)-1 && code[first] == "" {
			first++
		}
		last := first
		for last < len(lines)-1 && beneath(code[first], code[last+1]) {
			last++
		}
		span := diag.Span{Source: source, Start: start + at, End: start + len(strings.TrimRight(line, "\r"))}
		marks = append(marks, mark{span, ids, [][2]int{{i + 1, last + 1}, {itemStart(code, first) + 1, itemStart(code, first) + 1}}})
	}
	return marks
}

func indent(line string) int  { return len(line) - len(strings.TrimLeft(line, " ")) }
func isItem(line string) bool { return strings.HasPrefix(line[indent(line):], "-") }

// beneath reports whether a line belongs to an earlier one. A list may have the
// same indentation as its key.
func beneath(head, line string) bool {
	return line == "" || indent(line) > indent(head) || (indent(line) == indent(head) && isItem(line) && !isItem(head))
}

// itemStart returns the first line of the list item of which a line is a field,
// or else that line.
func itemStart(code []string, line int) int {
	for i := line - 1; i >= 0 && !isItem(code[line]); i-- {
		if code[i] != "" && indent(code[i]) < indent(code[line]) {
			if isItem(code[i]) {
				return i
			}
			break
		}
	}
	return line
}

// commentStart returns where a line's comment starts, or its length.
func commentStart(line string) int {
	var quote byte
	for i := 0; i < len(line); i++ {
		switch c := line[i]; {
		case quote == '"' && c == '\\', quote == '\'' && strings.HasPrefix(line[i:], "''"):
			i++
		case quote != 0:
			if c == quote {
				quote = 0
			}
		case (c == '"' || c == '\'') && (i == 0 || strings.IndexByte(" \t[{,", line[i-1]) >= 0):
			quote = c
		case c == '#' && (i == 0 || line[i-1] == ' ' || line[i-1] == '\t'), strings.HasPrefix(line[i:], "<!--"):
			return i
		}
	}
	return len(line)
}
