package cascade

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
)

// shortName is the length below which two names are alike by chance.
const shortName = 4

// maxCandidates bounds the names of a large tree that suggestions draw on.
const maxCandidates = 10_000

// checkFiles settles what it can from the named paths, and the rest in one walk.
func (c *census) checkFiles() {
	var open []mention
	var langs []*automata.Lang
	for _, m := range c.files {
		ids, err := m.fileIDs()
		switch {
		case err != nil, m.Value == "/", c.projected("file", ids):
		case m.exact() && m.Name != "name":
			c.checkPath(m)
		case !m.exact() && c.checkStart(m):
		default:
			open, langs = append(open, m), append(langs, ids)
		}
	}
	if len(open) == 0 {
		return
	}
	index, matched, left := automata.NewIndex(langs), make([]bool, len(open)), len(open)
	var hits []int32
	for f := range c.world.Files() {
		hits = index.Match(f.ID, hits[:0])
		for _, i := range hits {
			if !matched[i] {
				matched[i], left = true, left-1
			}
		}
		if left == 0 {
			return
		}
	}
	for i, m := range open {
		switch {
		case matched[i]:
		case m.exact():
			c.checkName(m)
		default:
			c.warn(m, fmt.Sprintf("no file in the world matches %q", m.Value), "paths start from the world's root; see the files with `umwelt materialize --level=outline`", nil)
		}
	}
}

// fileIDs returns the files that a mention is about.
func (m mention) fileIDs() (*automata.Lang, error) {
	cond := m.Cond
	cond.Negated = false
	if m.entityType == "dir" {
		cond = Cond{Kind: CondBeneath, Folder: []Cond{cond}}
	}
	_, ids, err := meaning("file", cond, m.protective)
	return ids, err
}

// checkPath is for one file or folder, named from the root.
func (c *census) checkPath(m mention) {
	spelt, folder := c.real.find(m.Value)
	_, exists := c.world.Facts("file", m.Value, 0)
	_, listed := c.world.Entity("file", m.Value)
	link := c.real.throughLink(m.Value)
	switch ignore, ignored := c.world.IgnoredBy(m.Value); {
	case link != "" && m.protective && !listed:
		c.warnOfLink(m, link)
	case m.entityType == "dir" && spelt != "" && !folder:
		c.warn(m, fmt.Sprintf("%s is a file, not a folder", m.Value), "write file#"+m.Value, nil)
	case spelt == m.Value && (exists || folder || m.protective):
	case spelt == m.Value && ignored:
		c.warn(m, fmt.Sprintf("%s is not in the world, because %s ignores it", m.Value, ignore.Span), `a discovery with "gitignore: false" brings it back`, nil)
	case spelt == m.Value:
		c.warn(m, fmt.Sprintf("%s is not in the world", m.Value), "a policy cannot add it; widen a discovery in the world", nil)
	default:
		what, help := "file", "paths start from the world's root"
		if m.entityType == "dir" {
			what = "folder"
		}
		guess := ""
		if hint, found := c.misplacedClass(m); found {
			help = hint
		} else if guess = c.nearPath(m.Value, diag.Suggest); guess != "" {
			help = fmt.Sprintf("did you mean %q?", guess)
		}
		c.warn(m, fmt.Sprintf("there is no %s %s", what, m.Value), help, nil)
		if guess != "" {
			c.diags[len(c.diags)-1].Respell(m.Value, guess, false)
		}
	}
}

func (c *census) warnOfLink(m mention, link string) {
	c.warn(m, fmt.Sprintf("%s is a symbolic link, so this rule does not cover what it leads to", link), "name the place that it leads to as well", nil)
}

// checkStart looks at the folder that a pattern starts with, and reports whether
// that settles it. A pattern is also about files not yet written, so it is in
// doubt only if it grants, or if its folder is one slip from a real one.
func (c *census) checkStart(m mention) bool {
	start := ""
	if m.Kind == CondGlob {
		start, _ = glob.Anchor("file", m.Value)
		start = start[:strings.IndexAny(start+"*", `*?[\`)]
	} else if m.Op == "^=" && !m.AnyCase && (m.Name == "path" || m.Name == "id") {
		start = m.Value
	}
	folder := start[:max(strings.LastIndexByte(start, '/'), 0)]
	if folder == "" {
		return m.protective
	}
	if spelt, _ := c.real.find(folder); spelt == folder {
		if link := c.real.throughLink(folder); link != "" && m.protective {
			c.warnOfLink(m, link)
		}
		_, held := c.world.Facts("file", folder+"/x", 0)
		return m.protective || held
	}
	guess := c.nearPath(folder, func(name string, siblings []string) (string, bool) {
		guess, found := diag.Suggest(name, siblings)
		isSurelyTypo := strings.EqualFold(name, guess) || (len(name) >= shortName && diag.OneSlipApart(name, guess))
		return guess, found && (!m.protective || isSurelyTypo)
	})
	if guess != "" {
		c.warn(m, fmt.Sprintf("there is no folder %s", folder), fmt.Sprintf("did you mean %q?", guess), nil)
		c.diags[len(c.diags)-1].Respell(folder, guess, false)
	}
	return guess != "" || m.protective
}

// nearPath returns the real path that a missing one was probably meant to be.
func (c *census) nearPath(id string, suggest func(string, []string) (string, bool)) string {
	if inside, absolute := strings.CutPrefix(id, c.world.Root+"/"); absolute {
		return "/" + inside
	}
	if len(c.diags) > maxSuggestions {
		return ""
	}
	near := ""
	for name := range strings.SplitSeq(id[1:], "/") {
		if !slices.ContainsFunc(c.real.entries(near, name), func(e realEntry) bool { return e.name == name }) {
			var found bool
			name, found = suggest(name, c.real.names(near))
			if !found {
				return ""
			}
		}
		near += "/" + name
	}
	return near
}

// checkName is for a name, in any folder, that no file of the world has.
func (c *census) checkName(m mention) {
	isDir := m.entityType == "dir"
	if c.names == nil {
		c.gatherNames()
	}
	spelt, folder := c.real.find("/" + m.Value)
	there := ignoresName(c.world, m.Value, isDir) || (spelt == "/"+m.Value && folder == isDir)
	// Load let a near miss pass only because the name itself is in the tree.
	alike := func(name string) bool { return strings.EqualFold(name, m.Value) }
	nearMiss := slices.ContainsFunc(c.names["dir"], alike) || slices.ContainsFunc(c.names[m.entityType], alike)
	if there || (nearMiss && c.real.anywhere(m.Value, isDir)) {
		if !m.protective && !isDir {
			c.warn(m, fmt.Sprintf("no file named %q is in the world", m.Value), "a policy cannot add it; widen a discovery in the world", nil)
		}
		return
	}
	message := fmt.Sprintf("no %s in the world is named %q", m.entityType, m.Value)
	if help, found := c.misplacedClass(m); found {
		c.warn(m, message, help, nil)
		return
	}
	c.warn(m, message, fmt.Sprintf("for one that may come to exist, write :glob(%q)", glob.Escape(m.Value)), func() []string { return c.names[m.entityType] })
}

// gatherNames keeps names to suggest.
func (c *census) gatherNames() {
	files, folders := map[string]bool{}, map[string]bool{}
	for f := range c.world.Files() {
		files[path.Base(f.ID)] = true
		if len(files) == maxCandidates {
			break
		}
	}
	for folder := range c.world.Folders() {
		folders[path.Base(folder)] = true
		if len(folders) == maxCandidates {
			break
		}
	}
	c.names = map[string][]string{"file": slices.Sorted(maps.Keys(files)), "dir": slices.Sorted(maps.Keys(folders))}
}
