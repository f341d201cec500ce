package wasi

import (
	"context"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// rules puts the guest's questions to the gate, in the file system's terms.
type rules struct {
	ctx context.Context
	run *gate.Run
}

func need(access checker.Access, kind gate.Kind, id string) gate.Need {
	return gate.Need{Request: gate.File(access, id), Kind: kind}
}

// judge maps paths and ids.
func (r *rules) judge() *toolcall.Judge { return r.run.Gate().Judge() }

// view fails once the guest has been stopped.
func (r *rules) view() (*gate.View, error) {
	if err := context.Cause(r.ctx); err != nil {
		return nil, err
	}
	return r.run.View()
}

// shows says whether what stands at an id exists for the guest.
func (r *rules) shows(id string, kind gate.Kind) bool {
	view, err := r.view()
	return err == nil && view.Shows(id, kind)
}

// permit admits all of an operation's accesses, or none.
func (r *rules) permit(needs ...gate.Need) bool {
	return r.ctx.Err() == nil && r.run.Permit(r.ctx, needs...) == nil
}

// keep saves what is at an id for `umwelt undo`, and says whether it may then be lost.
func (r *rules) keep(id string, how gate.Loss) bool { return r.run.Keep(r.ctx, id, how) == nil }

// refuse notes a change that cannot be made safely, and returns false.
func (r *rules) refuse(access checker.Access, id, reason string) bool {
	r.run.Refuse(access, gate.Denial(gate.File(access, id), reason))
	return false
}
