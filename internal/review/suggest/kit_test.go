package suggest_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/internal/review/suggest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const world = `harnesses: [claude-code]
modes: [build, review]
entities:
  - {type: tool, id: list_issues, classes: [remote], args: {}}
  - {type: tool, id: delete_issue, classes: [remote], args: {}}
discover: [{matcher: filesystem, root: "."}]
projections:
  - {type: exec, match: "*"}
  - {type: network, match: "*"}
  - {type: env, match: "*"}
`

func tree(t testing.TB, policy string) *project.Project {
	t.Helper()
	files := map[string]string{project.WorldName: world, project.PolicyName: policy}
	for _, name := range strings.Fields("README.md .env src/a.go src/b.go src/.env src/auth/key.go docs/a.md docs/b.md docs/c/d.md db/one.sql") {
		files[name] = "text\n"
	}
	return projecttest.Load(t, testkit.Tree(t, files))
}

func use(tool string, args ...string) logged.Call {
	call := logged.Call{Tool: tool, Harness: "claude-code", Args: map[string]json.RawMessage{}, Outcome: logged.Asked}
	for i := 0; i < len(args); i += 2 {
		call.Args[args[i]], _ = json.Marshal(args[i+1])
	}
	return call
}

func bash(command string) logged.Call { return use("Bash", "command", command) }

func boxed(command string) logged.Call {
	call := bash(command)
	call.Sandbox = "auto"
	return call
}

func read(path string) logged.Call  { return use("Read", "file_path", path) }
func write(path string) logged.Call { return use("Write", "file_path", path, "content", "text") }
func fetch(url string) logged.Call  { return use("WebFetch", "url", url) }

func with(call logged.Call, mode string, labels ...string) logged.Call {
	call.Mode, call.Labels = mode, labels
	return call
}

// each answers calls in a project's folder with the hook's own code.
func each(t testing.TB, p *project.Project, table *checker.Table, calls replay.Source, visit replay.Visitor) error {
	judge, err := hook.NewReplayer(gate.ReplayOptions{Table: table, Root: p.World.Root, State: t.TempDir()})
	if err != nil {
		return err
	}
	defer judge.Close()
	return replay.Each(table, judge, calls, visit)
}

func replayer(t testing.TB, p *project.Project) suggest.Replay {
	return func(table *checker.Table, calls []logged.Call) (answers []*replay.Answer, err error) {
		err = each(t, p, table, replay.List(calls), func(_ *logged.Call, answer *replay.Answer) { answers = append(answers, answer) })
		return answers, err
	}
}

func answers(t testing.TB, p *project.Project, calls []logged.Call) []*replay.Answer {
	t.Helper()
	found, err := replayer(t, p)(p.Table, calls)
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func suggested(t testing.TB, p *project.Project, calls []logged.Call, most int) (*suggest.Report, string) {
	t.Helper()
	return suggestedFrom(t, p, replay.List(calls), most)
}

func suggestedFrom(t testing.TB, p *project.Project, calls replay.Source, most int) (*suggest.Report, string) {
	t.Helper()
	var asked suggest.Prompts
	if err := each(t, p, p.Table, calls, asked.Add); err != nil {
		t.Fatal(err)
	}
	report, err := suggest.Rules(p, &asked, most)
	var text strings.Builder
	if err == nil {
		err = report.WriteRules(&text)
	}
	if err != nil {
		t.Fatal(err)
	}
	return report, text.String()
}

// appendRules does what `umwelt suggest >> umwelt.umw` does.
func appendRules(t testing.TB, p *project.Project, rules string) {
	t.Helper()
	old, err := os.ReadFile(p.Files.Policies[0])
	if err != nil {
		t.Fatal(err)
	}
	testkit.Write(t, p.World.Root, map[string]string{project.PolicyName: string(old) + rules})
}
