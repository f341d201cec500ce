package world

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/acc"
)

// readRoleTables reads the roles of an RBAC.md that gives them in Markdown tables,
// with a column of capabilities and a column of the roles that hold them. It reports
// whether there was one. A word that it does not understand grants nothing.
func (r *roster) readRoleTables(m *frontMatter) bool {
	var names []Line
	granted, denied := map[string][]string{}, map[string][]string{}
	var heading []string
	number := 0
	for line := range strings.Lines(m.source.Text) {
		number++
		row, isRow := strings.CutPrefix(strings.TrimSpace(line), "|")
		switch {
		case !isRow:
			heading = nil
		case heading == nil:
			heading = strings.Split(strings.ToLower(row), "|")
		case strings.Trim(row, "|-: ") != "":
			roles, grants, denials := readRoleRow(heading, strings.Split(row, "|"))
			for _, role := range roles {
				if _, known := granted[role]; !known {
					names = append(names, Line{role, m.source.At(number, 1, 0)})
				}
				granted[role], denied[role] = append(granted[role], grants...), append(denied[role], denials...)
			}
		}
	}
	for _, name := range names {
		set, _ := acc.New(granted[name.Text], denied[name.Text]) // the capabilities are checked
		r.addRole(name, set)
	}
	return len(names) > 0
}

// readRoleRow returns the roles of one row, and the capabilities that it gives or denies them.
func readRoleRow(heading, cells []string) (roles, grants, denials []string) {
	words := func(wanted func(title string) bool) (found []string) {
		for i, title := range heading {
			if i < len(cells) && wanted(title) {
				found = append(found, strings.FieldsFunc(cells[i], func(r rune) bool { return strings.ContainsRune("`, \t", r) })...)
			}
		}
		return found
	}
	capabilities := func(wanted func(title string) bool) []string {
		return slices.DeleteFunc(words(wanted), func(word string) bool { return acc.Check(word) != nil })
	}
	denies := func(title string) bool { return strings.Contains(title, "denied") }
	grants = capabilities(func(title string) bool { return strings.Contains(title, "capabilit") && !denies(title) })
	denials = capabilities(denies)
	if len(grants)+len(denials) == 0 {
		return nil, nil, nil
	}
	for _, word := range words(func(title string) bool { return strings.Contains(title, "role") && !denies(title) }) {
		if role := strings.Trim(word, "*"); strings.Trim(role, "-—") != "" {
			roles = append(roles, role)
		}
	}
	return roles, grants, denials
}
