package starter

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func started(t *testing.T, files map[string]string) (*Survey, *toolcall.Judge) {
	t.Helper()
	root := testkit.Tree(t, files)
	s, err := Look(root)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Write(t, root, map[string]string{project.WorldName: s.World(), project.PolicyName: s.Policy()})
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

func TestEveryEcosystemCompilesCleanly(t *testing.T) {
	started(t, nil)
	all := map[string]string{}
	for _, e := range ecosystems {
		all[strings.ReplaceAll(strings.Fields(e.markers)[0], "*", "a")] = ""
	}
	started(t, all)
	for _, e := range ecosystems {
		marker := strings.ReplaceAll(strings.Fields(e.markers)[0], "*", "a")
		if s, _ := started(t, map[string]string{"apps/my [app], 1/" + marker: ""}); len(s.Ecosystems) != 1 || s.Ecosystems[0] != e.name {
			t.Errorf("%s was taken for %v", marker, s.Ecosystems)
		}
	}
}

func TestUsefulAsItStands(t *testing.T) {
	_, judge := started(t, map[string]string{
		"go.mod": "", "main.go": "", "web/package.json": "", "web/node_modules/a/i.js": "", "web/dist/a.js": "", "server.key": "",
		".npmrc": "fund=false", "web/.npmrc": "_authToken=x", "ops/.pgpass": "", "ops/secrets.toml": "",
		".env": "", ".env.example": "", "testdata/a.pem": "", ".gitignore": "node_modules/\ndist/\n.env\n__pycache__\n.DS_Store\ndata\nlocal.py\n", ".git/HEAD": "",
		"setup.py": "", "app/a.py": "", "app/b/__pycache__/a.pyc": "", "app/.DS_Store": "", "conf/local.py": "", "data/.DS_Store": "",
	})
	for line := range strings.Lines(`allow go test ./... | tail -5
		allow cd web && npm run build
		allow git status && git add main.go && git commit -m x
		allow sed -i s/a/b/ main.go
		allow cat .env.example testdata/a.pem web/node_modules/a/i.js
		allow rm -r web/dist
		allow nl -ba main.go | sed -n 1,9p; awk '{ print $1 }' main.go
		allow git branch --show-current && cd web && npx tsc --noEmit
		ask npx --package=other tsc
		ask git branch -D main
		ask awk 'BEGIN { system("id") }'
		ask go env -w GOFLAGS=-x
		allow grep -rn x app && rm -r app/b/__pycache__
		deny grep -rn x conf
		deny ls data
		allow cat .npmrc
		deny cat web/.npmrc
		deny cat .env
		deny cp server.key copy
		deny echo x > config/.env.production
		deny cat /etc/passwd
		ask touch web/node_modules/a/i.js
		ask touch .github/workflows/ci.yml
		ask echo x >> umwelt.umw
		ask git push
		ask npm publish
		ask curl https://example.com`) {
		want, command, _ := strings.Cut(strings.TrimSpace(line), " ")
		raw, _ := json.Marshal(command)
		d := judge.Decide(toolcall.Call{Context: checker.Context{Tool: "Bash"}, Args: map[string]json.RawMessage{"command": raw}}).Decision
		if d.Verdict.String() != want {
			t.Errorf("%s: got %v, want %s: %s", command, d.Verdict, want, d.Reason)
		}
	}
}
