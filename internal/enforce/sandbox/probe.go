//go:build linux && (amd64 || arm64)

package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/inside"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/trace"
)

const (
	// probeFile, in the state folder, holds the last answer.
	probeFile = "sandbox-works"
	// failureKeptFor is short, so that a cure is soon noticed.
	failureKeptFor = time.Minute
	probeTimeout   = 10 * time.Second
)

// Available says why a sandbox cannot be started here. It is the answer of [Probe],
// which is asked again only when the machine has changed.
func Available(state string) error {
	bwrap, err := findBubblewrap(nil)
	if err != nil {
		return err
	}
	file, machine := filepath.Join(state, probeFile), machineOf(bwrap)
	if text, err := os.ReadFile(file); err == nil && len(text) >= len(machine) && string(text[:len(machine)]) == machine {
		failure := string(text[len(machine):])
		if failure == "" {
			return nil
		}
		if info, err := os.Stat(file); err == nil && time.Since(info.ModTime()) < failureKeptFor {
			return errors.New(failure)
		}
	}
	return Probe(context.Background(), state)
}

// machineOf stands for what a sandbox depends on: this boot, this container, and bubblewrap.
func machineOf(bwrap string) string {
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	container, _ := os.Readlink("/proc/self/ns/user")
	processes, _ := os.Readlink("/proc/self/ns/pid")
	filtered, _ := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0)
	var program unix.Stat_t
	_ = unix.Stat(bwrap, &program)
	return digest(string(boot), container, processes, fmt.Sprint(filtered, program.Ino, program.Mtim))
}

// Probe starts a real sandbox, and goes as far as tracing a process in it and
// reading its first call. Its error names the cause and the cure.
func Probe(ctx context.Context, state string) error {
	bwrap, err := findBubblewrap(nil)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	tried := make(chan error, 1)
	go func() {
		runtime.LockOSThread() // the traced process dies with this thread
		tried <- try(bwrap)
	}()
	select {
	case err = <-tried:
	case <-ctx.Done():
		// A busy machine is no reason to run the next commands unconfined, so this is not kept.
		return fmt.Errorf("the sandbox did not start in time: %w", ctx.Err())
	}
	answer := machineOf(bwrap)
	if err != nil {
		answer += err.Error()
	}
	if state != "" && os.MkdirAll(state, 0o700) == nil {
		_ = atomicfile.Write(filepath.Join(state, probeFile), []byte(answer), 0o600) // it is only asked again
	}
	return err
}

func try(bwrap string) error {
	l := &layout{links: map[string]string{}}
	l.findSystem()
	args := append(slices.Concat(isolation()...), "--as-pid-1", "--dev", "/dev", "--proc", "/proc")
	for _, dir := range l.system {
		args = append(args, readOnly, dir, dir)
	}
	for link, target := range l.links {
		args = append(args, symlink, target, link)
	}
	h, err := startAlone(bwrap, args, true)
	if err != nil {
		return err
	}
	defer h.close()
	if err := h.greet(); err != nil {
		return err
	}
	const program = "/probe"
	fd, err := h.start(&inside.Spec{Program: program, Dir: "/", Argv: []string{program}, Filter: notify.Filter(notify.Options{})}, [3]int{h.root, h.root, h.root})
	if err != nil {
		return err
	}
	listener := notify.NewListener(fd)
	defer listener.Close()
	call, tracer, err := attach(h, listener, nil, trace.Caps{})
	if err != nil {
		return err
	}
	named, err := call.Text(call.Path.Address)
	tracer.Kill()
	if _, waited := tracer.Run(); named != program {
		return explained("", errors.Join(errors.New("cannot read the memory of a confined process"), err, waited))
	}
	return nil
}

// attach waits for a command's first call, and traces it from there on.
func attach(h *holder, listener *notify.Listener, handler trace.Handler, caps trace.Caps) (*notify.Call, *trace.Tracer, error) {
	first, err := listener.First(h.control)
	if first == nil || err != nil {
		return nil, nil, errors.Join(errors.New("the command could not be started"), err, h.started())
	}
	tracer, err := trace.Attach(first.Thread, handler, caps)
	if err != nil {
		_ = unix.Kill(first.Thread, unix.SIGKILL)
		return nil, nil, explained("", fmt.Errorf("cannot trace the sandbox, so the command was not run: %w", err))
	}
	return first, tracer, nil
}
