package conformance

import (
	"path/filepath"
	"slices"
	"strings"
)

// A record holds the fields of an audit record that the test uses.
type record struct {
	Kind, Decision, Entity, Reason string
	Accesses                       []string
}

// log returns the records of the state folder.
func (p *project) log() []record {
	out := p.umwelt("", "audit", "export")
	if out.status != 0 {
		p.Fatalf("the log cannot be read: %+v\n%s", out, p)
	}
	var records []record
	for line := range strings.Lines(out.stdout) {
		records = append(records, decodeAs[record](p, line))
	}
	return records
}

// checkLog requires a record of each change to a file that an enforcer let through, and of each that it refused.
func (tr trace) checkLog(e enforcer, answers []answer, seen *coverage) {
	p := tr.project
	var log []record
	for i, c := range tr.calls {
		if c.kind != write && c.kind != remove {
			continue
		}
		allowed := answers[i].verdict == allow
		if e.confines && tr.expected[i].unseen && !allowed {
			continue
		}
		if log == nil {
			log = p.log()
		}
		seen.note(e.name, sawRecord, allowed)
		if !slices.ContainsFunc(log, func(r record) bool { return p.records(r, c, allowed) }) {
			p.Errorf("%s: the log lacks a record\n  ! %s gave %s (%s), and logged %+v\n%s", c, e.name, answers[i], answers[i].said, log, p)
		}
	}
}

// sawRecord is what every enforcer with a log must bring about, for a change made and for one refused.
const sawRecord = "records a change"

// records says whether a record tells of a call, under the id that the call gave or the one that a link leads to.
func (p *project) records(r record, c call, allowed bool) bool {
	if r.Decision == "" || (r.Decision == "allow") != allowed {
		return false
	}
	if !allowed && r.Entity == "tool#"+c.kind.tool() {
		return true // the tool was refused before any file was reached
	}
	ids := slices.Clone(c.targets)
	if resolved, err := filepath.EvalSymlinks(p.path(ids[0])); err == nil {
		ids = append(ids, strings.TrimPrefix(resolved, p.root))
	}
	return slices.ContainsFunc(ids, func(id string) bool {
		return slices.Contains(r.Accesses, string(c.kind)+" file#"+id) || r.Entity == "file#"+id
	})
}
