package hook

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Replayer answers past calls as a hook would now, by the same code, and changes nothing.
type Replayer struct {
	opts gate.ReplayOptions

	mu sync.Mutex
	// byRoot has a gate for each checkout, and byFolder the gate for each folder of a call.
	byRoot, byFolder map[string]*gate.Replay
}

// NewReplayer returns a replayer that must be closed. It chooses opts.Scratch itself.
func NewReplayer(opts gate.ReplayOptions) (r *Replayer, err error) {
	if opts.Scratch, err = os.MkdirTemp("", "umwelt-replay"); err != nil {
		return nil, err
	}
	return &Replayer{opts: opts, byRoot: map[string]*gate.Replay{}, byFolder: map[string]*gate.Replay{}}, nil
}

// Close removes what the replayer has compiled.
func (r *Replayer) Close() error { return os.RemoveAll(r.opts.Scratch) }

// Judge answers a call apart from the caps that count. It is safe for concurrent use.
func (r *Replayer) Judge(past *logged.Call) (toolcall.Result, error) { return r.answer(past, false) }

// Count answers a call and counts it, after those that have been counted before.
func (r *Replayer) Count(past *logged.Call) (toolcall.Result, error) { return r.answer(past, true) }

func (r *Replayer) answer(past *logged.Call, counted bool) (toolcall.Result, error) {
	g, err := r.gateFor(past.Cwd)
	if err != nil {
		return toolcall.Result{}, err
	}
	call := g.Recall(past)
	var previewed *toolcall.Result
	if past.Sandbox != "" {
		// It was the policy that chose where the command ran, so it chooses again.
		call.Ceiling, call.Context.Task = nil, nil
		call.Context.Enforces &^= checker.ProcessCaps
		s, err := replaySession(g, past)
		if err == nil {
			_, err = s.rewrite(context.Background(), &call)
		}
		if err != nil {
			return toolcall.Result{}, err
		}
		if call.Ceiling == nil && slices.Contains(call.Context.Task, checker.Confined) {
			previewed = s.inside
		}
	}
	return g.Again(call, past, previewed, counted)
}

// replaySession returns the session of a hook whose sandbox starts.
func replaySession(g *gate.Replay, past *logged.Call) (*session, error) {
	h, err := harness.Find(past.Harness)
	if err != nil {
		return nil, err
	}
	opts := Options{Harness: h, Sandbox: Sandboxing(past.Sandbox), SandboxStarts: func(string) bool { return true }, Principal: past.Parent}
	e := &harness.Event{Harness: h, Cwd: past.Cwd, Tool: past.Tool, Sent: past.Args, Args: maps.Clone(past.Args), CanRewrite: true}
	return &session{opts: opts, event: e, gate: g.Gate, replayed: past}, nil
}

// gateFor returns the gate for a call in a folder, which may lie in a worktree.
func (r *Replayer) gateFor(cwd string) (g *gate.Replay, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g = r.byFolder[cwd]
	if g != nil {
		return g, nil
	}
	opts := r.opts
	if cwd != "" {
		opts.Root = worldpath.RootFor(opts.Root, cwd)
	}
	g = r.byRoot[opts.Root]
	if g == nil {
		if g, err = gate.OpenReplay(opts); err != nil {
			return nil, err
		}
	}
	r.byRoot[opts.Root], r.byFolder[cwd] = g, g
	return g, nil
}
