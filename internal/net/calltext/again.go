package calltext

import (
	"slices"
	"strings"
)

// A value may be known for a secret only by the flag before it. But it can come again
// without that: as the file or the host that a program was thought to be given.

// maxHidden is how many values of one call are looked for again.
const maxHidden = 32

// maskFound masks what looks like a secret.
func (c *Cleaner) maskFound(text string, spans []span) string {
	for _, s := range spans {
		// An agent must not be able to keep a path or a host out of a record by calling it a token.
		if value := text[s.from:s.to]; looksRandom(value) && !isFileName(value) && !strings.Contains(value, "/") {
			c.remember(value)
		}
	}
	return replace(text, spans)
}

func (c *Cleaner) remember(value string) {
	value = lowerASCII(value)
	if value != "" && len(c.hidden) < maxHidden && !slices.Contains(c.hidden, value) {
		c.hidden = append(c.hidden, value)
	}
}

// maskHidden masks the values that have been masked before, in any case, since a host's id is in lower case.
func (c *Cleaner) maskHidden(line string) string {
	for _, value := range c.hidden {
		var spans []span
		lower := lowerASCII(line)
		for at := strings.Index(lower, value); at >= 0; {
			end := at + len(value)
			spans = append(spans, span{at, end})
			at = strings.Index(lower[end:], value)
			if at >= 0 {
				at += end
			}
		}
		line = replace(line, spans)
	}
	return line
}

// lowerASCII keeps every byte in its place.
func lowerASCII(text string) string {
	lower := []byte(text)
	for i, c := range lower {
		if isUpper(c) {
			lower[i] += 'a' - 'A'
		}
	}
	return string(lower)
}
