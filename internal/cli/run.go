package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/run"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi"
	"github.com/umwelt-policy/umwelt/internal/project/tablecache"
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
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Run a command so that the world is all it can reach",
		Long: `Run a command in a sandbox, on Linux. It gets the visible files, the programs
and variables that the world has, a private home and /tmp, and no network but
what the policy allows. Its writes are staged, and applied when it ends if the
policy allows them; the others are reported and kept in the state folder.

A command that ends in .wasm is a WASI preview 1 module, and runs on any system.
The world is its root folder, and each operation is judged as it is made.

Exit status: the command's own, or 124 if its wall time ran out, 125 if it could
not be confined, 126 if it was refused, 127 if it was not found.`,
		Example: `  umwelt run -- go test ./...
  umwelt run tool.wasm src
  umwelt run --mode review --dry-run -- make
  umwelt run --principal docs-agent -- python3 tools/write_docs.py`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 && !dryRun {
				return errors.New("name a command, as in `umwelt run -- go test ./...`")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := a.prepareRun(&command, args); err != nil {
				return err
			}
			if module := len(args) > 0 && wasi.IsModule(args[0]); module && dryRun {
				_, err := command.Inspect(cmd.Context(), true)
				return a.runStatus(0, err)
			} else if module {
				return a.runStatus(command.Module(cmd.Context()))
			}
			if dryRun {
				return a.runStatus(0, command.Describe())
			}
			return a.runStatus(command.Native(cmd.Context()))
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.BoolVar(&dryRun, "dry-run", false, "show all that the command would get, and run nothing")
	flags.BoolVar(&command.Wait, "wait", false, "if the command needs approval, wait for an answer to the approvals queue")
	flags.BoolVar(&command.Approved, "approved", false, "a harness has already judged the call and asked about it; refuse only a denial")
	flags.StringVar(&command.Conversation, "conversation", "", "share the taints and counters of the hook's conversation with this `ID`")
	a.addRunFlags(cmd, &command)
	return cmd
}

func (a *app) addRunFlags(cmd *cobra.Command, command *run.Command) {
	flags := cmd.Flags()
	flags.StringVar(&command.Context.Mode, "mode", "", "the mode in which the command runs")
	flags.StringVar(&command.Context.Principal, "principal", "", "the principal that runs it")
	flags.StringVar(&command.Context.Tool, "tool", "", "the tool through which it runs")
	flags.StringVar(&command.State, "state", "", "keep the audit log, the stage and refused writes in this `DIR`")
	a.addTableFlags(cmd)
}

// prepareRun finds the state folder, the table and the working folder.
func (a *app) prepareRun(command *run.Command, args []string) (err error) {
	if command.State == "" {
		if command.State, err = run.DefaultState(); err != nil {
			return a.runStatus(0, err)
		}
	}
	if command.State, err = filepath.Abs(command.State); err != nil {
		return err
	}
	if command.Source, err = a.cachedTable(command.State); err != nil {
		return err
	}
	if command.Dir, err = os.Getwd(); err != nil {
		return err
	}
	command.Argv = args
	return nil
}

// cachedTable is [app.table] without a walk of the tree or, most times, a compilation.
func (a *app) cachedTable(state string) (*tablecache.Source, error) {
	if a.tableFile != "" || a.rootDir != "" {
		table, root, err := a.table()
		if err != nil {
			return nil, err
		}
		return tablecache.Fixed(table, root), nil
	}
	opts, err := a.options()
	if err != nil {
		return nil, err
	}
	source, err := tablecache.Open(opts, state)
	if broken, ok := errors.AsType[*tablecache.BrokenError](err); ok {
		_, err = a.loaded(broken.Project, broken.Diagnostics, nil)
	}
	return source, err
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
	case errors.Is(err, run.ErrRefused) || errors.Is(err, sandbox.ErrNotStartable):
		return statusRefused
	case errors.Is(err, sandbox.ErrNotFound):
		return statusNotFound
	}
	return statusNotConfined
}
