package wiring

import (
	"os"
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/project/starter"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// The rules have the form of a .gitignore, so git can say what they match.
func TestOwnRulesDenyWhatTheDefaultsHide(t *testing.T) {
	git, root := testkit.Need(t, "git"), testkit.Tree(t, nil)
	survey, err := starter.Look(root)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Write(t, root, map[string]string{"umwelt.world.yml": survey.World(), "umwelt.umw": survey.Policy() + "file#/src/.env.test { visible: true; }"})
	p := projecttest.Load(t, root)
	claude, _ := harness.Find("claude-code")
	r, err := ownRulesOf(p, claude, root)
	if err != nil {
		t.Fatal(err)
	}
	var lines, files []string
	for _, rule := range append(r.ofPolicy(), harness.EndOfBlock) {
		lines = append(lines, strings.TrimPrefix(rule[len("Read("):len(rule)-1], "./"))
	}
	for _, folder := range []string{"", "src", "testdata/a", "node_modules/a", "kubeconfig", "a.key"} {
		for _, name := range strings.Fields(".env .env.test .env.example .env.a.sample a.env b.key a.pem a.go id_rsa .netrc secrets/a/k.txt secrets/a/b.js") {
			files = append(files, path.Join(folder, name))
		}
	}
	repository := testkit.Tree(t, map[string]string{".gitignore": strings.Join(lines, "\n")})
	cmd := exec.Command("sh", "-c", `"$0" init -q && "$0" check-ignore --stdin`, git)
	cmd.Dir, cmd.Env, cmd.Stdin = repository, []string{"PATH=" + os.Getenv("PATH")}, strings.NewReader(strings.Join(files, "\n"))
	out, err := cmd.Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range files {
		d := p.Table.Check(&checker.Request{Access: checker.Read, Type: "file", ID: "/" + file, Own: checker.NotOwn})
		if denied := slices.Contains(strings.Fields(string(out)), file); denied != (d.Verdict == checker.Deny) {
			t.Errorf("%s: the rules deny it: %v, and the policy says %v", file, denied, d.Verdict)
		}
	}
}
