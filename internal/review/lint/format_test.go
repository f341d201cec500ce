package lint_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestTextStaysText(t *testing.T) {
	const odd = "\x1b[31m\n::error::x %0A \"q\" [a](1) {0} ##[group] \u202e"
	source := &diag.Source{Name: "a b,c:\n#.umw", Text: "é " + odd}
	var diags diag.List
	diags.Warnf("no-effect", source.At(1, 3, 1), "%s", odd).Notef(source.At(1, 1, 2), "%s", odd).Helpf("%s", odd)
	var report lint.Report
	for range 2 {
		report.Add(diags, func(name string) string { return name })
	}
	var text, github, sarif, plain strings.Builder
	report.WriteText(&text, false)
	for _, err := range []error{report.WriteGitHub(&github), report.WriteSARIF(&sarif), report.WriteJSON(&plain)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, out := range []string{text.String(), github.String(), sarif.String(), plain.String()} {
		if strings.ContainsAny(out, "\x1b\u202e") || strings.Contains(out, "\n::") {
			t.Errorf("a terminal or a runner would obey this:\n%q", out)
		}
	}

	const shown = `\x1b[31m\n::error::x %250A "q" [a](1) {0} ## [group] \u202e`
	want := `::warning file=a b%2Cc%3A\n#.umw,line=1,endLine=1,col=3,endColumn=3,title=umwelt no-effect::` +
		shown + `%0Anote: a b,c:\n#.umw:1: ` + shown + "%0Ahelp: " + shown + "%0Asee: docs/lint.md#no-effect\n"
	if diff := cmp.Diff(want, github.String()); diff != "" {
		t.Error(diff)
	}

	var log struct {
		Version string
		Runs    []struct {
			Tool struct {
				Driver struct{ Rules []struct{ ID string } }
			}
			Results []struct {
				RuleID, Level string
				RuleIndex     int
				Message       struct{ Text string }
				Locations     []struct {
					PhysicalLocation struct {
						ArtifactLocation struct{ URI string }
						Region           map[string]int
					}
				}
			}
		}
	}
	if err := json.Unmarshal([]byte(sarif.String()), &log); err != nil || log.Version != "2.1.0" || len(log.Runs[0].Results) != 1 {
		t.Fatalf("%v:\n%s", err, &sarif)
	}
	result := log.Runs[0].Results[0]
	at := result.Locations[0].PhysicalLocation
	if log.Runs[0].Tool.Driver.Rules[result.RuleIndex].ID != "no-effect" || result.Level != "warning" || !strings.Contains(result.Message.Text, `\[a\](1) {{0}}`) ||
		at.ArtifactLocation.URI != "./a%20b,c:%0A%23.umw" || at.Region["startColumn"] != 3 || at.Region["endColumn"] != 4 {
		t.Errorf("got %+v", result)
	}
}

func TestEveryWarningHasASection(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testkit.Repo(), lint.Page))
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range lint.Kinds() {
		if !strings.Contains(string(page), "\n### "+k.ID+"\n") {
			t.Errorf("%s has no section on %s", lint.Page, k.ID)
		}
	}
}

func FuzzComments(f *testing.F) {
	f.Add("tools: [a] # umwelt-ignore: undescribed-tool", "/* umwelt-ignore: a, b */ tool { /* umwelt-ignore")
	f.Add("- 'a''#' <!-- umwelt-ignore:\n\n  b: \"\\", "@layer a {\n/* umwelt-ignore: no-effect */\n}")
	f.Fuzz(func(t *testing.T, world, policy string) {
		var report lint.Report
		report.Add(load(t, files{"umwelt.world.yml": world, "umwelt.umw": policy}), func(name string) string { return name })
		var out strings.Builder
		if err := report.WriteSARIF(&out); err != nil || !json.Valid([]byte(out.String())) {
			t.Fatalf("%v: %s", err, &out)
		}
	})
}
