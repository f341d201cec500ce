package cssparse

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	hexDigits = "0123456789abcdefABCDEF"
	spaces    = " \t\r\n\f"
)

// unescape resolves CSS escapes. It reports false for one that looks like a
// Windows path, since CSS would read "src\gen" as "srcgen" and "src\a.py" with
// a line break in it.
func unescape(raw string, keepWildcards bool) (string, bool) {
	if !strings.Contains(raw, `\`) {
		return raw, true
	}
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(raw, `\`)
		b.WriteString(before)
		if !found {
			return b.String(), true
		}
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case rest == "":
			return raw, false
		case strings.ContainsRune(hexDigits, r):
			r, size = hexEscape(rest)
			if size == 0 {
				return raw, false
			}
			b.WriteRune(r)
		case unicode.IsLetter(r):
			return raw, false
		case strings.HasPrefix(rest, "\r\n"):
			size = 2
		case r == '\n' || r == '\r' || r == '\f':
		case keepWildcards && strings.ContainsRune("*?[]{},", r):
			b.WriteString(`\` + rest[:size])
		default:
			b.WriteString(rest[:size])
		}
		raw = rest[size:]
	}
}

// hexEscape reads the digits after a backslash. A size of zero refuses them.
func hexEscape(s string) (r rune, size int) {
	const longest = 6
	for size < min(len(s), longest) && strings.IndexByte(hexDigits, s[size]) >= 0 {
		size++
	}
	code, err := strconv.ParseInt(s[:size], 16, 32)
	r = rune(code)
	if err != nil || r == 0 || !utf8.ValidRune(r) {
		return 0, 0
	}
	next, _ := utf8.DecodeRuneInString(s[size:])
	switch {
	case strings.HasPrefix(s[size:], "\r\n"):
		return r, size + 2
	case strings.ContainsRune(spaces, next):
		return r, size + 1
	case size < longest && (unicode.IsControl(r) || unicode.IsLetter(next)):
		return 0, 0
	}
	return r, size
}

// Quote returns text as a string in the policy's syntax.
func Quote(text string) string {
	var b strings.Builder
	b.WriteByte('"')
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			b.WriteString(`\` + string(r))
		case unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r):
			fmt.Fprintf(&b, `\%x `, r)
		default:
			b.WriteRune(r)
		}
	}
	b.WriteByte('"')
	return b.String()
}
