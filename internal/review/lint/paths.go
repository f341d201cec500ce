package lint

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// This file finds selectors that name a file or a program as a shell would,
// where its id is spelt otherwise.

// literalStart returns the part of a condition on an id that holds no wildcard.
func (m mention) literalStart() string {
	onID := m.Name == "id" || m.Name == "path"
	switch {
	case m.Kind == cascade.CondGlob:
		return m.Value[:strings.IndexAny(m.Value+"*", `*?[\`)]
	case m.Kind == cascade.CondAttr && !m.AnyCase && onID && (m.Op == "=" || m.Op == "^="):
		return m.Value
	}
	return ""
}

// realPath reports a file that is named by its place on the disk.
func (l *linter) realPath(m mention) {
	written := m.literalStart()
	if !strings.HasPrefix(written, "/") {
		return
	}
	// What is in the tree under that path is what the selector is about.
	first, _, _ := strings.Cut(strings.TrimPrefix(written, "/"), "/")
	if _, _, mounted := worldpath.MountOf(l.World.Mounts, written); mounted || first == "" || exists(l.onDisk(first)) {
		return
	}
	// So is what git ignores, which a fresh clone lacks.
	if l.World.GitIgnores("/" + first + "/x") {
		return
	}
	id, folder := l.idOf(written)
	// /lib/ or /tmp/ may well be a folder that the project has yet to make.
	if id == "" || (folder == "/" && !existsTwoDeep(written)) {
		return
	}
	isHole := l.onlyDenies[m.Span] && strings.Contains(strings.Trim(folder, "/"), "/")
	d := l.diags.Warnf(neverMatches, m.Span, "%s is the path on the disk, but in the world it is %s, so this does not match it", written, id).
		Helpf("write %s", id).Respell(written, id, isHole)
	// A longer path is no coincidence, so the denial certainly misses what it was written for.
	if isHole {
		d.Severity, d.ID = diag.Error, ""
	}
}

// idOf returns the id of a place on the disk, and the deepest folder of the world that holds it.
func (l *linter) idOf(onDisk string) (id, folder string) {
	for _, mount := range append(slices.Clone(l.World.Mounts), world.Mount{Root: "."}) {
		place := filepath.ToSlash(mount.Folder(l.World.Root))
		rest, beneath := strings.CutPrefix(onDisk, strings.TrimSuffix(place, "/"))
		if beneath && (rest == "" || rest[0] == '/') && len(place) > len(folder) {
			id, folder = mount.At+rest, place
		}
	}
	return id, folder
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// existsTwoDeep reports whether the disk has the first two names of an absolute path.
func existsTwoDeep(onDisk string) bool {
	names := strings.Split(strings.Trim(onDisk, "/"), "/")
	return len(names) > 1 && exists(filepath.FromSlash("/"+names[0]+"/"+names[1]))
}

// programPath reports a program whose path is not spelt as calls are judged.
func (l *linter) programPath(m mention) {
	written := m.literalStart()
	inRoot, isInRoot := strings.CutPrefix(written, filepath.ToSlash(l.World.Root)+"/")
	usualFolders := []string{"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"}
	id, why := "", "a program in the world's root is judged by its path from there, starting with ./"
	switch {
	case !strings.Contains(written, "/") || strings.HasPrefix(written, "./"):
		return
	case isInRoot:
		id = "./" + inRoot
	case m.isID() && slices.Contains(usualFolders, path.Dir(written)):
		id, why = path.Base(written), "a program that PATH finds is judged by its bare name, however it is called"
	case written[0] == '/':
		return
	case written[0] == '~' || strings.HasPrefix(written, "../"):
		l.diags.Warnf(neverMatches, m.Span, "a program outside the world's root is judged by its absolute path, so no call matches %s", written).
			Helpf("write its absolute path; in a denial, its bare name holds wherever it lies")
		return
	default:
		id = "./" + written
	}
	l.diags.Warnf(neverMatches, m.Span, "%s, so no call of it matches %s", why, written).Helpf("write %s", id).Respell(written, id, l.onlyDenies[m.Span])
}
