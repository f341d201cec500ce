package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/cli/insight"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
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
			if unused {
				return past.showUnused(cmd, files)
			}
			return past.showRules(cmd, files, most)
		},
	}
	past = a.newPastCalls(cmd)
	cmd.Flags().IntVar(&most, "max", suggest.DefaultMost, "suggest at most `N` rules")
	cmd.Flags().BoolVar(&unused, "unused", false, "list the grants of your own that no call needed")
	cmd.MarkFlagsMutuallyExclusive("max", "unused")
	return cmd
}

func (c *pastCalls) showRules(cmd *cobra.Command, files []string, most int) error {
	var asked suggest.Prompts
	c.promptsOnly = true
	p, err := c.judge(cmd, files, asked.Add)
	if err != nil {
		return err
	}
	c.hintIfNone(p)
	report, err := suggest.Rules(p, &asked, most)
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

func (c *pastCalls) showUnused(cmd *cobra.Command, files []string) error {
	// The calls are judged again without each grant, so all are kept.
	var calls []logged.Call
	var answers []*replay.Answer
	p, err := c.judge(cmd, files, func(call *logged.Call, answer *replay.Answer) {
		calls, answers = append(calls, *call), append(answers, answer)
	})
	if err != nil {
		return err
	}
	c.hintIfNone(p)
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
