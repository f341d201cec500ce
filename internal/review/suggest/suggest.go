// Package suggest turns prompts into the few narrow rules that would have spared the
// most of them, and finds the grants that nothing needed. Call [Rules] or [Unused].
//
// Each cause of a prompt becomes a grant: one subcommand, one folder, one host. The
// grants are compiled with the policy, and one is dropped unless it is proved to turn
// only an `ask` into an allow. The rest are gathered into rules, one for each program,
// and those that spare the fewest prompts are left out.
package suggest

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/project"
)

// DefaultMost is how many rules are suggested unless the caller says otherwise.
const DefaultMost = 25

// Report says why a policy asks about some calls, and what would spare the prompts.
type Report struct {
	// Calls counts those that were judged, and Unjudged the others.
	Calls    int `json:"calls"`
	Unjudged int `json:"unjudged"`
	// Prompts counts the calls about which the policy asks, and Removed those of them
	// that it would allow with all the rules.
	Prompts int `json:"prompts"`
	Removed int `json:"removed"`
	// Causes has the most frequent first. A prompt may have several.
	Causes []Cause `json:"causes"`
}

// Cause is one thing that people are asked about. An agent wrote some of its texts,
// so escape them before showing them.
type Cause struct {
	// Subject names it, such as "run git status, git diff".
	Subject string `json:"subject"`
	// Count is the number of prompts that it is a cause of, and Times are theirs.
	Count int         `json:"count"`
	Times []time.Time `json:"-"`
	// Example is the shortest of those calls.
	Example string `json:"example"`

	// Rule would allow it. If there is none, Why says why not.
	Rule string `json:"rule,omitempty"`
	Why  string `json:"why,omitempty"`
	// Removed counts the prompts that need the rule, and are gone with all the rules.
	Removed int `json:"removed,omitempty"`
	// Also says what else the rule allows, and Excepts names each `ask` that it is an exception to.
	Also    string   `json:"also,omitempty"`
	Excepts []string `json:"excepts,omitempty"`
}

// Rules suggests at most so many rules for the end of a project's last policy file.
// The prompts are those under that project, and serve only once.
func Rules(p *project.Project, asked *Prompts, most int) (*Report, error) {
	report, prompts := new(asked.counts), asked.list
	report.Causes = []Cause{}
	if len(prompts) == 0 {
		return report, nil
	}
	grants, err := draft(p, prompts)
	if err != nil {
		return nil, err
	}
	t, err := newTrial(p)
	if err != nil {
		return nil, err
	}
	if err := t.vet(shortlist(prompts, grants, most)); err != nil {
		return nil, err
	}
	rules, err := t.settle(prompts, most)
	if err != nil {
		return nil, err
	}
	report.count(prompts, rules)
	for i := range report.Causes {
		report.Causes[i].Example = portable(report.Causes[i].Example, p.World.Root)
	}
	return report, nil
}

// portable takes this machine's own folders out of a text, which may be committed in a comment.
func portable(text, root string) string {
	pairs := []string{root + "/", "./", root + " ", ". "}
	if home, err := os.UserHomeDir(); err == nil && len(home) > len("/") {
		pairs = append(pairs, home+"/", "~/")
	}
	return strings.TrimSuffix(strings.NewReplacer(pairs...).Replace(text+" "), " ")
}

// count lists the causes: each rule, and each grant that is in none.
func (r *Report) count(prompts []*prompt, rules []*rule) {
	var causes []*Cause
	causeOf := map[*grant]*Cause{}
	for _, one := range rules {
		c := &Cause{Subject: one.subject(), Rule: one.text(), Also: one.also, Excepts: one.excepts}
		causes = append(causes, c)
		for _, g := range one.grants {
			causeOf[g] = c
		}
	}
	// A grant may be refused in several contexts, for the same reason.
	refused := map[[2]string]*Cause{}
	for _, p := range prompts {
		var own []*Cause
		isRemoved := true
		for _, g := range p.needs {
			c := causeOf[g.standing()]
			if c == nil {
				k := [2]string{g.subject(), cmp.Or(g.standing().why, tooFew)}
				if refused[k] == nil {
					refused[k] = &Cause{Subject: k[0], Why: k[1]}
					causes = append(causes, refused[k])
				}
				c, isRemoved = refused[k], false
			}
			if !slices.Contains(own, c) {
				own = append(own, c)
			}
		}
		if isRemoved {
			r.Removed += len(p.times)
		}
		for _, c := range own {
			c.add(p, isRemoved)
		}
	}
	for _, c := range causes {
		slices.SortFunc(c.Times, time.Time.Compare)
		r.Causes = append(r.Causes, *c)
	}
	slices.SortStableFunc(r.Causes, func(a, b Cause) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Subject, b.Subject)) })
}

func (c *Cause) add(p *prompt, isRemoved bool) {
	if c.Count == 0 || len(p.text) < len(c.Example) {
		c.Example = p.text
	}
	c.Count, c.Times = c.Count+len(p.times), append(c.Times, p.times...)
	if isRemoved {
		c.Removed += len(p.times)
	}
}
