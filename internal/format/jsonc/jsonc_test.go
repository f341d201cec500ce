package jsonc

import (
	"encoding/json"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/format/strictjson"
)

func FuzzParse(f *testing.F) {
	f.Add(`{"a": [1, "//", {"b": null},], /* c */}`)
	f.Add(`{"url": "https://a.test"}`)
	f.Add(`{"a": 1, "\u0061": 2}`)
	f.Fuzz(func(t *testing.T, text string) {
		root, err := Parse(text)
		if err != nil {
			return
		}
		// `hook install` writes a user's file back from this.
		if got := string(root.Pack()); got != text {
			t.Errorf("%q is written back as %q", text, got)
		}
		if plain := Plain(&root); !json.Valid(plain) || strictjson.Check(plain) != nil {
			t.Errorf("%q is read as %s", text, plain)
		}
		if again, err := Parse(text + "\n// the end"); err != nil || string(Plain(&again)) != string(Plain(&root)) {
			t.Errorf("a last comment changes %q: %v", text, err)
		}
	})
}
