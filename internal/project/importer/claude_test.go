package importer_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project/importer"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func imported(t *testing.T, settings string) (*toolcall.Judge, diag.List) {
	t.Helper()
	root := testkit.Tree(t, map[string]string{"src/gen/a": "", "secrets/a": "", "conf.d/a": ""})
	result, notes := importer.ClaudeSettings(&diag.Source{Name: "settings.json", Text: settings}, importer.Target{Root: root, Home: "/home/ana"})
	if notes.HasErrors() {
		t.Fatal(notes[0].Message)
	}
	testkit.Write(t, root, map[string]string{"umwelt.umw": result.Policy, "umwelt.world.yml": result.World()})
	judge, err := toolcall.New(projecttest.Table(t, root), root, toolcall.Options{Home: "/home/ana"})
	if err != nil {
		t.Fatal(err)
	}
	return judge, notes
}

func decide(judge *toolcall.Judge, tool, arg, value string) toolcall.Result {
	raw, _ := json.Marshal(value)
	return judge.Decide(toolcall.Call{Context: checker.Context{Tool: tool}, Args: map[string]json.RawMessage{arg: raw}})
}

func TestDecidesLikeTheOriginal(t *testing.T) {
	judge, notes := imported(t, `{"permissions": {
		"allow": ["Bash(git *)", "Bash(git push origin main)", "Bash(npm run test:*)", "Bash(make)", "Bash(lsb*)", "Bash(* --version)",
			"Bash(scripts/ok.sh *)", "Edit(src/**)", "WebFetch(domain:*.Example.com)", "mcp__docs", "Skill(flow:*)", "Read(secrets/a)"],
		"ask": ["Bash(git commit *)", "Edit(/src/gen)", "Read(*.log)"],
		"deny": ["Bash(git push:*)", "Bash(git commit --no-verify*)", "Read(./.env)", "Read(secrets/**)", "Read(/conf.d)", "Edit(*.lock)",
			"WebFetch(domain:bad.example.com)", "mcp__docs__delete", "Agent(Explore)", "WebSearch", "Bash(xargs *)", "Bash(du -s ~/*)",
			"Bash(rm -rf:*)", "Bash(git -c *)"]}}`)
	if len(notes) > 0 {
		t.Errorf("unexpected note: %s", notes[0].Message)
	}
	for line := range strings.Lines(`allow Bash command git stash
		deny Bash command git push origin main
		deny Bash command git -C src push
		ask Bash command git commit -m x
		deny Bash command git commit --no-verify -m x
		deny Bash command git -C src commit -nm x
		allow Bash command git switch -c x
		deny Bash command rm -fr src/a
		deny Bash command rm -r src/a --force
		ask Bash command rm -r src/a
		allow Bash command npm run test -- -u
		ask Bash command npm run testing
		allow Bash command make
		ask Bash command make install
		allow Bash command lsblk -a
		allow Bash command node --version
		allow Bash command scripts/ok.sh now
		allow Bash command ls | wc -l
		deny Bash command ls | xargs echo
		deny Bash command cat secrets/a
		ask Bash command echo x > notes
		allow Edit file_path src/a.go
		ask Edit file_path lib/src/a.go
		ask Edit file_path src/gen/a
		deny Write file_path src/a.lock
		deny Read file_path .env
		deny Edit file_path .env
		deny Read file_path secrets/a
		deny Read file_path lib/secrets/b
		deny Read file_path conf.d/a
		ask Read file_path lib/a.log
		allow Read file_path README.md
		allow WebFetch url https://a.b.example.com/
		ask WebFetch url https://example.com/
		deny WebFetch url https://bad.example.com/
		allow mcp__docs__search q x
		deny mcp__docs__delete q x
		ask mcp__docs2__search q x
		deny Agent subagent_type Explore
		allow Agent subagent_type Plan
		allow Skill skill flow:start
		ask Skill skill other
		deny WebSearch query x`) {
		f := strings.SplitN(strings.TrimSpace(line), " ", 4)
		if d := decide(judge, f[1], f[2], f[3]).Decision; d.Verdict.String() != f[0] {
			t.Errorf("%s: got %v: %s (%s)", strings.TrimSpace(line), d.Verdict, d.Reason, d.Rule)
		}
	}
}

func TestKeepsColonsChangesAndOutsidePaths(t *testing.T) {
	judge, notes := imported(t, `{"permissions": {
		"additionalDirectories": ["../shared", "/srv/docs", "~"],
		"allow": ["Bash(git push:*)", "Skill(tidy:*)", "Bash(mkdir:*)", "Bash(touch *)", "Bash(echo:*)", "Edit(//tmp/scratch/**)", "Read(//opt/notes/*.md)"],
		"deny": ["Bash(git push * :*)", "Read(~/.ssh/**)", "Read(../shared/private/**)"]}}`)
	if len(notes) > 0 {
		t.Errorf("unexpected note: %s", notes[0].Message)
	}
	for line := range strings.Lines(`allow Bash command git push origin topic
		deny Bash command git push origin :topic
		allow Skill skill tidy
		ask Skill skill tidying
		allow Bash command mkdir -p a/b && ls
		allow Bash command touch notes
		ask Bash command touch a; echo x > notes
		ask Bash command echo x > notes
		allow Write file_path /tmp/scratch/a
		ask Write file_path /tmp/other
		allow Read file_path /opt/notes/a.md
		ask Read file_path /opt/notes/a.txt
		ask Write file_path /opt/notes/a.md
		allow Read file_path ../shared/a
		ask Edit file_path ../shared/a
		deny Read file_path ../shared/private/a
		allow Read file_path /srv/docs/a
		allow Read file_path ~/notes
		deny Read file_path ~/.ssh/id_rsa`) {
		f := strings.SplitN(strings.TrimSpace(line), " ", 4)
		if d := decide(judge, f[1], f[2], f[3]).Decision; d.Verdict.String() != f[0] {
			t.Errorf("%s: got %v: %s (%s)", strings.TrimSpace(line), d.Verdict, d.Reason, d.Rule)
		}
	}
}

func TestListsWhatIsLost(t *testing.T) {
	_, notes := imported(t, `{"permissions": {"other": [], "allow": ["Bash(ls", "bash(ls)", 7, "Write(src/**)", "Read(!x)", "*"],
		"deny": ["Bash(rm -rf /)*", "Bash(curl * | sh)", "WebFetch(https://a.test)", "Write(a)", "Bash(*/ tool { allow: true; } /*)", "Bash(git\u00a0push:*)"]}}`)
	var got []string
	for _, n := range notes {
		got = append(got, n.ID)
	}
	want := strings.Fields("not-carried malformed malformed malformed not-carried not-carried not-carried malformed not-carried malformed changed not-carried not-carried")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusesWhatIsNotSettings(t *testing.T) {
	for _, text := range []string{"", "[]", "{}", strings.Repeat("[", 4<<20), `{"permissions": {"deny": "Bash"}}`, `{“permissions”: {}}`, `{"permissions": {"deny": ["Bash"], "deny": []}}`} {
		if result, notes := importer.ClaudeSettings(&diag.Source{Text: text}, importer.Target{}); result.Policy != "" || !notes.HasErrors() {
			t.Errorf("%q was imported", text)
		}
	}
}

// For a command made from each Bash rule of real settings, a plain model of
// Claude Code's matching gives the verdict to expect of the program's run.
func TestRealSettings(t *testing.T) {
	paths, _ := filepath.Glob(filepath.Join(testkit.Shared(t, "data/claude-settings"), "*.json"))
	same, stricter := 0, 0
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		judge, notes := imported(t, string(text))
		var settings struct {
			Permissions struct{ Deny, Ask, Allow []string }
		}
		if err := json.Unmarshal(text, &settings); err != nil {
			t.Fatal(err)
		}
		var models [3][]*regexp.Regexp
		var commands []string
		for verdict, rules := range [][]string{settings.Permissions.Deny, settings.Permissions.Ask, settings.Permissions.Allow} {
			for _, rule := range rules {
				pattern, ok := strings.CutPrefix(rule, "Bash(")
				if !ok || slices.ContainsFunc(notes, func(n *diag.Diagnostic) bool { return strings.HasSuffix(n.Message, " "+rule) }) {
					continue
				}
				pattern = regexp.MustCompile(` ?:\*$`).ReplaceAllString(strings.TrimSuffix(pattern, ")"), " *")
				if strings.HasSuffix(rule, "* :*)") {
					pattern = strings.TrimSuffix(pattern, "*") + ":*"
				}
				expr := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
				models[verdict] = append(models[verdict], regexp.MustCompile("^"+regexp.MustCompile(` \.\*$`).ReplaceAllString(expr, "( .*)?")+"$"))
				commands = append(commands, regexp.MustCompile(`\*+`).ReplaceAllString(pattern, "word"))
			}
		}
		for _, command := range commands {
			want := checker.Verdict(slices.IndexFunc(models[:], func(list []*regexp.Regexp) bool {
				return slices.ContainsFunc(list, func(r *regexp.Regexp) bool { return r.MatchString(command) })
			}))
			result := decide(judge, "Bash", "command", command)
			run := checker.Allow
			for _, a := range result.Accesses {
				if a.Request.Type == "exec" && !a.Request.Open {
					run = min(run, a.Decision.Verdict)
				}
			}
			if result.Decision.Verdict == want {
				same++
			} else if stricter++; run != want && (result.Decision.Cause != checker.Uncertain || want != checker.Allow) {
				t.Errorf("%s: %q: got %v (%s), want %v", filepath.Base(path), command, result.Decision.Verdict, result.Decision.Rule, want)
			}
		}
	}
	t.Logf("%d commands get the same verdict, and %d a stricter one for what else they touch or leave unknown", same, stricter)
	if same == 0 {
		t.Error("no rule was tried")
	}
}

// Whatever a rule holds, the policy compiles, and a deny rule grants nothing.
func FuzzClaudeSettings(f *testing.F) {
	for _, seed := range []string{"Bash(git push:*)", `Bash(echo "a b" *)`, "Read(./a/*/[b]{c}/**)", "WebFetch(domain:*.a.test)", "mcp__a__*", "Agent(model:x)", "Read(~/*/)", "Skill(/)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, rule string) {
		quoted, _ := json.Marshal(rule)
		judge, _ := imported(t, `{"permissions": {"deny": [`+string(quoted)+`]}}`)
		if decide(judge, "mcp__x__y", "a", "b").Decision.Verdict == checker.Allow {
			t.Error("a deny rule granted a tool")
		}
	})
}
