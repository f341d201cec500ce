package cssparse

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/css"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// token is one of the lexer's tokens with its place. ErrorToken is the end.
type token struct {
	kind       css.TokenType
	spaced     bool
	start, end int
}

// scanner adds positions and strictness to the lexer, and drops white space.
type scanner struct {
	text  string
	input *parse.Input
	lexer *css.Lexer
	at    int
	count int
	// origin is where the text stands. Unless it stands there verbatim, every
	// position is that of the whole.
	origin   diag.Span
	verbatim bool

	inID     bool
	brackets int
	// spoiled says that an error was reported within the current statement.
	spoiled bool
	// cutShort says that an error used up the rest of the text.
	cutShort bool
	errors   diag.List
}

func newScanner(text string, origin diag.Span, verbatim bool) scanner {
	input := parse.NewInputString(text)
	return scanner{text: text, input: input, lexer: css.NewLexer(input), origin: origin, verbatim: verbatim}
}

func (s *scanner) span(start, end int) diag.Span {
	if !s.verbatim {
		return s.origin
	}
	return diag.Span{Source: s.origin.Source, Start: s.origin.Start + start, End: s.origin.Start + end}
}

func (s *scanner) raw(t token) string { return s.text[t.start:t.end] }

// fail reports an error, unless the statement has one already.
func (s *scanner) fail(start, end int, message string) *diag.Diagnostic {
	if s.spoiled {
		return &diag.Diagnostic{}
	}
	s.spoiled = true
	return s.report(start, end, message)
}

func (s *scanner) report(start, end int, message string) *diag.Diagnostic {
	if s.cutShort {
		return &diag.Diagnostic{}
	}
	if len(s.errors) == MaxErrors {
		s.errors.Errorf(s.span(start, end), "more than %d errors", MaxErrors).Helpf("check that this file is a policy")
		s.cutShort = true
		return &diag.Diagnostic{}
	}
	return s.errors.Errorf(s.span(start, end), "%s", message)
}

func (s *scanner) skip(n int) {
	s.input.Move(n)
	s.input.Skip()
	s.at += n
}

func (s *scanner) next() token {
	spaced := false
	for !s.cutShort {
		start, rest := s.at, s.text[s.at:]
		if s.foreignComment(rest) {
			continue
		}
		if strings.HasPrefix(rest, "/*") && s.inPattern(rest) {
			s.skip(1)
			return token{css.DelimToken, spaced, start, s.at}
		}
		kind, data := s.lexer.Next()
		s.at += len(data)
		t := token{kind, spaced, start, s.at}
		s.track(t)
		if kind != css.WhitespaceToken {
			s.inspect(t)
			s.count++
			if s.count > maxTokens {
				s.report(t.start, t.end, fmt.Sprintf("the file has more than %d tokens", maxTokens)).Helpf("join rules with patterns or classes")
				s.spoiled, s.cutShort = true, true
			}
			return t
		}
		spaced = true
	}
	return token{kind: css.ErrorToken, start: len(s.text), end: len(s.text)}
}

func (s *scanner) track(t token) {
	switch t.kind {
	case css.HashToken:
		s.inID = true
	case css.DelimToken:
		s.inID = s.inID || s.text[t.start] == '#'
	case css.FunctionToken, css.LeftParenthesisToken, css.LeftBracketToken:
		s.brackets++
		s.inID = false
	case css.RightParenthesisToken, css.RightBracketToken:
		s.brackets--
		s.inID = false
	case css.SemicolonToken, css.LeftBraceToken, css.RightBraceToken:
		s.brackets, s.inID = 0, false
	case css.WhitespaceToken, css.CommentToken, css.CommaToken, css.ColonToken:
		s.inID = false
	default:
	}
}

// inPattern reports whether the "/*" at the start of rest belongs to an unquoted
// pattern such as file#/src/*.py. As a comment it would swallow later rules.
func (s *scanner) inPattern(rest string) bool {
	if !s.inID && (s.brackets <= 0 || strings.IndexByte(spaces+`"',`, s.text[s.at-1]) >= 0) {
		return false
	}
	if !strings.HasPrefix(rest, "/* ") {
		return true
	}
	i := strings.IndexAny(rest[2:], "{#*")
	return i < 0 || !strings.HasPrefix(rest[2+i:], "*/")
}

// commentMark returns the "//" or "#" with which text seems to start a comment.
func commentMark(text string) string {
	switch {
	case strings.HasPrefix(text, "//"):
		return "//"
	case text == "#", strings.HasPrefix(text, "#") && strings.IndexByte(spaces+"#!", text[1]) >= 0:
		return "#"
	}
	return ""
}

// foreignComment reports and skips a comment in another language's style.
func (s *scanner) foreignComment(rest string) bool {
	mark := commentMark(rest)
	if mark == "" || s.brackets > 0 || (s.at > 0 && strings.IndexByte(spaces+";{}", s.text[s.at-1]) < 0) {
		return false
	}
	end := strings.IndexAny(rest, "\r\n")
	if end < 0 {
		end = len(rest)
	}
	s.report(s.at, s.at+len(mark), `"`+mark+`" does not start a comment in a policy`).Helpf("write /* a comment like this */")
	s.skip(end)
	return true
}

// inspect reports what the lexer lets pass.
func (s *scanner) inspect(t token) {
	raw := s.raw(t)
	switch t.kind {
	case css.CommentToken:
		if len(raw) < len("/**/") || !strings.HasSuffix(raw, "*/") {
			s.report(t.start, t.start+2, "this comment is never closed").Helpf("end it with */")
			s.spoiled, s.cutShort = true, true
		}
	case css.BadStringToken, css.StringToken:
		if t.kind == css.BadStringToken || !closed(raw) {
			d := s.fail(t.start, t.end, "this string is not closed on its line").Helpf("end it with %c", raw[0])
			if strings.ContainsAny(raw, curlyQuotes) {
				d.Helpf("end it with a straight %c; a curly quote does not close it", raw[0])
			}
		}
	default:
	}
	for i := range len(raw) {
		if c := raw[i]; c < ' ' || c > '~' {
			s.characters(t, t.kind == css.CommentToken || t.kind == css.StringToken)
			return
		}
	}
}

const curlyQuotes = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"

// characters refuses those that would make the text read as other than it is.
func (s *scanner) characters(t token, quoted bool) {
	for i, r := range s.raw(t) {
		at := t.start + i
		_, size := utf8.DecodeRuneInString(s.text[at:])
		f := disguise(r, quoted)
		if r == utf8.RuneError && size == 1 {
			f = &fault{"a byte that is not valid UTF-8", "save the file as UTF-8"}
		}
		if f != nil {
			s.fail(at, at+size, "found "+f.what+" "+strconv.QuoteToASCII(s.text[at:at+size])).Helpf("%s", f.help)
			return
		}
	}
}

type fault struct{ what, help string }

// disguise says why a character may not stand unescaped, or returns nil.
func disguise(r rune, quoted bool) *fault {
	switch {
	case r == 0:
		return &fault{"a NUL character", "remove it, and save the file as UTF-8"}
	case unicode.Is(unicode.Bidi_Control, r):
		return &fault{"a bidirectional control character", "remove it: it makes text show in another order than it is read"}
	case strings.ContainsRune(spaces, r):
	case unicode.IsControl(r):
		return &fault{"a control character", "remove it"}
	case quoted:
	case strings.ContainsRune(curlyQuotes, r):
		return &fault{"a curly quote", `use straight quotes: "`}
	case unicode.IsSpace(r):
		return &fault{"a non-breaking or other special space", "replace it with a plain space"}
	case unicode.Is(unicode.Cf, r):
		return &fault{"an invisible character", "remove it"}
	case r == '\u2013' || r == '\u2014' || r == '\u2212':
		return &fault{"a typographic dash", "use plain hyphens, or put the text in quotes"}
	}
	return nil
}

// closed reports whether a string token ends with its own unescaped quote.
func closed(raw string) bool {
	if len(raw) < 2 || raw[len(raw)-1] != raw[0] {
		return false
	}
	body := raw[1 : len(raw)-1]
	return (len(body)-len(strings.TrimRight(body, `\`)))%2 == 0
}
