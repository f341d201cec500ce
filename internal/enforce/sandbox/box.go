//go:build linux && (amd64 || arm64)

package sandbox

import (
	"sync"
	"sync/atomic"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/network"
)

// A box is all that one run gets: its layout, and what the table says of it.
type box struct {
	*layout
	opts    *Options
	run     *gate.Run
	network *network.Network

	// latest is the last view that could be had. Once the task is revoked there is
	// none, and the run's own checks deny everything.
	latest atomic.Pointer[gate.View]

	// programsMu guards starts, which lasts, and programs, which is made anew with the view.
	programsMu sync.Mutex
	starts     *starts
	programs   *programs
}

// consult readies the questions to the table, once the command has been let through.
func (b *box) consult(run *gate.Run, onGain func()) error {
	run.Supervise(onGain)
	view, err := run.View()
	b.run = run
	b.latest.Store(view)
	return err
}

func (b *box) view() *gate.View {
	view, err := b.run.View()
	if err != nil {
		return b.latest.Load()
	}
	b.latest.Store(view)
	return view
}

// idOf returns the id of a path that is free of links, or "" if the world has none for it.
func (b *box) idOf(name string) string {
	id, _ := b.opts.Gate.Judge().ResolvedID(name)
	return id
}

// check decides an access to a file by the table alone.
func (b *box) check(access checker.Access, id string, kind gate.Kind) checker.Decision {
	return b.run.Check(need(access, id, kind))
}

func need(access checker.Access, id string, kind gate.Kind) gate.Need {
	// The table knows a pipe or a socket by its name, as it does a file.
	if kind == gate.Special {
		kind = gate.Regular
	}
	return gate.Need{Request: gate.File(access, id), Kind: kind}
}

// mayWriteIn says whether some file beneath a folder could be written.
func (b *box) mayWriteIn(id string) bool {
	_, best := b.view().Bounds(gate.Beneath(checker.Write, id))
	return best > checker.Deny
}

// caps are the strictest, now or with the taints that the run could gain.
func (b *box) caps() (caps.Caps, error) {
	if b.opts.Harness != nil {
		return caps.Caps{}, nil
	}
	view := b.view()
	return caps.For(view.Table(), view.Context, view.Tainted().Context)
}
