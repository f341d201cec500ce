package toolcall

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/ripgrep"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// searched returns the folders that a search is given, or else the working one.
func (c *toolCall) searched(e *harness.Effect) []string {
	if paths := slices.DeleteFunc(c.lists(e.Folders...), func(path string) bool { return path == "" }); len(paths) > 0 {
		return paths
	}
	return []string{"."}
}

// patternBase splits a glob at the last slash before its first wildcard.
func patternBase(pattern string) (base, rest string) {
	wild := strings.IndexAny(pattern, "*?[{(!")
	if wild < 0 {
		return pattern, ""
	}
	cut := strings.LastIndexByte(pattern[:wild], '/') + 1
	return pattern[:cut], pattern[cut:]
}

// escapes says whether the wild part of a glob can lead out of its base.
func escapes(rest string) bool {
	return strings.Contains(rest, "..") || strings.Contains(rest, "{/") || strings.Contains(rest, ",/")
}

// glob judges a search for names, which opens no file.
func (c *toolCall) glob(e *harness.Effect) {
	patterns, dirs := c.subjects(e), c.searched(e)
	for _, pattern := range patterns {
		base, rest := patternBase(pattern)
		if escapes(rest) {
			c.unknown("the pattern may lead out of the folder")
		}
		if rest == "" {
			base, _ = path.Split(base)
		}
		for _, dir := range dirs {
			top := base
			if !strings.HasPrefix(base, "~/") {
				top = worldpath.Join(dir, base)
			}
			c.names(top, pattern[len(base):])
		}
	}
}

// findNames judges the filesystem server's search, which takes a glob or a part of a name.
func (c *toolCall) findNames(e *harness.Effect) {
	pattern := strings.Join(c.optional(e.Args...), "")
	if _, rest := patternBase(pattern); rest == "" {
		pattern = "*" + pattern + "*"
	}
	c.serverListing(c.required(e.Folders...), pattern)
}

func (c *toolCall) serverListing(dirs []string, pattern string) {
	for _, dir := range dirs {
		if c.filters {
			c.list(dir)
		} else {
			c.names(dir, pattern)
		}
	}
}

// names judges listing a folder, and asks where the pattern would show the name of a hidden file.
func (c *toolCall) names(dir, pattern string) {
	c.list(dir)
	anyName := !ripgrep.Matchable(pattern)
	depth := strings.Count(pattern, "/")
	// Where ripgrep does the search, a pattern with no slash matches in any folder.
	if depth == 0 {
		pattern = "**/" + pattern
	}
	bounded := !anyName && !strings.Contains(pattern, "**")
	how := &shell.Walk{SkipIgnored: true, SkipGit: true, Keep: func(rel string, isDir bool) bool {
		if isDir {
			return !bounded || strings.Count(rel, "/") < depth
		}
		return anyName || doublestar.MatchUnvalidated(pattern, rel)
	}}
	for _, spelt := range c.spellings(dir, c.cwd, checker.Read) {
		top, ok := c.locate(spelt, true)
		if !ok || !top.IsDir() {
			continue
		}
		c.walk(top, how, func(_ string, at location) {
			id, ok := c.paths.ID(at.Path)
			if !ok || at.IsDir() {
				return
			}
			r := checker.Request{Context: c.contexts[0], Access: checker.Read, Type: "file", ID: id}
			if d := c.check(&r); d.Verdict == checker.Deny && c.result.Decision.Verdict == checker.Allow {
				d.Verdict, d.Reason = checker.Ask, "the pattern matches a file that may not be read: "+d.Reason
				c.record(r, d, incidental)
			}
		})
	}
}

// hasPattern says whether a search is given a pattern, which may be empty.
func (c *toolCall) hasPattern(e *harness.Effect) bool {
	var patterns []string
	for _, name := range e.Args {
		patterns = append(patterns, c.texts(name, c.values(name))...)
	}
	return len(c.need(patterns, e.Args[0])) > 0
}

// ripgrep judges a search that is `rg --hidden` without .git.
func (c *toolCall) ripgrep(e *harness.Effect) {
	var globs []string
	for _, text := range c.optional(e.Include...) {
		for _, word := range strings.Fields(text) {
			if strings.Contains(word, "{") {
				globs = append(globs, word)
			} else {
				globs = append(globs, strings.FieldsFunc(word, func(r rune) bool { return r == ',' })...)
			}
		}
	}
	types := c.optional(e.Types...)
	dirs := c.searched(e)
	if !c.hasPattern(e) {
		return
	}
	for _, dir := range dirs {
		keep, force := c.searchFilters(globs, types, dir)
		c.named(dir, c.cwd, shell.File{Access: checker.Read, Walk: &shell.Walk{Search: true, SkipIgnored: true, SkipGit: true, Keep: keep, Force: force}})
	}
}

// grep differs from ripgrep in that it drops ignored files whatever the glob says.
func (c *toolCall) grep(e *harness.Effect) {
	globs, dirs, all := c.optional(e.Include...), c.searched(e), c.mayBe(true, e.IgnoredIfTrue)
	if !c.hasPattern(e) {
		return
	}
	for _, dir := range dirs {
		keep, _ := c.searchFilters(globs, nil, dir)
		c.named(dir, c.cwd, shell.File{Access: checker.Read, Walk: &shell.Walk{Search: true, SkipIgnored: !all, SkipGit: !all, Keep: keep}})
	}
}

// searchFilters models the search of a folder. The harness may run ripgrep there, in
// the call's folder or in the root, and a glob starts from where it runs.
func (c *toolCall) searchFilters(globs, types []string, dir string) (keep, force func(rel string, isDir bool) bool) {
	// An error is reported when the search itself is judged.
	top, _ := c.paths.Resolve(worldpath.Join(c.cwd, dir), true)
	cwd, _ := c.paths.Resolve(c.cwd, true)
	search := ripgrep.Search{Globs: globs, Types: types}
	if top.Path != c.root || cwd.Path != c.root {
		search.Folder = path.Join("/", filepath.ToSlash(top.Path))
	}
	return search.Filters()
}

// readGlobs judges reading all that globs match, in any case.
func (c *toolCall) readGlobs(e *harness.Effect) {
	skipIgnored := !c.mayBe(false, e.IgnoredIfFalse)
	skipGit := !c.mayBe(false, e.GitIfFalse)
	excludes := slices.DeleteFunc(c.lists(e.Exclude...), func(glob string) bool { return !ripgrep.Matchable(glob) })
	for _, pattern := range c.subjects(e) {
		base, rest := patternBase(strings.ReplaceAll(pattern, `\`, "/"))
		if escapes(rest) {
			c.unknown("the pattern may lead out of the folder")
		}
		if rest != "" {
			// A name that only looks like a pattern is read as it is.
			c.named(pattern, c.cwd, shell.File{Access: checker.Read, IfExists: true, Walk: &shell.Walk{Follow: true}})
		}
		understood := rest != "" && ripgrep.Matchable(rest) && !strings.ContainsAny(rest, "(!") && !strings.Contains(rest, "[:")
		keep := func(rel string, isDir bool) bool {
			for _, exclude := range excludes {
				if !isDir && doublestar.MatchUnvalidated(exclude, path.Join(base, rel)) {
					return false
				}
			}
			return isDir || !understood || doublestar.MatchUnvalidated(strings.ToLower(rest), strings.ToLower(rel))
		}
		walk := &shell.Walk{Follow: true, SkipIgnored: skipIgnored, SkipGit: skipGit, Keep: keep}
		c.named(base, c.cwd, shell.File{Access: checker.Read, Walk: walk})
	}
}
