package hook

import (
	"errors"
	"fmt"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A table may take longer to compile than a hook may take to answer. If each hook gave up
// and the next began again, no call would ever run. So one that gives up leaves the work
// to a process that has the time.

// CompileDeadline is how long that process may take.
const CompileDeadline = 10 * time.Minute

// late returns the error for an answer that did not come in time. The event may be nil.
func late(opts *Options, deadline time.Duration, event []byte) error {
	compiles, waits := gate.Compiling()
	if compiles && opts.GoOnCompiling != nil && !opts.CompileOnly && event != nil {
		waits = opts.GoOnCompiling(event) == nil
	}
	if waits {
		return fmt.Errorf("the policy did not compile within %v, so the call is denied; it is still being compiled, so try the same call again in a while", deadline)
	}
	return fmt.Errorf("no answer within %v, so the call is denied; try a call that reaches fewer files, or have a person raise --deadline", deadline)
}

// compileFor brings the tables up to date for the event, and decides nothing.
func (s *session) compileFor() error {
	var failures []error
	for _, g := range []*gate.Gate{s.gate.Policy(), s.gate} {
		// The call may reach a .gitignore or a policy further down.
		_, err := g.Preview(toolcall.Call{Context: g.Who(s.event.Tool), Args: s.event.Args, Cwd: s.event.Cwd})
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
