package toolcall

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// locate resolves a path. It returns false if there is nothing more to judge:
// the path is the null device or the sandbox's own, or it has been refused.
func (t *tracker) locate(path string, followLast bool) (location, bool) {
	if t.confined && t.isSystemPath(path) {
		return location{}, false
	}
	at, err := t.paths.Resolve(path, followLast)
	if err != nil {
		t.refuse(fmt.Sprintf("cannot follow the path %.200q: %v", path, err))
	}
	return at, err == nil && at.Path != "/dev/null"
}

// unknownFile judges an access to a file whose name is not known.
func (t *tracker) unknownFile(access checker.Access) {
	t.unknown(fmt.Sprintf("it may %s a file whose name is not known before it runs", access))
	if !t.confined {
		t.add(checker.Request{Access: access, Type: "file", Open: true}, counted)
	}
}

// file judges one effect on a file or a folder.
func (t *tracker) file(e shell.File) {
	if e.Path.Open {
		if !e.Purpose || !e.Folder {
			t.unknownFile(e.Access)
		}
		if e.Purpose && (t.confined || e.Folder) {
			t.declareBeneath(e.Path.Text)
		}
		return
	}
	if e.IfExists {
		if at, err := t.paths.Resolve(e.Path.Text, false); err == nil && !at.Exists {
			return
		}
	}
	at, ok := t.locate(e.Path.Text, !e.NoFollow)
	switch {
	case !ok:
	case at.IsDir() && t.confined && (e.Access == checker.Read || (e.Walk != nil && e.Walk.Keep != nil && e.Access == checker.Write)):
		// A search finds only what the sandbox shows it, and a formatter may leave each file as it is.
		t.folder(e.Access, at)
	case at.IsDir() && e.Walk != nil:
		t.folderContents(e, at)
	case at.IsDir(), e.Folder && !at.Exists:
		t.folder(e.Access, at)
	case e.Walk != nil && !at.Exists && e.Access != checker.Write:
		// Either a file or a folder may come to be here.
		t.folder(e.Access, at)
	default:
		t.fileAt(e.Access, at, counted)
	}
}

func (t *tracker) folderContents(e shell.File, top location) {
	if _, ok := t.paths.ID(top.Path); !ok {
		t.outside(e.Access, top.Path)
		return
	}
	if e.Walk.Search && e.Access == checker.Read {
		// A folder that is hidden as a whole is not met in passing.
		t.folder(checker.Read, top)
		if t.denied() {
			return
		}
		t.inPassing = true
		defer func() { t.inPassing = false }()
	}
	reached := false
	t.walk(top, e.Walk, func(_ string, at location) {
		switch {
		// An access that picks its files by name leaves empty folders alone.
		case at.IsDir() && (e.Access == checker.Read || e.Walk.Keep != nil), at.IsLink() && e.Access == checker.Read:
			return
		case at.IsDir():
			t.folder(e.Access, at)
		// A folder cannot be removed while it holds a file, seen or not.
		case t.confined && (e.Access != checker.Delete || e.Walk.Keep != nil) && t.hiddenAt(at.Path):
			return
		default:
			t.fileAt(e.Access, at, counted)
		}
		reached = true
	})
	if !reached {
		t.folder(e.Access, top)
	}
}

// fileAt judges an access to one file, under each name by which it was reached.
func (t *tracker) fileAt(access checker.Access, at location, w counting) {
	id, ok := t.paths.ID(at.Path)
	if !ok {
		t.outside(access, at.Path)
		return
	}
	t.found.id, t.found.at = id, at
	if t.addFile(access, id, w) && access == checker.Write && !t.verdictOnly {
		t.written = append(t.written, at.Path)
	}
	for _, name := range at.Names {
		if id, ok := t.paths.ID(name); ok {
			t.addFile(access, id, incidental)
		}
	}
	if access != checker.Read {
		t.guardLinkTargets(access, at)
	} else {
		t.guardLogins(id, at)
		t.guardOtherNames(id, at)
	}
}

// addFile judges an id once for each call, and says whether it was new.
func (t *tracker) addFile(access checker.Access, id string, w counting) bool {
	key := fileKey{access, w, id}
	if t.seen[key] {
		return false
	}
	if !t.verdictOnly {
		if t.seen == nil {
			t.seen = map[fileKey]bool{}
		}
		t.seen[key] = true
	}
	t.add(checker.Request{Access: access, Type: "file", ID: id, IgnoreCase: t.ignoreCase}, w)
	t.judgeOriginal(access, id)
	return true
}

func (t *tracker) outside(access checker.Access, path string) {
	if t.confined && isProvided(access, path) {
		return
	}
	t.record(checker.Request{Context: t.contexts[0], Access: access, Type: "file", ID: path}, checker.Decision{
		Cause: checker.Absent, Entity: checker.Ref{Type: "file", ID: path},
		Reason: fmt.Sprintf("%.200q lies outside the world", path),
	}, incidental)
}

// folder judges listing, making or removing a folder itself. A folder is no
// entity, so it is as open as the most open file that it could hold.
func (t *tracker) folder(access checker.Access, at location) {
	if _, ok := t.paths.ID(at.Path); !ok {
		t.outside(access, at.Path)
		return
	}
	var ids []string
	for _, path := range append([]string{at.Path}, at.Names...) {
		if id, ok := t.paths.ID(path); ok {
			ids = append(ids, id)
			if original, ok := t.originalID(id, true); ok {
				ids = append(ids, original)
			}
		}
	}
	for _, id := range ids {
		for _, ctx := range t.contexts {
			r := checker.Request{Context: ctx, Access: access, Type: "file", ID: id, IgnoreCase: t.ignoreCase}
			if t.verdictOnly && t.allowsAnybodysFolder(r) {
				t.keepLowest(allowedFolder(id))
				continue
			}
			t.recallOwner(&r)
			r.Own = t.Ownership(&r)
			t.record(r, t.folderDecision(r), incidental)
		}
	}
	if access != checker.Read {
		t.guardLinkTargets(access, at)
	}
}

// allowsAnybodysFolder is a quick way to learn that [tracker.folderDecision] allows, with no look at the disk.
func (t *tracker) allowsAnybodysFolder(r checker.Request) bool {
	plain := r
	plain.ID = strings.TrimSuffix(r.ID, "/") + "/file"
	// Where case is ignored, the folder's name has further spellings.
	return !t.ignoreCase && t.table.Check(&plain).Verdict == checker.Allow && t.table.Check(&r).Verdict == checker.Allow
}

func allowedFolder(id string) checker.Decision {
	return checker.Decision{Verdict: checker.Allow, Cause: checker.Initial, Entity: checker.Ref{Type: "file", ID: id},
		Reason: "the folder can hold files that allow this"}
}

func (t *tracker) folderDecision(r checker.Request) checker.Decision {
	inside := r
	inside.ID, inside.Open = strings.TrimSuffix(r.ID, "/")+"/", true
	inside.Own = t.ownershipInside(r)
	if r.ID != "/" && r.Access != checker.Read {
		if own := t.check(&r); own.Cause == checker.Guard {
			return own
		}
	}
	// One file that is allowed settles it, and is far quicker to judge than all.
	plain := inside
	plain.ID, plain.Open = inside.ID+"file", false
	best := t.table.Check(&plain).Verdict
	if best != checker.Allow {
		_, best = t.table.Bounds(&inside)
	}
	if best == checker.Allow {
		return allowedFolder(r.ID)
	}
	// A file in the folder stands in for all, so that the answer names a rule.
	inside.ID, inside.Open = inside.ID+"file", false
	d := t.check(&inside)
	if d.Verdict != best {
		d = checker.Decision{Verdict: best, Cause: checker.Initial, Reason: "no file in the folder allows this outright"}
	}
	if d.Entity.Type == "file" || d.Entity.Type == "" {
		d.Entity = checker.Ref{Type: "file", ID: r.ID}
	}
	if path, ok := t.Path(r.ID); ok && r.ID != "/" && d.Verdict < checker.Allow {
		// What does not exist yet may as well be a file.
		if at, err := t.paths.Resolve(path, true); err == nil && !at.Exists && r.Access != checker.Write {
			if own := t.check(&r); own.Verdict > d.Verdict {
				return own
			}
		}
	}
	return d
}

// copy judges a copy or a move: the files taken, and the ids that they get.
func (t *tracker) copy(e shell.Copy) {
	if e.From.Open || e.To.Open {
		t.file(shell.File{Access: checker.Read, Path: e.From, NoFollow: e.NoFollow, Walk: e.Walk})
		if e.Move {
			t.file(shell.File{Access: checker.Delete, Path: e.From, NoFollow: true, Walk: e.Walk})
		}
		t.file(shell.File{Access: checker.Write, Path: e.To})
		return
	}
	from, ok := t.locate(e.From.Text, !e.NoFollow)
	if !ok {
		t.file(shell.File{Access: checker.Write, Path: e.To})
		return
	}
	top, err := t.paths.Resolve(e.To.Text, true)
	isFresh := err == nil && !top.Exists && len(top.Names) == 0
	copyOne := func(rel string, source location) {
		// Beneath a name that is free there is no link to follow.
		target, ok := location{Path: top.Path + rel}, true
		if !isFresh || rel == "" {
			target, ok = t.locate(e.To.Text+rel, true)
		}
		t.fresh = isFresh
		defer func() { t.fresh = false }()
		if source.IsDir() {
			if e.Move {
				t.moving(func() { t.folder(checker.Delete, source) })
			}
			if ok {
				t.folder(checker.Write, target)
			}
			return
		}
		// A move counts as a delete and a write, and its read only passes on taints.
		reading := counted
		if e.Move {
			reading = incidental
		}
		t.fileAt(checker.Read, source, reading)
		if e.Move {
			t.moving(func() { t.fileAt(checker.Delete, source, counted) })
		}
		if !ok {
			return
		}
		t.fileAt(checker.Write, target, counted)
		// What is not there yet may be a link or a folder by the time it is copied.
		mayBeAnything := !source.Exists && e.Walk != nil && rel == ""
		if source.IsLink() || mayBeAnything {
			t.guardFolderName(checker.Write, target)
		}
	}
	// What the call itself has written beneath the source goes along.
	var earlier []string
	if e.Walk != nil && (from.IsDir() || !from.Exists) {
		earlier = t.writtenBeneath(from.Path)
	}
	if from.IsDir() && e.Walk != nil {
		t.walk(from, e.Walk, func(rel string, at location) {
			leftBehind := t.confined && !e.Move && !at.IsDir() && t.hiddenAt(at.Path)
			if !leftBehind {
				copyOne(separator+filepath.FromSlash(rel), at)
			}
		})
	}
	for _, rel := range earlier {
		copyOne(rel, location{Path: from.Path + rel})
		from.Exists, from.Mode = true, fs.ModeDir
	}
	copyOne("", from)
}

// maxCopiedAgain is how many of the files that a call writes are followed through
// its later copies. Copying a folder into itself doubles them each time.
const maxCopiedAgain = 5_000

// writtenBeneath returns what the call has written in a folder, by the paths from there.
func (t *tracker) writtenBeneath(dir string) (rels []string) {
	for _, path := range t.written {
		if rel, ok := worldpath.Beneath(dir, path); ok && rel != "" {
			rels = append(rels, rel)
		}
	}
	t.copiedAgain += len(rels)
	if t.copiedAgain > maxCopiedAgain && len(rels) > 0 {
		t.unknown("it copies too much of what it has just written; split it up")
		return nil
	}
	return rels
}

// link judges making a link.
func (t *tracker) link(e shell.Link) {
	if e.Hard {
		t.file(shell.File{Access: checker.Read, Path: e.Target})
		t.file(shell.File{Access: checker.Write, Path: e.Target})
	}
	if e.Path.Open {
		t.unknownFile(checker.Write)
	} else if at, ok := t.locate(e.Path.Text, false); ok {
		t.fileAt(checker.Write, at, counted)
		t.guardFolderName(checker.Write, at)
	}
}
