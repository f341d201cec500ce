package checker_test

import (
	"os"
	"testing"

	. "github.com/umwelt-policy/umwelt/checker" //nolint:revive // The tables below name little else.
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// The stored table was written by the first release, whose broker added these guards itself.
func TestPrivateAddressesAndSecretSources(t *testing.T) {
	const folder = "testdata/v1-guards/"
	stored, err := Open(folder + "policy.umwt")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, name := range []string{"umwelt.world.yml", "umwelt.umw"} {
		text, err := os.ReadFile(folder + name)
		if err != nil {
			t.Fatal(err)
		}
		files[name] = string(text)
	}
	today := projecttest.Load(t, testkit.Tree(t, files)).Table

	host := func(id string) Request {
		return Request{Access: Connect, Type: "network", ID: id, Method: "GET", Port: "80"}
	}
	resolved := func(r *Request) { r.Resolved = true }
	for name, c := range map[string]struct {
		request       Request
		today, stored Verdict
	}{
		"a name":                        {host("example.com"), Allow, Allow},
		"a public address":              {with(host("8.8.8.8"), resolved), Allow, Allow},
		"a broad grant":                 {host("172.16.0.1"), Deny, Deny},
		"a short spelling":              {host("127.1"), Deny, Deny},
		"a mapped address":              {host("::ffff:10.0.0.1"), Deny, Deny},
		"NAT64 to a private address":    {host("64:ff9b::a00:1"), Deny, Deny},
		"NAT64 to a public address":     {host("64:ff9b::808:808"), Allow, Allow},
		"named":                         {with(host("127.0.0.1"), resolved), Allow, Allow},
		"beside a named one":            {host("127.0.0.10"), Deny, Deny},
		"named by its first numbers":    {host("10.1.2.3"), Allow, Allow},
		"named in IPv6":                 {host("fd00::7"), Allow, Allow},
		"named for this port":           {with(host("10.2.0.1"), func(r *Request) { r.Port = "443" }), Allow, Allow},
		"named for another port":        {host("10.2.0.1"), Deny, Deny},
		"named by a rule that asks":     {host("10.3.0.1"), Ask, Ask},
		"a start that has no star":      {host("10.4.0.12"), Allow, Deny},
		"named only as an exception":    {host("10.5.0.1"), Deny, Deny},
		"the naming grant is defeated":  {with(host("127.0.0.1"), func(r *Request) { r.Principal = "ana" }), Deny, Deny},
		"listed":                        {host("192.168.0.5"), Allow, Allow},
		"listed, and reached by a name": {with(host("192.168.0.5"), resolved), Deny, Deny},
		"reading a secret's file":       {file(Read, "/keys/tok.txt"), Deny, Deny},
		"deleting it":                   {file(Delete, "/keys/tok.txt"), Deny, Deny},
		"another file":                  {file(Write, "/keys/tok.txt.bak"), Allow, Allow},
		"a secret's variable":           {Request{Access: Use, Type: "env", ID: "TOKEN"}, Deny, Deny},
		"another variable":              {Request{Access: Use, Type: "env", ID: "TOKEN2"}, Allow, Allow},
	} {
		for table, want := range map[*Table]Verdict{today: c.today, stored: c.stored} {
			if d := table.Check(&c.request); d.Verdict != want {
				t.Errorf("%s (stored: %t): got %+v, want %v", name, table == stored, d, want)
			}
			if low, high := table.Bounds(&c.request); want < low || want > high {
				t.Errorf("%s (stored: %t): %v is not between %v and %v", name, table == stored, want, low, high)
			}
		}
	}
	// A variable that needs no grant, such as LANG, is passed on unless it is denied.
	for _, table := range []*Table{today, stored} {
		if _, denied := table.Denial(&Request{Access: Use, Type: "env", ID: "TOKEN"}); !denied {
			t.Errorf("stored: %t: the secret's variable has no denial", table == stored)
		}
	}
}
