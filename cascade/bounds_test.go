package cascade_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/testkit/gen"
)

// inBounds fails unless what is said of a vague request holds for a completion of it.
func (t *trial) inBounds(table *checker.Table, vague, complete *checker.Request) (tight bool) {
	t.Helper()
	low, high := table.Bounds(vague)
	got, asked := table.Check(complete), table.Check(vague)
	if got.Verdict < low || got.Verdict > high {
		t.Fatalf("%s\nhas the bounds %v to %v, and yet\n%s\ngives %+v", show(vague), low, high, show(complete), got)
	}
	if asked.Verdict == checker.Allow && got.Verdict != checker.Allow {
		t.Fatalf("%s\nis allowed, and yet\n%s\ngives %+v", show(vague), show(complete), got)
	}
	return low == high && low != checker.Deny
}

func TestBoundsHoldHoweverTheConditionsTurnOut(t *testing.T) {
	forEachSeed(t, func(t *trial) (tight int) {
		table := t.build(t.world, t.policy.String()).Table
		for range 300 {
			known := t.Request()
			// For Bounds, a request that is not marked as requested might yet be.
			if low, high := table.Bounds(known); low != high && known.Requested {
				t.Fatalf("all is known of %s, and yet its bounds are %v to %v", show(known), low, high)
			}
			vague := t.Blur(known)
			// These are facts about the caller and the call, not gaps in what is known.
			known.Enforces, known.Alias = vague.Enforces, vague.Alias
			if c := vague.Command; c != nil && c.AmbiguousFlags != nil {
				continue
			}
			if t.inBounds(table, vague, known) {
				tight++
			}
		}
		return tight
	})
}

func TestBoundsHoldHoweverAnOpenIDEnds(t *testing.T) {
	forEachSeed(t, func(t *trial) (tight int) {
		table := t.build(t.world, t.policy.String()).Table.Guarding("/docs/gen").Hiding("/src/b.go")
		for range 100 {
			open := t.Request()
			open.Open, open.ID = true, open.ID[:t.IntN(len(open.ID)+1)]
			ids := slices.Clone(gen.IDs(open.Type))
			if open.Type == "file" {
				// Each ending is also tried after this start, in folders that no rule names.
				folder := open.ID[:strings.LastIndexByte(open.ID, '/')+1]
				for _, id := range gen.IDs("file") {
					ids = append(ids, "/"+strings.TrimPrefix(folder+id[1:], "/"))
				}
			}
			for _, id := range ids {
				complete := *open
				complete.Open, complete.ID = false, id
				if strings.HasPrefix(id, open.ID) && t.inBounds(table, open, &complete) {
					tight++
				}
			}
		}
		return tight
	})
}
