package broker_test

import (
	"os"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
)

func (r replica) wantSpawn(want string, h broker.Handle, role string) broker.Handle {
	r.t.Helper()
	_, child, err := r.Delegate(r.t.Context(), h, broker.SubTaskSpec{Role: role})
	if got := ending(err); got != want {
		r.t.Fatalf("spawning %q: got %s (%v), want %s", role, got, err, want)
	}
	return child
}

func TestConstraintsOnDelegation(t *testing.T) {
	t.Parallel()
	s := roleSite(t, map[string]string{
		"ed/SOUL.md":    "---\nacc: {role: agent, constraints: {max_spawn_depth: 2, rate_limits: {'spawn:*': 3/day, social:write: 2/hour}}}\n---\n",
		"sub/SOUL.md":   "---\nacc: {role: agent, parent: ed}\n---\n",
		"solo/SOUL.md":  "---\nacc: {role: agent, denied: [spawn:admin], constraints: {require_approval: [spawn:guest]}}\n---\n",
		"post/SKILL.md": "---\nacc: {required: [social:write]}\n---\n",
		"read/SKILL.md": "---\nacc: {required: [data:read], denied_roles: [guest]}\n---\n",
	})
	b := s.open()
	open := func(principal string) broker.Handle {
		return b.task(broker.TaskSpec{Principal: principal, TTL: 48 * time.Hour})
	}
	first := b.wantSpawn("ran", open("ed"), "")
	second := b.wantSpawn("ran", first, "guest")
	b.wantSpawn("least_privilege", second, "guest")
	b.want("ran", first, skill("read"))
	b.want("least_privilege", second, skill("read"))

	// Neither another task nor a sub-agent brings a new rate.
	b.wantSpawn("least_privilege", b.wantSpawn("ran", open("sub"), "worker"), "worker")
	b.wantSpawn("rate_count", open("ed"), "worker")
	b.want("ran", first, skill("post"))
	b.want("ran", open("sub"), skill("post"))
	b.want("rate_count", open("ed"), skill("post"))
	s.clock.add(25 * time.Hour)
	b.wantSpawn("ran", first, "worker")
	b.want("ran", first, skill("post"))

	solo := open("solo")
	for role, want := range map[string]string{"worker": "ran", "admin": "least_privilege", "": "least_privilege", "guest": "elevation"} {
		b.wantSpawn(want, solo, role)
	}
}

func TestAttenuationRules(t *testing.T) {
	t.Parallel()
	tables, err := os.ReadFile("../world/testdata/rbac-tables.md")
	check(t, err)
	b := roleSite(t, map[string]string{
		"RBAC.md": string(tables), "own/SOUL.md": "---\nacc: {role: owner}\n---\n",
		"post/SKILL.md": "---\nacc: {required: [social:write]}\n---\n", "dm/SKILL.md": "---\nacc: {required: [social:dm]}\n---\n",
		"read/SKILL.md": "---\nacc: {required: [data:read]}\n---\n",
	}).open()
	owner := b.task(broker.TaskSpec{Principal: "own"})
	b.want("ran", owner, skill("dm"))
	b.want("least_privilege", b.wantSpawn("ran", owner, ""), skill("dm"))
	admin := b.wantSpawn("ran", owner, "admin")
	b.want("ran", admin, skill("post"))
	b.want("least_privilege", admin, skill("dm"))
	b.wantSpawn("least_privilege", admin, "admin")
	b.wantSpawn("least_privilege", admin, "")
	// An admin hands on no more than a worker holds, whatever role it names.
	agent := b.wantSpawn("ran", admin, "agent")
	b.want("least_privilege", agent, skill("post"))
	b.want("ran", agent, skill("read"))
	b.wantSpawn("least_privilege", b.wantSpawn("ran", agent, "reader"), "guest")
}
