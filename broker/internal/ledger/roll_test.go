package ledger

import (
	"testing"
	"time"
)

func TestANewServerWaitsForEachReplicaUntilItLapses(t *testing.T) {
	var r roll
	now := time.Unix(1_800_000_000, 0)
	for _, id := range []string{"first", "slow", "dead"} {
		r.attend(id, now, "old", "")
	}
	// The outage alone is longer than anyone is waited for.
	now = now.Add(time.Hour)
	for _, step := range []struct {
		after   time.Duration
		replica string
		awaited int
	}{
		{0, "first", 2}, {Lapse / 4, "first", 2}, {0, "slow", 1},
		{Lapse / 4, "first", 1}, {Lapse / 4, "first", 1}, {Lapse / 4, "first", 1}, {time.Second, "first", 0},
	} {
		now = now.Add(step.after)
		r.attend(step.replica, now, "new", "")
		if got := r.awaited(); got != step.awaited {
			t.Fatalf("at %+v, %d replicas are awaited", step, got)
		}
	}
}
