// Package sqlitedb writes a compiled project as a SQLite database. Call [Build].
package sqlitedb

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	_ "modernc.org/sqlite" // registers the driver

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/world"
)

// These are the database's `user_version` and `application_id` ("umwt").
const (
	Version       = 1
	applicationID = 0x756d7774
)

//go:embed schema.sql
var schema string

// writer keeps the first failure, after which it does nothing.
type writer struct {
	tx         *sql.Tx
	statements map[string]*sql.Stmt
	err        error
}

func (w *writer) exec(text string) {
	if w.err == nil {
		_, w.err = w.tx.Exec(text)
	}
}

func (w *writer) insert(table string, values ...any) {
	if w.err == nil && w.statements[table] == nil {
		w.statements[table], w.err = w.tx.Prepare("INSERT OR IGNORE INTO " + table + " VALUES (?" + strings.Repeat(", ?", len(values)-1) + ")")
	}
	if w.err == nil {
		_, w.err = w.statements[table].Exec(values...)
	}
}

func orNull(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }

// Build returns the database's file. The same inputs always give the same bytes.
func Build(p *project.Project) ([]byte, error) {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	if err != nil {
		return nil, err
	}
	defer db.Close()
	conn, err := db.Conn(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return nil, err
	}
	w := &writer{tx: tx, statements: map[string]*sql.Stmt{}}
	w.exec(fmt.Sprintf("PRAGMA user_version = %d; PRAGMA application_id = %d;\n%s", Version, applicationID, schema))
	w.insert("meta", "table_digest", p.Table.Digest())
	for _, in := range p.Program.Inputs() {
		w.insert("inputs", in.Path, hex.EncodeToString(in.SHA256[:]))
	}
	w.rules(p.Program)
	w.entities(p)
	if w.err != nil {
		return nil, errors.Join(w.err, tx.Rollback())
	}
	if err := tx.Commit(); err != nil {
		return nil, err
	}
	var file []byte
	err = conn.Raw(func(driver any) (err error) {
		file, err = driver.(interface{ Serialize() ([]byte, error) }).Serialize()
		return err
	})
	return file, err
}

// rules writes one row for each declaration under each selector, in source order.
func (w *writer) rules(p *compile.Program) {
	type row struct {
		rule        *cascade.Rule
		selector    string
		declaration *cascade.Declaration
	}
	numbers, written := map[row]int{}, 0
	for i, rule := range slices.Concat(p.Sheet.Rules, p.Sheet.Fixed) {
		for _, s := range rule.Selectors {
			for _, d := range rule.Declarations {
				key := row{rule, s.Text, d}
				if numbers[key] != 0 {
					continue
				}
				written++
				numbers[key] = written
				if i < len(p.Sheet.Rules) {
					w.insert("rules", written, s.Text, s.Target.Type, d.Property.Name, d.Value.Text, d.Important, orNull(rule.Layer.Name), orNull(rule.Reason), d.Span.String())
				} else {
					w.insert("clamps", s.Text, s.Target.Type, d.Property.Name, d.Value.Text, orNull(rule.Reason), d.Span.String())
				}
			}
		}
	}
	number := func(r *compile.Rule) int { return numbers[row{r.Rule, r.Selector.Text, r.Declaration}] }
	for _, g := range p.Rules {
		for _, d := range g.Overrides {
			// The compiler has made this comparison within the budget.
			ground, _ := cascade.Relate(g.Entry, d.Entry)
			w.insert("overrides", number(g), number(d), ground.String())
		}
	}
}

func (w *writer) entities(p *project.Project) {
	values, err := newTabulator(p, w)
	if err != nil {
		w.err = errors.Join(w.err, err)
		return
	}
	add := func(entityType, id, link string, from world.Origin, facts []world.Facts) {
		w.insert("entities", entityType, id, from.Provenance, from.From, orNull(link), values.profile(entityType, id, link, facts))
		for _, class := range facts[0].Classes {
			w.insert("classes", entityType, id, class)
		}
		for _, name := range slices.Sorted(maps.Keys(facts[0].Attributes)) {
			w.insert("attributes", entityType, id, name, facts[0].Attributes[name])
		}
	}
	for _, e := range p.World.Entities {
		if e.Type != "file" {
			add(e.Type, e.ID, "", e.Origin, allFacts(p.World, e.Type, e.ID))
		}
	}
	facts := make([]world.Facts, p.World.Views)
	for f := range p.World.Files() {
		for view := range facts {
			facts[view] = f.Facts(view)
		}
		add("file", f.ID, f.Link, origin(f), facts)
		if w.err != nil {
			return
		}
	}
	for _, s := range p.World.Scopes {
		pattern, err := json.Marshal(s.Pattern)
		w.err = errors.Join(w.err, err)
		w.insert("scopes", s.Type, string(pattern), s.Origin.Provenance, s.Origin.From)
	}
	w.exec(view("effective_properties", values.levels, 2) + view("effective_properties_full", values.levels, len(values.levels)))
}

func origin(f world.File) world.Origin {
	if f.Listed != nil {
		return f.Listed.Origin
	}
	return f.Scopes[slices.IndexFunc(f.Scopes, func(s *world.Scope) bool { return s.Enumerated })].Origin
}

func allFacts(w *world.World, entityType, id string) []world.Facts {
	facts := make([]world.Facts, w.Views)
	for view := range facts {
		facts[view], _ = w.Facts(entityType, id, view)
	}
	return facts
}

// view returns a view with a column for each of the first types of context. The
// others are nameless in it.
func view(name string, levels []*level, shown int) string {
	literal := func(s string) string { return "'" + strings.ReplaceAll(s, "'", "''") + "'" }
	var columns, from, joins strings.Builder
	next := "p.node"
	for i, l := range levels {
		fmt.Fprintf(&joins, "  CROSS JOIN nodes n%d ON n%[1]d.node = %s\n", i, next)
		next = fmt.Sprintf("n%d.otherwise", i)
		if i >= shown {
			continue
		}
		column := l.name
		if !slices.Contains(builtInLevels, l.name) {
			column = "context_" + l.name
		}
		fmt.Fprintf(&columns, `c%d.id AS "%s", `, i, strings.ReplaceAll(column, `"`, `""`))
		fmt.Fprintf(&from, "  CROSS JOIN contexts c%d ON c%[1]d.type = %s\n", i, literal(l.name))
		next = fmt.Sprintf("coalesce((SELECT next FROM branches WHERE node = n%d.node AND context = c%[1]d.id), %s)", i, next)
	}
	// CROSS JOIN fixes the order, which would otherwise be a guess among many tables.
	return fmt.Sprintf("CREATE VIEW %s AS\n  SELECT %se.type, e.id, p.property, r.value, r.source\n  FROM entities e\n  CROSS JOIN profile_properties p ON p.profile = e.profile\n%s  CROSS JOIN results r ON r.node = %s;\n",
		name, &columns, from.String()+joins.String(), next)
}

var builtInLevels = []string{"principal", "mode", "tool", "skill", "task"}
