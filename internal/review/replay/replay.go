// Package replay puts past calls to a policy. Call [Each], and give a [Report] the
// answers to learn which have changed.
package replay

import (
	"cmp"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Judge answers past calls as their enforcer would now. The hook has one.
type Judge interface {
	// Judge leaves out the caps that count. It is safe for concurrent use.
	Judge(call *logged.Call) (toolcall.Result, error)
	// Count also holds the call to those caps, after the calls that it was given before.
	Count(call *logged.Call) (toolcall.Result, error)
}

// A Source hands over calls in the order in which they were made, since one can taint its
// task or use up a cap. It stops at an error from add, and returns that.
type Source func(add func(*logged.Call) error) error

// List is the source of calls that are all at hand.
func List(calls []logged.Call) Source {
	return func(add func(*logged.Call) error) error {
		for i := range calls {
			if err := add(&calls[i]); err != nil {
				return err
			}
		}
		return nil
	}
}

// A Visitor is given a call, which it must copy to keep, with its answer. That is nil
// for a record that only repeats another.
type Visitor func(*logged.Call, *Answer)

const (
	// batchSize is how many calls are held at a time, to be judged side by side.
	batchSize = 512
	// remembered is how many different calls may come between two equal ones that are judged once.
	remembered = 4096
)

// Each answers the calls in their order. Its memory does not grow with their number.
// The table is the judge's.
func Each(table *checker.Table, judge Judge, calls Source, visit Visitor) error {
	r := &run{table: table, judge: judge, known: map[key]*Answer{}, gained: map[string][]string{}}
	var batch []logged.Call
	err := calls(func(call *logged.Call) error {
		batch = append(batch, *call)
		if len(batch) < batchSize {
			return nil
		}
		full := batch
		batch = batch[:0]
		return r.answer(full, visit)
	})
	if err != nil {
		return err
	}
	return r.answer(batch, visit)
}

func (r *run) answer(calls []logged.Call, visit Visitor) error {
	answers, err := r.judgeAlone(calls)
	if err != nil {
		return err
	}
	for i, answer := range answers {
		if answer != nil && answer.Unjudged == "" {
			if answer, err = r.inTurn(&calls[i], answer); err != nil {
				return err
			}
		}
		// It has had its effects, but its first record stands for it.
		if isAnswered(&calls[i]) {
			answer = nil
		}
		visit(&calls[i], answer)
	}
	return nil
}

// isAnswered says that a record is that of a parked call which has come again.
func isAnswered(call *logged.Call) bool {
	return call.Outcome == logged.Approved || call.Outcome == logged.Declined
}

type run struct {
	table *checker.Table
	judge Judge
	// known holds the answers to the latest different calls, apart from the caps that count.
	// Once it is full it becomes earlier.
	known, earlier map[key]*Answer
	// gained holds the classes that each task has got in this run.
	gained map[string][]string
}

// answerTo returns the answer that a call shares with its equals. If it is new, it is still to be filled.
func (r *run) answerTo(call *logged.Call) (answer *Answer, isNew bool) {
	k := keyOf(call)
	answer = cmp.Or(r.known[k], r.earlier[k])
	if answer == nil {
		answer, isNew = new(Answer), true
	}
	if len(r.known) >= remembered {
		r.known, r.earlier = map[key]*Answer{}, r.known
	}
	r.known[k] = answer
	return answer, isNew
}

// judgeAlone judges each different call once, as if no other had come before it.
func (r *run) judgeAlone(calls []logged.Call) ([]*Answer, error) {
	answers := make([]*Answer, len(calls))
	var firsts []int
	for i := range calls {
		call := &calls[i]
		if call.Repeat {
			continue
		}
		if why := obstacle(r.table, call); why != "" {
			answers[i] = &Answer{Unjudged: why}
			continue
		}
		var isNew bool
		answers[i], isNew = r.answerTo(call)
		if isNew {
			firsts = append(firsts, i)
		}
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	failures := make([]error, runtime.GOMAXPROCS(0))
	for worker := range failures {
		workers.Go(func() {
			for n := next.Add(1) - 1; n < int64(len(firsts)) && failures[worker] == nil; n = next.Add(1) - 1 {
				failures[worker] = r.fill(answers[firsts[n]], &calls[firsts[n]], r.judge.Judge)
			}
		})
	}
	workers.Wait()
	return answers, cmp.Or(failures...)
}

func (r *run) fill(answer *Answer, call *logged.Call, judge func(*logged.Call) (toolcall.Result, error)) error {
	result, err := judge(call)
	*answer = summarize(r.table, call, &result)
	return err
}

// inTurn corrects an answer for what the calls before it would have left behind.
func (r *run) inTurn(call *logged.Call, answer *Answer) (*Answer, error) {
	task := cmp.Or(call.Task, call.Conversation)
	// The log has the taints of the policy that was then in force, and this one may give more.
	if labels := union(call.Labels, r.gained[task]); len(labels) > len(call.Labels) {
		tainted := *call
		call, tainted.Labels = &tainted, labels
		var isNew bool
		answer, isNew = r.answerTo(call)
		if isNew {
			if err := r.fill(answer, call, r.judge.Judge); err != nil {
				return nil, err
			}
		}
	}
	if !wouldRun(call, answer.Decision.Verdict) {
		return answer, nil
	}
	if answer.counts {
		answer = new(Answer)
		if err := r.fill(answer, call, r.judge.Count); err != nil {
			return nil, err
		}
	}
	if len(answer.taints) > 0 && answer.Decision.Verdict != checker.Deny {
		r.gained[task] = union(r.gained[task], answer.taints)
	}
	return answer, nil
}

// wouldRun says whether a call counts and taints with a verdict. Where it asks, that
// is so unless the log shows that it did not run: a harness never says what the person answered.
func wouldRun(call *logged.Call, verdict checker.Verdict) bool {
	switch call.Outcome {
	case logged.Approved, logged.Declined:
		// If it no longer asks, it has run at its first record.
		return verdict == checker.Ask && call.Outcome == logged.Approved
	case logged.Allowed, logged.Asked:
		return verdict != checker.Deny
	}
	return verdict == checker.Allow
}

// union returns the classes of both lists, and may return the first itself.
func union(classes, more []string) []string {
	for _, class := range more {
		if !slices.Contains(classes, class) {
			classes = append(slices.Clip(classes), class)
		}
	}
	return classes
}
