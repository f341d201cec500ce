package acc

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestCheck(t *testing.T) {
	for _, good := range []string{"*", "data:*", "data:read", "a:b:c", "a:b:*", "k8s.io:get_pod-2"} {
		if err := Check(good); err != nil {
			t.Errorf("Check(%q) = %v", good, err)
		}
	}
	for _, bad := range []string{"", "data", "data:", ":read", "a::b", "*:read", "data:re*", "a:*:b", "Data:read", "data:re ad", "data:r\u00e9ad"} {
		if Check(bad) == nil {
			t.Errorf("Check(%q) accepts it", bad)
		}
	}
}

func TestHolds(t *testing.T) {
	set, err := Parse("data:* social:write infra:read", "data:delete infra:*")
	if err != nil {
		t.Fatal(err)
	}
	asked := strings.Fields("data:read data:a:b data:delete data:* database:read social:write social:* infra:read * data:")
	want := strings.Fields("data:delete data:* database:read social:* infra:read * data:")
	if diff := cmp.Diff(want, set.Missing(asked)); diff != "" {
		t.Error(diff)
	}
}

func TestAnAgentHandsAWorkerTheIntersection(t *testing.T) {
	roles := DefaultRoles()
	got := roles["agent"].Intersect(roles["worker"]).Granted()
	if diff := cmp.Diff([]string{"data:read", "external:fetch"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestNoChainGains(t *testing.T) {
	patterns := strings.Fields("* a:* a:x a:y a:x:* a:x:z ab:* ab:x b:* b:x")
	concrete := strings.Fields("a:x a:y a:w a:x:z a:x:w ab:x ab:y b:x b:y c:x")
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(most int) (list []string) {
		for range random.IntN(most + 1) {
			list = append(list, patterns[random.IntN(len(patterns))])
		}
		return list
	}
	for range 2000 {
		chain, lost := DefaultRoles()["admin"], map[string]bool{}
		for range 4 {
			granted, denied := pick(5), pick(1)
			link, err := New(granted, denied)
			if err != nil {
				t.Fatal(err)
			}
			// Each link passes through the text form, as it does through a table.
			chain = chain.Intersect(link)
			if chain, err = Parse(strings.Join(chain.Granted(), " "), strings.Join(chain.Denied(), " ")); err != nil {
				t.Fatal(err)
			}
			for _, c := range concrete {
				matches := func(p string) bool { return p == c || (p[len(p)-1] == '*' && strings.HasPrefix(c, p[:len(p)-1])) }
				lost[c] = lost[c] || !slices.ContainsFunc(granted, matches) || slices.ContainsFunc(denied, matches)
				if chain.Holds(c) == lost[c] {
					t.Fatalf("%v: Holds(%s) = %v after %v less %v", chain, c, lost[c], granted, denied)
				}
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("data:* a:b", "data:delete")
	f.Fuzz(func(t *testing.T, granted, denied string) {
		set, err := Parse(granted, denied)
		if err != nil {
			return
		}
		for _, c := range strings.Fields(denied) {
			if set.Holds(c) {
				t.Errorf("holds the denied %q", c)
			}
		}
	})
}
