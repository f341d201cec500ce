package secretsource

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzParse(f *testing.F) {
	f.Add("pass show $HOME/*", "a: b")
	f.Add("$(id) | x", "it's")
	f.Fuzz(func(t *testing.T, line, word string) {
		if argv, err := Parse("command:" + line).Argv(); err == nil && len(argv) == 0 {
			t.Errorf("%q has no program", line)
		}
		// The shell's reader drops NUL, and a return before a line end.
		if !utf8.ValidString(word) || strings.ContainsAny(word, "\x00\r") {
			return
		}
		argv, err := Parse("command: get '" + strings.ReplaceAll(word, "'", `'"'"'`) + "'").Argv()
		if err != nil || !slices.Equal(argv, []string{"get", word}) {
			t.Errorf("the quoted word %q is read as %q: %v", word, argv, err)
		}
	})
}
