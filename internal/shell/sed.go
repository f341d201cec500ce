package shell

import (
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

func (c *call) sed() {
	scripts, files := c.values("-e"), c.bound[len(c.bound)-1]
	if len(c.bound) == 2 {
		scripts = c.bound[0]
	}
	// BSD's sed takes the suffix as a word of its own: sed -i '' script file.
	if c.has("-i") && len(c.operands) > 1 && c.operands[0].is("") && len(c.bound) == 2 && !files[0].shifts() {
		for _, access := range []checker.Access{checker.Read, checker.Write} {
			c.file(File{Access: access, Path: c.place(files[0]), IfExists: true})
		}
		scripts, files = files[:1], files[1:]
	}
	script := word{}
	for _, w := range scripts {
		script = script.plus(w).plus(literal("\n"))
	}
	if s := (sedScanner{call: c, text: script.text}); script.open || !s.scan() {
		c.unknown("the script given to sed is not known or not understood, and may write files or run commands")
	}
	if len(files) == 0 && c.only("-e", "-E") {
		c.out = c.substituted(c.in, scripts)
	}
	for _, w := range files {
		c.apply(usage.Read, w)
		if !c.has("-i") {
			continue
		}
		c.apply(usage.Write, w)
		for _, suffix := range c.values("-i") {
			if strings.ContainsAny(suffix.text, "*/") {
				suffix = anyWord(wild)
			}
			c.apply(usage.Write, w.plus(suffix))
		}
	}
}

// sedScanner finds the commands of a sed script that touch files or run programs.
type sedScanner struct {
	*call
	text string
}

func (s *sedScanner) skip(set string) { s.text = strings.TrimLeft(s.text, set) }

func (s *sedScanner) accept(prefix string) (ok bool) {
	s.text, ok = strings.CutPrefix(s.text, prefix)
	return ok
}

// until takes the text up to one of the bytes in set.
func (s *sedScanner) until(set string) string {
	i := strings.IndexAny(s.text, set)
	if i < 0 {
		i = len(s.text)
	}
	taken := s.text[:i]
	s.text = s.text[i:]
	return taken
}

func (s *sedScanner) fileName() Path {
	s.skip(" \t")
	return s.place(literal(s.until("\n")))
}

func (s *sedScanner) scan() bool {
	for s.skip(" \t\n;"); s.text != ""; s.skip(" \t\n;") {
		if !s.address() || (s.accept(",") && !s.address()) {
			return false
		}
		s.skip(" \t!")
		if s.text == "" {
			return false
		}
		command := s.text[0]
		s.text = s.text[1:]
		switch command {
		case '{', '}', '=', 'd', 'D', 'F', 'g', 'G', 'h', 'H', 'n', 'N', 'p', 'P', 'x', 'z':
		case 'l', 'q', 'Q':
			s.skip(" \t0123456789")
		case '#':
			s.until("\n")
		case ':', 'b', 't', 'T':
			s.skip(" \t")
			// Versions differ on whether a brace ends a label.
			if strings.Contains(strings.TrimRight(s.until("; \t\n"), "}"), "}") {
				return false
			}
		case 'a', 'i', 'c':
			for s.until("\\\n"); s.accept(`\`) && s.text != ""; s.until("\\\n") {
				s.text = s.text[1:]
			}
		case 'r', 'R':
			s.read(s.fileName())
		case 'w', 'W':
			s.write(s.fileName())
		case 's', 'y':
			if !s.substitution(command == 's') {
				return false
			}
		case 'e':
			s.runScript(s.st.child(), literal(s.until("\n")), "sh")
			return false
		default:
			return false
		}
	}
	return true
}

func (s *sedScanner) address() bool {
	s.skip(" \t0123456789$~+")
	if strings.HasPrefix(s.text, "/") || s.accept(`\`) {
		if s.text == "" {
			return false
		}
		end := s.text[0]
		s.text = s.text[1:]
		if !s.delimited(end, true) {
			return false
		}
		s.skip(" \tIM")
	}
	return true
}

func (s *sedScanner) substitution(regex bool) bool {
	if s.text == "" {
		return false
	}
	end := s.text[0]
	s.text = s.text[1:]
	if !s.delimited(end, regex) || !s.delimited(end, false) {
		return false
	}
	s.skip(" \tgpiImM0123456789")
	if s.accept("w") {
		s.write(s.fileName())
	}
	return s.text == "" || strings.ContainsAny(s.text[:1], ";\n}#")
}

// delimited takes the text through the delimiter. In a regular expression, one
// inside brackets does not count.
func (s *sedScanner) delimited(end byte, regex bool) bool {
	if end > 127 || strings.IndexByte("\\\n[", end) >= 0 {
		return false
	}
	for i := 0; i < len(s.text); i++ {
		switch b := s.text[i]; {
		case b == end:
			s.text = s.text[i+1:]
			return true
		case b == '\\':
			i++
		case b == '\n':
			return false
		case b == '[' && regex:
			n := bracketLength(s.text[i:])
			if n == 0 {
				return false
			}
			i += n - 1
		}
	}
	return false
}

// bracketLength measures the bracket expression at the start of text, or returns 0.
func bracketLength(text string) int {
	i := 1
	if strings.HasPrefix(text[i:], "^") {
		i++
	}
	if strings.HasPrefix(text[i:], "]") {
		i++
	}
	for ; i < len(text) && text[i] != '\n'; i++ {
		if text[i] == ']' {
			return i + 1
		}
		if hasAnyPrefix(text[i:], "[:", "[.", "[=") {
			n := strings.Index(text[i+2:], text[i+1:i+2]+"]")
			if n < 0 {
				return 0
			}
			i += n + 3
		}
	}
	return 0
}
