//go:build linux

package gitview

import (
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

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
const viewers = "diff diff-files diff-index diff-tree log show whatchanged reflog shortlog range-diff cherry grep blame status commit ls-tree bisect bisect--helper"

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

func (g *gitCommand) mayShowNotes() bool {
	return g.name == "log" && (!g.has("--oneline") || g.has("--format") || g.has("--pretty"))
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

// copiesPacks reports whether a program could give out a pack's bytes, and not just the objects that it looks up.
// pack-objects copies each object's bytes up to the next that it knows of.
func (g *gitCommand) copiesPacks(caller Caller) bool {
	return !g.opensAsObject(caller) || g.name == "pack-objects"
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
