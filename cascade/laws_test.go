package cascade_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
)

// trial is one generated world and policy.
type trial struct {
	*testing.T
	*gen.Gen
	root   string
	world  *gen.World
	policy gen.Policy
}

// forEachSeed runs a law on generated projects. UMWELT_SEEDS sets how many. The
// law reports how often it had something to test, and that must not be never.
func forEachSeed(t *testing.T, law func(*trial) (tested int)) {
	t.Helper()
	seeds, err := strconv.Atoi(cmp.Or(os.Getenv("UMWELT_SEEDS"), "40"))
	if err != nil {
		t.Fatal(err)
	}
	root, tested := testkit.Tree(t, nil), 0
	for seed := range seeds {
		g := gen.New(uint64(seed))
		if seed%2 == 1 {
			// With one type, rules meet far more often.
			g.Types = g.Types[seed/2%len(g.Types):][:1]
		}
		if !t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			tested += law(&trial{T: t, Gen: g, root: root, world: g.World(), policy: g.Policy(2 + g.IntN(14))})
		}) {
			return
		}
	}
	if t.Logf("%d cases", tested); tested == 0 {
		t.Error("the law was never put to the test")
	}
}

func (t *trial) build(w *gen.World, policy string) *project.Project {
	t.Helper()
	for _, stale := range []string{".gitignore", "src/.gitignore", gen.BaseFile} {
		if err := os.RemoveAll(filepath.Join(t.root, stale)); err != nil {
			t.Fatal(err)
		}
	}
	files := w.Files()
	files[gen.PolicyFile] = policy
	testkit.Write(t, t.root, files)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("\n%s\n%s\n%q\n%s", w, files[gen.BaseFile], w.Ignore, policy)
		}
	})
	return projecttest.Load(t, t.root)
}

// requests makes some in which all is known, and some in which it is not.
func (t *trial) requests(n int) []*checker.Request {
	all := make([]*checker.Request, n)
	for i := range all {
		if all[i] = t.Request(); i%3 == 0 {
			all[i] = t.Blur(all[i])
		}
	}
	return all
}

func show(req *checker.Request) string {
	text, _ := json.Marshal(req)
	return req.Access.String() + " " + string(text)
}

func reference(p *project.Project) *cascade.Reference {
	patterns, ids := compile.Guards(p.World, p.Sheet)
	return &cascade.Reference{Sheet: p.Sheet, GuardPatterns: patterns, GuardIDs: ids, Withheld: compile.Withheld(p.World)}
}

func TestTheTableAgreesWithTheReference(t *testing.T) {
	forEachSeed(t, func(t *trial) (granted int) {
		p := t.build(t.world, t.policy.String())
		ref := reference(p)
		for _, req := range t.requests(150) {
			want, err := ref.Explain(req)
			if err != nil {
				t.Fatal(err)
			}
			if got := p.Table.Check(req); got.Verdict != want.Verdict {
				t.Fatalf("%s\ntable: %+v\nreference: %v %+v", show(req), got, want.Verdict, want.Deciding)
			}
			if want.Verdict != checker.Deny {
				granted++
			}
		}
		return granted
	})
}

func TestTheTablesValuesAgreeWithTheReference(t *testing.T) {
	forEachSeed(t, func(t *trial) (valued int) {
		p := t.build(t.world, t.policy.String())
		ref := reference(p)
		for _, req := range t.requests(40) {
			for _, name := range gen.Properties(req.Type) {
				want, err := ref.Resolve(req, p.Sheet.Property(name))
				if err != nil {
					t.Fatal(err)
				}
				got, has := p.Table.Value(req, name)
				if has != (want.Value != nil) || (has && got.Text != want.Value.Text) {
					t.Fatalf("%s of %s\ntable: %+v\nreference: %+v", name, show(req), got, want.Value)
				}
				if want.By != nil {
					valued++
				}
			}
		}
		return valued
	})
}

func TestWhatIsAbsentStaysAbsent(t *testing.T) {
	forEachSeed(t, func(t *trial) (absent int) {
		policy := t.policy.String() + "file { visible: true !important; editable: true !important; available: true !important; }\n" +
			"tool, exec, network, recipient, resource, pipeline, skill { allow: true !important; available: true !important; }\n"
		p := t.build(t.world, policy)
		for _, req := range t.requests(200) {
			for _, ref := range []checker.Ref{{Type: req.Type, ID: req.ID}, {Type: "mode", ID: req.Mode}, {Type: "tool", ID: req.Tool}} {
				if _, exists := p.World.Facts(ref.Type, ref.ID, 0); exists || ref.ID == "" {
					continue
				}
				if absent++; p.Table.Check(req).Verdict != checker.Deny {
					t.Fatalf("%v is absent, and yet %s is not denied", ref, show(req))
				}
			}
		}
		return absent
	})
}

// never fails if a verdict moves the forbidden way between two projects, and
// returns how many moved the other way.
func (t *trial) never(forbidden int, before, after *project.Project) (moved int) {
	t.Helper()
	for _, req := range t.requests(300) {
		old, now := before.Table.Check(req), after.Table.Check(req)
		switch cmp.Compare(now.Verdict, old.Verdict) {
		case forbidden:
			t.Fatalf("%s\nbefore: %+v\nafter: %+v", show(req), old, now)
		case -forbidden:
			moved++
		}
	}
	return moved
}

const widens, narrows = 1, -1

// adding returns a rule that sets a permission of some type to a value.
func (t *trial) adding(value string) (gen.Rule, string) {
	entityType := t.Types[t.IntN(len(t.Types))]
	grants := gen.Grants(entityType)
	d := gen.Declaration{Property: grants[t.IntN(len(grants))], Value: value, Important: t.IntN(4) == 0}
	return gen.Rule{Layer: gen.Layers()[t.IntN(4)], Selector: t.Selector(entityType), Declarations: []gen.Declaration{d}}, entityType
}

func TestFixedAlwaysWins(t *testing.T) {
	forEachSeed(t, func(t *trial) (clamped int) {
		rule, entityType := t.adding([]string{"false", "ask"}[t.IntN(2)])
		d := rule.Declarations[0]
		t.world.Fixed = []string{gen.Clamp(rule.Selector, d)}
		// A fact under the same selector marks what the clamp is about.
		marker := gen.Rule{Layer: "org", Selector: rule.Selector, Declarations: []gen.Declaration{{Property: "--clamped", Value: "yes"}}}
		grant := gen.Rule{Layer: "(after)", Selector: rule.Selector, Declarations: []gen.Declaration{{Property: d.Property, Value: "true", Important: true}}}
		p := t.build(t.world, t.policy.With(marker, grant).String())
		for _, req := range t.requests(300) {
			if _, marked := p.Table.Value(req, "--clamped"); !marked || req.Type != entityType || (req.Access == checker.Read && d.Property == "editable") {
				continue
			}
			if got := p.Table.Check(req); got.Verdict == checker.Allow || (got.Verdict == checker.Ask && d.Value == "false") {
				t.Fatalf("%s passed the clamp: %+v", show(req), got)
			}
			clamped++
		}
		return clamped
	})
}

func TestFixedNeverGrants(t *testing.T) {
	forEachSeed(t, func(t *trial) int {
		t.world.Fixed = nil
		before := t.build(t.world, t.policy.String())
		entityType := t.Types[0]
		t.world.Fixed = []string{gen.Clamp(entityType, gen.Declaration{Property: gen.Grants(entityType)[0], Value: []string{"true", "ask"}[t.IntN(2)]})}
		return t.never(widens, before, t.build(t.world, t.policy.String()))
	})
}

func TestIncludeNeverWidens(t *testing.T) {
	forEachSeed(t, func(t *trial) int {
		base := t.Standalone(".")
		before := t.build(base, t.policy.String())
		return t.never(widens, before, t.build(t.Narrowing(base), t.policy.String()))
	})
}

func TestAddingFalseNeverWidens(t *testing.T) {
	forEachSeed(t, func(t *trial) int {
		rule, _ := t.adding("false")
		return t.never(widens, t.build(t.world, t.policy.String()), t.build(t.world, t.policy.With(rule).String()))
	})
}

func TestAddingTrueNeverNarrows(t *testing.T) {
	forEachSeed(t, func(t *trial) int {
		rule, _ := t.adding("true")
		return t.never(narrows, t.build(t.world, t.policy.String()), t.build(t.world, t.policy.With(rule).String()))
	})
}

// same fails if any verdict differs, or any value but that of some facts.
func (t *trial) same(before, after *project.Project, facts ...string) (granted int) {
	t.Helper()
	for _, req := range t.requests(150) {
		old, now := before.Table.Check(req), after.Table.Check(req)
		if old.Verdict != now.Verdict {
			t.Fatalf("%s\nbefore: %+v\nafter: %+v", show(req), old, now)
		} else if old.Verdict != checker.Deny {
			granted++
		}
		for _, name := range gen.Properties(req.Type) {
			old, _ := before.Table.Value(req, name)
			if now, _ := after.Table.Value(req, name); old.Text != now.Text && !slices.Contains(facts, name) {
				t.Fatalf("%s of %s\nbefore: %+v\nafter: %+v", name, show(req), old, now)
			}
		}
	}
	return granted
}

func TestShufflingALayerChangesNothing(t *testing.T) {
	forEachSeed(t, func(t *trial) int {
		shuffled := t.policy.With()
		t.Shuffle(len(shuffled.Rules), func(i, j int) { shuffled.Rules[i], shuffled.Rules[j] = shuffled.Rules[j], shuffled.Rules[i] })
		// Only facts follow source order.
		return t.same(t.build(t.world, t.policy.String()), t.build(t.world, shuffled.String()), "language")
	})
}

func TestFormattingKeepsMeaning(t *testing.T) {
	forEachSeed(t, func(t *trial) int {
		var messy strings.Builder
		for _, part := range strings.SplitAfter(strings.ReplaceAll(t.policy.String(), "{ ", "{;"), ";") {
			messy.WriteString(part + []string{"", "\n", "\r\n\r\n\t", " /* a; b { */", "\n/* c */\n"}[t.IntN(5)])
		}
		tidy, diags := cssparse.Format(&diag.Source{Text: messy.String()})
		if again, _ := cssparse.Format(&diag.Source{Text: tidy}); len(diags) > 0 || again != tidy || strings.Count(tidy, "/* ") != strings.Count(messy.String(), "/* ") {
			t.Fatalf("%s\n%s\nbecame\n%s\nand then\n%s", rendered(diags), &messy, tidy, again)
		}
		return t.same(t.build(t.world, messy.String()), t.build(t.world, tidy))
	})
}
