// Package demo gives a demonstration a project of its own, so that it runs from
// any folder and changes nothing outside.
package demo

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
)

// With copies a folder that holds a world and a policy to a temporary one, and
// calls use with a broker on it. Afterwards the copy and the state are removed.
func With(files fs.FS, folder string, use func(b *broker.Broker, root string) error) error {
	project, err := fs.Sub(files, folder)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "umwelt-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	root := filepath.Join(scratch, "project")
	if err := os.CopyFS(root, project); err != nil {
		return err
	}
	opts, err := grants.Load(grants.Files{Dir: root})
	if err != nil {
		return err
	}
	// On a busy machine, an expiry must not pass for a control at work.
	opts.State, opts.CredentialTTL = filepath.Join(scratch, "state"), broker.MaxCredentialTTL
	b, err := broker.Open(opts)
	if err != nil {
		return err
	}
	return errors.Join(use(b, opts.Root), b.Close())
}
