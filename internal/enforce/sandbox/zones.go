//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A zone is a part of the sandbox's tree that one set of rules holds for.
type zone uint8

const (
	// outside is what the command does not get. Only the way to other zones shows there.
	outside zone = iota
	// governed is in the world: the table decides.
	governed
	// system is the host's own programs and libraries, which may be read.
	system
	// lent is a toolchain, or the files of a server. It may be read.
	lent
	// private belongs to the run or its conversation. Anything may be done there.
	private
	// harnesses is what a harness has for itself. It is private to that, and outside to any other program.
	harnesses
	processes // /proc
	devices   // /dev
	settings  // /etc, of which [layout.zoneOf] makes system, governed or outside
	// concealed is hidden although it lies in another zone.
	concealed
)

// A region is a folder or file, and the zone that starts there.
type region struct {
	path string
	zone zone
}

// etcFiles are the parts of /etc that programs need and that say nothing of the machine's users.
const etcFiles = `alternatives ld.so.cache ld.so.conf ld.so.conf.d ld-musl-* localtime timezone locale.alias os-release
	debian_version protocols services mime.types magic terminfo inputrc fonts java-* python3* perl maven
	ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/openssl.cnf pki/ca-trust ca-certificates crypto-policies`

// parentOf is path.Dir for a path that is absolute and clean already.
func parentOf(name string) string { return name[:max(strings.LastIndexByte(name, '/'), 1)] }

// childOf is path.Join for such a path and a name.
func childOf(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// realFolder returns a folder's path without links, or "".
func realFolder(name string) string {
	if info, err := os.Stat(name); err != nil || !info.IsDir() || !path.IsAbs(name) {
		return ""
	}
	name, _ = filepath.EvalSymlinks(name)
	return name
}

// namesIn returns the names in a folder of the host, in order. One that cannot be read has none.
func namesIn(dir string) []string {
	f, err := os.Open(dir)
	if err != nil {
		return nil
	}
	defer f.Close()
	names, _ := f.Readdirnames(0)
	slices.Sort(names)
	return names
}

// regionOf returns the innermost region that holds a path.
func (l *layout) regionOf(name string) region {
	for _, r := range l.regions {
		if worldpath.Within(name, r.path) {
			return r
		}
	}
	return region{path: "/"}
}

// zoneOf returns the zone of a path that is free of links.
func (l *layout) zoneOf(name string) zone {
	region := l.regionOf(name)
	// This run's own private folder there is a region, so this is another's.
	isAnothers := region.path == "/tmp" && region.zone == governed && strings.HasPrefix(name, hostTempPrefix)
	switch found := region.zone; {
	case l.isHarnessFile(name):
		return harnesses
	case found == concealed || isAnothers:
		return outside
	case found != settings:
		return found
	case inEtc(name):
		return system
	case l.governs(name):
		return governed
	}
	return outside
}

// governs says whether a path lies in a part of the world that this run has.
func (l *layout) governs(name string) bool { return l.areaOf(name) != "" }

// areaOf returns the innermost such part that holds a path, or "".
func (l *layout) areaOf(name string) (innermost string) {
	for _, area := range l.areas {
		if worldpath.Within(name, area) && len(area) > len(innermost) {
			innermost = area
		}
	}
	return innermost
}

// leadsOn says whether a folder is there because something that the command gets lies beneath it.
func (l *layout) leadsOn(dir string) bool {
	return slices.ContainsFunc(l.destinations, func(name string) bool { return worldpath.Within(name, dir) })
}

// inEtc says whether a path is among etcFiles, or is a folder that leads to one.
func inEtc(name string) bool {
	for pattern := range strings.FieldsSeq(etcFiles) {
		pattern = "/etc/" + pattern
		start, wild := strings.CutSuffix(pattern, "*")
		if worldpath.Within(name, pattern) || worldpath.Within(pattern, name) || (wild && strings.HasPrefix(name, start)) {
			return true
		}
	}
	return false
}
