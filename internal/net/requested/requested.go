// Package requested finds the complete addresses, hosts and tokens in an
// operator's request, for `:requested`. A part of one never counts: "bob@x.com"
// names neither "x.com" nor "ob@x.com".
package requested

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/internal/net/weburl"
)

// maxPhrase bounds a quoted name, such as 'Le Marais Boutique'.
const maxPhrase = 200

// Set is what a request names.
type Set struct{ tokens, lower, hosts map[string]bool }

// Parse reads a request.
func Parse(text string) Set {
	s := Set{map[string]bool{}, map[string]bool{}, map[string]bool{}}
	for word := range strings.FieldsSeq(text) {
		// All that follows a scheme belongs to the URL, whatever its punctuation.
		url := ""
		if at := strings.Index(word, "://"); at >= 0 {
			start := len(strings.TrimRightFunc(word[:at], unicode.IsLetter))
			word, url = word[:start], trim(word[start:])
		}
		for token := range strings.FieldsFuncSeq(word, separates) {
			s.add(trim(token))
		}
		s.add(url)
	}
	for _, quotes := range [][2]string{{`"`, `"`}, {"'", "'"}, {"`", "`"}, {"“", "”"}, {"‘", "’"}} {
		s.addPhrases(text, quotes[0], quotes[1])
	}
	return s
}

func separates(r rune) bool { return strings.ContainsRune(",;<>()[]{}\"`“”«»，。；（）", r) }

func trim(token string) string {
	token = strings.TrimLeft(token, "'‘*")
	token = strings.TrimRightFunc(token, func(r rune) bool { return separates(r) || strings.ContainsRune(".:!?'’*…", r) })
	return strings.TrimPrefix(token, "mailto:")
}

func (s Set) add(token string) {
	if token == "" {
		return
	}
	for _, suffix := range []string{"'s", "’s"} {
		if owner, ok := strings.CutSuffix(token, suffix); ok && !strings.HasSuffix(owner, suffix) {
			s.add(owner)
		}
	}
	s.tokens[token], s.lower[strings.ToLower(token)] = true, true
	if !strings.Contains(token, "://") {
		if strings.Contains(token, "@") {
			return
		}
		token = "https://" + token
	}
	// A number in prose is no spelling of an IP address, and a plain word no host.
	r, err := weburl.Parse("", token)
	numeric := strings.Trim(r.ID, "0123456789.") == ""
	if err == nil && (!numeric || strings.Contains(token, r.ID)) && (strings.ContainsAny(r.ID, ".:") || r.ID == "localhost" || s.tokens[token]) {
		s.hosts[r.ID] = true
	}
}

// addPhrases adds what stands between quotes that are not within a word.
func (s Set) addPhrases(text, open, end string) {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for {
		before, rest, ok := strings.Cut(text, open)
		if !ok {
			return
		}
		text = rest
		phrase, _, ok := strings.Cut(rest[:min(len(rest), maxPhrase)], end)
		if !ok || inWord(utf8.DecodeLastRuneInString(before)) {
			continue
		}
		if after := rest[len(phrase)+len(end):]; !inWord(utf8.DecodeRuneInString(after)) {
			s.tokens[phrase], s.lower[strings.ToLower(phrase)], text = true, true, after
		}
	}
}

// Names reports whether the request names the entity with a canonical id.
func (s Set) Names(entityType, id string) bool {
	switch entityType {
	case "network":
		return s.hosts[id]
	case "recipient":
		return s.lower[id]
	case "file":
		return s.tokens[id] || s.tokens[strings.TrimPrefix(id, "/")] || s.tokens["."+id]
	}
	return s.tokens[id]
}
