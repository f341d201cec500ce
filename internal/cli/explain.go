package cli

import (
	"encoding/json"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/review/explain"
)

func init() { register(newExplainCommand) }

func newExplainCommand(a *app) *cobra.Command {
	var asJSON bool
	var state *stateDir
	cmd := &cobra.Command{
		Use:   "explain 'CONTEXT… ENTITY'",
		Short: "Say why an entity can or cannot be used",
		Long: `Say why an entity exists or does not, which rules match it, which overrode
which or why they tied, what a clamp took away, and the result.

The question is a selector that names each entity by its id. A file's id is its
path from the world's root. Conditions on the call may follow: [access=…],
[method=…], [scheme=…], [port=…], [path=…], [arg-…=…], :command(), :flag(),
:args() and :requested. One that is left out is unknown.`,
		Example: `  umwelt explain 'mode#review tool#Edit file#/src/a.py'
  umwelt explain 'exec#git:command(push):flag(--force)'
  umwelt explain 'task.untrusted network#api.github.com[method="POST"]'
  umwelt explain --json 'principal#ada skill#post'`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			p, err := a.governing()
			if err != nil {
				return err
			}
			question, diags := explain.Parse(p.Sheet, strings.Join(args, " "))
			if len(diags) > 0 {
				a.render(a.stderr, nil, diags)
				return exitCode(2)
			}
			judge, err := judgeAsEnforced(p.Table, p.World.Root, state)
			if err != nil {
				return err
			}
			report, err := explain.Explain(p, judge, question)
			if err != nil {
				return err
			}
			if !asJSON {
				_, err = io.WriteString(a.stdout, report.Text(colour(a.stdout)))
				return err
			}
			out := json.NewEncoder(a.stdout)
			out.SetEscapeHTML(false)
			out.SetIndent("", "  ")
			return out.Encode(report)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "write the explanation as JSON")
	state = newStateDir(cmd)
	return cmd
}
