package checker

import (
	"cmp"
	"slices"
)

// machine is a deterministic automaton over bytes, laid out for speed.
//
// A state is the offset of its row in next, and the row has one cell for each
// class of bytes, which holds the state that follows. The two cells before a row
// are indexes into lists: what is output on entering the state, and what is
// output if the text ends there.
type machine struct {
	class [256]uint8
	next  []int32
	lists [][]int32
	start int32
	// all is the state that accepts whatever follows, if there is one.
	all int32
}

const (
	// dead is the first state, from which nothing is accepted.
	dead = 2
	// passCell and finalCell are the places of the two cells before a row.
	passCell  = -1
	finalCell = -2
	// slowPath is set in a cell that leads to the dead state, or to one with output
	// on entering. Offsets are even, so the bit is free. It spares most steps a second load.
	slowPath = 1
)

// after returns the cell that a byte picks in a state's row.
func (m *machine) after(state int, b byte) int {
	// No cell is negative, and an unsigned load is one instruction shorter.
	return int(uint32(m.next[state+int(m.class[b])]))
}

// matcher is a machine, and the atom for which each of its outputs stands.
type matcher struct {
	*machine
	atoms []int32
	// window, unless it is zero, is how many of a text's last bytes settle the outputs.
	// For `**/*.go` it is three.
	window int
}

// run appends the atoms that the machine outputs for a text.
func (m *matcher) run(found []match, s string) []match {
	if m.window > 0 && len(s) > m.window {
		s = s[len(s)-m.window:]
	}
	state, before := int(m.start), len(found)
	for s != "" && state != dead {
		state, s = m.skim(state, s)
		if state&slowPath != 0 {
			state -= slowPath
			found = m.entered(found, before, state)
		}
	}
	return m.ended(found, state)
}

// skim reads a text up to its end or the slow path, and returns the cell and the rest.
func (m *machine) skim(state int, s string) (int, string) {
	for i := range len(s) {
		state = m.after(state, s[i])
		if state&slowPath != 0 {
			return state, s[i+1:]
		}
	}
	return state, ""
}

// entered appends the outputs for entering a state, but for those in found[before:].
func (m *matcher) entered(found []match, before, state int) []match {
	for _, out := range m.lists[m.next[state+passCell]] {
		// A path can enter the same folder name again and again.
		one := match{atom: m.atoms[out]}
		if !slices.Contains(found[before:], one) {
			found = append(found, one)
		}
	}
	return found
}

// ended appends the outputs for a text that ends in a state.
func (m *matcher) ended(found []match, state int) []match {
	list := m.next[state+finalCell]
	if list == 0 {
		return found
	}
	for _, out := range m.lists[list] {
		found = append(found, match{atom: m.atoms[out]})
	}
	return found
}

// team is matchers that read one text side by side. Each step of a machine waits for
// memory and the others' steps fill the wait, so four take little longer than one.
type team [teamSize]matcher

const teamSize = 4

// idle fills up a team. It has only the dead state.
var idle = machine{next: []int32{0, 0, dead}, start: dead}

// run is [matcher.run] for each member.
func (t *team) run(found []match, s string) []match {
	states, before := [...]int{int(t[0].start), int(t[1].start), int(t[2].start), int(t[3].start)}, len(found)
	for s != "" {
		s = t.skim(&states, s)
		for i := range t {
			if states[i]&slowPath != 0 {
				states[i] -= slowPath
				found = t[i].entered(found, before, states[i])
			}
		}
	}
	for i := range t {
		found = t[i].ended(found, states[i])
	}
	return found
}

// skim is [machine.skim] for each member. It stops when any takes the slow path.
func (t *team) skim(states *[teamSize]int, s string) string {
	a, b, c, d := states[0], states[1], states[2], states[3]
	i := 0
	for ; i < len(s) && (a|b|c|d)&slowPath == 0; i++ {
		a, b, c, d = t[0].after(a, s[i]), t[1].after(b, s[i]), t[2].after(c, s[i]), t[3].after(d, s[i])
	}
	*states = [...]int{a, b, c, d}
	return s[i:]
}

// inTeams orders matchers so that each four from the start are a team, and the rest run alone.
func inTeams(all []matcher) []matcher {
	// One with a window is quick on its own, so it comes last.
	slices.SortStableFunc(all, func(a, b matcher) int { return cmp.Compare(a.window, b.window) })
	lastTeam := all[len(all)-len(all)%teamSize:]
	// Two that read the whole text are worth a team already.
	if len(lastTeam) >= 2 && lastTeam[1].window == 0 {
		for len(all)%teamSize != 0 {
			all = append(all, matcher{machine: &idle})
		}
	}
	return all
}
