package warden

import "os/exec"

// Process is a program that has been started.
type Process struct{ cmd *exec.Cmd }

// Start starts a command.
func Start(cmd *exec.Cmd) (*Process, error) { return &Process{cmd}, cmd.Start() }

// Terminate is Kill, since Windows has no gentler way.
func (p *Process) Terminate() { p.Kill() }

// Kill ends the program.
func (p *Process) Kill() { _ = p.cmd.Process.Kill() }

// Wait waits for the program, and says how it ended.
func (p *Process) Wait() string {
	_ = p.cmd.Wait() // the state says the same
	return p.cmd.ProcessState.String()
}
