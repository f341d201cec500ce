// Package broker stands between an agent and its tools, and assumes that the
// agent is compromised.
//
// An operator calls [Open], then [Broker.OpenTask], and gives the agent an [Agent],
// or the task's [Handle] if it is in another process. [Agent.Call] decides a call
// and runs its tool. Where the tool runs in another process, [Agent.Authorize]
// decides and mints a credential, and [Broker.Execute] there verifies and spends
// it. The decision is in the audit log, on disk, before the tool runs.
//
// A [Broker] is for the operator and for the program that runs the tools.
package broker

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/umwelt-policy/umwelt/broker/internal/keys"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/internal/sqlite"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// How long things last.
const (
	DefaultTaskTTL       = time.Hour
	MaxTaskTTL           = 366 * 24 * time.Hour
	DefaultCredentialTTL = 5 * time.Second
	MaxCredentialTTL     = time.Minute
	DefaultApprovalTTL   = 15 * time.Minute
)

// The limits on what an agent or an operator may hand in.
const (
	MaxArgs     = 16 << 20 // bytes in one call's arguments
	MaxRequest  = 1 << 20  // bytes in a task's request
	MaxSheet    = 1 << 20  // bytes in a task's grants, as a sheet
	MaxDepth    = 16       // sub-tasks beneath one another
	MaxSubTasks = 1000     // sub-tasks beneath one task, at any depth
	MaxPending  = 100      // open approvals of a task and its sub-tasks
	MaxTaints   = 1024     // classes that a task and its sub-tasks gain
)

// The files in the state folder.
const (
	keyFile      = "keys.json"
	databaseFile = "state.db"
	endsFolder   = "ends"
)

// Options configure a broker.
type Options struct {
	// Table decides, and Root is its world's root folder. Without a table every
	// call is refused, which suits a program that only approves or audits.
	Table *checker.Table
	Root  string
	// ExpectDigest, if set, is the digest of the table that was reviewed. With any
	// other table, every call is refused.
	ExpectDigest string
	// SameTable refuses every call while other replicas on the Store enforce another table:
	// one that they were reloaded with or expect, or else had first. ExpectDigest overrides it.
	SameTable bool
	// Compile is needed for tasks with grants of their own; see package grants.
	Compile Compiler
	// Calls describes the machine on which paths and programs are resolved.
	Calls toolcall.Options
	// Network is how the requests of [Run.Transport] and [Run.Client] get out.
	Network Network

	// State is the folder of the signing key, by default [DefaultState]. It holds
	// the SQLite database too, unless Store is set. Replicas that share a Store
	// must start with the same key file. The broker closes the Store.
	State string
	Store store.Store

	// Executor is this broker's name in caveats and in the log.
	Executor                   string
	CredentialTTL, ApprovalTTL time.Duration
	// Parked, if set, is told of each call that this broker parks, once that is on disk. It
	// runs aside, so no call waits for it. Close ends its context, and waits until it returns.
	Parked func(context.Context, Approval)
	// Now is the clock, by default the system's.
	Now func() time.Time

	// These default to OpenTelemetry's global providers.
	TracerProvider trace.TracerProvider
	MeterProvider  metric.MeterProvider
}

// Network stands in for parts of the system's. Each of its fields may be nil.
type Network struct {
	// Resolve looks up a name.
	Resolve func(ctx context.Context, host string) ([]netip.Addr, error)
	// Dial is given only addresses that have been checked, and may go by a proxy.
	// If it is set, the proxies that the environment names are not used.
	Dial func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	// Roots are the authorities of servers' certificates.
	Roots *x509.CertPool
}

// Broker is safe for concurrent use, and any number may share one store.
type Broker struct {
	opts   Options
	ledger *ledger.Ledger
	vault  *secret.Vault
	pool   outbound.Pool
	policy atomic.Pointer[policy]
	// isBorrowed says that the ledger is another broker's.
	isBorrowed bool
	// observer is set if the table is a lifted one; see observe.go.
	observer *observer
	// from is set where one of umwelt's own enforcers holds the broker.
	from atomic.Pointer[inward.Origin]

	lineages  cache[*lineage]
	grants    cache[*toolcall.Judge]
	watchers  watchers
	sweeper   sweeper
	telemetry telemetry
	// notices are the calls of [Options.Parked] that are under way.
	notices errands
	// grantsLoaded counts the bytes of tables that have gone into grants.
	grantsLoaded atomic.Int64
}

// DefaultState returns the state folder to use when none is given: $UMWELT_STATE,
// else umwelt in $XDG_STATE_HOME, else ~/.local/state/umwelt.
func DefaultState() (string, error) { return userconfig.State() }

// HasState reports whether a state folder holds a SQLite store.
func HasState(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, databaseFile))
	return err == nil
}

// Open returns a broker, and creates its state if there is none.
func Open(opts Options) (*Broker, error) {
	b, err := open(&opts)
	if err != nil && opts.Store != nil {
		err = errors.Join(err, opts.Store.Close())
	}
	return b, err
}

func open(opts *Options) (*Broker, error) {
	if err := opts.fill(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(opts.State, 0o700); err != nil {
		return nil, fmt.Errorf("cannot make the state folder (choose another with --state): %w", err)
	}
	// A process's first use of Ed25519 builds tables, which takes as long as
	// opening the database. A hook pays for both on every call.
	ring := &keys.File{Path: filepath.Join(opts.State, keyFile)}
	loaded := make(chan error, 1)
	go func() {
		_, err := ring.Load()
		loaded <- err
	}()
	if opts.Store == nil {
		db, err := sqlite.Open(context.Background(), filepath.Join(opts.State, databaseFile))
		if err != nil {
			return nil, errors.Join(err, <-loaded)
		}
		opts.Store = db
	}
	b := &Broker{
		opts:   *opts,
		ledger: &ledger.Ledger{Store: opts.Store, Keys: ring, Now: opts.Now, Sweep: sweep},
		vault:  secret.NewVault(opts.Root),
		pool:   outbound.Pool{Network: outbound.Network(opts.Network)},
	}
	if remote, ok := opts.Store.(store.Remote); ok {
		b.ledger.AsReplica(remote, filepath.Join(opts.State, endsFolder), b.revokeForgotten)
	}
	err := b.telemetry.start(opts)
	if opts.Table != nil {
		err = errors.Join(err, b.Reload(opts.Table, opts.Compile))
	}
	if err = errors.Join(err, <-loaded); err != nil {
		return nil, err
	}
	return b, nil
}

func (o *Options) fill() (err error) {
	o.CredentialTTL = cmp.Or(o.CredentialTTL, DefaultCredentialTTL)
	o.ApprovalTTL = cmp.Or(o.ApprovalTTL, DefaultApprovalTTL)
	switch {
	case o.CredentialTTL < 0 || o.CredentialTTL > MaxCredentialTTL:
		return fmt.Errorf("a credential's lifetime must be between zero and %v", MaxCredentialTTL)
	case o.ApprovalTTL < 0:
		return errors.New("an approval's lifetime cannot be negative")
	case o.Now == nil:
		o.Now = time.Now
	}
	if o.State == "" {
		if o.State, err = DefaultState(); err != nil {
			return err
		}
	}
	if o.State, err = filepath.Abs(o.State); err == nil {
		o.Root, err = filepath.Abs(o.Root)
	}
	return err
}

// Ping reports whether a call could be decided now: the key is readable, the store's
// lock can be had, the log's end is ours and has not gone back, and the table is the right one.
func (b *Broker) Ping(ctx context.Context) error {
	if _, err := b.ledger.Keys.Load(); err != nil {
		return err
	}
	return b.ledger.Update(ctx, func(tx *ledger.Tx) error { return b.checkTable(tx, b.digest()) })
}

// Close cancels the calls that are running, and closes the store.
func (b *Broker) Close() error {
	b.watchers.close()
	b.notices.close()
	b.pool.Close()
	if b.isBorrowed {
		return nil
	}
	return b.ledger.Close()
}
