package diff

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/checkout"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	worldSuffix  = ".world.yml"
	policySuffix = ".umw"
)

// survey compares all the projects in two trees.
type survey struct {
	trees [2]*tree
	opts  Options
	// repo is set if the trees are versions of one repository.
	repo *checkout.Repository
	// unseen says what has no old text to compare.
	unseen []string
	// read holds the files that some project reads, and included the worlds that another includes.
	read, included map[string]bool
}

// pair is what governs one place, before and after.
type pair [2]*version

func findPair(trees [2]*tree, opts [2]project.Options) (p pair, err error) {
	for i, t := range trees {
		if p[i], err = t.find(opts[i]); err != nil {
			return pair{}, err
		}
	}
	return p, nil
}

// key is the same for pairs with the same files.
func (p pair) key() string {
	var names []string
	for _, v := range p {
		for _, file := range append([]string{v.files.World}, v.files.Policies...) {
			name, _ := v.rel(file)
			names = append(names, name)
		}
		names = append(names, "")
	}
	return strings.Join(names, "\x00")
}

// world names the pair's world file, the later one if there is one.
func (p pair) world() string {
	v := either(p[1].files.World != "", p[1], p[0])
	name, _ := v.rel(v.files.World)
	return name
}

// run compares the project that the options lead to, and unless they name it, all the others.
func (s *survey) run(nearest [2]project.Options) (*Report, error) {
	s.read, s.included = map[string]bool{}, map[string]bool{}
	first, err := findPair(s.trees, nearest)
	if err == nil {
		err = bothLack(first, s.opts.Options)
	}
	var pairs []pair
	if err == nil {
		pairs = append(pairs, first)
	}
	hasNearest := err == nil
	if !s.opts.namesProject() {
		pairs = s.addGoverning(pairs)
	}
	governing := len(pairs)
	if !s.opts.namesProject() {
		pairs = s.addNamed(pairs)
	}
	if len(pairs) == 0 {
		return nil, err
	}
	reports := make([]*Report, len(pairs))
	for i, p := range pairs {
		if reports[i], err = s.compare(p, i == 0 && hasNearest); err != nil {
			return nil, err
		}
		// Only the report is kept, so that memory does not grow with the number of worlds.
		p[0].project, p[1].project = nil, nil
	}
	all := newReport()
	for i, p := range pairs {
		// A world that is only there to be included is compared through those that include it,
		// unless an agent in its folder would find it and it loads alone.
		isPart := s.included[p.world()] && len(p[1].opts.Policies) == 0 && path.Base(p.world()) != project.WorldName
		governs := i < governing && len(reports[i].Invalid) == 0
		if !isPart || governs || (i == 0 && hasNearest) {
			all.absorb(reports[i], p.world(), len(pairs) > 1)
		}
	}
	if !s.opts.namesProject() {
		s.strays(all)
	}
	s.hooks(all)
	all.Incomplete, all.unseen = append(all.Incomplete, s.unseen...), len(s.unseen)
	return all, nil
}

// bothLack refuses a name that is on neither side, which is likely a slip.
func bothLack(p pair, named project.Options) error {
	from, to := p[0], p[1]
	if from.files.World == "" && to.files.World == "" {
		if named.World == "" {
			return fmt.Errorf("neither %s nor %s has a %s; run `umwelt init`, or name a world with -w FILE", from.name, to.name, project.WorldName)
		}
		return fmt.Errorf("neither %s nor %s has the world %s", from.name, to.name, named.World)
	}
	for i, policy := range named.Policies {
		if slices.Contains(from.missing, i) && slices.Contains(to.missing, i) {
			return fmt.Errorf("neither %s nor %s has the policy %s", from.name, to.name, policy)
		}
	}
	return nil
}

// names returns the files of either tree with a suffix.
func (s *survey) names(suffix string) []string {
	all := slices.Concat(s.trees[0].names, s.trees[1].names)
	all = slices.DeleteFunc(all, func(name string) bool { return !strings.HasSuffix(name, suffix) })
	return slices.Compact(slices.Sorted(slices.Values(all)))
}

// add appends the pair that a search from a folder finds, unless it is there. A
// world or a policy that is not empty is named, from that folder.
func (s *survey) add(pairs []pair, dir, world, policy string) []pair {
	var opts [2]project.Options
	for i, t := range s.trees {
		opts[i] = project.Options{Dir: t.path(dir), World: world, Reading: s.opts.Reading}
		if policy != "" {
			opts[i].Policies = []string{policy}
		}
	}
	p, err := findPair(s.trees, opts)
	if err != nil && world != "" && policy == "" {
		// Where several policies could be meant, the world is compared with none.
		return s.add(pairs, dir, world, strings.TrimSuffix(world, worldSuffix)+policySuffix)
	}
	if err != nil || bothLack(p, project.Options{}) != nil || slices.ContainsFunc(pairs, func(other pair) bool { return other.key() == p.key() }) {
		return pairs
	}
	return append(pairs, p)
}

// addGoverning adds what an agent would find from each folder with a world or the
// usual policy. Where a world comes or goes, the one above it is the other side.
func (s *survey) addGoverning(pairs []pair) []pair {
	for _, name := range slices.Concat(s.names(worldSuffix), s.names(policySuffix)) {
		if strings.HasSuffix(name, worldSuffix) || path.Base(name) == project.PolicyName {
			pairs = s.add(pairs, path.Dir(name), "", "")
		}
	}
	return pairs
}

// addNamed adds each world by its name, with the policy that is found from its
// folder, and with x.umw for x.world.yml.
func (s *survey) addNamed(pairs []pair) []pair {
	policies := s.names(policySuffix)
	for _, name := range s.names(worldSuffix) {
		dir, base := path.Dir(name), path.Base(name)
		namesake := strings.TrimSuffix(name, worldSuffix) + policySuffix
		switch {
		case base == project.WorldName:
		case slices.Contains(policies, namesake):
			pairs = s.add(pairs, dir, base, path.Base(namesake))
		default:
			pairs = s.add(pairs, dir, base, "")
		}
	}
	return pairs
}

func (s *survey) compare(p pair, isNearest bool) (*Report, error) {
	loaded := make(chan error)
	go func() { loaded <- p[1].load() }()
	if err := cmp.Or(p[0].load(), <-loaded); err != nil {
		return nil, err
	}
	if err := s.noteInputs(p); err != nil {
		return nil, err
	}
	if len(p[0].errors)+len(p[1].errors) == 0 {
		return compareVersions(p[0], p[1])
	}
	r := newReport()
	// A repository may keep broken worlds on purpose, as a test's input.
	if !isNearest && s.isUntouched(p) {
		return r, nil
	}
	for _, v := range p {
		if len(v.errors) > 0 {
			r.Invalid = append(r.Invalid, Invalid{v.name, v.errors})
			r.Incomplete = append(r.Incomplete, "the world or the policy in "+v.name+" has errors, so nothing was compared")
		}
	}
	return r, nil
}

// noteInputs records what a pair reads, and which of that has no old text.
func (s *survey) noteInputs(p pair) error {
	for _, v := range p {
		for _, file := range v.inputs() {
			name, _ := v.rel(file)
			s.read[name] = true
		}
		for _, source := range v.project.World.Sources[1:] {
			name, _ := v.rel(filepath.Join(v.project.World.Root, filepath.FromSlash(source.Name)))
			s.included[name] = true
		}
	}
	from := p[0]
	if s.repo == nil {
		return nil
	}
	for _, file := range from.inputs() {
		name, inside := from.rel(file)
		if inside && slices.Contains(from.copied.Borrowed, name) {
			s.cannotSee(name, "git ignores it")
		}
		actual, err := filepath.EvalSymlinks(file)
		if _, leadsInside := from.rel(actual); err != nil || leadsInside {
			continue
		}
		// Its new text would stand for the old, and hide a change.
		if worldpath.Within(actual, s.repo.Top) {
			return fmt.Errorf("in %s, the world or the policy reaches %s from outside the repository, so its old text cannot be used; name it by a relative path, or compare two folders with --from and --to", from.name, actual)
		}
		if rel, err := filepath.Rel(s.repo.Top, actual); err == nil {
			actual = filepath.ToSlash(rel)
		}
		s.cannotSee(actual, "it lies outside the repository")
	}
	return nil
}

func (s *survey) cannotSee(name, why string) {
	if text := fmt.Sprintf("%s was not compared: %s, so today's text stood for the old", name, why); !slices.Contains(s.unseen, text) {
		s.unseen = append(s.unseen, text)
	}
}

func (s *survey) isUntouched(p pair) bool {
	for _, v := range p {
		for _, file := range v.inputs() {
			if name, inside := v.rel(file); inside && !s.isSame(name) {
				return false
			}
		}
	}
	return true
}

// isSame reports whether both trees have a file with the same text. Git may have
// converted the line endings of one.
func (s *survey) isSame(name string) bool {
	var texts [2][]byte
	for i, t := range s.trees {
		data, err := os.ReadFile(t.path(name))
		if err != nil {
			return false
		}
		texts[i] = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	}
	return bytes.Equal(texts[0], texts[1])
}

// strays names the policies that changed and that no world reads. Something may name one with -p.
func (s *survey) strays(r *Report) {
	for _, name := range s.trees[1].names {
		if strings.HasSuffix(name, policySuffix) && !s.read[name] && !s.isSame(name) {
			r.Incomplete = append(r.Incomplete, name+" changed, but no world reads it; compare it with `umwelt diff -w WORLD -p "+name+"`")
		}
	}
}

func compareVersions(from, to *version) (r *Report, err error) {
	before, after := from.project, to.project
	// A table holds the digests of its inputs, so equal tables have equal assertions too.
	r = newReport()
	if !bytes.Equal(before.Bytes, after.Bytes) {
		if r, err = Compare(before, after); err != nil {
			return nil, err
		}
	}
	if from.base == "" {
		return r, nil
	}
	old, _ := filepath.Rel(from.base, before.World.Root)
	now, _ := filepath.Rel(to.base, after.World.Root)
	r.roots = [2]string{filepath.ToSlash(old), filepath.ToSlash(now)}
	if from.files.World == "" || to.files.World == "" || old == now || before.World.Root == after.World.Root {
		return r, nil
	}
	ch := &Change{Verb: changed, Cause: "the world's root", Note: "it was " + r.roots[0] + " and is " + r.roots[1] + ", so each id names another file"}
	if was, _ := from.rel(from.files.World); was != (pair{from, to}).world() {
		ch.Note = "where " + was + " governed, " + (pair{from, to}).world() + " does now; " + ch.Note
	}
	ch.Example = &query.Query{Entity: "file#/" + after.World.Inputs[0].Path, Property: "visible"}
	space, err := prove.NewSpace(before, after)
	if err != nil {
		return nil, err
	}
	answers := space.Ask(*ch.Example).Answers
	ch.Before, ch.After = said(answers[0]), said(answers[1])
	r.add(true, ch)
	return r, nil
}

// absorb adds one world's report. Among several, each entry names its worlds,
// and its position starts from the top.
func (r *Report) absorb(part *Report, world string, amongSeveral bool) {
	r.Invalid = append(r.Invalid, part.Invalid...)
	if !amongSeveral {
		r.Widened, r.Narrowed, r.World, r.Incomplete = part.Widened, part.Narrowed, part.World, part.Incomplete
		return
	}
	type identity struct{ verb, cause, source, note string }
	merge := func(into *[]*Change, changes []*Change) {
		// A file that several worlds share is one cause.
		known := map[identity]*Change{}
		for _, ch := range *into {
			known[identity{ch.Verb, ch.Cause, ch.Source, ch.Note}] = ch
		}
		for _, ch := range changes {
			if ch.Source != "" && !strings.HasPrefix(ch.Source, packs.Prefix) {
				ch.Source = path.Join(either(ch.Verb == removed, part.roots[0], part.roots[1]), ch.Source)
			}
			switch same := known[identity{ch.Verb, ch.Cause, ch.Source, ch.Note}]; {
			case same == nil:
				ch.Worlds, *into = []string{world}, append(*into, ch)
			case !slices.Contains(same.Worlds, world):
				same.Worlds = append(same.Worlds, world)
			}
		}
	}
	merge(&r.Widened, part.Widened)
	merge(&r.Narrowed, part.Narrowed)
	for _, text := range part.World {
		r.World = append(r.World, world+": "+text)
	}
	for _, text := range part.Incomplete {
		r.Incomplete = append(r.Incomplete, world+": "+text)
	}
}
