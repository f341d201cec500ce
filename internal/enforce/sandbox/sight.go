//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file says what exists for the command. What does not is ENOENT, and is in no listing.

// hiddenPrefix starts the reason with which an attempt on a hidden file is logged.
const hiddenPrefix = "it is hidden: "

// shows says whether a node is there for the command.
func (s *supervisor) shows(n *node) bool {
	if !n.exists() {
		return false
	}
	kind := n.kind()
	if n.origin != held && slices.ContainsFunc(n.aliases, func(id string) bool { return !s.run.Sees(id, kind) }) {
		return false
	}
	if n.origin != onDisk {
		return true
	}
	// A program that was reached by a link that may start is there under that name.
	if n.program != "" && n.zone != governed && n.zone != outside && s.isInstalled(n.path) {
		return true
	}
	return n.forHarness || s.showsPath(n.path, n.zone, n.info.Mode)
}

// showsPath is shows for what stands on the disk at a path that is free of links.
func (s *supervisor) showsPath(name string, z zone, mode uint32) bool {
	kind := kindOf(mode)
	switch z {
	case private, devices:
		return true
	case harnesses:
		return false
	case processes:
		return showsInProc(name, mode)
	case system:
		// Root gets no more of /etc than anybody.
		isPublic := mode&0o004 != 0 || !worldpath.Within(name, "/etc")
		return isPublic && s.showsAsProgram(name, mode)
	case lent:
		return s.lends(name, kind) && s.showsAsProgram(name, mode)
	case governed:
		if s.showsInWorld(name, kind) {
			return worldpath.Within(name, s.root) || s.showsAsProgram(name, mode)
		}
	}
	return kind == gate.Folder && s.leadsOn(name)
}

// showsAsProgram leaves out of the program folders what could not start, so that a shell's search goes on.
func (s *supervisor) showsAsProgram(name string, mode uint32) bool {
	isProgram := kindOf(mode) != gate.Folder && mode&0o111 != 0 && s.isInstalled(name)
	return !isProgram || s.mayStart(name)
}

func (s *supervisor) showsInWorld(name string, kind gate.Kind) bool {
	if kind == gate.Regular && s.isFree(name, true) {
		return true
	}
	id := s.idOf(name)
	if kind != gate.Link {
		return s.run.Sees(id, kind)
	}
	// A link to something that the command does not get would give its name away.
	target, err := filepath.EvalSymlinks(name)
	var info unix.Stat_t
	if err != nil || unix.Stat(target, &info) != nil {
		return s.run.Sees(id, gate.Link)
	}
	targetKind := kindOf(info.Mode)
	if !s.showsTarget(target, info.Mode) && !s.hasMade(name) {
		return false
	}
	return s.run.Sees(id, gate.Link) || (targetKind == gate.Folder && s.run.Sees(id, gate.Folder))
}

// showsTarget is [supervisor.showsPath] for what a link leads to on the host.
func (s *supervisor) showsTarget(name string, mode uint32) bool {
	switch z := s.zoneOf(name); z {
	case governed:
		return s.run.Sees(s.idOf(name), kindOf(mode))
	case private:
		// Inside, something else stands at that path, unless it is one of these.
		return s.isAtItsHostPath(name)
	default:
		return z != outside || isStandIn(name)
	}
}

// lends says whether the command gets a file of a toolchain or a server. The world
// need not have it, but if it does, a denial holds.
func (s *supervisor) lends(name string, kind gate.Kind) bool {
	id := s.idOf(name)
	// A harness is lent the files with its hook from the state, which the table hides whole.
	isForHarness := s.opts.Harness != nil && worldpath.Within(name, s.state)
	if id == "" || kind == gate.Folder || isForHarness {
		return true
	}
	d := s.check(checker.Read, id, gate.Regular)
	switch area := s.areaOf(name); {
	case d.Cause == checker.Absent:
		return true
	case area == s.root:
		return d.Verdict == checker.Allow
	case d.Verdict != checker.Deny:
		return true
	case d.Cause == checker.Guard || (area != "" && area != "/tmp" && !worldpath.WithinAny(area, s.wide)):
		return false
	}
	// Here it has an id only as all the machine's files have. A rule about all of
	// them, or about a name such as *.pem anywhere, is not about toolchains.
	top := s.regionOf(name).path
	sameDenial := func(other string) bool {
		o := s.check(checker.Read, other, gate.Regular)
		return o.Verdict == checker.Deny && o.Source == d.Source
	}
	beside := s.idOf(path.Join(parentOf(top), anyProgram))
	return sameDenial(beside + name[len(top):])
}

// hides says whether the run could not see a file at a path, were it there.
func (s *supervisor) hides(name string) bool {
	info, err := os.Lstat(name)
	return s.hidesAs(name, err == nil && info.Mode()&os.ModeSymlink != 0)
}

// hidesAs is hides for a caller that knows whether it is a link.
func (s *supervisor) hidesAs(name string, isLink bool) bool {
	kind, z := gate.Regular, s.zoneOf(name)
	if isLink {
		kind = gate.Link
	}
	// On the host, a private folder's path is another folder.
	isCovered := z == private && (worldpath.Within(name, s.home) || (s.gitTop != "" && worldpath.Within(name, s.gitTop)))
	return z == outside || isCovered || (z == governed && !s.showsInWorld(name, kind))
}

// noteAbsent is told of a node that is not there for the command. An attempt
// to open a hidden file goes in the log, and one that only lacks approval in the report.
func (s *supervisor) noteAbsent(n *node) {
	if n.origin != onDisk || n.zone != governed || n.kind() != gate.Regular {
		return
	}
	d := s.check(checker.Read, n.id, gate.Regular)
	if d.Verdict == checker.Ask {
		d.Reason += "; it needs approval, and nobody can be asked here, so name it in the command"
		s.hint(gate.Refused{Access: checker.Read, Decision: d})
	}
	if d.Verdict != checker.Allow {
		d.Reason = hiddenPrefix + d.Reason
		s.run.Refuse(checker.Read, d)
	}
}

// needs returns what an access to a node asks of the table: for the file, and for each name that led to it.
func (n *node) needs(access checker.Access, kind gate.Kind) (needs []gate.Need) {
	if n.id != "" {
		needs = append(needs, need(access, n.id, kind))
	}
	for _, alias := range n.aliases {
		needs = append(needs, need(access, alias, kind))
	}
	return needs
}

// readNeeds is [node.needs] for a file's bytes. A file that is lent need not be in the
// world, but one of the project's that is has its taints and counters.
func (s *supervisor) readNeeds(n *node) []gate.Need {
	needs := n.needs(checker.Read, gate.Regular)
	if n.zone == lent && worldpath.Within(n.path, s.root) {
		if read := need(checker.Read, s.idOf(n.path), gate.Regular); s.run.Check(read).Cause != checker.Absent {
			needs = append(needs, read)
		}
	}
	return needs
}
