//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// isolation is what every sandbox asks of bubblewrap.
func isolation() [][]string {
	return [][]string{
		{"--unshare-user"}, {"--unshare-pid"}, {"--unshare-net"}, {"--unshare-ipc"}, {"--unshare-uts"}, {"--unshare-cgroup-try"},
		{"--hostname", "umwelt"}, {"--cap-drop", "ALL"},
	}
}

// A mount is one thing that bubblewrap puts at a path.
type mount struct{ option, source, at string }

const (
	readOnly = "--ro-bind"
	writable = "--bind"
	symlink  = "--symlink"
	folder   = "--dir"
)

// arguments returns bubblewrap's, and makes the private folders in a place. inMemory
// leaves the home folder and /dev/shm off the disk, which is slow to make folders on.
//
// The supervisor lets the kernel follow a path only to enter a folder or to load a
// program, so the mounts are a second line of defence. They may hold more than
// this run's regions show.
func (l *layout) arguments(p *place, inMemory bool) ([]string, error) {
	wanted := []mount{{"--dev", "", "/dev"}, {"--proc", "", "/proc"}}
	// One that is the host's very folder is there already, and to name it would make another sandbox.
	if !l.isAtItsHostPath(l.dir) {
		wanted = append(wanted, mount{folder, "", l.dir})
	}
	for _, r := range l.regions {
		_, isLink := l.links[r.path]
		switch {
		case r.zone == private:
			wanted = append(wanted, mount{writable, "", r.path})
		case r.zone == harnesses:
			wanted = append(wanted, mount{writable, r.path, r.path})
		case isLink:
			wanted = append(wanted, mount{symlink, l.links[r.path], r.path})
		case r.zone == system || r.zone == settings || r.zone == governed || r.zone == lent:
			wanted = append(wanted, mount{readOnly, r.path, r.path})
		}
	}
	if p.shared {
		wanted = append(wanted, l.earlierToolchains(p)...)
	}
	mounts := needed(wanted)
	args := append(slices.Concat(isolation()...), "--as-pid-1")
	for _, m := range mounts {
		isPrivate := m.option == writable && m.source == ""
		if isPrivate && inMemory && m.at != l.tmp && m.at != l.cache {
			m.option = "--tmpfs"
		} else if isPrivate {
			m.source = l.backing(p, m.at, mounts)
			if !strings.HasPrefix(m.source, hostTempPrefix) || worldpath.Within(m.source, l.state) {
				if err := os.MkdirAll(m.source, 0o700); err != nil {
					return nil, err
				}
			}
		}
		args = append(args, slices.DeleteFunc([]string{m.option, m.source, m.at}, func(word string) bool { return word == "" })...)
	}
	args = append(args, "--remount-ro", "/dev", "--remount-ro", "/proc", "--remount-ro", "/", "--chdir", "/")
	// This is for package inside alone, which then starts fewer threads.
	return append(args, "--setenv", "GOMAXPROCS", "2"), nil
}

// needed sorts mounts with the outermost first, and leaves out those that add nothing.
func needed(wanted []mount) (mounts []mount) {
	slices.SortStableFunc(wanted, func(a, b mount) int {
		// A plain folder is only for a path that nothing else is at.
		if a.at == b.at && (a.option == folder) != (b.option == folder) {
			return map[bool]int{true: 1, false: -1}[a.option == folder]
		}
		return strings.Compare(a.at, b.at)
	})
	for _, m := range wanted {
		var around mount
		for _, outer := range mounts {
			if outer.option != folder && worldpath.Within(m.at, outer.at) {
				around = outer
			}
		}
		isThere := around.at == m.at || around.option == symlink || (around.option == readOnly && m.option != writable)
		if !isThere {
			mounts = append(mounts, m)
		}
	}
	return mounts
}

// isAtItsHostPath says that a path lies in a private folder that the host has under the same name.
func (l *layout) isAtItsHostPath(name string) bool {
	return worldpath.Within(name, l.cache) || (l.tmp != "/tmp" && worldpath.Within(name, l.tmp))
}

// backing returns the host's folder that stands at a private path.
func (l *layout) backing(p *place, at string, mounts []mount) string {
	if at == l.cache || (at == l.tmp && at != "/tmp") {
		return at
	}
	// Bubblewrap would follow a link that a command had left where it makes a mount
	// point. A command cannot touch those that it has, so other ones get another folder.
	beneath := []string{at}
	for _, m := range mounts {
		if worldpath.Within(m.at, at) {
			beneath = append(beneath, m.at, m.source)
		}
	}
	return path.Join(p.dir, digest(beneath...))
}

// earlierToolchains returns the mounts of those that the conversation's commands
// have had, so that one which needs fewer still joins the same sandbox.
func (l *layout) earlierToolchains(p *place) (mounts []mount) {
	record := path.Join(p.dir, "toolchains")
	text, _ := os.ReadFile(record) // the first command finds none
	known := map[string]string{}
	for entry := range strings.SplitSeq(string(text), "\x00\x00") {
		at, target, _ := strings.Cut(entry, "\x00")
		known[at] = target
	}
	var added strings.Builder
	for _, r := range l.regions {
		target, isLink := l.links[r.path]
		if _, was := known[r.path]; !was && (r.zone == lent || isLink) {
			fmt.Fprintf(&added, "%s\x00%s\x00\x00", r.path, map[bool]string{true: target, false: r.path}[isLink])
		}
	}
	if added.Len() > 0 {
		if f, err := os.OpenFile(record, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
			_, _ = f.WriteString(added.String()) // at worst the next command gets a sandbox of its own
			_ = f.Close()
		}
	}
	for _, at := range slices.Sorted(maps.Keys(known)) {
		switch now, _ := os.Readlink(at); {
		case at == "" || l.regionOf(at).path == at:
		case known[at] != at:
			mounts = append(mounts, mount{symlink, known[at], at})
		case now == "" && unix.Access(at, unix.F_OK) == nil:
			mounts = append(mounts, mount{readOnly, at, at})
			// It is not this run's, though it lies in a private folder.
			l.regions = slices.Insert(l.regions, slices.IndexFunc(l.regions, func(r region) bool { return len(r.path) <= len(at) }), region{at, l.zoneInstead(at)})
		}
	}
	return mounts
}

// zoneInstead returns the zone of a mount that this run has not asked for.
func (l *layout) zoneInstead(at string) zone {
	if around := l.regionOf(at).zone; around != private {
		return around
	}
	return concealed
}

// identity stands for a sandbox's arguments and the very folders that they name,
// since a mount does not follow a folder that the host has replaced.
func identity(args []string) string {
	parts := slices.Clone(args)
	sources := []string{"/proc/self/exe"}
	for i, word := range args {
		if word == readOnly || word == writable {
			sources = append(sources, args[i+1])
		}
	}
	for _, source := range sources {
		var info unix.Stat_t
		_ = unix.Stat(source, &info) // bubblewrap reports one that has gone
		parts = append(parts, fmt.Sprint(info.Dev, info.Ino))
	}
	return digest(parts...)
}
