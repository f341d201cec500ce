package gate

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A gate that observes is an ordinary gate on a lifted table, which has only the ceilings.
// So an enforcer shows and passes whatever they leave. A second gate holds the project's
// own table, which the broker asks for the log alone.

// errObservesTable says why a ready-made table cannot be observed on this machine.
var errObservesTable = errors.New("a ceiling cannot be told from the rest of a compiled table, so --observe needs the world and the policy here; leave out --table")

// MustBind says whether this machine has anything to enforce while a policy is only observed.
func MustBind() bool { return len(userconfig.Ceilings()) > 0 }

// Observes says whether the project's policy is only logged.
func (g *Gate) Observes() bool { return g.observed != nil }

// Policy returns the gate that has the project's own table. While that is only observed,
// use it just to ask how a call would be set up.
func (g *Gate) Policy() *Gate {
	if g.observed != nil {
		return g.observed
	}
	return g
}

// observe sets the project's table aside, to be asked for the log.
func (g *Gate) observe(chosen choice, failure error) {
	own := &Gate{opts: g.opts, broker: g.broker, failure: failure}
	own.inward = g.inward.Observe(inward.Watch{
		Err: own.Err, Refresh: own.refresh,
		Narrow: func(cwd string, result *toolcall.Result) checker.Decision { return own.narrowCall(cwd, result) },
	})
	if failure == nil {
		own.take(chosen)
		own.failure = own.adopt(chosen.source)
	}
	g.observed = own
}

// choose returns the table to put in force.
func (g *Gate) choose() (choice, error) {
	if g.observed == nil {
		return choose(g.opts)
	}
	source, err := g.lifted()
	switch {
	case MustBind():
		// A ceiling relies on the world, so without one nothing can run.
	case g.source != nil && (err != nil || source.Root() != g.source.Root()):
		// There is nothing to enforce, so the last table will do.
		source, err = g.source, nil
	case err != nil:
		source, err = g.liftedWithoutProject()
	}
	return choice{source: source}, err
}

func (g *Gate) lifted() (*tablecache.Source, error) {
	own := g.observed
	own.tables.Lock()
	defer own.tables.Unlock()
	if own.failure != nil {
		return nil, own.failure
	}
	files := own.source.Project()
	if files.World == "" {
		return nil, errObservesTable
	}
	files.Lifted = true
	return tablecache.Open(files, g.opts.State)
}

// liftedWithoutProject returns a table that allows everything, for a project that has none
// to lift. The broker still hides the state folder by it.
func (g *Gate) liftedWithoutProject() (*tablecache.Source, error) {
	folder := filepath.Join(g.opts.State, "defaults", "observed")
	files := Project{World: filepath.Join(folder, project.WorldName), Policies: []string{filepath.Join(folder, project.PolicyName)}, Generated: true, Lifted: true}
	if _, err := os.Stat(files.World); errors.Is(err, fs.ErrNotExist) {
		err := errors.Join(os.MkdirAll(folder, 0o700), atomicfile.Write(files.Policies[0], nil, 0o600))
		if err == nil {
			err = atomicfile.Write(files.World, []byte("entities: []\n"), 0o600)
		}
		if err != nil {
			return nil, fmt.Errorf("%w: %w", ErrState, err)
		}
	}
	return tablecache.Open(files, g.opts.State)
}
