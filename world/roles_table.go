package world

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/acc"
)

// column says what the cells under a title hold.
type column int

const (
	unknownColumn column = iota
	proseColumn
	roleColumn
	capabilityColumn
	deniedColumn
	extendsColumn
	canSpawnColumn
	maxDelegationColumn
)

func columnOf(title string) column {
	switch strings.ToLower(strings.Trim(title, "*`_ ")) {
	case "", "description", "note", "notes", "comment", "comments", "purpose":
		return proseColumn
	case "role", "roles", "default roles", "parent role":
		return roleColumn
	case "capability", "capabilities":
		return capabilityColumn
	case "denied", "denied capabilities":
		return deniedColumn
	case "extends":
		return extendsColumn
	case "can spawn":
		return canSpawnColumn
	case "max delegation":
		return maxDelegationColumn
	}
	return unknownColumn
}

// hasRoleTables says whether a text's tables speak of capabilities at all. One about
// another kind of access control does not.
func hasRoleTables(text markdown) bool {
	return slices.ContainsFunc(text.tables, func(t markdownTable) bool {
		return slices.ContainsFunc(t.titles, func(title Line) bool { return strings.Contains(strings.ToLower(title.Text), "capabilit") })
	})
}

// tabledRole is what an RBAC.md's tables say of one role.
type tabledRole struct {
	name Line
	// cells holds the words that stand in the role's rows, by their column.
	cells map[column][]Line
	// spawnsAny is set by "Any role", and isListed by a table that has a column Extends.
	spawnsAny, isListed bool
}

// roleTables reads an RBAC.md in the form of the ACC specification. Whatever it
// does not understand in a table of roles is an error, since it might have been a denial.
type roleTables struct {
	*frontMatter
	roles map[string]*tabledRole
	// columns holds those that any table of roles has.
	columns map[column]bool
}

func (r *roster) readRoleTables(m *frontMatter, text markdown) {
	t := &roleTables{m, map[string]*tabledRole{}, map[column]bool{}}
	for _, table := range text.tables {
		t.read(table)
	}
	t.checkProse(text.prose)
	names := slices.Sorted(maps.Keys(t.roles))
	t.checkNames(names)
	denials := t.explicitDenials(text.items, names)
	for _, name := range names {
		lineage := t.lineage(name)
		var granted, denied []string
		for _, role := range lineage {
			granted, denied = append(granted, texts(role.cells[capabilityColumn])...), append(denied, texts(role.cells[deniedColumn])...)
		}
		limits := t.attenuation(t.roles[name], names)
		for _, d := range denials {
			limits.NeverDelegated = append(limits.NeverDelegated, d.capability)
			switch {
			case slices.Contains(granted, "*") && (d.only == "" || name == ownerRole):
				// The owner holds everything, and so does another with `*` unless a role is named.
			case !slices.ContainsFunc(lineage, d.isFor):
				denied = append(denied, d.capability)
			case d.only == "":
				// The reason is prose, which only a person can judge.
				limits.RequireApproval = append(limits.RequireApproval, d.capability)
			}
		}
		set, _ := acc.New(granted, denied) // the capabilities are checked, and a failure holds nothing
		r.addRole(t.roles[name].name, set, limits)
	}
}

func (t *roleTables) read(table markdownTable) {
	columns := make([]column, len(table.titles))
	isAboutRoles := false
	for i, title := range table.titles {
		columns[i] = columnOf(title.Text)
		lower := strings.ToLower(title.Text)
		isAboutRoles = isAboutRoles || strings.Contains(lower, "role") || strings.Contains(lower, "capabilit")
	}
	// Beneath such a heading, any other table would be taken to grant what it lists.
	onlyDenies := slices.Contains(columns, deniedColumn) && !slices.Contains(columns, capabilityColumn)
	switch unknown := slices.Index(columns, unknownColumn); {
	case listsDenials(table.section) && !onlyDenies:
		t.diags.Errorf(table.titles[0].Span, "explicit denials cannot be a table").
			Helpf("write a list, with a capability at the start of each item; if this table grants, put it beneath no heading that speaks of denials")
		return
	case !isAboutRoles:
		return
	case unknown >= 0:
		t.diags.Errorf(table.titles[unknown].Span, "the column %q cannot be enforced", table.titles[unknown].Text).
			Helpf("use Role, Extends, Capability, Default Roles, Denied, Parent Role, Can Spawn, Max Delegation or Description")
		return
	case !slices.Contains(columns, roleColumn) && slices.Max(columns) > capabilityColumn:
		t.diags.Errorf(table.titles[0].Span, "this table names no roles").Helpf("add a column Role")
		return
	}
	for _, c := range columns {
		t.columns[c] = true
	}
	for _, row := range table.rows {
		t.readRow(columns, row)
	}
}

func (t *roleTables) readRow(columns []column, row []Line) {
	if len(row) > len(columns) {
		t.diags.Errorf(row[len(columns)].Span, "this row has more cells than its table has columns").Helpf(`write a bar within a cell as \|`)
		return
	}
	cells, spawnsAny := map[column][]Line{}, false
	for i, cell := range row {
		if columns[i] == canSpawnColumn && slices.Contains([]string{"any role", "any"}, strings.ToLower(cell.Text)) {
			spawnsAny = true
			continue
		}
		if columns[i] == roleColumn && isPhrase(cell) {
			// Of "all but guest", each word would become a role that holds the row.
			t.diags.Errorf(cell.Span, "%q is not a list of roles", cell.Text).Helpf("write only their names, with commas between them")
			return
		}
		cells[columns[i]] = append(cells[columns[i]], namesIn(cell)...)
	}
	cells[capabilityColumn], cells[deniedColumn] = t.wellFormed(cells[capabilityColumn]), t.wellFormed(cells[deniedColumn])
	for _, name := range cells[roleColumn] {
		role := t.roles[name.Text]
		if role == nil {
			role = &tabledRole{name: name, cells: map[column][]Line{}}
			t.roles[name.Text] = role
		}
		for c, words := range cells {
			role.cells[c] = append(role.cells[c], words...)
		}
		role.spawnsAny, role.isListed = role.spawnsAny || spawnsAny, role.isListed || slices.Contains(columns, extendsColumn)
	}
}

// isPhrase says that a cell has words which neither commas nor backticks set apart.
func isPhrase(cell Line) bool {
	parts := strings.Split(strings.ReplaceAll(cell.Text, "<br>", ","), ",")
	return slices.ContainsFunc(parts, func(part string) bool {
		if len(namesIn(Line{Text: part})) < 2 {
			return false
		}
		return len(namesIn(Line{Text: regexp.MustCompile("`[^` ]*`").ReplaceAllString(part, "")})) > 0
	})
}

// checkProse refuses a line that was meant to count, and that would be passed over.
func (t *roleTables) checkProse(prose []markdownLine) {
	for _, line := range prose {
		named := capabilitiesIn(namesIn(line.Line))
		switch {
		case strings.HasPrefix(line.Text, "|"):
			t.diags.Errorf(line.Span, "this row is in no table").Helpf("join it to its table, or put a row of titles and a row of dashes above it; indent no table, and fence an example")
		case listsDenials(line.section) && len(named) > 0:
			t.diags.Errorf(line.Span, "%s is in no item of the list of denials", named[0]).Helpf("write each denial on one line that starts with \"- \"")
		}
	}
}

// capabilitiesIn returns those words of a sentence that are capabilities.
func capabilitiesIn(words []Line) (found []string) {
	for _, word := range words {
		if text := strings.Trim(word.Text, punctuation); text != "*" && acc.Check(text) == nil {
			found = append(found, text)
		}
	}
	return found
}

const punctuation = `.:;()"'`

// checkNames refuses a role that is used and not defined. Where a table lists the roles, only that defines one.
func (t *roleTables) checkNames(names []string) {
	defined := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return t.columns[extendsColumn] && !t.roles[name].isListed })
	for _, name := range names {
		role := t.roles[name]
		for _, used := range slices.Concat([]Line{role.name}, role.cells[extendsColumn], role.cells[canSpawnColumn], role.cells[maxDelegationColumn]) {
			if !slices.Contains(defined, used.Text) {
				suggest(t.diags.Errorf(used.Span, "unknown role %q", used.Text), used.Text, defined)
			}
		}
	}
}

// lineage returns a role and all that it extends.
func (t *roleTables) lineage(name string) []*tabledRole {
	all := []*tabledRole{t.roles[name]}
	for i := 0; i < len(all); i++ {
		for _, extended := range all[i].cells[extendsColumn] {
			role := t.roles[extended.Text]
			if extended.Text == name {
				t.diags.Errorf(extended.Span, "cycle of roles: %s extends itself", name).Helpf("remove one of them from Extends")
			} else if role != nil && !slices.Contains(all, role) {
				all = append(all, role)
			}
		}
	}
	return all
}

// attenuation reads a role's row of the attenuation rules. A role that has none spawns nothing.
func (t *roleTables) attenuation(role *tabledRole, all []string) (limits acc.Constraints) {
	if t.columns[canSpawnColumn] && !role.spawnsAny {
		allowed := texts(role.cells[canSpawnColumn])
		limits.CannotSpawn = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(allowed, name) })
		if len(allowed) == 0 {
			limits.MaxSpawnDepth = new(int)
		}
	}
	if t.columns[maxDelegationColumn] {
		limits.MaxDelegation = texts(role.cells[maxDelegationColumn])
		if len(limits.MaxDelegation) == 0 {
			limits.MaxDelegation = []string{""}
		}
	}
	return limits
}

func listsDenials(section string) bool {
	return slices.ContainsFunc([]string{"denial", "denied", "deny", "forbid", "prohibit", "disallow"}, func(word string) bool {
		return strings.Contains(section, word)
	})
}

// explicitDenial is a capability that no wildcard gives, and that is never delegated.
type explicitDenial struct {
	capability string
	// only is the role that the item keeps it for, as in "Owner only", if it names one.
	only string
}

// isFor says whether a role may hold the capability.
func (d explicitDenial) isFor(role *tabledRole) bool {
	if d.only != "" {
		return role.name.Text == d.only
	}
	return slices.Contains(texts(role.cells[capabilityColumn]), d.capability)
}

func (t *roleTables) explicitDenials(items []markdownLine, roles []string) (denials []explicitDenial) {
	for _, item := range items {
		words := namesIn(item.Line)
		if !listsDenials(item.section) || len(words) == 0 {
			continue
		}
		only := ""
		for i := 1; i < len(words); i++ {
			isNamed := func(role string) bool { return strings.EqualFold(role, strings.Trim(words[i-1].Text, punctuation)) }
			if !strings.EqualFold(strings.Trim(words[i].Text, punctuation), "only") {
				continue
			}
			if at := slices.IndexFunc(roles, isNamed); at >= 0 {
				only = roles[at]
			} else if isNamed(ownerRole) {
				only = ownerRole // a person, whom no table need list
			}
		}
		// An item may name several. Its first word must be one, or it would be passed over.
		words[0].Text = strings.TrimRight(words[0].Text, punctuation)
		for _, capability := range append(texts(t.wellFormed(words[:1])), capabilitiesIn(words[1:])...) {
			denials = append(denials, explicitDenial{capability, only})
		}
	}
	return denials
}
