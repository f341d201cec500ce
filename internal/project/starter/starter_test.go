package starter

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// started runs init among files, of which those under "~/" are in the home folder, and adds rules.
func started(t *testing.T, files map[string]string, rules string) (*Survey, *toolcall.Judge) {
	t.Helper()
	tree := map[string]string{"home/repo/.git/HEAD": ""}
	for name, text := range files {
		tree[filepath.Join("home/repo", strings.Replace(name, "~/", "../", 1))] = text
	}
	home := filepath.Join(testkit.Tree(t, tree), "home")
	root := filepath.Join(home, "repo")
	t.Setenv("HOME", home)
	s, err := Look(root)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Write(t, root, map[string]string{project.WorldName: s.World(), project.PolicyName: s.Policy() + rules})
	p, diags, err := project.Load(project.Options{Dir: root})
	if err != nil {
		t.Fatal(err)
	}
	for _, d := range lint.Run(p, diags) {
		t.Fatalf("%v: %s: %s", s.Ecosystems, d.Span, d.Message)
	}
	judge, err := toolcall.New(p.Table, root, toolcall.Options{})
	if err != nil {
		t.Fatal(err)
	}
	return s, judge
}

// expect takes lines of a verdict and a command. "confined" before the command sets that class.
func expect(t *testing.T, judge *toolcall.Judge, lines string) {
	t.Helper()
	for line := range strings.Lines(lines) {
		want, command, _ := strings.Cut(strings.TrimSpace(line), " ")
		context := checker.Context{Tool: "Bash"}
		if rest, ok := strings.CutPrefix(command, "confined "); ok {
			command, context.Task = rest, []string{checker.Confined}
		}
		raw, _ := json.Marshal(command)
		d := judge.Decide(toolcall.Call{Context: context, Args: map[string]json.RawMessage{"command": raw}}).Decision
		if d.Verdict.String() != want {
			t.Errorf("%s: got %v: %s (%s)", strings.TrimSpace(line), d.Verdict, d.Reason, d.Source)
		}
	}
}

func TestEveryPackCompilesCleanly(t *testing.T) {
	all := ""
	for _, name := range packs.Names() {
		all += `@import "umwelt:` + name + "\";\n"
	}
	started(t, nil, all)
}

func TestFindsEachEcosystem(t *testing.T) {
	for _, e := range ecosystems {
		marker := strings.ReplaceAll(strings.Fields(e.markers)[0], "*", "a")
		s, err := Look(testkit.Tree(t, map[string]string{"apps/my [app], 1/" + marker: "", "node_modules/a/Gemfile": ""}))
		if err != nil {
			t.Fatal(err)
		}
		if _, found := packs.Text(e.pack); !found || !cmp.Equal(s.Ecosystems, []string{e.name}) || !strings.Contains(s.Policy(), packs.Prefix+e.pack) {
			t.Errorf("%s was taken for %v:\n%s", marker, s.Ecosystems, s.Policy())
		}
	}
}

var shop = map[string]string{
	"go.mod": "", "main.go": "", "web/package.json": "", "setup.py": "", "app/a.py": "",
	".gitignore":              "node_modules/\ndist/\n.env\n__pycache__\n*.log\n/data\nlocal.py\n*.sqlite3\n",
	"web/node_modules/a/i.js": "", "web/node_modules/a/config.json": "", "web/node_modules/a/ca.pem": "", "web/dist/settings.json": "",
	"app/b/__pycache__/a.pyc": "", "debug.log": "", "conf/local.py": "", "data/users.txt": "", "db.sqlite3": "", "app/settings.py": "",
	".npmrc": "fund=false", "web/.npmrc": "_authToken=x", "server.key": "", ".env": "", ".env.example": "", ".env.test": "", "testdata/a.pem": "",
	"internal/secrets/vault.go": "", ".vscode/settings.json": "", "ops/secrets/db.txt": "", ".github/workflows/ci.yml": "",
	"~/.ssh/config": "", "~/.config/gh/hosts.yml": "", "~/notes.txt": "", "~/other/.env": "", "~/go/pkg/mod/a@v1/a.go": "",
}

func TestUsefulAsItStands(t *testing.T) {
	_, judge := started(t, shop, "")
	theirs, err := os.CreateTemp("/tmp", "theirs")
	if err != nil {
		testkit.Skip(t, "needs /tmp")
	}
	t.Cleanup(func() { _, _ = theirs.Close(), os.Remove(theirs.Name()) })
	expect(t, judge, `allow go test ./... | tail -5
		allow cd web && npm run build
		allow sed -i s/a/b/ main.go
		allow cat .env.example testdata/a.pem internal/secrets/vault.go .npmrc app/settings.py
		allow cat web/node_modules/a/* web/dist/settings.json debug.log
		allow rm -r web/dist app/b/__pycache__
		allow echo x > web/node_modules/a/.npmrc
		allow cat ~/go/pkg/mod/a@v1/a.go
		allow echo x > `+theirs.Name()+`.new
		ask cat `+theirs.Name()+`
		ask echo x > `+theirs.Name()+`
		ask cat conf/local.py
		ask cat data/users.txt
		ask rm db.sqlite3
		ask cat ~/notes.txt
		ask echo x >> ~/.bashrc
		ask cat /etc/passwd
		ask touch ~/go/pkg/mod/a@v1/a.go
		deny cat .env
		deny cat web/.npmrc
		deny cp server.key copy
		deny cat ops/secrets/db.txt
		deny cat ~/.ssh/config
		deny cat ~/.config/gh/hosts.yml
		deny cat ~/other/.env
		ask touch .github/workflows/ci.yml
		ask touch web/.vscode/tasks.json
		ask echo x >> umwelt.umw
		ask echo x > .git/HEAD
		allow confined echo x > .git/HEAD
		allow confined touch .git/config.lock .git/refs/heads/config
		ask confined touch .git/config
		ask confined touch .git/commondir
		ask confined touch .git/remotes/up
		allow gh api repos/a/b/pulls/1/comments
		ask gh api repos/a/b/contents/.env
		ask gh api repos/a/b/issues -f title=x
		ask confined touch .git/hooks/pre-commit
		ask confined touch .git/modules/a/config
		ask confined touch app/.git/config
		ask confined touch app/.git
		ask python3 tool.py
		allow confined python3 tool.py
		ask confined sudo true
		ask git push
		ask npm publish
		allow confined curl https://proxy.golang.org/a/@v/list
		ask confined curl -d x https://proxy.golang.org/
		ask confined curl https://example.com
		ask curl http://127.0.0.1:3000/`)
}

func TestOwnRulesWinEitherWay(t *testing.T) {
	_, judge := started(t, shop, `
		file:glob("/.github/") { editable: false; }
		file#.env.test, file#/conf/local.py, dir#/ops/secrets { visible: true; }
		file:glob("/.vscode/") { editable: true; }
		exec#python3:args("tool.py") { allow: true; }
		exec#go, exec#perl { allow: false; }
		@import "umwelt:secrets";`)
	expect(t, judge, `deny touch .github/workflows/ci.yml
		allow cat .env.test conf/local.py ops/secrets/db.txt
		deny cat .env
		allow touch .vscode/tasks.json
		allow python3 tool.py
		deny go test
		deny confined perl -v`)
}

func TestDenialsOfAPushHoldForEverySpelling(t *testing.T) {
	_, judge := started(t, nil, `@import "umwelt:no-force-push"; @import "umwelt:no-push-to-main";`)
	expect(t, judge, `ask git push origin topic
		ask git push origin main:topic
		deny git push origin main
		deny git push origin HEAD:main
		deny git push -v origin topic:refs/heads/master
		deny git push --all origin
		deny git push --force-with-lease origin topic
		deny git push --mirror backup
		deny git push origin +topic
		deny git push origin :topic`)
}

func TestTakesOverClaudeSettings(t *testing.T) {
	files := maps.Clone(shop)
	files["~/shared/util.js"] = ""
	files[".claude/settings.json"] = `{"permissions": {"additionalDirectories": ["../shared", "~/.config"],
		"allow": ["Bash(./deploy.sh:*)", "Bash(ls:*)", "Bash(ls -l)"], "ask": ["Edit(/app/**)"], "deny": ["Bash(go vet:*)"]}}`
	files[".claude/settings.local.json"] = `{"permissions": {"allow": ["Bash(./ship --token=t0ps3cret)"], "deny": ["Read(main.go)"]}}`
	s, judge := started(t, files, "")
	if len(s.Settings) != 2 || len(s.Notes) > 0 || strings.Contains(s.Policy(), "t0ps3cret") {
		t.Errorf("took over %v with the notes %v:\n%s", s.Settings, s.Notes, s.Policy())
	}
	expect(t, judge, `allow ./deploy.sh now
		deny go vet ./...
		allow go version
		allow touch setup.py
		ask touch app/a.py
		deny cat main.go
		allow touch ../shared/util.js ~/.config/tool.json
		deny cat ~/.config/gh/hosts.yml`)
}
