//go:build linux && (amd64 || arm64)

package sandbox

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/toolchain"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// cachesFolder, in the state folder, holds each project's build caches.
const cachesFolder = "caches"

// layout says where things stand inside. All that comes from the host keeps its path.
type layout struct {
	root, dir, state, cache string
	// hostHome is the user's home folder, or "". home and tmp are $HOME and $TMPDIR inside.
	hostHome, home, tmp string

	// areas are the parts of the world that this run has: the root, and projections.
	// singles are those that are one file.
	areas, singles []string
	// wide are the projections that hold the home folder or the system. So that they
	// do not displace the private folders, a run gets only the parts that it needs.
	wide []string

	// gitTop is the top of the root's checkout, if the run has a git folder that lies outside the root.
	gitTop string

	// system holds the host's folders with its programs and libraries, and lent the
	// toolchains and [Options.ReadOnly].
	system, lent []string
	// links are made inside, with their targets.
	links map[string]string
	// programs are the folders that hold only the programs that may start; path is PATH.
	programs, path []string
	toolchain      toolchain.Found

	// harnessFolders and harnessFiles are those of [Harness]. agents are the parts of the world that lie in them.
	harnessFolders, harnessFiles, agents []string

	// regions are sorted with the innermost first.
	regions []region
	// destinations are the paths whose parent folders have to be there.
	destinations []string
}

// newLayout does the quick part of the work, which [layout.findLent] and [layout.settle] complete.
func newLayout(opts *Options) (*layout, error) {
	judge := opts.Gate.Judge()
	l := &layout{root: judge.Root(), state: realFolder(opts.Gate.State()), hostHome: realFolder(os.Getenv("HOME")), links: map[string]string{}}
	if l.hostHome == "/" {
		l.hostHome = ""
	}
	l.cache = path.Join(l.state, cachesFolder, digest(l.root, opts.Gate.Who("").Principal))
	l.findSystem()
	if err := l.findAreas(opts.Gate); err != nil {
		return nil, err
	}
	if err := l.findHarness(opts.Harness); err != nil {
		return nil, err
	}
	if err := l.findWorkingFolder(cmp.Or(opts.Dir, l.root)); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *layout) findSystem() {
	for _, top := range []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"} {
		if target, err := os.Readlink(top); err == nil {
			l.links[top] = target
		} else if _, err := os.Lstat(top); err == nil {
			l.system = append(l.system, top)
		}
	}
}

func (l *layout) findAreas(g *gate.Gate) error {
	l.areas = []string{l.root}
	for _, m := range g.Judge().Table().Mounts() {
		name, _ := g.Judge().Path(m.At)
		info, err := os.Lstat(name)
		switch {
		case err != nil || worldpath.Within(name, l.root):
		case worldpath.Within("/usr", name) || (l.hostHome != "" && worldpath.Within(l.hostHome, name)):
			l.wide = append(l.wide, name)
		default:
			l.areas = append(l.areas, name)
			if !info.IsDir() {
				l.singles = append(l.singles, name)
			}
		}
	}
	// A linked worktree, a submodule or one folder of a repository has its git folder elsewhere.
	if folder := g.Judge().GitFolder(); folder != "" && g.Judge().Table().Exists("file", "/.git/HEAD") {
		l.areas, l.gitTop = append(l.areas, folder), worldpath.Top(l.root)
	}
	for _, area := range l.areas {
		isKernels := worldpath.WithinAny(area, []string{"/proc", "/dev"}) && !worldpath.Within(parentOf(area), "/dev/shm")
		holdsLibraries := slices.ContainsFunc(append(l.system, "/usr/lib", "/usr/lib64"), func(dir string) bool { return worldpath.Within(dir, area) })
		if isKernels || holdsLibraries {
			return fmt.Errorf("the world holds %s, which the sandbox takes from the system; give the world a folder that is only its own", area)
		}
	}
	return nil
}

func (l *layout) findWorkingFolder(dir string) error {
	l.dir = realFolder(dir)
	if l.dir == "" {
		return fmt.Errorf("cannot work in %s: it is not the absolute path of a folder", dir)
	}
	// The caller may know the folder, and so name its files, by a link on the way.
	for at := path.Clean(dir); at != "/" && dir != l.dir; at = path.Dir(at) {
		if _, err := os.Readlink(at); err == nil && realFolder(path.Dir(at)) == path.Dir(at) {
			l.links[at] = realFolder(at)
		}
	}
	return nil
}

func (l *layout) findLent(opts *Options) (err error) {
	request := toolchain.Request{Env: os.Environ(), Root: l.root, Dir: l.dir, Home: l.hostHome, Cache: l.cache, GitTop: l.gitTop}
	if len(opts.Argv) > 0 {
		request.Program = opts.Argv[0]
	}
	if err := os.MkdirAll(l.cache, 0o700); err != nil {
		return err
	}
	if l.toolchain, err = toolchain.Find(request); err != nil {
		return err
	}
	l.lent = slices.Clone(l.toolchain.Folders)
	maps.Copy(l.links, l.toolchain.Links)
	for _, name := range opts.ReadOnly {
		resolved, err := filepath.EvalSymlinks(name)
		if err != nil || !path.IsAbs(name) {
			return fmt.Errorf("%s is not the absolute path of a file or folder", name)
		}
		l.lent = append(l.lent, resolved)
	}
	// A program that is named by its path comes along, wherever it is.
	if file, err := exec.LookPath(request.Program); err == nil && path.IsAbs(request.Program) {
		file = path.Join(realFolder(path.Dir(file)), path.Base(file))
		target, _ := filepath.EvalSymlinks(file)
		if !l.governs(target) && !worldpath.WithinAny(target, slices.Concat(l.system, l.lent)) {
			l.lent = append(l.lent, target)
		}
		if file != target {
			l.links[file] = target
		}
	}
	return nil
}

// widen adds the parts of the wide projections that a run needs: all of one that
// it may simply read, and else those in which its text names something. It says
// whether it added any.
func (l *layout) widen(run *gate.Run, view *gate.View) bool {
	before, judge := len(l.areas), view.Judge()
	for _, area := range l.wide {
		id, _ := judge.ResolvedID(area)
		if view.Check(gate.File(checker.Read, path.Join(id, anyProgram)), gate.Regular).Verdict != checker.Allow {
			continue
		}
		l.widenTo(area)
		if area == "/" {
			for _, top := range namesIn("/") {
				l.widenTo("/" + top)
			}
		}
	}
	named := []string{l.dir}
	has := func(name string) bool { return l.governs(name) && l.zoneOf(name) != private }
	for _, request := range run.Declared() {
		name, placed := judge.Path(path.Clean(request.ID))
		if request.Type != "file" || !placed {
			continue
		}
		isThere := has(name) || worldpath.WithinAny(name, slices.Concat(l.system, l.lent)) || inEtc(name) || isStandIn(name)
		if !isThere || (request.Access != checker.Read && !has(name)) {
			named = append(named, name)
		}
	}
	for _, name := range named {
		// The command says "~" for the real folder, so that must be its home.
		if !has(name) && l.widenTo(name) && l.hostHome != "" && worldpath.Within(name, l.hostHome) {
			l.home = l.hostHome
		}
	}
	return len(l.areas) > before
}

// widenTo adds the home folder, or the folder at the top, that holds a path of a wide projection.
func (l *layout) widenTo(name string) bool {
	top, _, _ := strings.Cut(name[1:], "/")
	part := "/" + top
	if l.hostHome != "" && worldpath.Within(name, l.hostHome) {
		part = l.hostHome
	}
	for _, area := range worldpath.Outermost(l.wide) {
		if !worldpath.Within(name, area) {
			continue
		}
		if worldpath.Within(area, part) {
			part = area
		}
		isKernels := part == "/" || part == "/proc" || part == "/dev"
		if isKernels || realFolder(part) != part {
			return false
		}
		if !slices.Contains(l.areas, part) {
			l.areas = append(l.areas, part)
		}
		return true
	}
	return false
}

// settle gives the private folders their paths, and draws the regions. hostTemp
// returns a private folder in the host's /tmp.
func (l *layout) settle(hostTemp func() (string, error)) (err error) {
	taken := func(usual string) bool {
		return usual == "" || l.governs(usual) || worldpath.WithinAny(usual, slices.Concat(l.system, l.lent, []string{"/etc", "/proc", "/dev"}))
	}
	homeIsReal := l.home == l.hostHome && l.home != "" && l.governs(l.home)
	l.home = l.hostHome
	if taken(l.hostHome) && !homeIsReal {
		l.home = "/.umwelt/home"
	}
	l.tmp = "/tmp"
	if l.governs(l.tmp) {
		if l.tmp, err = hostTemp(); err != nil {
			return err
		}
	}
	// A home folder in the governed /tmp is as much the user's as any, and is covered too.
	if l.hostHome != "" && !homeIsReal && l.areaOf(l.hostHome) == "/tmp" && l.root != "/tmp" && l.hostHome != "/tmp" {
		l.home = l.hostHome
	}

	l.regions, l.destinations = nil, []string{l.dir}
	add := func(z zone, paths ...string) {
		for _, name := range paths {
			// The first to claim a path has it.
			if !slices.ContainsFunc(l.regions, func(r region) bool { return r.path == name }) {
				l.regions = append(l.regions, region{name, z})
			}
			if z != concealed {
				l.destinations = append(l.destinations, name)
			}
		}
	}
	add(system, l.system...)
	add(settings, "/etc")
	add(processes, "/proc")
	add(devices, "/dev")
	add(private, l.tmp, "/dev/shm", l.cache)
	if !homeIsReal {
		add(private, l.home)
	}
	add(harnesses, l.harnessFolders...)
	add(governed, l.areas...)
	add(concealed, l.state)
	add(concealed, l.toolchain.Concealed...)
	add(lent, slices.DeleteFunc(slices.Clone(l.lent), func(name string) bool { return worldpath.WithinAny(name, slices.Concat(l.system, l.harnessFolders)) })...)
	for _, dir := range []string{"/usr/src", "/usr/local/src", "/usr/local/etc"} {
		if l.governs(dir) {
			add(governed, dir)
		}
		add(concealed, dir)
	}
	for link := range l.links {
		if !l.governs(link) && !worldpath.WithinAny(link, slices.Concat(l.system, l.lent)) {
			add(system, link)
		}
	}
	slices.SortStableFunc(l.regions, func(a, b region) int { return len(b.path) - len(a.path) })
	l.findPrograms()
	return nil
}

func (l *layout) findPrograms() {
	search := os.Getenv("PATH")
	for _, pair := range l.toolchain.Env {
		if value, ok := strings.CutPrefix(pair, "PATH="); ok {
			search = value
		}
	}
	l.path, l.programs = filepath.SplitList(search), nil
	for _, dir := range append(slices.Clone(l.path), "/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin", "/usr/games") {
		dir = realFolder(dir)
		if dir != "" && dir != "/" && dir != "/usr" && !slices.Contains(l.programs, dir) {
			l.programs = append(l.programs, dir)
		}
	}
}

// isInstalled says that a file is in a program folder, and so goes by its bare name.
// What a command has put in a private folder is not, though that be on PATH.
func (l *layout) isInstalled(file string) bool {
	return slices.Contains(l.programs, parentOf(file)) && l.zoneOf(file) != private
}
