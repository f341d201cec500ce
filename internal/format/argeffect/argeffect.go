// Package argeffect reads what a world's `args` says that an argument does.
package argeffect

import (
	"fmt"
	"slices"
	"strings"
)

// Effect is a text such as "read file optional", taken apart.
type Effect struct {
	// Verb is "none" or "unlisted" if there is no Type. A world gives "unlisted"
	// to an argument that one of its includes does not list.
	Verb, Type string
	// Method is that of the HTTP request that a "connect" makes, if the world says.
	Method             string
	Optional, Required bool
}

// Parse reads an effect. accessTo gives the one access that a type other than file takes.
func Parse[Access fmt.Stringer](text string, accessTo func(entityType string) Access) (Effect, error) {
	words := strings.Fields(text)
	if len(words) == 1 && (words[0] == "none" || words[0] == "unlisted") {
		return Effect{Verb: words[0]}, nil
	}
	var e Effect
	if last := len(words) - 1; last >= 2 {
		e.Optional, e.Required = words[last] == "optional", words[last] == "required"
		if e.Optional || e.Required {
			words = words[:last]
		}
	}
	if len(words) == 3 && words[1] == "network" {
		methods := []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}
		e.Method, words = strings.ToUpper(words[2]), words[:2]
		if !slices.Contains(methods, e.Method) {
			return e, fmt.Errorf(`%q is not an effect; after the type may come a method (%s), then "optional" or "required"`, text, strings.Join(methods, ", "))
		}
	}
	if len(words) != 2 {
		return e, fmt.Errorf(`%q is not an effect; write "none", or an access and a type such as "read file", then perhaps "optional" or "required"`, text)
	}
	e.Verb, e.Type = words[0], words[1]
	verbs := []string{accessTo(e.Type).String()}
	if e.Type == "file" {
		verbs = []string{"read", "write", "delete", "list", "search", "patch"}
	}
	if !slices.Contains(verbs, e.Verb) {
		return e, fmt.Errorf("%q is not an effect; the type %s takes: %s", text, e.Type, strings.Join(verbs, ", "))
	}
	return e, nil
}
