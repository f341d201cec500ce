package cascade_test

import (
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestUnicodeSpellings(t *testing.T) {
	const (
		all     = "discover: [{matcher: filesystem, root: .}]\n"
		open    = "file { visible: true; }\n"
		closed  = "file { visible: false; }\n"
		allowed = checker.Allow
		denied  = checker.Deny
	)
	for _, c := range []struct {
		world, policy string
		// The verdicts on NAME/pay.csv, as the rule spells it and as it does not.
		same, other checker.Verdict
	}{
		{all, open + `file:glob("/NAME/") { visible: false; }`, denied, denied},
		{all, open + `file:glob("**/{x,NAME}/*.csv") { visible: false; }`, denied, denied},
		{all, open + `file:glob("/Geh?lter/") { visible: false; }`, denied, denied},
		{all, open + `file:glob("/Geh[äö]lter/") { visible: false; }`, denied, denied},
		{all, open + `file[path="NAME/pay.csv"] { visible: false; }`, denied, denied},
		{all, open + `file[path^="NAME/"] { visible: false; }`, denied, denied},
		{all, open + `file[path*="NAME"] { visible: false; }`, denied, denied},
		{all, open + `dir[name="NAME"] file { visible: false; }`, denied, denied},
		{all, open + `dir[path="NAME"] > file { visible: false; }`, denied, denied},
		{all + `fixed: {'file:glob("/NAME/")': {visible: false}}`, open, denied, denied},
		{`discover: [{matcher: filesystem, root: ., exclude: ["/NAME/"]}]`, open, denied, denied},
		{all, open + `file:glob("/Gehalter/") { visible: false; }`, allowed, allowed},

		// Nothing is granted under a spelling that the policy does not have.
		{all, closed + `file:glob("/NAME/") { visible: true; }`, allowed, denied},
		{all, closed + `dir[name="NAME"] file { visible: true; }`, allowed, denied},
		{all, open + `file:not(:glob("/NAME/")) { visible: false; }`, allowed, denied},
		{all, closed + `file:not(:glob("/NAME/")) { visible: true; }`, denied, denied},
		{all, `file:glob("/NAME/") { visible: false; } file[path="NAME/pay.csv"] { visible: true; }`, allowed, denied},
		{all, `file:glob("/NAME/") { visible: false; } file:glob("/NAME/") { visible: true; }`, denied, denied},
		{`discover: [{matcher: filesystem, root: NAME}]`, open, allowed, denied},
	} {
		for _, names := range [][2]string{{"Geh\u00e4lter", "Geha\u0308lter"}, {"Geha\u0308lter", "Geh\u00e4lter"}} {
			spell := strings.NewReplacer("NAME", names[0]).Replace
			p := projecttest.Load(t, testkit.Tree(t, map[string]string{
				"umwelt.world.yml": spell(c.world), "umwelt.umw": spell(c.policy), names[0] + "/pay.csv": "", names[1] + "/pay.csv": "",
			}))
			for i, want := range []checker.Verdict{c.same, c.other} {
				req := &checker.Request{Access: checker.Read, Type: "file", ID: "/" + names[i] + "/pay.csv"}
				if got := verdictOf(t, p, req); got != want {
					t.Errorf("%+q with %+q: %+q is %v, want %v", spell(c.world), spell(c.policy), req.ID, got, want)
				}
			}
		}
	}
}
