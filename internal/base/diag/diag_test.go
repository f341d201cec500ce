package diag_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

func TestSuggest(t *testing.T) {
	candidates := []string{"visible", "editable", "false", "Bash", "b", "dash"}
	for word, want := range map[string]string{
		"editible": "editable", "flase": "false", "bash": "Bash", "VISIBLE": "visible", "cash": "Bash", "allow": "", "a": "", "": "",
	} {
		if got, found := diag.Suggest(word, candidates); got != want || found != (want != "") {
			t.Errorf("Suggest(%q) = %q, %t; want %q", word, got, found, want)
		}
	}
}

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		`é "a" \`: `é "a" \`, "\x1b[2J\r\n": `\x1b[2J\r\n`, "a\u202eb\u200b\u009b": `a\u202eb\u200b\u009b`, "\xff": `\xff`,
	} {
		if got := diag.Printable(text); got != want {
			t.Errorf("Printable(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestRender(t *testing.T) {
	source := &diag.Source{Name: "a.umw", Text: "one\r\n\t日本 \x1btwo\r\n" + strings.Repeat("é", 100) + "X" + strings.Repeat("y", 200)}
	var list diag.List
	list.Errorf(source.At(3, 101, 1), "long")
	list.Warnf("some-id", source.At(2, 6, 50), "sec\nond").Notef(source.At(1, 1, 3), "first").Helpf("mend it")
	list.Errorf(diag.Span{}, "nowhere")
	list.Errorf(diag.Span{}, "nowhere")
	var out strings.Builder
	diag.Render(&out, list, diag.RenderOptions{Path: func(name string) string { return "../" + name }})
	want := `error: nowhere
../a.umw:2:6: warning: sec\nond [some-id]
  2 |     日本 \x1btwo
    |              ^^^
../a.umw:1:1: note: first
  1 | one
    | ^^^
  help: mend it
../a.umw:3:101: error: long
  3 | ...` + strings.Repeat("é", 35) + "X" + strings.Repeat("y", 89) + `...
    | ` + strings.Repeat(" ", 38) + "^\n"
	if diff := cmp.Diff(want, out.String()); diff != "" {
		t.Error(diff)
	}
	out.Reset()
	if diag.Render(&out, list[2:], diag.RenderOptions{Color: true}); out.String() != "\x1b[1;31merror:\x1b[0m nowhere\n" {
		t.Errorf("got %q", out.String())
	}
}
