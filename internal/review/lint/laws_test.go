package lint_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/diff"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
)

// The prover, which shares no search with the lints, must agree that each rule
// they condemn is dead or idle.
func TestWarningsAreTrue(t *testing.T) {
	confirmed := map[string]int{}
	for seed := range uint64(120) {
		tree := gen.New(seed).Project(15)
		p := projecttest.Load(t, testkit.Tree(t, tree))
		for _, d := range lint.Run(p, nil) {
			if lint.Link(d.ID) == "" {
				t.Fatalf("seed %d: unknown id %q: %s", seed, d.ID, d.Message)
			}
			for _, r := range p.Program.Rules {
				// A finding that gathers several stands at their cause, which it does not condemn.
				verdict, isAbout := strings.CutPrefix(d.Message, "`"+r.Text()+"` ")
				condemns := slices.ContainsFunc([]string{"never", "changes", "is defeated"}, func(words string) bool { return strings.HasPrefix(verdict, words) })
				if r.Selector.Span != d.Span || r.Declaration.Property.Kind != cascade.Permission || !isAbout || !condemns {
					continue
				}
				if d.ID != "dead-grant" && d.ID != "clamped" && d.ID != "no-effect" {
					continue
				}
				// A dead grant may still hold something else down, and another grant
				// may reach the same value without it.
				reaches, matters := weigh(t, p, r)
				if confirmed[d.ID]++; matters && (reaches || d.ID == "no-effect") {
					t.Fatalf("seed %d: %s\n%s\n%s", seed, d.Message, tree[gen.PolicyFile], tree[gen.WorldFile])
				}
			}
		}
	}
	t.Log(confirmed)
	for _, id := range []string{"dead-grant", "clamped", "no-effect"} {
		if confirmed[id] < 5 {
			t.Errorf("only %d findings of %s were put to the test", confirmed[id], id)
		}
	}
}

// A certain fix leaves a policy that loads, and that is proved to be no wider.
func TestCertainFixesNeverWiden(t *testing.T) {
	applied := 0
	for seed := range uint64(25) {
		g := gen.New(seed)
		w, policy := g.World(), g.Policy(8)
		tree := w.Files()
		tree[gen.PolicyFile] = policy.With(policy.Rules[g.IntN(len(policy.Rules))]).With(policy.Rules[g.IntN(len(policy.Rules))]).String()
		before := projecttest.Load(t, testkit.Tree(t, tree))
		text, certain := fixed(tree[gen.PolicyFile], lint.Run(before, nil))
		if !certain {
			continue
		}
		applied, tree[gen.PolicyFile] = applied+1, text
		if r, err := diff.Compare(before, projecttest.Load(t, testkit.Tree(t, tree))); err != nil || !r.Safe() {
			t.Fatalf("seed %d: %v %s\n%s", seed, err, prove.JSON(r), text)
		}
	}
	if applied < 5 {
		t.Errorf("only %d policies had a certain fix", applied)
	}
}

// weigh says whether a permission is ever as high as a rule's value where that
// matches, and whether it is ever otherwise without the rule.
func weigh(t *testing.T, p *project.Project, r *compile.Rule) (reaches, matters bool) {
	t.Helper()
	less, program := *p, *p.Program
	less.Program, program.Rules = &program, slices.DeleteFunc(slices.Clone(program.Rules), func(other *compile.Rule) bool { return other == r })
	s, err := prove.NewSpace(p, &less)
	if err != nil {
		t.Fatal(err)
	}
	possible := func(goal solve.Lit) bool {
		found, err := s.Possible(s.And(s.Sides[0].Situated(), goal))
		if err != nil {
			t.Fatal(err)
		}
		return found
	}
	property := r.Declaration.Property.Name
	permits := func(side int, level checker.Verdict) solve.Lit {
		return s.Sides[side].Permits(prove.Subject{Type: r.Shape.Type}, property, level).Holds
	}
	for _, level := range []checker.Verdict{checker.Allow, checker.Ask} {
		x, y := permits(0, level), permits(1, level)
		matters = matters || possible(s.Or(s.And(x, y.Not()), s.And(y, x.Not())))
	}
	return possible(s.And(s.Sides[0].Matches(r.Shape), s.Needing(property), permits(0, r.Declaration.Value.Level))), matters
}

// BenchmarkRules shows the lints beside the compiler, as the rules grow.
func BenchmarkRules(b *testing.B) {
	for _, n := range []int{1000, 10_000} {
		var policy strings.Builder
		for i := range n / 5 {
			fmt.Fprintf(&policy, `dir#/p%d { editable: true; }
file:glob("/p%[1]d/**/*.lock") { editable: false; }
mode#build file:glob("/p%[1]d/gen/*.lock") { editable: true; }
network#h%[1]d.example.com[method="GET"] { allow: true; }
exec#git:command(c%[1]d) { allow: ask; }
`, i)
		}
		tree := files{project.WorldName: usualWorld, project.PolicyName: policy.String(), "docs/a.md": ""}
		for i := range n / 5 {
			tree[fmt.Sprintf("p%d/gen/a.lock", i)] = ""
		}
		root := testkit.Tree(b, tree)
		b.Run(fmt.Sprint("compile/", n), func(b *testing.B) {
			for b.Loop() {
				projecttest.Load(b, root)
			}
		})
		p := projecttest.Load(b, root)
		b.Run(fmt.Sprint("lint/", n), func(b *testing.B) {
			for b.Loop() {
				if found := lint.Run(p, nil); len(found) > 0 {
					b.Fatal(render(found[:1]))
				}
			}
		})
	}
}
