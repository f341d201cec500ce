package diff

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// seeds is how many pairs a property test tries; UMWELT_SEEDS asks for more.
func seeds(usual uint64) uint64 {
	if n, err := strconv.ParseUint(os.Getenv("UMWELT_SEEDS"), 10, 64); err == nil {
		return n
	}
	return usual
}

func loadFiles(t testing.TB, w *gen.World, p gen.Policy) *project.Project {
	files := w.Files()
	files[gen.PolicyFile] = p.String()
	return projecttest.Load(t, testkit.Tree(t, files))
}

// mutate makes a few of the edits that people make.
func mutate(g *gen.Gen, w *gen.World, p gen.Policy) (*gen.World, gen.Policy) {
	next := *w
	next.Ignore = maps.Clone(w.Ignore)
	p = p.With()
	for range 1 + g.IntN(2)*g.IntN(3) {
		i, other := g.IntN(len(p.Rules)), g.Standalone(".")
		switch g.IntN(11) {
		case 0, 1:
			p = p.With(g.Rule(g.Types[g.IntN(len(g.Types))]))
		case 2, 3:
			p.Rules[i].Selector, p.Rules[i].Nested = "pipeline", nil
			p.Rules[i].Declarations = []gen.Declaration{{Property: "language", Value: "go"}}
		case 4:
			p.Rules[i].Layer = gen.Layers()[g.IntN(len(gen.Layers()))]
		case 5:
			p.Rules[i].Declarations = slices.Clone(p.Rules[i].Declarations)
			d := &p.Rules[i].Declarations[0]
			if d.Important = g.IntN(3) == 0; slices.Contains([]string{"allow", "visible", "editable", "available"}, d.Property) {
				d.Value = []string{"true", "ask", "false"}[g.IntN(3)]
			}
		case 6:
			next.Fixed = other.Fixed
		case 7:
			next.Ignore = other.Ignore
		case 8:
			if next.Base == nil {
				next.Discover, next.Projections = other.Discover, other.Projections
			}
		case 9:
			if next.Base == nil {
				next.Entities = other.Entities
			}
		default:
			if next.Base == nil {
				next = *g.Narrowing(new(next))
			} else if next.Base.Root == "." {
				next = *next.Base
			}
		}
	}
	return &next, p
}

// confirm puts an example, as printed, to `decide` on both sides.
func confirm(t testing.TB, ch *Change, sides ...*project.Project) {
	t.Helper()
	for i, want := range []*string{ch.Before, ch.After} {
		judge, err := toolcall.New(sides[i].Table, sides[i].World.Root, toolcall.Options{})
		if err != nil {
			t.Fatal(err)
		}
		q, err := query.Parse(prove.JSON(ch.Example))
		if err != nil {
			t.Fatal(err)
		}
		if got := said(q.Answer(judge)); string(prove.JSON(got)) != string(prove.JSON(want)) {
			t.Errorf("decide says %s on side %d of %s", prove.JSON(got), i, prove.JSON(ch))
		}
	}
	if ch.Note == "" && string(prove.JSON(ch.Before)) == string(prove.JSON(ch.After)) {
		t.Errorf("%s shows no change", prove.JSON(ch))
	}
}

// more returns what a request may do on one table and not on another.
func more(req *checker.Request, hi, lo *project.Project) string {
	if hi.Table.Check(req).Verdict > lo.Table.Check(req).Verdict && !spent(lo.Table, req) {
		return "decision"
	}
	for _, p := range []*project.Project{hi, lo} {
		probe := *req
		if v, _ := p.Table.Value(&probe, "available"); v.Text == "false" && v.Source == "" {
			return ""
		}
	}
	for _, name := range gen.Properties(req.Type) {
		x, hasX := hi.Table.Value(req, name)
		y, hasY := lo.Table.Value(req, name)
		switch p := lo.Sheet.Property(name); {
		case name == "frozen" && x.Text == "false" && y.Text != "false":
			return name
		case p.Kind == cascade.Cap && hasY && (!hasX || (x.Amount != y.Amount && x.Amount < y.Amount == p.Rising)):
			return name
		case p.Kind == cascade.List && name != "deny" && hasY && len(without(strings.Split(y.Text, ", "), strings.Split(x.Text, ", "))) > 0:
			return name
		}
	}
	return ""
}

func spent(t *checker.Table, req *checker.Request) bool {
	return slices.ContainsFunc(t.Limits(req), func(l checker.Limit) bool { return l.Count == 0 })
}

func TestExamplesAreConfirmedAndNothingIsMissed(t *testing.T) {
	outcomes := map[[2]bool]int{}
	for seed := range seeds(250) {
		g := gen.New(seed)
		if seed%2 == 0 {
			g.Types = []string{g.Types[g.IntN(len(g.Types))]}
		}
		w, p := g.World(), g.Policy(2+g.IntN(10))
		w2, p2 := mutate(g, w, p)
		before, after := loadFiles(t, w, p), loadFiles(t, w2, p2)
		r, err := Compare(before, after)
		if err != nil || len(r.Incomplete) > 0 {
			t.Fatalf("seed %d: %v %s", seed, err, prove.JSON(r))
		}
		outcomes[[2]bool{len(r.Widened) > 0, len(r.Narrowed) > 0}]++
		for i, list := range [][]*Change{r.Widened, r.Narrowed} {
			for _, ch := range list {
				confirm(t, ch, before, after)
				if rank := []string{"deny", "ask", "allow"}; ch.Example.Property == "" && slices.Index(rank, *ch.Before) < slices.Index(rank, *ch.After) != (i == 0) {
					t.Errorf("%s goes the wrong way", prove.JSON(ch))
				}
			}
		}
		for range 1500 {
			req := g.Request()
			if what := more(req, after, before); what != "" && len(r.Widened) == 0 {
				t.Errorf("missed a widening of the %s for %+v", what, req)
				break
			}
			if what := more(req, before, after); what != "" && len(r.Narrowed) == 0 {
				t.Errorf("missed a narrowing of the %s for %+v", what, req)
				break
			}
		}
		if t.Failed() {
			t.Fatalf("seed %d:\n%s%v\n%s\nagainst\n%s%v\n%s\n%s", seed, w, w.Ignore, p, w2, w2.Ignore, p2, prove.JSON(r))
		}
	}
	if len(outcomes) < 4 || slices.Min(slices.Collect(maps.Values(outcomes))) < 10 {
		t.Errorf("some outcome is hardly tested: %v", outcomes)
	}
}

// Each of several edits, to types that do not meet, must be reported by itself.
func TestOneChangeDoesNotHideAnother(t *testing.T) {
	types := []string{"file", "exec", "network", "recipient"}
	for seed := range seeds(60) {
		g := gen.New(seed)
		g.Types = types
		w, p := g.World(), g.Policy(10)
		next := p
		for _, entityType := range types {
			next = next.With(g.Rule(entityType))
		}
		before, after := loadFiles(t, w, p), loadFiles(t, w, next)
		r, err := Compare(before, after)
		if err != nil {
			t.Fatal(err)
		}
		for range 1500 {
			req := g.Request()
			about := func(ch *Change) bool { return strings.HasPrefix(ch.Example.Entity, req.Type+"#") }
			if (more(req, after, before) != "" && !slices.ContainsFunc(r.Widened, about)) || (more(req, before, after) != "" && !slices.ContainsFunc(r.Narrowed, about)) {
				t.Fatalf("seed %d: missed %+v in %s", seed, req, prove.JSON(r))
			}
		}
	}
}

func TestRefactoringIsNoChange(t *testing.T) {
	respell := strings.NewReplacer(`file[path^="src/"]`, `file:glob("/src/")`, `:glob("src/**")`, `[path^="./src/"]`, "[ext=py]", `[name$=".py"]`, "900MB", "900mb", "90s", "1.5m")
	for seed := range seeds(80) {
		g := gen.New(seed)
		w, p := g.World(), g.Policy(15)
		next := p.With(p.Rules[g.IntN(len(p.Rules))])
		g.Shuffle(len(next.Rules), func(i, j int) { next.Rules[i], next.Rules[j] = next.Rules[j], next.Rules[i] })
		files := w.Files()
		files["rules.umw"] = respell.Replace(next.String()) + "file { --note: moved; }\n"
		files[gen.PolicyFile] = fmt.Sprintf("/* seed %d */\n@import \"rules.umw\";\n", seed)
		r, err := Compare(loadFiles(t, w, p), projecttest.Load(t, testkit.Tree(t, files)))
		if got := string(prove.JSON(r)); err != nil || got != `{"widened":[],"narrowed":[]}` {
			t.Fatalf("seed %d: %v %s\n%s", seed, err, got, p)
		}
	}
}
