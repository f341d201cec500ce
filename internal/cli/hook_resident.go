package cli

import (
	"bytes"
	"io"
	"os"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/base/detach"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/resident"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook/resident/thin"
)

// compileOnlyFlag has a hook finish the table that another ran out of time for.
const compileOnlyFlag = "compile-only"

// answerHook answers the event on standard input.
func (a *app) answerHook(opts hook.Options) error {
	opts.Kept, opts.Spent = a.kept, thin.Spent
	opts.GoOnCompiling = func(event []byte) error {
		return detach.Start(detach.Self{Args: append(slices.Clone(os.Args[1:]), "--"+compileOnlyFlag), Input: event})
	}
	if opts.CompileOnly {
		opts.Deadline = hook.CompileDeadline
	}
	err := hook.Run(opts, io.MultiReader(bytes.NewReader(thin.Taken), a.stdin), a.stdout)
	if err == nil && !opts.CompileOnly && !opts.StandsDown {
		resident.Offer()
	}
	return err
}

// serveHooks is the resident process.
func serveHooks(socket string) error {
	var kept gate.Kept
	err := resident.Serve(socket, func(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
		a := &app{stdin: stdin, stdout: stdout, stderr: stderr, kept: &kept}
		root := newBareRoot(a)
		root.AddCommand(newHookCommand(a))
		return a.execute(root, args)
	})
	if err != nil {
		return err // a call that ran out of time may still be using the state
	}
	return kept.Close()
}
