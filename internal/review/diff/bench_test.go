package diff

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// large returns a project of 1,000 rules and a .gitignore of 200 lines.
func large() map[string]string {
	var policy, ignore strings.Builder
	policy.WriteString("tool { allow: true; }\nfile:glob(\"*.pem\") { visible: false; }\nfile:glob(\"*.lock\") { editable: false; }\nexec { allow: true; }\n")
	for i := range 83 {
		for _, rule := range []string{
			`file:glob("/pkg%d/") { editable: true; }`,
			`file:glob("/pkg%d/gen/") { editable: false; }`,
			`file:glob("/pkg%d/gen/*.md") { editable: true; }`,
			`mode#review file:glob("/pkg%d/**/*.go") { editable: false; }`,
			`principal#ana file[path^="docs/d%d/"] { editable: ask; }`,
			`file:glob("/pkg%d/**/secret*") { visible: false; }`,
			`mode#build file:glob("/out/o%d/") { editable: true; }`,
			`file#/conf/c%d.toml { visible: false; }`,
			`exec#git:command(sub%d) { allow: ask; }`,
			`exec#git:command(do%d):flag(--force%[1]d) { allow: false; }`,
			`exec:args("*--bad%d *") { allow: false; }`,
			`network#h%d.a.test[method=GET][path^="/api/%[1]d/"] { allow: true; }`,
		} {
			fmt.Fprintf(&policy, rule+"\n", i)
		}
	}
	for i := range 40 {
		fmt.Fprintf(&ignore, "*.x%d\nbuild%[1]d/\n/top%[1]d\n*.t%[1]d.*\n!keep.x%[1]d\n", i)
	}
	return map[string]string{
		project.WorldName: "tools: [Bash, Edit]\nmodes: [build, review]\nprincipals: [ana, bo]\nexecs: [git, go]\n" +
			"discover: [{matcher: filesystem, root: .}]\nprojections: [{type: network, match: \"*.a.test\"}]\n",
		project.PolicyName: policy.String(), ".gitignore": ignore.String(), "pkg1/a.go": "",
	}
}

// edits are one-rule changes to the large project, and how many changes each makes.
var edits = []struct {
	name, old, now    string
	widened, narrowed int
}{
	{"prefix", `"/pkg40/gen/") { editable: false`, `"/pkg40/gen/") { editable: true`, 1, 0},
	{"context", `mode#build file:glob("/out/o7/")`, `file:glob("/out/o7/")`, 1, 0},
	{"floating", `"*.pem"`, `"*.key"`, 1, 1},
	{"floating-write", `"*.lock"`, `"*.sum"`, 1, 1},
	{"floating-grant", "exec { allow: true; }", `exec { allow: true; } file:glob("*.txt") { editable: true; }`, 1, 0},
	{"redundant-grant", "exec { allow: true; }", `exec { allow: true; } file:glob("/pkg3/*.txt") { editable: true; }`, 0, 0},
	{"redundant-denial", "exec { allow: true; }", `exec { allow: true; } file:glob("x*.lock") { editable: false; }`, 0, 0},
	{"command", `"*--bad9 *"`, `"*--bad9 x*"`, 1, 0},
	{"gate", "tool { allow: true; }", "tool#Bash { allow: true; }", 0, 1},
}

func edited(t testing.TB, name, old, now string) *project.Project {
	files := large()
	files[name] = strings.Replace(files[name], old, now, 1)
	return projecttest.Load(t, testkit.Tree(t, files))
}

func TestLargePolicyStaysWithinBudget(t *testing.T) {
	before := edited(t, project.PolicyName, "", "")
	check := func(name string, after *project.Project, widened, narrowed int) {
		r, err := Compare(before, after)
		if err != nil || len(r.Incomplete) > 0 || len(r.Widened) != widened || len(r.Narrowed) != narrowed {
			var text strings.Builder
			_ = r.Write(&text, Text, false)
			t.Errorf("%s: %v\n%s", name, err, text.String())
		}
	}
	for _, e := range edits {
		check(e.name, edited(t, project.PolicyName, e.old, e.now), e.widened, e.narrowed)
	}
	check("gitignore", edited(t, ".gitignore", "build7/\n", "*.tmp\n"), 1, 1)
}

// commands returns a project with some granted subcommands, half of them with a denied flag.
func commands(t testing.TB, n int) *project.Project {
	var policy strings.Builder
	policy.WriteString("tool { allow: true; }\nexec { allow: ask; }\n")
	for i := range n / 2 {
		fmt.Fprintf(&policy, "exec#git:command(sub%d) { allow: true; }\nexec#git:command(sub%[1]d):flag(--force%[1]d) { allow: false; }\n", i)
	}
	return projecttest.FromText(t, "tools: [Bash]\nprojections: [{type: exec, match: '*'}]\n", policy.String())
}

// Steps are counted, so this does not depend on the machine.
func TestManyChangedRulesTakeLinearWork(t *testing.T) {
	const stepsPerRule = 100_000
	for _, n := range []int{100, 800} {
		r, err := compare(commands(t, 0), commands(t, n), int64(n)*stepsPerRule)
		if err != nil || len(r.Incomplete) > 0 || len(r.Widened) != n/2 || len(r.Narrowed) != n/2 {
			t.Errorf("%d rules: %v, %d widened, %d narrowed, open: %q", n, err, len(r.Widened), len(r.Narrowed), r.Incomplete)
		}
	}
}

// Many changed rules are cut into regions and guessed at, which must find what one formula finds.
func TestManyRulesInOneRegion(t *testing.T) {
	const n = 2 * maxFocus
	var policy strings.Builder
	for i := range n {
		fmt.Fprintf(&policy, "exec#git:args(\"sub%d *\") { allow: true; }\nexec#git:flag(--f%[1]d) { allow: false; }\n", i)
	}
	// The first never takes effect. The second does, but not for its simplest call.
	policy.WriteString("exec#git:flag(--f1) { allow: true; }\nexec#git:command(only) { allow: true; }\n")
	const world, both = "tools: [Bash]\nexecs: [git]\n", `tool { allow: true; } exec { allow: ask; } exec#git:args("only") { allow: false; }`
	r, err := Compare(projecttest.FromText(t, world, both), projecttest.FromText(t, world, both+policy.String()))
	if err != nil || len(r.Incomplete) > 0 || len(r.Widened) != n+1 || len(r.Narrowed) != n {
		t.Errorf("%v, %d widened, %d narrowed, open: %q", err, len(r.Widened), len(r.Narrowed), r.Incomplete)
	}
}

// Patterns with no fixed beginning share one region, and reach into that of each single host.
func TestManyPatternsOfHosts(t *testing.T) {
	const n, stepsPerRule = 8 * maxFocus, 100_000
	var policy strings.Builder
	for i := range n {
		fmt.Fprintf(&policy, "network:glob(\"*.site%d.com\") { allow: true; }\nnetwork#admin.site%[1]d.com { allow: false; }\n", i)
	}
	// Neither takes effect: a pattern denies the first host already, and one allows the second.
	policy.WriteString("network#www.denied.com { allow: false; }\nnetwork#www.allowed.com { allow: true; }\n")
	const world = "tools: [Bash]\nprojections: [{type: network, match: '*'}]\n"
	const both = `tool { allow: true; } network:not(:glob("*.allowed.com")) { allow: ask; }
		network:glob("*.allowed.com") { allow: true; } network:glob("*.denied.com") { allow: false; }
`
	r, err := compare(projecttest.FromText(t, world, both), projecttest.FromText(t, world, both+policy.String()), 2*n*stepsPerRule)
	if err != nil || len(r.Incomplete) > 0 || len(r.Widened) != n || len(r.Narrowed) != n {
		t.Errorf("%v, %d widened, %d narrowed, open: %q", err, len(r.Widened), len(r.Narrowed), r.Incomplete)
	}
}

// BenchmarkManyRules shows how the analysis grows with the number of changed rules.
func BenchmarkManyRules(b *testing.B) {
	for _, n := range []int{250, 1000, 2000, 8000} {
		before, after := commands(b, 0), commands(b, n)
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			for b.Loop() {
				if _, err := Compare(before, after); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkOneRule reports the analysis as a multiple of the time to compile the
// same 1,000 rules, from a parsed sheet to a table's bytes.
func BenchmarkOneRule(b *testing.B) {
	before := edited(b, project.PolicyName, "", "")
	for _, e := range edits {
		after := edited(b, project.PolicyName, e.old, e.now)
		b.Run(e.name, func(b *testing.B) {
			var compiling time.Duration
			for b.Loop() {
				b.StopTimer()
				start := time.Now()
				if _, err := after.Compile(); err != nil {
					b.Fatal(err)
				}
				compiling += time.Since(start)
				b.StartTimer()
				if _, err := Compare(before, after); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(compiling.Milliseconds())/float64(b.N), "compile-ms")
			b.ReportMetric(float64(b.Elapsed())/float64(compiling), "x-compile")
		})
	}
}
