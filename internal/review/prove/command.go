package prove

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A formula takes a command's operands, flags and words for three things, as the
// cascade does. This file finds one command line that has all three.

func (s *Space) commandVars() (program, operands, words solve.Var) {
	return s.id(Subject{Type: "exec"}), s.variable(cascade.DimKey{Kind: cascade.DimOperands}), s.variable(cascade.DimKey{Kind: cascade.DimWords})
}

// read returns what a hook would see of a program's arguments.
func (s *Space) read(program string, args []string) *checker.Command {
	result := s.Sides[len(s.Sides)-1].Judge.Decide(toolcall.Call{Argv: append([]string{program}, args...)})
	for _, access := range result.Accesses {
		if r := access.Request; r.Type == "exec" && r.ID == program && r.Command != nil {
			return r.Command
		}
	}
	// A wrapper that passes the command on is no access of its own.
	c := &checker.Command{Args: args}
	for _, word := range args {
		if strings.HasPrefix(word, "-") {
			c.Flags = append(c.Flags, word)
		} else {
			c.Operands = append(c.Operands, word)
		}
	}
	return c
}

// values returns what each variable holds for a command line.
func (s *Space) values(program string, args []string) []solve.Change {
	_, operandsVar, wordsVar := s.commandVars()
	c, joined := s.read(program, args), ""
	for _, word := range c.Operands {
		joined += word + "\x00"
	}
	changes := []solve.Change{{Var: operandsVar, Value: solve.Text(joined)}, {Var: wordsVar, Value: solve.Text(strings.Join(args, " "))}}
	for _, flag := range slices.Concat(c.Flags, c.AmbiguousFlags) {
		if v, tested := s.vars[cascade.DimKey{Kind: cascade.DimFlag, Name: flag}]; tested {
			changes = append(changes, solve.Change{Var: v, Value: solve.Text("")})
		}
	}
	return changes
}

// tryLine moves a model to a command line, if the formula holds there.
func (s *Space) tryLine(m *solve.Model, args []string) bool {
	program, _, _ := s.commandVars()
	var changes []solve.Change
	for _, flag := range s.present(m, cascade.DimFlag) {
		changes = append(changes, solve.Change{Var: s.vars[cascade.DimKey{Kind: cascade.DimFlag, Name: flag}]})
	}
	return m.Try(append(changes, s.values(m.Get(program).Text, args)...)...)
}

// realize moves a model to a command that someone could type, and returns its arguments.
func (s *Space) realize(m *solve.Model) ([]string, bool) {
	_, operandsVar, wordsVar := s.commandVars()
	own, flags, words := operands(m.Get(operandsVar).Text), s.present(m, cascade.DimFlag), strings.Fields(m.Get(wordsVar).Text)
	rest := func(all, taken []string) []string {
		return slices.DeleteFunc(slices.Clone(all), func(word string) bool { return slices.Contains(taken, word) })
	}
	lines := [][]string{slices.Concat(own, flags), slices.Concat(own, rest(flags, words), rest(words, own)), slices.Concat(words, rest(flags, words))}
	// A flag may need a value, and a pattern a word that another pattern does not name.
	for _, filler := range []string{"x", "other"} {
		x := []string{filler}
		lines = append(lines, slices.Concat(lines[0], x), slices.Concat(lines[1], x), slices.Concat(lines[2], x),
			slices.Concat(own, x, flags, words), slices.Concat(own, x, flags, words, x), slices.Concat(x, words), slices.Concat(x, words, x))
	}
	// A flag may have to come first, as the program's own. An argument may be empty.
	lines = append(lines, slices.Concat(flags, own), slices.Concat(flags, words), slices.Concat(flags, []string{"x"}, own), strings.Split(m.Get(wordsVar).Text, " "))
	i := slices.IndexFunc(lines, func(line []string) bool { return s.tryLine(m, line) })
	if i < 0 {
		return nil, false
	}
	return lines[i], true
}

// unreal returns a formula that rules out a model for which no command was found,
// and whether it certainly rules out no real command.
func (s *Space) unreal(m *solve.Model, settled map[[2]string]bool) (lesson solve.Lit, exact bool) {
	program, operandsVar, wordsVar := s.commandVars()
	name, words := m.Get(program).Text, m.Get(wordsVar).Text
	// Exact words settle the operands and the flags. With a space in them there are
	// other readings, in which a quoted argument holds the space.
	if key := [2]string{name, words}; m.Pinned(wordsVar) && !settled[key] {
		settled[key] = true
		these := s.And(s.In(program, automata.Literal(name)), s.In(wordsVar, automata.Literal(words)))
		return s.Or(these.Not(), s.reading(name, strings.Fields(words))), !strings.Contains(words, " ")
	}
	chosen := []solve.Var{program, operandsVar, wordsVar}
	for _, flag := range s.present(m, cascade.DimFlag) {
		chosen = append(chosen, s.vars[cascade.DimKey{Kind: cascade.DimFlag, Name: flag}])
	}
	return m.Chosen(chosen...).Not(), false
}

// reading says that the operands and flags are those of a command line.
func (s *Space) reading(program string, args []string) solve.Lit {
	values := s.values(program, args)
	all := s.In(values[0].Var, automata.Literal(values[0].Value.Text))
	for _, key := range s.keys {
		if key.Kind != cascade.DimFlag {
			continue
		}
		given := s.In(s.vars[key], automata.All())
		if !slices.ContainsFunc(values, func(ch solve.Change) bool { return ch.Var == s.vars[key] }) {
			given = given.Not()
		}
		all = s.And(all, given)
	}
	return all
}
