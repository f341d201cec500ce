package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"
)

// pipeName stands for the pipe that a process substitution expands to.
const pipeName = "/dev/fd/63"

// expander expands the words of one command. An expansion can assign, so st moves.
type expander struct {
	*analyser
	st *state
	// ran says that an expansion ran commands, which may have taken from the input.
	ran bool
	// testing says that the words are only tested for being empty.
	testing bool
}

func (a *analyser) expander(st *state) *expander { return &expander{analyser: a, st: st} }

// optional runs an expansion that the shell may skip.
func (x *expander) optional(expand func()) {
	before := x.st
	expand()
	if x.st != before {
		x.st = before.merge(x.st)
	}
}

// field is a word before globbing.
type field struct {
	word
	// pattern is the text with its quoted parts escaped.
	pattern string
	// globs says that an unquoted part holds a wildcard, and splits that an
	// unquoted unknown part may fall into several words.
	globs, splits, present bool
}

// fieldList gathers the fields of one word.
type fieldList struct {
	done []field
	cur  field
	// whole turns off field splitting, as in an assignment.
	whole bool
	// single says that the word has one part, which may be a quoted one.
	single bool
}

func (l *fieldList) add(w word, quoted bool) {
	f := &l.cur
	w.loose = false
	if !quoted && strings.ContainsAny(w.text, "*?[") {
		f.globs = true
	}
	if quoted {
		f.pattern += pattern.QuoteMeta(w.text, 0)
	} else {
		f.pattern += w.text
	}
	f.word = f.plus(w)
	f.present = f.present || quoted || w.open || w.text != ""
}

func (l *fieldList) cut() {
	if l.cur.present {
		l.done = append(l.done, l.cur)
	}
	l.cur = field{}
}

// value adds the result of an expansion, which is split unless it is quoted.
func (x *expander) value(l *fieldList, w word, quoted bool) {
	x.textBytes += len(w.text)
	if len(w.text)+len(l.cur.text) > maxScript || x.textBytes > maxText {
		w = anyWord(wild)
	}
	if quoted || l.whole {
		l.add(w, quoted)
		return
	}
	if ifs, set := x.st.vars["IFS"]; (set && !ifs.value.is(" \t\n")) || strings.Contains(w.text, `\`) {
		w = anyWord(wild)
	}
	for text := w.text; text != ""; {
		i := strings.IndexAny(text, " \t\n")
		if i < 0 {
			l.add(literal(text), false)
			break
		}
		l.add(literal(text[:i]), false)
		l.cut()
		text = text[i+1:]
	}
	if w.open {
		l.add(anyWord(w.trust), false)
		l.cur.splits = l.cur.splits || w.many || w.trust < token
	}
}

// fields expands words into arguments.
func (x *expander) fields(words ...*syntax.Word) []word {
	out := make([]word, 0, len(words))
	// One list serves all the words, and most have one field.
	l := &fieldList{}
	for i, w := range words {
		braced := x.braces(w)
		if braced == nil {
			braced = words[i : i+1]
		}
		for _, w := range braced {
			if !x.step() {
				return append(out, anyWords(wild))
			}
			*l = fieldList{done: l.done[:0], single: len(w.Parts) == 1}
			x.parts(l, x.tilde(l, w.Parts, len(braced) == 1 && !x.st.posix), false)
			l.cut()
			for _, f := range l.done {
				out = x.appendField(out, f)
			}
			x.steps += len(l.done) / 4
		}
	}
	return out
}

func (x *expander) appendField(out []word, f field) []word {
	w := f.word
	w.many = false
	switch {
	case w.open && (f.splits || f.globs):
		if i := strings.IndexAny(w.text, "*?["); f.globs && i >= 0 {
			w.text = w.text[:i]
		}
		if f.globs {
			w.trust = wild
		}
		if w.text == "" {
			return append(out, anyWords(w.trust))
		}
		return append(out, w, anyWords(w.trust))
	case f.globs:
		return append(out, x.glob(x.st, f)...)
	}
	return append(out, w)
}

// single expands a word without splitting or globbing it.
func (x *expander) single(w *syntax.Word) word { return x.whole(w, false).word }

func (x *expander) whole(w *syntax.Word, quoted bool) field {
	if w == nil {
		return field{}
	}
	l := &fieldList{whole: true}
	parts := w.Parts
	if !quoted {
		parts = x.tilde(l, parts, false)
	}
	x.parts(l, parts, quoted)
	return l.cur
}

// braces returns the words to which the braces in one expand, or nil if it stays as it is.
func (x *expander) braces(w *syntax.Word) []*syntax.Word {
	opening := 0
	for _, p := range w.Parts {
		if l, ok := p.(*syntax.Lit); ok {
			opening += strings.Count(l.Value, "{")
		}
	}
	if opening > maxNesting {
		x.unknown("a word has more than %d braces", maxNesting)
		return nil
	}
	if opening == 0 || x.st.posix {
		return nil
	}
	split := &syntax.Word{Parts: slices.Clone(w.Parts)}
	if !syntax.SplitBraces(split) ||
		!slices.ContainsFunc(split.Parts, func(p syntax.WordPart) bool { _, ok := p.(*syntax.BraceExp); return ok }) {
		return nil
	}
	out := []*syntax.Word{}
	for each, err := range expand.BracesSeq(nil, split) {
		if err != nil || len(out) >= maxWords {
			x.unknown("braces expand to too many words")
			break
		}
		out = append(out, &syntax.Word{Parts: x.rejoin(each.Parts)})
	}
	return out
}

// rejoin merges the pieces of text that braces leave. Bash expands braces on
// the raw text, so those pieces can also form a new expansion.
func (x *expander) rejoin(parts []syntax.WordPart) []syntax.WordPart {
	var out []syntax.WordPart
	for _, p := range parts {
		l, ok := p.(*syntax.Lit)
		if ok && l.Value == "" {
			continue
		}
		if ok && (strings.ContainsAny(l.Value, "$`") || l.Value == `\`) {
			x.unknown("braces may form a new expansion")
		}
		if ok && len(out) > 0 {
			switch prev := out[len(out)-1].(type) {
			case *syntax.Lit:
				out[len(out)-1] = &syntax.Lit{Value: prev.Value + l.Value}
				continue
			case *syntax.ParamExp:
				if prev.Short && syntax.ValidName("_"+l.Value[:1]) {
					x.unknown("braces extend the name of a variable; write ${name}")
				}
			}
		}
		out = append(out, p)
	}
	return out
}

// tilde expands a tilde at the start of a word, or after "name=" if named is
// set, and returns the parts that remain.
func (x *expander) tilde(l *fieldList, parts []syntax.WordPart, named bool) []syntax.WordPart {
	if len(parts) == 0 {
		return nil
	}
	first, ok := parts[0].(*syntax.Lit)
	if !ok {
		return parts
	}
	before, rest, found := strings.Cut(first.Value, "~")
	name, assigns := strings.CutSuffix(before, "=")
	if !found || (before != "" && (!assigns || !named || !syntax.ValidName(name))) {
		return parts
	}
	user, _, slash := strings.Cut(rest, "/")
	if (!slash && len(parts) > 1) || strings.Contains(user, `\`) {
		return parts
	}
	l.add(literal(before), false)
	switch user {
	case "":
		l.add(x.st.get("HOME"), true)
	case "+":
		l.add(x.st.get("PWD"), true)
	case "-":
		l.add(x.st.get("OLDPWD").or(anyWord(tame)), true)
	default:
		l.add(anyWord(tame), true)
	}
	return append([]syntax.WordPart{&syntax.Lit{Value: rest[len(user):]}}, parts[1:]...)
}

func (x *expander) parts(l *fieldList, parts []syntax.WordPart, quoted bool) {
	if !x.enter() {
		l.add(anyWord(wild), false)
		return
	}
	defer x.leave()
	for _, part := range parts {
		// Adding to a word copies it.
		x.textBytes += len(l.cur.text) / 4
		if x.textBytes > maxText && !x.step() {
			l.add(anyWord(wild), false)
			return
		}
		switch p := part.(type) {
		case *syntax.Lit:
			x.text(l, p.Value, quoted)
		case *syntax.SglQuoted:
			l.add(x.singleQuoted(p, quoted), true)
		case *syntax.DblQuoted:
			if len(p.Parts) == 0 {
				l.add(word{}, true)
			}
			x.parts(l, p.Parts, true)
		case *syntax.ParamExp:
			x.param(l, p, quoted, l.single && len(parts) == 1)
		case *syntax.CmdSubst:
			x.substitute(l, p, quoted, l.single && len(parts) == 1)
		case *syntax.ArithmExp:
			x.arithmetic(p.X)
			x.value(l, anyWord(number), quoted)
		case *syntax.ProcSubst:
			st := x.st
			x.ran = true
			x.background(func() result { return x.list(states{st}, p.Stmts, stream{piped: p.Op == syntax.CmdOut}) })
			l.add(literal(pipeName), true)
		default:
			x.unknown("it uses an extended glob or other syntax that is not understood")
			x.value(l, anyWord(wild), false)
		}
	}
}

// text adds literal text, removing the backslashes that quote.
func (x *expander) text(l *fieldList, text string, quoted bool) {
	x.textBytes += len(text)
	if quoted {
		l.add(literal(unescape(text, "$`\"\\")), true)
		return
	}
	// Inside an assignment, a tilde also expands after a colon.
	if before, _, found := strings.Cut(text, ":~"); found && (l.whole || strings.Contains(before, "=")) {
		x.text(l, before+":", false)
		l.add(anyWord(wild), true)
		return
	}
	var plain, escaped strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) {
			i++
			escaped.WriteString(pattern.QuoteMeta(text[i:i+1], 0))
		} else {
			l.cur.globs = l.cur.globs || strings.IndexByte("*?[", text[i]) >= 0
			escaped.WriteByte(text[i])
		}
		plain.WriteByte(text[i])
	}
	l.cur.pattern += escaped.String()
	l.cur.word = l.cur.plus(literal(plain.String()))
	l.cur.present = l.cur.present || text != ""
}

// unescape removes each backslash that stands before one of the special bytes.
func unescape(text, special string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var b strings.Builder
	for i := 0; i < len(text); i++ {
		if text[i] == '\\' && i+1 < len(text) && strings.IndexByte(special, text[i+1]) >= 0 {
			i++
		}
		b.WriteByte(text[i])
	}
	return b.String()
}

func (x *expander) singleQuoted(p *syntax.SglQuoted, quoted bool) word {
	if quoted {
		// In "${x:-'…'}" the single quotes are ordinary letters.
		if p.Dollar || strings.ContainsAny(p.Value, "$`") {
			x.unknown("single quotes inside a quoted expansion do not stop it from running commands")
		}
		return anyWord(wild)
	}
	if !p.Dollar {
		return literal(p.Value)
	}
	text, err := expand.Literal(nil, &syntax.Word{Parts: []syntax.WordPart{p}})
	if err != nil || strings.Contains(p.Value, `\c`) || strings.Contains(p.Value, `\x{`) {
		return anyWord(wild)
	}
	return literal(text)
}

func (x *expander) substitute(l *fieldList, p *syntax.CmdSubst, quoted, alone bool) {
	if p.TempFile || p.ReplyVar {
		x.unknown("it uses a substitution that runs in the shell itself")
	}
	x.ran = true
	inner := x.st.clone()
	inner.errexit = false
	out := x.subshell(func() result { return x.list(states{inner}, p.Stmts, stream{}) }).out
	if out.text != nil && !strings.Contains(out.text.text, "\x00") {
		w := *out.text
		w.text = strings.TrimRight(w.text, "\n")
		if w.open && w.text != out.text.text {
			w.trust = wild
		}
		x.value(l, w, quoted)
		return
	}
	if _, set := x.st.vars["IFS"]; alone && !quoted && !l.whole && !set && !l.cur.present {
		if lines, _, ok := out.records('\n'); ok {
			for _, line := range lines {
				first := len(l.done)
				x.value(l, literal(line), false)
				l.cut()
				for i := first; i < len(l.done); i++ {
					l.done[i].loose = true
				}
			}
			return
		}
	}
	x.value(l, anyWord(wild), quoted)
}
