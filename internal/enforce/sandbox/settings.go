//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/gitview"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/toolchain"
	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file serves the settings of git and of package managers without their logins.

const (
	// maxSettings is the size in bytes of the largest such file.
	maxSettings = 16 << 20
	// maxVersions is how many versions of such files a run remembers.
	maxVersions = 256
)

// A version stands for a file's bytes, until they change.
type version struct {
	inode
	size    int64
	changed unix.Timespec
}

// cleanedFiles holds a file in memory for each version that needs one, and -1 for the others.
// So git's settings are read once, and stat(2) and open(2) give the same stand-in.
type cleanedFiles struct {
	mu  sync.Mutex
	fds map[version]int
}

// of returns a new descriptor of a node's stand-in, or -1 if cleaning changes nothing.
func (f *cleanedFiles) of(n *node, clean func([]byte) ([]byte, error)) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	key := version{inodeOf(&n.info), n.info.Size, n.info.Ctim}
	fd, isKnown := f.fds[key]
	if !isKnown {
		text, err := contentOf(n)
		if err != nil {
			return -1, err
		}
		cleaned, err := clean(text)
		fd = -1
		if err == nil && !slices.Equal(cleaned, text) {
			fd, err = memoryFile(cleaned)
		}
		if err != nil {
			return -1, err
		}
		if f.fds == nil || len(f.fds) >= maxVersions {
			f.forget()
		}
		f.fds[key] = fd
	}
	if fd < 0 {
		return -1, nil
	}
	return unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
}

// forget needs the lock.
func (f *cleanedFiles) forget() {
	for _, fd := range f.fds {
		if fd >= 0 {
			_ = unix.Close(fd)
		}
	}
	f.fds = map[version]int{}
}

func (f *cleanedFiles) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.forget()
}

func contentOf(n *node) ([]byte, error) {
	if n.info.Size > maxSettings {
		return nil, errors.New("it is larger than 16 MB, so the logins cannot be taken out of it")
	}
	fd, err := openingOf(unix.O_RDONLY).again(n.fd)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), n.path)
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, maxSettings))
}

// maskedGitSettings returns a descriptor of the stand-in for a repository's settings, or -1 if a node needs none.
func (s *supervisor) maskedGitSettings(n *node) (int, error) {
	_, rel, inGitFolder := strings.Cut(n.id, "/.git/")
	if !inGitFolder || n.origin != onDisk || !n.is(unix.S_IFREG) {
		return -1, nil
	}
	if gitview.IsDraft(n.path) {
		return -1, unix.EACCES
	}
	if !gitconfig.IsSettingsFile(rel) {
		return -1, nil
	}
	fd, err := s.cleaned.of(n, func(text []byte) ([]byte, error) { return []byte(gitconfig.Masked(string(text))), nil })
	// A test that puts a login in a repository of its own must read it back.
	if fd >= 0 && (s.isMade(n) || s.isOwnElsewhere(n)) {
		return -1, unix.Close(fd)
	}
	return fd, s.gitError(checker.Read, n, err)
}

func (s *supervisor) isOwnElsewhere(n *node) bool {
	read := gate.File(checker.Read, n.id)
	return !worldpath.Within(n.path, s.root) && !strings.HasPrefix(n.id, "/.git/") && s.opts.Gate.Judge().Ownership(&read) == checker.Own
}

// maskGitSettings puts the stand-in in a node's place, if it needs one.
func (s *supervisor) maskGitSettings(n *node) error {
	fd, err := s.maskedGitSettings(n)
	if fd < 0 {
		return err
	}
	return n.adopt(fd, standIn)
}

func (s *supervisor) holdsGitLogin(n *node) bool {
	fd, err := s.maskedGitSettings(n)
	if fd >= 0 {
		_ = unix.Close(fd)
	}
	return fd >= 0 || err != nil
}

// keepGitLogin refuses a change that would show the logins in a repository's settings, or lose them.
func (s *supervisor) keepGitLogin(nodes ...*node) error {
	for _, n := range nodes {
		if s.holdsGitLogin(n) && s.shows(n) {
			return s.refuse(checker.Write, n.id, "it holds a login that the sandbox does not show; change it with git config")
		}
	}
	return nil
}

// standInForHidden gives a package manager the settings of the project's that are hidden, without
// their credentials. The file stays hidden to every change, to listings and to git, which would stage it.
func (s *supervisor) standInForHidden(c *notify.Call, n *node) error {
	if !toolchain.IsProjectSettings(n.path) || !n.is(unix.S_IFREG) {
		return nil
	}
	onlyReads := c.Op == notify.Open && !openingOf(c.Flags).writes && c.Flags&unix.O_CREAT == 0
	if (!onlyReads && !slices.Contains([]notify.Op{notify.Stat, notify.Statx, notify.Access}, c.Op)) || s.shows(n) || isGit(c) {
		return nil
	}
	// The project's file may be a link to the user's own, which is clean already.
	if n.origin == standIn {
		n.aliases = nil
	}
	if n.origin != onDisk || n.zone != governed || !worldpath.Within(n.path, s.root) || !s.showsParent(n.path) {
		return nil
	}
	if d := s.check(checker.Read, n.id, gate.Regular); d.Cause == checker.Absent || d.Cause == checker.Guard {
		return nil
	}
	fd, err := s.cleaned.of(n, func(text []byte) ([]byte, error) {
		cleaned, err := toolchain.CleanProjectSettings(n.path, text)
		// A last line makes it differ, since the file itself is never handed over.
		return append(cleaned, "# umwelt has left out credentials and comments.\n"...), err
	})
	switch {
	case err != nil && onlyReads:
		return s.refuse(checker.Read, n.id, err.Error())
	case err != nil:
		// It must seem to be there, or its tool would go on without it.
		fd, err = memoryFile(nil)
	case fd < 0:
		return nil
	}
	if err != nil {
		return err
	}
	s.hint(refusal(checker.Read, "file", n.id, "it is hidden, so the command got only its settings that hold no credential; to log in to a registry, give the world a secret for it"))
	n.aliases = nil
	return n.adopt(fd, standIn)
}

func isGit(c *notify.Call) bool {
	program, err := c.Link("exe")
	return err != nil || path.Base(program) == "git" || strings.HasPrefix(path.Base(program), "git-")
}

// noteSigning gives the cure for a git that fails to sign.
func (s *supervisor) noteSigning(c *notify.Call, n *node) {
	if n.path == toolchain.Signer || (slices.Contains([]string{"gpg", "gpg2", "gpgsm", "ssh-keygen"}, path.Base(n.path)) && isGit(c)) {
		s.hintOnce(refusal(checker.Run, "exec", "git", "it has to sign, and your key is not in the sandbox; run the git command in a call of its own, which can be approved to run outside"))
	}
}
