//go:build linux && (amd64 || arm64)

package sandbox

import (
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// This file keeps a hidden file from being read under a further name that the host has given it.

// linkedSecrets remembers the hidden files that have several names.
type linkedSecrets struct {
	mu    sync.Mutex
	found []toolcall.LinkedSecret
	began time.Time
	// stamp is that of the view which said what is hidden.
	stamp string
}

// checkOtherNames refuses a file of the world's that is hidden under another name.
func (s *supervisor) checkOtherNames(n *node) error {
	if n.info.Nlink <= 1 || n.origin != onDisk || n.zone != governed {
		return nil
	}
	// A run can link only what it may read, and a build links much of what it makes.
	if s.isMade(n) {
		return nil
	}
	known := &s.secrets
	known.mu.Lock()
	defer known.mu.Unlock()
	// A new link changes the file's status. The kernel's clock for that is a tick behind, and may be far ahead on a shared disk.
	const tick = 10 * time.Millisecond
	changed := time.Unix(n.info.Ctim.Unix())
	isNewer := changed.After(known.began.Add(-tick)) && (changed.Before(time.Now()) || time.Since(known.began) > searchedFor)
	view := s.view()
	if isNewer || known.stamp != view.Stamp() {
		known.began, known.stamp = time.Now(), view.Stamp()
		known.found = view.Judge().LinkedSecrets(view.Context)
	}
	for _, secret := range known.found {
		if info, ok := secret.Info.Sys().(*syscall.Stat_t); ok && (inode{info.Dev, info.Ino}) == inodeOf(&n.info) {
			s.run.Refuse(checker.Read, secret.Refusal(n.id))
			return unix.EACCES
		}
	}
	return nil
}
