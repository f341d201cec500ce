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
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxWalked is how many files and folders the recursive accesses of one call may reach.
const maxWalked = 2_000_000

type walker struct {
	*tracker
	*shell.Walk
	visit func(rel string, at location)
	// inside holds the folders being walked, so that a loop of links ends.
	inside []string
}

// walk visits each file, each link that is not followed and each empty folder
// that a recursive access reaches beneath top. It stops at the first denial.
func (t *tracker) walk(top location, how *shell.Walk, visit func(rel string, at location)) {
	w := walker{tracker: t, Walk: how, visit: visit}
	var ignores *ripgrep.Ignores
	if how.SkipIgnored {
		ignores = ripgrep.Above(top.Path)
	}
	before := t.denied()
	w.enter("", top, ignores)
	if d := &t.result.Decision; !before && t.denied() && d.Entity.Type == "file" {
		id, _ := t.paths.ID(top.Path)
		d.Reason = fmt.Sprintf("%s (the call reaches it beneath the folder %s)", d.Reason, id)
	}
}

func (w *walker) enter(rel string, dir location, ignores *ripgrep.Ignores) {
	if slices.Contains(w.inside, dir.Path) {
		return
	}
	entries, err := os.ReadDir(dir.Path)
	if err != nil {
		w.unknown(fmt.Sprintf("the folder %.200q cannot be listed", dir.Path))
		return
	}
	if len(entries) == 0 && rel != "" {
		w.visit(rel, dir)
	}
	if w.SkipIgnored {
		ignores = ignores.Enter(dir.Path, func(name string) bool {
			_, found := slices.BinarySearchFunc(entries, name, func(e os.DirEntry, name string) int { return strings.Compare(e.Name(), name) })
			return found
		})
	}
	w.inside = append(w.inside, dir.Path)
	defer func() { w.inside = w.inside[:len(w.inside)-1] }()
	for _, e := range entries {
		w.walked++
		if w.walked > maxWalked {
			w.refuse(fmt.Sprintf("the call reaches more than %d files; name a smaller folder", maxWalked))
		}
		if w.denied() {
			return
		}
		w.entry(path.Join(rel, e.Name()), dir, e, ignores)
	}
}

func (w *walker) entry(rel string, dir location, e os.DirEntry, ignores *ripgrep.Ignores) {
	at := location{Path: worldpath.Join(dir.Path, e.Name()), Mode: e.Type(), Exists: true}
	listed := at.Path
	if w.Follow && at.IsLink() {
		var ok bool
		if at, ok = w.locate(at.Path, true); !ok {
			return
		}
	}
	for _, name := range dir.Names {
		at.Names = append(at.Names, filepath.Join(name, e.Name()))
	}
	if (w.SkipGit && e.Name() == ".git") || (w.Keep != nil && !w.Keep(rel, at.IsDir())) {
		return
	}
	if w.Force == nil || !w.Force(rel, at.IsDir()) {
		match := ignores.Match
		if w.GitRules {
			match = ignores.MatchGit
		}
		switch match(listed, at.IsDir()) {
		case ripgrep.Skipped:
			return
		case ripgrep.Unmentioned:
			if w.SkipHidden && e.Name()[0] == '.' {
				return
			}
		}
	}
	if at.IsDir() {
		w.enter(rel, at, ignores)
	} else {
		w.visit(rel, at)
	}
}
