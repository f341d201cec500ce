package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
)

// box is the sandbox of a confined server.
type box struct {
	*sandbox.Process
	gate *gate.Gate
	// server is the run that the sandbox puts its questions to.
	server *gate.Run
	stderr io.Writer
}

func (p *process) confined(ctx context.Context, t Target, g *gate.Gate, s streams) (wait func() string, err error) {
	// The server outlives the request that starts it.
	ctx = context.WithoutCancel(ctx)
	server, err := g.Join(ctx, nil, checker.Confined)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, server.End())
		}
	}()
	opts := sandbox.Options{Gate: g, Trusted: true, Begin: func() (*gate.Run, error) { return server, nil }}
	if opts.Dir, err = os.Getwd(); err != nil {
		return nil, err
	}
	// The sandbox orders PATH in its own way, and must start the program that the operator means.
	program, err := exec.LookPath(t.Argv[0])
	if err != nil {
		return nil, err
	}
	opts.Argv, opts.Stdin, opts.Stdout, opts.Stderr = append([]string{program}, t.Argv[1:]...), s.in, s.out, s.log
	opts.ReadOnly = installed(opts.Argv, g.Judge().Root())
	// A cache that Python wrote beside its code would be refused, and fail the call that imported it.
	if slices.ContainsFunc(opts.ReadOnly, func(path string) bool { return strings.HasSuffix(path, ".py") || isPythonEnv(path) }) {
		opts.Env = []string{"PYTHONDONTWRITEBYTECODE=1"}
	}
	for _, dir := range t.ReadOnly {
		if dir, err = filepath.Abs(dir); err != nil {
			return nil, err
		}
		opts.ReadOnly = append(opts.ReadOnly, dir)
	}
	started, err := sandbox.Start(ctx, opts)
	if err != nil {
		return nil, err
	}
	p.box = &box{Process: started, gate: g, server: server, stderr: t.Stderr}
	p.terminate = func() { _ = started.Signal(syscall.SIGTERM) } // it may have ended
	p.kill = func() { _ = started.Signal(os.Kill) }
	return p.box.wait, nil
}

func (b *box) wait() string {
	result, err := b.Wait()
	err = errors.Join(err, b.server.End())
	fmt.Fprint(b.stderr, b.gate.Scrubber().String(result.String()))
	switch c := result.Exceeded; {
	case err != nil:
		return err.Error()
	case c.Set():
		return fmt.Sprintf("it passed its %s of %s, %s", c.Name, c.Text, c.Source)
	}
	return fmt.Sprintf("exit status %d, in the sandbox; if it lacks files of its own, add --sandbox-read PATH", result.Status)
}

// Attend runs one request. A confined server may do what the call was judged on
// for that long, and it is an error if a change of its is refused. run, which may
// be nil, is the call that the request makes.
func (s *Server) Attend(run *gate.Run, request func() error) error {
	if s.process == nil || s.process.box == nil {
		return request()
	}
	b := s.process.box
	if run != nil {
		defer b.server.Serve(run)()
	}
	fmt.Fprint(b.stderr, b.gate.Scrubber().String(b.Report().String())) // it is no fault of this request
	failed := request()
	if refused := strings.TrimSpace(b.Report().String()); refused != "" {
		return errors.New(refused)
	}
	return failed
}
