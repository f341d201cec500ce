// Package login finds the credentials that people write into URLs in their settings.
package login

import (
	"strings"
	"unicode"
)

// A URL is what follows "://" in a text, up to a blank or a quote.
type URL struct {
	// User is all before the "@", with the password, and Rest all after the host.
	User, Host, Rest string
}

// ReplaceURLs returns a text with each of its URLs as change leaves it.
func ReplaceURLs(text string, change func(*URL)) string {
	parts := strings.Split(text, "://")
	for i := 1; i < len(parts); i++ {
		end := strings.IndexAny(parts[i]+" ", " \t\r\n\"'\x00")
		found := split(parts[i][:end])
		changed := found
		change(&changed)
		if changed == found {
			continue
		}
		if changed.User != "" {
			changed.User += "@"
		}
		parts[i] = changed.User + changed.Host + changed.Rest + parts[i][end:]
	}
	return strings.Join(parts, "://")
}

func split(text string) (u URL) {
	authority, _, _ := strings.Cut(text, "/")
	at := strings.LastIndexByte(authority, '@')
	// What is no port is the start of a password with a slash in it.
	if _, port, _ := strings.Cut(authority, ":"); at < 0 && strings.Trim(port, "0123456789") != "" && text[0] != '[' {
		at = strings.IndexByte(text, '@')
	}
	u.User, text = text[:max(at, 0)], text[at+1:]
	end := strings.IndexAny(text+"/", "/?")
	u.Host, u.Rest = text[:end], text[end:]
	return u
}

// DropLogin takes out a password, a token that stands in the user's place, and a query.
func (u *URL) DropLogin() {
	if !IsName(u.User) {
		u.User = ""
	}
	if before, query, has := strings.Cut(u.Rest, "?"); has {
		// In a list such as GOPROXY, the next URL's scheme follows.
		u.Rest = before + query[strings.IndexAny(query+",", ",|"):]
	}
}

// WithoutLogins returns a text in which no URL has a login.
func WithoutLogins(text string) string { return ReplaceURLs(text, (*URL).DropLogin) }

// IsName reports whether a URL's user is only a name, such as git or ada. A token is longer, or looks random.
func IsName(user string) bool {
	const longest, mostDigits, mostCapitals = 24, 4, 3
	var digits, capitals int
	for _, c := range user {
		if unicode.IsDigit(c) {
			digits++
		} else if unicode.IsUpper(c) {
			capitals++
		}
	}
	isMarked := strings.Contains(user, ":") || strings.HasPrefix(user, "glpat-") || (strings.HasPrefix(user, "gh") && strings.IndexByte(user, '_') == len("ghp"))
	return !isMarked && len(user) <= longest && digits <= mostDigits && capitals <= mostCapitals
}
