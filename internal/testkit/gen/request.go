package gen

import (
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

// Request makes an access in which every condition on the call is known.
func (g *Gen) Request() *checker.Request {
	r := &checker.Request{Type: g.pick(g.Types...), Requested: g.oneIn(3)}
	r.ID, r.Access = g.pick(IDs(r.Type)...), checker.AccessTo(r.Type)
	r.ArgsKnown, r.Enforces = true, checker.AllDuties
	sometimes := func(entityType string, n int) string {
		if !g.oneIn(n) || (g.Plain && entityType != "mode") {
			return ""
		}
		// The first two ids exist in every world.
		if ids := IDs(entityType); g.oneIn(4) {
			return g.pick(ids...)
		}
		return g.pick(IDs(entityType)[:2]...)
	}
	r.Mode, r.Principal, r.Tool, r.Skill = sometimes("mode", 2), sometimes("principal", 2), sometimes("tool", 3), sometimes("skill", 6)
	if stage := sometimes("stage", 3); stage != "" {
		r.Other = []checker.Ref{{Type: "stage", ID: stage}}
	}
	if !g.Plain && g.oneIn(2) {
		r.Task = g.some("dirty", "secret", checker.Confined)
		r.Args = []checker.Arg{{Name: "env", Value: g.pick("prod", "preview", "dev")}}[:g.IntN(2)]
		if g.oneIn(2) {
			r.Args = append(r.Args, checker.Arg{Name: "n", Value: g.pick("-3", "-2", "0", "0.49", "100", "100.0", "100.01", "501", "many")})
		}
	}
	switch r.Type {
	case "file":
		r.Access = [...]checker.Access{checker.Read, checker.Write, checker.Write, checker.Delete}[g.IntN(4)]
		r.Own = [...]checker.Ownership{checker.Own, checker.NotOwn}[g.IntN(2)]
	case "tool":
		r.Tool = g.pick(r.ID, "")
	case "exec":
		c := &checker.Command{Operands: strings.Fields(g.pick("", "push", "push origin", "stash", "stash drop")), Flags: g.some("-f", "--force", "-r")}
		c.Args = append(append(c.Args, c.Operands...), c.Flags...)
		r.Command = c
	case "network":
		r.Method, r.Scheme, r.Port = g.pick("GET", "POST", "PUT"), g.pick("https", "http"), g.pick("443", "8080")
		r.Path = g.pick("/", "/repos/acme/x", "/repos/other")
	}
	return r
}

// Blur returns a copy of a request in which some things are unknown, or have a
// second name, or are not enforced by the caller.
func (g *Gen) Blur(known *checker.Request) *checker.Request {
	r := *known
	for _, field := range []*string{&r.Method, &r.Scheme, &r.Port, &r.Path} {
		if g.oneIn(3) {
			*field = ""
		}
	}
	r.ArgsKnown = g.oneIn(2)
	if len(r.Args) > 0 && g.oneIn(3) {
		r.Args = []checker.Arg{{Name: r.Args[0].Name, Unknown: true}}
	}
	if g.oneIn(3) {
		r.Own = checker.OwnershipUnknown
	}
	if g.oneIn(4) {
		r.Enforces = [...]checker.Duty{0, checker.Counters, checker.Taints}[g.IntN(3)]
	}
	if r.Command != nil {
		r.Command = g.blurCommand(*r.Command)
		if g.oneIn(3) {
			r.Alias = g.pick("git", "rm")
		}
	}
	return &r
}

func (g *Gen) blurCommand(c checker.Command) *checker.Command {
	cut := func(words *[]string, more *bool) {
		*more = g.oneIn(3)
		if *more {
			*words = (*words)[:g.IntN(len(*words)+1)]
		}
	}
	if g.oneIn(8) {
		return nil
	}
	if len(c.Flags) > 0 && g.oneIn(4) {
		c.AmbiguousFlags, c.Flags = c.Flags[:1], c.Flags[1:]
	}
	cut(&c.Operands, &c.MoreOperands)
	cut(&c.Flags, &c.MoreFlags)
	cut(&c.Args, &c.MoreArgs)
	return &c
}
