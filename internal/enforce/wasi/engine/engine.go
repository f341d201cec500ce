// Package engine is the process in which a guest's code runs. It has no authority of
// its own: umwelt starts it for one run of one binary, and does all that it asks for.
// See [Serve].
package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/samyfodil/wazy"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// A guest is a module or a component. Its methods are called in this order, and choose need not be.
type guest interface {
	world() (*wire.World, error)
	choose(call wire.Call, text []byte) (name string, err error)
	compile(ctx context.Context, r wazy.Runtime) error
	// run returns if the guest's function does, or if it traps.
	run(ctx context.Context, r wazy.Runtime, start *wire.Start) (status int, value []byte, err error)
}

// engine carries out orders.
type engine struct {
	client  *wire.Client
	seal    func() error
	guest   guest
	runtime wazy.Runtime
}

// Serve carries out umwelt's orders, and ends the process. It calls seal, which is to take
// all files and sockets from the process, after compiling and before any of the guest's code.
func Serve(in io.Reader, out io.Writer, seal func() error) {
	// Left to itself, Go would read the limits of its cgroup again and again.
	runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	debug.SetGCPercent(200)
	e := &engine{client: wire.NewClient(in, out), seal: seal}
	for {
		order, data := e.client.Next()
		stop := watch(e.client, order.Start)
		note, err := e.obey(order, data)
		stop()
		if err != nil {
			note.Failure = firstLine(err)
		}
		e.client.Tell(note, nil)
	}
}

func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return fmt.Sprintf("%.2000s", strings.ReplaceAll(line, "component/instance: ", ""))
}

// trapText leaves out the way by which a trap came up through the runtime.
func trapText(err error) string {
	line := firstLine(err)
	if _, trap, ok := strings.Cut(line, "wasm error: "); ok {
		return "trap: " + trap
	}
	return line
}

func (e *engine) obey(order wire.Order, data []byte) (note wire.Note, err error) {
	switch {
	case order.Load && wire.IsComponent(data):
		e.guest = &componentGuest{client: e.client, binary: data}
		note.World, err = e.guest.world()
	case order.Load:
		e.guest = &moduleGuest{client: e.client, binary: data}
		note.World, err = e.guest.world()
	case order.Choose != nil:
		note.Chosen, err = e.guest.choose(*order.Choose, data)
	case order.Compile != nil:
		if err = e.compile(string(order.Compile.Cache)); err == nil {
			err = e.sealed()
		}
	case order.Start != nil:
		e.client.End(e.run(order.Start))
	}
	return note, err
}

func (e *engine) sealed() error {
	if err := e.seal(); err != nil {
		return fmt.Errorf("cannot confine the runtime: %w", err)
	}
	return nil
}

func (e *engine) compile(cache string) error {
	if cache != "" {
		if err := e.compileWith(cache); err == nil {
			return nil
		}
		// A cache that is damaged or cannot be written costs only time, and the next run fills it anew.
		entries, _ := os.ReadDir(cache)
		for _, entry := range entries {
			_ = os.RemoveAll(filepath.Join(cache, entry.Name()))
		}
	}
	return e.compileWith("")
}

func (e *engine) run(start *wire.Start) (end wire.End, value []byte) {
	defer func() {
		if fault := recover(); fault != nil {
			end = wire.End{Trap: firstLine(fmt.Errorf("%v", fault))}
		}
	}()
	status, value, err := e.guest.run(withMemoryCap(context.Background(), e.client, start.Memory), e.runtime, start)
	if len(value) > wire.MaxBody {
		err = errors.Join(err, fmt.Errorf("its result is over %d MiB", wire.MaxBody>>20))
	}
	if err != nil {
		return wire.End{Trap: trapText(err)}, nil
	}
	return wire.End{Status: status}, value
}
