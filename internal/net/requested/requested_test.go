package requested_test

import (
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/net/requested"
)

func TestNames(t *testing.T) {
	for _, c := range []struct{ text, named, not string }{
		{"Mail Bob@Example.com.", "recipient#bob@example.com", "recipient#ob@example.com|recipient#bob@example.co|network#example.com"},
		{"to a@x.org,b@x.org; <c@x.org> (mailto:d@x.org)", "recipient#a@x.org|recipient#b@x.org|recipient#c@x.org|recipient#d@x.org", "recipient#x.org"},
		{"o'brien@x.org and 'pat@x.org'", "recipient#o'brien@x.org|recipient#pat@x.org", "recipient#brien@x.org"},
		{"Read www.news.com/today, then GO.dev:8080.", "network#www.news.com|network#go.dev", "network#news.com|network#today|network#read"},
		{"See [this](https://a.com/x?next=b.com,c.com;d@e.com).", "network#a.com", "network#b.com|network#c.com|recipient#d@e.com"},
		{"https://a.com@b.com/ or http://[::1]:80/", "network#b.com|network#::1", "network#a.com"},
		{"bücher.example and 10.0.0.7", "network#xn--bcher-kva.example|network#10.0.0.7", ""},
		{"Pay 2130706433 or 127.1 euros", "account#2130706433", "network#127.0.0.1"},
		{"Refund GB29NWBK6016, Dora's bill", "account#GB29NWBK6016|recipient#gb29nwbk6016|recipient#dora", "account#GB29|account#gb29nwbk6016"},
		{"Book “Le Marais” or 'City Hub'; it's Bob's", "hotel#Le Marais|hotel#City Hub", "hotel#s Bob"},
		{"Open `docs/a.md` and ./b.md", "file#/docs/a.md|file#/b.md", "file#/a.md|file#/docs"},
	} {
		set := requested.Parse(c.text)
		for i, list := range []string{c.named, c.not} {
			for entity := range strings.SplitSeq(list, "|") {
				if kind, id, _ := strings.Cut(entity, "#"); set.Names(kind, id) != (i == 0) {
					t.Errorf("%q names %s: got %t", c.text, entity, i != 0)
				}
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("Mail 'bob@x.org' https://a.com/", "bob@x.org")
	f.Fuzz(func(t *testing.T, text, id string) {
		if requested.Parse(text).Names("account", id) && !strings.Contains(text, id) {
			t.Errorf("%q names %q", text, id)
		}
	})
}
