package lsp

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// state is what the editor has open at one moment.
type state struct {
	documents  map[string]*document
	generation int
}

// An analysis is one project in one state. Its World and its Sheet are never nil.
type analysis struct {
	*project.Project
	state
	diags diag.List
}

// workspace analyses the projects of the open documents, each once for each state.
type workspace struct {
	opts project.Options
	// last maps a document's path to its latest analysis that is of use for completion.
	last sync.Map

	// mu is held during an analysis, and guards the rest.
	mu sync.Mutex
	// unsaved is shared with the worlds, which outlast an edit of a policy.
	unsaved world.Unsaved
	// projects holds the latest analyses by their files.
	projects map[string]*analysis
}

// recent returns an analysis that may be a few edits old, without waiting for a newer one.
func (w *workspace) recent(now state, doc *document) *analysis {
	if last, ok := w.last.Load(doc.path); ok {
		return last.(*analysis)
	}
	return w.current(now, doc)
}

// current returns the analysis of the project that reads a document.
func (w *workspace) current(now state, doc *document) (a *analysis) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.unsaved == nil {
		w.unsaved, w.projects = world.Unsaved{}, map[string]*analysis{}
	}
	clear(w.unsaved)
	for path, open := range now.documents {
		w.unsaved[path] = open.source.Text
	}
	defer func() {
		// Half-typed text must not take the editor's server down.
		if p := recover(); p != nil {
			a = w.bare(now)
			a.diags.Errorf(diag.Span{Source: &diag.Source{Name: doc.path}}, "internal error: %v; please report it", p)
		}
		// Half-typed YAML gives a world that holds nothing, and completion needs its ids just then.
		if _, known := w.last.Load(doc.path); !known || len(a.World.Entities)+len(a.World.Scopes) > 0 {
			w.last.Store(doc.path, a)
		}
	}()
	if slices.ContainsFunc(userconfig.Ceilings(), func(path string) bool { return realPath(path) == doc.path }) {
		return w.ceiling(now, doc)
	}
	nearest, failure := w.bare(now), error(nil)
	for _, files := range w.candidates(doc) {
		a, err := w.analyse(now, files)
		if err == nil && a.reads(doc.path) {
			return a
		}
		failure = err
		if err == nil {
			nearest = a
		}
	}
	// No world reads it, but the nearest one has the words that it is likely to use.
	stray := &analysis{Project: nearest.Project, state: now}
	source := &diag.Source{Name: doc.path, Text: doc.source.Text}
	if !doc.isWorld() {
		_, stray.diags = cssparse.Parse(source)
	}
	if failure != nil && !errors.Is(failure, os.ErrNotExist) {
		stray.diags.Errorf(source.At(1, 1, 0), "%v", failure)
	}
	return stray
}

// candidates returns the projects that may read a document, the likeliest first.
func (w *workspace) candidates(doc *document) []project.Files {
	opts := w.opts
	if opts.World == "" && opts.Policies == nil {
		opts.Dir = filepath.Dir(doc.path)
	}
	var all []project.Files
	if files, err := project.Find(opts); files.World != "" && (err == nil || errors.Is(err, project.ErrNoPolicy)) {
		all = append(all, files)
	}
	// Where a folder has several, x.umw goes with x.world.yml.
	stem := strings.TrimSuffix(strings.TrimSuffix(doc.path, ".umw"), ".world.yml")
	namesakes := project.Files{World: stem + ".world.yml"}
	if doc.isWorld() {
		namesakes.World = doc.path
	}
	if _, err := os.Stat(stem + ".umw"); err == nil {
		namesakes.Policies = []string{stem + ".umw"}
	}
	return append(all, namesakes)
}

func (w *workspace) analyse(now state, files project.Files) (*analysis, error) {
	key := files.World + "\x00" + strings.Join(files.Policies, "\x00")
	var p *project.Project
	var diags diag.List
	var err error
	switch last := w.projects[key]; {
	case last == nil || last.generation != now.generation:
		p, diags, err = project.ReadFiles(files, world.Options{Vars: w.opts.Reading.Vars, Unsaved: w.unsaved})
	case maps.Equal(last.documents, now.documents):
		return last, nil
	default:
		p, diags, err = last.RereadPolicy()
	}
	if err != nil {
		return nil, err
	}
	if !diags.HasErrors() {
		more, err := p.Compile()
		if err != nil {
			return nil, err
		}
		diags = append(diags, more...)
	}
	w.projects[key] = &analysis{p, now, lint.Run(p, diags)}
	return w.projects[key], nil
}

// bare is the analysis of an empty project, which has the built-in vocabulary.
func (w *workspace) bare(now state) *analysis {
	empty := &world.World{Views: 1, Unsaved: w.unsaved}
	sheet, _ := cascade.LoadText(empty, &diag.Source{})
	return &analysis{Project: &project.Project{World: empty, Sheet: sheet}, state: now}
}

// ceiling analyses a ceiling by itself, since it belongs to no one project.
func (w *workspace) ceiling(now state, doc *document) *analysis {
	a := w.bare(now)
	a.diags = a.Sheet.AddCeilings([]string{doc.path}, "")
	for _, c := range a.Sheet.Ceilings {
		a.diags = append(a.diags, c.Doubts...)
	}
	return a
}

func (a *analysis) reads(path string) bool {
	return slices.ContainsFunc(slices.Concat(a.Sheet.Inputs, a.World.Inputs), func(in world.Input) bool {
		return filepath.Base(in.Path) != ".gitignore" && a.pathOf(in.Path) == path
	})
}

// pathOf returns the real path of a source, or "" for a built-in pack.
func (a *analysis) pathOf(name string) string {
	if name == "" || strings.HasPrefix(name, packs.Prefix) {
		return ""
	}
	return realPath(filepath.Clean(worldpath.Join(a.World.Root, filepath.FromSlash(name))))
}

// uriFor spells a path as the editor does, if it has the file open.
func (a *analysis) uriFor(path string) string {
	if doc := a.documents[path]; doc != nil {
		return doc.uri
	}
	return uriOf(path)
}
