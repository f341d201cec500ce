package world

import (
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Some tools make a folder and write a .gitignore in it that ignores it all. Such
// a folder counts as ignored from the start. Its .gitignore then changes nothing,
// so the tool needs nobody's approval to write it.

var toolFolders = [...]string{
	".venv", ".tox", ".nox", ".ruff_cache", ".pytest_cache", ".mypy_cache", ".hypothesis",
	".pdm-build", ".import_linter_cache", ".grimp_cache", "htmlcov",
}

// rootToolFolder is a tool's only at the root. Further down it may be a package of source code.
const rootToolFolder = "venv"

// toolFolderStart starts the name of the folder that pytest fills, and then renames to .pytest_cache.
const toolFolderStart = "pytest-cache-files-"

func isToolFolder(parent, name string) bool {
	return slices.Contains(toolFolders[:], name) || strings.HasPrefix(name, toolFolderStart) || (parent == "" && name == rootToolFolder)
}

var inToolFolders = sync.OnceValue(func() Ignore {
	names := []automata.Expr{automata.Seq(automata.Text("/"+toolFolderStart), automata.Star(automata.Except("/")), automata.Text("/"))}
	for _, name := range toolFolders {
		names = append(names, automata.Text("/"+name+"/"))
	}
	folders := automata.Alt(automata.Text("/"+rootToolFolder+"/"), automata.Seq(automata.AnyText(), automata.Alt(names...)))
	ids, err := automata.Intersect(automata.MustBuild(automata.Seq(folders, automata.AnyText())), automata.All().Prepend("/"))
	if err != nil {
		panic(err) // the expression is fixed, and small
	}
	text := "/" + rootToolFolder + "/ " + strings.Join(toolFolders[:], "/ ") + "/ " + toolFolderStart + "*/"
	return Ignore{IDs: ids, Beneath: ids, Span: diag.Span{Source: &diag.Source{Name: "(the folders of tools)", Text: text}, End: len(text)}}
})

func (l *loader) ignoreToolFolders() {
	if !l.hasToolFolders {
		l.hasToolFolders = true
		l.ignored = append(l.ignored, inToolFolders())
	}
}

// InIgnoredFolder says whether a file is known to lie beneath an ignored folder,
// outside any mount. A .gitignore there has no effect.
func (w *World) InIgnoredFolder(id string) bool {
	_, _, mounted := worldpath.MountOf(w.Mounts, id)
	return !mounted && slices.ContainsFunc(w.Ignored, func(line Ignore) bool { return line.Beneath != nil && line.Beneath.Matches(id) })
}

// TemporaryFolders returns the ids that the system's temporary folders have in the
// world's mounts. The answer is the same on every system.
func (w *World) TemporaryFolders() []string {
	var ids []string
	for _, folder := range []string{"/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp", "/private/var/folders"} {
		if _, inRoot := worldpath.BeneathID(filepath.ToSlash(w.Root), folder); inRoot {
			continue // its files are the world's own
		}
		ids = append(ids, w.MountedAt(folder)...)
	}
	return ids
}

// MountedAt returns the ids that mounts give a folder which is written as they are,
// as an absolute path or from "~". It does not look at the disk.
func (w *World) MountedAt(folder string) []string {
	var ids []string
	for _, mount := range w.Mounts {
		rest, ok := worldpath.BeneathID(mount.Root, folder)
		if !ok {
			continue
		}
		// A deeper mount hides what this one has at the same id.
		if shown, _, _ := worldpath.MountOf(w.Mounts, mount.At+rest); shown == mount {
			ids = append(ids, mount.At+rest)
		}
	}
	return ids
}
