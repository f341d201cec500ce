package broker_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
)

func TestTaskHasItsPrincipalModeAndExpiry(t *testing.T) {
	onBothStores(t, `mode#review file { editable: false; } principal#bo tool#mail { allow: false; }`, func(_ *testing.T, s *site) {
		b := s.open()
		ana := b.task(broker.TaskSpec{Principal: "ana", Mode: "review", TTL: time.Minute})
		bo := b.task(broker.TaskSpec{Principal: "bo", Mode: "build"})
		b.want("resource_scope", ana, put("docs/a.md"))
		b.want("ran", bo, put("docs/a.md"))
		b.want("ran", ana, mail("x@example.com"))
		b.want("least_privilege", bo, mail("x@example.com"))
		b.want("least_privilege", bo, broker.Call{Tool: "absent"})

		for _, h := range []broker.Handle{"", "junk", ana[:len(ana)-1], bo + "x", broker.Handle(b.id(ana)), "umwh1.\x00."} {
			b.want("authentication", h, note())
		}
		b.want("malformed", ana, broker.Call{Tool: "get", Args: []byte(`{"path":"docs/a.md","path":"private/pay.csv"}`)})
		b.want("malformed", ana, broker.Call{Tool: "note", Args: make([]byte, broker.MaxArgs+1)})

		s.clock.add(time.Minute)
		b.want("expiry", ana, note())
		b.want("ran", bo, note())
	})
}

func TestBadTasksAreRefused(t *testing.T) {
	t.Parallel()
	b := newSite(t, "").open()
	one := func(g broker.Grant) broker.TaskSpec { return broker.TaskSpec{Grants: []broker.Grant{g}} }
	for want, spec := range map[string]broker.TaskSpec{
		`no principal "eve"`:       {Principal: "eve"},
		`no mode "root"`:           {Mode: "root"},
		"lifetime":                 {TTL: -time.Second},
		"request is longer":        {Request: strings.Repeat("x", broker.MaxRequest+1)},
		"grants are longer":        {Sheet: strings.Repeat(" ", broker.MaxSheet+1)},
		"not both":                 {Sheet: "tool {}", Grants: []broker.Grant{{Tool: "get"}}},
		"grants:2":                 {Sheet: "\ntool { alow: true; }"},
		"folder":                   {Sheet: "file#/private { visible: false; }"},
		"cannot use @import":       {Sheet: `@import "umwelt.umw";`},
		`no tool "gte"`:            one(broker.Grant{Tool: "gte"}),
		"could not be enforced":    one(broker.Grant{Tool: "opaque", Operation: "read", Resource: "/docs/"}),
		"needs an operation":       one(broker.Grant{Tool: "get", Resource: "/docs/"}),
		`grant 1: bad pattern`:     one(broker.Grant{Tool: "get", Operation: "read", Resource: "docs/"}),
		`no argument "amuont"`:     one(broker.Grant{Tool: "pay", Args: map[string]string{"amuont": "5"}}),
		"unknown operation":        one(broker.Grant{Tool: "get", Operation: "peek"}),
		"cap is malformed":         one(broker.Grant{Tool: "get", MaxRate: "1/s; } tool { allow: true"}),
		"cannot be the name of an": one(broker.Grant{Tool: "get", Args: map[string]string{"a]": "b"}}),
	} {
		_, _, err := b.OpenTask(t.Context(), spec)
		wantError(t, err, want)
	}
}

func TestGrantsIntersectTheTable(t *testing.T) {
	onBothStores(t, `file#/docs/b.md { visible: false; }`, func(t *testing.T, s *site) {
		first := s.open()
		typed := first.task(broker.TaskSpec{Grants: []broker.Grant{
			{Tool: "get", Operation: "read", Resource: "/docs/"},
			{Tool: "get", Operation: "read", Resource: "/inbox/", MaxCalls: 1},
			{Tool: "put", Operation: "write", Resource: "/out/*.md"},
			{Tool: "remove", Operation: "write", Resource: "/out/*.md"},
			{Tool: "mail", Recipients: []string{"*@example.com", `o"), tool\@x.org`}, MaxCalls: 2},
			{Tool: "download", Operation: "connect", Resource: "*.example.com", MaxRate: "1/min"},
			{Tool: "pay", Args: map[string]string{"amount": "5"}},
		}})
		sheet := first.task(broker.TaskSpec{Sheet: `tool#get, tool#note { allow: true; } file:glob("/private/") { visible: false; }`})
		whole := first.task(broker.TaskSpec{Grants: []broker.Grant{{Tool: "get"}}})
		none := first.task(broker.TaskSpec{Grants: []broker.Grant{}})
		nobody := first.task(broker.TaskSpec{Grants: []broker.Grant{{Tool: "mail", Recipients: []string{}}}})
		two := first.task(broker.TaskSpec{Grants: []broker.Grant{
			{Tool: "mail", Recipients: []string{"*@a.example"}, MaxCalls: 1}, {Tool: "mail", Recipients: []string{"*@b.example"}, MaxCalls: 2},
		}})
		check(t, first.Close())

		// Another replica needs no compiler.
		b := s.open(func(o *broker.Options) { o.Compile = nil })
		for _, step := range []struct {
			want string
			h    broker.Handle
			call broker.Call
		}{
			{"ran", typed, get("docs/a.md")},
			{"resource_scope", typed, get("docs/b.md")},
			{"resource_scope", typed, get("docs/../private/pay.csv")},
			{"ran", typed, get("inbox/mail.txt")},
			{"rate_count", typed, get("inbox/mail.txt")},
			{"ran", typed, get("docs/a.md")},
			{"ran", typed, put("out/new.md")},
			{"resource_scope", typed, put("docs/a.md")},
			{"resource_scope", typed, remove("out/new.md")},
			{"least_privilege", typed, note()},
			{"egress", typed, mail("a@example.com, b@example.org")},
			{"ran", typed, mail("a@example.com, b@example.com")},
			{"ran", typed, mail("a@example.com")},
			{"rate_count", typed, mail("a@example.com")},
			{"egress", typed, download("https://example.org/")},
			{"ran", typed, download("https://www.example.com/")},
			{"rate_count", typed, download("https://www.example.com/")},
			{"ran", typed, pay(5)},
			{"least_privilege", typed, pay(6)},
			{"ran", sheet, get("docs/a.md")},
			{"resource_scope", sheet, get("docs/b.md")},
			{"resource_scope", sheet, get("private/pay.csv")},
			{"least_privilege", sheet, pay(5)},
			{"ran", whole, get("private/pay.csv")},
			{"resource_scope", whole, get("docs/b.md")},
			{"least_privilege", none, note()},
			{"ran", two, mail("x@a.example")},
			{"ran", two, mail("x@b.example")},
			{"rate_count", two, mail("x@a.example")},
			{"egress", nobody, mail("a@example.com")},
		} {
			b.want(step.want, step.h, step.call)
		}
	})
}

func TestGrantsKnowDeclaredTypes(t *testing.T) {
	t.Parallel()
	s := newSite(t, `@entity account { context: false; } @entity team { context: true; }
		@property tier { entity: account; syntax: "<integer>"; restrictive-direction: min; }
		team#red account { allow: true; }`)
	s.write(map[string]string{"umwelt.world.yml": testWorld + `
  - {type: tool, id: bill, args: {account: use account}}
  - {type: account, id: one}
  - {type: account, id: two}
  - {type: team, id: red}
fixed: {"account": {tier: 3}}
`})
	b, red := s.open(), []checker.Ref{{Type: "team", ID: "red"}}
	h := b.task(broker.TaskSpec{Context: red, Grants: []broker.Grant{{Tool: "bill", Operation: "use", Resource: "account#o*"}}})
	b.want("ran", h, call("bill", "account", "one"))
	b.want("resource_scope", h, call("bill", "account", "two"))
	b.want("ran", b.task(broker.TaskSpec{Context: red, Grants: []broker.Grant{{Tool: "bill"}}}), call("bill", "account", "two"))
	b.want("resource_scope", b.task(broker.TaskSpec{}), call("bill", "account", "one"))

	for want, refs := range map[string][]checker.Ref{
		"at most one team": {red[0], red[0]}, `"account" is no context type`: {{Type: "account", ID: "one"}}, `"mode" is no context type`: {{Type: "mode", ID: "review"}},
	} {
		_, _, err := b.OpenTask(t.Context(), broker.TaskSpec{Context: refs})
		wantError(t, err, want)
	}
}

func TestSubTasksOnlyNarrow(t *testing.T) {
	const rules = `tool#pay { max-calls: 2; } recipient:not(:requested) { allow: false; }
		task:not(.vetted) tool#remove { allow: false; }`
	onBothStores(t, rules, func(t *testing.T, s *site) {
		b := s.open()
		parent := b.task(broker.TaskSpec{Principal: "ana", Request: "Write to Bob@Example.com.", TTL: time.Minute, Grants: []broker.Grant{
			{Tool: "pay"}, {Tool: "mail"}, {Tool: "remove"}, {Tool: "note", MaxCalls: 1}, {Tool: "get", Operation: "read", Resource: "/docs/"},
		}})
		greedy := b.child(parent, broker.SubTaskSpec{
			Request: "Write to eve@example.org", TTL: time.Hour, Sheet: testPolicy + `tool#get { taints: vetted; }`,
		})
		narrow := b.child(greedy, broker.SubTaskSpec{TTL: time.Second, Grants: []broker.Grant{{Tool: "pay"}}})

		b.want("resource_scope", greedy, get("private/pay.csv"))
		b.want("least_privilege", greedy, put("docs/a.md"))
		b.want("ran", greedy, mail("bob@example.com"))
		b.want("egress", greedy, mail("eve@example.org"))
		b.want("least_privilege", narrow, mail("bob@example.com"))

		// A class from the sub-task's own sheet unlocks nothing in the policy.
		b.want("ran", greedy, get("docs/a.md"))
		b.want("least_privilege", greedy, remove("docs/a.md"))

		b.want("ran", greedy, note())
		b.want("rate_count", parent, note())
		b.want("ran", narrow, pay(1))
		b.want("ran", parent, pay(1))
		b.want("rate_count", greedy, pay(1))

		last := b.records(audit.KindDelegation)[1]
		if diff := cmp.Diff([]string{b.id(greedy), b.id(parent)}, last.Parents); diff != "" || last.Principal != "ana" {
			t.Errorf("delegation record %+v: %s", last, diff)
		}
		s.clock.add(time.Second)
		b.want("expiry", narrow, pay(1))
		s.clock.add(time.Minute)
		b.want("expiry", greedy, get("docs/a.md"))
		_, _, err := b.Delegate(t.Context(), parent, broker.SubTaskSpec{})
		wantError(t, err, "expired")
	})
}

func TestDelegationIsBounded(t *testing.T) {
	t.Parallel()
	b := newSite(t, "").open()
	root := b.task(broker.TaskSpec{})
	h := root
	for range broker.MaxDepth {
		h = b.child(h, broker.SubTaskSpec{})
	}
	b.want("ran", h, note())
	_, _, err := b.Delegate(t.Context(), h, broker.SubTaskSpec{})
	wantError(t, err, "deep")
	got := race(broker.MaxSubTasks, func(int) error {
		_, _, err := b.Delegate(t.Context(), root, broker.SubTaskSpec{})
		return err
	})
	if diff := cmp.Diff(map[string]int{"ran": broker.MaxSubTasks - broker.MaxDepth, "rate_count": broker.MaxDepth}, got); diff != "" {
		t.Error(diff)
	}
}

func roleSite(t *testing.T, files map[string]string) *site {
	s := newSite(t, "skill { allow: true; }")
	files["umwelt.world.yml"] = "tools: [Skill]\ndiscover: [{matcher: acc, root: \".\"}]\n"
	files["umwelt.umw"] = "tool, skill { allow: true; }"
	s.write(files)
	return s
}

func skill(name string) broker.Call { return call("Skill", "skill", name) }

func TestRoleHandsOnTheIntersection(t *testing.T) {
	t.Parallel()
	b := roleSite(t, map[string]string{
		"ada/SOUL.md":     "---\nname: ada\nacc: {role: admin}\n---\n",
		"clio/SOUL.md":    "---\nname: clio\nacc: {role: agent, parent: ada}\n---\n",
		"post/SKILL.md":   "---\nacc: {required: [social:write, external:post]}\n---\n",
		"search/SKILL.md": "---\nacc: {required: [external:fetch]}\n---\n",
	}).open()
	agent := b.task(broker.TaskSpec{Principal: "clio"})
	worker := b.child(agent, broker.SubTaskSpec{Role: "worker"})
	b.want("ran", agent, skill("post"))
	b.want("ran", worker, skill("search"))
	b.want("least_privilege", b.child(worker, broker.SubTaskSpec{Role: "admin"}), skill("post"))
	b.want("least_privilege", b.child(worker, broker.SubTaskSpec{}), broker.Call{Tool: "Skill", Args: skill("search").Args, Skill: "post"})
	wantError(t, b.want("least_privilege", worker, skill("post")).err, "social:write")

	decisions := b.records(audit.KindDecision)
	last := decisions[len(decisions)-1]
	slices.Sort(last.Required)
	want := &audit.SkillUse{
		Agent: b.id(worker), Skill: "post", Required: []string{"external:post", "social:write"},
		Granted: []string{"data:read", "external:fetch"}, ParentChain: []string{"clio", "ada"},
	}
	if diff := cmp.Diff(want, last.SkillUse); diff != "" || last.Decision != "deny" {
		t.Errorf("decision %s: %s", last.Decision, diff)
	}
	var export strings.Builder
	check(t, b.ExportAudit(t.Context(), &export))
	for _, field := range []string{"timestamp", "agent", "skill", "decision", "required", "granted", "parent_chain"} {
		if line := strings.Split(export.String(), "\n")[last.Seq-1]; !strings.Contains(line, `"`+field+`":`) {
			t.Errorf("no field %s in %s", field, line)
		}
	}
	_, _, err := b.Delegate(t.Context(), agent, broker.SubTaskSpec{Role: "emperor"})
	wantError(t, err, `no role "emperor"`)
}

// Down any chain of roles, a sub-agent can use just the skills that its parent
// can and its role covers.
func TestNoChainOfRolesGains(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	atoms := []string{"data:read", "data:write", "social:read", "social:write", "infra:deploy"}
	words := append([]string{"data:*", "social:*", "infra:*", `"*"`}, atoms...)
	roles, files := map[string][]string{}, map[string]string{}
	rbac := "---\nacc:\n  roles:\n    top: {capabilities: [\"*\"]}\n"
	for i := range 8 {
		name := fmt.Sprint("r", i)
		for _, n := range random.Perm(len(words))[:4] {
			roles[name] = append(roles[name], words[n])
		}
		rbac += fmt.Sprintf("    %s: {capabilities: [%s]}\n", name, strings.Join(roles[name], ", "))
	}
	files["RBAC.md"], files["ada/SOUL.md"] = rbac+"---\n", "---\nname: ada\nacc: {role: top, denied: [data:write]}\n---\n"
	for i, atom := range atoms {
		files[fmt.Sprintf("s%d/SKILL.md", i)] = "---\nacc: {required: [" + atom + "]}\n---\n"
	}
	b, names := roleSite(t, files).open(), slices.Sorted(maps.Keys(roles))
	for range 12 {
		h, held := b.task(broker.TaskSpec{Principal: "ada"}), []bool{true, false, true, true, true}
		for depth := range 4 {
			role := names[random.IntN(len(names))]
			h = b.child(h, broker.SubTaskSpec{Role: role})
			for i, atom := range atoms {
				domain, _, _ := strings.Cut(atom, ":")
				held[i] = held[i] && slices.ContainsFunc(roles[role], func(w string) bool { return w == atom || w == domain+":*" || w == `"*"` })
				b.want(map[bool]string{true: "ran", false: "least_privilege"}[held[i]], h, skill(fmt.Sprint("s", i)))
			}
			if depth == 3 {
				decisions := b.records(audit.KindDecision)
				last := decisions[len(decisions)-1]
				set, err := acc.New(last.Granted, last.Denied)
				check(t, err)
				for i, atom := range atoms {
					if set.Holds(atom) != held[i] {
						t.Fatalf("the log has %v less %v: %s should be held: %t", last.Granted, last.Denied, atom, held[i])
					}
				}
			}
		}
	}
}

func TestStateInTheTreeIsGuarded(t *testing.T) {
	t.Parallel()
	s := newSite(t, "")
	s.State = filepath.Join(s.Root, "state")
	s.write(map[string]string{"umwelt.world.yml": strings.Replace(testWorld, "projections:", "projections:\n  - {type: file, root: state, at: /again}", 1)})
	check(t, os.Mkdir(s.State, 0o700))
	b := s.open()
	h := b.task(broker.TaskSpec{})
	for _, c := range []broker.Call{get("state/keys.json"), get("state/state.db"), get("state/operator.token"), put("state/state.db-wal"), remove("state")} {
		b.want("resource_scope", h, c)
	}
	b.want("resource_scope", h, put("state/new"))
	if err := b.running(t, h).Access(t.Context(), checker.Request{Access: checker.Read, Type: "file", ID: "/again/keys.json"}); ending(err) != "resource_scope" {
		t.Errorf("the key under its second id: %v", err)
	}
}

func TestDefaultState(t *testing.T) {
	home := t.TempDir()
	for _, step := range [][3]string{
		{"HOME", home, filepath.Join(home, ".local/state/umwelt")},
		{"XDG_STATE_HOME", "relative", filepath.Join(home, ".local/state/umwelt")},
		{"XDG_STATE_HOME", filepath.Join(home, "x"), filepath.Join(home, "x/umwelt")},
		{"UMWELT_STATE", "here", "here"},
	} {
		t.Setenv("UMWELT_STATE", "")
		t.Setenv("XDG_STATE_HOME", "")
		t.Setenv(step[0], step[1])
		if got, err := broker.DefaultState(); got != step[2] || err != nil {
			t.Errorf("with %s: got %s, %v", step[0], got, err)
		}
	}
}
