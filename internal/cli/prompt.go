package cli

import (
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/prompt"
)

func init() {
	compileTargets["prompt"] = compileTarget{
		summary: "a short text that tells an agent what it has", inContext: true,
		build: func(p *project.Project, context checker.Context) ([]byte, error) {
			text, err := prompt.Text(p.World, p.Sheet, p.Table, context)
			return []byte(text), err
		},
	}
}
