package shell

import (
	"maps"
	"slices"

	"mvdan.cc/sh/v3/syntax"
)

// maxStates is how many different states are kept apart at one point of a
// script. Beyond it they are merged, and what differs becomes unknown.
const maxStates = 16

// state is one condition that the shell may be in. It is never changed once shared.
type state struct {
	// dir is the working folder as cd spells it, or empty if it is unknown.
	dir    string
	pushed []string
	vars   map[string]variable
	// funcs holds nil for a name that may or may not be a function.
	funcs map[string]*syntax.Stmt
	// args holds $1 and what follows; $0 is among vars.
	args []word
	// folders were certainly made by mkdir.
	folders []string

	errexit bool
	// posix says that the shell has none of bash's additions.
	posix bool
	// oddGlob says that a shell option has changed how globs expand.
	oddGlob bool
	// lost says that unknown code may have set any variable.
	lost bool
}

type variable struct {
	value word
	// items is set for an array whose elements are all known.
	items              []word
	exported, readonly bool
	// own says that the command has certainly set it, so that it holds nothing inherited.
	own bool
}

func (v variable) equal(o variable) bool {
	return v.value == o.value && v.exported == o.exported && v.readonly == o.readonly && v.own == o.own && slices.Equal(v.items, o.items)
}

func (st *state) clone() *state {
	c := *st
	return &c
}

func (st *state) with(name string, v variable) *state {
	c := st.clone()
	c.vars = make(map[string]variable, len(st.vars)+1)
	maps.Copy(c.vars, st.vars)
	c.vars[name] = v
	return c
}

// in returns the state with another working folder.
func (st *state) in(dir string) *state {
	pwd := literal(dir)
	if dir == "" {
		pwd = anyWord(tame)
	}
	c := st.with("PWD", variable{value: pwd, exported: true})
	c.dir = dir
	return c
}

// forget returns the state after code that we could not see. The folder is
// kept: the call is unknown already, and a denial is more use than a second doubt.
func (st *state) forget() *state {
	c := st.clone()
	c.lost = true
	return c
}

// get returns a variable's value.
func (st *state) get(name string) word {
	switch name {
	case "?", "$", "#", "RANDOM", "SRANDOM", "SECONDS", "LINENO", "BASHPID", "PPID", "UID", "EUID",
		"EPOCHSECONDS", "OPTIND", "PIPESTATUS", "!":
		return anyWord(number)
	case "_", "-", "FUNCNAME", "DIRSTACK", "GROUPS", "OPTARG", "MAPFILE":
		return anyWord(wild)
	}
	if v, ok := st.vars[name]; ok && !hasAnyPrefix(name, "BASH") {
		return v.value
	}
	if st.lost || hasAnyPrefix(name, "BASH_") {
		return anyWord(wild)
	}
	if oneOf(name, "USER", "LOGNAME", "HOSTNAME") {
		return anyWord(token)
	}
	return anyWord(ambient)
}

// child returns the state in which a new shell starts.
func (st *state) child() *state {
	c := &state{dir: st.dir, folders: st.folders, lost: st.lost, vars: map[string]variable{}}
	for name, v := range st.vars {
		switch {
		case name == "IFS":
		case v.exported && v.items == nil:
			c.vars[name] = variable{value: v.value, exported: true, own: v.own}
		default:
			c.vars[name] = variable{value: v.value.or(anyWord(ambient))}
		}
	}
	return c.in(st.dir)
}

func (st *state) equal(o *state) bool {
	return st == o || (st.dir == o.dir && st.errexit == o.errexit && st.oddGlob == o.oddGlob && st.lost == o.lost &&
		slices.Equal(st.pushed, o.pushed) && slices.Equal(st.args, o.args) && slices.Equal(st.folders, o.folders) &&
		maps.Equal(st.funcs, o.funcs) && maps.EqualFunc(st.vars, o.vars, variable.equal))
}

// merge returns one state that stands for both.
func (st *state) merge(o *state) *state {
	m := &state{
		vars: map[string]variable{}, funcs: map[string]*syntax.Stmt{}, args: st.args,
		errexit: st.errexit && o.errexit, oddGlob: st.oddGlob || o.oddGlob, lost: st.lost || o.lost, posix: st.posix,
	}
	if st.dir == o.dir {
		m.dir = st.dir
	}
	if slices.Equal(st.pushed, o.pushed) {
		m.pushed = st.pushed
	}
	if slices.Equal(st.folders, o.folders) {
		m.folders = st.folders
	}
	if !slices.Equal(st.args, o.args) {
		m.args = []word{anyWords(wild)}
	}
	for _, side := range []*state{st, o} {
		for name := range side.vars {
			v, w := st.vars[name], o.vars[name]
			if _, both := st.vars[name]; !both || !v.equal(w) {
				v = variable{value: st.get(name).or(o.get(name)), readonly: v.readonly || w.readonly, own: v.own && w.own}
			} else if _, both := o.vars[name]; !both {
				v = variable{value: v.value.or(o.get(name))}
			}
			m.vars[name] = v
		}
		for name, body := range side.funcs {
			if st.funcs[name] != o.funcs[name] {
				body = nil
			}
			m.funcs[name] = body
		}
	}
	return m
}

// states is a set of states. An empty one marks code that is never reached.
type states []*state

func (ss states) has(st *state) bool { return slices.ContainsFunc(ss, st.equal) }

func (ss states) merged() *state {
	m := ss[0]
	for _, st := range ss[1:] {
		m = m.merge(st)
	}
	return m
}

func union(sets ...states) states {
	var out states
	for _, set := range sets {
		if out == nil && len(set) == 1 {
			// Most sets are one state, and the same one. A further state is appended to a copy.
			out = slices.Clip(set)
			continue
		}
		for _, st := range set {
			if !out.has(st) {
				out = append(out, st)
			}
		}
	}
	if len(out) <= maxStates {
		return out
	}
	// The folder matters most, so first merge only the states that share one.
	var byDir states
	for _, st := range out {
		if i := slices.IndexFunc(byDir, func(o *state) bool { return o.dir == st.dir }); i >= 0 {
			byDir[i] = byDir[i].merge(st)
		} else {
			byDir = append(byDir, st)
		}
	}
	if len(byDir) <= maxStates {
		return byDir
	}
	return states{byDir.merged()}
}

// result holds the states after a command that succeeded or failed, and its output.
type result struct {
	ok, fail states
	out      stream
}

func either(ss ...*state) result { return result{ok: ss, fail: ss} }

func (r result) all() states { return union(r.ok, r.fail) }

func (r result) or(o result) result {
	return result{ok: union(r.ok, o.ok), fail: union(r.fail, o.fail)}
}

// each returns the result with f applied to every state.
func (r result) each(f func(*state) *state) result {
	apply := func(ss states) states {
		out := make(states, len(ss))
		for i, st := range ss {
			out[i] = f(st)
		}
		return union(out)
	}
	return result{ok: apply(r.ok), fail: apply(r.fail), out: r.out}
}

// withFunc returns the state with a function defined. A nil body leaves it in doubt.
func (st *state) withFunc(name string, body *syntax.Stmt) *state {
	c := st.clone()
	c.funcs = make(map[string]*syntax.Stmt, len(st.funcs)+1)
	maps.Copy(c.funcs, st.funcs)
	c.funcs[name] = body
	return c
}
