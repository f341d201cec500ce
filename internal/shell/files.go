package shell

import (
	"path"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

// pathIn places a word in a working folder.
func pathIn(dir string, w word) Path {
	if !isAbs(w.text) && (dir == "" || (w.open && w.text == "")) {
		return Path{Open: true}
	}
	return Path{Text: joinPath(dir, w.text), Open: w.open}
}

func (p Path) child(name string) Path {
	if p.Open {
		return p
	}
	return Path{Text: strings.TrimSuffix(p.Text, "/") + "/" + name}
}

// device reports whether a path is a stream that stands for no file.
func device(p Path) bool {
	name, ok := strings.CutPrefix(p.Text, "/dev/")
	return ok && !p.Open && (oneOf(name, "null", "zero", "full", "random", "urandom", "tty", "stdin", "stdout", "stderr") ||
		(strings.HasPrefix(name, "fd/") && digits(name[3:])))
}

// places returns a path, and where else it leads through the command's own links.
func (a *analyser) places(p Path, followLast bool) []Path {
	out := []Path{p}
	if p.Open {
		return out
	}
	// These lead elsewhere for the command than they do for us.
	if clean := path.Clean(p.Text); hasAnyPrefix(clean, "/proc/self/", "/proc/thread-self/", "/dev/fd/", "/dev/std") {
		a.unknown("a path passes through the command's own entry in /proc or /dev")
	}
	if len(a.disk.changes) > 0 {
		for _, resolved := range a.disk.resolve(p.Text, followLast)[1:] {
			out = append(out, Path{Text: resolved})
		}
	}
	return out
}

func (a *analyser) note(p Path, followLast bool, k kind, from string) {
	if !p.Open {
		for _, resolved := range a.disk.resolve(p.Text, followLast) {
			a.disk.record(resolved, k, from)
		}
	}
}

// file emits an access, and remembers what it changes.
func (a *analyser) file(f File) {
	if device(f.Path) && (f.Access == checker.Read || (f.Access == checker.Write && !f.NoFollow)) {
		if name := f.Path.Text; f.Access == checker.Write && hasAnyPrefix(name, "/dev/std", "/dev/fd/") {
			a.reopened = true
			a.oddDescriptor = a.oddDescriptor || name == "/dev/stdin" || name == "/dev/fd/0"
		}
		return
	}
	if f.IfExists && !f.Path.Open && len(a.disk.changes) > 0 && a.disk.written(f.Path.Text) {
		f.IfExists = false
	}
	for _, p := range a.places(f.Path, !f.NoFollow) {
		each := f
		each.Path = p
		a.emit(each)
	}
	if f.Walk != nil {
		a.eachMade(f.Path, !f.NoFollow, func(rel string, k kind) {
			if k == isLink && f.Walk.Follow {
				for _, p := range a.places(f.Path.child(rel), true)[1:] {
					a.emit(File{Access: f.Access, Path: p, Walk: f.Walk})
				}
			} else if f.Access == checker.Delete {
				a.emit(File{Access: f.Access, Path: f.Path.child(rel), NoFollow: true})
			}
		})
	}
	switch {
	case f.Access == checker.Delete:
		a.note(f.Path, false, isAbsent, "")
	case f.Access == checker.Write && f.Folder:
		a.note(f.Path, true, isFolder, "")
	case f.Access == checker.Write && f.Walk == nil && !f.IfExists:
		a.note(f.Path, !f.NoFollow, isFile, "")
	}
}

func (a *analyser) read(p Path)  { a.file(File{Access: checker.Read, Path: p}) }
func (a *analyser) write(p Path) { a.file(File{Access: checker.Write, Path: p}) }

// eachMade visits what the command has made beneath a path, which a walk of
// today's disk would miss.
func (a *analyser) eachMade(p Path, followLast bool, visit func(rel string, k kind)) {
	if p.Open || len(a.disk.changes) == 0 {
		return
	}
	var found []entry
	for _, resolved := range a.disk.resolve(p.Text, followLast) {
		a.disk.madeBeneath(resolved, "", func(rel string, k kind) { found = append(found, entry{name: rel[1:], kind: k}) })
	}
	for _, e := range found {
		visit(e.name, e.kind)
	}
}

func (a *analyser) copy(c Copy) {
	if (device(c.From) && !c.Move) || (device(c.To) && !c.Move) {
		a.file(File{Access: checker.Read, Path: c.From, Walk: c.Walk})
		a.write(c.To)
		return
	}
	for _, from := range a.places(c.From, !c.NoFollow) {
		for _, to := range a.places(c.To, !c.Move) {
			each := c
			each.From, each.To = from, to
			a.emit(each)
		}
	}
	if c.Walk != nil {
		a.eachMade(c.From, !c.NoFollow, func(rel string, k kind) {
			if k == isLink && c.Walk.Follow {
				a.unknown("it copies through a link that it has just made")
			}
			for _, to := range a.places(c.To.child(rel), true) {
				a.emit(File{Access: checker.Write, Path: to})
			}
		})
		// A copy into a folder also writes through the links made there.
		a.eachMade(c.To, true, func(_ string, k kind) {
			if k == isLink && !c.Move {
				a.unknown("it copies onto a link that it has just made")
			}
		})
	}
	if c.From.Open {
		return
	}
	var made []change
	for _, resolved := range a.disk.resolve(c.From.Text, !c.NoFollow) {
		made = append(made, a.disk.copies(resolved)...)
	}
	if len(made) == 0 {
		made = []change{{kind: isFile}}
	}
	for _, m := range made {
		a.note(c.To, m.kind != isLink, m.kind, m.from)
	}
	if c.Move {
		a.note(c.From, false, isAbsent, "")
	}
}

// link emits a link at p. For a symbolic one, text is what it holds.
func (a *analyser) link(p, target Path, text string, hard bool) {
	for _, at := range a.places(p, false) {
		for _, to := range a.places(target, true) {
			a.emit(Link{Path: at, Target: to, Hard: hard})
		}
	}
	if target.Open {
		a.unknown("it makes a link to a path that is not known until it runs")
		return
	}
	a.note(p, false, isLink, text)
}
