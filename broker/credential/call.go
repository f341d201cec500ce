package credential

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Call is all that a credential binds.
type Call struct {
	Tool, Skill, Cwd string
	Argv             []string
	Args             map[string]json.RawMessage
}

// Digest returns the call's SHA-256 in hex. Only the order of the arguments, the
// white space between JSON tokens and the escapes in strings make no difference:
// 1.0 is not 1, since a tool might tell them apart.
func (c Call) Digest() string {
	fields := append([]string{c.Tool, c.Skill, c.Cwd, strconv.Itoa(len(c.Argv))}, c.Argv...)
	for _, name := range slices.Sorted(maps.Keys(c.Args)) {
		fields = append(fields, name, compact(c.Args[name]))
	}
	var data []byte
	for _, field := range fields {
		data = append(binary.BigEndian.AppendUint64(data, uint64(len(field))), field...)
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// compact spells a value in one way, whichever encoder it last passed through.
func compact(value json.RawMessage) string {
	var out bytes.Buffer
	if json.Compact(&out, value) != nil {
		return string(value)
	}
	var text strings.Builder
	for rest := out.String(); ; {
		plain, escape, found := strings.Cut(rest, `\`)
		text.WriteString(plain)
		if !found {
			return text.String()
		}
		spelt, n := respell(escape)
		text.WriteString(spelt)
		rest = escape[n:]
	}
}

// respell reads the valid escape after a backslash, and writes it as RFC 8785 does.
func respell(s string) (spelt string, length int) {
	if s[0] == '/' {
		return "/", 1
	} else if s[0] != 'u' {
		return `\` + s[:1], 1
	}
	unit := func(hex string) rune {
		n, _ := strconv.ParseUint(hex[:4], 16, 16)
		return rune(n)
	}
	r := unit(s[1:])
	if strings.HasPrefix(s[5:], `\u`) {
		if pair := utf16.DecodeRune(r, unit(s[7:])); pair != unicode.ReplacementChar {
			return string(pair), 11
		}
	}
	if i := strings.IndexRune("\"\\\b\f\n\r\t", r); i >= 0 {
		return `\` + `"\bfnrt`[i:i+1], 5
	} else if r < ' ' || utf16.IsSurrogate(r) {
		return fmt.Sprintf(`\u%04x`, r), 5
	}
	return string(r), 5
}
