package gate_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/project/trust"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func TestALastingGateFollowsTrustAndCeilings(t *testing.T) {
	testkit.Need(t, "sh")
	home, state := testkit.Tree(t, nil), testkit.Tree(t, nil)
	t.Setenv("HOME", home)
	t.Setenv("XDG_CONFIG_HOME", "")
	const policy = "tool, exec, secret { allow: true; }\n"
	root := testkit.Tree(t, map[string]string{
		"umwelt.world.yml": world + `entities: [{type: secret, id: token, attributes: {source: "command:sh ./token.sh", hosts: example.com}}]`,
		"umwelt.umw":       policy, "token.sh": "echo a-long-enough-value",
	})
	if err := trust.Require(); err != nil {
		t.Fatal(err)
	}
	g, err := gate.Open(gate.Options{Project: gate.Project{Dir: root}, State: state})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = g.Close() })
	expect := func(when string, want checker.Verdict, wantSecret bool) {
		t.Helper()
		if err := g.Recheck(); err != nil {
			t.Fatal(when, err)
		}
		result, err := g.Preview(toolcall.Call{Context: g.Who("Bash"), Argv: []string{"sh", "token.sh"}, Cwd: root})
		// The broker fetches only the secrets of the table in force.
		hasSecret := len(g.Judge().Table().Entities("secret")) > 0
		if err != nil || result.Decision.Verdict != want || hasSecret != wantSecret {
			t.Fatalf("%s: %+v, %v, has the secret: %t", when, result.Decision, err, hasSecret)
		}
	}
	expect("at first", checker.Ask, false)
	p := projecttest.Load(t, root)
	accepted := trust.Policy{Files: project.Options{World: p.Files.World, Policies: p.Files.Policies}, Table: p.Table, Root: root}
	if err := accepted.Accepting(state)(); err != nil {
		t.Fatal(err)
	}
	expect("once trusted", checker.Allow, true)
	testkit.Write(t, root, map[string]string{"umwelt.umw": policy + "file { editable: true; }"})
	expect("after a change", checker.Ask, false)

	if err := trust.Lift(); err != nil {
		t.Fatal(err)
	}
	expect("with no need of trust", checker.Allow, true)
	testkit.Write(t, home, map[string]string{".config/umwelt/ceiling.umw": "exec#sh { allow: false; }"})
	expect("under a new ceiling", checker.Deny, true)
	if err := os.Remove(filepath.Join(home, ".config/umwelt/ceiling.umw")); err != nil {
		t.Fatal(err)
	}
	expect("without it", checker.Allow, true)
}
