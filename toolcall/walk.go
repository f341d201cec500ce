package toolcall

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/pattern/ripgrep"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// maxWalked is how many files and folders the recursive accesses of one call may reach.
const maxWalked = 2_000_000

type walker struct {
	*trial
	*shell.Walk
	visit func(rel string, at location)
	// inside holds the folders being walked, so that a loop of links ends.
	inside []string
}

// walk visits each file, each link that is not followed and each empty folder
// that a recursive access reaches beneath top. It stops at the first denial.
func (t *trial) walk(top location, how *shell.Walk, visit func(rel string, at location)) {
	w := walker{trial: t, Walk: how, visit: visit}
	var ignores *ripgrep.Ignores
	if how.SkipIgnored {
		ignores = ripgrep.Above(top.path)
	}
	before := t.denied()
	w.enter("", top, ignores)
	if d := &t.result.Decision; !before && t.denied() && d.Entity.Type == "file" {
		id, _ := t.idOf(top.path)
		d.Reason = fmt.Sprintf("%s (the call reaches it beneath the folder %s)", d.Reason, id)
	}
}

func (w *walker) enter(rel string, dir location, ignores *ripgrep.Ignores) {
	if slices.Contains(w.inside, dir.path) {
		return
	}
	entries, err := os.ReadDir(dir.path)
	if err != nil {
		w.unknown(fmt.Sprintf("the folder %.200q cannot be listed", dir.path))
		return
	}
	if len(entries) == 0 && rel != "" {
		w.visit(rel, dir)
	}
	if w.SkipIgnored {
		ignores = ignores.Enter(dir.path, func(name string) bool {
			_, found := slices.BinarySearchFunc(entries, name, func(e os.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
			return found
		})
	}
	w.inside = append(w.inside, dir.path)
	defer func() { w.inside = w.inside[:len(w.inside)-1] }()
	for _, e := range entries {
		if w.walked++; w.walked > maxWalked {
			w.refuse(fmt.Sprintf("the call reaches more than %d files; name a smaller folder", maxWalked))
		}
		if w.denied() {
			return
		}
		w.entry(path.Join(rel, e.Name()), dir, e, ignores)
	}
}

func (w *walker) entry(rel string, dir location, e os.DirEntry, ignores *ripgrep.Ignores) {
	at := location{path: join(dir.path, e.Name()), mode: e.Type(), exists: true}
	listed := at.path
	if w.Follow && at.isLink() {
		var ok bool
		if at, ok = w.locate(at.path, true); !ok {
			return
		}
	}
	for _, name := range dir.names {
		at.names = append(at.names, filepath.Join(name, e.Name()))
	}
	if w.SkipGit && e.Name() == ".git" || w.Keep != nil && !w.Keep(rel, at.isDir()) {
		return
	}
	if w.Force == nil || !w.Force(rel, at.isDir()) {
		switch ignores.Match(listed, at.isDir()) {
		case ripgrep.Skipped:
			return
		case ripgrep.Unmentioned:
			if w.SkipHidden && e.Name()[0] == '.' {
				return
			}
		}
	}
	if at.isDir() {
		w.enter(rel, at, ignores)
	} else {
		w.visit(rel, at)
	}
}
