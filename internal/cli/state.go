package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// stateDir is the --state flag of the operator's commands.
type stateDir struct{ flag string }

var (
	errNoState = errors.New("there is no state")
	errNoStore = errors.New("there is a key but no database")
)

// newStateDir gives a command, and those beneath it, the flag.
func newStateDir(cmd *cobra.Command) *stateDir {
	s := &stateDir{}
	cmd.PersistentFlags().StringVar(&s.flag, "state", "", "the `DIR` of the broker's state (default: $UMWELT_STATE, else ~/.local/state/umwelt)")
	return s
}

func (s *stateDir) path() (string, error) {
	if s.flag != "" {
		return s.flag, nil
	}
	return broker.DefaultState()
}

// keys returns the folder's public keys, or errNoState.
func (s *stateDir) keys() ([]broker.Key, error) {
	dir, err := s.path()
	if err != nil {
		return nil, err
	}
	keys, err := broker.ReadKeys(dir)
	if err == nil && keys == nil {
		err = fmt.Errorf("%w in %s: pass the --state DIR that the hook, proxy or service was given", errNoState, dir)
	}
	return keys, err
}

// use opens the state for a command that decides nothing. It never creates it:
// neither a mistyped folder nor a replica's must pass for an empty log.
func (s *stateDir) use(do func(*broker.Broker) error) error {
	dir, err := s.path()
	if err != nil {
		return err
	}
	if broker.HasState(dir) {
		return withBroker(broker.Options{State: dir}, do)
	}
	if _, err := s.keys(); err != nil {
		return err
	}
	return fmt.Errorf("%w in %s: it was deleted, or a service keeps it in PostgreSQL; then use the service's routes or `umwelt-broker audit`", errNoStore, dir)
}

// start is use for a command that may come before any hook has run, and so makes the
// state. A folder that is named must exist, since the name may be mistyped.
func (s *stateDir) start(do func(*broker.Broker) error) error {
	err := s.use(do)
	if errors.Is(err, errNoState) && s.unlessUnused(err) == nil {
		return withBroker(broker.Options{State: s.flag}, do)
	}
	return err
}

// create is use for a setting, which may be made before anything has run.
func (s *stateDir) create(do func(*broker.Broker) error) error {
	dir, err := s.path()
	if _, unused := s.keys(); err == nil && errors.Is(unused, errNoState) {
		return withBroker(broker.Options{State: dir}, do)
	}
	return s.use(do)
}

// list is use for a listing, which is just empty before anything has run.
func (s *stateDir) list(do func(*broker.Broker) error) error { return s.unlessUnused(s.use(do)) }

// unlessUnused drops the error of a folder that is the right one, but has no state yet.
func (s *stateDir) unlessUnused(err error) error {
	if _, missing := os.Stat(s.flag); errors.Is(err, errNoState) && (s.flag == "" || missing == nil) {
		return nil
	}
	return err
}

func withBroker(opts broker.Options, do func(*broker.Broker) error) error {
	b, err := broker.Open(opts)
	if err != nil {
		return err
	}
	return errors.Join(do(b), b.Close())
}

// sayf prints one line, in which an agent's text stays text.
func (a *app) sayf(format string, args ...any) {
	fmt.Fprintln(a.stdout, diag.Printable(fmt.Sprintf(format, args...)))
}
