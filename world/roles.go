package world

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/acc"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// roster turns one world's RBAC.md, SOUL.md and SKILL.md files into entities.
type roster struct {
	l      *loader
	d      *document
	bases  []base
	listed map[[2]string]*listing
	roles  map[string]authority
	souls  map[string]*soul
	// skills holds each skill by its id and the name of its folder.
	skills map[[2]string]*listing
}

func (l *loader) declareRoles(d *document, bases []base) {
	first := slices.IndexFunc(d.discoveries, func(found *discovery) bool { return found.local != nil })
	if first < 0 {
		return
	}
	r := &roster{l: l, d: d, bases: bases, listed: map[[2]string]*listing{}, roles: map[string]authority{}, souls: map[string]*soul{}, skills: map[[2]string]*listing{}}
	for _, e := range d.entities {
		r.listed[[2]string{e.Type, e.ID}] = e
	}
	files := r.read()
	for _, m := range files[rolesName] {
		r.readRoles(m)
	}
	// An RBAC.md that could not be understood may have been meant to give less than any others do.
	if len(files[rolesName]) == 0 {
		r.assumeRoles(d.discoveries[first])
	}
	for _, m := range agentFiles(files) {
		r.readSoul(m)
	}
	for _, id := range slices.Sorted(maps.Keys(r.souls)) {
		r.settle(r.souls[id], nil)
	}
	for _, m := range files[skillName] {
		r.readSkill(m)
	}
}

// read returns the files that the world's discoveries hold, by name.
func (r *roster) read() map[string][]*frontMatter {
	files := map[string][]*frontMatter{}
	byPath := map[string]*frontMatter{}
	ignoring := World{Ignored: r.l.ignored}
	for _, found := range r.d.discoveries {
		for _, path := range slices.Sorted(slices.Values(found.candidates)) {
			if local, ok := below(found.folder, path); !ok || !found.local.Matches(local) || r.l.inWorktree(found.folder, path) {
				continue
			}
			if id, ok := below(r.l.root, path); ok && found.Ignorable {
				if _, ignored := ignoring.IgnoredBy(id); ignored {
					continue
				}
			}
			found.Found++
			// A link to another such file declares nothing new.
			name := filepath.Base(path)
			key := name + r.l.real(path)
			if m := byPath[key]; m != nil {
				m.classes = union(m.classes, found.classes)
			} else if m = r.l.readFrontMatter(path, found); m != nil {
				byPath[key], files[name] = m, append(files[name], m)
			}
		}
	}
	return files
}

// inWorktree reports whether a file lies in a second checkout beneath a folder.
// Harnesses make those, and each repeats every role file.
func (l *loader) inWorktree(folder, path string) bool {
	for dir := filepath.Dir(path); len(dir) > len(folder); dir = filepath.Dir(dir) {
		if worldpath.MarksWorktree(l.disk(filepath.Join(dir, ".git"))) {
			return true
		}
	}
	return false
}

// declare adds an entity, or fills in one that the world file lists. It returns
// nil if another file has declared it.
func (r *roster) declare(entityType string, id Line, classes []string) *listing {
	key := [2]string{entityType, id.Text}
	e := r.listed[key]
	switch {
	case !glob.IDs(entityType).Matches(id.Text):
		r.l.diags.Errorf(id.Span, "%q is not a well-formed id", id.Text).Helpf("give the file a `name`")
		return nil
	case e == nil:
		e = newListing(entityType, id)
		e.optional, e.Origin = true, Origin{snapshot.Discovered, id.Span.Source.Name}
		r.listed[key], r.d.entities = e, append(r.d.entities, e)
	case e.declared:
		r.l.diags.Errorf(id.Span, "duplicate id: %s#%s is already declared", entityType, id.Text).
			Notef(e.Span, "the other is here").Helpf("rename one of them, or exclude its file from the discovery")
		return nil
	}
	e.declared, e.hasAttributes, e.hasClasses = true, true, e.hasClasses || classes != nil
	e.Facts[0].Classes = union(e.Facts[0].Classes, classes)
	for _, name := range []string{acc.AttrCapabilities, acc.AttrDenied, acc.AttrRole, acc.AttrParent, acc.AttrRequired, acc.AttrDeniedRoles, acc.AttrConstraints} {
		if _, set := e.Facts[0].Attributes[name]; set {
			r.l.diags.Errorf(e.Span, "the attribute %q of %s#%s comes from %s", name, entityType, id.Text, id.Span.Source.Name).Helpf("remove it here")
		}
	}
	return e
}

func (r *roster) readRoles(m *frontMatter) {
	text, top := readMarkdown(m.source), m.source.At(1, 1, 0)
	switch hasTables := hasRoleTables(text); {
	case m.block == nil && hasTables:
		r.readRoleTables(m, text)
		return
	case m.block == nil && strings.Contains(m.source.Text, "\r|"):
		// Its tables are all on one line, as an old Mac saves them.
		m.checkCharacters(m.source.Text)
		return
	case m.block == nil:
		m.diags.Warnf("no-roles", top, "this RBAC.md has no `acc` block and no table of capabilities, so it defines no roles").
			Helpf("add `acc: {roles: …}` to its front matter, or exclude it from the discovery")
		return
	case hasTables:
		m.diags.Warnf(NoEffect, top, "the roles are those of the `acc` block, so this file's tables are only prose").
			Helpf("remove the block to have the tables enforced")
	}
	values := m.keys(m.block, "the `acc` block of RBAC.md", "roles")
	if values != nil && values["roles"] == nil {
		m.diags.Errorf(m.span(m.block), `the acc block of RBAC.md needs "roles"`).Helpf("add `roles: {worker: {capabilities: [data:read]}}`")
	}
	for _, role := range m.fields(values["roles"], `"roles"`) {
		r.addRole(role.key, m.set(m.keys(role.value, "a role", "capabilities", "denied")), acc.Constraints{})
	}
}

// assumeRoles stands in for a missing RBAC.md with the roles of the included
// worlds, or else the default ones.
func (r *roster) assumeRoles(found *discovery) {
	roles := map[string]authority{}
	for _, b := range slices.Backward(r.bases) {
		for _, e := range b.Listed("role") {
			roles[e.ID] = authorityOf(e)
		}
	}
	// An included world that reads role files and has no roles had an RBAC.md that defines none.
	readsRoles := slices.ContainsFunc(r.bases, func(b base) bool { return b.readsRoles() })
	if len(roles) == 0 && !readsRoles {
		for name, set := range acc.DefaultRoles() {
			roles[name] = authority{holds: set}
		}
	}
	for name, role := range roles {
		r.addRole(Line{name, found.Span}, role.holds, role.limits)
	}
}

func (r *roster) addRole(name Line, holds acc.Set, limits acc.Constraints) {
	if e := r.declare("role", name, nil); e != nil {
		r.roles[name.Text] = authority{holds, limits}
		r.roles[name.Text].store(&e.Facts[0])
	}
}

func (r *roster) readSkill(m *frontMatter) {
	// Each harness has a folder of skills, and one skill may be copied into several.
	// It then requires what any copy does.
	place := [2]string{m.name.Text, filepath.Base(filepath.Dir(m.path))}
	e := r.skills[place]
	if e == nil {
		e = r.declare("skill", m.name, m.classes)
	}
	values := m.keys(m.block, "the `acc` block of SKILL.md", "required", "optional", "denied_roles", "scope")
	required, deniedRoles := m.capabilities(values["required"], `"required"`), m.names(values["denied_roles"], `"denied_roles"`)
	// These two are for people: neither asks anything of an agent.
	m.capabilities(values["optional"], `"optional"`)
	m.text(values["scope"], `"scope"`)
	for _, role := range deniedRoles {
		_, known := r.roles[role.Text]
		// A published skill names the specification's roles, whichever this world has.
		if !known && !slices.Contains([]string{ownerRole, "admin", "agent", "worker", "reader", "guest"}, role.Text) {
			suggest(m.diags.Warnf(NoEffect, role.Span, "there is no role %q to deny", role.Text), role.Text, slices.Sorted(maps.Keys(r.roles)))
		}
	}
	if e == nil {
		return
	}
	r.skills[place] = e
	facts := &e.Facts[0]
	all := append(strings.Fields(facts.Attributes[acc.AttrRequired]), texts(required)...)
	facts.Classes, facts.Attributes = union(facts.Classes, m.classes), withAttribute(facts.Attributes, acc.AttrRequired, strings.Join(sortedSet(all), " "))
	if denied := union(strings.Fields(facts.Attributes[acc.AttrDeniedRoles]), sortedSet(texts(deniedRoles))); len(denied) > 0 {
		facts.Attributes[acc.AttrDeniedRoles] = strings.Join(denied, " ")
	}
	for _, capability := range required {
		r.l.required[[2]string{e.ID, capability.Text}] = capability.Span
	}
}
