package usage

import "strings"

// With returns the built-in programs that have a trait somewhere in their lines.
func With(t Trait) []string {
	var names []string
	for heading, body := range sections(false) {
		if strings.Contains(body, "!"+string(t)) {
			names = append(names, strings.Fields(heading)...)
		}
	}
	return names
}

// Programs returns the names of all the built-in programs.
func Programs() []string {
	var names []string
	for heading := range sections(false) {
		names = append(names, strings.Fields(heading)...)
	}
	return names
}
