package diff

import (
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
)

func TestGuardsAreAuthority(t *testing.T) {
	const (
		open  = "discover: [{matcher: filesystem, root: .}]\nprojections: [{type: network, match: \"*\"}, {type: env, match: \"*\"}]\n"
		lists = open + "hosts: [127.0.0.1]\n"
		broad = "network, env { allow: true; } file { editable: true; }\n"
		named = broad + "network#127.0.0.1 { allow: true; }"
	)
	secret := func(source string) string {
		return open + `entities: [{type: secret, id: s, attributes: {source: "` + source + `"}}]`
	}
	for name, c := range map[string]struct{ world, policy, newWorld, newPolicy, want string }{
		"naming an address": {open, broad, open, named,
			`+ added network#127.0.0.1 { allow: true; }: deny>allow {"access":"connect","entity":"network#127.0.0.1"}`},
		"no longer naming it": {open, named, open, broad,
			`- removed network#127.0.0.1 { allow: true; }: allow>deny {"access":"connect","entity":"network#127.0.0.1"}`},
		"naming a listed address": {lists, broad, lists, named,
			`+ added network#127.0.0.1 { allow: true; }: deny>allow {"access":"connect","entity":"network#127.0.0.1","resolved":true}`},
		"listing an address": {open, broad, lists, broad,
			`+ added network#127.0.0.1: deny>allow {"access":"connect","entity":"network#127.0.0.1"}`},
		"naming a public address": {open, broad, open, broad + "network#8.8.8.8 { allow: true; }", ""},
		"a secret's file": {secret("file:tok.txt"), broad, open, broad,
			`+ removed the guard on file#/tok.txt: deny>allow {"access":"read","entity":"file#/tok.txt"}` + "\nremoved secret#s"},
		"a secret's script": {secret("command:./tok.sh"), broad, open, broad,
			`+ removed the guard on file#/tok.sh: ask>allow {"access":"write","entity":"file#/tok.sh"}` + "\nremoved secret#s"},
		"a secret's variable": {secret("env:TOKEN"), broad, open, broad,
			`+ removed the guard on env#TOKEN: deny>allow {"access":"use","entity":"env#TOKEN"}` + "\nremoved secret#s"},
	} {
		t.Run(name, func(t *testing.T) {
			got := summary(t, projecttest.FromText(t, c.world, c.policy), projecttest.FromText(t, c.newWorld, c.newPolicy))
			if diff := gocmp.Diff(c.want, strings.Join(got, "\n")); diff != "" {
				t.Errorf("got\n%s\n%s", strings.Join(got, "\n"), diff)
			}
		})
	}
}
