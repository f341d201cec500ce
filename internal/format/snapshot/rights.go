package snapshot

import (
	"maps"
	"slices"
	"strings"
)

// Or stands between the situations that share a key of [Rights.When].
const Or = ", "

// Rights say, in an outline, what the agent may do with an entry.
type Rights struct {
	// May holds where a call names no mode or other context.
	May string `json:"may,omitempty" yaml:"may"`
	// When holds, by selectors such as "mode#review", the situations in which that differs.
	When map[string]string `json:"when,omitempty" yaml:"when"`
}

// Equal reports whether two rights are spelt alike.
func (r Rights) Equal(other Rights) bool { return r.May == other.May && maps.Equal(r.When, other.When) }

// BySituation returns the rights for each situation by itself. The plain one is "".
func (r Rights) BySituation() map[string]string {
	all := map[string]string{"": r.May}
	for labels, may := range r.When {
		for label := range strings.SplitSeq(labels, Or) {
			all[label] = may
		}
	}
	return all
}

func (r Rights) String() string {
	text := r.May
	for _, labels := range slices.Sorted(maps.Keys(r.When)) {
		text += "; " + r.When[labels] + " in " + labels
	}
	return text
}

// Exception is some of a harness's tools, with their rights.
type Exception struct {
	Tools  []string `json:"tools" yaml:"tools"`
	Rights `yaml:",inline"`
}

// Rule is a rule that an outline's entries cannot show.
type Rule struct {
	Match string `json:"match" yaml:"match"`
	Sets  string `json:"sets" yaml:"sets"`
	// May is the answer to the simplest call that it matches, after all the other rules.
	May string `json:"may,omitempty" yaml:"may"`
}

// Pack is a built-in pack, with the start of its text's digest.
type Pack struct {
	Name   string `json:"name" yaml:"name"`
	SHA256 string `json:"sha256" yaml:"sha256"`
}

// IsMount reports whether a pattern spells just what one of the mounts holds.
func (s *Snapshot) IsMount(p Pattern) bool {
	isWhole := p.Up == "" && !p.NoGit && len(p.Match)+len(p.Exclude)+len(p.And)+len(p.Not) == 0
	return isWhole && slices.ContainsFunc(s.Mounts, func(m Mount) bool { return m.At == p.Root })
}
