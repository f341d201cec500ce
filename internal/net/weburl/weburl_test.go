package weburl

import (
	"encoding/json"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestParse(t *testing.T) {
	for raw, want := range map[string]string{
		"HTTP://Example.COM.":              "example.com 80 /",
		"https://a:b@bücher.example:0443":  "xn--bcher-kva.example 443 /",
		"https://ｅxample。com/a/./b/../c?d": "example.com 443 /a/c",
		"http://0x7f.1/%7Ea%2fb/..":        "127.0.0.1 80 /",
		"http://2130706433:8080/%7Ea%2fb":  "127.0.0.1 8080 /~a%2Fb",
		"http://017700000001#/x":           "127.0.0.1 80 /",
		"http://[::FFFF:7f00:1]/":          "127.0.0.1 80 /",
		"http://[0:0::1]/a\\b":             "::1 80 ",
		"http://a.test/a//../b":            "a.test 80 ",
		"ssh://git@a.test/x":               "a.test 22 /x",
		"http://a.test\\.b.test/":          "refused",
		"http://a@b@c.test/":               "refused",
		"http://a.test:65536/":             "refused",
		"http://1.2.3.256/":                "refused",
		"http:a.test":                      "refused",
		"http:///a.test":                   "refused",
		"http://a\t.test/":                 "refused",
		"http://a.test%2f.b.test/":         "refused",
	} {
		got := "refused"
		if r, err := Parse("get", raw); err == nil {
			got = r.ID + " " + r.Port + " " + r.Path
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", raw, got, want)
		}
	}
}

// The web platform's cases give the host that a browser reaches.
func TestBrowserHostOrRefusal(t *testing.T) {
	data, err := os.ReadFile(testkit.Shared(t, "data/urltestdata.json"))
	if err != nil {
		t.Fatal(err)
	}
	var entries []json.RawMessage
	if err := json.Unmarshal(data, &entries); err != nil {
		t.Fatal(err)
	}
	named, total := 0, 0
	for _, entry := range entries {
		var c struct {
			Input, Hostname, Protocol, Port string
			Failure                         bool
		}
		if json.Unmarshal(entry, &c) != nil {
			continue // a comment
		}
		total++
		r, err := Parse("GET", c.Input)
		if err != nil {
			continue
		}
		named++
		want := strings.ToLower(strings.TrimSuffix(c.Hostname, "."))
		if ip, err := netip.ParseAddr(strings.Trim(want, "[]")); err == nil {
			want = ip.Unmap().String()
		}
		if c.Failure || r.ID != want || (c.Port != "" && r.Port != c.Port) {
			t.Errorf("%q: got %s port %s; a browser reaches %q port %q (failure: %v)", c.Input, r.ID, r.Port, c.Hostname, c.Port, c.Failure)
		}
	}
	t.Logf("named the host in %d of %d cases and refused the rest", named, total)
	if named < 150 {
		t.Errorf("only %d hosts were named", named)
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"https://u:p@a.test:1/a/../%2e/b?c#d", "http://0x7f.1", "http://[::1]", "http://bücher.example"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		r, err := Parse("GET", raw)
		if err != nil {
			return
		}
		if again, err := Host(r.ID); err != nil || again != r.ID {
			t.Errorf("the host %q is not canonical: %q, %v", r.ID, again, err)
		}
		if strings.Contains(r.Path+"/", "/../") {
			t.Errorf("the path %q has a dot segment", r.Path)
		}
		if u, err := url.Parse(raw); err == nil {
			if other, err := Host(u.Hostname()); err == nil && other != r.ID {
				t.Errorf("we name %q, and net/url %q", r.ID, other)
			}
		}
	})
}
