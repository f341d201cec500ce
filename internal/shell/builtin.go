package shell

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// The builtins that only steer the shell need no grant. The others do, like programs.
const (
	freeBuiltins = ` : true false test [ set shopt shift export declare typeset local readonly unset read mapfile readarray
	getopts let break continue return exit wait trap eval exec command builtin umask `
	otherBuiltins = ` cd pushd popd echo printf pwd source . alias hash enable bind complete compgen fc history jobs `
)

func inList(list, name string) bool {
	isSpace := func(i int) bool { return i < 0 || i == len(list) || list[i] <= ' ' }
	for from := 0; name != "" && !strings.ContainsAny(name, " \t\n"); {
		i := strings.Index(list[from:], name)
		if i < 0 {
			break
		}
		i += from
		if isSpace(i-1) && isSpace(i+len(name)) {
			return true
		}
		from = i + 1
	}
	return false
}

// command follows a command in the shell itself, where it may be a function or a builtin.
func (a *analyser) command(st *state, words []word, in stream, functions bool) result {
	if len(words) == 0 || !a.enter() {
		return either(st)
	}
	defer a.leave()
	name, args := words[0].text, words[1:]
	if !words[0].known() {
		a.program(st, words, in)
		return either(st.forget())
	}
	if body, ok := st.funcs[name]; ok && functions {
		if body != nil {
			return a.invoke(st, body, args, in)
		}
		a.unknown("%s may or may not be a function", name)
	}
	free := inList(freeBuiltins, name)
	if !free && !inList(otherBuiltins, name) {
		return a.program(st, words, in)
	}
	a.emitBuiltin(name, free, args)
	if st.posix && (oneOf(name, "pushd", "popd", "builtin", "declare", "typeset", "shopt") || (name == "printf" && len(args) > 0 && args[0].is("-v"))) {
		return either(st)
	}
	return a.builtin(st, name, args, in)
}

func (a *analyser) emitBuiltin(name string, free bool, args []word) {
	run := Run{Name: name, ID: name, Free: free, Builtin: true, Reach: Inert, Command: a.plainCommand(args)}
	if oneOf(name, "source", ".", "enable", "fc") {
		run.Reach = Unseen
	}
	a.emit(run)
}

func (a *analyser) builtin(st *state, name string, args []word, in stream) result {
	switch name {
	case "cd", "pushd", "popd":
		return a.changeFolder(st, name, args)
	case "echo", "printf", "pwd":
		return a.print(st, name, args)
	case "export", "declare", "typeset", "local", "readonly":
		st = a.declare(st, name, args)
	case "set":
		st = a.set(st, args)
	case "shopt":
		st = a.shopt(st, args)
	case "shift":
		return shift(st, args)
	case "unset", "read", "mapfile", "readarray", "getopts", "wait":
		st = a.setByName(st, name, args)
	case "test", "[":
		a.testWords(args)
	case "let":
		for _, w := range args {
			a.expander(st).operand(w)
		}
	case "break", "continue", "return", "exit":
		return a.jump(st, name, args)
	case "trap":
		a.trap(st, args)
	case "eval":
		if len(args) > 0 && args[0].is("--") {
			args = args[1:]
		}
		return a.script(st, join(args), in)
	case "command", "builtin", "exec":
		return a.passOn(st, name, args, in)
	case "source", ".":
		if _, files := a.builtinOptions(args, ""); len(files) > 0 {
			a.read(pathIn(st.dir, files[0]))
		}
		a.unknown("%s runs a file in the shell itself, which can change all that follows", name)
		st = st.forget()
	case "alias", "hash", "enable", "bind", "complete", "compgen", "fc", "history", "jobs":
		if name == "fc" || slices.ContainsFunc(args, func(w word) bool { return !onlyLists(name, w) }) {
			a.unknown("%s can run commands, write files or change what a name runs", name)
		}
	}
	return either(st)
}

// onlyLists reports whether a word leaves one of the interactive builtins just printing.
func onlyLists(builtin string, w word) bool {
	switch {
	case !w.known():
		return false
	case strings.HasPrefix(w.text, "-"):
		return oneOf(w.text, "-l", "-P", "-v", "-c") || (w.text == "-p" && builtin != "hash") || (w.text == "-r" && builtin != "history")
	}
	return oneOf(builtin, "hash", "history", "jobs") || (builtin == "alias" && !strings.Contains(w.text, "="))
}

// builtinOptions splits off a builtin's leading options. Those in valued take a value.
func (a *analyser) builtinOptions(args []word, valued string) (map[byte]word, []word) {
	options := map[byte]word{}
	for len(args) > 0 && len(args[0].text) > 1 && args[0].text[0] == '-' {
		w := args[0]
		args = args[1:]
		if w.is("--") {
			break
		}
		for i := 1; i < len(w.text); i++ {
			letter := w.text[i]
			options[letter] = word{}
			if strings.IndexByte(valued, letter) < 0 {
				continue
			}
			w = w.after(i + 1)
			if w.is("") && len(args) > 0 {
				w, args = args[0], args[1:]
			}
			options[letter] = w
			w.open = w.shifts()
			break
		}
		if w.open {
			a.unknown("the options of a builtin are not known until it runs")
		}
	}
	return options, args
}

func (a *analyser) passOn(st *state, name string, args []word, in stream) result {
	options, rest := a.builtinOptions(args, "a")
	_, v := options['v']
	_, verbose := options['V']
	switch {
	case name == "command" && (v || verbose):
		r := either(st)
		if v && !slices.ContainsFunc(rest, steersOutput) {
			r.out = textStream(anyWord(ambient))
		}
		return r
	case name != "exec":
		return a.command(st, rest, in, false)
	}
	if _, renamed := options['a']; renamed {
		a.unknown("exec -a runs a program under another name, which can change what it does")
	}
	return either(a.program(st, rest, in).ok...)
}

func (a *analyser) jump(st *state, name string, args []word) result {
	if len(args) > 1 || (len(args) == 1 && (args[0].shifts() || args[0].level() != number)) {
		a.jump(st, name, nil)
		return either(st)
	}
	switch {
	case name == "exit":
	case name == "return" && a.frame.fn != nil:
		a.frame.fn.returned = union(a.frame.fn.returned, states{st})
	case name != "return" && len(a.frame.loops) > 0:
		for _, jumped := range a.frame.loops {
			*jumped = union(*jumped, states{st})
		}
	default:
		return either(st)
	}
	return result{}
}

func shift(st *state, args []word) result {
	n, err := 1, error(nil)
	if len(args) > 0 {
		n, err = strconv.Atoi(args[0].text)
	}
	next := st.clone()
	switch {
	case len(st.args) == 1 && st.args[0].many:
	case err != nil || n < 0 || len(args) > 1 || !allKnown(args) || slices.ContainsFunc(st.args, word.shifts):
		next.args = []word{anyWords(wild)}
	case n <= len(st.args):
		next.args = st.args[n:]
	}
	return either(next)
}

func (a *analyser) set(st *state, args []word) *state {
	if len(args) == 0 {
		a.emit(Variable{})
	}
	st = st.clone()
	for len(args) > 0 {
		w := args[0]
		if w.is("--") {
			st.args = args[1:]
			break
		}
		if w.maybeOption() || w.is("-") {
			a.unknown("the shell options are not known until it runs")
		}
		if !hasAnyPrefix(w.text, "-", "+") {
			st.args = args
			break
		}
		args = args[1:]
		for _, letter := range w.text[1:] {
			option := string(letter)
			if letter == 'o' {
				if len(args) == 0 {
					break
				}
				option, args = args[0].text, args[1:]
			}
			a.shellOption(st, option, w.text[0] == '-')
		}
	}
	return st
}

// shellOption changes st, which must not be shared yet.
func (a *analyser) shellOption(st *state, option string, on bool) {
	switch option {
	case "e", "errexit":
		st.errexit = on
	case "f", "noglob":
		st.oddGlob = st.oddGlob || on
	case "x", "xtrace":
		a.traced = a.traced || on
	case "u", "nounset", "v", "verbose", "pipefail", "C", "noclobber", "E", "errtrace", "T", "functrace",
		"a", "allexport", "h", "hashall", "m", "monitor", "b", "notify", "n", "noexec", "P", "physical":
	default:
		if on || !oneOf(option, "H", "histexpand", "history") {
			a.unknown("a shell option changes how the commands that follow are read")
		}
	}
}

func (a *analyser) shopt(st *state, args []word) *state {
	options, names := a.builtinOptions(args, "")
	_, on := options['s']
	_, off := options['u']
	if !on && !off && allKnown(args) {
		return st
	}
	st = st.clone()
	for _, w := range names {
		switch {
		case w.known() && oneOf(w.text, "nullglob", "dotglob", "nocaseglob", "extglob", "globasciiranges", "globskipdots"):
			st.oddGlob = true
		case !w.known() || !oneOf(w.text, "globstar", "failglob", "inherit_errexit", "checkwinsize", "histappend", "histverify"):
			a.unknown("a shell option changes how the commands that follow are read")
		}
	}
	return st
}

// setByName follows the builtins that are given the names of variables.
func (a *analyser) setByName(st *state, builtin string, args []word) *state {
	valued := map[string]string{"read": "adinNptu", "mapfile": "dnOsuCc", "readarray": "dnOsuCc", "wait": "p"}[builtin]
	options, names := a.builtinOptions(args, valued)
	value := anyWord(wild)
	switch builtin {
	case "unset":
		// Unsetting a local variable can bring back an outer one.
		value = literal("")
		if a.frame.fn != nil || len(options) > 0 {
			value = anyWord(wild)
		}
	case "read":
		if array, ok := options['a']; ok {
			names = append([]word{array}, names...)
		}
		if len(names) == 0 {
			names = []word{literal("REPLY")}
		}
	case "getopts":
		names = names[min(1, len(names)):min(2, len(names))]
	case "wait":
		doubtful := len(names) > 0 && names[0].maybeOption() && names[0].trust == wild
		if name, ok := options['p']; ok || doubtful {
			names = []word{name}
		} else {
			names = nil
		}
	default:
		if _, ok := options['C']; ok {
			a.unknown("%s -C runs a command for the lines that it reads", builtin)
		}
	}
	for _, w := range names {
		if !a.variableName(w) {
			st = st.forget()
			continue
		}
		// With these options, or from a closed descriptor, it can return before it sets anything.
		_, waits := options['t']
		_, elsewhere := options['u']
		if (builtin == "read" && !waits && !elsewhere) || (builtin == "unset" && value.known()) {
			st = a.assign(st, w.text, value)
		} else {
			st = a.mayAssign(st, w.text, value)
		}
		if builtin != "unset" {
			continue
		}
		if _, ok := st.funcs[w.text]; ok {
			st = st.withFunc(w.text, nil)
		}
		st = st.with(w.text, variable{value: st.get(w.text), readonly: st.vars[w.text].readonly, own: st.vars[w.text].own})
	}
	return st
}

// testWords looks for `test -v name[…]`, which evaluates the subscript.
func (a *analyser) testWords(args []word) {
	risky := func(w word) bool { return w.open && w.trust == wild }
	for i, w := range args {
		subscript := i+1 < len(args) && (risky(args[i+1]) || strings.Contains(args[i+1].text, "["))
		if (risky(w) && w.many) || (subscript && (w.text == "-v" || w.maybeOption())) {
			a.unknown("test may be given -v with a subscript, which can run commands; quote its words")
		}
	}
}

// trap is a handler, with the states in which it may be called.
type trap struct{ from states }

func (a *analyser) trap(st *state, args []word) {
	options, args := a.builtinOptions(args, "")
	if len(args) == 0 || len(options) > 0 || args[0].is("-") || (len(args) == 1 && !args[0].shifts()) {
		return
	}
	t := &trap{from: states{st}}
	a.traps = append(a.traps, t)
	atExit := !slices.ContainsFunc(args[1:], func(w word) bool { return !w.is("EXIT") && !w.is("0") })
	a.deferred = append(a.deferred, func() {
		for _, from := range t.from {
			after := a.script(from, args[0], stream{}).all()
			if !atExit && slices.ContainsFunc(after, func(st *state) bool { return !st.equal(from) }) {
				a.unknown("a trap changes the shell's state at a moment that is not known")
			}
		}
	})
}

func (a *analyser) changeFolder(st *state, builtin string, args []word) result {
	options, args := a.builtinOptions(args, "")
	next := st.clone()
	target := anyWord(wild)
	switch {
	case builtin == "cd" && len(args) == 0:
		target = st.get("HOME")
	case builtin == "cd" && len(args) == 1 && args[0].is("-"):
		target = st.get("OLDPWD")
	case builtin == "cd" && len(args) == 1:
		target = args[0]
	case builtin == "pushd" && len(args) == 1 && len(options) == 0 && !hasAnyPrefix(args[0].text, "+", "-"):
		target, next.pushed = args[0], append(slices.Clip(st.pushed), st.dir)
	case builtin == "popd" && len(args)+len(options) == 0 && len(st.pushed) > 0:
		last := len(st.pushed) - 1
		target, next.pushed = word{text: st.pushed[last], open: st.pushed[last] == ""}, st.pushed[:last]
	default:
		next.pushed = nil
	}
	next = next.with("OLDPWD", variable{value: st.get("PWD"), exported: true})
	p := pathIn(st.dir, target)
	if _, searched := st.vars["CDPATH"]; p.Open || target.loose || (searched && !hasAnyPrefix(target.text, "/", "./", "../")) {
		// In the sandbox only what is certain is judged, and a failure is not.
		if a.env.Hidden != nil {
			return result{ok: states{next.in("")}}
		}
		return result{ok: states{next.in("")}, fail: states{st}}
	}
	// cd takes ".." off the text, unless that fails or it is told to follow links.
	logical := path.Clean(p.Text)
	r := result{ok: states{next.in(logical)}, fail: states{st}}
	_, physical := options['P']
	if physical || strings.Contains(p.Text, "..") {
		same := a.disk.resolve(logical, true)
		for _, resolved := range a.disk.resolve(p.Text, true) {
			if physical || !slices.Contains(same, resolved) {
				r.ok = union(r.ok, states{next.in(resolved)})
			}
		}
	}
	if len(options) == 0 && !a.disk.disturbed && a.disk.unsettled == 0 &&
		a.disk.today(p.Text+"/.") == isFolder && a.disk.today(logical+"/.") == isFolder {
		r.fail = nil
	}
	isNew := slices.Contains(a.temporaries, logical) && !a.disk.disturbed
	if isNew || (a.env.Hidden != nil && (a.disk.disturbed || a.disk.exists(p.Text))) {
		r.fail = nil
	}
	return r
}
