package hook

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/voucher"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// This file is for a command that starts inside one sandbox and must get out of it to
// be confined in its own: under Codex, and under a harness that is itself confined.

// Confined describes a harness that runs in a sandbox, and whose events are relayed from there.
type Confined struct {
	// Name stands for its process, and Client says how that was started.
	Name   string
	Client harness.Client
	// Heard is told of each prompt and call, with the name of its task.
	Heard func(e *harness.Event, conversation string)
	// Passed is told of each call that may run and that the harness makes itself.
	Passed func(gate.Call) error
}

// clientName is empty unless the harness is not the process that started the hook.
func (c *Confined) clientName() string {
	if c == nil {
		return ""
	}
	return c.Name
}

func (s *session) client() harness.Client {
	if s.opts.Confined != nil {
		return s.opts.Confined.Client
	}
	return gate.DescribeClient()
}

func (s *session) vouches() bool {
	return s.opts.Confined != nil || s.event.Harness.Protocol.HasOwnSandbox
}

// runCommand returns the words that start `umwelt run`.
func (s *session) runCommand() ([]string, error) {
	self, err := os.Executable()
	if !s.vouches() {
		return []string{self, "run"}, err
	}
	// The rule that lets it out names umwelt as the hook's own command does.
	if named := os.Args[0]; s.opts.Confined == nil && (filepath.IsAbs(named) || filepath.Base(named) == named) {
		self = named
	}
	return []string{self, "run", voucher.Flag}, err
}

// commandLine returns the line that runs a script with the words of `umwelt run`, and notes its arguments.
func (s *session) commandLine(words []string, script string) string {
	s.runArgs = slices.Concat(words[1:], strings.Fields(beforeScript), []string{script})
	line := harness.Quote(words...) + beforeScript + harness.Quote(script)
	if s.event.Harness.Protocol.HasOwnSandbox {
		// Codex matches its rules only against a line that has no backslash outside quotes.
		return harness.QuoteWithoutBackslash(slices.Concat(words[:1], s.runArgs)...)
	}
	return line
}

// letThrough readies what a call needs that is not denied.
func (s *session) letThrough(call gate.Call) error {
	isConfined := slices.Contains(call.Context.Task, checker.Confined)
	switch {
	case isConfined && s.opts.Confined != nil:
		return voucher.Issue(s.gate.State(), s.runArgs)
	case isConfined && s.vouches():
		// The command line names a state folder too, but anybody could write such a line.
		state, err := broker.DefaultState()
		if err != nil {
			return err
		}
		return voucher.Issue(state, s.runArgs)
	case s.opts.Confined != nil && s.event.Touches():
		call.Hook = ""
		return s.opts.Confined.Passed(call)
	}
	return nil
}
