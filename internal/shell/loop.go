package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// exactRounds is how often a loop is followed before its states are merged.
const exactRounds = 3

// loop runs follow with a place for break and continue to leave their states.
func (a *analyser) loop(follow func(jumped *states) states) result {
	var jumped states
	outer := a.frame.loops
	a.frame.loops = append(slices.Clip(outer), &jumped)
	after := follow(&jumped)
	a.frame.loops = outer
	return either(union(after, jumped)...)
}

// repeat follows a loop that runs any number of times, until no new state turns up.
func (a *analyser) repeat(st *state, once func(from states) (again, done states)) result {
	a.disk.unsettled++
	defer func() { a.disk.unsettled-- }()
	return a.loop(func(jumped *states) states {
		var after states
		seen := states{st}
		for round := 0; a.step(); round++ {
			clock := a.disk.clock
			again, done := once(seen)
			after = union(after, done)
			next := union(seen, again, *jumped)
			if round >= exactRounds && slices.ContainsFunc(next, func(st *state) bool { return !seen.has(st) }) {
				next = states{next.merged()}
			}
			if !slices.ContainsFunc(next, func(st *state) bool { return !seen.has(st) }) && (round > 0 || clock == a.disk.clock) {
				break
			}
			seen = next
		}
		return after
	})
}

// overItems follows a loop's body once for each value of its variable.
func (a *analyser) overItems(st *state, name string, items []word, body []*syntax.Stmt) result {
	bind := func(from states, item word) states {
		item.many, item.loose = false, false
		return either(from...).each(func(st *state) *state { return a.assign(st, name, item) }).ok
	}
	if len(items) == 0 {
		items = []word{anyWords(number)}
	}
	if !slices.ContainsFunc(items, word.shifts) {
		return a.loop(func(jumped *states) states {
			from := states{st}
			for _, item := range items {
				if !a.step() {
					break
				}
				// Rebinding first keeps states from earlier rounds from piling up.
				from = union(bind(from, item), bind(*jumped, item))
				from = a.body(from, a.assign(st, name, item), body).all()
			}
			return from
		})
	}
	return a.repeat(st, func(from states) (again, done states) {
		for _, item := range items {
			if !a.step() {
				break
			}
			after := a.list(bind(from, item), body, stream{}).all()
			again = union(again, bind(after, anyWord(wild)))
		}
		return again, from
	})
}

func (a *analyser) forClause(x *expander, c *syntax.ForClause) result {
	if iter, ok := c.Loop.(*syntax.WordIter); ok {
		items := x.st.args
		if iter.InPos.IsValid() {
			items = x.fields(iter.Items...)
		}
		if c.Select {
			x.st, items = a.assign(x.st, "REPLY", anyWord(wild)), []word{anyWords(wild)}
		}
		return a.overItems(x.st, iter.Name.Value, items, c.Do)
	}
	head := c.Loop.(*syntax.CStyleLoop)
	x.arithmetic(head.Init)
	evaluate := func(from states, e syntax.ArithmExpr) states {
		return either(from...).each(func(st *state) *state {
			x := a.expander(st)
			x.arithmetic(e)
			return x.st
		}).ok
	}
	return a.repeat(x.st, func(from states) (again, done states) {
		from = evaluate(from, head.Cond)
		after := a.list(from, c.Do, stream{}).all()
		return evaluate(union(after, *a.frame.loops[len(a.frame.loops)-1]), head.Post), from
	})
}

func (a *analyser) while(st *state, c *syntax.WhileClause, in stream) result {
	if name, items, ok := a.linesRead(st, c, in); ok {
		a.tested(func() result { return a.list(states{st}, c.Cond, stream{}) })
		return a.overItems(st, name, items, c.Do).each(func(st *state) *state { return a.assign(st, name, anyWord(wild)) })
	}
	return a.repeat(st, func(from states) (again, done states) {
		cond := a.tested(func() result { return a.list(from, c.Cond, stream{}) })
		if c.Until {
			cond.ok, cond.fail = cond.fail, cond.ok
		}
		return a.body(cond.ok, st, c.Do).all(), cond.fail
	})
}

// linesRead recognises `while read name` over input whose lines are known.
func (a *analyser) linesRead(st *state, c *syntax.WhileClause, in stream) (name string, items []word, ok bool) {
	if c.Until || len(c.Cond) != 1 || len(st.funcs) > 0 || takesPartOfLine(c.Do) {
		return "", nil, false
	}
	var head strings.Builder
	if _, simple := c.Cond[0].Cmd.(*syntax.CallExpr); !simple || syntax.NewPrinter().Print(&head, c.Cond[0]) != nil {
		return "", nil, false
	}
	rest, whole := strings.CutPrefix(head.String(), "IFS= ")
	rest, ok = strings.CutPrefix(rest, "read ")
	sep := byte('\n')
	rest, nul := strings.CutPrefix(strings.TrimPrefix(rest, "-r "), "-d '' ")
	if nul {
		sep = 0
	}
	if _, set := st.vars["IFS"]; !ok || (set && !whole) || !syntax.ValidName(rest) {
		return "", nil, false
	}
	lines, _, ok := in.records(sep)
	for _, line := range lines {
		if strings.Contains(line, `\`) {
			return "", nil, false
		}
		if !whole {
			line = strings.Trim(line, " \t\n")
		}
		items = append(items, word{text: line, loose: true})
	}
	return rest, items, ok
}

// takesPartOfLine reports whether a loop's body might leave its input in the
// middle of a line, so that the next read gets a name that we did not list.
func takesPartOfLine(body []*syntax.Stmt) (found bool) {
	for _, s := range body {
		syntax.Walk(s, func(n syntax.Node) bool {
			if l, ok := n.(*syntax.Lit); ok && (oneOf(l.Value, "read", "dd", "od", "xxd", "eval") || hasAnyPrefix(l.Value, "-c", "--bytes")) {
				found = true
			}
			return !found
		})
	}
	return found
}
