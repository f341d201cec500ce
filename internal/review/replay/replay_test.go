package replay

import (
	"errors"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"weak"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// echo allows each call, with its tool for the reason.
type echo struct{ judged atomic.Int64 }

var errBroken = errors.New("broken")

func (e *echo) Judge(call *logged.Call) (toolcall.Result, error) {
	if e.judged.Add(1); call.Tool == "" {
		return toolcall.Result{}, errBroken
	}
	return toolcall.Result{Decision: checker.Decision{Verdict: checker.Allow, Reason: call.Tool}}, nil
}

func (e *echo) Count(call *logged.Call) (toolcall.Result, error) { return e.Judge(call) }

func TestALongLogIsNotHeld(t *testing.T) {
	const different = 3*remembered + 1
	var judge echo
	var first weak.Pointer[Answer]
	var given, answered int64
	source := func(add func(*logged.Call) error) error {
		for n := range different {
			for _, tool := range []string{strconv.Itoa(n), "frequent"} {
				given++
				if err := add(&logged.Call{Seq: given, Tool: tool}); err != nil {
					return err
				}
			}
		}
		if runtime.GC(); first.Value() != nil {
			t.Error("the first answer is still held")
		}
		return nil
	}
	err := Each(nil, &judge, source, func(call *logged.Call, answer *Answer) {
		if answered++; answered == 1 {
			first = weak.Make(answer)
		}
		if call.Seq != answered || answer.Decision.Reason != call.Tool || given-answered >= batchSize {
			t.Fatalf("answer %d is %q, for call %d of %d, to %s", answered, answer.Decision.Reason, call.Seq, given, call.Tool)
		}
	})
	if err != nil || answered != given || judge.judged.Load() != different+1 {
		t.Errorf("%d of %d calls were answered, and %d judged: %v", answered, given, judge.judged.Load(), err)
	}
}

func TestAFailureEndsIt(t *testing.T) {
	for _, size := range []int{1, 2 * batchSize} {
		err := Each(nil, new(echo), List(make([]logged.Call, size)), func(*logged.Call, *Answer) { t.Error("a call was answered") })
		if !errors.Is(err, errBroken) {
			t.Errorf("%d calls: %v", size, err)
		}
	}
}
