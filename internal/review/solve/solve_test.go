package solve_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
)

type point [3]solve.Value

// formula pairs a Lit with a plain function that means the same.
type formula struct {
	lit   solve.Lit
	holds func(point) bool
}

func TestSolveAgreesWithBruteForce(t *testing.T) {
	words := strings.Fields("a aa aab ab aba b ba bab bb")
	var texts []a.Expr
	for _, w := range words {
		texts = append(texts, a.Text(w))
	}
	domain := a.MustBuild(a.Alt(texts...))
	patterns := strings.Fields("a* b* *a *b *ab* a ab bb ?? ?a* aa* *")
	satisfiable := 0
	const rounds = 3000
	for seed := range uint64(rounds) {
		r, c := rand.New(rand.NewPCG(seed, 1)), solve.New()
		vars := []solve.Var{c.Var(domain, false), c.Var(domain, false), c.Var(domain, true)}
		var made []formula
		for range 12 {
			i := r.IntN(3)
			if r.IntN(4) == 0 {
				set := slices.DeleteFunc(slices.Clone(words), func(string) bool { return r.IntN(2) == 0 })
				made = append(made, formula{c.Among(vars[i], set), func(p point) bool { return slices.Contains(set, p[i].Text) }})
				continue
			}
			l, err := glob.Wildcard(patterns[r.IntN(len(patterns))])
			if err != nil {
				t.Fatal(err)
			}
			made = append(made, formula{c.In(vars[i], l), func(p point) bool { return p[i].Present && l.Matches(p[i].Text) }})
		}
		draw := func() formula {
			f := made[r.IntN(len(made))]
			if r.IntN(2) == 0 {
				return formula{f.lit.Not(), func(p point) bool { return !f.holds(p) }}
			}
			return f
		}
		goal := formula{solve.True, func(point) bool { return true }}
		for range 6 + r.IntN(24) {
			x, y, z, out, before := draw(), draw(), draw(), draw(), goal
			clause := formula{c.Pool([]solve.Lit{out.lit, x.lit, y.lit, z.lit}).Any(out.lit), func(p point) bool { return x.holds(p) || y.holds(p) || z.holds(p) }}
			if made = append(made, clause); r.IntN(3) > 0 {
				goal = formula{c.And(goal.lit, clause.lit), func(p point) bool { return before.holds(p) && clause.holds(p) }}
			}
		}
		want := false
		for _, x := range words {
			for _, y := range words {
				for _, z := range append(words, "") {
					want = want || goal.holds(point{solve.Text(x), solve.Text(y), {Text: z, Present: z != ""}})
				}
			}
		}
		m, err := c.Solve(goal.lit)
		if err != nil || (m != nil) != want {
			t.Fatalf("seed %d: found %v (%v), want %v", seed, m != nil, err, want)
		}
		if m == nil {
			continue
		}
		satisfiable++
		for _, v := range vars[:2] {
			if !m.Get(v).Present {
				m.Try(solve.Change{Var: v, Value: solve.Text("a")})
			}
		}
		if !goal.holds(point{m.Get(vars[0]), m.Get(vars[1]), m.Get(vars[2])}) {
			t.Fatalf("seed %d: the model does not satisfy the formula", seed)
		}
	}
	if satisfiable < rounds/10 || satisfiable > rounds*9/10 {
		t.Errorf("%d of %d formulas were satisfiable, so one answer is hardly tested", satisfiable, rounds)
	}
}

func TestRunningOutOfBudgetIsNoProof(t *testing.T) {
	c := solve.New()
	v, goal := c.Var(a.All(), false), solve.True
	for letter := 'a'; letter <= 'z'; letter++ {
		l, err := glob.Wildcard("*" + string(letter) + "*")
		if err != nil {
			t.Fatal(err)
		}
		goal = c.And(goal, c.In(v, l))
	}
	c.Budget = 1_000_000
	for range 2 {
		if m, err := c.Solve(goal); m != nil || !errors.Is(err, solve.ErrBudget) {
			t.Errorf("got %v, %v; want ErrBudget", m, err)
		}
	}
}
