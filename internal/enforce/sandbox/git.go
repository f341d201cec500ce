//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/gitview"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file puts the calls that concern a git folder to package gitview.

// historiesFolder, in the state folder, keeps what is known of hidden files in git's history.
const historiesFolder = "histories"

func (s *supervisor) newGitView() *gitview.View {
	return gitview.New(gitview.Options{
		Context: s.ctx, Root: s.root, GitFolder: s.opts.Gate.Judge().GitFolder(), State: path.Join(s.state, historiesFolder), Rules: gitRules{s},
		Installed: func(name string) bool {
			z := s.zoneOf(name)
			return z == system || (z == lent && !s.governs(name))
		},
		Hint: func(name string, why gitview.Refusal) {
			s.hintOnce(refusal(checker.Read, "file", s.idOf(name), why.Reason))
		},
	})
}

// gitRules are the run's, as package gitview asks for them.
type gitRules struct{ *supervisor }

func (r gitRules) Stamp() string { return r.view().Stamp() }

// Hides takes a file about which a person would be asked for hidden, as git cannot wait to be told of its versions.
func (r gitRules) Hides(name string, isLink bool) bool {
	if r.zoneOf(name) != governed {
		return r.hidesAs(name, isLink)
	}
	read := need(checker.Read, r.idOf(name), gate.Regular)
	// A free path in /tmp is the task's own, but not what the rest of the checkout once had there.
	if r.gitTop != "" && worldpath.Within(name, r.gitTop) && !worldpath.Within(name, r.root) {
		read.Own = checker.NotOwn
	}
	return r.run.Check(read).Verdict != checker.Allow || (isLink && r.hidesAs(name, true))
}

func (r gitRules) HasFolder(name string) bool {
	if r.zoneOf(name) != governed {
		return r.leadsOn(name)
	}
	return r.showsPath(name, governed, unix.S_IFDIR) || r.check(checker.Write, r.idOf(name), gate.Folder).Verdict == checker.Allow
}

func (r gitRules) IsPlain(folder string) bool {
	startsRegion := slices.ContainsFunc(r.regions, func(each region) bool { return parentOf(each.path) == folder })
	view, err := r.run.View()
	return err == nil && !startsRegion && r.regionOf(folder).path == r.root && view.IsPlain(r.idOf(folder))
}

func (r gitRules) Table() (identity string, allows func(name string) bool) {
	identity, allowsID := r.view().PlainReads()
	// A file in the root has another id than this only where the world lacks this one.
	return identity, func(name string) bool { return allowsID(strings.TrimPrefix(name, strings.TrimSuffix(r.root, "/"))) }
}

func (s *supervisor) concernsGit(n *node) bool { return n.zone == governed && s.git.Concerns(n.path) }

func gitCaller(c *notify.Call, n *node) gitview.Caller {
	caller := gitview.Caller{Pid: c.Thread, Relative: n.isRelative, Linked: n.isLinked}
	if c.Op == notify.Open {
		caller.Flags = c.Flags
	}
	return caller
}

// keepForUndo keeps a file that is about to be lost, unless git is replacing one of its own.
func (s *supervisor) keepForUndo(n *node, how gate.Loss) error {
	return s.run.KeepUnlessByGit(s.during(n.caller), s.idOf(n.path), how, func() bool {
		if n.caller == nil {
			return false
		}
		// Git's parts and git-lfs have names like its own. A caller that has gone is not taken for git.
		program, _ := n.caller.Link("exe")
		return path.Base(program) == "git" || strings.HasPrefix(path.Base(program), "git-")
	})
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
		s.hintOnce(refusal(checker.Read, "file", n.id, err.Error()))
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

// describeThroughGit has a node describe the stand-in that its opening would give, if there is one.
func (s *supervisor) describeThroughGit(c *notify.Call, n *node) error {
	if n.origin != onDisk || !n.is(unix.S_IFREG) || !s.concernsGit(n) {
		return nil
	}
	if err := s.maskGitSettings(n); err != nil || n.origin == standIn {
		return nil //nolint:nilerr // it is the opening that fails, and says why
	}
	served := s.git.Described(n.path, gitCaller(c, n))
	if served == nil {
		return nil
	}
	defer served.Close()
	fd, err := unix.FcntlInt(served.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return n.adopt(fd, standIn)
}

func (s *supervisor) noteMissedObject(n *node) {
	if !n.exists() && s.concernsGit(n) {
		s.git.Missed(n.path)
	}
}

// isGitsOwn says that an open file lies in a git folder. Git may hold a pack that it must not be
// made to print, so such a file is not opened again through /proc/self/fd without being judged.
func (s *supervisor) isGitsOwn(n *node) bool {
	return n.is(unix.S_IFREG) && s.git.Concerns(pathOf(n.fd))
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
	return s.gitError(checker.Delete, n, s.git.Remove(n.path, gitCaller(n.caller, n)))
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

// gitUnlisted returns a test for the names that a listing of a folder leaves out for git's sake, or nil.
func (s *supervisor) gitUnlisted(c *notify.Call, dir string) func(base string) bool {
	if !s.git.Concerns(dir) || s.zoneOf(dir) != governed {
		return nil
	}
	return s.git.Unlisted(dir, gitview.Caller{Pid: c.Thread})
}

// gitAllowsLook stops a git that is about to change a file which it cannot have.
func (s *supervisor) gitAllowsLook(c *notify.Call, n *node) error {
	isLstat := (c.Op == notify.Stat || c.Op == notify.Statx) && c.Flags&unix.AT_SYMLINK_NOFOLLOW != 0
	if !isLstat || !s.git.Blocks(n.path, gitCaller(c, n)) {
		return nil
	}
	s.hint(refusal(checker.Write, "file", cmp.Or(s.idOf(n.path), n.path), "git would have to change it, and the sandbox does not show it; this must be run outside"))
	return unix.EACCES
}

// saveSettings makes a rename onto git's settings in two cases. The change is of the kind that the
// class [checker.PlainGitSettings] stands for, and the table allows only that kind. Or git
// has worked on a copy without the logins, which must be put back.
func (s *supervisor) saveSettings(from, to *node, flags uint) (done bool, err error) {
	isSaving := flags == 0 && s.concernsGit(to) && from.origin == onDisk && len(to.aliases) == 0 && gitview.IsSettings(from.path, to.path)
	if !isSaving || !s.isMade(from) {
		return false, s.keepGitLogin(from, to)
	}
	write, isMasked := need(checker.Write, to.id, gate.Regular), s.holdsGitLogin(to)
	isAllowed := s.run.Check(write).Verdict == checker.Allow
	if isAllowed && !isMasked {
		return false, nil
	}
	content, arePlain, err := gitview.NewSettings(to.path, isMasked)
	plain := write
	plain.Class = checker.PlainGitSettings
	switch {
	case !isAllowed && arePlain && s.run.Check(plain).Verdict == checker.Allow:
		write = plain
	case !isMasked:
		return false, nil
	case err != nil:
		return false, err
	}
	if err := s.permit(from.caller, append(s.removalNeeds(from), write)...); err != nil {
		return false, err
	}
	if !arePlain {
		if err := s.keep(to); err != nil {
			return false, err
		}
	}
	if err := s.changing.during(unix.LOCK_EX, func() error { return gitview.SaveSettings(to.path, content) }); err != nil {
		return false, err
	}
	s.forget(&from.info)
	return true, nil
}
