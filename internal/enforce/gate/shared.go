package gate

import (
	"cmp"
	"errors"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// SharedOptions say what a service enforces.
type SharedOptions struct {
	Files grants.Files
	// TableFile, if set, is a compiled table to enforce, and Root its world's root. The
	// Files then only compile tasks' grants, if they name a world.
	TableFile, Root string
	// Broker has all but the table, its root and its compiler, which come from the files.
	Broker broker.Options
	// Secrets are the service's own files, such as its tokens, which no task may read.
	Secrets []string
}

// Shared is the gate of a service. It has many tasks, whose agents and tools are
// in other processes, so they use the broker's handles and credentials.
type Shared struct {
	*broker.Broker
	opts SharedOptions
	root string
}

// OpenShared compiles the policy and opens the broker. It closes the options' store if it fails.
func OpenShared(opts SharedOptions) (*Shared, error) {
	loaded, err := opts.load()
	if err != nil {
		if opts.Broker.Store != nil {
			err = errors.Join(err, opts.Broker.Store.Close())
		}
		return nil, err
	}
	opts.Broker.Table, opts.Broker.Root, opts.Broker.Compile = loaded.Table, loaded.Root, loaded.Compile
	b, err := broker.Open(opts.Broker)
	if err != nil {
		return nil, err
	}
	inward.Of(b).SetOrigin(inward.Origin{Enforcer: logged.Service})
	return &Shared{b, opts, loaded.Root}, nil
}

func (o *SharedOptions) load() (loaded broker.Options, err error) {
	if o.TableFile == "" || o.Files.World != "" {
		loaded, err = grants.Load(o.Files)
	}
	if o.TableFile != "" && err == nil {
		loaded.Table, loaded.Root, err = project.OpenTable(o.TableFile, cmp.Or(o.Root, loaded.Root))
	}
	if err != nil {
		return loaded, err
	}
	disk := worldpath.New(loaded.Root, loaded.Table.Mounts(), worldpath.Options{})
	for _, path := range o.Secrets {
		if path, err = filepath.Abs(path); err != nil {
			return loaded, err
		}
		loaded.Table = loaded.Table.Hiding(disk.IDsAlong(path)...)
	}
	return loaded, nil
}

// Recheck reads the table, or the world and the policy, again. After an error the last table stays in force.
func (s *Shared) Recheck() error {
	loaded, err := s.opts.load()
	if err != nil {
		return err
	}
	if loaded.Root != s.root {
		return tablecache.ErrRootMoved
	}
	return s.Reload(loaded.Table, loaded.Compile)
}

// Root returns the world's root.
func (s *Shared) Root() string { return s.root }
