package cascade_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
)

func TestTheTableAgreesWithTheReferenceOnPrivateAddresses(t *testing.T) {
	const world = "hosts: [10.1.0.1]\nprojections: [{type: network, match: \"*\"}]\n"
	ids := []string{"", "#10.1.0.1", "#10.1.0.2", `:glob("10.1.*")`, `:glob("1*")`, ":not(#10.1.0.1)", `[id="::1"]`}
	conditions := []string{"", "", `[method="GET"]`, `[port="443"]`}
	values := []string{"true", "true", "ask", "false", "true !important"}
	r := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	causes := map[checker.Cause]int{}
	for range 60 {
		var policy strings.Builder
		for range 4 {
			fmt.Fprintf(&policy, "network%s%s { allow: %s; }\n", pick(ids...), pick(conditions...), pick(values...))
		}
		p := projecttest.FromText(t, world, policy.String())
		ref := reference(p)
		for range 30 {
			req := &checker.Request{
				Access: checker.Connect, Type: "network", ID: pick("10.1.0.1", "10.1.0.2", "10.2.0.1", "::1", "1.1.1.1"),
				Method: pick("", "GET", "PUT"), Port: pick("80", "443"), Resolved: r.IntN(2) == 0,
			}
			want, err := ref.Explain(req)
			if err != nil {
				t.Fatal(err)
			}
			got := p.Table.Check(req)
			if got.Verdict != want.Verdict {
				t.Fatalf("%s%s\ntable: %+v\nreference: %v", &policy, show(req), got, want.Verdict)
			}
			causes[got.Cause]++
			resolved, err := ref.Resolve(req, p.Sheet.Property("allow"))
			if value, _ := p.Table.Value(req, "allow"); err != nil || value.Text != resolved.Value.Text {
				t.Fatalf("%s%s\ntable's value: %s\nreference: %+v, %v", &policy, show(req), value.Text, resolved.Value, err)
			}
		}
	}
	if causes[checker.PrivateAddress] == 0 || causes[checker.Rule] == 0 {
		t.Errorf("the requests miss a kind of answer: %v", causes)
	}
}
