package cli

import (
	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/toolcall"
)

func init() { register(newDecideCommand) }

func newDecideCommand(a *app) *cobra.Command {
	var state *stateDir
	cmd := &cobra.Command{
		Use:   "decide",
		Short: "Answer queries from the table, one JSON object a line",
		Long: `Read one JSON object a line and answer each with one line, in order. A bad line
is denied, and the next is read.

A query is one of:
  a call       "tool", "args", and optionally "cwd"
  one access   "access" and "entity", and optionally the conditions "command"
               ({"operands":[…],"flags":[…]}), "method", "scheme", "port",
               "path", "own" and "resolved"
  one value    "property" and "entity"
Each may have the context "principal", "mode", "tool", "skill", "task" (a list of
classes) and any declared context type, as a key or in "context": {"TYPE":"ID"}.
"requested" is the operator's request, as text, or true if it names all that is asked about.

This command keeps no state, so where max-calls, max-rate or max-sum applies it says "ask".
The state folder is hidden, as it is from an agent, and a subfolder's own policy applies too.`,
		Example: `  echo '{"tool":"Bash","args":{"command":"git push"}}' | umwelt decide
  echo '{"mode":"review","access":"write","entity":"file#/src/a.py"}' | umwelt decide
  echo '{"entity":"resource#memory","property":"limit"}' | umwelt decide --table policy.umwt`,
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			table, root, err := a.tableOf(a.governing)
			if err != nil {
				return err
			}
			judge, err := judgeAsEnforced(table, root, state)
			if err != nil {
				return err
			}
			inner := gate.OpenSubfolders(judge)
			defer inner.Close()
			return query.Serve(judge, inner, textfile.Decode(a.stdin), a.stdout)
		},
	}
	a.addTableFlags(cmd)
	state = newStateDir(cmd)
	return cmd
}

// judgeAsEnforced returns the judge that a broker with the same state folder has.
func judgeAsEnforced(table *checker.Table, root string, state *stateDir) (*toolcall.Judge, error) {
	// This fails only for a user with no home, who then has no state to hide.
	dir, _ := state.path()
	return query.NewJudge(table, root, dir)
}
