package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// frame says where control can jump from the code being followed.
type frame struct {
	// loops collects, for each enclosing loop, the states at break and continue.
	loops []*states
	fn    *invocation
	// tested says that a failure here does not trigger `set -e`.
	tested bool
}

type invocation struct {
	body     *syntax.Stmt
	caller   *invocation
	returned states
	locals   []string
}

// list follows statements in order. Only a lone one is known to get the input.
func (a *analyser) list(from states, stmts []*syntax.Stmt, in stream) result {
	r := either(from...)
	if len(stmts) != 1 {
		in = stream{}
	}
	for _, s := range stmts {
		next := r.all()
		if len(next) > 0 {
			from = next
		}
		r = a.branch(next, from, func(st *state) result {
			r := a.stmt(st, s, in)
			if _, simple := s.Cmd.(*syntax.CallExpr); simple && st.errexit && !a.frame.tested && !s.Negated {
				r.fail = nil
			}
			return r
		})
	}
	if len(stmts) != 1 {
		r.out = stream{}
	}
	return r
}

// branch follows code from each state. Code that no state reaches is still
// judged, from the fallback, so that a denial does not hang on our reading of
// the control flow.
func (a *analyser) branch(from, fallback states, follow func(*state) result) result {
	if len(from) == 0 {
		if len(fallback) > 0 {
			follow(fallback[0])
		}
		return result{}
	}
	r := follow(from[0])
	for _, st := range from[1:] {
		r = r.or(follow(st))
	}
	return r
}

func (a *analyser) body(from states, fallback *state, stmts []*syntax.Stmt) result {
	if len(from) == 0 {
		a.list(states{fallback}, stmts, stream{})
		return result{}
	}
	return a.list(from, stmts, stream{})
}

func (a *analyser) tested(follow func() result) result {
	was := a.frame.tested
	a.frame.tested = true
	defer func() { a.frame.tested = was }()
	return follow()
}

// subshell follows code whose jumps cannot leave it.
func (a *analyser) subshell(follow func() result) result {
	outer := a.frame
	a.frame = frame{tested: outer.tested}
	defer func() { a.frame = outer }()
	return follow()
}

// alongside follows code that runs while later code does. The function that it
// returns follows it again if that later code changed the disk.
func (a *analyser) alongside(follow func() result) (result, func()) {
	site, begin := a.site, a.disk.clock
	a.disk.unsettled++
	r := a.subshell(follow)
	a.disk.unsettled--
	end := a.disk.clock
	return r, func() {
		if a.disk.clock == end || a.disk.hidden != [2]int{} {
			return
		}
		a.site, a.disk.hidden = site, [2]int{begin, end}
		a.disk.unsettled++
		a.subshell(follow)
		a.disk.unsettled--
		a.disk.hidden = [2]int{}
	}
}

func (a *analyser) background(follow func() result) {
	_, again := a.alongside(follow)
	a.deferred = append(a.deferred, again)
}

func (a *analyser) stmt(st *state, s *syntax.Stmt, in stream) result {
	if !a.enter() {
		return either(st)
	}
	defer a.leave()
	// The parser continues such a comment on the next line, and bash does not.
	if slices.ContainsFunc(s.Comments, func(c syntax.Comment) bool { return strings.HasSuffix(c.Text, "\\\n") }) {
		a.unknown("a comment ends in a backslash; remove it")
	}
	if s.Background {
		a.background(func() result { return a.redirected(st, s, stream{}) })
		return either(st)
	}
	if s.Negated {
		r := a.tested(func() result { return a.redirected(st, s, in) })
		return result{ok: r.fail, fail: r.ok}
	}
	return a.redirected(st, s, in)
}

func (a *analyser) redirected(st *state, s *syntax.Stmt, in stream) result {
	outer := a.site
	a.site = s
	defer func() { a.site = outer }()
	x := a.expander(st)
	var words []word
	call, simple := s.Cmd.(*syntax.CallExpr)
	if simple {
		x.testing = len(st.funcs) == 0 && onlyTests(call.Args)
		words = x.fields(call.Args...)
		x.testing = false
	}
	io := x.redirects(s.Redirs, in)
	var r result
	if simple {
		r = a.simple(x, call.Assigns, words, io.in)
	} else {
		r = a.compound(x, s.Cmd, io.in)
	}
	if io.mayFail {
		r.fail = union(r.fail, states{st})
	}
	for _, t := range a.traps {
		t.from = union(t.from, r.ok, r.fail)
	}
	if io.diverted {
		r.out = stream{}
	}
	return r
}

func (a *analyser) compound(x *expander, cmd syntax.Command, in stream) result {
	st := x.st
	switch c := cmd.(type) {
	case nil:
	case *syntax.Block:
		return a.list(states{st}, c.Stmts, in)
	case *syntax.Subshell:
		r := a.subshell(func() result { return a.list(states{st}, c.Stmts, in) })
		return result{ok: states{st}, fail: states{st}, out: r.out}
	case *syntax.BinaryCmd:
		return a.binary(st, c, in)
	case *syntax.IfClause:
		return a.ifClause(states{st}, st, c)
	case *syntax.WhileClause:
		return a.while(st, c, in)
	case *syntax.ForClause:
		return a.forClause(x, c)
	case *syntax.CaseClause:
		return a.caseClause(x, c)
	case *syntax.FuncDecl:
		return either(a.define(st, c))
	case *syntax.TimeClause:
		a.emitBuiltin("time", true, nil)
		if c.Stmt != nil {
			return a.stmt(st, c.Stmt, in)
		}
	case *syntax.CoprocClause:
		a.unknown("it starts a coprocess")
		a.background(func() result { return a.stmt(st, c.Stmt, stream{}) })
	case *syntax.ArithmCmd:
		x.arithmetic(c.X)
	case *syntax.LetClause:
		a.emitBuiltin("let", true, nil)
		for _, e := range c.Exprs {
			x.arithmetic(e)
		}
	case *syntax.TestClause:
		x.test(c.X)
	case *syntax.DeclClause:
		return a.declClause(x, c)
	default:
		a.unknown("it uses shell syntax that is not understood")
	}
	return either(x.st)
}

func (a *analyser) binary(st *state, c *syntax.BinaryCmd, in stream) result {
	if c.Op == syntax.Pipe || c.Op == syntax.PipeAll {
		left, again := a.alongside(func() result { return a.stmt(st, c.X, in) })
		if c.Op == syntax.PipeAll {
			left.out = stream{}
		}
		left.out.piped = true
		right := a.subshell(func() result { return a.stmt(st, c.Y, left.out) })
		again()
		// Some shells run the last command of a pipeline themselves.
		r := either(union(states{st}, right.ok, right.fail)...)
		r.out = right.out
		return r
	}
	// A chain leans left, and is followed in a loop since it may be long.
	chain := []*syntax.BinaryCmd{c}
	for {
		first := chain[len(chain)-1].X
		inner, ok := first.Cmd.(*syntax.BinaryCmd)
		if !ok || (inner.Op != syntax.AndStmt && inner.Op != syntax.OrStmt) || first.Negated || len(first.Redirs)+len(first.Comments) > 0 {
			break
		}
		chain = append(chain, inner)
	}
	in = stream{}
	return a.tested(func() result {
		r := a.stmt(st, chain[len(chain)-1].X, in)
		for _, link := range slices.Backward(chain) {
			taken, skipped := r.ok, result{fail: r.fail}
			if link.Op == syntax.OrStmt {
				taken, skipped = r.fail, result{ok: r.ok}
			}
			r = skipped.or(a.branch(taken, states{st}, func(st *state) result { return a.stmt(st, link.Y, in) }))
		}
		return r
	})
}

func (a *analyser) ifClause(from states, fallback *state, c *syntax.IfClause) result {
	var r result
	for ; c != nil; c = c.Else {
		if len(c.Cond) == 0 {
			return r.or(a.body(from, fallback, c.Then))
		}
		cond := a.tested(func() result { return a.body(from, fallback, c.Cond) })
		r, from = r.or(a.body(cond.ok, fallback, c.Then)), cond.fail
	}
	return r.or(either(from...))
}

func (a *analyser) caseClause(x *expander, c *syntax.CaseClause) result {
	x.single(c.Word)
	var r result
	var carried states
	for _, item := range c.Items {
		for _, p := range item.Patterns {
			x.optional(func() { x.single(p) })
		}
		arm := a.list(union(states{x.st}, carried), item.Stmts, stream{})
		if item.Op != syntax.Break {
			carried = union(carried, arm.all())
		}
		r = r.or(arm)
	}
	return r.or(either(x.st))
}

func (a *analyser) define(st *state, c *syntax.FuncDecl) *state {
	if c.Name == nil {
		a.unknown("it defines a function with no name")
		return st
	}
	next := st.withFunc(c.Name.Value, c.Body)
	// A shell that lives on may call it later.
	a.deferred = append(a.deferred, func() {
		if !a.called[c.Body] {
			a.invoke(next, c.Body, []word{anyWords(wild)}, stream{})
		}
	})
	return next
}

func (a *analyser) invoke(st *state, body *syntax.Stmt, args []word, in stream) result {
	for f := a.frame.fn; f != nil; f = f.caller {
		if f.body == body {
			a.unknown("a function calls itself")
			return either(st)
		}
	}
	a.called[body] = true
	outer, fn := a.frame, &invocation{body: body, caller: a.frame.fn}
	a.frame = frame{fn: fn, tested: outer.tested}
	inner := st.clone()
	inner.args = args
	r := a.stmt(inner, body, in)
	a.frame = outer
	return r.or(either(fn.returned...)).each(func(after *state) *state {
		after = after.clone()
		after.args = st.args
		for _, name := range fn.locals {
			after = after.with(name, variable{value: st.get(name).or(after.get(name)), readonly: st.vars[name].readonly})
		}
		return after
	})
}
