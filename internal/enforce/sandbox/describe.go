//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/network"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// consulted returns the box of a run that starts nothing, and needs no sandbox.
func consulted(opts *Options, run *gate.Run) (*supervisor, error) {
	l, err := newLayout(opts)
	if err == nil {
		err = l.findLent(opts)
	}
	if err != nil {
		return nil, err
	}
	s := newSupervisor(&box{layout: l, opts: opts})
	hostTemp := func() (string, error) { return hostTempPrefix + "…", nil }
	if err := errors.Join(s.consult(run, nil), l.settle(hostTemp)); err != nil {
		return nil, err
	}
	l.widen(run, s.view())
	if err := l.settle(hostTemp); err != nil {
		return nil, err
	}
	s.readyPrograms()
	s.network, err = network.Open(run.Context(), network.Options{Run: run})
	return s, err
}

// An entry is something of the world that the command would see.
type entry struct {
	path, id string
	kind     gate.Kind
}

// walk visits what the sandbox would show at and beneath a path, in order of
// name. It enters the folders for which visit returns true.
func (s *supervisor) walk(name string, visit func(entry) bool) {
	var info unix.Stat_t
	if unix.Lstat(name, &info) != nil || s.zoneOf(name) != governed || !s.showsPath(name, governed, info.Mode) {
		return
	}
	if e := (entry{name, s.idOf(name), kindOf(info.Mode)}); e.kind != gate.Special && visit(e) && e.kind == gate.Folder {
		for _, base := range namesIn(name) {
			s.walk(childOf(name, base), visit)
		}
	}
}

// walkWorld walks every area once.
func (s *supervisor) walkWorld(visit func(entry) bool) {
	for _, name := range worldpath.Outermost(s.areas) {
		// These hold much that is nobody's business here.
		if name != "/tmp" || name == s.root {
			s.walk(name, visit)
		} else if worldpath.Within(s.root, name) {
			s.walk(s.root, visit)
		}
	}
}

// installed returns the paths of the programs in the program folders that can start, and of the rest.
func (s *supervisor) installed() (present, absent []string) {
	for _, dir := range s.layout.programs {
		for _, base := range namesIn(dir) {
			name := path.Join(dir, base)
			info, err := os.Stat(name)
			switch {
			case err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 || s.zoneOf(name) == private || s.zoneOf(name) == outside:
			case s.mayStart(name):
				present = append(present, name)
			default:
				absent = append(absent, name)
			}
		}
	}
	return present, absent
}

// Describe writes all that a command would get, and runs nothing. Of the
// environment it gives only the names.
func Describe(to io.Writer, opts Options, run *gate.Run) error {
	b, err := consulted(&opts, run)
	if err != nil {
		return err
	}
	defer b.release()
	limits, err := b.caps()
	if err != nil {
		return err
	}
	w := bufio.NewWriter(to)
	line := func(label, text string) { fmt.Fprintf(w, "  %-12s%s\n", label, diag.Printable(text)) }

	fmt.Fprintln(w, "Files")
	b.walkWorld(func(e entry) bool {
		if e.kind != gate.Folder {
			d := b.check(checker.Write, e.id, e.kind)
			line([...]string{checker.Deny: "read", checker.Ask: "read, ask", checker.Allow: "read, write"}[d.Verdict], e.id)
		} else if _, best := b.view().Bounds(gate.Beneath(checker.Write, e.id)); best == checker.Allow {
			line("may create", strings.TrimSuffix(e.id, "/")+"/ (the names that the policy allows)")
		}
		return true
	})
	fmt.Fprintln(w, "Folders")
	for _, area := range b.areas {
		line("world", area+" is "+b.idOf(area))
	}
	for _, area := range b.wide {
		line("if named", area+" is "+b.idOf(area))
	}
	line("working", b.dir)
	line("private", strings.Join([]string{b.home, b.tmp, "/dev/shm", b.cache}, " "))
	line("read-only", strings.Join(slices.Concat(b.system, b.lent, []string{"/proc", "/dev"}), " "))
	line("of /etc", strings.Join(strings.Fields(etcFiles), " "))

	fmt.Fprintln(w, "Programs")
	present, _ := b.installed()
	for i, name := range present {
		present[i] = path.Base(name)
	}
	slices.Sort(present)
	for names := range slices.Chunk(slices.Compact(present), 8) {
		fmt.Fprintf(w, "  %s\n", diag.Printable(strings.Join(names, " ")))
	}
	if withPrograms(b.box, func(p *programs) bool { return p.granted(path.Join(b.tmp, anyProgram)) }) {
		fmt.Fprintln(w, "  and those that the command builds")
	}

	fmt.Fprintln(w, "Environment")
	for _, pair := range b.environment() {
		name, _, _ := strings.Cut(pair, "=")
		fmt.Fprintf(w, "  %s\n", diag.Printable(name))
	}

	fmt.Fprintln(w, "Network")
	hosts := b.network.Hosts()
	if len(hosts) == 0 {
		hosts = []string{"none"}
	}
	for _, host := range hosts {
		fmt.Fprintf(w, "  %s\n", diag.Printable(host))
	}

	fmt.Fprintln(w, "Caps")
	for _, c := range limits.List() {
		line(c.Name, c.Text+" ("+c.Source+")")
	}
	if !limits.Any() {
		fmt.Fprintln(w, "  none")
	}
	return w.Flush()
}
