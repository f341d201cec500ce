// Package gitignore gives .gitignore files git's meaning, twice: as a quick test
// for a walk of today's tree, and as languages that also hold the files not yet
// written.
package gitignore

import (
	"errors"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// File is one parsed .gitignore. Paths here start at some top folder that the
// caller chooses, and have a leading slash.
type File struct {
	// dir is the folder that holds the file; the top is "".
	dir   string
	rules []*rule
	// byEnd lists the rules by the byte with which a match must end, and open
	// those that can end with any, so that a walk tries few rules on a name.
	byEnd map[byte][]*rule
	open  []*rule
}

type rule struct {
	index               int
	negated, folderOnly bool
	// pattern is the line without its "!" and its last slash. A joined rule stands for many lines, and has none.
	pattern string
	joined  bool
	// mayBeFolders says of a joined rule that its lines are like "build", not like "*.log".
	mayBeFolders bool
	// anchored says that more than the last name counts.
	anchored bool
	// paths holds what the line matches, starting at the file's folder.
	paths *automata.Lang
	// A matching name starts with head and ends with tail. If exact, it is head.
	head, tail string
	exact      bool
	span       diag.Span
}

// Parser builds each pattern once, since the files of a large tree repeat one
// another. The zero Parser is ready, and safe for concurrent use.
type Parser struct {
	built sync.Map
	meter automata.Meter
}

// Parse reads the .gitignore of a folder. As in git, a malformed line matches
// nothing.
func (p *Parser) Parse(dir string, source *diag.Source, diags *diag.List) *File {
	f := &File{dir: dir, byEnd: map[byte][]*rule{}}
	start := 0
	for line := range strings.Lines(source.Text) {
		text := trimSpaces(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
		span := diag.Span{Source: source, Start: start, End: start + len(text)}
		start += len(line)
		if text == "" || text[0] == '#' {
			continue
		}
		r := &rule{index: len(f.rules), span: span}
		text, r.negated = strings.CutPrefix(text, "!")
		text, r.folderOnly = strings.CutSuffix(text, "/")
		r.pattern = text
		expr, ok := r.translate(text)
		if !ok {
			continue
		}
		build, _ := p.built.LoadOrStore(text, sync.OnceValues(func() (*automata.Lang, error) {
			return p.meter.Charge(func() (*automata.Lang, error) { return automata.Build(expr) })
		}))
		var err error
		if r.paths, err = build.(func() (*automata.Lang, error))(); err != nil {
			tooComplex(diags, span, err)
			continue
		}
		f.rules = append(f.rules, r)
		if r.tail == "" {
			f.open = append(f.open, r)
		} else {
			end := r.tail[len(r.tail)-1]
			f.byEnd[end] = append(f.byEnd[end], r)
		}
	}
	return f
}

// Text returns the file's folder, and those of its lines that have an effect.
func (f *File) Text() (dir string, lines []string) {
	for _, r := range f.rules {
		lines = append(lines, r.span.Source.Text[r.span.Start:r.span.End])
	}
	return f.dir, lines
}

func tooComplex(diags *diag.List, at diag.Span, err error) {
	if errors.Is(err, automata.ErrSkipped) {
		return
	}
	diags.Errorf(at, "this ignore pattern is too complex").Helpf("use fewer wildcards in it, or in the ! lines that follow it")
}

// trimSpaces drops the trailing spaces that no backslash protects.
func trimSpaces(line string) string {
	end := 0
	for i := 0; i < len(line); i++ {
		if line[i] == '\\' {
			i++
		} else if line[i] == ' ' {
			continue
		}
		end = min(i+1, len(line))
	}
	return line[:end]
}

// translate turns a pattern into an expression, and notes how names must start
// and end.
func (r *rule) translate(pattern string) (automata.Expr, bool) {
	r.anchored = strings.Contains(pattern, "/")
	rest, ok := r.translateNames(strings.TrimPrefix(pattern, "/"))
	if r.anchored {
		return automata.Seq(automata.Text("/"), rest), ok
	}
	return automata.Seq(automata.Text("/"), anyFolders(), rest), ok
}

// anyFolders matches any number of folders, each with its slash.
func anyFolders() automata.Expr {
	return automata.Alt(automata.Text(""), automata.Seq(automata.AnyText(), automata.Text("/")))
}

// translateNames is translate for what follows the folder from which a pattern starts.
func (r *rule) translateNames(pattern string) (automata.Expr, bool) {
	inName, anything, folders := automata.Except("/"), automata.AnyText(), anyFolders()
	var parts []automata.Expr
	r.exact = true
	wild := func(e automata.Expr) {
		parts = append(parts, e)
		r.exact, r.tail = false, ""
	}
	for i := 0; i < len(pattern); i++ {
		switch c := pattern[i]; c {
		case '?':
			wild(inName)
		case '[':
			set, length, ok := parseClass(pattern[i:])
			if !ok {
				return automata.Text(""), false
			}
			wild(set.expr())
			i += length - 1
		case '*':
			rest := strings.TrimLeft(pattern[i:], "*")
			crosses := r.anchored && len(pattern)-len(rest) > i+1 && (i == 0 || pattern[i-1] == '/')
			i = len(pattern) - len(rest) - 1
			switch {
			case crosses && strings.HasPrefix(rest, "/"):
				parts = append(parts, folders)
				i++
			case crosses && (rest == "" || strings.HasPrefix(rest, `\/`)):
				wild(anything)
			default:
				wild(automata.Star(inName))
			}
		default:
			if c == '\\' {
				i++
				if i == len(pattern) {
					return automata.Text(""), false
				}
			}
			literal := pattern[i : i+1]
			parts = append(parts, automata.Text(literal))
			r.tail += literal
			if literal == "/" {
				r.head, r.tail, r.exact = "", "", true
			} else if r.exact {
				r.head = r.tail
			}
		}
	}
	return automata.Seq(parts...), pattern != ""
}

// byteSet is a class of bytes; git matches bytes, not characters.
type byteSet [256]bool

func (s *byteSet) add(lo, hi byte) {
	for b := int(lo); b <= int(hi); b++ {
		s[b] = true
	}
}

// expr matches one byte of the set, but never a slash.
func (s *byteSet) expr() automata.Expr {
	var ranges []automata.ByteRange
	for b := 0; b < len(s); b++ {
		lo := b
		for b < len(s) && s[b] && b != '/' {
			b++
		}
		if b > lo {
			ranges = append(ranges, automata.ByteRange{Lo: byte(lo), Hi: byte(b - 1)})
		}
	}
	return automata.Bytes(ranges...)
}

// parseClass reads the bracket expression with which text starts.
func parseClass(text string) (set byteSet, length int, ok bool) {
	i := 1
	negated := i < len(text) && (text[i] == '!' || text[i] == '^')
	if negated {
		i++
	}
	previous := -1
	for first := i; i < len(text); i++ {
		c := text[i]
		isRange := c == '-' && previous >= 0 && i+1 < len(text) && text[i+1] != ']'
		if c == ']' && i > first {
			for b := range set {
				set[b] = set[b] != negated
			}
			return set, i + 1, true
		}
		if rest, found := strings.CutPrefix(text[i:], "[:"); found {
			inside, _, _ := strings.Cut(rest, "]")
			if name, named := strings.CutSuffix(inside, ":"); named {
				pairs := namedClass(name)
				if pairs == "" {
					break
				}
				for ; pairs != ""; pairs = pairs[2:] {
					set.add(pairs[0], pairs[1])
				}
				i, previous = i+len(inside)+2, -1
				continue
			}
		}
		if isRange {
			i++
		}
		if text[i] == '\\' {
			i++
			if i == len(text) {
				break
			}
		}
		if isRange {
			set.add(byte(previous), text[i])
			previous = -1
		} else {
			set[text[i]], previous = true, int(text[i])
		}
	}
	return set, 0, false
}

// namedClass returns a POSIX class as pairs of first and last bytes.
func namedClass(name string) string {
	return map[string]string{
		"alnum": "09AZaz", "alpha": "AZaz", "blank": "  \t\t", "cntrl": "\x00\x1f\x7f\x7f",
		"digit": "09", "graph": "!~", "lower": "az", "print": " ~", "punct": "!/:@[`{~",
		"space": "\t\n\r\r  ", "upper": "AZ", "xdigit": "09AFaf",
	}[name]
}
