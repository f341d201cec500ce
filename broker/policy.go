package broker

import (
	"context"
	"errors"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// policy is a table in force, with the broker's own files guarded.
type policy struct {
	judge   *toolcall.Judge
	compile Compiler
	secrets []secret.Secret
}

// Reload puts another table in force. Tasks keep their taints and their
// counts, also where a cap's rule was edited. A credential that is already minted is
// judged by the new table when it is spent.
func (b *Broker) Reload(table *checker.Table, compile Compiler) error {
	if err := b.checkReplacement(table.Digest()); err != nil {
		return err
	}
	secrets, problems := secret.All(table)
	if len(problems) > 0 {
		return problems[0]
	}
	disk := worldpath.Options{Home: b.opts.Calls.Home, IgnoreCase: b.opts.Calls.IgnoreCase}
	protect := secret.Protect
	if b.observer != nil {
		protect = secret.ProtectOwn
	}
	protected, err := protect(table, b.opts.Root, b.opts.State, disk)
	if err != nil {
		return err
	}
	judge, err := toolcall.New(protected, b.opts.Root, b.opts.Calls)
	if err != nil {
		return err
	}
	// A table is in the log before anything is decided by it.
	former := b.digest()
	if former != "" && former != table.Digest() && b.observer == nil {
		if err := b.logReload(context.Background(), former, table.Digest()); err != nil {
			return err
		}
	}
	b.policy.Store(&policy{judge, compile, secrets})
	b.claimTable(former, table.Digest())
	return nil
}

var errNoTable = errors.New("the broker has no table")
