package broker

import (
	"context"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
)

// twinLifetime is longer than a harness waits for a hook.
const twinLifetime = 2 * time.Minute

// A twin is what one hook leaves for another that the harness puts the same call to,
// as when both a user and a project have installed one. The other still judges the
// call by its own table, but it is counted, approved and logged once.
type twin struct {
	handover
	// Hook names the one that left it, which can never take it itself.
	Hook string `json:"hook"`
	// Answer is what became of the call, and Approval the person's answer that it used up.
	Answer   checker.Verdict `json:"answer"`
	Reason   string          `json:"reason,omitempty"`
	Approval string          `json:"approval,omitempty"`
}

// twins are those of one task, as one hook's call finds them.
type twins struct {
	t    *transaction
	hook string
	list []twin
	// taken is the one that was left for this call, if any.
	taken *twin
	// asked is what the call needs a person for, before any answer.
	asked []string
}

// meetTwin looks for what another hook has left of a call. With no hook, there is nothing.
func meetTwin(ctx context.Context, t *transaction, hook string) (*twins, error) {
	w := &twins{t: t, hook: hook}
	if hook == "" {
		return w, nil
	}
	list, err := ledger.Get[[]twin](ctx, t.tx, w.key())
	if err != nil {
		return nil, err
	}
	w.list, w.asked = slices.DeleteFunc(list, func(old twin) bool { return t.tx.Now.Sub(old.Made) >= twinLifetime }), askedAbout(t.judgement)
	// An earlier one may be of a try that the other hook stopped.
	at := len(w.list) - 1
	for at >= 0 && (w.list[at].Args != t.digest || w.list[at].Hook == hook) {
		at--
	}
	switch {
	case at < 0 && t.handed == nil:
		return w, nil
	case at < 0:
		// An equal call has just used it up, so this one is judged again as a new call.
		t.handed = nil
		return nil, errStale
	case t.handed == nil && len(w.list[at].Gained) > 0:
		// It is judged again, without the taints that it has itself given the task.
		t.handed = &w.list[at].handover
		return nil, errStale
	}
	found := w.list[at]
	w.taken, w.list = &found, slices.Delete(w.list, at, at+1)
	if t.needsPerson() && found.Approval != "" && len(without(w.asked, found.Asked)) == 0 {
		t.Decision.Verdict, t.Decision.Reason, t.approval = found.Answer, found.Reason, found.Approval
		if t.allowed() {
			t.control = ""
		}
	}
	return w, nil
}

func (w *twins) key() string { return twinPrefix + w.t.lineage.task().ID }

// isRepeat says that the log has this call with this answer already.
func (w *twins) isRepeat() bool { return w.taken != nil && w.taken.Answer == w.t.Decision.Verdict }

// leave stores the list, with word of this call if it is the first. Unless another
// hook is expected, a call that has cost nothing is spared the write.
func (w *twins) leave(run *Run, expected bool) {
	t := w.t
	hasCost := len(run.paid) > 0 || len(run.gained) > 0 || len(w.asked) > 0
	switch {
	case w.hook == "", w.taken == nil && !hasCost && !expected:
		return
	case w.taken == nil:
		left := twin{Hook: w.hook, Answer: t.Decision.Verdict}
		left.handover = handover{Args: t.digest, Made: t.tx.Now, Paid: run.paid, Gained: run.gained, Asked: w.asked}
		if !t.needsPerson() && t.approval != "" {
			left.Reason, left.Approval = t.Decision.Reason, t.approval
		}
		w.list = append(w.list, left)
	case len(w.list) == 0:
		t.tx.Set(w.key(), nil)
		return
	}
	ledger.Put(t.tx, w.key(), w.list[max(len(w.list)-maxTwins, 0):])
}

// maxTwins is how many calls a harness may have before its hooks at once. One that is forgotten is counted twice.
const maxTwins = 16
