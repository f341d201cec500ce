package secret

import (
	"net/netip"
	"strings"
	"testing"
)

func FuzzParseHost(f *testing.F) {
	for _, word := range []string{"*.Example.com:8443", "http://a.test", "[::1]:80", "localhost.a.test", "a.test@localhost"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		h, err := parseHost(word)
		if err != nil {
			return
		}
		address, _ := netip.ParseAddr(h.name)
		mayBeClear := strings.Contains(word, "http://") || address.IsLoopback() || h.name == "localhost"
		if h.name == "" || strings.ContainsAny(h.name, "/@* ") || (h.scheme != "https" && !mayBeClear) {
			t.Errorf("%q is read as %+v", word, h)
		}
	})
}
