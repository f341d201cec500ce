package transcript

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// The files in testdata are those that Claude Code 2.1 and Codex 0.177 wrote in e2e/live, for a project
// in /srv/shop, less the lines with their instructions. UMWELT_KEEP_TRANSCRIPTS=DIR has that test keep its own.

func options(t *testing.T) Options {
	p := projecttest.FromText(t, "harnesses: [claude-code, codex]\nmodes: [default]\nprincipals: [general-purpose]\n", "")
	return Options{Table: p.Table, Root: filepath.FromSlash("/srv/shop")}
}

func summaries(calls []logged.Call) (lines []string) {
	for _, c := range calls {
		if c.Incomplete {
			lines = append(lines, "incomplete")
			continue
		}
		lines = append(lines, strings.Join(strings.Fields(fmt.Sprint(c.Outcome, " ", c.Principal, " ", c.Mode, " ", filepath.Base(c.Cwd), " ", c.Tool, " ", c.Describe())), " "))
	}
	return lines
}

var (
	claudeCalls = []string{
		"allowed default shop Bash git status",
		"allowed default shop Bash false",
		"denied default shop Bash rm -rf test",
		"unasked default shop Bash npm install left-pad",
		"asked default shop Bash node test/sum.js",
		`allowed default shop Agent description="Look" prompt="SCRIPT:sub" run_in_background=false`,
		"allowed general-purpose default shop Bash cat src/sum.js",
		`asked default shop Write /srv/shop/notes.md content="[10 bytes]"`,
	}
	codexCalls = []string{
		"allowed shop Bash git status",
		"allowed shop Bash wc -l package.json",
		"allowed shop Bash wc -l src/sum.js",
		"unasked shop Bash rm -rf test",
		"allowed shop apply_patch *** Begin Patch *** Add File: /srv/shop/notes.md *** End Patch",
		`allowed shop mcp__notes__list topic="sums"`,
		"allowed src Bash cat sum.js",
		"allowed shop apply_patch *** Begin Patch *** Add File: more.md *** End Patch",
		`allowed shop Bash echo 'it'\''s'`,
		"incomplete",
	}
)

func TestRealTranscripts(t *testing.T) {
	for folder, want := range map[string][]string{"claude": claudeCalls, "codex": codexCalls} {
		// A conversation that is taken up again is copied, so each is given twice.
		path := filepath.Join("testdata", folder)
		calls, err := Read([]string{path, path}, options(t))
		if diff := cmp.Diff(want, summaries(calls)); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", folder, err, diff)
		}
	}
}

func TestFindTakesOnlyTheProjects(t *testing.T) {
	for variable, folder := range map[string]string{"CLAUDE_CONFIG_DIR": "claude", "CODEX_HOME": "codex"} {
		path, err := filepath.Abs(filepath.Join("testdata", folder))
		if err != nil {
			t.Fatal(err)
		}
		t.Setenv(variable, path)
	}
	for root, want := range map[string]int{"/srv/shop": len(claudeCalls) + len(codexCalls), "/srv": len(claudeCalls) + len(codexCalls), "/srv/sh": 0} {
		opts := options(t)
		opts.Root = filepath.FromSlash(root)
		if calls, err := Find(t.TempDir(), opts); err != nil || len(calls) != want {
			t.Errorf("%s has %d calls (%v), want %d", root, len(calls), err, want)
		}
	}
}

func TestOtherForms(t *testing.T) {
	const (
		use    = `{"type":"assistant","cwd":"/srv/shop","timestamp":"2025-06-01T10:00:00Z","message":{"content":[{"type":"tool_use","id":"1","name":"Bash","input":{"command":"%s"}}]}}` + "\n"
		result = `{"type":"user","message":{"content":[{"type":"tool_result","tool_use_id":"1","is_error":%v,"content":"%s"}]}}` + "\n"
		meta   = `{"type":"session_meta","payload":{"id":"c","cwd":"/srv/shop"}}` + "\n"
	)
	ls := fmt.Sprintf(use, "ls")
	for name, c := range map[string]struct {
		text  string
		since time.Time
		want  []string
	}{
		"a no in an older version":   {text: ls + fmt.Sprintf(result, true, "The user doesn't want to proceed with this tool use."), want: []string{"unasked shop Bash ls"}},
		"output that only looks so":  {text: ls + fmt.Sprintf(result, false, "The user doesn't want to proceed"), want: []string{"allowed shop Bash ls"}},
		"a secret":                   {text: fmt.Sprintf(use, "API_TOKEN=hunter2hunter2 make"), want: []string{"allowed shop Bash API_TOKEN=REDACTED make"}},
		"a byte order mark and CRLF": {text: "\ufeff" + strings.ReplaceAll(ls, "\n", "\r\n\r\n"), want: []string{"allowed shop Bash ls"}},
		"a line that is cut off":     {text: ls + ls[:len(ls)-20], want: []string{"incomplete", "allowed shop Bash ls"}},
		"too old":                    {text: ls, since: time.Date(2025, 6, 2, 0, 0, 0, 0, time.UTC)},
		"an older shell of Codex's": {
			text: meta + `{"type":"response_item","payload":{"type":"function_call","name":"shell","call_id":"1","arguments":"{\"command\":[\"bash\",\"-lc\",\"ls | wc\"],\"workdir\":\"src\"}"}}
{"type":"response_item","payload":{"type":"function_call_output","call_id":"1","output":"exec command rejected by user"}}`,
			want: []string{"unasked src Bash ls | wc"},
		},
	} {
		opts := options(t)
		opts.Since = c.since
		calls, err := Read([]string{testkit.Tree(t, map[string]string{"a.jsonl": c.text})}, opts)
		if diff := cmp.Diff(c.want, summaries(calls)); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, name := range []string{"claude/projects/-srv-shop/session.jsonl", "codex/sessions/script.jsonl", "codex/sessions/named.jsonl", "codex/sessions/hooked.jsonl"} {
		text, err := os.ReadFile(filepath.Join("testdata", name))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(text)
	}
	table := projecttest.FromText(f, "harnesses: [claude-code, codex]\n", "").Table
	f.Fuzz(func(t *testing.T, text []byte) {
		c := newCollector(Options{Table: table, Root: "/srv/shop"})
		if err := c.read(bytes.NewReader(text)); err != nil {
			t.Fatal(err)
		}
		for _, call := range c.finish() {
			if !call.Incomplete && (call.Harness == "" || call.Cwd == "") {
				t.Errorf("a call has no harness or no folder: %+v", call)
			}
		}
	})
}

func TestTheWorldsSecretsAreMasked(t *testing.T) {
	t.Setenv("SHOP", "plain-words")
	p := projecttest.FromText(t, "entities: [{type: secret, id: shop, attributes: {source: 'env:SHOP'}}]\n", "")
	const use = `{"type":"assistant","message":{"content":[{"type":"tool_use","id":"1","name":"Bash","input":{"command":"shop login plain-words"}}]}}`
	calls, err := Read([]string{testkit.Tree(t, map[string]string{"a.jsonl": use})}, Options{Table: p.Table, Root: p.World.Root})
	if err != nil || len(calls) != 1 || calls[0].Describe() != "shop login "+logged.Masked {
		t.Errorf("got %q, %v", summaries(calls), err)
	}
}
