package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// found is a file that find looks at.
type found struct {
	// name is the path as find prints it.
	name string
	kind kind
	// pruned says that -prune has certainly been reached.
	pruned bool
}

// predicate is a part of find's expression. It says whether it may be true and
// may be false. sure says that it is certainly reached.
type predicate func(f *found, sure bool) (yes, no bool)

// action is a predicate that does something, and the files that may reach it.
type action struct {
	name    string
	command []word
	batch   bool
	files   []found
}

// finder parses find's expression and runs it on the files there today.
type finder struct {
	*call
	words   []word
	actions []*action
	// sample is a name for the actions to be judged on if nothing is found.
	sample             string
	minDepth, maxDepth int
	follow, followTop  bool
	depthFirst, failed bool
	nesting            int
}

func (c *call) find() {
	f := &finder{call: c, words: c.args, maxDepth: maxEntries, sample: "*"}
	for len(f.words) > 0 && f.words[0].known() && oneOf(f.words[0].text, "-L", "-H", "-P", "-O1", "-O2", "-O3", "-E", "--") {
		f.follow = f.follow || f.words[0].text == "-L"
		f.followTop = f.followTop || f.words[0].text == "-H"
		f.words = f.words[1:]
	}
	var roots []word
	for len(f.words) > 0 && !strings.HasPrefix(f.words[0].text, "-") && !oneOf(f.words[0].text, "(", "!") {
		f.failed = f.failed || (f.words[0].maybeOption() && f.words[0].trust == wild)
		roots, f.words = append(roots, f.words[0]), f.words[1:]
	}
	if !slices.ContainsFunc(roots, func(w word) bool { return !w.many }) {
		roots = append(roots, literal("."))
	}
	for _, root := range roots {
		c.apply(usage.List, root)
	}
	test := f.alternatives()
	for len(f.words) > 0 { // a stray bracket
		f.words, f.failed = f.words[1:], true
		test = both(test, f.alternatives())
	}
	if len(f.actions) == 0 {
		test = both(test, f.act("-print"))
	}
	// Whatever the tests are, an expression with no such word only prints.
	if f.failed && slices.ContainsFunc(c.args, mayAct) {
		c.unknown("the expression given to find is not understood")
	}
	searched, complete := false, false
	search := func() bool {
		if !searched {
			searched, complete = true, f.search(roots, test)
		}
		return complete
	}
	for _, act := range f.actions {
		if oneOf(act.name, "-delete", "-exec", "-execdir", "-ok", "-okdir") {
			f.perform(act, f.targets(act, roots, search()))
		}
	}
	c.passed, c.out = true, stream{}
	if act := f.actions[0]; len(f.actions) == 1 && oneOf(act.name, "-print", "-print0") && !f.failed {
		if act.name == "-print" {
			c.out.sep = '\n'
		}
		c.out.items = func() ([]string, bool) {
			if !search() {
				return nil, false
			}
			names, _ := knownStart(f.targets(act, roots, true))
			return names, true
		}
	}
}

// mayAct reports whether a word could make some version of find write, run or read a file.
func mayAct(w word) bool {
	return w.open || hasAnyPrefix(w.text, "-exec", "-ok", "-delete", "-rm", "-fprint", "-fls", "-files0") || w.text == "-f"
}

// targets returns the words that an action is given.
func (f *finder) targets(act *action, roots []word, complete bool) []word {
	var targets []word
	for _, file := range act.files {
		targets = append(targets, literal(file.name))
	}
	switch {
	case !complete:
		return append(targets[:min(len(targets), maxNesting)], word{text: "./", open: true})
	case len(targets) == 0:
		// As with a glob that matches nothing, the pattern stands for itself.
		return []word{literal(strings.TrimSuffix(roots[0].text, "/") + "/" + f.sample)}
	}
	return targets
}

func (f *finder) perform(act *action, targets []word) {
	f.in = stream{}
	inPlace := strings.HasSuffix(act.name, "dir")
	if act.batch && !inPlace {
		for i := range targets {
			targets[i].loose = !targets[i].open
		}
		if targets[len(targets)-1].open {
			targets = append(targets, anyWords(tame))
		}
		f.run(slices.Concat(act.command[:len(act.command)-1], targets), false)
		return
	}
	home := f.st
	for i, target := range targets {
		switch {
		case !f.step():
			return
		case act.name == "-delete":
			folder := i < len(act.files) && act.files[i].kind == isFolder
			if !target.is(".") {
				f.file(File{Access: checker.Delete, Path: f.place(target), NoFollow: true, Folder: folder})
			}
			continue
		case inPlace && target.open:
			f.st = home.in("")
		case inPlace:
			f.st = f.moved(literal(dirname(target.text)))
			target = literal("./" + path.Base(target.text))
		}
		command := replaceAll(act.command, "{}", target)
		if act.batch { // more names from the same folder may follow
			command[len(command)-1].loose = !target.open
		}
		f.run(command, false)
		f.st = home
	}
}

// search runs the expression on all beneath the roots, and reports whether it saw all.
func (f *finder) search(roots []word, test predicate) bool {
	var visit func(name string, k kind, depth int) bool
	visit = func(name string, k kind, depth int) bool {
		p := f.place(literal(name)).Text
		if k == isLink && (f.follow || (depth == 0 && f.followTop)) {
			if kinds := f.disk.kinds(p); slices.Contains(kinds, isFolder) {
				k = isFolder
			} else if slices.Contains(kinds, isFile) {
				k = isFile
			}
		}
		file := found{name: name, kind: k}
		if depth >= f.minDepth {
			test(&file, true)
		}
		if slices.ContainsFunc(f.actions, func(act *action) bool { return len(act.files) > maxWords }) || depth > maxNesting {
			return false
		}
		if k != isFolder || depth >= f.maxDepth || (file.pruned && !f.depthFirst) {
			return true
		}
		entries, ok := f.disk.list(p)
		for _, e := range entries {
			ok = ok && visit(strings.TrimSuffix(name, "/")+"/"+e.name, e.kind, depth+1)
		}
		return ok
	}
	complete := true
	for _, root := range roots {
		p := f.place(root)
		if p.Open {
			complete = false
			continue
		}
		for _, resolved := range f.disk.resolve(p.Text, false) {
			for _, c := range f.disk.copies(resolved) {
				complete = visit(root.text, c.kind, 0) && complete
			}
		}
	}
	return complete
}

func (f *finder) at(texts ...string) bool {
	if len(f.words) == 0 || !f.words[0].known() || !slices.Contains(texts, f.words[0].text) {
		return false
	}
	f.words = f.words[1:]
	return true
}

func maybe(*found, bool) (yes, no bool)  { return true, true }
func always(*found, bool) (yes, no bool) { return true, false }

func not(p predicate) predicate {
	return func(f *found, sure bool) (yes, no bool) {
		no, yes = p(f, sure)
		return yes, no
	}
}

func both(p, q predicate) predicate {
	return func(f *found, sure bool) (yes, no bool) {
		yes, no = p(f, sure)
		if !yes {
			return false, no
		}
		yes, alsoNo := q(f, sure && !no)
		return yes, no || alsoNo
	}
}

func (f *finder) alternatives() predicate {
	p := f.conjunction()
	for {
		switch {
		case f.at("-o", "-or"):
			p = not(both(not(p), not(f.conjunction())))
		case f.at(","):
			f.failed = true
			p = both(maybe, not(both(not(both(p, maybe)), not(f.conjunction()))))
		default:
			return p
		}
	}
}

func (f *finder) conjunction() predicate {
	p := predicate(always)
	for len(f.words) > 0 && (!f.words[0].known() || !oneOf(f.words[0].text, "-o", "-or", ",", ")")) {
		if !f.at("-a", "-and") {
			p = both(p, f.primary())
		}
	}
	return p
}

func (f *finder) primary() predicate {
	f.nesting++
	if f.nesting > maxPattern || len(f.words) == 0 {
		f.words, f.failed = nil, true
		return maybe
	}
	if f.at("!", "-not") {
		return not(f.primary())
	}
	if f.at("(") {
		p := f.alternatives()
		f.failed = !f.at(")") || f.failed
		return p
	}
	w := f.words[0]
	f.words = f.words[1:]
	if oneOf(w.text, "-exec", "-execdir", "-ok", "-okdir") {
		return f.exec(w.text)
	}
	options := f.spec.OptionsAt(nil)
	i := slices.IndexFunc(options, func(o *usage.Option) bool { return slices.Contains(o.Names, w.text) })
	roles := []usage.Role{usage.Text}
	switch {
	case w.known() && i >= 0:
		roles = options[i].Values
	case !w.known() || !strings.HasPrefix(w.text, "-newer"):
		// find refuses a stray word, but an unknown one may be any action.
		f.failed = f.failed || strings.HasPrefix(w.text, "-") || (w.maybeOption() && w.trust == wild)
		return maybe
	}
	values := make([]word, len(roles))
	for j, role := range roles {
		values[j] = anyWord(wild)
		if len(f.words) > 0 {
			if next := f.words[0]; next.shifts() {
				f.failed = f.failed || (next.many && next.trust == wild) || strings.HasPrefix(next.text, "-") ||
					(next.many && slices.ContainsFunc(f.words, func(w word) bool { return hasAnyPrefix(w.text, "-exec", "-ok", "-delete", "-f") }))
			} else {
				values[j] = next
			}
			f.words = f.words[1:]
		}
		f.apply(role, values[j])
	}
	return f.predicate(w.text, append(values, word{})[0])
}

func (f *finder) predicate(name string, value word) predicate {
	switch name {
	case "-name", "-iname", "-path", "-ipath", "-wholename", "-iwholename":
		match, ok := matcher(value.text, name[1] == 'i')
		base := name == "-name" || name == "-iname"
		if !ok || !value.known() {
			return maybe
		}
		if base && f.sample == "*" && !strings.Contains(value.text, "/") {
			f.sample = value.text
		}
		return func(file *found, _ bool) (yes, no bool) {
			text := file.name
			if base {
				text = path.Base(text)
			}
			if dependsOnLocale(value.text, text) {
				return true, true
			}
			yes = match(text)
			return yes, !yes
		}
	case "-type":
		want, ok := map[string]kind{"f": isFile, "d": isFolder, "l": isLink}[value.text]
		if ok && value.known() {
			return func(file *found, _ bool) (yes, no bool) { return file.kind == want, file.kind != want }
		}
	case "-maxdepth", "-mindepth":
		n, err := strconv.Atoi(value.text)
		known := err == nil && value.known()
		switch {
		case name == "-mindepth" && known:
			f.minDepth = n
		case name == "-mindepth":
			f.minDepth, f.depthFirst = 0, true
		case known:
			f.maxDepth = n
		default:
			f.maxDepth = maxEntries
		}
		return always
	case "-depth", "-d", "-follow":
		f.follow, f.depthFirst = f.follow || name == "-follow", f.depthFirst || name != "-follow"
		return always
	case "-prune":
		return func(file *found, sure bool) (yes, no bool) {
			file.pruned = file.pruned || sure
			return true, false
		}
	case "-delete":
		f.depthFirst = true
		return both(f.act(name), maybe)
	case "-print", "-print0", "-printf", "-ls", "-fprint", "-fprint0", "-fprintf", "-fls":
		return f.act(name)
	}
	return maybe
}

func (f *finder) act(name string) predicate {
	act := &action{name: name}
	f.actions = append(f.actions, act)
	return func(file *found, _ bool) (yes, no bool) {
		act.files = append(act.files, *file)
		return true, false
	}
}

func (f *finder) exec(name string) predicate {
	p := both(f.act(name), maybe)
	act := f.actions[len(f.actions)-1]
	for !f.at(";") && len(f.words) > 0 {
		if n := len(act.command); n > 0 && act.command[n-1].is("{}") && f.at("+") {
			act.batch = true
			break
		}
		// A word that turns out to be ";" ends the command, and the rest is find's again.
		if w := f.words[0]; (w.open && w.text == "" && w.trust == wild) || (w.loose && w.text == ";") {
			f.failed = true
		}
		act.command, f.words = append(act.command, f.words[0]), f.words[1:]
	}
	return p
}
