package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

const (
	// flushAfter is how long an entry waits for company. A build changes thousands
	// of files, and cannot pay a synced commit for each.
	flushAfter = time.Second
	// maxRefusals is how many different refusals of one run are kept for its report.
	// Further ones are still logged, each time that they happen.
	maxRefusals = 1000
	// maxReported is how many of them a report prints.
	maxReported = 20
)

// Refused is an access that did not happen.
type Refused struct {
	Access checker.Access
	checker.Decision
}

// String says what was refused and why, in one line.
func (r Refused) String() string {
	line := fmt.Sprintf("%s %s: %s", r.Access, r.Entity.ID, r.Reason)
	if r.Source != "" {
		line += " (" + r.Source + ")"
	}
	return diag.Printable(line)
}

// journal gathers what a run changed and what it was refused, and writes it to
// the audit log in batches.
type journal struct {
	write func([]inward.Entry) error

	mu      sync.Mutex
	waiting []inward.Entry
	timer   *time.Timer
	refused []Refused
	// failure is the first error of the log. Nothing is allowed after it.
	failure error

	// flushing keeps the batches in order.
	flushing sync.Mutex
}

// add queues an entry for the log.
func (j *journal) add(entry inward.Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.waiting = append(j.waiting, entry)
	if j.timer == nil {
		j.timer = time.AfterFunc(flushAfter, j.flush)
	}
}

// remember keeps a refusal for the report, and says whether it is a new one.
func (j *journal) remember(refusal Refused) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	if slices.Contains(j.refused, refusal) {
		return false
	}
	if len(j.refused) < maxRefusals {
		j.refused = append(j.refused, refusal)
	}
	return true
}

func (j *journal) flush() {
	j.flushing.Lock()
	defer j.flushing.Unlock()
	j.mu.Lock()
	entries := j.waiting
	if j.timer != nil {
		j.timer.Stop()
	}
	j.waiting, j.timer = nil, nil
	j.mu.Unlock()
	if len(entries) == 0 {
		return
	}
	if err := j.write(entries); err != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.failure = err
	}
}

func (j *journal) err() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failure
}

func (g *Gate) newJournal(who checker.Context) *journal {
	return &journal{write: func(entries []inward.Entry) error {
		// What a run did is logged also if it was cancelled.
		return g.inward.Log(context.Background(), g.Conversation(), who, entries)
	}}
}

// Refuse notes an access that the enforcer itself could not allow, such as a
// change to a file that has other hard links. It goes in the log and the report.
func (r *Run) Refuse(access checker.Access, d checker.Decision) {
	if r.journal.remember(Refused{access, d}) {
		// Whatever the table said of it, it did not happen.
		d.Verdict = checker.Deny
		r.journal.add(inward.Entry{Access: access, Decision: d})
	}
}

// Refusals returns what the run has been refused, each thing once.
func (r *Run) Refusals() []Refused {
	r.journal.mu.Lock()
	defer r.journal.mu.Unlock()
	return slices.Clone(r.journal.refused)
}

// Report returns the lines that tell a person of refusals, or "" if there are none.
func Report(refusals []Refused) string {
	var text strings.Builder
	for _, refusal := range refusals[:min(len(refusals), maxReported)] {
		fmt.Fprintf(&text, "umwelt: refused to %s\n", refusal)
	}
	if more := len(refusals) - maxReported; more > 0 {
		fmt.Fprintf(&text, "umwelt: and %d more\n", more)
	}
	return text.String()
}
