package cssparse

import (
	"fmt"
	"strings"
	"unicode"
)

// String returns the selector on one line, in the standard spacing.
func (s Selector) String() string {
	var b strings.Builder
	b.Grow(64)
	s.write(&b)
	return b.String()
}

func (s Selector) write(b *strings.Builder) {
	for i := range s.Compounds {
		c := &s.Compounds[i]
		if i > 0 {
			b.WriteByte(' ')
		}
		if c.Child {
			b.WriteString("> ")
		}
		writeName(b, c.Type)
		if c.Nested {
			b.WriteByte('&')
		}
		for j := range c.Parts {
			c.Parts[j].write(b)
		}
	}
}

// String returns the simple selector on one line, in the standard spacing.
func (p *Part) String() string {
	var b strings.Builder
	p.write(&b)
	return b.String()
}

func (p *Part) write(b *strings.Builder) {
	switch p.Kind {
	case ID:
		b.WriteByte('#')
		writeValues(b, p.Args)
	case Class:
		b.WriteByte('.')
		writeName(b, p.Name)
	case Attribute:
		b.WriteByte('[')
		writeName(b, p.Name)
		b.WriteString(p.Op)
		writeValues(b, p.Args)
		if p.AnyCase {
			b.WriteString(" i")
		}
		b.WriteByte(']')
	case Pseudo:
		b.WriteByte(':')
		writeName(b, p.Name)
		if !p.Called {
			return
		}
		b.WriteByte('(')
		writeValues(b, p.Args)
		for i, s := range p.Selectors {
			if i > 0 {
				b.WriteString(", ")
			}
			s.write(b)
		}
		b.WriteByte(')')
	}
}

// Join returns values as written, with each gap as one space.
func Join(values []Value) string {
	if len(values) == 1 {
		return values[0].Raw
	}
	var b strings.Builder
	for i, v := range values {
		if i > 0 && v.Spaced {
			b.WriteByte(' ')
		}
		b.WriteString(v.Raw)
	}
	return b.String()
}

// writeValues puts a space after each comma and none before it.
func writeValues(b *strings.Builder, values []Value) {
	for i, v := range values {
		if i > 0 && v.Kind != Comma && (v.Spaced || values[i-1].Kind == Comma) {
			b.WriteByte(' ')
		}
		b.WriteString(v.Raw)
		if v.Kind == Word && endsInHexEscape(v.Raw) {
			b.WriteByte(' ')
		}
	}
}

// endsInHexEscape reports whether a space after raw would be read as part of it.
func endsInHexEscape(raw string) bool {
	head := strings.TrimRight(raw, hexDigits)
	digits, slashes := len(raw)-len(head), len(head)-len(strings.TrimRight(head, `\`))
	return digits > 0 && digits <= 6 && slashes%2 == 1
}

// writeName escapes what an identifier cannot hold.
func writeName(b *strings.Builder, name string) {
	for i, r := range name {
		leading := i == 0 || (i == 1 && name[0] == '-')
		switch {
		case r == '_', r == '-' && name != "-", unicode.IsLetter(r), unicode.IsDigit(r) && !leading:
			b.WriteRune(r)
		case r > unicode.MaxASCII && disguise(r, false) == nil:
			b.WriteRune(r)
		case r > ' ' && r < unicode.MaxASCII && !unicode.IsDigit(r):
			b.WriteString(`\` + string(r))
		default:
			fmt.Fprintf(b, `\%x `, r)
		}
	}
}
