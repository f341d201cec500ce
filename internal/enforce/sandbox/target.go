//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxMounts is how many options bubblewrap is given. Its start is quadratic in them.
const maxMounts = 2000

// plainMounts is a list of bubblewrap's options in the making.
type plainMounts struct {
	*supervisor
	args     [][]string
	narrower []string
	wider    error
}

func (m *plainMounts) add(words ...string) { m.args = append(m.args, words) }

func (m *plainMounts) refuse(format string, args ...any) {
	if m.wider == nil {
		m.wider = fmt.Errorf("plain mounts would be wider than the table: "+format+"; use `umwelt run`, which enforces it", args...)
	}
}

func (m *plainMounts) narrow(note string) {
	if !slices.Contains(m.narrower, note) {
		m.narrower = append(m.narrower, note)
	}
}

// Bubblewrap returns options that confine a command with plain mounts of
// today's files, and the ways in which they give less than the table. It fails
// where they would give more.
func Bubblewrap(opts Options, run *gate.Run) (args [][]string, narrower []string, err error) {
	b, err := consulted(&opts, run)
	if err != nil {
		return nil, nil, err
	}
	defer b.release()
	m := &plainMounts{supervisor: b, args: append(isolation(), []string{"--die-with-parent"}, []string{"--new-session"})}
	limits, err := b.caps()
	if err != nil {
		return nil, nil, err
	}
	for _, c := range limits.List() {
		m.refuse("they cannot cap %s (%s)", c.Name, c.Source)
	}
	if len(b.network.Hosts()) > 0 {
		m.narrow("there is no network")
	}
	// Neither the proxy nor the caches are there without a supervisor.
	_ = b.network.Close() // it has started nothing
	b.network, b.toolchain.Env = nil, nil
	m.tmp = "/tmp"
	m.addSystem()
	b.walkWorld(m.addFile)
	m.add("--dir", b.dir)
	for _, dir := range m.folders() {
		m.add("--remount-ro", dir)
	}
	m.add("--remount-ro", "/")
	m.add("--chdir", b.dir)
	m.add("--clearenv")
	for _, pair := range b.environment() {
		name, value, _ := strings.Cut(pair, "=")
		m.add("--setenv", name, value)
	}
	if m.wider == nil && len(m.args) > maxMounts {
		m.wider = errors.New("the world's files need more mounts than bubblewrap can make; use `umwelt run`, which needs none")
	}
	return m.args, m.narrower, m.wider
}

func (m *plainMounts) addSystem() {
	for _, dir := range m.system {
		m.add("--ro-bind", dir, dir)
	}
	for _, link := range slices.Sorted(maps.Keys(m.layout.links)) {
		if parentOf(link) == "/" {
			m.add("--symlink", m.layout.links[link], link)
		}
	}
	for _, name := range []string{"/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime"} {
		m.add("--ro-bind-try", name, name)
	}
	m.add("--dev", "/dev")
	m.add("--proc", "/proc")
	m.add("--remount-ro", "/proc")
	private := worldpath.Outermost([]string{m.tmp, m.home})
	for _, dir := range slices.Concat(private, m.folders()) {
		m.add("--tmpfs", dir)
	}

	present, absent := m.installed()
	for _, name := range present {
		request := runRequest(path.Base(name))
		if m.view().NeedsState(request) {
			m.refuse("they cannot count the runs of %s", diag.Printable(request.ID))
		} else if d, named := objection(m.view(), request); named {
			m.refuse("they cannot judge each start of %s (%s)", diag.Printable(request.ID), d.Source)
		}
	}
	if _, best := m.view().Bounds(runRequest(anyProgram)); best > checker.Deny {
		// The world is open to any program, so the folders stay as they are.
		if len(absent) > 0 {
			m.refuse("%s is denied, and mounts cannot keep a copy of it from starting", path.Base(absent[0]))
		}
		for _, dir := range m.covered() {
			if !slices.Contains(m.layout.programs, dir) && !slices.Contains(m.folders(), dir) {
				m.add("--tmpfs", dir)
			}
		}
		return
	}
	covered := slices.DeleteFunc(worldpath.Outermost(m.covered()), func(dir string) bool { return slices.Contains(m.folders(), dir) })
	for _, dir := range covered {
		m.add("--tmpfs", dir)
	}
	for _, name := range present {
		if m.zoneOf(name) == governed {
			continue
		}
		// A program may look for its parts beside its real path, so a link stays one where it can.
		if target, _ := filepath.EvalSymlinks(name); worldpath.WithinAny(target, m.system) && !worldpath.WithinAny(target, covered) {
			m.add("--symlink", target, name)
		} else {
			m.add("--ro-bind", target, name)
		}
	}
	for _, dir := range covered {
		m.add("--remount-ro", dir)
	}
}

// addFile mounts one thing, and says whether what is in it needs mounts too.
func (m *plainMounts) addFile(e entry) bool {
	name, id := e.path, e.id
	if len(m.args) > maxMounts {
		return false
	}
	switch e.kind {
	case gate.Link:
		target, _ := os.Readlink(name)
		m.add("--symlink", target, name)
	case gate.Folder:
		read := gate.Beneath(checker.Read, id)
		if low, _ := m.view().Bounds(read); low == checker.Allow && !m.mayWriteIn(id) && !m.isLimited(read) && !slices.Contains(m.folders(), name) {
			m.add("--ro-bind", name, name)
			return false
		}
		m.add("--dir", name)
		if m.editable(path.Join(id, anyProgram)) {
			m.narrow("files can be changed in place, but not created, renamed or deleted, since a new .gitignore or policy needs approval in any folder")
		}
	default:
		if m.isLimited(gate.File(checker.Read, id)) || m.isLimited(gate.File(checker.Write, id)) {
			m.refuse("they cannot count the accesses to %s", diag.Printable(id))
		}
		if !m.editable(id) {
			m.add("--ro-bind", name, name)
			break
		}
		dir, base := path.Split(id)
		if like := dir + "new-" + base; m.editable(like) && !m.editable(dir+anyProgram) {
			m.refuse("%s may be created, and a mount that allows that allows any name in %s", diag.Printable(like), diag.Printable(dir))
		}
		if st := (unix.Stat_t{}); unix.Lstat(name, &st) != nil || st.Nlink > 1 {
			m.refuse("%s has another hard link, which would change with it", diag.Printable(id))
		}
		m.add("--bind", name, name)
	}
	return true
}

func (m *plainMounts) editable(id string) bool {
	return m.view().Tainted().Check(gate.File(checker.Write, id), gate.Regular).Verdict == checker.Allow &&
		m.check(checker.Write, id, gate.Regular).Verdict == checker.Allow
}

// isLimited says that an access has a cap or a taint, of which a mount knows nothing.
func (m *plainMounts) isLimited(request checker.Request) bool {
	request.Context = m.view().Context
	return len(m.view().Table().Limits(&request)) > 0 || len(m.view().Table().Taints(&request)) > 0
}

// folders returns the outermost folders that hold the areas.
func (m *plainMounts) folders() (dirs []string) {
	for _, area := range m.areas {
		if slices.Contains(m.singles, area) {
			area = parentOf(area)
		}
		if area != "/tmp" || area == m.root {
			dirs = append(dirs, area)
		}
	}
	return worldpath.Outermost(dirs)
}

// covered returns the parts of the system that are not mounted whole.
func (m *plainMounts) covered() (dirs []string) {
	for _, dir := range slices.Concat(m.layout.programs, []string{"/usr/src", "/usr/local/src", "/usr/local/etc", m.state}, m.folders()) {
		if worldpath.WithinAny(dir, m.system) && realFolder(dir) == dir {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
