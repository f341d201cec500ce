package checker

import (
	"slices"
	"strings"
)

// field is the part of a request that a test looks at.
type field uint8

const (
	idField   field = iota // of the context in slot
	factField              // a class or attribute of the entity in slot
	taskField
	accessField
	methodField
	schemeField
	portField
	pathField
	operandsField
	wordsField
	flagField
	argField
	requestedField
	ownField
	ignoredField
	ignoredFolderField // only the guard on .gitignore files tests it
	fields             // how many there are
)

// test is one condition of a rule, apart from its target's id.
type test struct {
	field field
	slot  uint8
	// absent says that the test passes where the field has no value. A test of
	// a class, flag or other yes-or-no field passes only there, or only not there.
	absent bool
	// fact numbers a class or attribute test, which the compiler has run on every scope.
	fact int32
	// name is the class of a task, the flag or the argument.
	name string
	// values holds the texts that pass.
	values *language
	// doubtful is set if an argument is compared. It holds the texts that are no
	// numbers, and so only might pass.
	doubtful *language
}

// test says whether the request meets one condition.
func (q *query) test(found []match, t *test, s search) certainty {
	req := q.req
	switch t.field {
	case idField:
		id := q.id(t.slot)
		if id == "" {
			// The nameless mode passes `mode:not(#build)`, and fails `mode#build`.
			return certainly(t.absent)
		}
		return t.values.holds(id, false)
	case factField:
		return t.given(q.fact(found, t, s))
	case taskField:
		return t.given(certainly(slices.Contains(req.Task, t.name)))
	case accessField:
		return t.text(s.access.String())
	case methodField:
		// Rules are compiled in one case, and "post" must not slip past one on POST.
		return t.text(strings.ToUpper(req.Method))
	case schemeField:
		return t.text(strings.ToLower(req.Scheme))
	case portField:
		if !isPlainNumber(req.Port) {
			// "022" and "ssh" may both reach port 22, so they count as unknown.
			return t.text("")
		}
		return t.text(req.Port)
	case pathField:
		return t.text(req.Path)
	case operandsField, wordsField, flagField:
		return t.command(req.Command)
	case argField:
		return t.argument(&req.Context)
	case requestedField:
		// An id that is not yet known may turn out to be one that was requested, and
		// Bounds must hold whatever the operator goes on to request.
		if !req.Requested && (req.Open || q.assume != askIfUnsure) {
			return maybe
		}
		return t.given(certainly(req.Requested))
	case ownField:
		if req.Own == OwnershipUnknown {
			return maybe
		}
		return t.given(certainly(req.Own == Own))
	case ignoredField:
		return t.given(q.outsideMounts(q.ignored))
	case ignoredFolderField:
		// A new folder that ignores itself whole is as good as one that was ignored from the start.
		isIgnored := max(q.inIgnoredFolder(found), certainly(slices.Contains(req.Task, IgnoresNewFolder)))
		return t.given(q.outsideMounts(isIgnored))
	}
	// Load refuses any other field. What is unknown grants nothing.
	return maybe
}

func (q *query) inIgnoredFolder(found []match) certainty {
	in := no
	for _, m := range q.atoms(found, target) {
		if q.targetType.atoms[m.atom].inIgnoredFolder {
			in = max(in, m.certainty())
		}
	}
	return in
}

// outsideMounts narrows what git ignores. A line such as "*.log" matches ids in a
// mount too, where git has no say.
func (q *query) outsideMounts(ignored certainty) certainty {
	if ignored == no {
		return no
	}
	return min(ignored, q.inMount().not())
}

// inMount says whether the target lies in a folder that was brought in from elsewhere.
func (q *query) inMount() certainty {
	in := no
	for _, mount := range q.t.mounts {
		in = max(in, covers(mount.At, q.req))
	}
	return in
}

func isPlainNumber(s string) bool {
	hasLeadingZero := len(s) > 1 && s[0] == '0'
	return !hasLeadingZero && !strings.ContainsFunc(s, func(c rune) bool { return c < '0' || c > '9' })
}

// given turns whether something is there into whether the test passes.
func (t *test) given(present certainty) certainty {
	if t.absent {
		return present.not()
	}
	return present
}

// text tests a condition that is unknown when empty.
func (t *test) text(value string) certainty { return t.values.holds(value, value == "") }

// fact says whether some scope gives an entity the class or attribute of a test.
func (q *query) fact(found []match, t *test, s search) certainty {
	slot, has := t.slot, no
	if slot == target {
		// A rule's target is whichever entity is being judged, which may be the context's tool.
		slot = s.slot
	}
	atoms := q.typeOf(slot).atoms
	for _, m := range q.atoms(found, slot) {
		for i := range atoms[m.atom].scopes {
			sc := &atoms[m.atom].scopes[i]
			if _, ok := slices.BinarySearch(sc.facts, t.fact*q.t.views+s.view); !ok {
				continue
			}
			if sc.ignorable {
				// The scope gives nothing to a file that it leaves out.
				has = max(has, min(m.certainty(), q.ignored.not()))
			} else {
				has = max(has, m.certainty())
			}
		}
	}
	return has
}

// command tests `:flag()`, `:command()` or `:args()`.
func (t *test) command(c *Command) certainty {
	switch {
	case c == nil:
		// Nothing is known of what follows the program's name.
		return maybe
	case t.field == flagField:
		return t.flag(c)
	case t.field == operandsField:
		return t.operands(c)
	}
	return t.words(c)
}

func (t *test) flag(c *Command) certainty {
	switch {
	case slices.Contains(c.Flags, t.name):
		return t.given(yes)
	case slices.Contains(c.AmbiguousFlags, t.name):
		// "-rf" may be two flags, or one with a value. Neither reading may gain a grant.
		return denialOnly
	case c.MoreFlags:
		return maybe
	}
	return t.given(no)
}

// operands matches the operands, each followed by a NUL.
func (t *test) operands(c *Command) certainty {
	l := t.values
	state := l.begin()
	for _, operand := range c.Operands {
		state = l.step(l.run(state, operand), 0)
	}
	return l.accepts(state, c.MoreOperands)
}

// words matches all the words, joined by spaces.
func (t *test) words(c *Command) certainty {
	l := t.values
	state := l.begin()
	for i, word := range c.Args {
		if i > 0 {
			state = l.step(state, ' ')
		}
		state = l.run(state, word)
	}
	ifItEnds := l.accepts(state, false)
	if !c.MoreArgs {
		return ifItEnds
	}
	// Either the command ends here, or more follows after a space. The answer is
	// certain only if it is the same both ways.
	if len(c.Args) > 0 {
		state = l.step(state, ' ')
	}
	if l.accepts(state, true) != ifItEnds {
		return maybe
	}
	return ifItEnds
}

// argument tests `[arg-…]`.
func (t *test) argument(c *Context) certainty {
	for _, arg := range c.Args {
		if arg.Name != t.name {
			continue
		}
		if arg.Unknown {
			// It is there, so only a test that any value passes is certain.
			return t.values.holds("", true)
		}
		passes := t.values.holds(arg.Value, false)
		switch {
		case t.doubtful != nil && t.doubtful.holds(arg.Value, false) == yes:
			return maybe
		case t.doubtful == nil && arg.Alias != "" && t.values.holds(arg.Alias, false) != passes:
			// The tool may read the number either way, so neither may gain a grant.
			return denialOnly
		}
		return passes
	}
	if !c.ArgsKnown {
		// The caller may have left it out, though the call has it.
		return maybe
	}
	return certainly(t.absent)
}
