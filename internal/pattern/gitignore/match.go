package gitignore

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
)

// Stack holds the files that apply in one folder, the outermost first.
type Stack []*File

// Ignores reports whether an entry of the folder dir is ignored by its own
// path. All that lies beneath an ignored folder is ignored too; the caller
// keeps track of that.
func (s Stack) Ignores(dir, name string, isFolder bool) bool {
	for _, f := range slices.Backward(s) {
		within := dir[len(f.dir):]
		best := lastMatch(f.byEnd[name[len(name)-1]], nil, within, name, isFolder)
		best = lastMatch(f.open, best, within, name, isFolder)
		if best != nil {
			return !best.negated
		}
	}
	return false
}

// lastMatch returns the last rule that matches, if it comes after best.
func lastMatch(rules []*rule, best *rule, dir, name string, isFolder bool) *rule {
	for _, r := range slices.Backward(rules) {
		if best != nil && r.index < best.index {
			break
		}
		if (isFolder || !r.folderOnly) && r.admits(name) && r.matches(dir, name) {
			return r
		}
	}
	return best
}

func (r *rule) matches(dir, name string) bool {
	at := r.paths.Start()
	if r.anchored {
		at = r.paths.Run(at, dir)
	}
	return r.paths.Accepts(r.paths.Run(r.paths.Run(at, "/"), name))
}

// admits is a quick test that every matching name passes.
func (r *rule) admits(name string) bool {
	if r.exact {
		return name == r.head
	}
	return strings.HasSuffix(name, r.tail) && strings.HasPrefix(name, r.head)
}

// mayMeet is false only if no name can match both rules.
func (r *rule) mayMeet(other *rule) bool {
	switch {
	case r.exact:
		return other.admits(r.head)
	case other.exact:
		return r.admits(other.head)
	}
	return (strings.HasPrefix(r.head, other.head) || strings.HasPrefix(other.head, r.head)) &&
		(strings.HasSuffix(r.tail, other.tail) || strings.HasSuffix(other.tail, r.tail))
}

// Spare drops the lines that match a folder, so that they cannot hide it.
func (s Stack) Spare(dir, name string) {
	for _, f := range s {
		hides := func(r *rule) bool { return !r.negated && r.matches(dir[len(f.dir):], name) }
		f.rules, f.open = slices.DeleteFunc(f.rules, hides), slices.DeleteFunc(f.open, hides)
		for end, rules := range f.byEnd {
			f.byEnd[end] = slices.DeleteFunc(rules, hides)
		}
	}
}

// Line is what one line really ignores.
type Line struct {
	// Paths holds files, not folders: those that the line matches and those
	// beneath a folder that it matches, less what later lines take back.
	Paths *automata.Lang
	// Beneath is the part of Paths that lies beneath an ignored folder, where git
	// reads no further .gitignore. It is nil for a line that is hardly about folders.
	Beneath *automata.Lang
	Span    diag.Span
}

// maxSplit is how many lines that do not end in a slash get a [Line.Beneath],
// each of which is one more language to build.
const maxSplit = 300

// Lines returns one language for each line that ignores something. Their union
// is what the files ignore together.
func Lines(files []*File, diags *diag.List) []Line {
	// In this order, the files beneath a folder follow its own without a gap.
	files = slices.SortedFunc(slices.Values(files), func(a, b *File) int { return strings.Compare(a.dir+"/", b.dir+"/") })
	var lines []Line
	var meter automata.Meter
	minus, join := remember(automata.Minus), remember(withBeneath)
	split := 0
	for i, f := range files {
		var negations []negation
		for _, below := range files[i:] {
			if !strings.HasPrefix(below.dir+"/", f.dir+"/") {
				break
			}
			for _, r := range below.rules {
				if r.negated {
					negations = append(negations, negation{r, below == f, r.paths.Prepend(below.dir[len(f.dir):])})
				}
			}
		}
		for _, r := range f.batched(negations) {
			if r.negated {
				continue
			}
			build := func() (*automata.Lang, error) { return r.ignored(negations, minus, join) }
			var paths *automata.Lang
			var err error
			// A joined rule is large because it is many, which is no sign of a costly pattern.
			if r.joined {
				paths, err = build()
			} else {
				paths, err = meter.Charge(build)
			}
			if err != nil {
				tooComplex(diags, r.span, err)
				continue
			}
			if paths.Empty() {
				continue
			}
			line := Line{Paths: paths.Prepend(f.dir), Span: r.span}
			// A line such as "*.log" is meant for files, and one such as "build" may be for either.
			isForFiles := !r.anchored && r.head == "" && !r.mayBeFolders
			switch {
			case r.folderOnly:
				line.Beneath = line.Paths
			case !isForFiles && (split < maxSplit || r.joined):
				split++
				asFolder := *r
				asFolder.folderOnly = true
				if beneath, err := asFolder.ignored(negations, minus, join); err == nil && !beneath.Empty() {
					line.Beneath = beneath.Prepend(f.dir)
				}
			}
			lines = append(lines, line)
		}
	}
	return lines
}

// negation is a ! line, with its paths as seen from a file at or above its own.
type negation struct {
	rule     *rule
	sameFile bool
	paths    *automata.Lang
}

// yieldsTo reports whether a negation may take back some of what the rule matches.
func (r *rule) yieldsTo(n negation) bool {
	isEarlier := n.sameFile && n.rule.index < r.index
	return !r.joined && !isEarlier && r.mayMeet(n.rule)
}

func (r *rule) ignored(negations []negation, minus, join operation) (*automata.Lang, error) {
	// Lines such as "logs/*" differ only in their folder. With that taken off, and the
	// last negations first, they repeat one another's operations, which are remembered.
	folder := r.paths.Key().Prefix
	folder = folder[:max(strings.LastIndexByte(folder, '/'), 0)]
	files := r.paths.After(folder)
	folders := files
	var err error
	for _, n := range slices.Backward(negations) {
		if !r.yieldsTo(n) || !n.paths.Viable(folder) {
			continue
		}
		n.paths = n.paths.After(folder)
		same := files == folders
		if folders, err = minus(folders, n.paths); err != nil {
			return nil, err
		}
		switch {
		case n.rule.folderOnly || r.folderOnly:
		case same:
			files = folders
		default:
			if files, err = minus(files, n.paths); err != nil {
				return nil, err
			}
		}
	}
	if r.folderOnly {
		files = automata.None()
	}
	paths, err := join(files, folders)
	if err != nil {
		return nil, err
	}
	return paths.Prepend(folder), nil
}

// withBeneath returns some files, and all that lies beneath some folders.
func withBeneath(files, folders *automata.Lang) (*automata.Lang, error) {
	if files == folders {
		return automata.Build(automata.Seq(automata.Of(files), automata.Alt(automata.Text(""), automata.Seq(automata.Text("/"), automata.AnyText()))))
	}
	beneath, err := automata.Build(automata.Seq(automata.Of(folders), automata.Text("/"), automata.AnyText()))
	if err != nil {
		return nil, err
	}
	return automata.Union(files, beneath)
}

type operation func(a, b *automata.Lang) (*automata.Lang, error)

// remember spares an operation the lines that many files share.
func remember(op operation) operation {
	results := map[[2]automata.Key]*automata.Lang{}
	return func(a, b *automata.Lang) (*automata.Lang, error) {
		key := [2]automata.Key{a.Key(), b.Key()}
		if known := results[key]; known != nil {
			return known, nil
		}
		result, err := op(a, b)
		results[key] = result
		return result, err
	}
}
