package world

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/gitignore"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// The limits on a world. Past each, loading fails with a message that names it.
const (
	// maxFileSize bounds a world file, a .gitignore, an RBAC.md, a SOUL.md and a
	// SKILL.md, in bytes.
	maxFileSize = 8 << 20
	// maxNodes bounds the YAML values of one file, with its aliases expanded.
	maxNodes = 1_000_000
	// maxNesting bounds the depth of YAML values, and of vars that use vars.
	maxNesting = 64
	// maxString bounds one string, with its vars expanded, in bytes.
	maxString       = 64 << 10
	maxIncludeDepth = 32
	maxWorldFiles   = 256
	maxViews        = 32
	maxScopes       = 4096
)

// Options change how a world is loaded. The zero value suits most callers.
type Options struct {
	// Vars override the `vars` of the outermost file.
	Vars map[string]string
	// NoWalk loads the world without a walk of the tree. TreeFiles then stands
	// for what the walk would find: the .gitignore, RBAC.md, SOUL.md and SKILL.md
	// files, relative to the root with forward slashes, and any folder that
	// cannot be listed, with a final slash. Other names in it are passed over,
	// and so are files that are gone.
	NoWalk    bool
	TreeFiles []string
	// Copy is a folder that holds another revision of the folder Original, and
	// the world file in it. A path that leaves Copy is read as from Original.
	Copy, Original string
	// Unsaved stands in for world files, and through [World.Unsaved] for policies.
	Unsaved Unsaved
	// Progress is told how many entries a walk has seen, one call at a time, and
	// once more when the walk is done.
	Progress func(entries int, done bool)
}

// Load reads a world file or a full snapshot, with all that it includes.
//
// The error says that this file cannot be read. Every other fault is in the
// list; the World then holds as much as could be understood, so that a policy
// can still be checked against it, and must not be enforced.
func Load(path string, opts Options) (*World, diag.List, error) {
	l := &loader{opts: opts, byPath: map[string]*document{}, inputs: map[string][32]byte{}, required: map[[2]string]diag.Span{}}
	path, err := l.start(path)
	if err != nil {
		return nil, nil, err
	}
	top, err := l.open(path)
	if err != nil {
		return nil, nil, err
	}
	l.checkMounts()
	tree := l.scan(top)
	w := l.resolve(top)
	w.Root, w.tree, w.Unsaved = l.disk(l.root), tree, opts.Unsaved
	for _, d := range l.documents {
		w.Sources = append(w.Sources, d.source)
		w.Fixed = append(w.Fixed, d.fixed...)
		for _, found := range d.discoveries {
			w.Discoveries = append(w.Discoveries, found.Discovery)
		}
	}
	l.joinSpellings(w)
	l.clampSkills(w)
	l.checkExcludes(w)
	w.AttributeNames, w.OwnTypes = l.attributeNames(), l.ownTypes
	w.Ignored, w.Gitignores, w.readsIgnores = l.ignored, l.gitignores, l.readsIgnores
	w.TreeFiles = sortedSet(l.treeFiles)
	w.Inputs = l.sortedInputs(l.name(path))
	return w, l.diags.Sorted(), nil
}

// loader holds the state of one Load. Its paths are absolute, and speak of
// [Options.Original] where the files lie in [Options.Copy].
type loader struct {
	opts      Options
	root      string
	diags     diag.List
	documents []*document
	byPath    map[string]*document
	// chain holds the files being read, each included by the one before.
	chain        []*document
	inputs       map[string][32]byte
	treeFiles    []string
	ownTypes     []Line
	excluded     []excludedName
	ignoreParser gitignore.Parser
	readsIgnores bool
	// hasToolFolders says that ignored holds the folders of tools.
	hasToolFolders bool
	meter          automata.Meter
	ignored        []Ignore
	gitignores     []snapshot.Ignore
	// required says where each skill asks for each capability.
	required map[[2]string]diag.Span
}

// document is one world file, with its paths already in the outermost frame.
type document struct {
	source     *diag.Source
	path, root string
	frame      Frame
	includes   []*document
	// incomplete says that some of what it includes could not be read.
	incomplete  bool
	entities    []*listing
	scopes      []*statedScope
	mounts      []statedMount
	discoveries []*discovery
	fixed       []Fixed
	// narrows holds the types of which it says what remains.
	narrows map[string]bool
	// held is the document with its includes resolved.
	held *World
}

func (l *loader) start(path string) (string, error) {
	if l.opts.Copy != "" {
		for _, folder := range []*string{&l.opts.Copy, &l.opts.Original} {
			var err error
			if *folder, err = realPath(*folder); err != nil {
				return "", err
			}
		}
	}
	dir, name := filepath.Split(path)
	dir, err := realPath(dir + ".")
	if err != nil {
		return "", fmt.Errorf("cannot read %s: %w", path, diag.WithoutPath(err))
	}
	return l.logical(filepath.Join(dir, name)), nil
}

// open reads one world file and, through its parser, those that it includes.
func (l *loader) open(path string) (*document, error) {
	source, sum, err := l.opts.Unsaved.Read(l.disk(path), filepath.Base(path), snapshot.MaxSize)
	if err != nil {
		return nil, err
	}
	d := &document{source: source, path: l.real(path), root: filepath.Dir(path), narrows: map[string]bool{}}
	l.documents, l.byPath[l.identity(path)] = append(l.documents, d), d
	l.chain = append(l.chain, d)
	switch {
	case snapshot.Is(source.Text):
		l.replay(d)
	case len(source.Text) > maxFileSize:
		l.diags.Errorf(source.At(1, 1, 0), "a world file may hold at most %d MB", maxFileSize>>20).
			Helpf("describe files with `discover`, and other entities with `projections`")
	default:
		l.parse(d)
	}
	l.chain = l.chain[:len(l.chain)-1]
	l.place(d)
	source.Name = l.name(path)
	l.record(path, sum)
	return d, nil
}

// identity tells world files apart. A link to one in another folder is another
// world, since its paths start elsewhere.
func (l *loader) identity(path string) string { return filepath.Dir(path) + "\x00" + l.real(path) }

// place settles a document's frame once its root is known.
func (l *loader) place(d *document) {
	if l.root == "" {
		l.root = d.root
	}
	d.frame.Down, d.frame.Up, d.frame.Apart = l.relate(d.root)
}

// relate says where a folder lies: inside the outermost root, above it or apart.
func (l *loader) relate(folder string) (down, up string, apart bool) {
	if down, ok := below(l.root, folder); ok {
		return down, "", false
	}
	up, ok := below(folder, l.root)
	return "", up, !ok
}

// include reads a world that d, which lies in folder, includes.
func (l *loader) include(d *document, folder string, name Line) *document {
	path, ok := l.locate(d, folder, name)
	if !ok {
		return nil
	}
	known := l.byPath[l.identity(path)]
	switch at := slices.Index(l.chain, known); {
	case at >= 0:
		var names []string
		for _, link := range l.chain[at:] {
			names = append(names, l.name(link.path))
		}
		l.diags.Errorf(name.Span, "include cycle: %s -> %s", strings.Join(names, " -> "), names[0]).Helpf("remove one of these includes")
	case known != nil:
		return known
	case len(l.chain) > maxIncludeDepth:
		l.diags.Errorf(name.Span, "includes are nested more than %d deep", maxIncludeDepth).Helpf("merge some of these worlds")
	case len(l.documents) >= maxWorldFiles:
		l.diags.Errorf(name.Span, "a world may be made of at most %d files", maxWorldFiles).Helpf("merge some of these worlds")
	default:
		included, err := l.open(path)
		if err != nil {
			l.diags.Errorf(name.Span, "cannot include %q: %v", name.Text, diag.WithoutPath(err)).Helpf("give the path of a local world file, starting from this file's root")
		}
		return included
	}
	return nil
}

// locate finds an included file from the root or, where `root` points
// elsewhere, beside the file that names it.
func (l *loader) locate(d *document, folder string, name Line) (string, bool) {
	var found []string
	for _, start := range slices.Compact([]string{d.root, folder}) {
		path := join(start, name.Text)
		path = filepath.Join(l.real(filepath.Dir(path)), filepath.Base(path))
		if _, err := os.Lstat(l.disk(path)); err == nil {
			found = append(found, path)
		}
	}
	found = slices.Compact(found)
	if len(found) == 2 {
		found = slices.DeleteFunc(found, func(path string) bool { return l.real(path) == d.path })
	}
	switch len(found) {
	case 0:
		return join(d.root, name.Text), true
	case 1:
		return found[0], true
	}
	l.diags.Errorf(name.Span, "%q could be %s or %s", name.Text, l.name(found[0]), l.name(found[1])).Helpf("rename one of them")
	return "", false
}

func (l *loader) attributeNames() map[string][]string {
	names := map[string][]string{}
	for _, d := range l.documents {
		for entityType, stored := range d.held.AttributeNames {
			names[entityType] = append(names[entityType], stored...)
		}
		for _, e := range d.held.Entities {
			for name := range e.Facts[0].Attributes {
				names[e.Type] = append(names[e.Type], name)
			}
		}
	}
	for entityType, list := range names {
		names[entityType] = sortedSet(list)
	}
	return names
}

// record notes an input, and the file behind it if it is a link.
func (l *loader) record(path string, sum [32]byte) {
	l.inputs[l.name(path)] = sum
	l.inputs[l.name(l.real(path))] = sum
}

func (l *loader) sortedInputs(first string) []Input {
	inputs := []Input{{first, l.inputs[first]}}
	for path, sum := range l.inputs {
		if path != first {
			inputs = append(inputs, Input{path, sum})
		}
	}
	slices.SortFunc(inputs[1:], func(a, b Input) int { return strings.Compare(a.Path, b.Path) })
	return inputs
}

// name returns a path from the outermost root, with forward slashes.
func (l *loader) name(path string) string {
	if rel, err := filepath.Rel(l.root, path); err == nil {
		path = rel
	}
	return filepath.ToSlash(path)
}

// disk returns where to read a path.
func (l *loader) disk(path string) string { return moved(path, l.opts.Original, l.opts.Copy) }

func (l *loader) logical(path string) string { return moved(path, l.opts.Copy, l.opts.Original) }

// real resolves the links in a path, if it exists.
func (l *loader) real(path string) string {
	if resolved, err := filepath.EvalSymlinks(l.disk(path)); err == nil {
		return l.logical(resolved)
	}
	return path
}

func (l *loader) isFolder(path string) bool {
	info, err := os.Stat(l.disk(path))
	return err == nil && info.IsDir()
}

func moved(path, from, to string) string {
	if from == "" || to == "" {
		return path
	}
	if rest, ok := below(from, path); ok {
		return filepath.Join(to, filepath.FromSlash(rest))
	}
	return path
}

// below returns a path as an id beneath a folder; the folder itself is "".
func below(folder, path string) (string, bool) {
	return worldpath.BeneathID(strings.TrimSuffix(filepath.ToSlash(folder), "/"), strings.TrimSuffix(filepath.ToSlash(path), "/"))
}

// join reads a path, as written in a world, from a folder.
func join(folder, written string) string {
	if path := filepath.FromSlash(written); filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(folder, filepath.FromSlash(written))
}

func realPath(path string) (string, error) {
	if !filepath.IsAbs(path) {
		// Not filepath.Abs, which would resolve ".." before the links.
		cwd, err := os.Getwd()
		if err != nil {
			return "", err
		}
		path = cwd + string(filepath.Separator) + path
	}
	return filepath.EvalSymlinks(path)
}
