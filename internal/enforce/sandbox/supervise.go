//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/trace"
)

// maxRefusals is how many early refusals are remembered.
const maxRefusals = 1000

// supervisor answers the tracer. What it says of paths is a courtesy, so that a
// program fails at once where it would fail in the end: the stage holds nothing
// hidden, and every change is judged again before it is applied.
type supervisor struct {
	*box
	mu      sync.Mutex
	stage   *stage.Stage
	refused []Refusal
	// missed holds the programs that were looked for, and left out by the table.
	missed []Refusal
	// alone holds the programs that were started without the files beside them.
	alone []Refusal
	// read holds the files that have been counted.
	read map[string]bool
	// scripts holds the one that each thread is about to start.
	scripts map[int]script
}

func note(list *[]Refusal, r Refusal) error {
	same := func(other Refusal) bool { return other.Access == r.Access && other.Entity == r.Entity }
	if len(*list) < maxRefusals && !slices.ContainsFunc(*list, same) {
		*list = append(*list, r)
	}
	return unix.EACCES
}

// Before readies the stage for a system call.
func (s *supervisor) Before(use trace.Use) (errno unix.Errno) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.before(use); err != nil && !errors.As(err, &errno) {
		return unix.EIO
	}
	return errno
}

func (s *supervisor) before(use trace.Use) error {
	if use.Op == trace.Exec {
		delete(s.scripts, use.PID)
	}
	at, err := s.stage.Resolve(use.PID, use.Path, use.Follow)
	switch {
	case err != nil || at.Path == "":
		return err
	case use.Op == trace.Exec:
		return s.exec(use.PID, at, maxInterpreters)
	case at.Mounted:
		if use.Op == trace.Open && s.isDeniedCopy(at.Path) {
			return unix.EACCES
		}
		return nil
	}
	switch use.Op {
	case trace.Look:
		s.noteMissed(at)
	case trace.Probe:
		if d, judged := s.judgeChange(checker.Write, at.Path, s.stage.Original(at.Path)); judged && at.Kind == stage.File && d.Verdict < s.rules.needed() {
			return unix.EACCES
		}
	case trace.Open:
		return s.open(at, use.Flags)
	case trace.Change:
		if at.Kind == stage.File || at.Kind == stage.Link {
			return s.open(at, unix.O_RDWR)
		}
	case trace.Link:
		err = s.open(at, unix.O_RDONLY)
		s.stage.Touch(at.Path)
	case trace.Make:
		if at.Kind == stage.Missing {
			return s.create(at.Path)
		}
	case trace.Remove:
		return s.displace(checker.Delete, at)
	case trace.Replace:
		if at.Kind == stage.Missing {
			return s.create(at.Path)
		}
		return s.displace(checker.Write, at)
	case trace.Move:
		if s.stage.Pinned(at.Path) {
			return unix.EBUSY
		}
		return s.stage.Carry(at.Path, s.movable)
	}
	return err
}

// judgeChange asks about a change to something of a kind. It judges nothing outside the world.
func (b *box) judgeChange(access checker.Access, name string, kind stage.Kind) (checker.Decision, bool) {
	id, governed := b.id(name)
	if !governed || kind == stage.Missing {
		return checker.Decision{}, false
	}
	check := b.rules.check
	switch kind {
	case stage.Link:
		check = b.rules.checkLink
	case stage.Folder:
		check = b.rules.checkFolder
	}
	d := b.rules.decide(fileRequest(access, id), check)
	d.Entity = checker.Ref{Type: "file", ID: id}
	return d, true
}

// permit refuses a change to one of the host's files that could never be applied.
func (s *supervisor) permit(access checker.Access, name string) error {
	if d, judged := s.judgeChange(access, name, s.stage.Original(name)); judged && d.Verdict < s.rules.needed() {
		return note(&s.refused, Refusal{Access: access, Decision: d})
	}
	if access == checker.Write && unix.Access(name, unix.W_OK) == nil {
		return nil
	}
	return s.permitIn(path.Dir(name), access, name)
}

// permitIn refuses a change that the host would refuse this user, since every folder of the stage is open.
func (s *supervisor) permitIn(dir string, access checker.Access, name string) error {
	id, governed := s.id(name)
	if !governed {
		return nil
	}
	if err := unix.Access(dir, unix.W_OK); errors.Is(err, unix.EACCES) || errors.Is(err, unix.EROFS) {
		return note(&s.refused, refusal(access, "file", id, "this user cannot write in its folder, outside the sandbox either"))
	}
	return nil
}

func (s *supervisor) open(at stage.Place, flags int) error {
	writes := flags&unix.O_ACCMODE != unix.O_RDONLY || flags&unix.O_TRUNC != 0
	switch {
	case at.Kind == stage.Folder && flags&unix.O_PATH == 0:
		return s.stage.List(at.Path)
	case at.Kind == stage.Missing && flags&unix.O_CREAT != 0:
		return s.create(at.Path)
	case at.Kind != stage.File && at.Kind != stage.Link, flags&(unix.O_CREAT|unix.O_EXCL) == unix.O_CREAT|unix.O_EXCL:
		return nil
	}
	if writes {
		if err := s.permit(checker.Write, at.Path); err != nil {
			return err
		}
		defer s.stage.Touch(at.Path)
	}
	if err := s.count(at.Path); err != nil {
		return err
	}
	return s.stage.Fill(at.Path, flags&unix.O_TRUNC == 0)
}

// count applies the counters and taints on a read, once a file. Until it has,
// the stage holds none of the file's bytes, so this does not rest on the tracer.
func (s *supervisor) count(name string) error {
	id, governed := s.id(name)
	if !governed || s.read[id] || s.stage.Original(name) != stage.File || s.lends(id, name, stage.File) {
		return nil
	}
	if err := s.rules.permit(fileRequest(checker.Read, id), gate.Regular); err != nil {
		return note(&s.refused, refusal(checker.Read, "file", id, err.Error()))
	}
	s.read[id] = true
	return nil
}

// create lets any name be made where something can be written, since it may be
// the temporary name of a save.
func (s *supervisor) create(name string) error {
	d, judged := s.judgeChange(checker.Write, name, stage.File)
	if !judged {
		return nil
	}
	dir := path.Dir(name)
	for s.stage.Original(dir) != stage.Folder {
		dir = path.Dir(dir)
	}
	if id, _ := s.id(dir); d.Verdict >= s.rules.needed() || s.mayWriteIn(id) {
		return s.permitIn(dir, checker.Write, name)
	}
	return note(&s.refused, Refusal{Access: checker.Write, Decision: d})
}

// displace readies something to be removed, or to have another renamed onto it.
func (s *supervisor) displace(access checker.Access, at stage.Place) error {
	switch {
	case at.Kind == stage.Missing:
		return nil
	case s.stage.Pinned(at.Path):
		return unix.EBUSY
	case at.Kind == stage.Folder:
		// The kernel must find the folder as full as it is.
		if err := s.stage.List(at.Path); err != nil {
			return err
		}
	}
	err := s.permit(access, at.Path)
	if err == nil {
		s.stage.Touch(at.Path)
	}
	return err
}

// movable lets an editor rename a file aside before it writes the new one,
// even where the file may not be deleted.
func (s *supervisor) movable(name string, kind stage.Kind) error {
	if d, _ := s.judgeChange(checker.Write, name, kind); d.Verdict < s.rules.needed() {
		if err := s.permit(checker.Delete, name); err != nil {
			return err
		}
	}
	return s.count(name)
}
