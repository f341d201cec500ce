package conformance

import (
	"encoding/json"
	"os"
	"path"
	"slices"
	"strings"
)

// What the scenarios must bring about for the checks of `umwelt diff` to mean anything.
const (
	sawWidening        = "an enforcer allows more"
	sawExample         = "an example of diff"
	sawExampleEnforced = "an example of diff that every enforcer was given"
)

// An entry is one change that `umwelt diff` reports.
type entry struct {
	Example       json.RawMessage
	Before, After json.RawMessage
}

type report struct {
	Widened, Narrowed []entry
	output
}

func diff(from, to *project) report {
	out := from.umwelt("", "diff", "--from", from.root, "--to", to.root, "--format", "json")
	r := decodeAs[report](from, out.stdout)
	r.output = out
	return r
}

// checkDiff holds `umwelt diff`, in both directions, to what the enforcers did in two projects.
func checkDiff(a, b trace, seen *coverage) {
	if a.String() == b.String() || (a.state == a.path(stateID)) != (b.state == b.path(stateID)) {
		return // where the state is kept is in no file that diff compares
	}
	forward := diff(a.project, b.project)
	checkWidening(a, b, forward, seen)
	checkWidening(b, a, diff(b.project, a.project), seen)

	enforced := false
	for _, e := range slices.Concat(forward.Widened, forward.Narrowed) {
		if len(e.Example) == 0 {
			continue
		}
		seen.note(sawExample)
		a.checkExample(e.Example, e.Before)
		b.checkExample(e.Example, e.After)
		// One example of a scenario is enough to put to all, which takes a dozen tasks.
		if !enforced {
			enforced = enforceExample(a.project, b.project, e, seen)
		}
	}
}

// checkWidening requires that diff says "widened" if any enforcer gave more than before.
func checkWidening(from, to trace, r report, seen *coverage) {
	for i, c := range from.calls {
		for _, e := range enforcers {
			before, after := from.answers[e.name][i], to.answers[e.name][i]
			if !after.exceeds(before) {
				continue
			}
			seen.note(sawWidening)
			if len(r.Widened) == 0 || r.status != 1 {
				from.Errorf("%s in mode %q: diff misses a widening\n  ! %s goes from %s to %s, but diff gives status %d and %s\nfrom:\n%s\nto:\n%s",
					c, from.mode, e.name, before, after, r.status, r.stdout, from.project, to.project)
				return
			}
		}
		// A call that ran on one side only may have spared the other a taint or a count.
		// From there on the two tasks differ, and so may their answers.
		was, is := from.expected[i], to.expected[i]
		if was.verdict != is.verdict && (was.counted || was.taints || is.counted || is.taints) {
			return
		}
	}
}

// checkExample requires that `umwelt decide` answers an example as diff says.
func (p *project) checkExample(example, want json.RawMessage) {
	out := p.umwelt(string(example)+"\n", "decide")
	fields := decodeAs[map[string]json.RawMessage](p, out.stdout)
	got, isValue := fields["value"]
	if !isValue {
		got = fields["decision"]
	}
	if string(got) != string(want) {
		p.Errorf("diff's example %s\n  ! diff says %s, but decide gives %s\n%s", example, want, out.stdout, p)
	}
}

// enforceExample makes the call that an example stands for through every enforcer, on
// both sides. It returns false if the test has no such call.
func enforceExample(from, to *project, e entry, seen *coverage) bool {
	example := decodeAs[struct{ Mode, Access, Entity string }](from, string(e.Example))
	c, ok := callFor(example.Access, example.Entity)
	if !ok {
		return false
	}
	for p, says := range map[*project]json.RawMessage{from: e.Before, to: e.After} {
		if c.kind.onFiles() && !p.prepare(c) {
			return false
		}
		// The example may rest on more than the call has, such as a taint or a port.
		if encode(p.expect(example.Mode, []call{c})[0].verdict.String()) != string(says) {
			return false
		}
	}
	from.conform(example.Mode, []call{c}, seen)
	to.conform(example.Mode, []call{c}, seen)
	seen.note(sawExampleEnforced)
	return true
}

func callFor(access, entity string) (call, bool) {
	entityType, id, _ := strings.Cut(entity, "#")
	switch {
	case entityType == "file" && kind(access).onFiles():
		return call{kind(access), []string{id}}, true
	case entityType == "env":
		return call{getenv, []string{id}}, true
	case entity == "network#"+loopback:
		return call{fetch, []string{loopback + "/"}}, true
	}
	return call{}, false
}

// prepare makes the file that an example names, which nobody may have written yet.
// It returns false for one that would change the project, or that the tree has no place for.
func (p *project) prepare(c call) bool {
	id := c.targets[0]
	info, err := os.Stat(p.path(id))
	if err == nil {
		return !info.IsDir()
	}
	changesProject := path.Base(id) == ".gitignore" || path.Ext(id) == ".umw" || path.Ext(id) == ".yml"
	if changesProject || !os.IsNotExist(err) || strings.HasPrefix(id, stateID) {
		return false
	}
	p.create(id)
	return true
}
