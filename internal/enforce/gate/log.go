package gate

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

// ReadLog is [broker.Broker.ReadLog] for a state folder, by default the usual one. A
// folder that nothing has used yet has an empty log, and is not created.
func ReadLog(ctx context.Context, state string, q logged.Query, each func(broker.LogEntry) error) (cursor int64, err error) {
	if state, err = stateFolder(state); err != nil || !broker.HasState(state) {
		return q.After, err
	}
	b, err := broker.Open(broker.Options{State: state})
	if err != nil {
		return q.After, err
	}
	cursor, err = b.ReadLog(ctx, q, each)
	return cursor, errors.Join(err, b.Close())
}

// setOrigin tells the log whose calls the gate's are.
func (g *Gate) setOrigin(root string) {
	if absolute, err := filepath.Abs(root); err == nil {
		root = absolute
	}
	if resolved, err := filepath.EvalSymlinks(root); err == nil {
		root = resolved
	}
	g.inward.SetOrigin(inward.Origin{Enforcer: g.opts.Enforcer, Harness: g.opts.Harness, Project: root})
}
