package glob

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/google/go-cmp/cmp"
)

func TestLang(t *testing.T) {
	for _, c := range []struct{ kind, pattern, yes, no string }{
		{"file", "*.py", "/a.py /x/y/.b.py", "/a.pyc /a.py/b"},
		{"file", "/src/", "/src/a /src/a/b", "/src /srcs/a /x/src/a"},
		{"file", "./a", "/a", "/x/a"},
		{"file", "src/gen/", "/src/gen/a", "/x/src/gen/a"},
		{"file", "**/gen/", "/gen/a /x/gen/y/z", "/gen /xgen/a"},
		{"file", "src/**.py", "/src/a.py /src/a/b.py", "/a.py"},
		{"file", "/", "/a /a/b", ""},
		{"file", "?.{c,h{,pp}}", "/é.c /x/a.hpp /a.h", "/ab.c /a.cpp"},
		{"file", "/a[!b]c", "/aéc", "/abc /a/c"},
		{"file", "/" + Escape("app/[id]/{x}*"), "/app/[id]/{x}*", "/app/i/x"},
		{"network", "*.Example.com", "a.example.com a.b.example.com", "example.com notexample.com"},
		{"exec", "*", "git ./x/y", ""},
		{"exec", "git*", "git gitk", "./git"},
	} {
		l, err := Lang(c.kind, c.pattern)
		if err != nil {
			t.Fatalf("%s: %v", c.pattern, err)
		}
		for want, ids := range map[bool]string{true: c.yes, false: c.no} {
			for id := range strings.FieldsSeq(ids) {
				if l.Matches(id) != want {
					t.Errorf("%s on %s: want %v", c.pattern, id, want)
				}
			}
		}
	}
}

func TestErrors(t *testing.T) {
	for pattern, want := range map[string]string{
		"gen/": "**/gen/", "": "empty", "a/../b": "no file", "a//b": "no file", "[a": "never closed", "{a": "never closed",
		"a}": "closes nothing", "[z-a]": "backwards", `src\main`: "backslash", "~/.ssh/": "projection", "!a": "negate",
		"[[:alpha:]]": "named classes", strings.Repeat("{a,b}", 11): "more than", strings.Repeat("a", 5000): "longer",
		"*a" + strings.Repeat("?", 30): "too complex",
	} {
		if _, err := Lang("file", pattern); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", pattern, err, want)
		}
	}
}

func TestExpand(t *testing.T) {
	got, err := Expand(`a{b,c{d,e}}[{]\{`)
	if diff := cmp.Diff([]string{`ab[{]\{`, `acd[{]\{`, `ace[{]\{`}, got); err != nil || diff != "" {
		t.Error(err, diff)
	}
}

func TestAgreesWithDoublestar(t *testing.T) {
	r := rand.New(rand.NewPCG(5, 6))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	matched := 0
	for range 1500 {
		var segments []string
		for range r.IntN(3) {
			segments = append(segments, pick("**", "*", "a", "a*", "?", "{a,é}", "[a-c]b"))
		}
		// For doublestar a last "**" also matches the folder itself.
		pattern := strings.Join(append(segments, pick("*", "a*", "*.b", "?", "[!a]", "*a*", "{a,ab}", "a")), "/")
		l, err := Lang("file", "/"+pattern)
		if err != nil {
			t.Fatal(err)
		}
		for range 30 {
			var names []string
			for range 1 + r.IntN(3) {
				names = append(names, pick("a", "ab", "é", ".b", "a.b", "b"))
			}
			path := strings.Join(names, "/")
			want, _ := doublestar.Match(pattern, path)
			if l.Matches("/"+path) != want {
				t.Fatalf("%s on %s: doublestar says %v", pattern, path, want)
			}
			if want {
				matched++
			}
		}
	}
	if matched < 1000 {
		t.Errorf("only %d matches were compared", matched)
	}
}

func TestWildcard(t *testing.T) {
	l, err := Wildcard(`push * --force\**`)
	if err != nil || !l.Matches("push a/b c --force*x") || l.Matches("push a --force") {
		t.Errorf("wrong language, or %v", err)
	}
}

func FuzzLang(f *testing.F) {
	f.Add("src/**/*.{go,[a-c]?}")
	f.Fuzz(func(t *testing.T, s string) {
		if l, err := Lang("file", s); err == nil {
			if id, ok := l.Witness(IDs("file")); ok && !l.Matches(id) {
				t.Errorf("%q does not match its own witness %q", s, id)
			}
		}
		if l, err := Lang("tool", Escape(s)); err == nil && !l.Matches(s) {
			t.Errorf("escaped, %q does not match itself", s)
		}
	})
}
