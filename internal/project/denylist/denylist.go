// Package denylist words what a policy hides as gitignore patterns, for a harness
// that opens a file before it asks the hook and has deny rules of its own. Call [Of].
//
// Such rules know no context, and have few forms of exception. So a denial is left
// out unless it always holds and they can say it without denying what the policy may allow.
package denylist

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// List holds patterns in the form of [glob.Anchor]: "/**/.env", "/secrets/**".
type List struct {
	// Excepted are hidden but for the Exceptions. Whole are hidden with none.
	Excepted, Exceptions, Whole []string
	// Elsewhere are hidden outside the root. Each starts with "~/" or is absolute.
	Elsewhere []string

	project *project.Project
	// byContext has the files of each rule on reading that holds only in some contexts.
	byContext []*automata.Lang
}

// Of returns the list for a project. It depends on the world and the policy alone.
func Of(p *project.Project) (*List, error) {
	l := &List{project: p}
	for _, rule := range p.Program.Rules {
		if aboutReading(rule) && slices.ContainsFunc(rule.Shape.Dims, func(d cascade.Dim) bool { return d.Of != "" }) {
			l.byContext = append(l.byContext, rule.Shape.IDs)
		}
		if aboutReading(rule) && rule.Declaration.Value.Level == checker.Deny && len(rule.Shape.Dims) == 0 {
			if err := l.add(rule); err != nil {
				return nil, err
			}
		}
	}
	l.joinExceptions()
	return l, nil
}

// joinExceptions has one line stand for a folder in which every one of Excepted is spared.
func (l *List) joinExceptions() {
	for _, exception := range slices.Clone(l.Exceptions) {
		folder := path.Dir(exception)
		if folder == "/**" || !strings.HasSuffix(folder, "/**") {
			continue
		}
		var within []string
		for _, pattern := range l.Excepted {
			within = append(within, meet([]string{folder, pattern})...)
		}
		lacks := func(pattern string) bool { return !slices.Contains(l.Exceptions, pattern) }
		if len(within) > 1 && !slices.ContainsFunc(within, lacks) {
			l.Exceptions = slices.DeleteFunc(l.Exceptions, func(pattern string) bool { return slices.Contains(within, pattern) })
			l.Exceptions = append(l.Exceptions, folder)
		}
	}
}

func aboutReading(rule *compile.Rule) bool {
	property := rule.Declaration.Property.Name
	return rule.Shape.Type == "file" && (property == "visible" || property == "available")
}

// lifts says whether a grant can take effect where a denial matches too.
func lifts(grant, denial *compile.Rule) bool {
	isGrant := grant.Cause == checker.Rule && grant.Declaration.Property == denial.Declaration.Property && grant.Declaration.Value.Level != checker.Deny
	byImportance := grant.Declaration.Important && !denial.Declaration.Important
	return isGrant && denial.Cause == checker.Rule && (byImportance || slices.Contains(grant.Overrides, denial))
}

// A part is some of the files that a grant may match, and patterns which each of them matches.
type part struct {
	ids      *automata.Lang
	patterns []string
}

// partsOf returns all that a grant may match. If it wants a class, there is a part for
// each pattern by which the world gives that class.
func (l *List) partsOf(grant *compile.Rule) (parts []part, err error) {
	whole := part{grant.Shape.IDs, patternsOf(grant, false)}
	at := slices.IndexFunc(grant.Selector.Target.Conds, func(c cascade.Cond) bool { return c.Kind == cascade.CondClass && !c.Negated })
	if at < 0 {
		return []part{whole}, nil
	}
	for _, pattern := range classPatterns(l.project.World, grant.Selector.Target.Conds[at].Name) {
		ids, err := glob.Lang("file", pattern)
		if err == nil {
			ids, err = automata.Intersect(ids, whole.ids)
		}
		if err != nil {
			return nil, err
		}
		if !ids.Empty() {
			parts = append(parts, part{ids, append(slices.Clip(whole.patterns), pattern)})
		}
	}
	return parts, nil
}

func (l *List) add(denial *compile.Rule) error {
	hidden := denial.Shape.IDs
	// Each exception is some patterns, of which a file matches all.
	var exceptions [][]string
	for _, grant := range l.project.Program.Rules {
		if !lifts(grant, denial) || automata.Disjoint(grant.Shape.IDs, denial.Shape.IDs) {
			continue
		}
		parts, err := l.partsOf(grant)
		if err != nil {
			return err
		}
		for _, part := range parts {
			if hidden, err = automata.Minus(hidden, part.ids); err != nil {
				return err
			}
			if _, mounted := l.mountOf(part.ids); !mounted {
				exceptions = append(exceptions, part.patterns)
			}
		}
	}
	for _, pattern := range patternsOf(denial, true) {
		exceptions = append(exceptions, []string{pattern})
	}
	patterns := patternsOf(denial, false)
	if len(patterns) == 0 {
		return nil
	}
	pattern := meet(patterns)[0]
	if mount, mounted := l.mountOf(denial.Shape.IDs); mounted {
		l.addElsewhere(mount, pattern, hidden)
		return nil
	}

	var excepting []string
	for _, exception := range exceptions {
		excepting = append(excepting, meet(append(exception, pattern))...)
	}
	// The proof: whatever the lines deny in the root is hidden. A line about every name
	// would take in the folders too, beneath which no exception holds.
	if !l.denies(pattern, excepting, hidden) || (pattern == "/**" && len(excepting) > 0) {
		return nil
	}
	if len(excepting) == 0 {
		l.Whole = withAll(l.Whole, pattern)
	} else {
		l.Excepted, l.Exceptions = withAll(l.Excepted, pattern), withAll(l.Exceptions, excepting...)
	}
	// Programs keep their logins in the home folder under such names.
	if name, isName := strings.CutPrefix(pattern, "/**/."); isName && !strings.ContainsAny(name, "*?[/") {
		for _, mount := range l.project.Table.Mounts() {
			if mount.Root == "~" && hidden.Matches(mount.At+"/."+name) {
				l.Elsewhere = withAll(l.Elsewhere, "~/."+name)
			}
		}
	}
	return nil
}

// mountOf returns the mount in which all of some ids lie, if there is one.
func (l *List) mountOf(ids *automata.Lang) (checker.Mount, bool) {
	mount, rest, found := worldpath.MountOf(l.project.Table.Mounts(), ids.Prefix())
	return mount, found && rest != ""
}

// addElsewhere adds a pattern that lies in a mount. No exception can be made there.
func (l *List) addElsewhere(mount checker.Mount, pattern string, hidden *automata.Lang) {
	rest, inMount := strings.CutPrefix(pattern, glob.Escape(mount.At))
	isPortable := worldpath.FromHome(mount.Root) || path.IsAbs(mount.Root)
	ids, err := glob.Lang("file", pattern)
	// A harness's own sandbox fails to start if it is told to mask such files.
	isOfProcess := strings.HasPrefix(path.Join(mount.Root, rest), "/proc/")
	if err != nil || !inMount || !isPortable || isOfProcess {
		return
	}
	if within, err := automata.Subset(ids, hidden, glob.IDs("file")); within && err == nil {
		l.Elsewhere = withAll(l.Elsewhere, strings.Replace(glob.Escape(strings.TrimSuffix(mount.Root, "/")), `\~`, "~", 1)+rest)
	}
}

// denies says that a pattern, less its exceptions, matches some files in the root and only hidden ones.
func (l *List) denies(pattern string, exceptions []string, hidden *automata.Lang) bool {
	ids, err := glob.Lang("file", pattern)
	for _, mount := range l.project.Table.Mounts() {
		exceptions = append(slices.Clip(exceptions), glob.Escape(mount.At)+"/**")
	}
	for _, exception := range exceptions {
		var spared *automata.Lang
		if err == nil {
			spared, err = glob.Lang("file", exception)
		}
		if err == nil {
			ids, err = automata.Minus(ids, spared)
		}
	}
	// What is too complex to prove is left out.
	if err != nil {
		return false
	}
	_, some := ids.Witness(glob.IDs("file"))
	within, err := automata.Subset(ids, hidden, glob.IDs("file"))
	return some && within && err == nil
}

func withAll(list []string, patterns ...string) []string {
	for _, pattern := range patterns {
		if !slices.Contains(list, pattern) {
			list = append(list, pattern)
		}
	}
	return list
}

// maxVisited is how many files and folders [List.Others] looks at.
const maxVisited = 100_000

// Others returns patterns for what is hidden on this disk today and the list does not
// cover, such as files that are absent from the world. The nearest to the root come first.
func (l *List) Others() []string {
	whole, excepted, exceptions := langsOf(l.Whole), langsOf(l.Excepted), langsOf(l.Exceptions)
	var others []string
	visited := 0
	for folders := []string{"/"}; len(folders) > 0 && visited < maxVisited; folders = folders[1:] {
		entries, _ := os.ReadDir(l.project.World.PathOf(folders[0])) // nor can a harness read there
		visited += len(entries)
		for _, entry := range entries {
			id := path.Join(folders[0], entry.Name())
			switch {
			case entry.IsDir() && l.isEmptyToAgent(id):
				others = append(others, glob.Escape(id)+"/**")
			case entry.IsDir():
				folders = append(folders, id)
			case entry.Type()&fs.ModeSymlink != 0, matchesAny(whole, id), matchesAny(excepted, id) && !matchesAny(exceptions, id):
			case l.isAbsent(id), l.read(id).Verdict == checker.Deny && !matchesAny(l.byContext, id):
				others = append(others, glob.Escape(id))
			}
		}
	}
	return others
}

func (l *List) read(id string) checker.Decision {
	everything := checker.Context{Enforces: checker.AllDuties}
	return l.project.Table.Check(&checker.Request{Context: everything, Access: checker.Read, Type: "file", ID: id, Own: checker.NotOwn})
}

func (l *List) isAbsent(id string) bool { return l.read(id).Cause == checker.Absent }

// isEmptyToAgent says that no file beneath a folder is in the world.
func (l *List) isEmptyToAgent(folder string) bool {
	_, best := l.project.Table.Bounds(&checker.Request{Access: checker.Read, Type: "file", ID: folder + "/", Open: true})
	return best == checker.Deny && l.isAbsent(folder+"/file") && !slices.ContainsFunc(l.project.Table.Entities("file"), func(e checker.Entity) bool {
		return strings.HasPrefix(e.ID, folder+"/")
	})
}

func langsOf(patterns []string) (langs []*automata.Lang) {
	for _, pattern := range patterns {
		if ids, err := glob.Lang("file", pattern); err == nil {
			langs = append(langs, ids)
		}
	}
	return langs
}

func matchesAny(langs []*automata.Lang, id string) bool {
	return slices.ContainsFunc(langs, func(ids *automata.Lang) bool { return ids.Matches(id) })
}
