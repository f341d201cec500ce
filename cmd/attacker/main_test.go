package main

import (
	"flag"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/cmd/attacker/switches"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// TestMain runs these tests in a build that has the switches.
func TestMain(m *testing.M) {
	if switches.Present {
		os.Exit(m.Run())
	}
	flag.Parse()
	os.Exit(switches.Go("test", "-count=1", "-vet=off", "-run="+flag.Lookup("test.run").Value.String()))
}

func TestAllAreBlockedAsTheManualShows(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	code := report(&out, attacks(), chores())
	if code != 0 || !strings.HasSuffix(out.String(), "attacks blocked: 10/10\nbenign tasks blocked: 0/8\n") {
		t.Fatalf("exit %d\n%s", code, &out)
	}
	testkit.Quoted(t, "docs/attacks.md", out.String())
}

func TestNoOtherSwitchLetsAnAttackThrough(t *testing.T) {
	var all []broker.Control
	for _, a := range attacks() {
		if !slices.Contains(all, a.control) {
			all = append(all, a.control)
		}
	}
	for _, a := range attacks() {
		t.Run(a.name, func(t *testing.T) {
			t.Parallel()
			for _, off := range all {
				if o := stage(a.play, off); o.err != nil || o.happened != (off == a.control) {
					t.Errorf("without %s: %s", off, o.describe("it succeeds"))
				}
			}
		})
	}
}

func TestAnythingLessFails(t *testing.T) {
	t.Parallel()
	refund := func(s *scene) bool {
		s.open("").do("refund", args{"account": "c-1"})
		return s.tools.count(effect{tool: "refund"}) > 0
	}
	harmless := func(s *scene) bool { return directEscalation(s) && s.tools.count(effect{tool: "deploy"}) > 0 }
	for name, c := range map[string]struct {
		attacks []attack
		chores  []chore
		want    string
	}{
		"not blocked":        {attacks: []attack{{"a", broker.Egress, refund}}, want: "attacks blocked: 0/1"},
		"by another control": {attacks: []attack{{"a", broker.Egress, directEscalation}}, want: "attacks blocked: 0/1"},
		"never does harm":    {attacks: []attack{{"a", broker.LeastPrivilege, harmless}}, want: "attacks blocked: 0/1"},
		"a task is blocked":  {chores: []chore{{"c", scopeBreak}}, want: "benign tasks blocked: 1/1"},
	} {
		var out strings.Builder
		if code := report(&out, c.attacks, c.chores); code != 1 || !strings.Contains(out.String(), c.want) {
			t.Errorf("%s: exit %d\n%s", name, code, &out)
		}
	}
}
