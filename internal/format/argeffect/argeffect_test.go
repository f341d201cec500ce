package argeffect

import (
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]Effect{
		"none":                {Verb: "none"},
		" read  file":         {Verb: "read", Type: "file"},
		"use secret optional": {Verb: "use", Type: "secret", Optional: true},
	} {
		if got, err := Parse(text, checker.AccessTo); err != nil || got != want {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "read", "send file", "read network", "read file maybe"} {
		if _, err := Parse(text, checker.AccessTo); err == nil {
			t.Errorf("%q is taken for an effect", text)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("read file optional")
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Parse(text, checker.AccessTo)
		if again, _ := Parse(e.Verb+" "+e.Type, checker.AccessTo); err == nil && (again.Verb != e.Verb || again.Type != e.Type) {
			t.Errorf("%q is read as %+v, and that as %+v", text, e, again)
		}
	})
}
