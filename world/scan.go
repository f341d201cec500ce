package world

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/base/walk"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/gitignore"
)

const ignoreName = ".gitignore"

// scanner walks the tree beneath one folder, reading .gitignore files as it goes.
type scanner struct {
	l      *loader
	folder string
	// reach holds the scopes for whose sake a folder is entered.
	reach []Scope
	// ignoring says that something leaves out what git ignores.
	ignoring bool
	// up is the folder's path from the highest one whose .gitignore applies.
	up string

	mu        sync.Mutex
	seen      int
	diags     diag.List
	ignores   []*gitignore.File
	inputs    map[string][32]byte
	roleFiles []string
	// closed holds the ids of the folders that could not be listed.
	closed []string
}

// position is what a folder inherits from those above it.
type position struct {
	ignores gitignore.Stack
	ignored bool
}

// scan finds the .gitignore files and those that declare roles. It returns the
// listing of the tree, which is put off if the world does not depend on it.
func (l *loader) scan(top *document) func() *walk.Dir {
	s := l.newScanner(l.root, reach(top, map[*document]bool{}))
	var inside []*discovery
	enumerates := false
	for _, d := range l.documents {
		for _, found := range d.discoveries {
			s.ignoring = s.ignoring || found.Ignorable
			if found.local == nil {
				enumerates = true
			} else if _, ok := below(l.root, found.folder); ok {
				inside = append(inside, found)
				s.reach = append(s.reach, Scope{IDs: found.IDs, Ignorable: found.Ignorable})
			} else {
				l.scanOutside(found)
			}
		}
	}
	// Even if nothing is left out for being ignored, a rule may say `:ignored`.
	s.ignoring = s.ignoring || l.hasFilesInRoot()
	l.readsIgnores = s.ignoring
	later := l.newScanner(l.root, s.reach)
	later.ignoring = s.ignoring
	tree := sync.OnceValue(later.walk)
	entersIgnored := slices.ContainsFunc(s.reach, func(scope Scope) bool { return !scope.Ignorable })
	switch {
	case !s.ignoring && inside == nil:
	case l.opts.NoWalk:
		s.take(l.opts.TreeFiles)
	case entersIgnored && inside == nil:
		// No .gitignore counts in an ignored folder, and those may be the greater part of the tree.
		s.reach = slices.Clone(s.reach)
		for i := range s.reach {
			s.reach[i].Ignorable = true
		}
		s.walk()
	default:
		dir := s.walk()
		tree = func() *walk.Dir { return dir }
	}
	for _, found := range inside {
		found.candidates = s.roleFiles
	}
	// A folder that cannot be listed could hold any .gitignore.
	for _, id := range sortedSet(s.closed) {
		name := path.Join(".", id) + "/"
		s.ignores = append(s.ignores, l.ignoreParser.Parse(s.up+id, &diag.Source{Name: name, Text: "*"}, &l.diags))
		l.treeFiles = append(l.treeFiles, name)
	}
	l.ignore(s.ignores, s.up)
	if s.ignoring {
		l.ignoreToolFolders()
	}
	s.report()
	if !enumerates {
		return nil
	}
	return tree
}

// hasFilesInRoot says whether any document holds files that git could ignore.
func (l *loader) hasFilesInRoot() bool {
	for _, d := range l.documents {
		scoped := slices.ContainsFunc(d.scopes, func(s *statedScope) bool { return s.Type == "file" && !s.mounted })
		if scoped || slices.ContainsFunc(d.entities, func(e *listing) bool { return e.Type == "file" }) {
			return true
		}
	}
	return false
}

// ignore takes on some .gitignore files. The root lies at up among their paths.
func (l *loader) ignore(files []*gitignore.File, up string) {
	for _, line := range gitignore.Lines(files, &l.diags) {
		l.ignoreLine(line, up)
	}
	for _, f := range files {
		if folder, lines := f.Text(); lines != nil {
			l.gitignores = append(l.gitignores, snapshot.Ignore{Folder: folder, Root: up, Lines: lines})
		}
	}
	slices.SortStableFunc(l.gitignores, func(a, b snapshot.Ignore) int { return strings.Compare(a.Folder, b.Folder) })
}

func (l *loader) ignoreLine(line gitignore.Line, up string) {
	ignore := Ignore{IDs: line.Paths.After(up), Span: line.Span}
	if line.Beneath != nil {
		ignore.Beneath = line.Beneath.After(up)
	}
	if ignore.IDs.Viable("/") {
		l.ignored = append(l.ignored, ignore)
	}
}

// scanOutside serves an included world that finds its roles beyond the
// outermost root.
func (l *loader) scanOutside(found *discovery) {
	s := l.newScanner(found.folder, []Scope{{IDs: found.local, Ignorable: found.Ignorable}})
	s.ignoring = found.Ignorable
	if l.opts.NoWalk {
		s.take(l.opts.TreeFiles)
	} else {
		s.walk()
	}
	ignored := gitignore.Lines(s.ignores, &l.diags)
	found.candidates = slices.DeleteFunc(s.roleFiles, func(file string) bool {
		id, _ := below(found.folder, file)
		return slices.ContainsFunc(ignored, func(line gitignore.Line) bool { return line.Paths.Matches(s.up + id) })
	})
	s.report()
}

// reach returns scopes that together hold every file that a document can hold
// by way of a discovery.
func reach(d *document, seen map[*document]bool) []Scope {
	if seen[d] {
		return nil
	}
	seen[d] = true
	var scopes []Scope
	for _, s := range d.scopes {
		if s.Type == "file" && !s.mounted && (s.Enumerated || d.includes != nil) {
			scopes = append(scopes, s.Scope)
		}
	}
	for _, e := range d.entities {
		if e.Type == "file" && d.includes != nil {
			scopes = append(scopes, Scope{IDs: automata.Literal(e.ID), Ignorable: true})
		}
	}
	if !d.narrows["file"] {
		for _, included := range d.includes {
			scopes = append(scopes, reach(included, seen)...)
		}
	}
	return scopes
}

func (l *loader) newScanner(folder string, reach []Scope) *scanner {
	return &scanner{l: l, folder: folder, reach: reach, inputs: map[string][32]byte{}}
}

// report hands what was read to the loader.
func (s *scanner) report() {
	s.l.diags = append(s.l.diags, s.diags...)
	for name, sum := range s.inputs {
		s.l.inputs[name], s.l.treeFiles = sum, append(s.l.treeFiles, name)
	}
}

// above reads the .gitignore files of the folders above, up to the top of the
// git repository or of the included worlds.
func (s *scanner) above() position {
	var at position
	if !s.ignoring {
		return at
	}
	highest := s.folder
	for _, d := range s.l.documents {
		if _, ok := below(d.root, highest); ok {
			highest = d.root
		}
	}
	top := highest
	for folder := highest; ; folder = filepath.Dir(folder) {
		if _, err := os.Lstat(filepath.Join(folder, ".git")); err == nil {
			top = folder
			break
		}
		if folder == filepath.Dir(folder) {
			break
		}
	}
	s.up, _ = below(top, s.folder)
	spared, _ := below(top, highest)
	dir := ""
	for _, name := range strings.Split(s.up, "/")[1:] {
		at.ignores = s.read(at.ignores, join(top, "."+dir), dir)
		// A world inside an ignored folder still has its files, but not if it
		// includes a world that lacks them.
		if at.ignores.Ignores(dir, name, true) {
			if len(dir) < len(spared) {
				at.ignores.Spare(dir, name)
			} else {
				at.ignored = true
			}
		}
		dir += "/" + name
	}
	return at
}

// read adds a folder's .gitignore, if it has one, to a stack.
func (s *scanner) read(stack gitignore.Stack, folder, dir string) gitignore.Stack {
	file := filepath.Join(folder, ignoreName)
	// Git, too, passes over a link.
	if info, err := os.Lstat(s.l.disk(file)); err != nil || !info.Mode().IsRegular() {
		return stack
	}
	var diags diag.List
	var parsed *gitignore.File
	source, sum, err := textfile.Read(s.l.disk(file), s.l.name(file), maxFileSize)
	if err == nil {
		parsed = s.l.ignoreParser.Parse(dir, source, &diags)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		s.diags.Errorf(diag.Span{}, "cannot read %s: %v", s.l.name(file), diag.WithoutPath(err)).Helpf("it decides which files exist, so make it readable or remove it")
		return stack
	}
	s.diags, s.ignores, s.inputs[source.Name] = append(s.diags, diags...), append(s.ignores, parsed), sum
	return append(slices.Clip(stack), parsed)
}

// take stands in for walk, with files that the caller names.
func (s *scanner) take(names []string) {
	top := s.above()
	// The folders whose .gitignore is named, by id.
	named := map[string]bool{}
	for _, name := range sortedSet(append(slices.Clone(names), s.l.name(filepath.Join(s.folder, ignoreName)))) {
		file := join(s.l.root, name)
		id, inside := below(s.folder, file)
		switch base := filepath.Base(file); {
		case !inside:
		case strings.HasSuffix(name, "/"):
			s.closed = append(s.closed, id)
		case base == ignoreName && s.ignoring:
			named[strings.TrimSuffix(id, "/"+base)] = true
		case IsRoleFile(base):
			if _, err := os.Lstat(s.l.disk(file)); err == nil {
				s.roleFiles = append(s.roleFiles, file)
			}
		}
	}
	s.readNamed(named, top)
}

// readNamed reads the .gitignore files of some folders, but like a walk none in an
// ignored folder. An agent may write those, so they must not reach the table.
func (s *scanner) readNamed(named map[string]bool, top position) {
	positions := map[string]position{}
	var enter func(id string) position
	enter = func(id string) position {
		at, known := positions[id]
		if known {
			return at
		}
		at = top
		if slash := strings.LastIndexByte(id, '/'); slash >= 0 {
			parent, name := id[:slash], id[slash+1:]
			at = enter(parent)
			at.ignored = at.ignored || isToolFolder(parent, name) || at.ignores.Ignores(s.up+parent, name, true)
		}
		if named[id] && !at.ignored {
			at.ignores = s.read(at.ignores, join(s.folder, "."+id), s.up+id)
		}
		positions[id] = at
		return at
	}
	for _, id := range slices.Sorted(maps.Keys(named)) {
		enter(id)
	}
}

func (s *scanner) walk() *walk.Dir {
	dir := walk.Tree(s.l.disk(s.folder), s.above(), s.visit)
	if s.l.opts.Progress != nil {
		s.l.opts.Progress(s.seen, true)
	}
	return dir
}

func (s *scanner) visit(id string, dir *walk.Dir, at position, enter func(*walk.Entry, position)) {
	if s.ignoring && !at.ignored && slices.ContainsFunc(dir.Entries, func(e walk.Entry) bool { return e.Name == ignoreName }) {
		at.ignores = s.read(at.ignores, join(s.folder, "."+id), s.up+id)
	}
	var roleFiles []string
	fromTop := s.up + id
	for i := range dir.Entries {
		e := &dir.Entries[i]
		e.Ignored = at.ignored || at.ignores.Ignores(fromTop, e.Name, e.Kind == walk.Folder)
		if e.Kind == walk.Folder {
			e.Ignored = e.Ignored || (s.ignoring && isToolFolder(id, e.Name))
			if s.wants(id+"/"+e.Name+"/", e.Ignored) {
				enter(e, position{at.ignores, e.Ignored})
			}
		} else if IsRoleFile(e.Name) {
			roleFiles = append(roleFiles, join(s.folder, "."+id+"/"+e.Name))
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roleFiles = append(s.roleFiles, roleFiles...)
	if dir.Err != nil && !errors.Is(dir.Err, fs.ErrNotExist) {
		s.closed = append(s.closed, id)
		unreadable(&s.diags, id, dir.Err)
	}
	s.seen += len(dir.Entries)
	if s.l.opts.Progress != nil {
		s.l.opts.Progress(s.seen, false)
	}
}

func (s *scanner) wants(prefix string, ignored bool) bool {
	for i := range s.reach {
		if scope := &s.reach[i]; (!ignored || !scope.Ignorable) && scope.IDs.Viable(prefix) {
			return true
		}
	}
	return false
}

func unreadable(diags *diag.List, id string, err error) {
	diags.Warnf("unreadable-folder", diag.Span{}, "cannot list the folder %q (%v), so its files are left out", id+"/", diag.WithoutPath(err)).
		Helpf("make it readable, or exclude it")
}
