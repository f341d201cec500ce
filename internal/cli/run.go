package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/run"
	"github.com/umwelt-policy/umwelt/internal/enforce/run/front"
	"github.com/umwelt-policy/umwelt/internal/enforce/run/whole"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/enforce/voucher"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// The statuses that are umwelt's own, as with env(1) and timeout(1).
const (
	statusNotConfined = exitCode(125)
	statusRefused     = exitCode(126)
	statusNotFound    = exitCode(127)
)

func init() { register(newRunCommand) }

func newRunCommand(a *app) *cobra.Command {
	command := run.Command{Stdin: a.stdin, Stdout: a.stdout, Stderr: a.stderr}
	var opts gate.Options
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command so that the world is all it can reach",
		Long: `Run a command in a sandbox, on Linux. It gets the visible files, the programs
and variables that the world has, a private home and /tmp, and no network but
what the policy allows. It works on the real files: each change is judged as it
is made, and one that the policy refuses fails with "Permission denied".

With --conversation, commands share their temporary files and their loopback,
and what one leaves running lives until the conversation ends or goes idle.

The commands claude, codex, gemini, copilot and opencode start that harness. It
also gets its own folders and its model, which the agent's tools and commands do not.

A command that ends in .wasm is a WASI 0.2 component or a preview 1 module, and
runs on any system. The world is its root folder, and each operation is judged
as it is made.

Exit status: the command's own, or 124 if its wall time ran out, 125 if it could
not be confined, 126 if it was refused, 127 if it was not found.`,
		Example: `  umwelt run -- go test ./...
  umwelt run claude
  umwelt run tool.wasm src
  umwelt run --invoke 'summarize("notes.md")' tool.wasm
  umwelt run --mode review --dry-run -- make
  umwelt run --principal docs-agent -- python3 tools/write_docs.py`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 && !dryRun {
				return errors.New("name a command, as in `umwelt run -- go test ./...`")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			defer func() {
				if status, ok := errors.AsType[exitCode](err); ok {
					command.Finish(int(status))
				}
			}()
			isWasm := len(args) > 0 && wasi.IsBinary(args[0])
			if cmd.Flags().Changed("invoke") && (!isWasm || command.Invoke == "") {
				return errors.New(`--invoke calls a function of a component, as in: umwelt run --invoke 'summarize("x")' tool.wasm`)
			}
			if whole.Inside() {
				return a.runStatus(whole.Relay(os.Args[1:]))
			}
			if profile := whole.Find(args); profile != nil && !claimsVoucher() {
				return a.runHarness(cmd.Context(), profile, args[1:], cmd.Flags())
			}
			ctx, cancel := context.WithCancel(cmd.Context())
			defer cancel()
			command.Shared, command.Front = opts.Conversation != "" && !dryRun && !isWasm, front.Behind(cancel)
			if err := useVoucher(); err != nil {
				return a.runStatus(0, fmt.Errorf("%w: %w", run.ErrRefused, err))
			}
			if err := a.prepareRun(&command, opts, args); err != nil {
				return err
			}
			defer command.Gate.Leave() //nolint:errcheck // every record is already on disk
			if isWasm && dryRun {
				_, err := command.Inspect(cmd.Context(), true)
				return a.runStatus(0, err)
			} else if isWasm {
				return a.runStatus(command.Wasm(cmd.Context()))
			}
			if dryRun {
				return a.runStatus(0, command.Describe(cmd.Context()))
			}
			status, err := command.Native(ctx)
			if err == nil && command.Front != nil {
				// Nobody needs to wait while this process tidies up.
				command.Finish(status)
			}
			return a.runStatus(status, err)
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&dryRun, "dry-run", false, "show all that the command would get, and run nothing")
	flags.StringVar(&command.Invoke, "invoke", "", "make this `CALL` of a component's function, and print its result")
	flags.BoolVar(&command.Wait, "wait", false, "if the command needs approval, wait for an answer to the approvals queue")
	flags.BoolVar(&command.Approved, "approved", false, "a harness has already judged the call and asked about it; refuse only a denial")
	flags.BoolVar(&command.Judged, "judged", false, "a hook has already allowed and counted the call")
	flags.StringVar(&opts.Conversation, "conversation", "", "share temporary files, servers, taints and counters under this `ID` (default: taints and counters, with the hooks and MCP proxies of the process that runs it)")
	flags.DurationVar(&command.Idle, "idle", sandbox.DefaultIdle, "end what the command leaves running when its conversation has run nothing for this long")
	flags.StringVar(&command.DirFile, "cwd-file", "", "write the folder in which the command's shell ended to this `FILE`")
	flags.Bool(voucher.Flag[2:], false, "set by a hook: run only if it has written this very command line")
	a.addRunFlags(cmd, &command, &opts)
	return cmd
}

func (a *app) addRunFlags(cmd *cobra.Command, command *run.Command, opts *gate.Options) {
	flags := cmd.Flags()
	flags.StringVar(&opts.Mode, "mode", "", "the mode in which the command runs")
	flags.StringVar(&opts.Principal, "principal", "", "the principal that runs it")
	flags.StringVar(&command.Tool, "tool", "", "the tool through which it runs")
	flags.StringVar(&opts.State, "state", "", "keep the audit log, the caches and temporary files in this `DIR`")
	a.addTableFlags(cmd)
}

// prepareRun opens the gate, which the caller closes, and finds the working folder.
func (a *app) prepareRun(command *run.Command, opts gate.Options, args []string) (err error) {
	if command.Dir, err = os.Getwd(); err != nil {
		return err
	}
	command.Argv, opts.Confines, opts.Client = args, true, gate.FollowsKnownClient
	opts.Enforcer, opts.Calls.HostListens = logged.Run, hostListens
	// In a linked worktree, that is the project.
	opts.RootFor = func(root string) string { return worldpath.RootFor(root, command.Dir) }
	command.Gate, err = a.openGate(opts)
	if errors.Is(err, gate.ErrState) {
		return a.runStatus(0, err)
	}
	return err
}

// openGate opens a gate on the table that the flags name. A policy that does not
// compile is shown with its diagnostics, and the refusal is logged.
func (a *app) openGate(opts gate.Options) (g *gate.Gate, err error) {
	if err := a.checkTableFlags(); err != nil {
		return nil, err
	}
	if opts.Project, err = a.options(); err != nil {
		return nil, err
	}
	opts.TableFile, opts.Root = a.tableFile, a.rootDir
	if g, err = gate.Open(opts); err != nil || g.Err() == nil {
		// A command that a hook has rewritten names its conversation, and the hook has said this.
		if err == nil && g.Untrusted() && opts.Conversation == "" {
			fmt.Fprintln(a.stderr, "umwelt:", untrustedNotice)
		}
		return g, err
	}
	defer g.Close() //nolint:errcheck // the failure below says more
	err = g.Fail(context.Background(), g.Who(""), g.Err())
	if broken, ok := errors.AsType[*tablecache.BrokenError](err); ok {
		_, err = a.loaded(broken.Project, broken.Diagnostics, nil)
	}
	return nil, err
}

// runStatus shows an error, and turns it or the command's status into umwelt's.
func (a *app) runStatus(status int, err error) error {
	if err == nil {
		if status == 0 {
			return nil
		}
		return exitCode(status)
	}
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(a.stderr, "umwelt:", diag.Printable(line))
	}
	switch {
	case errors.Is(err, run.ErrRefused) || errors.Is(err, gate.ErrNotStartable):
		return statusRefused
	case errors.Is(err, sandbox.ErrNotFound):
		return statusNotFound
	}
	return statusNotConfined
}
