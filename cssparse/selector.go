package cssparse

import (
	"strings"

	"github.com/tdewolff/parse/v2/css"
)

const quoteID = `an id with such characters goes in quotes, as in file[id="/app/(a)/[b].ts"]`

// selectorList reads up to the end or a ")". Depth counts the parentheses around it.
func (p *parser) selectorList(depth int) []Selector {
	var list []Selector
	for !p.spoiled {
		list = append(list, p.selector(depth))
		if p.peek().kind != css.CommaToken {
			break
		}
		p.i++
	}
	return list
}

func endsSelector(t token) bool {
	return t.kind == css.ErrorToken || t.kind == css.CommaToken || t.kind == css.RightParenthesisToken
}

func (p *parser) selector(depth int) Selector {
	var s Selector
	start := p.peek().start
	for !p.spoiled {
		child := p.isDelim(p.peek(), '>')
		if child {
			p.i++
		}
		if t := p.peek(); endsSelector(t) {
			if child || len(s.Compounds) == 0 {
				p.failAt(t, "expected a selector here").Helpf(`add one, or remove the "," or ">" before it`)
			}
			break
		}
		c := p.compound(depth)
		c.Child = child
		s.Compounds = append(s.Compounds, c)
	}
	if !p.spoiled {
		s.Span = p.span(start, p.tokens[p.i-1].end)
	}
	return s
}

func (p *parser) compound(depth int) Compound {
	var c Compound
	from, first := p.i, p.peek()
	if first.kind == css.IdentToken {
		c.Type = p.name(first, 0)
		p.i++
	}
	for !p.spoiled {
		t := p.peek()
		if p.i > from && (t.spaced || endsSelector(t) || p.isDelim(t, '>')) {
			c.Span = p.span(first.start, p.tokens[p.i-1].end)
			break
		}
		var part Part
		switch {
		case p.isDelim(t, '&') && !c.Nested:
			c.Nested = true
			p.i++
			continue
		case t.kind == css.HashToken || p.isDelim(t, '#'):
			part = p.id()
		case p.isDelim(t, '.'):
			part = p.class()
		case t.kind == css.LeftBracketToken:
			part = p.attribute()
		case t.kind == css.ColonToken:
			part = p.pseudo(depth)
		default:
			p.unexpected(t)
		}
		if !p.spoiled {
			part.Span = p.span(t.start, p.tokens[p.i-1].end)
			c.Parts = append(c.Parts, part)
		}
	}
	return c
}

func (p *parser) unexpected(t token) {
	d := p.failAt(t, "unexpected %q in a selector", p.raw(t))
	switch {
	case p.isDelim(t, '*'):
		d.Helpf(`name a type, such as file or tool; a pattern is written file:glob("*.py")`)
	case p.isDelim(t, '+'), p.isDelim(t, '~'):
		d.Helpf(`the only combinators are a space and ">"`)
	case t.kind == css.FunctionToken:
		d.Helpf(`a pseudo-class follows a type and a colon, as in file:glob("*.py") or exec#git:command(push)`)
	default:
		d.Helpf("%s", quoteID)
	}
}

func (p *parser) continuesID(t token) bool {
	switch t.kind {
	case css.IdentToken, css.CustomPropertyNameToken, css.AtKeywordToken, css.NumberToken,
		css.DimensionToken, css.PercentageToken, css.UnicodeRangeToken:
		return true
	case css.DelimToken:
		return strings.IndexByte("./-+@~%$=*?", p.text[t.start]) >= 0
	default:
		return false
	}
}

// id joins the many tokens that the lexer makes of a path, a host or an address.
func (p *parser) id() Part {
	first := p.peek()
	end := first.end
	for p.i++; p.peek().start == end && p.continuesID(p.peek()); p.i++ {
		end = p.peek().end
	}
	v := Value{Raw: p.text[first.start+1 : end], Span: p.span(first.start, end)}
	switch next := p.peek(); {
	case hasWildcard(v.Raw):
		p.fail(first.start, end, "an id is literal, so it cannot hold a wildcard").Helpf("for a pattern, write :glob(%s)", Quote(v.Raw))
	case next.start == end && (next.kind == css.FunctionToken || next.kind == css.LeftParenthesisToken):
		p.fail(next.end-1, next.end, `unexpected "(" in an id`).Helpf("%s; a command is written exec#git:command(push)", quoteID)
	case v.Raw == "":
		p.failAt(first, `expected an id after "#"`).Helpf(`write it with no space, as in tool#Edit, or in quotes, as in tool[id="my tool"]`)
	}
	p.resolve(&v)
	return Part{Kind: ID, Name: v.Text, Args: []Value{v}}
}

func hasWildcard(raw string) bool {
	for i := 0; i < len(raw); i++ {
		switch raw[i] {
		case '\\':
			i++
		case '*', '?':
			return true
		}
	}
	return false
}

func (p *parser) class() Part {
	dot, name := p.peek(), p.peekAt(1)
	if !isName(name) || name.start != dot.end {
		p.failAt(dot, `expected a class after "."`).Helpf("write it with no space, as in tool.risky")
		return Part{}
	}
	p.i += 2
	return Part{Kind: Class, Name: p.name(name, 0)}
}

func (p *parser) attribute() Part {
	open, name := p.peek(), p.peekAt(1)
	if !isName(name) {
		p.failAt(name, `expected an attribute's name after "["`).Helpf(`write it as in [path^="src/"]; %s`, quoteID)
		return Part{}
	}
	p.i += 2
	part := Part{Kind: Attribute, Name: p.name(name, 0)}
	switch op := p.peek(); p.raw(op) {
	case "=", "^=", "$=", "*=", "~=":
		part.Op = p.raw(op)
		p.i++
		part.Args = []Value{p.attributeValue()}
		if flag := p.peek(); flag.kind == css.IdentToken && strings.EqualFold(p.raw(flag), "i") {
			part.AnyCase = true
			p.i++
		}
	case "<", ">":
		part.Op = p.raw(op)
		p.i++
		// The lexer knows no "<=", and makes two tokens of it.
		if equals := p.peek(); p.isDelim(equals, '=') && equals.start == op.end {
			part.Op += "="
			p.i++
		}
		part.Args = []Value{p.attributeValue()}
	}
	switch t := p.peek(); {
	case t.kind == css.RightBracketToken:
		p.i++
	case t.kind == css.ErrorToken:
		p.unclosed(open)
	case part.Op == "":
		p.failAt(t, `expected an operator or "]"`).Helpf("the operators are =, ^=, $=, *=, ~=, <, <=, > and >=; for the opposite, use :not()")
	case part.Args[0].Kind == Word:
		p.failAt(t, "unexpected %q in an attribute's value", p.raw(t)).Helpf("put the value in quotes")
	default:
		p.failAt(t, `expected "]" after the value`).Helpf("an attribute selector takes one value, which the flag i may follow")
	}
	return part
}

func (p *parser) attributeValue() Value {
	t := p.peek()
	v := Value{Raw: p.raw(t), Span: p.span(t.start, t.end)}
	switch {
	case t.kind == css.StringToken:
		v.Kind = String
	case !isName(t) && t.kind != css.NumberToken:
		p.failAt(t, "expected the attribute's value").Helpf("put the value in quotes")
	}
	p.i++
	p.resolve(&v)
	return v
}

func (p *parser) pseudo(depth int) Part {
	colon, name := p.peek(), p.peekAt(1)
	if name.start != colon.end || (name.kind != css.IdentToken && name.kind != css.FunctionToken) {
		d := p.failAt(colon, `expected a pseudo-class after ":"`).Helpf(`write it with no space, as in file:glob("*.py"); %s`, quoteID)
		if name.kind == css.NumberToken || p.isDelim(name, '/') {
			d.Helpf(`a host stands alone, as in network#example.com[scheme="https"][port="8080"]; %s`, quoteID)
		}
		return Part{}
	}
	p.i += 2
	part := Part{Kind: Pseudo, Called: name.kind == css.FunctionToken}
	part.Name = strings.ToLower(strings.TrimSuffix(p.name(name, 0), "("))
	switch {
	case !part.Called:
		return part
	case depth == maxDepth:
		p.failAt(name, "parentheses are nested more than %d deep", maxDepth).Helpf("flatten the selector")
	case part.Name == "is" || part.Name == "not":
		part.Selectors = p.selectorList(depth + 1)
	default:
		part.Args = p.values(false)
	}
	if p.peek().kind != css.RightParenthesisToken {
		p.unclosed(name)
	}
	p.i++
	return part
}
