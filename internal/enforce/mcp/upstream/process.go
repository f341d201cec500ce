package upstream

import (
	"context"
	"errors"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/warden"
)

// process is a server's command, confined or not.
type process struct {
	stdin, stdout   *os.File
	terminate, kill func()
	// box is nil unless the command is confined.
	box *box
	// done is closed once the process has ended and its log is written, and end then says how.
	done chan struct{}
	end  string
}

// streams are the server's ends of its pipes. Real pipes let the proxy see the
// process end even while a child of it holds them open.
type streams struct{ in, out, log *os.File }

func (t Target) start(ctx context.Context, g *gate.Gate) (*process, error) {
	in, stdin, errIn := os.Pipe()
	stdout, out, errOut := os.Pipe()
	stderr, log, errLog := os.Pipe()
	defer closeAll(in, out, log)
	p := &process{stdin: stdin, stdout: stdout, done: make(chan struct{})}
	launch := p.plain
	if t.Sandbox {
		launch = p.confined
	}
	var wait func() string
	err := errors.Join(errIn, errOut, errLog)
	if err == nil {
		wait, err = launch(ctx, t, g, streams{in, out, log})
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		return nil, err
	}
	logged := make(chan struct{})
	go func() {
		defer close(logged)
		masked := g.Scrubber().Writer(t.Stderr)
		_, _ = io.Copy(masked, stderr) // a log that cannot be written has nowhere to be reported
		_ = masked.Close()
	}()
	go func() {
		p.end = wait()
		time.AfterFunc(grace, func() { closeAll(stdin, stdout, stderr) })
		select {
		case <-logged:
		case <-time.After(grace / 2):
		}
		close(p.done)
	}()
	return p, nil
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close()
	}
}

// plain and confined start the command. wait waits for its end, and says how that came.
func (p *process) plain(ctx context.Context, t Target, g *gate.Gate, s streams) (wait func() string, err error) {
	if err := Unconfined(g); err != nil {
		return nil, err
	}
	env, err := environment(ctx, g)
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(t.Argv[0], t.Argv[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, s.in, s.out, s.log
	watched, err := warden.Start(cmd)
	if err != nil {
		return nil, err
	}
	p.terminate, p.kill = watched.Terminate, watched.Kill
	return watched.Wait, nil
}

// stop ends the process as the protocol asks: by closing its input, then by signals.
func (p *process) stop() {
	if p == nil {
		return
	}
	_ = p.stdin.Close()
	for _, signal := range []func(){p.terminate, p.kill} {
		select {
		case <-p.done:
			return
		case <-time.After(grace):
			signal()
		}
	}
	<-p.done
}
