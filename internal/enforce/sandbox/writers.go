//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A descriptor cannot be taken back. So if a taint or a new policy forbids the
// writing of a file that a process still has open for that, the command is killed.

// writersEvery is how often a run looks for a new policy, or a taint that no confined command has caused.
const writersEvery = 200 * time.Millisecond

// writers are the files that a run has opened for writing, or given a name while it had them open.
type writers struct {
	ids map[inode]string
	// judgedBy is the view under which they were last looked at.
	judgedBy string
}

func (w *writers) rename(moved inode, from, to string, withContents bool) {
	if _, ok := w.ids[moved]; ok {
		w.ids[moved] = to
	}
	if !withContents {
		return
	}
	for file, id := range w.ids {
		if worldpath.Within(id, from) {
			w.ids[file] = to + id[len(from):]
		}
	}
}

func (s *supervisor) noteWriter(fd int, id string) {
	var info unix.Stat_t
	if unix.Fstat(fd, &info) != nil {
		return
	}
	s.mu.Lock()
	isFirst := s.writers.ids == nil
	s.mu.Unlock()
	stamp := ""
	if isFirst {
		stamp = s.view().Stamp()
	}
	s.mu.Lock()
	if s.writers.ids == nil {
		s.writers = writers{ids: map[inode]string{}, judgedBy: stamp}
	}
	s.writers.ids[inodeOf(&info)] = id
	s.mu.Unlock()
	// Another run may have told of a taint since the file was judged, and before any process had it.
	if write := need(checker.Write, id, gate.Regular); s.peers.wasTold.Load() && !s.run.StillAllows(write) {
		s.endWriter(write)
	}
}

func (s *supervisor) isWriter(info *unix.Stat_t) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.writers.ids[inodeOf(info)]
	return ok
}

// checkWriters judges the open files again, if the task's classes or the table have changed.
func (s *supervisor) checkWriters() {
	// Whoever returns from here takes it that the files have been judged.
	s.peers.checking.Lock()
	defer s.peers.checking.Unlock()
	s.mu.Lock()
	isIdle := len(s.writers.ids) == 0
	s.mu.Unlock()
	if isIdle {
		return
	}
	stamp := s.view().Stamp()
	if s.run.Context().Err() != nil {
		stamp = "revoked" // the view is the last that could be had
	}
	s.mu.Lock()
	var suspects map[inode]string
	if s.writers.judgedBy != stamp {
		s.writers.judgedBy, suspects = stamp, maps.Clone(s.writers.ids)
	}
	s.mu.Unlock()
	if len(suspects) == 0 {
		return
	}
	open, isInTransit := s.openToWriteNow()
	for file, id := range suspects {
		if write := need(checker.Write, id, gate.Regular); (open[file] || isInTransit) && !s.run.StillAllows(write) {
			s.endWriter(write)
			return
		}
	}
}

func (s *supervisor) endWriter(write gate.Need) {
	s.run.Refuse(checker.Write, s.run.Check(write))
	s.abort(fmt.Errorf("the command was killed: it had %s open, and may no longer write it", diag.Printable(write.ID)))
}

// openToWriteNow returns the files that some process can write without a further call to the supervisor.
// isInTransit says that descriptors wait in a socket, where they could be of any file.
func (s *supervisor) openToWriteNow() (open map[inode]bool, isInTransit bool) {
	open = map[inode]bool{}
	tracer := s.tracer.Load()
	if tracer == nil {
		return open, false
	}
	// A process could move a descriptor past the search.
	defer tracer.Pause()()
	for _, thread := range tracer.Threads() {
		proc := "/proc/" + strconv.Itoa(thread)
		for _, number := range namesIn(proc + "/fd") {
			var link, file unix.Stat_t
			// The link's own mode says how the file is open.
			if unix.Lstat(proc+"/fd/"+number, &link) == nil && link.Mode&0o200 != 0 && unix.Stat(proc+"/fd/"+number, &file) == nil && file.Nlink > 0 {
				open[inodeOf(&file)] = true
			}
			if file.Mode&unix.S_IFMT == unix.S_IFSOCK {
				text, _ := os.ReadFile(proc + "/fdinfo/" + number) // one that has gone holds nothing
				_, waiting, isUnix := strings.Cut(string(text), "scm_fds: ")
				isInTransit = isInTransit || (isUnix && !strings.HasPrefix(waiting, "0"))
			}
		}
		for _, m := range mappingsOf(thread) {
			if m.isShared {
				open[m.file] = true
			}
		}
	}
	return open, isInTransit
}

// A mapping is a file in a process's memory.
type mapping struct {
	file     inode
	path     string
	isShared bool
}

func mappingsOf(thread int) (all []mapping) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(thread) + "/maps") // one that has gone has none
	for line := range strings.Lines(string(text)) {
		// The fields are addresses, rights, offset, device, inode and path.
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 6)
		if len(fields) < 6 || fields[4] == "0" {
			continue
		}
		major, minor, _ := strings.Cut(fields[3], ":")
		high, _ := strconv.ParseUint(major, 16, 32)
		low, _ := strconv.ParseUint(minor, 16, 32)
		number, _ := strconv.ParseUint(fields[4], 10, 64)
		all = append(all, mapping{inode{unix.Mkdev(uint32(high), uint32(low)), number}, strings.TrimLeft(fields[5], " "), strings.HasSuffix(fields[1], "s")})
	}
	return all
}
