package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/cli/auditlog"
	"github.com/umwelt-policy/umwelt/internal/cli/insight"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/internal/review/transcript"
)

func init() { register(newReplayCommand) }

func newReplayCommand(a *app) *cobra.Command {
	var past *pastCalls
	cmd := &cobra.Command{
		Use:   "replay [TRANSCRIPT...]",
		Short: "List the past calls that the policy would now answer otherwise",
		Long: `Put this project's logged calls to the policy as it is now, as the hook would, and
list those whose answer changes. Nothing runs, and nothing is logged.

` + transcriptsHelp + ` The answer before is then what the transcript shows.`,
		Example: `  umwelt replay --since 7d
  umwelt replay -p stricter.umw --format json
  umwelt replay --transcripts`,
		RunE: func(cmd *cobra.Command, files []string) error {
			report := replay.NewReport()
			p, err := past.judge(cmd, files, report.Add)
			if err != nil {
				return err
			}
			if past.format == "json" {
				_, err = fmt.Fprintf(a.stdout, "%s\n", prove.JSON(report))
				return err
			}
			past.hintIfNone(p)
			return report.WriteText(a.stdout)
		},
	}
	past = a.newPastCalls(cmd)
	return cmd
}

const transcriptsHelp = `With --transcripts, or given files or folders, it reads Claude Code's and Codex's own
transcripts in place of the log.`

// pastCalls holds the flags that pick the calls for `replay` and `suggest`.
type pastCalls struct {
	*app
	state        *stateDir
	since        time.Time
	conversation string
	transcripts  bool
	sandbox      hook.Sandboxing
	format       string
	// promptsOnly says that the calls which are sure to be allowed need no judging, and passed counts them.
	promptsOnly bool
	passed      int
	// judged counts the others.
	judged int
}

func (a *app) newPastCalls(cmd *cobra.Command) *pastCalls {
	past := &pastCalls{app: a, state: newStateDir(cmd)}
	flags := cmd.Flags()
	flags.Var(auditlog.Moment{Time: &past.since}, "since", "only the calls since this `TIME`, such as 7d, 2h or 2025-06-01")
	flags.StringVar(&past.conversation, "conversation", "", "only the calls of the conversation with this `ID`")
	flags.BoolVar(&past.transcripts, "transcripts", false, "read this project's conversations from Claude Code's and Codex's folders")
	flags.StringVar(&past.format, "format", "text", "text or json")
	addSandboxFlag(cmd, &past.sandbox, "for transcripts, the hook's own flag: auto, true or false")
	return past
}

// addSandboxFlag adds --sandbox as `hook install` writes it.
func addSandboxFlag(cmd *cobra.Command, value *hook.Sandboxing, usage string) {
	*value = hook.WherePossible
	cmd.Flags().Var(value, "sandbox", usage)
	cmd.Flags().Lookup("sandbox").NoOptDefVal = string(hook.Always)
}

// sandboxInForce returns the [logged.Call.Sandbox] of a hook with that flag on this machine.
func sandboxInForce(flag hook.Sandboxing) string {
	// Without a state folder, the answer is not kept.
	if flag == hook.Never || (flag == hook.WherePossible && sandbox.Probe(context.Background(), "") != nil) {
		return ""
	}
	return string(flag)
}

// judge loads the project, reads the calls and puts them to it.
func (c *pastCalls) judge(cmd *cobra.Command, files []string, visit replay.Visitor) (*project.Project, error) {
	c.transcripts = c.transcripts || len(files) > 0
	switch {
	case c.format != "text" && c.format != "json":
		return nil, fmt.Errorf("there is no format %q; choose text or json", c.format)
	case !c.transcripts && cmd.Flags().Changed("sandbox"):
		return nil, errors.New("--sandbox is for transcripts; the log says of each call whether the hook had the sandbox")
	}
	p, err := c.governing()
	if err != nil {
		return nil, err
	}
	var calls replay.Source
	if c.transcripts {
		calls, err = c.fromTranscripts(p, files)
	} else {
		calls, err = c.fromLog(cmd.Context(), p)
	}
	if err != nil {
		return nil, err
	}
	return p, insight.Each(c.replayOptions(p), calls, func(call *logged.Call, answer *replay.Answer) {
		c.judged++
		visit(call, answer)
	})
}

func (c *pastCalls) replayOptions(p *project.Project) gate.ReplayOptions {
	state, _ := c.state.path() // a user with no home has no state to hide
	return gate.ReplayOptions{Table: p.Table, Root: p.World.Root, State: state}
}

func (c *pastCalls) fromLog(ctx context.Context, p *project.Project) (replay.Source, error) {
	// A mistyped folder must not pass for an empty log.
	if _, err := os.Stat(c.state.flag); c.state.flag != "" && err != nil {
		return nil, fmt.Errorf("%w in %s: pass the --state DIR that the hook or proxy was given", errNoState, c.state.flag)
	}
	query, digest := logged.Query{Since: c.since, Project: p.World.Root, Conversation: c.conversation, Calls: true}, p.Table.Digest()
	return func(add func(*logged.Call) error) error {
		_, err := gate.ReadLog(ctx, c.state.flag, query, func(entry broker.LogEntry) error {
			switch call := entry.Text; {
			case call.Repeat:
			case c.promptsOnly && call.Outcome == logged.Allowed && call.Table == digest:
				// This very table has allowed it.
				c.passed++
			default:
				return add(call)
			}
			return nil
		})
		return err
	}, nil
}

func (c *pastCalls) fromTranscripts(p *project.Project, files []string) (_ replay.Source, err error) {
	var calls []logged.Call
	opts := transcript.Options{Table: p.Table, Root: p.World.Root, Since: c.since, Conversation: c.conversation}
	if len(files) > 0 {
		calls, err = transcript.Read(files, opts)
	} else if home, homeErr := os.UserHomeDir(); homeErr != nil {
		err = fmt.Errorf("cannot look for transcripts (%w); name their files", homeErr)
	} else {
		calls, err = transcript.Find(home, opts)
	}
	if len(calls) > 0 {
		sandboxing := sandboxInForce(c.sandbox)
		for i := range calls {
			calls[i].Sandbox = sandboxing
		}
	}
	return replay.List(calls), err
}

// hintIfNone says where else calls may be, if there are none.
func (c *pastCalls) hintIfNone(p *project.Project) {
	switch {
	case c.judged+c.passed > 0:
	case c.transcripts:
		fmt.Fprintln(c.stderr, "No transcript has such calls of the project in", replay.Shorten(p.World.Root, 500))
	default:
		fmt.Fprintln(c.stderr, "The log has no such calls of this project. Install the hook, with --observe if it is to stop nothing, or pass --transcripts.")
	}
}
