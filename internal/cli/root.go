// Package cli holds umwelt's commands. Each is thin: it reads flags, calls one
// package and shows the result.
package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/version"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// exitCode ends the program with that status and no further message. Any other
// error is printed, and ends it with status 2.
type exitCode int

func (c exitCode) Error() string { return "exit status " + strconv.Itoa(int(c)) }

// errFindings is for errors in the files, a failed assertion or a widening,
// once they have been shown.
const errFindings = exitCode(1)

// app is what every command shares.
type app struct {
	stdin          io.Reader
	stdout, stderr io.Writer

	worldFile   string
	policyFiles []string
	vars        []string
	tableFile   string
	rootDir     string

	// kept is set in the process that answers many hooks.
	kept *gate.Kept

	// walked counts the entries of the tree, for [app.working].
	walked atomic.Int64
}

var commands []func(*app) *cobra.Command

// register adds a command. Each command's file calls it, so that a command
// which one system lacks needs no stand-in.
func register(newCommand func(*app) *cobra.Command) { commands = append(commands, newCommand) }

// Main runs a command line and returns the exit status.
func Main(args []string) int {
	a := &app{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr}
	return a.execute(newRootCommand(a), args)
}

func (a *app) execute(root *cobra.Command, args []string) int {
	root.SetArgs(args)
	err := root.Execute()
	if err == nil {
		return 0
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	}
	for line := range strings.Lines("umwelt: " + err.Error()) {
		fmt.Fprintln(a.stderr, diag.Printable(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\t", "  ")))
	}
	return 2
}

func newRootCommand(a *app) *cobra.Command {
	root := newBareRoot(a)
	for _, newCommand := range commands {
		root.AddCommand(newCommand(a))
	}
	return root
}

// newBareRoot returns the root with its flags, and no commands.
func newBareRoot(a *app) *cobra.Command {
	root := &cobra.Command{
		Use:   "umwelt",
		Short: "Limit what an AI agent can read, change, run and reach",
		Long: `umwelt limits what an AI agent can read, change, run and reach. The world, a
YAML file, says what exists. The policy, in CSS syntax, says what may be done
with it. Begin in your repository, with the examples below.

Exit status: 0 fine, 1 findings, 2 wrong usage or an unreadable file.`,
		Example: `  umwelt init                         write a world and a policy for this repository
  umwelt hook install claude-code     let them govern a harness
  umwelt doctor                       check the set-up
  umwelt explain 'git push'           say what an agent would be told, and why
  umwelt audit show --refused         list what was denied or needed you`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetIn(a.stdin)
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	flags := root.PersistentFlags()
	flags.StringVarP(&a.worldFile, "world", "w", "", "the world `FILE` (default: the nearest umwelt.world.yml)")
	flags.StringArrayVarP(&a.policyFiles, "policy", "p", nil, "a policy `FILE`; repeat it for several (default: umwelt.umw)")
	flags.StringArrayVar(&a.vars, "var", nil, "override one of the world's vars, as `NAME=VALUE`")
	return root
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// colour reports whether what is written to w may be coloured.
func colour(w io.Writer) bool {
	return os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && isTerminal(w)
}
