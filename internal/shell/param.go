package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxTrimmed is the longest value on which ${x%pattern} is worked out.
const maxTrimmed = 4096

func (x *expander) param(l *fieldList, p *syntax.ParamExp, quoted, alone bool) {
	if p.Param == nil || p.NestedParam != nil || p.Flags != nil || len(p.Subscripts) > 0 {
		x.unknown("it uses an expansion that is not understood")
		x.value(l, anyWord(wild), quoted)
		return
	}
	name, index := p.Param.Value, ""
	if w, ok := p.Index.(*syntax.Word); ok {
		index = w.Lit()
	}
	spread := oneOf(name, "@", "*") || oneOf(index, "@", "*")
	if !spread {
		x.arithmetic(p.Index)
	}
	if (p.Excl && !spread && p.Names == 0) || (p.Excl && oneOf(name, "@", "*")) {
		x.unknown("${!%s} takes a variable's name from data, which can run commands", name)
	}
	// Neither a length nor ${name:+word} shows the value.
	replaced := p.Exp != nil && (p.Exp.Op == syntax.AlternateUnset || p.Exp.Op == syntax.AlternateUnsetOrNull)
	if !p.Length && !replaced && p.Names == 0 {
		x.expands(name)
	}
	plain := !p.Excl && !p.Length && p.Slice == nil && p.Repl == nil && p.Exp == nil
	if spread && plain {
		x.spread(l, x.elements(name), quoted, name == "*" || index == "*", alone)
		return
	}
	value := x.lookup(name)
	if spread || p.Excl {
		value = anyWord(wild)
	} else if p.Index != nil {
		items := x.st.vars[name].items
		if i, err := strconv.Atoi(index); err == nil && strconv.Itoa(i) == index && i >= 0 && i < len(items) {
			value = items[i]
		} else if value.level() != number || len(items) > 0 {
			value = anyWord(wild)
		}
	}
	value = x.operate(p, value, quoted)
	x.value(l, value, quoted)
	// These can give several words even inside quotes.
	if !l.whole && !p.Length && (spread || p.Names != 0 || (p.Exp != nil && spreads(p.Exp.Word))) {
		l.add(anyWord(wild), true)
		l.cur.splits = true
	}
}

func spreads(w *syntax.Word) (found bool) {
	if w != nil {
		syntax.Walk(w, func(n syntax.Node) bool {
			l, ok := n.(*syntax.Lit)
			found = found || (ok && l.Value == "@")
			return !found
		})
	}
	return found
}

func (x *expander) lookup(name string) word {
	n, err := strconv.Atoi(name)
	if err != nil || n == 0 {
		return x.st.get(name)
	}
	args := x.st.args
	if i := slices.IndexFunc(args, word.shifts); i >= 0 && i < n {
		if i == len(args)-1 && args[i].many {
			return anyWord(args[i].trust)
		}
		return anyWord(wild)
	}
	if n > len(args) {
		return literal("")
	}
	return args[n-1]
}

func (x *expander) elements(name string) []word {
	if name == "@" || name == "*" {
		return x.st.args
	}
	if v := x.st.vars[name]; v.items != nil {
		return v.items
	}
	return []word{anyWords(wild)}
}

func (x *expander) spread(l *fieldList, items []word, quoted, joined, alone bool) {
	_, oddSeparator := x.st.vars["IFS"]
	switch {
	case l.whole || (quoted && joined):
		if oddSeparator {
			items = []word{anyWord(wild)}
		}
		x.value(l, join(items), quoted)
	case slices.ContainsFunc(items, word.shifts) && (!alone || l.cur.present):
		x.value(l, anyWord(wild), false)
	default:
		for i, item := range items {
			if i > 0 {
				l.cut()
			}
			first := len(l.done)
			x.value(l, item, quoted)
			l.cur.splits = l.cur.splits || item.many
			l.cur.loose = item.loose
			for j := first; j < len(l.done); j++ {
				l.done[j].loose = item.loose
			}
		}
	}
}

// operate applies what follows the name in ${name…}.
func (x *expander) operate(p *syntax.ParamExp, value word, quoted bool) word {
	switch {
	case p.Length:
		return anyWord(number)
	case p.Slice != nil:
		x.arithmetic(p.Slice.Offset)
		x.arithmetic(p.Slice.Length)
		return anyWord(wild)
	case p.Repl != nil:
		var from field
		var to word
		x.optional(func() { from, to = x.whole(p.Repl.Orig, false), x.single(p.Repl.With) })
		if !value.known() || !from.known() || !to.known() || from.globs || from.text == "" ||
			strings.ContainsAny(from.text[:1], "#%") || strings.ContainsAny(to.text+from.text, `&\'~`) ||
			len(value.text)*len(to.text) > maxScript {
			return anyWord(wild)
		}
		if p.Repl.All {
			return literal(strings.ReplaceAll(value.text, from.text, to.text))
		}
		return literal(strings.Replace(value.text, from.text, to.text, 1))
	case p.Exp == nil:
		return value
	}
	switch op := p.Exp.Op; op {
	case syntax.RemSmallPrefix, syntax.RemLargePrefix, syntax.RemSmallSuffix, syntax.RemLargeSuffix:
		var pat field
		x.optional(func() { pat = x.whole(p.Exp.Word, false) })
		return trim(value, pat, op)
	case syntax.OtherParamOps:
		if p.Exp.Word == nil || !oneOf(p.Exp.Word.Lit(), "Q", "E", "U", "u", "L", "a", "A", "K", "k") {
			x.unknown("${%s@P} runs the commands in a value", p.Param.Value)
		}
		return anyWord(wild)
	}
	return x.fallback(p, value, quoted)
}

// fallback handles the operators that choose between a value and a word.
func (x *expander) fallback(p *syntax.ParamExp, value word, quoted bool) word {
	var other word
	// The word may be assigned, or printed as an error, even where the result is only tested.
	testing := x.testing
	x.testing = false
	x.optional(func() { other = x.whole(p.Exp.Word, quoted).word })
	x.testing = testing
	// The word keeps its own quotes, which a plain value cannot express.
	if strings.ContainsAny(other.text, " \t\n*?[\\") || (other.is("") && !quoted && p.Exp.Word != nil) {
		other = anyWord(wild)
	}
	full, empty := value.text != "", value.is("")
	switch p.Exp.Op {
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
		return value
	case syntax.AlternateUnset, syntax.AlternateUnsetOrNull:
		if full {
			return other
		}
		return other.or(anyWord(ambient))
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if full {
			return value
		}
		if !empty || p.Exp.Op == syntax.DefaultUnset || p.Exp.Op == syntax.AssignUnset {
			other = other.or(value)
		}
		if p.Exp.Op == syntax.AssignUnset || p.Exp.Op == syntax.AssignUnsetOrNull {
			stored := other
			if p.Index != nil {
				stored = anyWord(wild)
			}
			x.testing = false
			x.expands(p.Param.Value) // from here on it counts as the command's own
			x.st = x.assign(x.st, p.Param.Value, stored)
		}
		return other
	}
	return anyWord(wild)
}

func trim(value word, pat field, op syntax.ParExpOperator) word {
	match, ok := matcher(pat.pattern, false)
	text := value.text
	if !ok || !value.known() || !pat.known() || len(text) > maxTrimmed || !isASCII(text) {
		return anyWord(wild)
	}
	prefix := op == syntax.RemSmallPrefix || op == syntax.RemLargePrefix
	for n := range len(text) + 1 {
		if op == syntax.RemLargePrefix || op == syntax.RemLargeSuffix {
			n = len(text) - n
		}
		if prefix && match(text[:n]) {
			return literal(text[n:])
		}
		if !prefix && match(text[len(text)-n:]) {
			return literal(text[:len(text)-n])
		}
	}
	return value
}

func isASCII(s string) bool { return !strings.ContainsFunc(s, func(r rune) bool { return r > 127 }) }

// arithmetic follows an arithmetic expression. Bash evaluates the value of each
// variable in it as another expression, and a subscript there runs commands.
func (x *expander) arithmetic(e syntax.ArithmExpr) {
	if e == nil || !x.enter() {
		return
	}
	defer x.leave()
	switch e := e.(type) {
	case *syntax.ParenArithm:
		x.arithmetic(e.X)
	case *syntax.UnaryArithm:
		x.arithmetic(e.X)
		if e.Op == syntax.Inc || e.Op == syntax.Dec {
			x.count(e.X)
		}
	case *syntax.BinaryArithm:
		op := e.Op.String()
		if w, ok := e.X.(*syntax.Word); !ok || op != "=" || !syntax.ValidName(w.Lit()) {
			x.arithmetic(e.X)
		}
		if oneOf(op, "&&", "||", "?", ":") {
			x.optional(func() { x.arithmetic(e.Y) })
		} else {
			x.arithmetic(e.Y)
		}
		if strings.HasSuffix(op, "=") && !oneOf(op, "==", "!=", "<=", ">=") {
			x.count(e.X)
		}
	case *syntax.Word:
		x.operand(x.single(e))
	default:
		x.unknown("it uses arithmetic that is not understood")
	}
}

// operand checks a value that bash evaluates as arithmetic.
func (x *expander) operand(w word) {
	for range maxNesting {
		text := strings.TrimLeft(strings.TrimSpace(w.text), "+-")
		switch {
		case w.open && w.trust >= ambient && (text == "" || digits(text) || text == "10#"):
			return
		case w.open:
		case syntax.ValidName(text):
			x.expands(text) // a value that is no number is printed in the error
			if v := x.st.vars[text]; !slices.ContainsFunc(v.items, func(w word) bool { return w.level() != number }) {
				w = x.st.get(text)
				continue
			}
		case text == "" || (digits(text[:1]) && syntax.ValidName("_"+strings.ReplaceAll(text, "#", ""))):
			return
		}
		break
	}
	x.unknown("arithmetic on a value that is not surely a number can run commands")
}

// count records an assignment made by arithmetic.
func (x *expander) count(target syntax.ArithmExpr) {
	if w, ok := target.(*syntax.Word); ok && syntax.ValidName(w.Lit()) {
		x.st = x.assign(x.st, w.Lit(), anyWord(number))
		return
	}
	x.unknown("arithmetic assigns to a name that is worked out when it runs")
}

// test follows the inside of [[ ]].
func (x *expander) test(e syntax.TestExpr) word {
	if !x.enter() {
		return anyWord(wild)
	}
	defer x.leave()
	switch e := e.(type) {
	case *syntax.Word:
		return x.single(e)
	case *syntax.ParenTest:
		x.test(e.X)
	case *syntax.UnaryTest:
		_, isWord := e.X.(*syntax.Word)
		x.testing = isWord && (e.Op == syntax.TsEmpStr || e.Op == syntax.TsNempStr)
		w := x.test(e.X)
		x.testing = false
		if e.Op == syntax.TsVarSet || e.Op == syntax.TsRefVar {
			x.variableName(w)
		}
	case *syntax.BinaryTest:
		left := x.test(e.X)
		var right word
		x.optional(func() { right = x.test(e.Y) })
		if oneOf(e.Op.String(), "-eq", "-ne", "-lt", "-le", "-gt", "-ge") {
			x.operand(left)
			x.operand(right)
		}
	}
	return word{}
}

// variableName reports whether a word is a plain name. Any other may hold a
// subscript, which runs commands.
func (a *analyser) variableName(w word) bool {
	if w.known() && syntax.ValidName(w.text) {
		return true
	}
	a.unknown("a variable's name is not a plain one, and a subscript in it can run commands")
	return false
}
