package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

func init() { register(newDoctorCommand) }

func newDoctorCommand(a *app) *cobra.Command {
	return &cobra.Command{
		Use:        "doctor [HARNESS...]",
		SuggestFor: []string{"status"},
		Short:      "Prove that the hooks are wired up",
		Long: `Find the hook in each harness's settings, run its command as the harness would
with a call that must be denied, find out whether the harness loads it, and say
which rules can never apply for lack of a mode. Claude Code and Codex are started
and asked, which calls no model. A real sandbox is started too; if that fails, the
cause and the cure are named. The exit status is 1 if there is a problem.`,
		Example:   "  umwelt doctor\n  umwelt doctor gemini",
		ValidArgs: harness.HookedNames(),
		RunE: func(_ *cobra.Command, args []string) error {
			harnesses, err := parseHarnesses(args)
			if err != nil {
				return err
			}
			p, err := a.governing()
			if err != nil {
				return err
			}
			dir, err := a.harnessDir(p.World.Root)
			if err != nil {
				return err
			}
			fmt.Fprintf(a.stdout, "%-8s the world and the policy compile\n", wiring.Fine)
			for _, f := range wiring.Diagnose(p, dir, harnesses, probeSandbox()) {
				fmt.Fprintf(a.stdout, "%-8s %s\n", f.Level, diag.Printable(f.Text))
				if f.Level == wiring.Problem {
					err = errFindings
				}
			}
			return err
		},
	}
}

// probeSandbox starts a real sandbox, and renews the answer that hooks keep in the state folder, if there is one.
func probeSandbox() error {
	state, err := broker.DefaultState()
	if err != nil || !broker.HasState(state) {
		state = ""
	}
	return sandbox.Probe(context.Background(), state)
}
