package console

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
)

// BenchmarkActivity shows that neither the first rendering nor a later one grows with the log.
func BenchmarkActivity(b *testing.B) {
	const callers = 100
	s, logged := newSite(b), 0
	owner := s.enter(s.Ticket())
	for _, size := range []int{2_000, 50_000} {
		var filling sync.WaitGroup
		for range callers {
			filling.Go(func() {
				for i := range (size - logged) / callers {
					call := broker.Call{Tool: "note", Args: json.RawMessage(fmt.Sprintf(`{"text":"note %d"}`, i))}
					if _, err := s.Broker.Authorize(b.Context(), s.handle, call); err != nil {
						b.Error(err)
					}
				}
			})
		}
		filling.Wait()
		logged = size
		b.Run(fmt.Sprint("first/", size), func(b *testing.B) {
			for b.Loop() {
				s.recent.read = time.Time{}
				owner.want(200, "GET activity", nil)
			}
		})
		b.Run(fmt.Sprint("later/", size), func(b *testing.B) {
			for b.Loop() {
				owner.want(200, "GET activity", nil)
			}
		})
	}
}
