package cascade_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/toolcall"
	"github.com/umwelt-policy/umwelt/world"
)

// Every short text is compared, by automata and by arithmetic, with numbers that are near it.
func TestComparisonsAgainstArithmetic(t *testing.T) {
	texts := []string{""}
	for i := 0; len(texts[i]) < 5; i++ {
		for _, c := range "0159.-" {
			texts = append(texts, texts[i]+string(c))
		}
	}
	plain, values := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?$`), map[string]*big.Rat{}
	bounds := []string{"0", "-0", "0.0", "9", "-9", "99.9", "0.01"}
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range texts {
		if !plain.MatchString(text) {
			continue
		}
		values[text], _ = new(big.Rat).SetString(text)
		if random.IntN(25) == 0 {
			bounds = append(bounds, text)
		}
	}
	for _, bound := range bounds {
		for op, holds := range map[string][3]bool{"<": {true}, "<=": {true, true}, ">": {2: true}, ">=": {1: true, 2: true}} {
			sheet := mustLoad(t, &world.World{Views: 1}, fmt.Sprintf("tool[arg-n%s%s] { allow: true; }", op, bound))
			shape, err := cascade.ShapeOf(sheet.Rules[0].Selectors[0])
			if err != nil {
				t.Fatal(err)
			}
			for _, text := range texts {
				n, dim := values[text], shape.Dims[0]
				want := n != nil && holds[n.Cmp(values[bound])+1]
				if dim.Values.Matches(text) != want || dim.Doubtful.Matches(text) != (n == nil) {
					t.Fatalf("%q %s %s: want %t", text, op, bound, want)
				}
			}
		}
	}
}

func TestNumbersAndCaseInCalls(t *testing.T) {
	const tiers = `tool { allow: false; } tool[arg-n>0] { allow: ask; } tool[arg-n>0][arg-n<=100] { allow: true; }`
	for policy, calls := range map[string]map[string]string{
		tiers: {
			`{"n":100}`: "allow", `{"n":"100.00"}`: "allow", `{"n":1e2}`: "allow", `{"n":99.99999999999999999999}`: "allow",
			`{"n":100.00000000000000001}`: "ask", `{"n":[5,101]}`: "ask", `{"n":1e30}`: "ask",
			`{"n":0}`: "deny", `{"n":-1}`: "deny", `{"n":"ten"}`: "deny", `{"n":"1e1"}`: "deny", `{}`: "deny",
		},
		`tool { allow: true; } tool[arg-n>100] { allow: false; }`: {
			`{"n":100}`: "allow", `{}`: "allow", `{"n":100.01}`: "deny", `{"n":1e999}`: "deny",
			`{"n":"1,000"}`: "ask", `{"n":{"a":1}}`: "ask", `{"n":true}`: "ask", `{"n":1e99999}`: "ask",
		},
		`tool:not([arg-n>100]) { allow: true; }`:                  {`{"n":5}`: "allow", `{"n":"many"}`: "deny"},
		`tool { allow: true; } tool[arg-n=100] { allow: false; }`: {`{"n":100.00000000000000001}`: "deny", `{"n":100.1}`: "allow"},
		`tool { allow: true; } tool[arg-env="prod" i] { allow: false; } tool[arg-env="Prod"] { allow: true; }`: {
			`{"env":"PROD"}`: "deny", `{"env":"Prod"}`: "allow", `{"env":"prods"}`: "allow",
		},
		// Without state, an amount that the cap could admit asks.
		`tool { allow: true; max-sum: n 0.3/d; }`: {
			`{"n":0.3}`: "ask", `{"n":[0.1,0.2]}`: "ask", `{"n":[0.2,0.2]}`: "deny", `{"n":[0.2,-0.1]}`: "deny",
			`{"n":0.31}`: "deny", `{"n":-0.1}`: "deny", `{"n":"x"}`: "deny", `{}`: "deny",
		},
	} {
		p := projecttest.FromText(t, "tools: [pay]", policy)
		judge, err := toolcall.New(p.Table, p.World.Root, toolcall.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for args, want := range calls {
			q, err := query.Parse([]byte(`{"tool":"pay","args":` + args + `}`))
			if err != nil {
				t.Fatal(err)
			}
			if got := q.Answer(judge); got.Decision != want {
				t.Errorf("%s\n%s: got %+v, want %s", policy, args, got, want)
			}
		}
	}
}

func TestFaultsInNumbersAndBudgets(t *testing.T) {
	for policy, want := range map[string]string{
		`network[port<1024] { allow: true; }`:                         "only a tool's argument",
		`tool[arg-n<1e3] { allow: true; }`:                            "not a number",
		`tool[arg-n<="1,000"] { allow: true; }`:                       "not a number",
		`tool { max-sum: 500; }`:                                      "not a value of max-sum",
		`tool { max-sum: n -5; }`:                                     "not a value of max-sum",
		`tool { max-sum: n 5/fortnight; }`:                            "not a value of max-sum",
		`file { max-sum: n 5; }`:                                      "file has no property",
		`tool { counted-per: all; }`:                                  "this one has none",
		`tool { ask-above: 1; counted-per: all; }`:                    "this one has none",
		`tool { max-calls: 1; counted-per: mode; }`:                   "not a value of counted-per",
		`tool { max-calls: 1; counted-per: all; counted-per: task; }`: "given twice",
		`tool { taints: confined; }`:                                  "taints cannot give",
		`exec:own { allow: true; }`:                                   "about a file",
	} {
		_, diags := loadText(&world.World{Views: 1}, policy)
		if !diags.HasErrors() || !strings.Contains(diags[0].Message, want) {
			t.Errorf("%s: got %v, want %q", policy, diags, want)
		}
	}
}
