// Package caps reads the caps on a process from a table's `resource` entities.
package caps

import (
	"fmt"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
)

// Cap is the strictest value of one cap. It is not set if Text is empty.
type Cap struct {
	Name string
	checker.Value
}

// Caps are the four caps that a sandbox enforces.
type Caps struct{ Memory, WallTime, CPUTime, MaxFDs Cap }

// For returns the caps that apply in any of some contexts. Each is the lowest that any
// resource has, and `limit` on the resource named after a cap means that cap.
func For(table *checker.Table, contexts ...checker.Context) (Caps, error) {
	caps := Caps{Cap{Name: "memory"}, Cap{Name: "wall-time"}, Cap{Name: "cpu-time"}, Cap{Name: "max-fds"}}
	units := map[*Cap]string{&caps.Memory: "bytes", &caps.WallTime: "seconds", &caps.CPUTime: "seconds", &caps.MaxFDs: ""}
	all := []*Cap{&caps.Memory, &caps.WallTime, &caps.CPUTime, &caps.MaxFDs}
	var ids []string
	for _, c := range all {
		ids = append(ids, c.Name) // it may exist by a pattern
	}
	for _, e := range table.Entities("resource") {
		if !slices.Contains(ids, e.ID) {
			ids = append(ids, e.ID)
		}
	}
	var requests []*checker.Request
	for _, ctx := range contexts {
		for _, id := range ids {
			requests = append(requests, &checker.Request{Context: ctx, Access: checker.Use, Type: "resource", ID: id})
		}
	}
	for _, request := range requests {
		for _, c := range all {
			properties := []string{c.Name}
			if request.ID == c.Name {
				properties = append(properties, "limit")
			}
			for _, property := range properties {
				value, ok := table.Value(request, property)
				if ok && value.Unit != units[c] && value.Amount != 0 {
					return Caps{}, fmt.Errorf("%s: %q is not an amount of %s; write it like %s", value.Source, value.Text, c.Name,
						map[string]string{"bytes": "512MB", "seconds": "90s", "": "256"}[units[c]])
				}
				if ok && (!c.Set() || value.Amount < c.Amount) {
					c.Value = value
				}
			}
		}
	}
	return caps, nil
}

// Set says whether the cap applies.
func (c Cap) Set() bool { return c.Text != "" }

// Count returns an amount of bytes or files: zero if it is not set, else at least one.
func (c Cap) Count() int64 { return c.scaled(1) }

// Duration returns an amount of time: zero if it is not set, else at least a nanosecond.
func (c Cap) Duration() time.Duration { return time.Duration(c.scaled(float64(time.Second))) }

func (c Cap) scaled(by float64) int64 {
	if !c.Set() {
		return 0
	}
	return int64(min(max(c.Amount*by, 1), 1<<62))
}

// List returns the caps that are set.
func (c Caps) List() []Cap {
	return slices.DeleteFunc([]Cap{c.Memory, c.WallTime, c.CPUTime, c.MaxFDs}, func(c Cap) bool { return !c.Set() })
}

// Any says whether any cap is set.
func (c Caps) Any() bool { return len(c.List()) > 0 }
