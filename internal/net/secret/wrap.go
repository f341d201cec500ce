package secret

import (
	"bytes"
	"iter"
)

const (
	// minWrapped is how long a line's last word must be, in the letters of base64,
	// to count as wrapped. Were it any word, a stream would hold back ordinary lines.
	minWrapped = 16
	// maxIndent is how far a wrapped line may be indented, as in YAML or a mail's header.
	maxIndent = 32
	// wrapContext is how much of what a stream has sent it needs to find the same breaks again.
	wrapContext = minWrapped + len(`\r\n`) + maxIndent
)

type span struct{ from, to int }

// wraps returns the line breaks, bare or escaped, that may lie inside base64 or
// hex. The text may end half-way through the last.
func wraps(text []byte) (breaks []span) {
	word := 0
	for i := 0; i < len(text); i++ {
		c := text[i]
		if (c|0x20 >= 'a' && c|0x20 <= 'z') || (c >= '0' && c <= '9') || c == '+' || c == '/' || c == '-' || c == '_' {
			word++
			continue
		}
		if word >= minWrapped {
			if n := breakLength(text[i:]); n > 0 {
				breaks = append(breaks, span{i, i + n})
				i += n - 1
			}
		}
		word = 0
	}
	return breaks
}

func breakLength(text []byte) (n int) {
	for _, spellings := range [][]string{{"\r", `\r`}, {"\n", `\n`}} {
		for _, spelling := range spellings {
			if bytes.HasPrefix(text[n:], []byte(spelling)) {
				n += len(spelling)
				break
			}
		}
	}
	if string(text[n:]) == `\` {
		return len(text)
	} else if n == 0 {
		return 0
	}
	indent := text[n:min(len(text), n+maxIndent)]
	return n + len(indent) - len(bytes.TrimLeft(indent, " \t"))
}

// between yields the parts of a text of some length that lie outside the breaks.
func between(breaks []span, length int) iter.Seq[span] {
	return func(yield func(span) bool) {
		from := 0
		for _, b := range breaks {
			if !yield(span{from, b.from}) {
				return
			}
			from = b.to
		}
		yield(span{from, length})
	}
}

func join(text []byte, breaks []span) []byte {
	joined := make([]byte, 0, len(text))
	for kept := range between(breaks, len(text)) {
		joined = append(joined, text[kept.from:kept.to]...)
	}
	return joined
}

// unjoin turns a place in the joined text into one in the original.
func unjoin(at int, breaks []span) int {
	for _, b := range breaks {
		if b.from <= at {
			at += b.to - b.from
		}
	}
	return at
}
