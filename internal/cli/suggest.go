package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/cli/insight"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/trust"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/internal/review/suggest"
)

func init() { register(newSuggestCommand) }

func newSuggestCommand(a *app) *cobra.Command {
	var past *pastCalls
	var most int
	var unused bool
	cmd := &cobra.Command{
		Use:   "suggest [TRANSCRIPT...]",
		Short: "Print the few narrow rules that would have spared the most prompts",
		Long: `Put this project's logged calls to the policy as it is now, and print rules for those
about which it asks, ready to append. Standard error says what would still ask, and why.

A rule is proved to lift no denial and to break no assertion. None lets a command out
of the sandbox, or runs unseen code outside it. An agent chose these calls, so read the
rules before you take them.

` + transcriptsHelp,
		Example: `  umwelt suggest
  umwelt suggest --since 7d --max 10 >> umwelt.umw
  umwelt suggest --transcripts
  umwelt suggest --unused`,
		RunE: func(cmd *cobra.Command, files []string) error {
			if most < 1 {
				return errors.New("--max takes the number of rules, one or more")
			}
			past.promptsOnly = !unused
			p, calls, answers, err := past.judge(cmd, files)
			if err != nil {
				return err
			}
			past.hintIfNone(p, calls)
			if unused {
				return past.showUnused(p, calls, answers)
			}
			return past.showRules(p, calls, answers, most)
		},
	}
	past = a.newPastCalls(cmd)
	cmd.Flags().IntVar(&most, "max", suggest.DefaultMost, "suggest at most `N` rules")
	cmd.Flags().BoolVar(&unused, "unused", false, "list the grants of your own that no call needed")
	cmd.MarkFlagsMutuallyExclusive("max", "unused")
	return cmd
}

func (c *pastCalls) showRules(p *project.Project, calls []logged.Call, answers []*replay.Answer, most int) error {
	report, err := suggest.Rules(p, calls, answers, most)
	if err != nil {
		return err
	}
	report.Calls += c.passed
	if c.format == "json" {
		_, err = fmt.Fprintf(c.stdout, "%s\n", prove.JSON(report))
		return err
	}
	if err := report.WriteRules(c.stdout); err != nil {
		return err
	}
	report.WriteSummary(c.stderr)
	if state, _ := new(stateDir).absolute(); report.Removed > 0 && trust.AreDefaults(state, p.Files.World) {
		fmt.Fprintln(c.stderr, "This repository has no policy of its own to append them to. Write one with: umwelt init")
	}
	return nil
}

func (c *pastCalls) showUnused(p *project.Project, calls []logged.Call, answers []*replay.Answer) error {
	idle, err := suggest.Unused(p, calls, answers, func(table *checker.Table, calls []logged.Call) ([]*replay.Answer, error) {
		opts := c.replayOptions(p)
		opts.Table = table
		return insight.Replay(opts, calls)
	})
	if err != nil {
		return err
	}
	if c.format == "json" {
		_, err = fmt.Fprintf(c.stdout, "%s\n", prove.JSON(idle))
		return err
	}
	if err := idle.WriteGrants(c.stdout); err != nil {
		return err
	}
	idle.WriteSummary(c.stderr)
	return nil
}
