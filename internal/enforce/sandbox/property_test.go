//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func pick(r *rand.Rand, from ...string) string { return from[r.IntN(len(from))] }

func generate(r *rand.Rand) (world, policy string, files map[string]string, fresh []string) {
	files = map[string]string{".gitignore": pick(r, "", "*.txt\n", "gen/\n")}
	for _, dir := range []string{"", "src/", "src/gen/", "src/new/", "docs/", "docs/.claude/", "new/deep/"} {
		for _, name := range []string{"a.py", "b.txt", ".env", "settings.json", "x.umw"} {
			if strings.Contains(dir, "new") || name == "x.umw" || r.IntN(2) == 0 {
				fresh = append(fresh, dir+name)
			} else {
				files[dir+name] = "old"
			}
		}
	}
	files["src/c.py"], files["src/gen/c.py"], files["docs/c.md"] = "old", "old", "old"
	world = "modes: [m, n]\nexecs: [probe]\ndiscover: [" + pick(r, "{matcher: filesystem, root: .}", "{matcher: filesystem, root: .}",
		`{matcher: filesystem, root: ., include: ["**/*.py"]}, {matcher: filesystem, root: docs}`,
		`{matcher: filesystem, root: ., exclude: ["**/gen/**"], gitignore: false}`) + "]\n"
	policy = allowExec + pick(r, "", "file { editable: true; }\n")
	for range 1 + r.IntN(7) {
		target := pick(r, `file:glob("/src/")`, `file:glob("src/**/*.py")`, `file:glob("**/gen/")`, `file:glob("*.py")`, `file#.env`,
			`file[ext="txt"]`, `dir#/src > file`, `dir#/docs file`, `file#/src/c.py`, `file:glob("/new/")`, `file:not([path^="src/"])`)
		property := pick(r, "editable", "editable", "visible")
		if property == "editable" {
			target += pick(r, "", "", "", `[access="delete"]`, `[access="write"]`)
		}
		policy += fmt.Sprintf("%s%s { %s: %s; }\n", pick(r, "", "", "mode#m ", "mode#n "), target, property, pick(r, "true", "true", "false", "ask"))
	}
	return world, policy, files, fresh
}

// TestTheSandboxGivesExactlyWhatTheTableAllows compares what a probe achieves
// with the table's answers. UMWELT_SEEDS sets the number of policies.
func TestTheSandboxGivesExactlyWhatTheTableAllows(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "bwrap")
	seeds, err := strconv.Atoi(os.Getenv("UMWELT_SEEDS"))
	if err != nil {
		if seeds = 24; testing.Short() {
			seeds = 8
		}
	}
	seen := map[string]bool{}
	for seed := range seeds {
		t.Run(strconv.Itoa(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(uint64(seed), 7))
			world, policy, files, fresh := generate(r)
			f := setUp(t, world, policy, files, func(o *gate.Options) { o.Mode = "m" })
			allowed := func(access checker.Access, name string) bool {
				d := f.opts.Gate.Judge().Table().Check(&checker.Request{Context: f.opts.Gate.Who(""), Access: access, Type: "file", ID: "/" + name})
				seen[access.String()+" "+d.Verdict.String()] = true
				return d.Verdict == checker.Allow
			}

			before := contents(f.root)
			existing := slices.Sorted(maps.Keys(files))
			var readable strings.Builder
			for _, name := range existing {
				if allowed(checker.Read, name) {
					fmt.Fprintf(&readable, "%s=%s\n", name, files[name])
				}
			}
			out, _ := f.run(append([]string{"probe", "read"}, existing...)...)
			equal(t, "read", out, readable.String())

			for _, verb := range []string{[]string{"write", "save"}[seed%2], "delete"} {
				all, want := slices.Concat(existing, fresh), map[string]string{}
				for _, name := range all {
					if _, exists := before[name]; verb == "delete" && exists && allowed(checker.Delete, name) {
						want[name] = gone
					} else if verb != "delete" && allowed(checker.Write, name) {
						want[name] = "new"
					}
				}
				f.run(append([]string{"probe", verb}, all...)...)
				got := changes(before, f.root)
				maps.DeleteFunc(got, func(name, _ string) bool { return strings.HasSuffix(name, "/") }) // a folder is no entity
				equal(t, verb, got, want)
				before = contents(f.root)
			}
			if t.Failed() {
				t.Logf("%s\n%s", world, policy)
			}
		})
	}
	if seeds >= 24 && len(seen) != 9 {
		t.Errorf("the policies gave only these answers: %v", seen)
	}
}
