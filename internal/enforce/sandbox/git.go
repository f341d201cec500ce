//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/gitview"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
)

// This file puts the calls that concern a git folder to package gitview.

// historiesFolder, in the state folder, keeps what is known of hidden files in git's history.
const historiesFolder = "histories"

func (s *supervisor) newGitView() *gitview.View {
	return gitview.New(gitview.Options{
		Root: s.root, GitFolder: s.opts.Gate.Judge().GitFolder(), State: path.Join(s.state, historiesFolder), Hidden: s.hidesAs,
		Installed: func(name string) bool {
			z := s.zoneOf(name)
			return z == system || (z == lent && !s.governs(name))
		},
	})
}

func (s *supervisor) concernsGit(n *node) bool { return n.zone == governed && s.git.Concerns(n.path) }

func gitCaller(c *notify.Call, n *node) gitview.Caller {
	caller := gitview.Caller{Pid: c.Thread, Relative: n.isRelative, Linked: n.isLinked}
	if c.Op == notify.Open {
		caller.Flags = c.Flags
	}
	return caller
}

// gitError logs and reports what the view has refused, or could not do.
func (s *supervisor) gitError(access checker.Access, n *node, err error) error {
	if _, isPlain := err.(unix.Errno); isPlain || err == nil { //nolint:errorlint // a wrapped number comes with a cause to tell
		return err
	}
	return s.refuse(access, cmp.Or(n.id, n.path), err.Error())
}

// throughGit returns a descriptor that is open for reading, or its stand-in. It takes fd over.
func (s *supervisor) throughGit(c *notify.Call, n *node, fd int) (int, error) {
	if !s.concernsGit(n) && !s.git.IsNamedIndex(n.path) {
		return fd, nil
	}
	file := os.NewFile(uintptr(fd), n.path)
	defer file.Close()
	served, err := s.git.Open(n.path, file, gitCaller(c, n))
	if _, isWithheld := errors.AsType[gitview.Refusal](err); isWithheld {
		// A search through .git meets many such files, and does without them.
		s.hint(refusal(checker.Read, "file", n.id, err.Error()))
		return -1, unix.EACCES
	} else if err != nil {
		return -1, s.gitError(checker.Read, n, err)
	}
	if served != nil {
		defer served.Close()
		file = served
	}
	return unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
}

func (s *supervisor) gitAllowsChange(c *notify.Call, n *node) error {
	if !s.concernsGit(n) {
		return nil
	}
	return s.gitError(checker.Write, n, s.git.Change(n.path, gitCaller(c, n)))
}

func (s *supervisor) gitAllowsRemoval(n *node) error {
	if !s.concernsGit(n) {
		return nil
	}
	return s.gitError(checker.Delete, n, s.git.Remove(n.path))
}

// gitAllowsMove is for a rename or a hard link.
func (s *supervisor) gitAllowsMove(c *notify.Call, from, to *node, exchanges bool) error {
	if !s.concernsGit(from) && !s.concernsGit(to) {
		return nil
	}
	err := s.git.Move(from.path, to.path, gitCaller(c, from))
	if err == nil && exchanges {
		err = s.git.Move(to.path, from.path, gitCaller(c, to))
	}
	return s.gitError(checker.Write, to, err)
}

// gitVouches makes a rename onto git's settings, about which a rule asks, if the change is harmless.
func (s *supervisor) gitVouches(from, to *node, flags uint) (done bool, err error) {
	if flags != 0 || !s.concernsGit(to) || from.origin != onDisk || len(to.aliases) > 0 || !gitview.IsSettings(from.path, to.path) {
		return false, nil
	}
	d := s.check(checker.Write, to.id, gate.Regular)
	if d.Verdict != checker.Ask || d.Cause == checker.Guard || !s.isMade(from) {
		return false, nil
	}
	err = s.changing.during(unix.LOCK_EX, func() (err error) {
		done, err = s.git.Vouch(to.path)
		return err
	})
	if done {
		s.forget(&from.info)
		s.run.Vouched(to.id, "only settings that run nothing have changed")
	}
	return done, err
}
