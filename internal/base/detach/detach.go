// Package detach starts this program again, as a process that outlives this one and holds
// nothing that whoever started this one waits for.
package detach

import (
	"os"
	"os/exec"
	"time"
)

// inputWait is how long the new process may take to read its input.
const inputWait = 2 * time.Second

// Self says how to start the program. A nil Env and an empty Dir are this process's own.
type Self struct {
	Args, Env []string
	Dir       string
	Input     []byte
}

// Start starts the process and hands it its input. Its output goes nowhere.
func Start(self Self) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, self.Args...)
	cmd.Env, cmd.Dir, cmd.SysProcAttr = self.Env, self.Dir, apart()
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	written := make(chan error, 1)
	go func() {
		_, err := input.Write(self.Input)
		_ = input.Close() // the write has said what there is to say
		written <- err
		_ = cmd.Wait() // nobody hears how it ends
	}()
	select {
	case err = <-written:
	case <-time.After(inputWait):
	}
	return err
}
