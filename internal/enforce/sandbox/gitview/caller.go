//go:build linux

package gitview

import (
	"maps"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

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

// A gitCommand is a process of the host's own git. The zero value is any other program.
type gitCommand struct {
	process
	// options stand before the command's name, and args after it.
	options []string
	name    string
	args    []string
	// isQuiet says that it prints no blob, and works on the repository that it finds itself in.
	isQuiet bool
	// checkout returns that in which it works. It must have found its way there.
	checkout func() checkout
}

func (v *View) commandOf(caller Caller) *gitCommand {
	if v.tampered.Load() {
		return &gitCommand{}
	}
	if known, ok := v.gits.Load(caller.Pid); ok {
		return known.(*gitCommand)
	}
	// It may be another thread of one.
	p := processOf(caller.Pid)
	if program := p.link("exe"); path.Base(program) != "git" || !v.Installed(program) {
		return &gitCommand{}
	}
	return parseCommand(p, p.words("cmdline"))
}

func parseCommand(p process, args []string) *gitCommand {
	g := &gitCommand{process: p, checkout: sync.OnceValue(func() checkout {
		top, gitDir, _ := worldpath.EnclosingCheckout(path.Clean("/" + p.link("cwd")))
		return checkout{top, gitDir}
	})}
	if name, dashed := strings.CutPrefix(path.Base(args[0]), "git-"); dashed {
		g.name, g.args = name, args[1:]
		return g
	}
	for i := 1; i < len(args); i++ {
		switch {
		case !strings.HasPrefix(args[i], "-"):
			g.options, g.name, g.args = args[1:i], args[i], args[i+1:]
			return g
		case oneOf("-C -c --git-dir --work-tree --namespace --super-prefix --config-env --attr-source --shallow-file", args[i]):
			i++
		}
	}
	return g
}

func oneOf(words, word string) bool {
	for each := range strings.FieldsSeq(words) {
		if each == word {
			return true
		}
	}
	return false
}

// has reports whether an argument starts in some way. Git accepts any unambiguous start of an option.
func (g *gitCommand) has(start string) bool {
	return slices.ContainsFunc(g.args, func(arg string) bool { return strings.HasPrefix(arg, start) })
}

// keepers move or check objects within their store, and print none.
const keepers = "gc maintenance repack prune prune-packed multi-pack-index count-objects"

// viewers show objects, and write none of them to a file or another object. They
// can be given a placeholder, where any other command must fail.
const viewers = "diff diff-files diff-index diff-tree log show whatchanged reflog shortlog range-diff cherry grep blame status commit ls-tree"

// switchers bring a checkout's files to what some commit has.
const switchers = "checkout switch merge rebase reset cherry-pick revert stash read-tree am"

// quietOptions are those of log and branch that bring in no file's content.
const quietOptions = `-- -n -a -r -v -vv -z --oneline --format --pretty --graph --decorate --no-decorate --all --max-count --since --until --date
	--author --grep --reverse --no-merges --merges --first-parent --name-only --name-status --color --no-color --show-current --list --abbrev-commit`

// printsNoBlob reports whether a command is among those that tell only of commits and names. They
// are what is run first and most often, and need not wait for a survey of the history.
func (g *gitCommand) printsNoBlob() bool {
	hasOption := func(args []string, counts func(name string) bool) bool {
		return slices.ContainsFunc(args, func(arg string) bool {
			name, _, _ := strings.Cut(arg, "=")
			return strings.HasPrefix(arg, "-") && counts(name)
		})
	}
	if hasOption(g.options, func(name string) bool { return !oneOf("-C -P --no-pager --no-optional-locks", name) }) {
		return false
	}
	switch g.name {
	case "status":
		return !hasOption(g.args, func(name string) bool { return strings.Contains(name, "v") })
	case "log", "branch":
		// A branch's format can print the object that it points at.
		return (g.name == "log" || !g.has("--format")) &&
			!hasOption(g.args, func(name string) bool {
				return !oneOf(quietOptions, name) && strings.Trim(name[1:], "0123456789") != ""
			})
	}
	return oneOf("rev-parse rev-list merge-base show-ref describe", g.name)
}

func (g *gitCommand) views() bool {
	// `git show HEAD:file` is asked for the file itself, and a placeholder would pass for it.
	namesFile := func(arg string) bool { return !strings.HasPrefix(arg, "-") && strings.Contains(arg, ":") }
	return oneOf(viewers, g.name) && (g.name != "show" || !slices.ContainsFunc(g.args, namesFile))
}

// packers are the commands, besides the keepers, that make packs.
const packers = "pack-objects index-pack unpack-objects fast-import fetch fetch-pack receive-pack add hash-object update-index commit stash"

// opensAsObject reports whether git opens a file as a part of an object store. It
// gives O_CLOEXEC only then, and not when it is told to hash, diff or read a file.
func (g *gitCommand) opensAsObject(caller Caller) bool {
	return g.process != "" && caller.Flags&unix.O_CLOEXEC != 0 && !caller.Linked
}

// keepsWithin reports whether what a command reads of a checkout's objects stays in their store.
func (g *gitCommand) keepsWithin(c checkout, caller Caller) bool {
	if g.name == "fsck" {
		return !g.has("--l") // --lost-found writes objects out as files
	}
	if g.name != "pack-objects" {
		return oneOf(keepers, g.name)
	}
	// It writes its pack to standard output, or into its own store, which must be this one.
	env := g.words("environ")
	for _, name := range []string{"GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_COMMON_DIR"} {
		if _, set := valueOf(env, name); set {
			return false
		}
	}
	if g.has("--stdo") || len(g.options) > 0 || g.link("cwd") != c.top {
		return false
	}
	// Git names a store that it borrows from by an absolute path. It does so for its
	// own only in a worktree or submodule, whose .git file leaves it no other choice.
	named, set := valueOf(env, "GIT_DIR")
	return caller.Relative || (c.gitDir != c.top+"/.git" && (!set || path.Clean(named) == c.gitDir))
}
