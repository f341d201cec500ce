// Package sample relates a selector's shape to particular entities and calls. It
// tells which questions are worth putting to the checker, and answers none itself.
package sample

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/world"
)

// Entity is an entity as one view sees it. The nameless context has no ID.
type Entity struct {
	ID string
	world.Facts
}

// Own reports whether a dimension speaks of the entity, and not of the call.
func Own(d cascade.Dim) bool {
	return d.Kind == cascade.DimID || d.Kind == cascade.DimClass || d.Kind == cascade.DimAttr
}

// Accepts reports whether an entity meets a shape's target (of is empty) or one
// of its contexts, whatever the call.
func Accepts(s *cascade.Shape, of string, e Entity) bool {
	if of == "" && !s.IDs.Matches(e.ID) {
		return false
	}
	for _, d := range s.Dims {
		if d.Of != of || !Own(d) {
			continue
		}
		value, has := e.ID, e.ID != ""
		switch d.Kind {
		case cascade.DimClass:
			value, has = "", slices.Contains(e.Classes, d.Name)
		case cascade.DimAttr:
			value, has = e.Attributes[d.Name]
		}
		if (has && !d.Values.Matches(value)) || (!has && !d.Absent) {
			return false
		}
	}
	return true
}

// Enter puts a call in one more context. For a task, id is a class that it has gained.
func Enter(c *checker.Context, contextType, id string) {
	switch {
	case id == "":
	case contextType == "principal":
		c.Principal = id
	case contextType == "mode":
		c.Mode = id
	case contextType == "tool":
		c.Tool = id
	case contextType == "skill":
		c.Skill = id
	case contextType == "task":
		c.Task = append(slices.Clip(c.Task), id)
	default:
		c.Other = append(slices.Clip(c.Other), checker.Ref{Type: contextType, ID: id})
	}
}

// Spell writes a context as a selector would.
func Spell(c checker.Context) string {
	var parts []string
	refs := []checker.Ref{{Type: "principal", ID: c.Principal}, {Type: "mode", ID: c.Mode}, {Type: "tool", ID: c.Tool}, {Type: "skill", ID: c.Skill}}
	for _, ref := range append(refs, c.Other...) {
		if ref.ID != "" {
			parts = append(parts, ref.Type+"#"+ref.ID)
		}
	}
	if len(c.Task) > 0 {
		parts = append(parts, "task."+strings.Join(c.Task, "."))
	}
	return strings.Join(parts, " ")
}
