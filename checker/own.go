package checker

import (
	"slices"
	"strings"
)

// TestsOwn reports whether a rule with `:own` can be about a file whose id starts
// with some text. Where none can, [Request.Own] makes no difference.
func (t *Table) TestsOwn(start string, ignoreCase bool) bool {
	// The table keeps a file's id without its leading slash.
	start = strings.TrimPrefix(start, "/")
	for _, ids := range t.ownable {
		if ids.holds(start, true) != no || (ignoreCase && ids.holdsInSomeCase(start, true)) {
			return true
		}
	}
	return false
}

func (t *Table) findOwnable() {
	if t.files == nil {
		return
	}
	for i := range t.files.atoms {
		if t.files.atoms[i].rules.tests(ownField) {
			t.ownable = append(t.ownable, t.files.atoms[i].ids)
		}
	}
}

// tests reports whether some rule in the bucket has a condition on a field.
func (b *bucket) tests(f field) bool {
	for _, r := range b.rules {
		if slices.ContainsFunc(r.tests, func(t test) bool { return t.field == f }) {
			return true
		}
	}
	for _, br := range b.branches {
		for _, child := range br.byValue {
			if child.tests(f) {
				return true
			}
		}
	}
	return false
}
