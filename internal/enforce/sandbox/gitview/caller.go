//go:build linux

package gitview

import (
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Caller is the process that makes a system call.
type Caller struct {
	// Pid is its id on the host, or that of one of its threads.
	Pid int
	// Flags are those of open(2).
	Flags int
	// Relative says that it gave a relative path, and Linked that a link lay on the way.
	Relative, Linked bool
}

// A process is read through /proc.
type process string

func processOf(pid int) process { return process("/proc/" + strconv.Itoa(pid)) }

// words reads a list such as "cmdline". A process that has ended has none.
func (p process) words(name string) []string {
	text, _ := os.ReadFile(string(p) + "/" + name)
	return strings.Split(strings.TrimSuffix(string(text), "\x00"), "\x00")
}

func (p process) link(name string) string {
	target, _ := os.Readlink(string(p) + "/" + name)
	return target
}

// valueOf returns a variable as getenv(3) does: the first of that name.
func valueOf(env []string, name string) (string, bool) {
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, true
		}
	}
	return "", false
}

// loadsCode reports whether a variable makes a program load a library, and is not the host's own.
func loadsCode(pair string) bool {
	name, value, _ := strings.Cut(pair, "=")
	loads := strings.HasPrefix(name, "LD_") || strings.HasPrefix(name, "OPENSSL_") || name == "GCONV_PATH" || name == "NIX_LD" || name == "NIX_LD_LIBRARY_PATH"
	return loads && value != os.Getenv(name)
}

// maxElsewhere is the most indexes that GIT_INDEX_FILE may name in a run before the earlier ones are forgotten.
const maxElsewhere = 1024

// Started is called when a process has loaded a program, before its first instruction.
func (v *View) Started(pid int, program string) {
	v.Ended(pid)
	if path.Base(program) != "git" {
		return
	}
	p := processOf(pid)
	env, args := p.words("environ"), p.words("cmdline")
	if v.Installed(program) {
		git := parseCommand(p, args)
		git.isQuiet = git.printsNoBlob() && !slices.ContainsFunc(env, choosesRepository)
		v.gits.Store(pid, git)
	}
	// Its memory may come to hold a hidden file, which a core dump would write out.
	if unix.Prlimit(pid, unix.RLIMIT_CORE, &unix.Rlimit{}, nil) != nil {
		v.tampered.Store(true)
	}
	// Later, such code could hide its traces, and could fork. So no git of this run is believed again.
	if slices.ContainsFunc(env, loadsCode) {
		v.tampered.Store(true)
	}
	name, _ := valueOf(env, "GIT_INDEX_FILE")
	if name == "" {
		return
	}
	dir := p.link("cwd")
	if len(args) > 2 && args[1] == "-C" {
		dir = path.Clean(worldpath.Join(dir, args[2]))
	}
	if top, gitDir, ok := worldpath.EnclosingCheckout(dir); ok {
		v.noteIndex(path.Clean(worldpath.Join(top, name)), gitDir)
	}
}

// Ended is called when a process has ended, since another may get its id.
func (v *View) Ended(pid int) { v.gits.Delete(pid) }

func choosesRepository(pair string) bool {
	name, _, _ := strings.Cut(pair, "=")
	return oneOf("GIT_DIR GIT_COMMON_DIR GIT_WORK_TREE GIT_INDEX_FILE GIT_OBJECT_DIRECTORY GIT_ALTERNATE_OBJECT_DIRECTORIES", name)
}

func (v *View) noteIndex(name, gitDir string) {
	// One in a git folder is known by its place, whatever a process says.
	if v.gitTop(name) != "" && isIndexName(path.Base(name)) {
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	known := map[string]string{}
	if last := v.elsewhere.Load(); last != nil && len(*last) < maxElsewhere {
		known = maps.Clone(*last)
	}
	known[name] = gitDir
	v.elsewhere.Store(&known)
}

// checkoutFor returns the git folder for which GIT_INDEX_FILE has named a path, or "".
func (v *View) checkoutFor(name string) string {
	if known := v.elsewhere.Load(); known != nil {
		return (*known)[name]
	}
	return ""
}
