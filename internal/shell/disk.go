package shell

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// maxLinks is how many links one path may pass through, as in Linux.
const maxLinks = 40

// copyCost is how many folder entries could be looked at in the time that one is copied.
const copyCost = 16

type kind uint8

const (
	isAbsent kind = iota
	isFile
	isFolder
	isLink
)

// change is something that the command may have done to a path.
type change struct {
	at   int // the disk's clock
	kind kind
	// from is a link's text, or the folder of which this one is a copy.
	from string
}

// disk is the file system today, together with what the command may have
// changed so far. A change never hides what it replaces, since it may not happen.
type disk struct {
	// base is put before each path. Tests set it, to stand in for the whole disk.
	base string
	// root is a folder whose path has no link in it, or "".
	root string
	// missing, if set, names the files that the command does not find.
	missing func(path string) bool

	changes map[string][]change
	// beneath lists, for each folder, the names at or under which there is a change.
	beneath map[string][]string
	// noted holds the time of the first change at or under each path.
	noted map[string]int
	// unopened holds the copies of folders whose entries are not yet among the changes.
	unopened map[string][]change
	clock    int
	// hidden is a span of the clock whose changes are left out, so that code
	// that is followed twice does not meet its own.
	hidden [2]int
	// horizon, if set, leaves out the changes from that time on.
	horizon int

	// disturbed says that a folder may have gone, and unsettled that code which
	// is not yet followed may run first.
	disturbed bool
	unsettled int
	entries   int
}

type entry struct {
	name    string
	kind    kind
	changed bool
}

func isAbs(p string) bool { return strings.HasPrefix(p, "/") || filepath.IsAbs(p) }

func joinPath(dir, p string) string {
	if isAbs(p) {
		return p
	}
	return strings.TrimSuffix(dir, "/") + "/" + p
}

func kindOf(mode fs.FileMode) kind {
	switch {
	case mode.IsDir():
		return isFolder
	case mode&fs.ModeSymlink != 0:
		return isLink
	}
	return isFile
}

// today says what is at a path now, not following a link in the last place.
func (d *disk) today(p string) kind {
	info, err := os.Lstat(d.base + p)
	if err != nil {
		return isAbsent
	}
	return kindOf(info.Mode())
}

func (d *disk) before(at int) bool { return at > 0 && (d.horizon == 0 || at < d.horizon) }

func (d *disk) changesAt(resolved string) []change {
	d.entries += len(d.changes[resolved]) / 4
	return slices.DeleteFunc(slices.Clone(d.changes[resolved]), func(c change) bool {
		return (c.at > d.hidden[0] && c.at <= d.hidden[1]) || !d.before(c.at)
	})
}

// record notes a change at a resolved path.
func (d *disk) record(resolved string, k kind, from string) {
	d.disturbed = d.disturbed || k == isAbsent || k == isLink
	// Running out of budget is reported at the end. Until then, each copy could double the changes.
	if d.entries > maxEntries || ((k != isFolder || from == "") && slices.ContainsFunc(d.changes[resolved], func(c change) bool { return c.kind == k && c.from == from })) {
		return
	}
	d.clock++
	d.put(resolved, change{at: d.clock, kind: k, from: from})
}

func (d *disk) put(resolved string, c change) {
	if d.changes == nil {
		d.changes, d.unopened = map[string][]change{}, map[string][]change{}
		d.beneath, d.noted = map[string][]string{}, map[string]int{}
	}
	d.entries += len(d.changes[resolved])
	d.changes[resolved] = append(d.changes[resolved], c)
	if c.kind == isFolder && c.from != "" {
		d.unopened[resolved] = append(d.unopened[resolved], c)
	}
	d.entries += len(resolved) / 16
	for p := resolved; d.noted[p] == 0 && path.Dir(p) != p; p = path.Dir(p) {
		d.noted[p] = c.at
		d.beneath[path.Dir(p)] = append(d.beneath[path.Dir(p)], path.Base(p))
	}
}

// copies returns the changes that a copy of a resolved path would make.
func (d *disk) copies(resolved string) []change {
	var out []change
	if k := d.today(resolved); k != isAbsent {
		target, _ := os.Readlink(d.base + resolved) // empty unless it is a link
		out = append(out, change{kind: k, from: filepath.ToSlash(target)})
	}
	out = append(out, d.changesAt(resolved)...)
	if len(out) == 0 && d.before(d.noted[resolved]) {
		out = append(out, change{kind: isFolder})
	}
	for i := range out {
		out[i].at = 0
		if out[i].kind == isFolder {
			out[i].from = resolved
		}
	}
	return slices.Compact(slices.DeleteFunc(out, func(c change) bool { return c.kind == isAbsent }))
}

// open turns the entries of a copied folder into changes, one level at a time.
func (d *disk) open(resolved string) {
	pending := d.unopened[resolved]
	delete(d.unopened, resolved)
	defer func(horizon int) { d.horizon = horizon }(d.horizon)
	for _, folder := range pending {
		if d.entries > maxEntries {
			return
		}
		d.horizon = folder.at
		entries, _ := d.list(folder.from) // running out of budget is reported at the end
		for _, e := range entries {
			d.entries += copyCost
			source := path.Join(folder.from, e.name)
			for _, c := range d.copies(source) {
				c.at = folder.at
				if to := path.Join(resolved, e.name); !slices.Contains(d.changes[to], c) {
					d.put(to, c)
				}
			}
		}
	}
}

// resolve returns each place that an absolute path may lead to, link by link.
// The first is where it leads today; the others pass through links that the
// command makes.
func (d *disk) resolve(p string, followLast bool) []string {
	var out []string
	links := 0
	var walk func(resolved string, rest []string)
	walk = func(resolved string, rest []string) {
		if len(rest) == 0 {
			out = append(out, resolved)
			return
		}
		d.open(resolved)
		next := path.Join(resolved, rest[0])
		if rest[0] == "" || rest[0] == "." || rest[0] == ".." || (len(rest) == 1 && !followLast) {
			walk(next, rest[1:])
			return
		}
		through := func(target string) {
			links++
			if links > maxLinks {
				d.entries = maxEntries + 1
				out = append(out, next)
				return
			}
			start, names := splitPath(joinPath(resolved, target))
			walk(start, append(names, rest[1:]...))
		}
		if strings.HasPrefix(d.root, next) && (len(next) == len(d.root) || d.root[len(next)] == '/') {
			walk(next, rest[1:])
		} else if target, err := os.Readlink(d.base + next); err == nil {
			through(filepath.ToSlash(target))
		} else {
			walk(next, rest[1:])
		}
		for _, c := range d.changesAt(next) {
			if c.kind == isLink {
				through(c.from)
			}
		}
	}
	start, names := splitPath(p)
	d.entries += len(names) / 16
	if len(names) > maxPattern || d.entries > maxEntries {
		d.entries = maxEntries + 1
		return []string{path.Clean(p)}
	}
	walk(start, names)
	return out
}

func splitPath(p string) (root string, names []string) {
	volume := filepath.VolumeName(p)
	return volume + "/", strings.Split(p[len(volume):], "/")
}

// kinds returns all that a path may be, following links.
func (d *disk) kinds(p string) []kind {
	var out []kind
	for _, resolved := range d.resolve(p, true) {
		out = append(out, d.today(resolved))
		for _, c := range d.changesAt(resolved) {
			out = append(out, c.kind)
		}
		if len(d.beneath[resolved]) > 0 {
			out = append(out, isFolder)
		}
	}
	return out
}

func (d *disk) exists(p string) bool {
	return d.today(p) != isAbsent || (len(d.changes) > 0 && slices.ContainsFunc(d.kinds(p), func(k kind) bool { return k != isAbsent }))
}

// written reports whether the command may have changed the file.
func (d *disk) written(p string) bool {
	return len(d.changes) > 0 && slices.ContainsFunc(d.resolve(p, true), func(resolved string) bool { return len(d.changesAt(resolved)) > 0 })
}

// list returns a folder's entries, or false when the budget has run out.
func (d *disk) list(dir string) ([]entry, bool) { return d.listWhere(dir, nil) }

// listWhere is list, but may leave out the names that are not wanted.
func (d *disk) listWhere(dir string, wanted func(name string) bool) ([]entry, bool) {
	d.entries++
	if d.entries > maxEntries {
		return nil, false
	}
	places := []string{dir}
	if len(d.changes) > 0 {
		places = d.resolve(dir, true)
	}
	var out []entry
	for i, resolved := range places {
		d.open(resolved)
		found, _ := os.ReadDir(d.base + resolved) // the command cannot list it either
		for _, e := range found {
			if wanted != nil && !wanted(e.Name()) {
				d.entries++
				continue
			}
			if d.missing != nil && !e.IsDir() && d.missing(joinPath(resolved, e.Name())) {
				continue
			}
			changed := i > 0 || (len(d.changes) > 0 && d.removed(path.Join(resolved, e.Name())))
			out = append(out, entry{name: e.Name(), kind: kindOf(e.Type()), changed: changed})
		}
		for _, name := range d.beneath[resolved] {
			d.entries++
			if d.entries > maxEntries {
				return nil, false
			}
			p := path.Join(resolved, name)
			for _, c := range d.copies(p) {
				if c.kind != d.today(p) {
					out = append(out, entry{name: name, kind: c.kind, changed: true})
				}
			}
		}
	}
	d.entries += len(out)
	return out, d.entries <= maxEntries
}

// removed reports whether a resolved path, or a folder above it, may have gone.
func (d *disk) removed(resolved string) bool {
	for p := resolved; path.Dir(p) != p; p = path.Dir(p) {
		if slices.ContainsFunc(d.changesAt(p), func(c change) bool { return c.kind == isAbsent }) {
			return true
		}
	}
	return false
}

// madeBeneath visits the files and links that the command made under a resolved folder.
func (d *disk) madeBeneath(resolved, rel string, visit func(rel string, k kind)) {
	d.open(resolved)
	for _, name := range d.beneath[resolved] {
		d.entries += 1 + len(rel)/16
		if d.entries > maxEntries {
			return
		}
		for _, c := range d.changesAt(path.Join(resolved, name)) {
			if c.kind == isFile || c.kind == isLink {
				visit(rel+"/"+name, c.kind)
			}
		}
		d.madeBeneath(path.Join(resolved, name), rel+"/"+name, visit)
	}
}
