package checker_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
)

// spellings returns an id in every mixture of cases.
func spellings(id string) []string {
	all := []string{""}
	for _, c := range strings.Split(id, "") {
		var longer []string
		for _, start := range all {
			longer = append(longer, start+strings.ToLower(c))
			if strings.ToUpper(c) != strings.ToLower(c) {
				longer = append(longer, start+strings.ToUpper(c))
			}
		}
		all = longer
	}
	return all
}

// The patterns multiply, so that they need several machines, alone and in teams.
// Each denial is compared with its own automaton, tried on every spelling.
func TestTheIndexFindsWhatEachPatternHolds(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	name := func() string { return pick("a", "B", "0", "1", "01", "123456789", "923456781") }
	for _, size := range []int{1, 3, 10, 30, 60, 120} {
		policy, langs := "file { editable: true; }\n", []*automata.Lang{}
		for range size {
			shape := pick("/%s/%s/**/*.%s", "/%s/**/*%s.%s", "**/%s/%s/%s/", "**/%s/**/%s/**/*.%s", "**/*%s*%s??%s", "/%s/%s/%s")
			pattern := fmt.Sprintf(shape, name(), name(), name())
			l, err := glob.Lang("file", pattern)
			if err != nil {
				t.Fatal(err)
			}
			policy, langs = policy+fmt.Sprintf("file:glob(%q) { editable: false; }\n", pattern), append(langs, l)
		}
		table := projecttest.FromText(t, "projections: [{type: file, root: .}]\n", policy).Table
		isDenied := func(ids ...string) bool {
			for _, id := range ids {
				for _, l := range langs {
					if l.Matches(id) {
						return true
					}
				}
			}
			return false
		}
		for range 1000 {
			id := ""
			for range 1 + random.IntN(4) {
				id += "/" + pick(name(), name(), "A", "b", name()+"."+name())
			}
			for ignoreCase, want := range map[bool]bool{false: isDenied(id), true: isDenied(spellings(id)...)} {
				d := table.Check(&checker.Request{Access: checker.Write, Type: "file", ID: id, IgnoreCase: ignoreCase})
				if (d.Verdict == checker.Deny) != want {
					t.Fatalf("%s, ignoring case %v: got %+v under\n%s", id, ignoreCase, d, policy)
				}
			}
		}
	}
}
