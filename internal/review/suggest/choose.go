package suggest

import (
	"cmp"
	"slices"
	"strings"
)

// A rule gathers the grants for one program or host, or is that for one folder.
type rule struct {
	grants []*grant
	// also and excepts are those of its [Cause].
	also    string
	excepts []string
}

// ruleKey is the same for the grants of one rule.
func (g *grant) ruleKey() spelling {
	k := spelling{head: g.head, declarations: g.declarations, verb: g.verb}
	// Folders have nothing to do with each other, and each is for a person to weigh.
	if g.declarations != allowIt {
		k.condition = g.condition
	}
	return k
}

func (r *rule) subject() string {
	var names []string
	for _, g := range r.grants {
		if !slices.Contains(names, g.name) {
			names = append(names, g.name)
		}
	}
	return r.grants[0].verb + " " + strings.Join(names, ", ")
}

// text returns the rule, with a line for each of several conditions.
func (r *rule) text() string {
	first := r.grants[0]
	if len(r.grants) == 1 {
		return first.text()
	}
	var conditions []string
	for _, g := range r.grants {
		conditions = append(conditions, "  &"+g.condition)
	}
	return first.head + " {\n" + strings.Join(conditions, ",\n") + " {\n    " + first.declarations + "\n  }\n}"
}

// isOpen says that every cause of a prompt may still be granted.
func (p *prompt) isOpen() bool {
	return !slices.ContainsFunc(p.needs, func(g *grant) bool { return g.standing().why != "" })
}

// shortlist returns the grants that are worth the cost of a proof, and refuses the others.
func shortlist(prompts []*prompt, grants []*grant, most int) []*grant {
	// A rule may hold many grants, and some are going to fail.
	const grantsForEachRule = 12
	worth := map[*grant]int{}
	for _, p := range prompts {
		for i := 0; i < len(p.needs) && (i > 0 || p.isOpen()); i++ {
			worth[p.needs[i]] += len(p.times)
		}
	}
	open := slices.DeleteFunc(slices.Clone(grants), func(g *grant) bool { return g.why != "" })
	slices.SortStableFunc(open, func(a, b *grant) int { return cmp.Or(worth[b]-worth[a], strings.Compare(a.text(), b.text())) })
	for i, g := range open {
		switch {
		case worth[g] == 0:
			g.why = otherCauses
		case i >= grantsForEachRule*max(most, DefaultMost):
			g.why = tooFew
		}
	}
	return slices.DeleteFunc(open, func(g *grant) bool { return g.why != "" })
}

const (
	otherCauses = "its calls would still ask, for other causes"
	tooFew      = "a rule for it would spare too few prompts"
)

// choose returns the rules that spare the most prompts, with those that spare more first.
//
// A prompt goes only with all of its causes, so a rule may be worth nothing without
// another: `go test | tail` needs two. So it starts from all the rules, and leaves out
// one at a time the rule that is missed the least.
func choose(prompts []*prompt, most int) []*rule {
	type candidate struct {
		rule
		prompts []int
		spared  int
	}
	var candidates []*candidate
	byKey := map[spelling]*candidate{}
	needed := make([][]*candidate, len(prompts))
	for i, p := range prompts {
		if !p.isOpen() {
			continue
		}
		for _, g := range p.needs {
			k := g.standing().ruleKey()
			if byKey[k] == nil {
				byKey[k] = new(candidate)
				candidates = append(candidates, byKey[k])
			}
			if c := byKey[k]; !slices.Contains(needed[i], c) {
				needed[i], c.prompts, c.spared = append(needed[i], c), append(c.prompts, i), c.spared+len(p.times)
			}
		}
	}
	for len(candidates) > 0 {
		slices.SortStableFunc(candidates, func(a, b *candidate) int { return b.spared - a.spared })
		least := candidates[len(candidates)-1]
		if len(candidates) <= most && least.spared > 0 {
			break
		}
		candidates = candidates[:len(candidates)-1]
		for _, i := range least.prompts {
			for _, c := range needed[i] {
				c.spared -= len(prompts[i].times)
			}
			needed[i] = nil
		}
	}

	// A rule holds only the grants that some spared prompt needs.
	uses := map[*grant]int{}
	for i, p := range prompts {
		for n := 0; n < len(p.needs) && needed[i] != nil; n++ {
			g := p.needs[n].standing()
			if c := byKey[g.ruleKey()]; uses[g] == 0 {
				c.grants = append(c.grants, g)
			}
			uses[g] += len(p.times)
		}
	}
	rules := make([]*rule, len(candidates))
	for i, c := range candidates {
		slices.SortStableFunc(c.grants, func(a, b *grant) int { return uses[b] - uses[a] })
		rules[i] = &c.rule
	}
	return rules
}
