package lint

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

var templateSigns = sync.OnceValue(func() *regexp.Regexp {
	const banner = `(?im:^[ \t]*#.*((?-i:\bDO NOT (EDIT|MODIFY)\b)|\bdo not (edit|modify) this file\b|@generated\b|` +
		`\b(auto-?|automatically |file (is|was) |code )(generated|rendered)\b|\b(generated|rendered) from\b.*(template|\.(j2|jinja2?|tmpl|tpl|erb|jsonnet|cue))\b|ansible managed).*$|` +
		`^[ \t]*#[ \t]*(generated|rendered) (by|from|with)\b.*$)`
	const residue = `<%[=\-]?[^\n]*%>|<no value>|%!\w\((MISSING|NOVERB)\)|\[object Object\]|\B@[A-Z][A-Z_]{2,}@\B|\b__[A-Z][A-Z_]+__\b`
	return regexp.MustCompile(banner + "|" + residue)
})

// templates reports world files that a program seems to have written. What is
// reviewed is then the template, and what is enforced is something else.
func (l *linter) templates() {
	const help = "keep the world itself under review: `vars` and ${name} fill in values, and `include` makes a narrower variant"
	for _, source := range l.World.Sources {
		if snapshot.Is(source.Text) {
			continue
		}
		signs := templateSigns().FindAllStringIndex(source.Text, maxNotes)
		// What `umwelt init` writes is meant to be edited.
		signs = slices.DeleteFunc(signs, func(at []int) bool { return strings.Contains(source.Text[at[0]:at[1]], "umwelt init") })
		if len(signs) > 0 {
			l.diags.Warnf(generatedWorld, diag.Span{Source: source, Start: signs[0][0], End: signs[0][1]}, "this world looks generated from a template").Help = help
			continue
		}
		for _, ext := range []string{".j2", ".jinja", ".jinja2", ".tmpl", ".tpl", ".template", ".erb", ".mustache", ".in"} {
			if _, err := os.Lstat(l.onDisk(source.Name + ext)); err == nil {
				l.diags.Warnf(generatedWorld, source.At(1, 1, 0), "this world looks generated from the template %s beside it", path.Base(source.Name)+ext).Help = help
				break
			}
		}
	}
}

func (l *linter) onDisk(name string) string {
	return filepath.Join(l.World.Root, filepath.FromSlash(name))
}

// tools reports the listed tools whose arguments nothing describes.
func (l *linter) tools() {
	spellings := l.spellings()
	for _, e := range l.World.Listed("tool") {
		if !e.Described && !harness.Knows(e.ID) && !spellings[e.ID] {
			l.diags.Warnf(undescribedTool, e.Span, "nothing says what the arguments of tool#%s touch, so its calls are judged by its name and [arg-…] alone", e.ID).
				Helpf("list it under `entities` as {type: tool, id: %q, args: {path: read file, note: none}}, with its own arguments", e.ID)
		}
	}
}

// spellings returns the other names of pinned tools, whose calls are judged as that tool's.
func (l *linter) spellings() map[string]bool {
	names := map[string]bool{}
	for _, e := range l.World.Listed("tool") {
		for _, name := range e.Spellings {
			names[name] = true
		}
	}
	return names
}

// files makes one pass over today's files, for the lints that need them.
func (l *linter) files() {
	w := l.World
	var empty []world.Discovery
	for _, d := range w.Discoveries {
		// An included world's discovery may have been narrowed away on purpose.
		kept := d.Span.Source == w.Sources[0] || slices.ContainsFunc(w.Scopes, func(s world.Scope) bool { return s.Span == d.Span })
		switch {
		case d.Matcher == "acc" && d.Found == 0:
			l.diags.Warnf(emptyDiscovery, d.Span, "this discovery finds no RBAC.md, SOUL.md or SKILL.md").Helpf("correct its `root`, or remove it")
		case d.Matcher != "acc" && kept:
			empty = append(empty, d)
		}
	}
	secrets := l.newSecretFinder()
	for f := range w.Files() {
		if len(empty) > 0 {
			empty = slices.DeleteFunc(empty, func(d world.Discovery) bool { return d.IDs.Matches(f.ID) })
		}
		if secrets != nil {
			secrets.consider(f)
		} else if len(empty) == 0 {
			break
		}
	}
	if secrets != nil {
		secrets.report()
	}
	for _, d := range empty {
		l.reportEmptyDiscovery(d)
	}
}

func (l *linter) reportEmptyDiscovery(d world.Discovery) {
	prefix := d.IDs.Prefix()
	folder := prefix[:strings.LastIndexByte(prefix, '/')+1]
	ignore, ignored := l.World.IgnoredBy(folder + "x")
	if sample, ok := d.IDs.Witness(glob.IDs("file")); ok && !ignored {
		ignore, ignored = l.World.IgnoredBy(sample)
	}
	if !d.Ignorable && (ignored || l.World.IsFolder(folder)) {
		// Build output and dependencies are missing from every fresh clone.
		return
	}
	found := l.diags.Warnf(emptyDiscovery, d.Span, "this discovery finds no file")
	switch {
	case ignored && d.Ignorable:
		found.Message += ": git ignores all that it looks for"
		found.Helpf("add `gitignore: false` to it")
		if ignore.Span.Source != nil {
			found.Notef(ignore.Span, "ignored here")
		}
	case !l.World.IsFolder(folder):
		found.Message += ": there is no folder " + folder
		found.Helpf("correct the path, or if the folder is yet to be made, put # %s %s above it", marker, emptyDiscovery)
		if guess, ok := diag.Suggest(strings.TrimSuffix(folder, "/"), l.foldersBeside(folder)); ok {
			found.Helpf("did you mean %q?", strings.TrimPrefix(guess, "/")+"/").Respell(strings.Trim(folder, "/"), guess[1:], false)
		}
	default:
		found.Helpf("`include` and `exclude` are :glob() patterns that start from the discovery's `root`, %s", folder)
	}
}

func (l *linter) foldersBeside(folder string) []string {
	parent := path.Dir(strings.TrimSuffix(folder, "/"))
	entries, _ := os.ReadDir(l.onDisk(parent))
	var ids []string
	for _, e := range entries {
		if e.IsDir() {
			ids = append(ids, path.Join(parent, e.Name()))
		}
	}
	return ids
}
