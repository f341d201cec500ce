//go:build unix

package warden

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"syscall"
)

const (
	// marker is the warden's first argument. The program's path and arguments follow.
	marker = "umwelt-warden"
	// The warden kills the program when leashFD ends, and says on reportFD how it ended.
	leashFD, reportFD = 3, 4
)

// Process is a program that has been started.
type Process struct {
	warden *exec.Cmd
	leash  io.Closer
	report *os.File

	mu sync.Mutex
	// reaped says that the group's id may be another's by now.
	reaped bool
}

// Start starts a command with its Path, Args, Env and standard streams.
func Start(cmd *exec.Cmd) (*Process, error) {
	self, err := os.Executable()
	if err = cmp.Or(cmd.Err, err); err != nil {
		return nil, err
	}
	held, leash, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer held.Close()
	report, told, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, leash.Close())
	}
	defer told.Close()
	warden := exec.Command(self, append([]string{marker, cmd.Path}, cmd.Args...)...)
	warden.Env, warden.Stdin, warden.Stdout, warden.Stderr = cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr
	warden.ExtraFiles, warden.SysProcAttr = []*os.File{held, told}, &syscall.SysProcAttr{Setpgid: true}
	if err := warden.Start(); err != nil {
		return nil, errors.Join(err, leash.Close(), report.Close())
	}
	return &Process{warden: warden, leash: leash, report: report}, nil
}

// Terminate asks the program's group to end.
func (p *Process) Terminate() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.reaped {
		_ = syscall.Kill(-p.warden.Process.Pid, syscall.SIGTERM) // the group may be empty
	}
}

// Kill ends the program.
func (p *Process) Kill() { _ = p.leash.Close() }

// Wait waits until the program and all that it started are gone, and says how it ended.
func (p *Process) Wait() string {
	end, _ := io.ReadAll(p.report) // it is empty if the warden was killed
	_, _ = p.leash.Close(), p.report.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	_ = syscall.Kill(-p.warden.Process.Pid, syscall.SIGKILL)
	_ = p.warden.Wait() // the state says the same
	p.reaped = true
	return cmp.Or(string(end), p.warden.ProcessState.String())
}

func init() {
	if len(os.Args) < 4 || os.Args[1] != marker || syscall.Getpgrp() != os.Getpid() {
		return
	}
	syscall.CloseOnExec(leashFD)
	syscall.CloseOnExec(reportFD)
	// These are for the program, which would inherit it if they were ignored.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	end := watch(os.Args[2], os.Args[3:])
	killOrphans()
	_, _ = syscall.Write(reportFD, []byte(end)) // nobody may be left to read it
	_ = syscall.Kill(0, syscall.SIGKILL)
	os.Exit(1)
}

// watch runs the program, and says how it ended.
func watch(path string, argv []string) string {
	program, err := os.StartProcess(path, argv, &os.ProcAttr{Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Sys: adopt()})
	if err != nil {
		return err.Error()
	}
	// The pipes must close when the program closes them.
	_, _ = os.Stdin.Close(), os.Stdout.Close()
	go func() {
		_, _ = io.Copy(io.Discard, os.NewFile(leashFD, "leash"))
		_ = program.Kill() // it may have ended
	}()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && err != syscall.EINTR: //nolint:errorlint // it is a bare errno
			return err.Error()
		case pid == program.Pid && status.Signaled():
			return fmt.Sprint("signal: ", status.Signal())
		case pid == program.Pid:
			return fmt.Sprint("exit status ", status.ExitStatus())
		}
	}
}
