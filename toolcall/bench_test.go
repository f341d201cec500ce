package toolcall_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/project/starter"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// BenchmarkAgentCommands judges the commands of a real agent under the defaults, in a
// repository with the Go files that they name. One operation is all of them.
func BenchmarkAgentCommands(b *testing.B) {
	text, err := os.ReadFile(testkit.Shared(b, "data/agent-calls.jsonl"))
	if err != nil {
		b.Fatal(err)
	}
	top := testkit.Tree(b, map[string]string{"home/.profile": "", "repo/go.mod": "module m\n"})
	root := filepath.Join(top, "repo")
	survey, err := starter.Look(root)
	if err != nil {
		b.Fatal(err)
	}
	files := map[string]string{"umwelt.world.yml": survey.World(), "umwelt.umw": survey.Policy()}
	for _, name := range regexp.MustCompile(`\$ROOT/([\w/-]+\.go)"`).FindAllStringSubmatch(string(text), -1) {
		files[name[1]] = ""
	}
	testkit.Write(b, root, files)
	judge, err := toolcall.New(projecttest.Table(b, root), root, toolcall.Options{Home: filepath.Join(top, "home")})
	if err != nil {
		b.Fatal(err)
	}
	fixture{judge, top}.sh(b, "git init -q -b main; git add -A; git commit -qm one")
	var calls []toolcall.Call
	searchesMachine := regexp.MustCompile(` (/|/tmp|\.\./\.\.\S*) `)
	for line := range strings.Lines(strings.NewReplacer("$ROOT", root, "$HOME", filepath.Join(top, "home")).Replace(string(text))) {
		var c struct {
			Tool, Cwd string
			Args      map[string]json.RawMessage
		}
		if err := json.Unmarshal([]byte(line), &c); err != nil {
			b.Fatal(err)
		}
		// A search of the machine's own folders would measure the machine.
		if c.Tool == "Bash" && !searchesMachine.Match(c.Args["command"]) {
			calls = append(calls, toolcall.Call{Args: c.Args, Cwd: c.Cwd})
		}
	}
	b.Setenv("GOPATH", filepath.Join(top, "home", "go"))
	for name, who := range map[string]checker.Context{"confined": confined, "unconfined": {Tool: "Bash"}} {
		b.Run(name, func(b *testing.B) {
			// Each command's best time is kept, which a busy machine disturbs least.
			best := slices.Repeat([]time.Duration{time.Hour}, len(calls))
			for b.Loop() {
				for i, call := range calls {
					call.Context = who
					start := time.Now()
					judge.Decide(call)
					best[i] = min(best[i], time.Since(start))
				}
			}
			var sum time.Duration
			for _, d := range best {
				sum += d
			}
			slices.Sort(best)
			b.ReportMetric(float64(best[len(best)/2].Nanoseconds())/1000, "median-µs")
			b.ReportMetric(float64(best[len(best)*9/10].Nanoseconds())/1000, "p90-µs")
			b.ReportMetric(float64(sum.Microseconds())/float64(len(best)), "mean-µs")
		})
	}
}

func BenchmarkMoveFolder(b *testing.B) {
	files := map[string]string{}
	for i := range 50_000 {
		files[fmt.Sprintf("big/d%d/f%d.txt", i/100, i)] = ""
	}
	f := newFixture(b, testPolicy, files, nil, toolcall.Options{})
	b.ReportAllocs()
	for b.Loop() {
		if d := f.command(checker.Context{Tool: "Bash"}, "mv big moved").Decision; d.Verdict != checker.Allow {
			b.Fatal(d)
		}
	}
}
