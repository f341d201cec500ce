package cssparse

import (
	"fmt"
	"strings"

	"github.com/tdewolff/parse/v2/css"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// parser reads one statement's tokens at a time, so that an error spoils no other.
type parser struct {
	scanner
	comments []diag.Span
	tokens   []token
	// i is the next token, and last is what follows the tokens.
	i    int
	last token
}

// Parse reads a policy file. The tree holds whatever had no error.
func Parse(source *diag.Source) (*File, diag.List) {
	file := &File{Source: source}
	if len(source.Text) > MaxSize {
		var errors diag.List
		errors.Errorf(diag.Span{Source: source}, "the file is larger than %d MiB", MaxSize>>20).Helpf("split it, and join the parts with @import")
		return file, errors
	}
	p := parser{scanner: newScanner(source.Text, diag.Span{Source: source}, true)}
	if bom := "\ufeff"; strings.HasPrefix(source.Text, bom) {
		p.skip(len(bom))
	}
	file.Nodes, _ = p.block(0)
	file.Comments = p.comments
	return file, p.errors
}

// ParseSelectors reads a selector list that was found at a place in some other
// kind of file.
func ParseSelectors(text string, at diag.Span) ([]Selector, diag.List) {
	p := embedded(text, at)
	list := p.selectorList(0)
	p.expectEnd()
	if len(p.errors) > 0 {
		return nil, p.errors
	}
	return list, nil
}

// ParseValues reads a declaration's value as [ParseSelectors] reads selectors.
func ParseValues(text string, at diag.Span) ([]Value, diag.List) {
	p := embedded(text, at)
	values := p.declaredValues()
	p.expectEnd()
	if len(p.errors) > 0 {
		return nil, p.errors
	}
	return values, nil
}

func embedded(text string, at diag.Span) *parser {
	verbatim := false
	if at.Source != nil {
		there := at.Source.Text[at.Start:]
		for quote := range min(2, len(there)) {
			if !verbatim && strings.HasPrefix(there[quote:], text) {
				at.Start, verbatim = at.Start+quote, true
			}
		}
	}
	p := &parser{scanner: newScanner(text, at, verbatim)}
	p.gather(p.next())
	if p.last.kind != css.ErrorToken {
		p.failAt(p.last, "unexpected %q", p.raw(p.last))
	}
	return p
}

// gather reads the tokens from t up to the next semicolon or brace.
func (p *parser) gather(t token) {
	p.tokens, p.i = p.tokens[:0], 0
	for spaced := false; ; t = p.next() {
		switch t.kind {
		case css.ErrorToken, css.SemicolonToken, css.LeftBraceToken, css.RightBraceToken:
			p.last = t
			return
		case css.CommentToken:
			p.comments = append(p.comments, p.span(t.start, t.end))
			spaced = spaced || t.spaced
		case css.BadStringToken:
			// It took the rest of its line. What that held still ends the statement.
			if kind, found := lostEnd(p.raw(t)); found {
				p.last = token{kind: kind, start: t.end - 1, end: t.end}
				p.brackets = 0
				return
			}
		default:
			t.spaced, spaced = t.spaced || spaced, false
			p.tokens = append(p.tokens, t)
		}
	}
}

func lostEnd(line string) (css.TokenType, bool) {
	switch balance := strings.Count(line, "{") - strings.Count(line, "}"); {
	case balance > 0:
		return css.LeftBraceToken, true
	case balance < 0:
		return css.RightBraceToken, true
	}
	return css.SemicolonToken, strings.ContainsAny(line, ";}")
}

// block reads statements up to a closing brace or the end, which it returns.
func (p *parser) block(depth int) ([]Node, token) {
	var nodes []Node
	for {
		p.spoiled = false
		t := p.next()
		if t.kind == css.CommentToken {
			p.comments = append(p.comments, p.span(t.start, t.end))
			nodes = append(nodes, &Comment{p.span(t.start, t.end)})
			continue
		}
		p.gather(t)
		last := p.last
		if node := p.statement(depth); node != nil {
			nodes = append(nodes, node)
		}
		switch {
		case last.kind == css.ErrorToken, last.kind == css.RightBraceToken && depth > 0:
			return nodes, last
		case last.kind == css.RightBraceToken:
			p.report(last.start, last.end, `this "}" closes nothing`).Helpf(`remove it, or add the "{" that it should close`)
		}
	}
}

func (p *parser) statement(depth int) Node {
	opens := p.last.kind == css.LeftBraceToken
	if len(p.tokens) == 0 {
		if opens {
			p.failAt(p.last, "this block has no selector").Helpf("say what it is about, as in file { … }")
			p.body(depth)
		}
		return nil
	}
	first := p.tokens[0]
	head := p.span(first.start, p.tokens[len(p.tokens)-1].end)
	body := p.span(p.last.start, p.last.end)
	switch {
	case first.kind == css.AtKeywordToken:
		p.i++
		rule := &AtRule{Name: strings.ToLower(p.name(first, 1)), Head: head, Body: body, HasBlock: opens}
		rule.Args = p.values(false)
		p.refuseCommentMarks(rule.Args)
		p.expectEnd()
		if !opens && p.last.kind != css.SemicolonToken {
			p.fail(first.start, head.End, `this at-rule does not end with ";"`).Helpf(`add ";"`)
		}
		spoiled := p.spoiled
		if opens {
			rule.Block, rule.Body.End, _ = p.body(depth)
		}
		if !spoiled {
			return rule
		}
	case opens:
		rule := &Rule{Head: head, Body: body}
		if depth > 0 && p.startsDeclaration() && p.peekAt(2).spaced {
			p.failAt(first, "this declaration runs into the rule after it").Helpf(`end it with ";"`)
		}
		rule.Selectors = p.selectorList(0)
		p.expectEnd()
		spoiled := p.spoiled
		rule.Block, rule.Body.End, rule.Unclosed = p.body(depth)
		if !spoiled {
			return rule
		}
	default:
		whole := head
		if p.last.kind == css.SemicolonToken {
			whole.End = body.End
		} else if n := len(p.comments); n > 0 {
			whole.End = max(whole.End, p.comments[n-1].End)
		}
		if d := p.declaration(depth, whole); !p.spoiled {
			return d
		}
	}
	return nil
}

// body reads the block that p.last opens.
func (p *parser) body(depth int) (nodes []Node, end int, unclosed bool) {
	open := p.last
	if depth == maxDepth {
		p.report(open.start, open.end, fmt.Sprintf("blocks are nested more than %d deep", maxDepth)).Helpf(`look for a missing "}" above`)
		p.cutShort = true
		return nil, open.end, true
	}
	nodes, last := p.block(depth + 1)
	if last.kind == css.ErrorToken {
		at := len(strings.TrimRight(p.text, spaces))
		p.report(open.start, open.end, `this "{" is never closed`).Notef(p.span(at, at), "the file ends here").Helpf(`add the missing "}"`)
	}
	return nodes, last.end, last.kind == css.ErrorToken
}

func isName(t token) bool { return t.kind == css.IdentToken || t.kind == css.CustomPropertyNameToken }

func (p *parser) startsDeclaration() bool {
	return isName(p.peek()) && p.peekAt(1).kind == css.ColonToken
}

func (p *parser) declaration(depth int, whole diag.Span) *Declaration {
	first := p.peek()
	switch {
	case depth == 0:
		p.fail(whole.Start, whole.End, "expected a rule: a selector and a block in braces").Helpf("write it as in tool#Bash { allow: false; }")
		return nil
	case !p.startsDeclaration():
		p.fail(whole.Start, whole.End, "expected a declaration: a property, a colon and a value").Helpf("write it as in allow: false;")
		return nil
	}
	p.i += 2
	d := &Declaration{Name: p.name(first, 0), NameSpan: p.span(first.start, first.end), Span: whole}
	d.Values = p.declaredValues()
	if bang := p.peek(); p.isDelim(bang, '!') {
		d.Important = strings.EqualFold(p.raw(p.peekAt(1)), "important")
		if !d.Important {
			p.failAt(bang, `expected "important" after "!"`).Helpf("write !important, or put the text in quotes")
		}
		p.i += 2
	}
	p.expectEnd()
	return d
}

func (p *parser) declaredValues() []Value {
	values := p.values(true)
	p.refuseCommentMarks(values)
	if len(values) == 0 {
		p.failAt(p.peek(), "the value is missing").Helpf("write one after the colon")
	}
	return values
}

// refuseCommentMarks refuses a word that, after a space, would be a foreign comment.
func (p *parser) refuseCommentMarks(values []Value) {
	for _, v := range values {
		if commentMark(v.Raw) != "" {
			p.fail(0, 0, fmt.Sprintf("unexpected %q", v.Raw)).Helpf("put a value in quotes, or write /* a comment like this */").Span = v.Span
		}
	}
}

// values reads words, strings and commas up to the end or an unmatched ")".
// In a declaration it also stops at "!", and refuses what looks like a second one.
func (p *parser) values(declared bool) []Value {
	var values []Value
	var opened []token
	for ; p.i < len(p.tokens); p.i++ {
		t := p.tokens[p.i]
		if (len(opened) == 0 && (t.kind == css.RightParenthesisToken || t.kind == css.RightBracketToken)) || (declared && p.isDelim(t, '!')) {
			break
		}
		kind := Word
		switch t.kind {
		case css.FunctionToken, css.LeftParenthesisToken, css.LeftBracketToken:
			opened = append(opened, t)
		case css.RightParenthesisToken, css.RightBracketToken:
			opened = opened[:len(opened)-1]
		case css.BadURLToken:
			p.failAt(t, "this url( is malformed").Helpf("write a string in quotes")
		case css.ColonToken:
			if declared && !strings.HasPrefix(p.text[t.end:], "//") {
				p.failAt(t, `unexpected ":" in a value`).Helpf(`end the declaration before it with ";", or put the value in quotes`)
			}
		case css.StringToken:
			kind = String
		case css.CommaToken:
			kind = Comma
		default:
		}
		start, spaced := t.start, p.i == 0 || p.tokens[p.i-1].end != t.start
		if n := len(values) - 1; kind == Word && !spaced && n >= 0 && values[n].Kind == Word {
			start, spaced, values = start-len(values[n].Raw), values[n].Spaced, values[:n]
		}
		values = append(values, Value{Kind: kind, Spaced: spaced, Raw: p.text[start:t.end], Span: p.span(start, t.end)})
	}
	if len(opened) > 0 {
		p.unclosed(opened[0])
	}
	for i := range values {
		p.resolve(&values[i])
	}
	return values
}

// resolve fills in a value's Text.
func (p *parser) resolve(v *Value) {
	if p.spoiled {
		return
	}
	raw := v.Raw
	if v.Kind == String {
		raw = raw[1 : len(raw)-1]
	}
	var ok bool
	if v.Text, ok = unescape(raw, false); !ok {
		p.fail(0, 0, "this backslash does not start a valid escape").
			Helpf(`paths use forward slashes; write \\ for a backslash, and end a hex escape with a space`).Span = v.Span
	}
}

// name returns a token's text, less a sigil of some length, with escapes resolved.
func (p *parser) name(t token, sigil int) string {
	v := Value{Raw: p.text[t.start+sigil : t.end], Span: p.span(t.start, t.end)}
	p.resolve(&v)
	return v.Text
}

func (p *parser) peek() token { return p.peekAt(0) }

func (p *parser) peekAt(n int) token {
	if p.i+n < len(p.tokens) {
		return p.tokens[p.i+n]
	}
	return token{kind: css.ErrorToken, start: p.last.start, end: p.last.end}
}

func (p *parser) isDelim(t token, c byte) bool {
	return t.kind == css.DelimToken && p.text[t.start] == c
}

func (p *parser) failAt(t token, format string, args ...any) *diag.Diagnostic {
	return p.fail(t.start, t.end, fmt.Sprintf(format, args...))
}

func (p *parser) unclosed(open token) {
	p.fail(open.end-1, open.end, fmt.Sprintf("this %q is never closed", p.text[open.end-1:open.end])).
		Notef(p.span(p.peek().start, p.peek().end), "expected it to be closed before this").
		Helpf("close it; a pattern or a value with punctuation goes in quotes")
}

func (p *parser) expectEnd() {
	if t := p.peek(); t.kind != css.ErrorToken {
		p.failAt(t, "unexpected %q", p.raw(t)).Helpf(`remove it, or look for a missing ";" before it`)
	}
}
