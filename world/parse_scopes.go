package world

import (
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// statedScope is a scope as one file states it, with one view.
type statedScope struct {
	Scope
	hasClasses bool
	// mounted says that its ids come from `at`.
	mounted bool
	// clipped says that some of it lies outside the outermost root.
	clipped bool
}

type statedMount struct {
	Mount
	span diag.Span
}

// discovery is a `discover` entry. The other fields serve the acc matcher.
type discovery struct {
	Discovery
	folder string
	// local holds the paths that it looks at, starting from its folder.
	local   *automata.Lang
	classes []string
	// candidates are the files with the right names that the walk found.
	candidates []string
}

func (p *parser) readDiscoveries(n *yaml.Node) {
	entries := p.items(n, `"discover"`)
	if n != nil && len(entries) == 0 {
		p.d.narrows["file"] = true
	}
	for _, entry := range entries {
		p.readDiscovery(entry)
	}
}

func (p *parser) readDiscovery(n *yaml.Node) {
	values := p.record(n, "a discovery", "matcher", "root", "include", "exclude", "classes", "gitignore")
	matcher, ok := p.need(n, values, "matcher", "a discovery")
	if ok && matcher.Text != "filesystem" && matcher.Text != "acc" {
		suggest(p.diags.Errorf(matcher.Span, "unknown matcher %q", matcher.Text), matcher.Text, []string{"filesystem", "acc"})
		ok = false
	}
	s := p.newScope("file", n, values, snapshot.Discovered)
	s.Enumerated, s.Ignorable = true, p.boolean(values["gitignore"], `"gitignore"`, true)
	root, folder := p.folder(n, values["root"])
	local := snapshot.Pattern{Match: []string{"**"}, Exclude: p.globs("file", folder, values["exclude"], `"exclude"`), NoGit: true}
	p.noteExcludes(s, local.Exclude, values["exclude"])
	if values["include"] != nil {
		local.Match = p.globs("file", folder, values["include"], `"include"`)
	}
	if len(local.Match) == 0 {
		p.noPatterns(values["include"])
		return
	}
	if info, err := os.Lstat(p.l.disk(folder)); err == nil && !info.IsDir() {
		p.diags.Errorf(root.Span, "the root %q is a file or a link, not a folder", root.Text).Helpf("name the real folder, and choose files in it with `include`")
	}
	s.Pattern = local
	if !ok || !p.locate(s, root, folder) {
		return
	}
	found := &discovery{Discovery: Discovery{Matcher: matcher.Text, IDs: s.IDs, Ignorable: s.Ignorable, Span: s.Span}, folder: folder, classes: s.Classes[0]}
	if matcher.Text == "filesystem" {
		p.d.narrows["file"], p.d.scopes = true, append(p.d.scopes, s)
	} else {
		var err error
		if found.local, err = language("file", local); err != nil {
			tooComplex(p.diags, s.Span, err)
			return
		}
		p.d.narrows["principal"], p.d.narrows["skill"], p.d.narrows["role"] = true, true, true
		p.d.fixed = append(p.d.fixed, guardRoleFiles(s)...)
	}
	p.d.discoveries = append(p.d.discoveries, found)
}

func (p *parser) readProjections(n *yaml.Node) {
	for _, entry := range p.items(n, `"projections"`) {
		values := p.record(entry, "a projection", "type", "match", "exclude", "root", "at", "classes")
		entityType, ok := p.entityType(entry, values, "a projection")
		if !ok {
			continue
		}
		p.d.narrows[entityType] = true
		s := p.newScope(entityType, entry, values, snapshot.Projected)
		root, folder := p.folder(entry, values["root"])
		s.Pattern.Match = p.globs(entityType, folder, values["match"], `"match"`)
		s.Pattern.Exclude = p.globs(entityType, folder, values["exclude"], `"exclude"`)
		switch {
		case values["match"] != nil && len(s.Pattern.Match) == 0:
			p.noPatterns(values["match"])
		case entityType != "file" && (values["root"] != nil || values["at"] != nil):
			p.diags.Errorf(s.Span, "only a projection of files has `root` and `at`").Helpf("write {type: %s, match: \"…\"}", entityType)
		case values["match"] == nil && values["root"] == nil:
			p.diags.Errorf(s.Span, "this projection does not say what it holds").Helpf("add `match`, or `root` for a folder")
		case entityType != "file" && p.build(s), entityType == "file" && p.project(s, root, folder, values["at"]):
			p.d.scopes = append(p.d.scopes, s)
		}
	}
}

// project places a projection of files, at its own path or at `at`.
func (p *parser) project(s *statedScope, root Line, folder string, n *yaml.Node) bool {
	if n == nil {
		return p.locate(s, root, folder)
	}
	at, ok := p.word(n, `"at"`)
	if !ok {
		return false
	}
	id := "/" + strings.Trim(strings.TrimPrefix(at.Text, "./"), "/")
	_, home := worldpath.BeneathID("~", root.Text)
	ofHarness := harness.NamesFolder(root.Text)
	if own, inside := below(p.d.root, folder); inside && !home && !ofHarness && own == strings.TrimSuffix(id, "/") {
		return p.locate(s, root, folder)
	}
	if !glob.IDs("file").Matches(id) {
		p.diags.Errorf(at.Span, "%q is not a place for a projection", at.Text).Helpf("give a path beneath the root, such as /dict")
		return false
	}
	mount := Mount{At: id, Root: p.l.name(folder)}
	if home || ofHarness || filepath.IsAbs(filepath.FromSlash(root.Text)) {
		mount.Root = path.Clean(filepath.ToSlash(root.Text))
		if _, still := worldpath.BeneathID("~", mount.Root); home && !still {
			p.diags.Errorf(root.Span, "%q leaves the home folder", root.Text).Helpf("write an absolute path")
			return false
		}
	}
	if _, err := os.Lstat(p.l.disk(join(p.l.root, id[1:]))); err == nil {
		p.diags.Warnf("shadowed-path", at.Span, "this projection hides %s in the tree", id).Helpf("choose another `at`")
	}
	p.d.mounts = append(p.d.mounts, statedMount{mount, at.Span})
	p.d.frame.Mounts = union(p.d.frame.Mounts, []string{id})
	s.Pattern.Root, s.mounted = id, true
	return p.build(s)
}

func (p *parser) newScope(entityType string, n *yaml.Node, values map[string]*yaml.Node, provenance string) *statedScope {
	return &statedScope{
		Scope:      Scope{Type: entityType, Span: p.span(n), Classes: [][]string{p.classes(values["classes"])}, Origin: Origin{Provenance: provenance}},
		hasClasses: values["classes"] != nil,
	}
}

// folder reads the root of a scope. Links inside the tree are not followed, or
// whoever could make one could move the scope.
func (p *parser) folder(entry, n *yaml.Node) (Line, string) {
	root, ok := p.word(n, `"root"`)
	if !ok {
		return Line{".", p.span(entry)}, p.d.root
	}
	if strings.Contains(root.Text, "*") || (filepath.Separator == '/' && strings.Contains(root.Text, `\`)) {
		p.diags.Errorf(root.Span, "a root is one folder, written with / and without wildcards").Helpf("put patterns under `include` or `match`")
	}
	folder := join(p.d.root, root.Text)
	if _, inside := below(p.d.root, folder); !inside {
		folder = p.l.real(folder)
	}
	return root, folder
}

// locate starts a scope's patterns from a folder, and builds it.
func (p *parser) locate(s *statedScope, root Line, folder string) bool {
	_, home := worldpath.BeneathID("~", root.Text)
	if _, inside := below(p.d.root, folder); home || harness.NamesFolder(root.Text) || !inside {
		d := p.diags.Errorf(root.Span, "%q lies outside this world's root", root.Text).
			Helpf("bring it in with a projection: {type: file, root: %q, at: /name}", root.Text)
		if relative := strings.TrimLeft(root.Text, "/"); relative != root.Text && p.l.isFolder(join(p.d.root, relative)) {
			d.Helpf("for the folder in this world, write %q", "./"+relative)
		}
		return false
	}
	var apart bool
	s.Pattern.Root, s.Pattern.Up, apart = p.l.relate(folder)
	s.clipped = apart || s.Pattern.Up != ""
	if apart {
		s.IDs = automata.None()
		return true
	}
	return p.build(s)
}

func (p *parser) build(s *statedScope) bool {
	var err error
	if s.IDs, err = p.l.meter.Charge(func() (*automata.Lang, error) { return language(s.Type, s.Pattern) }); err != nil {
		tooComplex(p.diags, s.Span, err)
	}
	return err == nil
}

// globs returns the well-formed patterns of a list.
func (p *parser) globs(entityType, folder string, n *yaml.Node, what string) []string {
	var patterns []string
	for _, pattern := range p.words(n, what) {
		text, err := canonicalPattern(entityType, pattern.Text)
		if err == nil {
			_, err = p.l.meter.Charge(func() (*automata.Lang, error) { return glob.Lang(entityType, text) })
		}
		switch name := strings.TrimPrefix(strings.TrimPrefix(text, "./"), "/"); {
		case errors.Is(err, automata.ErrSkipped):
		case err != nil:
			p.diags.Errorf(pattern.Span, "invalid pattern %q: %v", pattern.Text, err)
		case entityType == "file" && !strings.HasSuffix(text, "/") && glob.Escape(name) == name && p.l.isFolder(join(folder, name)):
			p.diags.Errorf(pattern.Span, "%q is a folder, and this pattern matches only a file of that name", text).
				Helpf("write %q for all beneath it, or %q for it at any depth", "/"+name+"/", "**/"+name+"/")
		default:
			patterns = append(patterns, text)
		}
	}
	return patterns
}

func canonicalPattern(entityType, pattern string) (string, error) {
	if entityType == "network" && strings.ContainsAny(pattern, "*?{") && !strings.Contains(pattern, "/") && strings.Count(pattern, ":") != 1 {
		return asciiHost(pattern)
	}
	if entityType == "network" && strings.Contains(pattern, "[") && !strings.ContainsAny(pattern, ":/") {
		return asciiHost(pattern)
	}
	return Canonical(entityType, pattern)
}

func (p *parser) noPatterns(n *yaml.Node) {
	if target(n).Kind == yaml.SequenceNode && len(target(n).Content) == 0 {
		p.diags.Errorf(p.span(n), "an empty list of patterns matches nothing").Helpf("add a pattern, or remove the entry")
	}
}
