// Package gate is the one way from an enforcer to a decision. It owns the fresh
// table, the task, the view of the files, `ask-above`, approvals and the log, so
// that an enforcer only translates its protocol.
//
// Call [Open]. Then put each call to [Gate.Decide] if a harness will make it, or
// to [Gate.Begin] if umwelt will. What a running call goes on to do is put to its
// [Run], and what an agent may know of is in a [View].
package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Project names a world and its policies, or leaves them to be found.
type Project = project.Options

// Options say which table decides, and for whom.
type Options struct {
	Project Project
	// Folders are tried in turn as the place from which the project is looked
	// for. Without any, that is the project's own Dir.
	Folders []string
	// TableFile, or Table, stands in place of a project. Root is then the world's root.
	TableFile string
	Table     *checker.Table
	Root      string
	// RootFor, if set, returns the folder that stands for the world's root, such
	// as the same place in a worktree.
	RootFor func(root string) string

	// State is the folder of the counters, the log and the compiled tables. By
	// default it is [broker.DefaultState].
	State string

	// Kept, if set, holds the state open for later gates. It does not go with Network.
	Kept *Kept

	// Enforcer and Harness say in the log whose calls these are; see package logged.
	Enforcer, Harness string

	Principal, Mode string
	// Conversation names the task. Without one, Client says which it is.
	Conversation string
	Client       ClientRole
	// ClientName, if set, stands for the client in place of the process that started umwelt.
	ClientName string
	// SharedByProject gives all that name no conversation one task for each project.
	SharedByProject bool

	// Observe has the policy only logged. Ceilings still hold, and the state folder stays hidden.
	Observe bool

	// Confines says that the enforcer runs programs where the caps on processes hold.
	Confines bool

	// Calls and Network describe the machine.
	Calls   toolcall.Options
	Network broker.Network
}

// ErrNoWorld says that no project was found.
var ErrNoWorld = project.ErrNoWorld

// ErrState says that the state folder cannot be used.
var ErrState = errors.New("cannot open the state folder, so the call is denied")

// Gate stands between one agent and its tools. It is safe for concurrent use.
type Gate struct {
	// makeScratch, in a gate without a state folder, returns one for the tables of subfolders.
	makeScratch func() (string, error)

	opts   Options
	broker *broker.Broker
	inward inward.Broker

	// tables guards the source, and keeps the broker's table in step with it.
	tables sync.Mutex
	// source is nil until the project has compiled once.
	source *tablecache.Source
	// onTrust says that the source is in force only while it stays as a person trusted it.
	onTrust bool
	// governsAll says that the user has a hook for every project, beside any that this one has.
	governsAll atomic.Bool
	// untrusted is the project's own policy, where the source holds the defaults in its place.
	untrusted atomic.Pointer[inner]
	// failure is why there is no table to decide by, if there is none.
	failure error

	// observed holds the project's own table, if that is only logged; see observe.go.
	observed *Gate

	// unshared is why the client process could not be found, if it was looked for.
	unshared error

	// hadSecrets stays set, since a server keeps what it was given.
	hadSecrets atomic.Bool

	owner owner

	// inners maps a folder's id to the policies of its own that govern it; see [Gate.innersOver].
	inners sync.Map

	// answering is held while an approval is answered and used.
	answering sync.Mutex
}

// Open opens the state and loads the table. It fails only if the state cannot be
// opened. A policy that does not compile refuses each call instead, so that the
// refusals are in the log; [Gate.Err] tells of it beforehand.
func Open(opts Options) (*Gate, error) {
	state, err := stateFolder(opts.State)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrState, err)
	}
	opts.State = state
	g := &Gate{}
	opts.Calls.Created = func(path string) bool { return g.ownRecord().Has(path) }
	g.opts = opts

	// Opening the state takes as long as loading the table, and a hook pays for
	// both on every call, so the two overlap.
	var opening sync.WaitGroup
	opening.Go(func() {
		g.broker, err = opts.Kept.open(broker.Options{State: state, Calls: opts.Calls, Network: opts.Network, Parked: parkedIn(state)})
	})
	chosen, failure := choose(opts)
	opening.Wait()
	if err != nil {
		return nil, errors.Join(failure, fmt.Errorf("%w: %w", ErrState, err))
	}
	g.inward = inward.Of(g.broker)
	if failure != nil {
		// Without a world, the folder in which one was looked for stands for the project.
		g.setOrigin(cmp.Or(slices.Concat(opts.Folders, []string{opts.Project.Dir})...))
	}
	if opts.Observe {
		g.observe(chosen, failure)
		chosen, failure = g.choose()
	}
	g.failure = failure
	if failure == nil {
		g.take(chosen)
		g.failure = g.adopt(chosen.source)
	}
	if err := g.findTask(context.Background()); err != nil {
		return nil, errors.Join(fmt.Errorf("%w: %w", ErrState, err), g.Close())
	}
	g.Policy().opts.Conversation = g.opts.Conversation
	return g, nil
}

// stateFolder returns the state folder as an absolute path.
func stateFolder(given string) (string, error) {
	if given == "" {
		var err error
		if given, err = broker.DefaultState(); err != nil {
			return "", err
		}
	}
	return filepath.Abs(given)
}

// Close cancels the calls that still run, and closes the state.
func (g *Gate) Close() error {
	g.owner.close()
	return g.broker.Close()
}

// State returns the state folder, as an absolute path.
func (g *Gate) State() string { return g.opts.State }

// Scrubber masks every secret that the world has.
func (g *Gate) Scrubber() *broker.Scrubber { return g.broker.Scrubber() }

// HasHadSecrets says whether any table so far has had a secret to mask.
func (g *Gate) HasHadSecrets() bool { return g.Policy().hadSecrets.Load() }
