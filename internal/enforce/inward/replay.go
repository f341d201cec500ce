package inward

import (
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// NewReplayer returns a broker that has no store, for a table and its root. It hides
// the state folder as any broker does, and touches nothing there. Package broker sets it.
var NewReplayer func(table *checker.Table, root, state string, calls toolcall.Options) (Replayer, error)

// Replayer judges calls that have been made before. Of a [Broker]'s methods it has only Judge.
type Replayer interface {
	Broker
	// Replay is safe for concurrent use, as long as no call is Counted.
	Replay(call Past) (toolcall.Result, error)
}

// Past is a call with the state that its task then had.
type Past struct {
	toolcall.Call
	// Requests stand in place of the call, if they are what a running one went on to do.
	Requests []checker.Request
	// Previewed, if set, is what the table has just said of this very call, without taints.
	Previewed *toolcall.Result
	// Task names whoever shares its counters, and Parent is [Call.Parent].
	Task, Parent string
	Taints       []string
	Time         time.Time
	// Narrow is [Call.Narrow].
	Narrow func(*toolcall.Result) checker.Decision
	// Counted holds the call to the caps, as the counted calls before it have left them.
	Counted bool
}
