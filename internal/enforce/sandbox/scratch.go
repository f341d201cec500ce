//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// staleAfter spares the folder of a run that has not taken its lock yet.
const staleAfter = time.Minute

// scratch is one run's folder. It is locked for as long as the run lives.
type scratch struct {
	dir  string
	lock *os.File
}

func newScratch(state string) (*scratch, error) {
	if !filepath.IsAbs(state) {
		return nil, errors.New("the sandbox needs the absolute path of a state folder")
	}
	runs := filepath.Join(state, "runs")
	err := os.MkdirAll(runs, 0o700)
	s := &scratch{}
	if err == nil {
		sweep(runs)
		s.dir, err = os.MkdirTemp(runs, "")
	}
	if err == nil {
		s.lock, err = os.Open(s.dir)
	}
	if err == nil {
		err = errors.Join(unix.Flock(int(s.lock.Fd()), unix.LOCK_EX), os.Mkdir(s.root(), 0o755))
	}
	if err != nil {
		return nil, fmt.Errorf("%w; name a state folder that you can write to with --state", err)
	}
	return s, nil
}

// Making and removing folders is slow on some disks, so one run
// leaves the empty ones beneath /usr to the next. No process can write to them.
func (s *scratch) skeleton() string { return filepath.Join(s.dir, "..", "..", "skeleton") }

// borrow and giveBack may fail, as when another run was first, and nothing depends on them.
func (s *scratch) borrow() { _ = unix.Rename(s.skeleton(), s.root()+"/usr") }

func (s *scratch) giveBack(st *stage.Stage) {
	if st.Strip("/usr") {
		_ = unix.Rename(s.root()+"/usr", s.skeleton())
	}
}

func (s *scratch) root() string { return filepath.Join(s.dir, "root") }

func (s *scratch) discard() error { return errors.Join(stage.Discard(s.dir), s.lock.Close()) }

// rescue moves the stage out of the sweep's way, when its changes could not be dealt with.
func (s *scratch) rescue() string {
	defer s.lock.Close()
	safe := filepath.Join(s.dir, "..", "..", "unapplied-"+filepath.Base(s.dir))
	if os.Rename(s.root(), safe) != nil {
		return s.root()
	}
	_ = os.Remove(s.dir)
	return safe
}

// sweep removes what killed runs have left. What it cannot remove, the next run tries again.
func sweep(runs string) {
	entries, _ := os.ReadDir(runs)
	for _, e := range entries {
		if info, err := e.Info(); err != nil || time.Since(info.ModTime()) < staleAfter {
			continue
		}
		if f, err := os.Open(filepath.Join(runs, e.Name())); err == nil {
			if unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
				_ = stage.Discard(f.Name())
			}
			_ = f.Close()
		}
	}
}
