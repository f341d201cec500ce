package lint

import (
	"path"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/project"
)

// Words returns the known subcommands of a program that may follow some others, and its known flags.
func Words(p *project.Project, name string, before []string) (subcommands, flags []string) {
	l := &linter{Project: p, programs: map[string]*program{}}
	return l.subcommands(name, before), l.program(name).flags
}

func (l *linter) subcommands(name string, before []string) []string {
	var known []string
	if len(before) == 0 {
		known = strings.Fields(otherSubcommands(path.Base(name)))
	}
	for spellings := range l.program(name).spec.Subcommands(before) {
		known = append(known, spellings...)
	}
	return known
}
