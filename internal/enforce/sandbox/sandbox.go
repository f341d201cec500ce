// Package sandbox runs a command so that the world is all that it can reach.
// Call [Start], then [Process.Wait]. It works on Linux; elsewhere Start returns
// [ErrUnsupported].
//
// Bubblewrap gives the command new namespaces, in which the system and the world's
// folders are mounted read-only. A seccomp filter hands this process every call
// that opens, lists or changes a path (package notify). It follows the path
// itself, asks the gate about what it finds, does the work on the real file, and
// passes the descriptor back. So locks, mappings and errors are the kernel's own,
// and whatever the supervisor does not do fails. It also traces the command
// (package trace), to judge each program as it starts.
//
// Start does not judge the command as a call; its caller has done that. It runs
// the current binary again inside the sandbox, which needs no code in main.
package sandbox

import (
	"errors"
	"io"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/caps"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

var (
	// ErrUnsupported is the error on a system that has no sandbox.
	ErrUnsupported = errors.New("the sandbox needs Linux on amd64 or arm64; here, use a Linux container or virtual machine, or run a WASI module")
	// ErrNotFound says that the command does not exist inside the sandbox.
	ErrNotFound = errors.New("no such program in the sandbox")
)

// DefaultIdle is how long a conversation may run no command before what it left running is ended.
const DefaultIdle = 30 * time.Minute

// Options say what to run, and under what.
type Options struct {
	Gate *gate.Gate
	// Begin returns the run that the command is. It is called while bubblewrap
	// starts, and its error is Start's. The caller ends the run.
	Begin func() (*gate.Run, error)

	Argv []string
	// Dir is the working folder, by default the world's root.
	Dir string
	// Env holds NAME=value pairs that are added to the granted environment.
	Env            []string
	Stdin          io.Reader
	Stdout, Stderr io.Writer

	// Trusted says that the operator chose the command, as with an MCP server.
	// Its program and its interpreter need not be in the world.
	Trusted bool
	// ReadOnly names files and folders that the command also gets, as far as
	// they are not in the world. Those that are in it are the table's to decide.
	ReadOnly []string
	// Foreground hands the command this process's terminal and signals.
	Foreground bool

	// Harness is set if the command is one.
	Harness *Harness

	// Shared runs the command in the place of the gate's conversation, where it has
	// the temporary files, the loopback and the processes of the others. What it
	// leaves running then lives on; see [Process.Linger].
	Shared bool
}

// Result is how a command ended.
type Result struct {
	// Status is the exit status, as a shell gives it: 128 plus the number of a
	// fatal signal. It is 124 if the wall time ran out.
	Status int
	// Exceeded is the cap that ended the command, if it is set.
	Exceeded caps.Cap
	// Dir is the last folder that the command's first program changed to, or "".
	Dir string
	Report
}
