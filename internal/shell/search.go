package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/pattern/ripgrep"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// nameMatcher compiles a pattern for the last part of a path.
func nameMatcher(w word) (func(string) bool, bool) {
	if !w.known() || strings.Contains(w.text, "/") {
		return nil, false
	}
	return matcher(w.text, false)
}

func matchesAny(matchers []func(string) bool, name string) bool {
	return slices.ContainsFunc(matchers, func(match func(string) bool) bool { return match(name) })
}

// searched returns the operands of grep or rg that name files.
func (c *call) searched() (files []word, sure bool) {
	files = c.bound[len(c.bound)-1]
	return files, slices.ContainsFunc(files, func(w word) bool { return !w.many })
}

func (c *call) grep() {
	deep := c.name == "rgrep" || c.has("-r", "-R") ||
		slices.ContainsFunc(c.values("-d"), func(w word) bool { return w.open || strings.HasPrefix(w.text, "rec") })
	files, sure := c.searched()
	var walk *Walk
	if deep {
		walk = &Walk{Search: true, Follow: c.has("-R"), Keep: c.grepFilter()}
		if !sure {
			files = append(files, literal("."))
		}
	}
	for _, w := range files {
		c.access(checker.Read, w, walk)
	}
}

// grepFilter follows --include, --exclude and --exclude-dir. The last pattern
// that matches decides; if none does, a file is searched unless the first includes.
func (c *call) grepFilter() func(string, bool) bool {
	type filter struct {
		match   func(name string) bool
		include bool
	}
	var filters []filter
	var folders []func(string) bool
	for _, g := range c.given {
		if !g.named("--include", "--exclude", "--exclude-dir", "--exclude-from") || len(g.values) == 0 {
			continue
		}
		pat, include := g.values[0], g.named("--include")
		match, ok := nameMatcher(pat)
		switch {
		case g.named("--exclude-dir"):
			if ok {
				folders = append(folders, match)
			}
		case !ok || g.named("--exclude-from"):
			filters = append(filters, filter{include: include, match: func(string) bool { return include }})
		default:
			filters = append(filters, filter{include: include, match: func(name string) bool {
				if dependsOnLocale(pat.text, name) {
					return include
				}
				return match(name)
			}})
		}
	}
	if len(filters)+len(folders) == 0 {
		return nil
	}
	return func(rel string, dir bool) bool {
		if dir {
			return !matchesAny(folders, path.Base(rel))
		}
		for _, f := range slices.Backward(filters) {
			if f.match(path.Base(rel)) {
				return f.include
			}
		}
		return len(filters) == 0 || !filters[0].include
	}
}

func (c *call) ripgrep() {
	if c.has("--files") && !c.strange {
		for _, w := range c.operands {
			c.apply(usage.List, w)
		}
		return
	}
	if c.has("--type-list", "-V", "-h") && !c.strange {
		return
	}
	files, sure := c.searched()
	if (!sure && !c.in.piped) || (!sure && slices.ContainsFunc(c.values("-f"), func(w word) bool { return w.text == "-" })) {
		files = append(files, literal("."))
	}
	unrestricted := 0
	for _, g := range c.given {
		if g.named("-u") {
			unrestricted++
		}
	}
	for _, w := range files {
		walk := &Walk{
			Search:      true,
			Follow:      c.has("-L"),
			SkipIgnored: unrestricted == 0 && !c.has("--no-ignore", "--no-ignore-vcs", "--no-ignore-parent", "--ignore-file", "--no-ignore-dot", "--no-ignore-exclude"),
			SkipHidden:  unrestricted < 2 && !c.has("--hidden", "--ignore-file"),
		}
		c.ripgrepFilter(walk, w)
		c.access(checker.Read, w, walk)
	}
}

// ripgrepFilter follows --glob and --type. Both bring back hidden files, and
// --glob brings back ignored ones too.
func (c *call) ripgrepFilter(walk *Walk, root word) {
	if !c.has("-g", "--iglob", "-t") {
		return
	}
	search := ripgrep.Search{Folder: root.text}
	if isAbs(root.text) || strings.Contains(root.text, "..") {
		search.Folder = path.Join("/", c.place(root).Text)
	}
	for _, w := range c.values("-g") {
		if w.known() && !c.has("--glob-case-insensitive") {
			search.Globs = append(search.Globs, w.text)
		} else if !strings.HasPrefix(w.text, "!") {
			search.Globs = append(search.Globs, "*")
		}
	}
	if c.has("--iglob") {
		search.Globs = append(search.Globs, "*")
	}
	if types, more := knownStart(c.values("-t")); !more && !c.has("--type-add") {
		search.Types = types
	}
	keep, force := search.Filters()
	walk.Keep, walk.Force = keep, force
	if walk.SkipHidden && c.has("-t") {
		walk.SkipHidden = false
		walk.Keep = func(rel string, dir bool) bool {
			return keep(rel, dir) && (!dir || path.Base(rel)[0] != '.' || force(rel, dir))
		}
	}
}
