package gitignore

import (
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// The languages in the table and the quick test of a walk are built apart, and must agree.
func FuzzParse(f *testing.F) {
	f.Add("*.log\n!keep.log\n", "a", "keep.log")
	f.Add("/a/**/[!b-d]?\r\nbuild/ \n\\#x", "a", "ef")
	f.Add("*\n!*/\n![[:digit:]]*", "build", "1")
	f.Fuzz(func(t *testing.T, text, folder, name string) {
		isName := func(s string) bool { return s != "" && s != "." && s != ".." && !strings.ContainsAny(s, "/\x00") }
		if len(text) > 200 || !isName(folder) || !isName(name) {
			return
		}
		var diags diag.List
		files := Stack{new(Parser).Parse("", &diag.Source{Text: text}, &diags)}
		lines := Lines(files, &diags)
		want := files.Ignores("", folder, true) || files.Ignores("/"+folder, name, false)
		got := slices.ContainsFunc(lines, func(l Line) bool { return l.Paths.Matches("/" + folder + "/" + name) })
		if got != want && !diags.HasErrors() {
			t.Errorf("%q with %q in %q: the table says %v, and the walk %v", text, name, folder, got, want)
		}
	})
}
