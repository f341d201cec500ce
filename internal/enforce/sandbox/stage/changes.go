//go:build linux

package stage

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Change is one difference that the processes made.
type Change struct {
	Path string
	// Kind is that of what was written or deleted.
	Kind   Kind
	Delete bool
	// Target is where a new link leads.
	Target string
	// MovedTo is the new path of a file that was deleted by a rename.
	MovedTo string
	// ModeOnly says that a folder which was there has got another mode.
	ModeOnly bool

	now      Stamp
	inTheWay bool
	// movedFrom is the old path of a file that was only renamed.
	movedFrom string
}

// Changes returns the changes beneath some folders, in an order in which they
// can be applied. A new folder is a change only if it is empty.
func (s *Stage) Changes(folders []string) ([]Change, error) {
	var changes []Change
	present := map[string]Stamp{}
	var walk func(dir string) (int, error)
	walk = func(dir string) (int, error) {
		names, err := s.disk.names(dir)
		if errors.Is(err, unix.EACCES) || err == nil && present[dir].Perm&0o100 == 0 {
			err = s.unlocked(dir, func() (err error) {
				names, err = s.disk.names(dir)
				return err
			})
		}
		if err != nil {
			return 0, fmt.Errorf("reading the staged %s: %w", dir, err)
		}
		for _, base := range names {
			name := path.Join(dir, base)
			now, target, err := s.disk.look(name)
			if err != nil {
				return 0, fmt.Errorf("reading the staged %s: %w", name, err)
			}
			present[name] = now
			held := 0
			if now.Kind == Folder {
				if held, err = walk(name); err != nil {
					return 0, err
				}
			}
			if e := s.entries[name]; e != nil && !e.pinned && e.Kind == Folder && now.Kind == Folder && e.Perm|0o700 != now.Perm|0o700 {
				changes = append(changes, Change{Path: name, Kind: Folder, ModeOnly: true, now: now})
			} else if held == 0 && s.differs(name, now, target) {
				changes = append(changes, Change{Path: name, Kind: now.Kind, Target: target, now: now})
			}
		}
		return len(names), nil
	}
	for _, dir := range folders {
		present[dir] = Stamp{Kind: Folder, Perm: 0o700}
		if _, err := walk(dir); err != nil {
			return nil, err
		}
	}
	deletions := s.deletions(folders, present, changes)
	changes = append(changes, deletions...)
	slices.SortFunc(changes, func(a, b Change) int {
		if a.Delete && b.Delete {
			return cmp.Or(a.phase()-b.phase(), strings.Compare(b.Path, a.Path))
		}
		return cmp.Or(a.phase()-b.phase(), strings.Compare(a.Path, b.Path))
	})
	s.since = time.Now()
	clear(s.unlinked)
	return changes, nil
}

// phase puts deletions last, so that a rename that fails keeps its source.
func (c Change) phase() int {
	switch {
	case c.inTheWay:
		return 0
	case c.Delete:
		return 2
	}
	return 1
}

// deletions also pairs the two ends of each rename.
func (s *Stage) deletions(folders []string, present map[string]Stamp, writes []Change) (changes []Change) {
	written := map[uint64]*Change{}
	for i := range writes {
		written[writes[i].now.inode] = &writes[i]
	}
	for name, e := range s.entries {
		if e.pinned || present[name].Kind == e.Kind ||
			!slices.ContainsFunc(folders, func(dir string) bool { return strings.HasPrefix(name, dir+"/") }) {
			continue
		}
		c := Change{Path: name, Kind: e.Kind, Delete: true}
		if to := written[e.copy.inode]; to != nil && e.moved && e.Kind != Folder {
			if c.MovedTo = to.Path; to.now.modified == e.copy.modified {
				to.movedFrom = name
			}
		}
		nearest := name
		for present[nearest].Kind == Missing {
			nearest = path.Dir(nearest)
		}
		c.inTheWay = nearest == name || present[nearest].Kind != Folder
		changes = append(changes, c)
	}
	return changes
}

// differs also lets what is unchanged follow the host again.
func (s *Stage) differs(name string, now Stamp, target string) bool {
	e := s.entries[name]
	switch {
	case now.Kind == Missing || now.Kind == Special:
		return false
	case e == nil || e.Kind != now.Kind:
		return s.settled[name] != now
	case now.Kind == Link && target != e.Target:
		return true
	case now.Kind == File && (now != e.copy || e.touched && !e.hollow):
		onHost, _, _ := host.look(name)
		if untouched := now == e.copy && onHost != e.Stamp; !untouched &&
			(now.modified != e.copy.modified || !s.matchesHost(name, now)) {
			return true
		}
	}
	s.follow(name, e, now)
	return false
}

// follow lets an entry be refreshed again, unless a process still has it open
// for writing and would go on writing to a file that is gone.
func (s *Stage) follow(name string, e *entry, now Stamp) {
	busy := false
	if e.touched && now.Kind == File {
		if f, _, err := s.disk.file(name, unix.O_RDONLY); err == nil {
			_, err = unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
			busy = errors.Is(err, unix.EAGAIN)
			_ = f.Close()
		}
	}
	e.hollow = e.hollow && now == e.copy
	e.copy, e.touched, e.moved = now, busy, false
}

// matchesHost says whether the host's file has the staged one's mode and bytes.
func (s *Stage) matchesHost(name string, now Stamp) bool {
	theirs, stamp, err := host.file(name, unix.O_RDONLY)
	if err != nil {
		return false
	}
	defer theirs.Close()
	if stamp.Size != now.Size || stamp.Perm != now.Perm {
		return false
	}
	ours, err := s.Open(name)
	if err != nil {
		return false
	}
	defer ours.Close()
	return SameBytes(ours, theirs)
}

// Drop gives up a change. Where the host has a file, the processes see that again.
func (s *Stage) Drop(c Change) {
	if c.ModeOnly {
		s.entries[c.Path].Perm = c.now.Perm
	} else if c.Delete {
		delete(s.entries, c.Path)
	} else if _, found := s.source.Find(c.Path); c.Kind == Folder || !found || s.remove(c.Path, 0) != nil {
		// It may be the temporary file of a save that is still going on.
		delete(s.entries, c.Path)
		s.settled[c.Path], _, _ = s.disk.look(c.Path)
	}
}
