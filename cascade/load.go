package cascade

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/world"
)

// Limits on a sheet.
const (
	// maxImportDepth is the longest chain of imports.
	maxImportDepth = 32
	// maxAlternatives is the most selectors that one member of a selector list
	// may stand for, through `:is()`, `:flag()`, braces and nesting.
	maxAlternatives = 16384
	// maxGrowth bounds what expansion and repeated imports make of a sheet: it
	// may have this many rules, selectors and conditions, and one more for each
	// of the first 2,000,000 bytes of each file.
	maxGrowth = 1_000_000
)

// policyFile is one file, parsed once however often it is imported.
type policyFile struct {
	tree    *cssparse.File
	imports map[*cssparse.AtRule]*policyFile
	// open is set while the file's imports are read; depth is then their longest chain.
	open  bool
	depth int
	// pack marks a built-in pack, and layers holds those into which it has been read.
	pack   bool
	layers map[Layer]bool
}

// loader holds the state of one [Load].
type loader struct {
	world  *world.World
	sheet  *Sheet
	vocab  *vocabulary
	real   *realNames
	diags  diag.List
	files  map[string]*policyFile
	parsed []*cssparse.File
	layers map[string]Layer
	// budget is what is left of maxGrowth.
	budget int
	meter  automata.Meter
	// steps is reused from one selector to the next.
	steps     []step
	bareNames []bareName
	// ceiling is the number of the ceiling that is being read, or zero for the policy.
	ceiling int
	// appended is text that follows that of the file with the real path appendedTo.
	appended, appendedTo string
}

// Load reads policy files as one sheet, in the order given, together with the
// world's clamps. The error is for a named file that cannot be read. If the list
// has errors, the sheet lacks whatever they are about and must not be enforced.
func Load(w *world.World, paths []string) (*Sheet, diag.List, error) {
	return LoadAppended(w, paths, "")
}

// LoadAppended is [Load] as it would be with more text at the end of the last file.
func LoadAppended(w *world.World, paths []string, text string) (*Sheet, diag.List, error) {
	l := newLoader(w)
	if text != "" && len(paths) > 0 {
		// Reading the file reports what is wrong with its path.
		last, _ := filepath.Abs(paths[len(paths)-1])
		l.appendedTo, _ = filepath.EvalSymlinks(last)
		l.appended = text
	}
	files := make([]*policyFile, len(paths))
	for i, path := range paths {
		var err error
		if files[i], err = l.read(path, 0); err != nil {
			return nil, nil, fmt.Errorf("cannot read the policy: %w", err)
		}
	}
	sheet, diags := l.finish(files)
	return sheet, diags, nil
}

// LoadText is [Load] for one policy that is held in memory. Its imports start
// from the world's root, and it is not itself among the sheet's inputs.
func LoadText(w *world.World, source *diag.Source) (*Sheet, diag.List) {
	l := newLoader(w)
	file := &policyFile{}
	l.parse(file, source, w.Root, 0)
	return l.finish([]*policyFile{file})
}

func newLoader(w *world.World) *loader {
	vocab := newVocabulary(w)
	return &loader{
		world: w, sheet: &Sheet{world: w, vocab: vocab, reported: map[diag.Span]bool{}}, vocab: vocab, real: newRealNames(w),
		files: map[string]*policyFile{}, layers: map[string]Layer{}, budget: maxGrowth,
	}
}

// declareAll reads the vocabulary, which holds wherever it is declared, and so comes first.
func (l *loader) declareAll() {
	for _, name := range []string{"entity", "property"} {
		for _, tree := range l.parsed {
			l.declare(tree.Nodes, name)
		}
	}
}

func (l *loader) finish(files []*policyFile) (*Sheet, diag.List) {
	l.declareAll()
	// Role files bring entities of this type, but a policy may want the name for its own.
	if l.vocab.types["role"] == nil {
		l.vocab.addType(&Type{Name: "role"})
	}
	l.checkWorld()
	for _, file := range files {
		l.statements(file.tree.Nodes, place{file: file, into: &l.sheet.Rules})
	}
	for i := range l.world.Fixed {
		l.fixed(&l.world.Fixed[i])
	}
	l.closeSpellings()
	l.checkBareNames()
	l.checkUnits()
	l.sheet.Types, l.sheet.Properties = l.vocab.typeList, l.vocab.propertyList
	return l.sheet, l.diags.Sorted()
}

func (l *loader) read(path string, depth int) (*policyFile, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	folder, err := filepath.EvalSymlinks(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	path = filepath.Join(folder, filepath.Base(path))
	if file, known := l.files[path]; known {
		return file, nil
	}
	source, sum, err := l.world.Unsaved.Read(target, l.relative(path), cssparse.MaxSize)
	if err != nil {
		return nil, err
	}
	if target == l.appendedTo {
		source = &diag.Source{Name: source.Name, Text: source.Text + l.appended}
	}
	// A link and its target are both inputs: changing either changes the policy.
	for _, name := range slices.Compact([]string{source.Name, l.relative(target)}) {
		l.sheet.Inputs = append(l.sheet.Inputs, world.Input{Path: name, SHA256: sum})
	}
	file := &policyFile{}
	l.files[path] = file
	l.parse(file, source, folder, depth)
	return file, nil
}

func (l *loader) relative(path string) string {
	// A ceiling is no part of the project, and has the same name in each.
	if rel, err := filepath.Rel(l.world.Root, path); err == nil && l.ceiling == 0 {
		path = rel
	}
	return filepath.ToSlash(path)
}

func (l *loader) parse(file *policyFile, source *diag.Source, folder string, depth int) {
	tree, diags := cssparse.Parse(source)
	l.diags = append(l.diags, diags...)
	l.parsed = append(l.parsed, tree)
	l.budget += min(len(source.Text), 2*maxGrowth)
	file.tree, file.imports, file.open = tree, map[*cssparse.AtRule]*policyFile{}, true
	for _, node := range tree.Nodes {
		if at, ok := node.(*cssparse.AtRule); ok && at.Name == "import" {
			if imported := l.follow(at, folder, depth); imported != nil {
				file.imports[at] = imported
				file.depth = max(file.depth, imported.depth+1)
			}
		}
	}
	file.open = false
}

// follow reads the file that an @import names.
func (l *loader) follow(at *cssparse.AtRule, folder string, depth int) *policyFile {
	if at.HasBlock || len(at.Args) == 0 || at.Args[0].Kind != cssparse.String || at.Args[0].Text == "" {
		l.diags.Errorf(at.Head, "@import takes a file's path in quotes").Helpf(`write @import "base.umw"; or @import "base.umw" layer(base);`)
		return nil
	}
	name := at.Args[0]
	if strings.HasPrefix(name.Text, packs.Prefix) {
		return l.readPack(name)
	}
	if strings.Contains(name.Text, "://") {
		l.diags.Errorf(name.Span, "@import reads only local files").Helpf("save a copy beside this file, and import that")
		return nil
	}
	path := filepath.FromSlash(name.Text)
	if !filepath.IsAbs(path) {
		path = filepath.Join(folder, path)
	}
	if depth < maxImportDepth {
		file, err := l.read(path, depth+1)
		switch {
		case err != nil:
			l.diags.Errorf(name.Span, "cannot import %q: %v", name.Text, diag.WithoutPath(err)).Helpf("the path starts from the folder of this file")
			return nil
		case file.open:
			l.diags.Errorf(name.Span, "import cycle: %q is already being imported", name.Text).Helpf("remove this @import")
			return nil
		case depth+file.depth < maxImportDepth:
			return file
		}
	}
	l.diags.Errorf(name.Span, "imports are nested more than %d deep", maxImportDepth).Helpf("import the files from one place")
	return nil
}

// spend charges work to the budget, and reports the first charge that it cannot
// meet. Too many errors also end the work.
func (l *loader) spend(n int, at diag.Span) bool {
	if l.budget >= 0 && len(l.diags) > cssparse.MaxErrors {
		l.diags.Errorf(at, "there are too many errors to read on").Helpf("mend those above first")
		l.budget = -1
	}
	if l.budget >= 0 && l.budget < n {
		l.diags.Errorf(at, "the policy expands past its budget of %d conditions, and up to twice as many more for a long file", maxGrowth).
			Helpf("use fewer alternatives in :is(), :flag(), braces and nested lists, and import each file once")
	}
	l.budget = max(l.budget-n, -1)
	return l.budget >= 0
}

// checkWorld refuses the types that neither the language nor the policy declares.
func (l *loader) checkWorld() {
	written := map[string]bool{}
	for _, name := range l.world.OwnTypes {
		written[name.Text] = true
		if l.vocab.types[name.Text] == nil {
			l.unknownType(name.Text, name.Span)
		}
	}
	// A snapshot, or a tool's `args`, can name others.
	check := func(name string, at diag.Span) {
		if l.vocab.types[name] == nil && !written[name] {
			l.unknownType(name, at)
		}
	}
	for i := range l.world.Entities {
		e := &l.world.Entities[i]
		check(e.Type, e.Span)
		for _, arg := range e.Args {
			if words := strings.Fields(arg.Effect); len(words) == 2 && words[0] == "use" {
				check(words[1], arg.Span)
			}
		}
	}
	for _, scope := range l.world.Scopes {
		check(scope.Type, scope.Span)
	}
}
