package cascade

import (
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cssparse"
)

// This file lists the words of the language, for an editor to offer.

// PseudoClasses returns an example of each pseudo-class, by its name.
func PseudoClasses() map[string]string { return maps.Clone(pseudoExamples()) }

// Attributes returns those that a selector may test on a type.
func (s *Sheet) Attributes(entityType string) []string {
	return append(builtInAttributes(entityType), slices.Sorted(maps.Keys(s.vocab.attributes[entityType]))...)
}

// Keywords returns the values of a property that takes one of a few.
func (p *Property) Keywords() []string {
	switch {
	case p.syntax == permissionSyntax:
		return []string{"true", "ask", "false"}
	case p.Kind == Permission:
		return []string{"true", "false"}
	case p.Name == countedPer:
		return []string{"task", "principal", "all"}
	}
	return nil
}

// Declaration returns the @entity or @property with a name, or nil. The kind is "entity" or "property".
func (s *Sheet) Declaration(kind, name string) *cssparse.AtRule {
	return s.vocab.declared[kind+" "+strings.ToLower(name)]
}
