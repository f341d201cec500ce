package wasi

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// A Launcher returns a command that calls engine.Serve, and that may write in a folder if that is not "".
// Its Cancel must kill it, with all that it has started.
type Launcher func(cache string) (*exec.Cmd, error)

// ErrRuntime says that the runtime's process failed, whatever the binary is like.
var ErrRuntime = errors.New("the WebAssembly runtime has stopped")

// Runtime is a process that holds a binary, and can run it once. It must be closed.
type Runtime struct {
	// World is what the binary imports and exports. None of its code has run to tell that.
	World *wire.World

	isComponent bool
	cmd         *exec.Cmd
	cache       string
	input       io.WriteCloser
	to          *bufio.Writer
	from        *bufio.Reader
	// said is the start of the process's standard error, and wait must return before it is read.
	said head
	wait func() error
}

// head keeps the start of what is written to it.
type head struct{ text []byte }

func (h *head) Write(data []byte) (int, error) {
	const most = 1000
	h.text = append(h.text, data[:min(len(data), most-len(h.text))]...)
	return len(data), nil
}

// Start starts a runtime. caches is a folder for compiled code, or "". Whoever else can
// write there can run native code in the runtime.
func (b *Binary) Start(ctx context.Context, launch Launcher, caches string) (_ *Runtime, err error) {
	r := &Runtime{isComponent: b.IsComponent(), cache: b.cacheIn(caches)}
	if err := r.launch(launch); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrRuntime, err)
	}
	note, err := r.order(ctx, wire.Order{Load: true}, b.data)
	r.World = note.World
	if err == nil && r.World == nil {
		err = ErrRuntime
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Runtime) launch(launch Launcher) (err error) {
	if r.cmd, err = launch(r.cache); err != nil {
		return err
	}
	if r.input, err = r.cmd.StdinPipe(); err != nil {
		return err
	}
	from, err := r.cmd.StdoutPipe()
	if err != nil {
		return err
	}
	widen(r.input)
	widen(from)
	r.to, r.from = bufio.NewWriterSize(r.input, 64<<10), bufio.NewReaderSize(from, 64<<10)
	r.cmd.Stderr, r.wait = &r.said, sync.OnceValue(r.cmd.Wait)
	return r.cmd.Start()
}

func (r *Runtime) kill() { _ = r.cmd.Cancel() } // it may have ended

// Close ends the process, and waits for that.
func (r *Runtime) Close() {
	// One that waits for an order now exits. Killing a sandbox would leave an orphan to be reaped.
	_ = r.input.Close()
	defer time.AfterFunc(grace, r.kill).Stop()
	_ = r.wait() // how the guest ended is already known
	if r.cache != "" {
		_ = os.Remove(r.cache) // this fails unless nothing was compiled
	}
}

// lost says what has become of a process that no longer answers as it should.
func (r *Runtime) lost(err error) error {
	r.kill()
	_ = r.wait() // its words tell more
	why, _, _ := strings.Cut(string(r.said.text), "\n")
	if why == "" {
		why = err.Error()
	}
	return fmt.Errorf("%w: %s", ErrRuntime, diag.Printable(why))
}

// receive waits for a note. Its data goes into room if it fits.
func (r *Runtime) receive(room []byte) (wire.Note, []byte, error) {
	for {
		note, data, err := wire.Receive[wire.Note](r.from, wire.MaxNote, wire.MaxBody, room)
		if err != nil {
			return note, nil, r.lost(err)
		}
		if note.Request == nil || note.Request.Op != wire.Alive {
			return note, data, nil
		}
	}
}

// order has something done that comes before the guest's start.
func (r *Runtime) order(ctx context.Context, order wire.Order, data []byte) (wire.Note, error) {
	defer context.AfterFunc(ctx, r.kill)()
	// If this fails, so does receiving, which finds the cause.
	_ = wire.Send(r.to, order, data)
	note, _, err := r.receive(nil)
	switch {
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case note.End != nil:
		err = errTooMuchMemory
	case note.Failure != "":
		err = errors.New(diag.Printable(note.Failure))
	}
	return note, err
}

// Lacking returns an error if the binary imports what umwelt does not provide.
func (r *Runtime) Lacking() error {
	for _, item := range r.World.Imports {
		if item.Missing != "" {
			return fmt.Errorf("it imports %.200s, which umwelt does not provide; `umwelt inspect` lists its imports", diag.Printable(item.Missing))
		}
	}
	return nil
}

// Choose makes the run a call of one of a component's functions, and returns its name. With a name, text is a
// JSON object of arguments, and the result's value is JSON, without the case of a
// `result`. With none, text is a call such as `summarize("x")`, and the value is written likewise.
func (r *Runtime) Choose(ctx context.Context, name string, text []byte) (chosen string, err error) {
	note, err := r.order(ctx, wire.Order{Choose: &wire.Call{Name: name}}, text)
	return note.Chosen, err
}

// Compile compiles the binary, and then has the process give up all files and sockets.
func (r *Runtime) Compile(ctx context.Context) error {
	_, err := r.order(ctx, wire.Order{Compile: &wire.Compile{Cache: wire.Raw(r.cache)}}, nil)
	if err == nil && r.cache != "" {
		prune(filepath.Dir(r.cache))
	}
	return err
}
