// Package conformance puts the same generated worlds, policies and calls to every
// enforcer, and finds one answer. It also holds `umwelt diff` to what they do.
//
// To cover more of the language, add a topic in generate_test.go. To cover another
// enforcer, add it to the list in enforcers_test.go. UMWELT_SEEDS raises the number
// of scenarios, and `-run 'Conformance/seeds/^7_'` repeats one.
package conformance

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit/guests"
)

func TestConformance(t *testing.T) {
	// Were the component alone skipped, it would seem to deny every call.
	guests.Tools(t)
	programs := installPrograms(t)
	seeds := len(topics)
	if more, err := strconv.Atoi(os.Getenv("UMWELT_SEEDS")); err == nil {
		seeds = max(seeds, more)
	}
	seen := &coverage{counts: map[string]int{}}
	t.Run("seeds", func(t *testing.T) {
		for seed := range seeds {
			t.Run(fmt.Sprint(seed, " ", topics[seed%len(topics)].name), func(t *testing.T) {
				t.Parallel()
				s := generate(seed)
				without, with := newProject(t, programs, s.without), newProject(t, programs, s.with)
				calls := withoutStatefulAsks(s.mode, s.calls, without, with)
				before, after := without.conform(s.mode, calls, seen), with.conform(s.mode, calls, seen)
				checkDiff(before, after, seen)
				seen.note("scenario")
			})
		}
	})
	// A run of chosen seeds, or one cut short by a failure, is not expected to cover all.
	if seen.counts["scenario"] == seeds {
		seen.check(t)
	}
}

// withoutStatefulAsks leaves out the calls that ask and would change the task's state. The
// hook never learns the person's answer, so it alone takes them to have run.
func withoutStatefulAsks(mode string, calls []call, projects ...*project) []call {
	for _, p := range projects {
		i := slices.IndexFunc(p.expect(mode, calls), func(e expectation) bool { return e.verdict == ask && (e.counted || e.taints) })
		if i >= 0 {
			return withoutStatefulAsks(mode, slices.Delete(slices.Clone(calls), i, i+1), projects...)
		}
	}
	return calls
}

// A trace is what became of one task's calls in a project.
type trace struct {
	*project
	mode     string
	calls    []call
	expected []expectation
	// answers holds each enforcer's, by its name. A call that it cannot make is denied.
	answers map[string][]answer
}

// conform puts the calls to every enforcer, and reports each call on which they differ.
func (p *project) conform(mode string, calls []call, seen *coverage) trace {
	tr := trace{p, mode, calls, p.expect(mode, calls), map[string][]answer{}}
	for _, e := range enforcers {
		tr.answers[e.name] = tr.play(e, seen)
	}
	for i, c := range calls {
		seen.note(c.kind, tr.expected[i].verdict)
		var wrong []string
		for _, e := range enforcers {
			if !e.takes(c) {
				continue
			}
			got, want := tr.answers[e.name][i], tr.wanted(e, i)
			seen.note(e.name, c.kind, got.verdict == allow)
			if got.String() != want.String() {
				wrong = append(wrong, fmt.Sprintf("%s gives %s, not %s: %s", e.name, got, want, strings.TrimSpace(got.said)))
			}
		}
		for _, cl := range p.clauses {
			if tr.expected[i].verdict == allow && slices.ContainsFunc(cl.forbids, c.equal) {
				wrong = append(wrong, fmt.Sprintf("the checker allows it in spite of %+q", cl.text))
			}
		}
		if len(wrong) > 0 {
			p.Errorf("%s in mode %q: the checker gives %s (%s)\n  ! %s\nafter the calls %v\n%s",
				c, mode, tr.expected[i].verdict, tr.expected[i].said, strings.Join(wrong, "\n  ! "), calls[:i], p)
		}
	}
	return tr
}

// play makes the calls as one task of an enforcer, which starts with no state.
func (tr trace) play(e enforcer, seen *coverage) []answer {
	p, calls := tr.project, tr.calls
	answers := make([]answer, len(calls))
	scenario := p.T
	defer func() { p.T = scenario }()
	// A test of its own ends the enforcer's processes before the next one starts.
	scenario.Run(e.name, func(t *testing.T) {
		p.T = t
		must(t, os.RemoveAll(p.state))
		must(t, os.Mkdir(p.state, 0o700))
		do := e.open(p, tr.mode)
		for i, c := range calls {
			if e.takes(c) {
				answers[i] = do(c)
			}
		}
		if !e.stateless {
			tr.checkLog(e, answers, seen)
		}
	})
	return answers
}

// wanted returns the one answer to a call, as it looks through an enforcer.
func (tr trace) wanted(e enforcer, i int) answer {
	expected := tr.expected[i]
	want := answer{verdict: expected.verdict}
	if e.stateless && expected.counted {
		want.verdict = ask
	}
	if e.connects && tr.calls[i].fetches(loopbackName) && want.verdict == allow {
		// A granted name leads to a private address only if that is granted too.
		address := strings.Replace(tr.calls[i].targets[0], loopbackName, loopback, 1)
		calls := slices.Concat(tr.calls[:i], each(fetch, address))
		want.verdict = tr.expect(tr.mode, calls)[i].verdict
	}
	if !e.confines {
		return want
	}
	if want.verdict != allow || expected.absent {
		return answer{verdict: refused}
	}
	want.names = expected.names
	if e.pathsAreIDs && expected.projected != nil {
		want.names = slices.Sorted(slices.Values(slices.Concat(want.names, expected.projected)))
	}
	return want
}

// coverage counts what the scenarios brought about, so that the test cannot pass by trying nothing.
type coverage struct {
	mu     sync.Mutex
	counts map[string]int
}

func label(parts ...any) string { return strings.TrimSpace(fmt.Sprintln(parts...)) }

func (c *coverage) note(parts ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[label(parts...)]++
}

func (c *coverage) check(t *testing.T) {
	needed := []string{sawWidening, sawExample, sawExampleEnforced}
	for _, k := range kinds {
		needed = append(needed, label(k, allow), label(k, ask), label(k, deny))
		for _, e := range enforcers {
			if k != e.lacks {
				needed = append(needed, label(e.name, k, true), label(e.name, k, false))
			}
		}
	}
	for _, e := range enforcers {
		if !e.stateless {
			needed = append(needed, label(e.name, sawRecord, true), label(e.name, sawRecord, false))
		}
	}
	for _, what := range needed {
		if c.counts[what] == 0 {
			t.Errorf("the generator never brought about %q", what)
		}
	}
	t.Log(c.counts)
}
