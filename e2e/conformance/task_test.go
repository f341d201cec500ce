package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// ofOneAgent returns the enforcers that an agent's own client starts. The test's process is that client.
func ofOneAgent() []enforcer {
	return slices.DeleteFunc(slices.Clone(enforcers), func(e enforcer) bool { return e.stateless || e.remote })
}

func rules(texts ...string) []clause {
	clauses := []clause{{section: policy, text: `file:glob("/out/"), file:glob("/log/") { editable: true; }`}}
	for _, text := range texts {
		clauses = append(clauses, clause{section: policy, text: text})
	}
	return clauses
}

// rewrite puts other clauses in the project's files, as a person does while an agent works.
func (p *project) rewrite(clauses []clause) {
	p.clauses = clauses
	testkit.Write(p.T, p.root, files(clauses))
}

// want makes a call, and requires that it is let through, or that it is not.
func (p *project) want(allowed bool, through string, do task, k kind, target string) {
	p.Helper()
	c := call{k, []string{target}}
	if got := do(c); (got.verdict == allow) != allowed || got.verdict == ask {
		p.Errorf("%s: that it is allowed should be %t\n  ! %s gives %s: %s\n%s", c, allowed, through, got, got.said, p)
	}
}

// What a task has read and used up through one enforcer holds in all, also in a second proxy.
func TestOneAgentIsOneTask(t *testing.T) {
	t.Parallel()
	programs := installPrograms(t)
	for _, first := range ofOneAgent() {
		for _, named := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s first, named %t", first.name, named), func(t *testing.T) {
				p := newProject(t, programs, rules(
					`file:glob("/inbox/") { taints: untrusted; }`,
					`task.untrusted file:glob("/out/") { editable: false; }`,
					`file:glob("/log/")[access="write"] { max-calls: 1; }`))
				p.unnamed = !named
				if first.confines && !named {
					// Without a hook or a proxy beside it, a command is taken for a person's, and is a task of its own.
					p.want(true, "hook", openHook(p, ""), read, "/README.md")
				}
				do := first.open(p, "")
				p.want(true, first.name, do, write, "/out/old.txt")
				p.want(true, first.name, do, write, "/log/1.txt")
				p.want(true, first.name, do, read, "/inbox/mail.txt")
				for _, next := range ofOneAgent() {
					do := next.open(p, "")
					p.want(true, next.name, do, read, "/README.md")
					p.want(false, next.name, do, write, "/out/old.txt")
					p.want(false, next.name, do, write, "/log/2.txt")
				}
			})
		}
	}
}

// A change to the policy holds from the next call on, keeps the task's counts, and is in the log.
func TestThePolicyChangesDuringATask(t *testing.T) {
	t.Parallel()
	programs := installPrograms(t)
	const counter = `file:glob("/log/")[access="write"] { max-calls: %d; }`
	for _, e := range ofOneAgent() {
		t.Run(e.name, func(t *testing.T) {
			p := newProject(t, programs, rules(fmt.Sprintf(counter, 3)))
			do := e.open(p, "")
			for i := range 3 {
				p.want(true, e.name, do, write, fmt.Sprintf("/log/%d.txt", i))
			}
			p.want(false, e.name, do, write, "/src/a.py")

			p.rewrite(rules(fmt.Sprintf(counter, 2), `file#/src/a.py { editable: true; }`))
			p.want(true, e.name, do, write, "/src/a.py")
			p.want(false, e.name, do, write, "/log/4.txt")
			log := p.log()
			if !slices.ContainsFunc(log, func(r record) bool { return r.Kind == "reload" }) {
				t.Errorf("the log does not tell of the new table: %+v", log)
			}

			p.broken = true
			p.rewrite(rules(`file#/src/a.py { editable: perhaps; }`))
			p.want(false, e.name, do, write, "/out/old.txt")
			log = p.log()
			if !slices.ContainsFunc(log, func(r record) bool { return r.Decision == "deny" && strings.Contains(r.Reason, "perhaps") }) {
				t.Errorf("the log does not tell that a call was denied for a policy that does not compile: %+v", log)
			}
		})
	}
}
