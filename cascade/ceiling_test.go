package cascade_test

import (
	"path/filepath"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// under compiles the project in a folder beneath some ceilings.
func under(t *testing.T, root string, ceilings ...string) *project.Project {
	t.Helper()
	p, diags, err := project.Read(project.Options{Dir: root})
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, text := range ceilings {
		paths = append(paths, filepath.Join(testkit.Tree(t, map[string]string{"ceiling.umw": text}), "ceiling.umw"))
	}
	diags = append(diags, p.Sheet.AddCeilings(paths, root)...)
	if !diags.HasErrors() {
		diags, err = p.Compile()
	}
	if err != nil || diags.HasErrors() {
		t.Fatal(err, diags[0].Span, diags[0].Message)
	}
	return p
}

func TestACeilingOnlyNarrowsAndAgreesWithTheReference(t *testing.T) {
	forEachSeed(t, func(t *trial) (narrowed int) {
		alone := t.build(t.world, t.policy.String())
		first, second := t.Policy(2+t.IntN(8)).String(), t.Policy(2+t.IntN(8)).String()
		both, each := under(t.T, t.root, first, second), []*project.Project{under(t.T, t.root, first), under(t.T, t.root, second)}
		ref := reference(both)
		for _, req := range t.requests(100) {
			got, before := both.Table.Check(req).Verdict, alone.Table.Check(req).Verdict
			want, err := ref.Explain(req)
			if err != nil {
				t.Fatal(err)
			}
			// No rule of one sheet lifts one of another.
			lowest := min(before, each[0].Table.Check(req).Verdict, each[1].Table.Check(req).Verdict)
			if got != want.Verdict || got != lowest {
				t.Fatalf("%s\ntable %v, reference %v, the lowest apart %v\n%s\n%s", show(req), got, want.Verdict, lowest, first, second)
			}
			if got < before {
				narrowed++
			}
		}
		return narrowed
	})
}

func TestAWorldCannotMoveAFileFromUnderACeiling(t *testing.T) {
	const ceiling = `file:glob("/.home/private/"), file#/ci/deploy.sh { visible: false; } file:glob("/.home/private/notes/") { visible: true; }`
	const all = `projections: [{type: file, root: "."}]`
	for _, tc := range []struct{ name, world, hidden, shown string }{
		{"the usual mount", `projections: [{type: file, root: "~", at: /.home}]`, "/.home/private/a", "/.home/private/notes/a"},
		{"another name", `projections: [{type: file, root: "~", at: /h}]`, "/h/private/a", "/h/private/notes/a"},
		{"the exception's name", `projections: [{type: file, root: "~/private", at: /.home/private/notes}]`, "/.home/private/notes/a", "/.home/private/notes/notes/a"},
		{"one file", `projections: [{type: file, root: "~/private/a", at: /a}, {type: file, root: "~/b", at: /b}]`, "/a/x", "/b/x"},
		{"a folder above", `projections: [{type: file, root: "../..", at: /up}]`, "/up/home/private/a", "/up/home/other"},
		{"a root above", "root: ..\n" + all, "/private/a", "/repo/private/a"},
		{"the repository from above", "root: ..\n" + all, "/repo/ci/deploy.sh", "/ci/deploy.sh"},
		{"a root inside", "root: ci\n" + all, "/deploy.sh", "/ci/deploy.sh"},
		{"a root in the hidden folder", "root: ../private\n" + all, "/a", "/notes/a"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			home := filepath.Join(testkit.Tree(t, map[string]string{
				"home/repo/umwelt.world.yml": tc.world, "home/repo/umwelt.umw": "file { visible: true !important; }",
				"home/repo/ci/deploy.sh": "", "home/private/a/x": "", "home/b/x": "",
			}), "home")
			t.Setenv("HOME", home)
			p := under(t, filepath.Join(home, "repo"), ceiling)
			for id, want := range map[string]checker.Verdict{tc.hidden: checker.Deny, tc.shown: checker.Allow} {
				req := &checker.Request{Access: checker.Read, Type: "file", ID: id}
				explained, err := reference(p).Explain(req)
				if got := p.Table.Check(req); err != nil || got.Verdict != want || explained.Verdict != want || got.Cause == checker.Absent {
					t.Errorf("%s: table %+v, reference %+v, %v; want %v", id, got, explained, err, want)
				}
			}
		})
	}
}
