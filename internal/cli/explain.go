package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/cli/insight"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/explain"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
)

func init() { register(newExplainCommand) }

// explainer is `umwelt explain` with its flags.
type explainer struct {
	*app
	state           *stateDir
	asJSON          bool
	mode, principal string
	sandbox         hook.Sandboxing
}

func newExplainCommand(a *app) *cobra.Command {
	x := &explainer{app: a}
	cmd := &cobra.Command{
		Use:   "explain 'COMMAND' | RECORD | 'CONTEXT… ENTITY'",
		Short: "Say why a command, a logged call or an entity is or is not allowed",
		Long: `Given a command, or the number of a record in the audit log, judge it as the hook
would now, and give every cause for which it asks or is denied.

Given a selector, say why an entity exists or does not, which rules match it, which
overrode which or why they tied, what a clamp took away, and the result. The
selector names each entity by its id. A file's id is its path from the world's root.
Conditions on the call may follow: [access=…], [method=…], [scheme=…], [port=…],
[path=…], [arg-…=…], :command(), :flag(), :args() and :requested. One that is left
out is unknown.`,
		Example: `  umwelt explain 'cat .env && git push --force'
  umwelt explain 412
  umwelt explain 'mode#review tool#Edit file#/src/a.py'
  umwelt explain 'exec#git:command(push):flag(--force)'
  umwelt explain 'task.untrusted network#api.github.com[method="POST"]'
  umwelt explain --json 'principal#ada skill#post'`,
		Args: cobra.MinimumNArgs(1),
		RunE: x.run,
	}
	flags := cmd.Flags()
	flags.BoolVar(&x.asJSON, "json", false, "write the explanation as JSON")
	flags.StringVar(&x.mode, "mode", "", "for a command, the `MODE` (default: $"+hook.ModeVariable+")")
	flags.StringVar(&x.principal, "principal", "", "for a command, the `PRINCIPAL` (default: $"+hook.PrincipalVariable+")")
	addSandboxFlag(cmd, &x.sandbox, "for a command, the hook's own flag: auto, true or false")
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; put a command in quotes, as in `umwelt explain 'git push -f'`, or see `umwelt explain --help`", err)
	})
	x.state = newStateDir(cmd)
	return cmd
}

func (x *explainer) run(cmd *cobra.Command, args []string) error {
	p, err := x.governing()
	if err != nil {
		return err
	}
	question := strings.Join(args, " ")
	number, notNumber := strconv.ParseInt(strings.TrimPrefix(question, "#"), 10, 64)
	isCommand := notNumber != nil && strings.TrimSpace(question) != "" && !isPlainPath(question) && !explain.IsSelector(p.Sheet, question)
	if !isCommand && (x.mode != "" || x.principal != "" || cmd.Flags().Changed("sandbox")) {
		return errors.New("--mode, --principal and --sandbox are for a command; a record has its own, and a selector names them, as in 'mode#review task.confined exec#go'")
	}
	var call *logged.Call
	switch {
	case notNumber == nil:
		call, err = x.record(cmd.Context(), p, number)
	case isCommand && len(args) > 1:
		// The shell has split it into its words already.
		call, err = x.command(p, harness.Quote(args...))
	case isCommand:
		call, err = x.command(p, question)
	default:
		return x.selector(p, question)
	}
	if err != nil {
		return err
	}
	state, _ := x.state.path() // a user with no home has no state to hide
	answers, err := insight.Replay(gate.ReplayOptions{Table: p.Table, Root: p.World.Root, State: state, Exhaustive: true}, []logged.Call{*call})
	if err != nil {
		return err
	}
	if call.Control == string(broker.RateCount) && answers[0].Decision.Verdict != checker.Deny {
		answers[0].Unjudged = "a cap was used up by the calls before it; `umwelt replay` counts those"
	}
	report := explain.Call(p, call, answers[0])
	if x.asJSON {
		return writeIndented(x.stdout, report)
	}
	_, err = io.WriteString(x.stdout, report.Text(colour(x.stdout)))
	return err
}

// command returns the call with which an agent in the current folder would run a command.
func (x *explainer) command(p *project.Project, script string) (*logged.Call, error) {
	here, err := os.Getwd()
	if err != nil {
		return nil, err
	}
	call := &logged.Call{Cwd: here, Text: script, Mode: cmp.Or(x.mode, os.Getenv(hook.ModeVariable))}
	call.Principal = cmp.Or(x.principal, os.Getenv(hook.PrincipalVariable))
	for _, h := range harness.Hooked() {
		for _, tool := range h.ToolNames() {
			event := harness.Event{Harness: h, Tool: tool, Args: harness.WithCommand(harness.Arguments{}, script)}
			if _, isBash := event.BashCommand(); isBash && p.Table.Exists("tool", tool) {
				call.Harness, call.Tool, call.Args, call.Sandbox = h.Name, tool, event.Args, sandboxInForce(x.sandbox)
				return call, nil
			}
		}
	}
	// A world without a harness's shell tool may still run commands, through `umwelt run`.
	call.Argv = []string{"bash", "-c", script}
	return call, nil
}

// isPlainPath says that a question is one word which names a file, and no program.
func isPlainPath(question string) bool {
	if strings.ContainsAny(question, " \t\n;|&") || !strings.ContainsAny(question, "./") {
		return false
	}
	_, err := exec.LookPath(question)
	return err != nil
}

// record returns the call of a record in the log.
func (x *explainer) record(ctx context.Context, p *project.Project, number int64) (call *logged.Call, err error) {
	found := false
	_, err = gate.ReadLog(ctx, x.state.flag, logged.Query{After: number - 1, Limit: 1}, func(entry broker.LogEntry) error {
		call, found = entry.Text, entry.Seq == number
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case !found:
		return nil, fmt.Errorf("the log has no record %d; `umwelt audit show` gives their numbers", number)
	case call == nil:
		return nil, fmt.Errorf("record %d is not that of a call, or its text is no longer kept; see it with `umwelt audit show`", number)
	case call.Project != p.World.Root && call.Worktree != p.World.Root:
		return nil, fmt.Errorf("record %d is of the project in %s; run this there", number, call.Project)
	}
	// It is asked about for its own sake, even if another record has the same call.
	call.Repeat = false
	if call.Outcome == logged.Approved || call.Outcome == logged.Declined {
		call.Reason, call.Outcome = strings.TrimSuffix(string(call.Outcome)+", "+call.Reason, ", "), logged.Parked
	}
	return call, nil
}

func (x *explainer) selector(p *project.Project, text string) error {
	question, diags := explain.Parse(p.Sheet, text)
	if len(diags) > 0 {
		x.render(x.stderr, nil, diags)
		return exitCode(2)
	}
	judge, err := judgeAsEnforced(p.Table, p.World.Root, x.state)
	if err != nil {
		return err
	}
	inner := gate.OpenSubfolders(judge)
	defer inner.Close()
	report, err := explain.Explain(p, judge, inner, question)
	if err != nil {
		return err
	}
	if x.asJSON {
		return writeIndented(x.stdout, report)
	}
	_, err = io.WriteString(x.stdout, report.Text(colour(x.stdout)))
	return err
}

// writeIndented writes JSON in which an agent's text cannot act on a terminal.
func writeIndented[T any](w io.Writer, value T) error {
	var text bytes.Buffer
	if err := json.Indent(&text, prove.JSON(value), "", "  "); err != nil {
		return err
	}
	_, err := fmt.Fprintln(w, &text)
	return err
}
