package cascade_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"path"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// sampled is a selector with the members of a small universe that it matches.
type sampled struct {
	*cascade.Selector
	shape   *cascade.Shape
	matches big.Int
}

// sample loads n of the selectors that next makes, less those that match nothing in any world.
func sample(t *testing.T, w *world.World, n int, next func() string) []*sampled {
	t.Helper()
	var all []*sampled
	for len(all) < n {
		sheet, diags := loadText(w, next()+" { available: false; }")
		if len(diags) > 0 {
			continue
		}
		s := sheet.Rules[0].Selectors[0]
		shape, err := cascade.ShapeOf(s)
		if err != nil {
			t.Fatal(err)
		}
		if !shape.Empty {
			all = append(all, &sampled{Selector: s, shape: shape})
		}
	}
	return all
}

// comparePairs holds Inside to the universe. Where that shows no difference and
// Inside claims one, differs must prove it.
func comparePairs(t *testing.T, all []*sampled, differs func(g, d *sampled) bool) {
	t.Helper()
	insides := 0
	for _, g := range all {
		for _, d := range all {
			got, err := g.shape.Inside(d.shape)
			want := new(big.Int).AndNot(&g.matches, &d.matches).Sign() == 0
			if err != nil || (got && !want) || (!got && want && !differs(g, d)) {
				t.Fatalf("%s inside %s: got %t, %v", g.Text, d.Text, got, err)
			}
			if got && g != d {
				insides++
			}
		}
	}
	if insides < len(all) {
		t.Errorf("only %d pairs were nested", insides)
	}
}

func TestContainmentOfPathsAgreesWithBruteForce(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	join := func(choices ...string) string {
		return pick(choices...) + pick(append(choices, "", "")...) + pick(pick(choices...), "", "")
	}
	simple := func() string {
		text := fmt.Sprintf(":glob(%q)", join("a", "b", ".", "/", "/a/", "*", "**", "**/", "?", "[ab]", "[!a]"))
		if random.IntN(2) == 0 {
			text = fmt.Sprintf("[%s%s%q]", pick("path", "name", "ext"), pick("=", "^=", "$=", "*="), join("a", "b", "a", ".", "/"))
		}
		return pick(text, text, text, ":not("+text+")")
	}
	all := sample(t, &world.World{}, 90, func() string {
		return pick("", "", "", "dir"+simple()+pick(" ", " > "), "dir#/ > ", "dir#a dir"+simple()+" ") + "file" + simple() + pick("", "", simple())
	})
	matcher := func(id string) func(cascade.Compound) bool {
		return cascade.Matcher(t, "file", id, world.Facts{}, &checker.Request{})
	}
	count := 0
	var visit func(id string)
	visit = func(id string) {
		if id != "/" && id == path.Clean(id) {
			matches := matcher(id)
			for _, s := range all {
				if matches(s.Target) {
					s.matches.SetBit(&s.matches, count, 1)
				}
			}
			count++
		}
		for i := 0; len(id) < 6 && i < len("abz./"); i++ {
			visit(id + "abz./"[i:i+1])
		}
	}
	visit("/")
	comparePairs(t, all, func(g, d *sampled) bool {
		only, err := automata.Minus(g.shape.IDs, d.shape.IDs)
		if err != nil {
			t.Fatal(err)
		}
		id, _ := only.Witness(glob.IDs("file"))
		return matcher(id)(g.Target) && !matcher(id)(d.Target)
	})
}

func TestContainmentInEveryDimensionAgreesWithBruteForce(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 0))
	compound := func(text string, simples ...string) string {
		for range random.IntN(3) {
			simple := simples[random.IntN(len(simples))]
			text += [...]string{simple, simple, ":not(" + simple + ")"}[random.IntN(3)]
		}
		return text
	}
	w := &world.World{Entities: []world.Entity{{Type: "exec", ID: "x", Facts: []world.Facts{{Attributes: map[string]string{"v": ""}}}}}}
	all := sample(t, w, 120, func() string {
		return compound("mode", ".c", "[id=m]") + " " + compound("exec", ".c", "[id=a]", "[id^=a]", "[v]", "[v=p]", "[v^=p]", ":flag(-f)", ":command(x)", ":command(x y)")
	})
	// Each dimension has one value for every case that the selectors tell apart.
	dimensions := [][]string{{"", "m", "z"}, {"", "c"}, {"a", "ab", "z"}, {"", "c"}, {"", "p", "pq", "z"}, {"", "-f"}, {"", "x", "x y"}}
	for n := 0; ; n++ {
		var v [7]string
		rest := n
		for i, values := range dimensions {
			v[i], rest = values[rest%len(values)], rest/len(values)
		}
		if rest > 0 {
			break
		}
		req := &checker.Request{Command: &checker.Command{Flags: strings.Fields(v[5]), Operands: strings.Fields(v[6])}}
		facts := world.Facts{Classes: strings.Fields(v[3])}
		if v[4] != "" {
			facts.Attributes = map[string]string{"v": v[4]}
		}
		context, target := cascade.Matcher(t, "mode", v[0], world.Facts{Classes: strings.Fields(v[1])}, req), cascade.Matcher(t, "exec", v[2], facts, req)
		for _, s := range all {
			if context(s.Context[0]) && target(s.Target) {
				s.matches.SetBit(&s.matches, n, 1)
			}
		}
	}
	comparePairs(t, all, func(_, _ *sampled) bool { return false })
}
