package broker

import (
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// policy is a table in force, with the broker's own files guarded.
type policy struct {
	judge   *toolcall.Judge
	compile Compiler
	secrets []secret.Secret
}

// Reload puts another table in force. Tasks keep their taints, and the counts
// of rules whose text is unchanged. A credential that is already minted is
// judged by the new table when it is spent.
func (b *Broker) Reload(table *checker.Table, compile Compiler) error {
	secrets, problems := secret.All(table)
	if len(problems) > 0 {
		return problems[0]
	}
	judge, err := toolcall.New(table, b.opts.Root, b.opts.Calls)
	if err != nil {
		return err
	}
	guarded, hidden := []string{b.opts.State}, []string{}
	// The tokens are those of a service that may share the folder.
	for _, name := range []string{
		keyFile, databaseFile, databaseFile + "-wal", databaseFile + "-shm", databaseFile + "-journal", "operator.token", "executor.token",
	} {
		hidden = append(hidden, filepath.Join(b.opts.State, name))
	}
	for _, s := range secrets {
		holds, runs := s.Files(b.opts.Root)
		hidden, guarded = append(hidden, holds...), append(guarded, runs...)
	}
	ids := func(paths []string) (ids []string) {
		for _, path := range paths {
			ids = append(ids, idsOf(judge, path)...)
		}
		return ids
	}
	if guarded, hidden = ids(guarded), ids(hidden); len(guarded)+len(hidden) > 0 {
		if judge, err = toolcall.New(table.Guarding(guarded...).Hiding(hidden...), b.opts.Root, b.opts.Calls); err != nil {
			return err
		}
	}
	// A table is in the log before anything is decided by it.
	if former := b.digest(); former != "" && former != table.Digest() {
		if err := b.logReload(context.Background(), former, table.Digest()); err != nil {
			return err
		}
	}
	b.policy.Store(&policy{judge, compile, secrets})
	return nil
}

// idsOf returns every id by which the world reaches a path: a projection may
// show a folder a second time.
func idsOf(judge *toolcall.Judge, path string) (ids []string) {
	id, ok := judge.ID(path)
	if ok {
		path, ok = judge.Path(id)
	}
	if !ok {
		return nil
	}
	ids = append(ids, id)
	for _, m := range judge.Table().Mounts() {
		folder, ok := judge.Path(m.At)
		if rel, err := filepath.Rel(folder, path); ok && err == nil && filepath.IsLocal(rel) {
			ids = append(ids, filepath.ToSlash(filepath.Join(m.At, rel)))
		}
	}
	// State that lies in the root itself is guarded file by file.
	return slices.DeleteFunc(ids, func(id string) bool { return id == "/" || id == "" })
}

var errNoTable = errors.New("the broker has no table")
