package mcpproxy

import (
	"net/url"
	"strings"
	"testing"
)

// FuzzParseURI checks that an accepted address has no segment that a server's parser would remove.
func FuzzParseURI(f *testing.F) {
	for _, seed := range []string{"note://n/a", "note://n/a/%2e./b", "file:///a/./b?c", "urn:a:b", "x://h/a/.\t./b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, ok := parseURI(text)
		if u, err := url.Parse(text); ok && err == nil && (strings.Contains(u.Path+"/", "/../") || strings.Contains(u.Path+"/", "/./")) {
			t.Errorf("%q was accepted", text)
		}
	})
}
