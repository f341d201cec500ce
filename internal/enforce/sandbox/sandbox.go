// Package sandbox runs a command so that the world is all that it can reach.
// Call [Start], then [Process.Wait]. It works on Linux; elsewhere Start returns
// [ErrUnsupported].
//
// Bubblewrap gives the command new namespaces and a private folder as its root
// (package stage). This process traces it (package trace), copies into that
// folder each visible file that it names, and checks each program that starts.
// Afterwards the changes that the table allows are applied to the real tree.
//
// Start does not judge the command as a call; its caller has done that. It runs
// the current binary again inside the sandbox, which needs no code in main.
package sandbox

import (
	"errors"
	"io"
	"net"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/toolcall"
)

var (
	// ErrUnsupported is the error on a system that has no sandbox.
	ErrUnsupported = errors.New("the sandbox needs Linux on amd64 or arm64; here, use a Linux container or virtual machine, or run a WASI module")
	// ErrNotFound says that the command does not exist inside the sandbox.
	ErrNotFound = errors.New("no such program in the sandbox")
	// ErrAsk is what a meter wraps when the access needs approval.
	ErrAsk = errors.New("a person must approve it")
	// ErrNotStartable says that the command exists and could not be started.
	ErrNotStartable = errors.New("cannot be started in the sandbox")
)

// Options say what to run, and under what.
type Options struct {
	Judge   *toolcall.Judge
	Context checker.Context

	Argv []string
	// Dir is the working folder, by default the world's root.
	Dir string
	// Env holds NAME=value pairs that are added to the granted environment.
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// State is umwelt's state folder. It holds the stage and the refused writes.
	State string

	// Trusted says that the operator chose the command, as with an MCP server.
	// Its program and its interpreter need not be in the world.
	Trusted bool
	// ReadOnly names files and folders that the command also gets, as far as
	// they are not in the world. Those that are in it are the table's to decide.
	ReadOnly []string
	// Foreground hands the command this process's terminal and signals.
	Foreground bool

	// Admit, if set, runs while bubblewrap starts and before the command does.
	// Its error is Start's. It may fill in what depends on the task.
	Admit func(*Task) error
	Task
}

// Task is the part of [Options] that depends on a broker's task.
type Task struct {
	// Current returns the judge to use from now on, before anything in the
	// folder with that id is judged. It lets a table be kept fresh without a
	// walk. If it is nil, Options.Judge is used throughout.
	Current func(folder string) (*toolcall.Judge, error)
	// Approved holds the accesses to files that a person approved with the call.
	Approved []checker.Request
	// Classes are the task's, as its taints stand when the command starts.
	Classes []string
	// Secrets are NAME=value pairs that replace any granted variable of that name.
	Secrets []string
	// Network is the only way out. Without it there is none.
	Network *Network
	// Meter decides and records an access to which a counter or a taint
	// applies. Without it, such an access needs approval.
	Meter func(checker.Request) error
	// Approve asks a person about changes for which the table says `ask`, once
	// the command has ended. Without it they are refused.
	Approve func([]Refusal) bool
}

// Network connects the sandbox to a proxy.
type Network struct {
	// Serve gets a listener on the sandbox's own loopback, to which the proxy
	// variables point. It runs in a goroutine, and the listener is closed when
	// the command has ended.
	Serve func(net.Listener)
	// CA is the certificate, in PEM, that programs inside are to trust.
	CA []byte
}

// Result is how a command ended.
type Result struct {
	// Status is the exit status, as a shell gives it: 128 plus the number of a
	// fatal signal. It is 124 if the wall time ran out.
	Status int
	// Exceeded is the cap that ended the command, if it is set.
	Exceeded caps.Cap
	Report
}
