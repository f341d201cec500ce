package shell

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// maxReadings is how many ways of reading unknown options are followed.
const maxReadings = 64

// given is an option that stands on a command line.
type given struct {
	// options holds each description of it; the first decides what it takes.
	options []*usage.Option
	values  []word
	// at is the number of operands before it.
	at int
}

func (g given) named(names ...string) bool {
	return slices.ContainsFunc(g.options[0].Names, func(n string) bool { return slices.Contains(names, n) })
}

// reading is one way to divide words into options and operands.
type reading struct {
	command checker.Command
	// path is the subcommand in its usual spelling, and operands are what follows it.
	path     []string
	operands []word
	given    []given
	// dashes is the number of operands before "--", or -1.
	dashes int
	// strange says that an option is not described, wild that a word may be any
	// option, and vague that the subcommand or an abbreviation is not known.
	strange, wild, vague bool
	// strays holds each option that is not described, followed by the word that may be its value.
	strays []word
	// early says that one of them stands before the subcommand.
	early bool
}

// has reports whether one of the options is given.
func (r *reading) has(names ...string) bool {
	return slices.ContainsFunc(r.given, func(g given) bool { return g.named(names...) })
}

// only reports whether no option but these is given.
func (r *reading) only(names ...string) bool {
	return !r.strange && !r.wild && !slices.ContainsFunc(r.given, func(g given) bool { return !g.named(names...) })
}

// values returns the values given to the options, in order.
func (r *reading) values(names ...string) (values []word) {
	for _, g := range r.given {
		if g.named(names...) {
			values = append(values, g.values...)
		}
	}
	return values
}

// readings returns the ways to read the words. They differ in whether an
// option that nothing describes takes a value; in the first, none does, and
// its command covers them all.
func (a *analyser) readings(spec usage.Spec, words []word) []*reading {
	var all []*reading
	for queue := [][]bool{nil}; len(queue) > 0; queue = queue[1:] {
		a.steps += len(words) / 8
		if len(all) == maxReadings || len(all)*len(words) > 2*maxWords {
			a.unknown("it has too many options that are not described")
			break
		}
		p := optionParser{spec: spec, tested: a.env.Flags, words: words, choices: queue[0]}
		p.parse()
		all = append(all, &p.reading)
		for i := len(queue[0]); i < min(p.forks, maxReadings); i++ {
			choices := make([]bool, i+1)
			copy(choices, queue[0])
			choices[i] = true
			queue = append(queue, choices)
		}
	}
	cmd := &all[0].command
	for _, other := range all[1:] {
		cmd.AmbiguousFlags = slices.Concat(cmd.AmbiguousFlags, other.command.Flags, other.command.AmbiguousFlags)
		cmd.MoreFlags = cmd.MoreFlags || other.command.MoreFlags
	}
	// A rule may spell several flags as one, as in -rf.
	for _, flag := range a.env.Flags {
		lacking := func(r rune) bool {
			return !slices.Contains(cmd.Flags, "-"+string(r)) && !slices.Contains(cmd.AmbiguousFlags, "-"+string(r))
		}
		if len(flag) > 2 && flag[1] != '-' && !strings.ContainsFunc(flag[1:], lacking) {
			cmd.AmbiguousFlags = append(cmd.AmbiguousFlags, flag)
		}
	}
	cmd.Flags = distinct(cmd.Flags)
	cmd.AmbiguousFlags = distinct(slices.DeleteFunc(cmd.AmbiguousFlags, func(f string) bool {
		_, certain := slices.BinarySearch(cmd.Flags, f)
		return certain
	}))
	cmd.Args, cmd.MoreArgs = knownStart(words)
	return all
}

func distinct(list []string) []string {
	if len(list) == 0 {
		return nil
	}
	slices.Sort(list)
	return slices.Compact(list)
}

// knownStart returns the words up to the first that is not known.
func knownStart(words []word) (texts []string, more bool) {
	known := slices.IndexFunc(words, func(w word) bool { return !w.known() })
	if known >= 0 {
		words, more = words[:known], true
	}
	texts = slices.Grow(texts, len(words))
	for _, w := range words {
		texts = append(texts, w.text)
	}
	return slices.Clip(texts), more
}

type optionParser struct {
	reading
	spec    usage.Spec
	tested  []string
	words   []word
	options []*usage.Option

	// choices says, for each fork in turn, whether the option takes a value.
	choices []bool
	forks   int
	// doubt says that the next word may be the value of an unknown option.
	doubt bool
}

func (p *optionParser) parse() {
	p.dashes = -1
	ended := false
	for len(p.words) > 0 {
		w, doubt := p.words[0], p.doubt
		p.words, p.doubt = p.words[1:], false
		dashed := len(w.text) > 1 && w.text[0] == '-'
		switch {
		case ended:
			if dashed && p.dashes < 0 && !p.spec.Has(p.path, usage.Wrapper) {
				p.guess(w.text)
			}
			p.operand(w)
		case w.is("--") && (!doubt || p.spec != nil):
			ended, p.dashes = true, len(p.operands)
		case dashed && !w.loose:
			sure := len(p.command.Flags)
			p.option(w)
			if doubt {
				p.command.AmbiguousFlags = append(p.command.AmbiguousFlags, p.command.Flags[sure:]...)
				p.command.Flags = p.command.Flags[:sure]
			}
		default:
			if dashed || w.maybeOption() {
				p.command.MoreFlags = true
				p.wild = p.wild || w.text != "" || w.trust == wild
			}
			if !p.operand(w) && p.inOrder() {
				ended = true
			}
		}
	}
}

func (p *optionParser) inOrder() bool {
	for i := range p.spec {
		l := &p.spec[i]
		takesCommand := len(l.Slots) > 0 && l.Slots[len(l.Slots)-1].Role.Command() && len(l.Path) == len(p.path)
		if (takesCommand || slices.Contains(l.Traits, usage.InOrder)) && l.If == nil && l.Covers(p.path) {
			return true
		}
	}
	return false
}

// operand records a word that is no option, and reports whether it is a subcommand.
func (p *optionParser) operand(w word) bool {
	if !w.known() {
		p.command.MoreOperands = true
	} else if !p.command.MoreOperands {
		p.command.Operands = append(p.command.Operands, w.text)
	}
	if len(p.operands) == 0 {
		for names := range p.spec.Subcommands(p.path) {
			p.vague = p.vague || !w.known()
			if w.known() && slices.Contains(names, w.text) {
				name := w.text
				if len(p.path) == 0 {
					name = p.spec.MainName(name)
				}
				p.path = append(p.path, name)
				p.options = nil
				return true
			}
		}
	}
	p.operands = append(p.operands, w)
	return false
}

// described returns the options of the subcommand so far.
func (p *optionParser) described() []*usage.Option {
	if p.options == nil {
		p.options = p.spec.OptionsAt(p.path)
	}
	return p.options
}

// find returns the descriptions of an option.
func (p *optionParser) find(name string) (found []*usage.Option) {
	// Many names are as long as each other, and the last byte tells most of those apart.
	isName := func(n string) bool {
		return len(n) == len(name) && n != "" && n[len(n)-1] == name[len(n)-1] && n == name
	}
	for _, o := range p.described() {
		if slices.ContainsFunc(o.Names, isName) {
			found = append(found, o)
		}
	}
	return found
}

func (p *optionParser) option(w word) {
	name, _, attached := strings.Cut(w.text, "=")
	long := strings.HasPrefix(name, "--")
	singleDash := p.spec.Has(p.path, usage.SingleDash)
	if !long && !singleDash && p.spec != nil && (len(name) == 2 || p.find(name) == nil) {
		p.cluster(w)
		return
	}
	if w.open && !attached {
		p.guess(w.text)
		p.command.MoreFlags, p.command.MoreOperands, p.wild = true, true, true
		return
	}
	p.command.Flags = append(p.command.Flags, name)
	found := p.find(name)
	if singleDash {
		short := "-" + strings.TrimLeft(name, "-")
		p.command.Flags = append(p.command.Flags, short, "-"+short)
		found = append(p.find(short), p.find("-"+short)...)
	}
	if found != nil {
		p.command.Flags = append(p.command.Flags, found[0].Names...)
	} else if !singleDash {
		p.guess(name)
		if p.negates(name) {
			return
		}
		found = p.abbreviated(name)
	}
	if attached {
		p.switchOff(name, w.text[len(name)+1:], found)
	}
	switch {
	case found == nil && len(p.words) == 0 && oneOf(w.text, "--help", "--version"):
	case found == nil:
		p.stray(w, !attached)
		if !attached {
			p.unknownArity()
		}
	case attached:
		p.take(found, w.after(len(name)+1))
	default:
		p.take(found)
	}
}

// stray records an option that is not described.
func (p *optionParser) stray(option word, mayTakeNext bool) {
	value := word{}
	if mayTakeNext && len(p.words) > 0 && !strings.HasPrefix(p.words[0].text, "-") {
		value = p.words[0]
	}
	p.early = p.early || len(p.path) == 0
	p.strange, p.strays = true, append(p.strays, option, value)
}

// guess records what an option that is not described may stand for.
func (p *optionParser) guess(text string) {
	name, _, _ := strings.Cut(text, "=")
	maybe := []string{name}
	if !strings.HasPrefix(name, "--") {
		for _, r := range name[1:] {
			maybe = append(maybe, "-"+string(r))
		}
		name = "-" + name
	} else if p.spec == nil && len(name) > 2 {
		maybe = append(maybe, name[1:])
	}
	for _, flag := range p.tested {
		if len(name) > 2 && strings.HasPrefix(flag, name) && (len(name) > 3 || strings.HasPrefix(text, "--")) {
			maybe = append(maybe, flag)
		}
	}
	p.command.AmbiguousFlags = append(p.command.AmbiguousFlags, maybe...)
}

// negates handles --no-x, which takes back an earlier --x.
func (p *optionParser) negates(name string) bool {
	rest, ok := strings.CutPrefix(name, "--no-")
	if !ok || rest == "" {
		return false
	}
	undone := func(n string) bool { return strings.HasPrefix(n, "--"+rest) }
	for _, g := range p.given {
		if names := g.options[0].Names; slices.ContainsFunc(names, undone) {
			p.vague = p.vague || p.conditional(names)
			p.command.AmbiguousFlags = append(p.command.AmbiguousFlags, names...)
			for i, f := range p.command.Flags {
				if slices.Contains(names, f) {
					p.command.Flags[i] = name
				}
			}
		}
	}
	found := p.find("--" + rest)
	return found != nil && !p.spec.Has(p.path, usage.Strict)
}

// switchOff handles --x=false, with which many programs take a switch back. It then earns no grant.
func (p *optionParser) switchOff(name, value string, found []*usage.Option) {
	names := []string{name}
	if found != nil {
		if len(found[0].Values) > 0 {
			return
		}
		names = append(names, found[0].Names...)
	}
	if !oneOf(strings.ToLower(value), "false", "f", "0", "no", "off") {
		return
	}
	p.command.AmbiguousFlags = append(p.command.AmbiguousFlags, names...)
	for i, flag := range p.command.Flags {
		if slices.Contains(names, flag) {
			p.command.Flags[i] = name + "=" + value // which no rule can name
		}
	}
}

// conditional reports whether the meaning of the operands hangs on the option.
func (p *optionParser) conditional(names []string) bool {
	return slices.ContainsFunc(p.spec, func(l usage.Line) bool {
		return l.Covers(p.path) && slices.ContainsFunc(l.If, func(n string) bool { return slices.Contains(names, n) })
	})
}

// abbreviated returns the one described option of which name is the start. The
// program may have others, so its spellings match denials only.
func (p *optionParser) abbreviated(name string) []*usage.Option {
	var candidates []*usage.Option
	var full string
	for _, o := range p.described() {
		for _, n := range o.Names {
			if strings.HasPrefix(name, "--") && strings.HasPrefix(n, name) && n != full && !slices.Contains(candidates, o) {
				candidates, full = append(candidates, o), n
				p.command.AmbiguousFlags = append(p.command.AmbiguousFlags, o.Names...)
			}
		}
	}
	if len(candidates) == 1 {
		return p.find(full)
	}
	p.vague = p.vague || slices.ContainsFunc(candidates, func(o *usage.Option) bool { return o.Acts() || p.conditional(o.Names) })
	return nil
}

func (p *optionParser) cluster(w word) {
	if p.find(w.text[:2]) == nil && digits(w.text[1:]) && (!w.open || w.trust == number) { // as in head -5
		p.command.Flags = append(p.command.Flags, w.text)
		return
	}
	flags := &p.command.Flags
	for i := 1; i < len(w.text); {
		_, size := utf8.DecodeRuneInString(w.text[i:])
		name := "-" + w.text[i:i+size]
		i += size
		rest, found := w.after(i), p.find(name)
		*flags = append(*flags, name)
		if found == nil {
			p.stray(word{text: name + rest.text, open: rest.open}, rest.is(""))
			if rest.is("") {
				p.unknownArity()
			} else if p.fork() {
				return
			}
			// The letters that follow may be its value.
			flags = &p.command.AmbiguousFlags
			continue
		}
		*flags = append(*flags, found[0].Names...)
		if len(found[0].Values) == 0 || rest.is("") {
			p.command.MoreOperands = p.command.MoreOperands || (flags != &p.command.Flags && len(p.words) > 0)
			p.take(found)
			continue
		}
		if rest.open && rest.text == "" && rest.trust != number && !found[0].Attached && len(p.words) > 0 && p.fork() {
			p.take(found) // the rest is empty, so the value is the next word
			return
		}
		// Some programs drop the "=" in -o=x and some keep it.
		if strings.HasPrefix(rest.text, "=") && !p.fork() {
			rest = rest.after(1)
		}
		p.take(found, rest)
		return
	}
	if w.open {
		p.command.MoreFlags, p.command.MoreOperands, p.wild = true, true, true
	}
}

func (p *optionParser) fork() bool {
	p.forks++
	return p.forks <= len(p.choices) && p.choices[p.forks-1]
}

// unknownArity handles an option that may or may not take the next word.
func (p *optionParser) unknownArity() {
	if len(p.words) == 0 {
		return
	}
	next := p.words[0]
	p.command.MoreOperands, p.doubt = true, true
	if p.spec == nil {
		return
	}
	if name, _, _ := strings.Cut(next.text, "="); len(name) > 1 && name[0] == '-' {
		if name != "--" && p.find(name) == nil && (name[1] == '-' || p.spec.Has(p.path, usage.SingleDash)) && !p.spec.Has(p.path, usage.Strict) {
			return
		}
	} else if !p.placesMatter() {
		return
	}
	if p.fork() {
		p.words, p.doubt = p.words[1:], false
	}
}

// placesMatter reports whether an operand's meaning depends on those before it.
func (p *optionParser) placesMatter() bool {
	for range p.spec.Subcommands(p.path) {
		if len(p.operands) == 0 {
			return true
		}
	}
	return p.inOrder() || slices.ContainsFunc(p.spec, func(l usage.Line) bool {
		return len(l.Path) == len(p.path) && l.Covers(p.path) && (len(l.Slots) > 1 ||
			(len(l.Slots) == 1 && (!l.Slots[0].Repeats || l.Slots[0].Default != "" || l.Slots[0].Role == usage.Own)))
	})
}

// take records an option, with the values that it takes from the following words.
func (p *optionParser) take(found []*usage.Option, values ...word) {
	for o := found[0]; !o.Attached && len(values) < len(o.Values) && len(p.words) > 0; {
		w := p.words[0]
		if w.shifts() {
			// It may hold more than the value, or less, so it is read again.
			if w.loose || w.trust != number {
				p.command.MoreFlags, p.command.MoreOperands = true, true
			}
			p.wild = p.wild || w.loose
			values = append(values, anyWord(w.level()))
			if len(p.words) > 1 && p.fork() {
				p.words = p.words[1:]
				values = values[:len(values)-1]
			}
			continue
		}
		values, p.words = append(values, w), p.words[1:]
	}
	p.given = append(p.given, given{options: found, values: values, at: len(p.operands)})
}
