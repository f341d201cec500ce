//go:build linux && (amd64 || arm64)

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
)

// maxMounts is how many options bubblewrap is given. Its start is quadratic in them.
const maxMounts = 2000

// mounts is a list of bubblewrap's options in the making.
type mounts struct {
	*box
	args     [][]string
	narrower []string
	wider    error
}

func (m *mounts) add(words ...string) { m.args = append(m.args, words) }

func (m *mounts) refuse(format string, args ...any) {
	if m.wider == nil {
		m.wider = fmt.Errorf("plain mounts would be wider than the table: "+format+"; use `umwelt run`, which enforces it", args...)
	}
}

func (m *mounts) narrow(note string) {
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
	m := &mounts{box: b, args: append(isolation(), []string{"--new-session"})}
	limits, err := b.caps()
	if err != nil {
		return nil, nil, err
	}
	for _, c := range limits.List() {
		m.refuse("they cannot cap %s (%s)", c.Name, c.Source)
	}
	if b.proxy != nil {
		m.narrow("there is no network")
		b.proxy = nil
	}
	m.addSystem()
	b.walkWorld(m.addFile)
	m.add("--dir", b.dir)
	for _, dir := range b.folders() {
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

func (m *mounts) addSystem() {
	for _, dir := range m.system {
		m.add("--ro-bind", dir, dir)
	}
	for _, link := range m.links {
		target, _ := os.Readlink(link)
		m.add("--symlink", target, link)
	}
	for _, name := range []string{"/etc/ld.so.cache", "/etc/alternatives", "/etc/localtime"} {
		m.add("--ro-bind-try", name, name)
	}
	m.add("--dev", "/dev")
	m.add("--proc", "/proc")
	m.add("--remount-ro", "/proc")
	private := outermost([]string{m.tmp, m.home})
	for _, dir := range slices.Concat(private, m.folders()) {
		m.add("--tmpfs", dir)
	}

	present, absent := m.startable()
	for _, name := range present {
		request := runRequest(path.Base(name))
		request.Context = m.rules.contexts[0]
		if m.rules.stateful(request) {
			m.refuse("they cannot count the runs of %s", diag.Printable(request.ID))
		} else if d, named := m.rules.judge.Table().Denial(&request); named {
			m.refuse("they cannot judge each start of %s (%s)", diag.Printable(request.ID), d.Source)
		}
	}
	if _, best := m.rules.bounds(runRequest(anyProgram)); best > checker.Deny {
		// The world is open to any program, so the folders stay as they are.
		if len(absent) > 0 {
			m.refuse("%s is denied, and mounts cannot keep a copy of it from starting", path.Base(absent[0]))
		}
		for _, dir := range m.covered {
			if !slices.Contains(m.layout.programs, dir) && !slices.Contains(m.folders(), dir) {
				m.add("--tmpfs", dir)
			}
		}
		return
	}
	covered := slices.DeleteFunc(outermost(m.covered), func(dir string) bool { return slices.Contains(m.folders(), dir) })
	for _, dir := range covered {
		m.add("--tmpfs", dir)
	}
	for _, name := range present {
		if _, governed := m.id(name); governed {
			continue
		}
		if item, _ := m.Find(name); item.Kind == stage.Link {
			m.add("--symlink", item.Target, name)
		} else {
			m.add("--ro-bind", item.Host, name)
		}
	}
	for _, dir := range covered {
		m.add("--remount-ro", dir)
	}
}

// addFile mounts one thing, and says whether what is in it needs mounts too.
func (m *mounts) addFile(id string, item stage.Item) bool {
	name := item.Host
	if len(m.args) > maxMounts {
		return false
	}
	switch item.Kind {
	case stage.Link:
		m.add("--symlink", item.Target, name)
	case stage.Folder:
		read := beneathRequest(checker.Read, id)
		if low, _ := m.rules.bounds(read); low == checker.Allow && !m.mayWriteIn(id) && len(m.rules.limits(read)) == 0 && !slices.Contains(m.folders(), name) {
			m.add("--ro-bind", name, name)
			return false
		}
		m.add("--dir", name)
		if m.editable(path.Join(id, anyProgram)) {
			m.narrow("files can be changed in place, but not created, renamed or deleted, since a new .gitignore or policy needs approval in any folder")
		}
	default:
		if len(m.rules.limits(fileRequest(checker.Read, id))) > 0 || len(m.rules.limits(fileRequest(checker.Write, id))) > 0 {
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

func (m *mounts) editable(id string) bool {
	return m.rules.decide(fileRequest(checker.Write, id), m.rules.check).Verdict == checker.Allow
}
