//go:build amd64 || arm64

package whole

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/enforce/voucher"
)

const (
	// maxRequest is above what the kernel takes as arguments and environment.
	maxRequest = 16 << 20
	// grace is how long a command may take to stop once the process that waited for it has gone.
	grace = 2 * time.Second

	statusDenied      = 2
	statusNotConfined = 125
)

// manners are the variables by which a harness asks programs not to page, prompt or
// colour. They are the only ones that it can give a command, and the policy still decides.
const manners = `TERM COLORTERM NO_COLOR FORCE_COLOR CI PAGER GIT_PAGER GH_PAGER GIT_EDITOR GIT_TERMINAL_PROMPT
	CLAUDECODE GEMINI_CLI CODEX_CI COPILOT_CLI OPENCODE`

// A handler returns the exit status for a request, after which come the signals.
type handler func(r request, inside *streams, signals *json.Decoder) (int, error)

// serve answers what is relayed, until the harness has ended.
func (s *session) serve(listener *net.UnixListener, handle handler) {
	context.AfterFunc(s.ctx, func() { _ = listener.Close() })
	for {
		conn, err := listener.AcceptUnix()
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(grace) // out of descriptors, until a command ends
			continue
		}
		s.relayed.Go(func() {
			defer conn.Close()
			defer context.AfterFunc(s.ctx, func() { _ = conn.Close() })()
			answerOne(conn, handle)
		})
	}
}

func answerOne(conn *net.UnixConn, handle handler) {
	inside, err := receiveStreams(conn)
	if err != nil {
		return
	}
	defer inside.close()
	var r request
	in := json.NewDecoder(io.LimitReader(conn, maxRequest))
	if in.Decode(&r) != nil {
		return
	}
	status, err := handle(r, inside, in)
	if err != nil {
		fmt.Fprintln(inside[2], "umwelt:", diag.Printable(err.Error()))
	}
	_ = json.NewEncoder(conn).Encode(status) // it may have gone
}

func (s *session) event(_ request, inside *streams, _ *json.Decoder) (int, error) {
	if err := hook.Run(s.opts.Hook, inside[0], inside[1]); err != nil {
		return statusDenied, err
	}
	return 0, nil
}

// command runs an `umwelt run` that the hook has written. That checks its own voucher.
func (s *session) command(r request, inside *streams, signals *json.Decoder) (int, error) {
	if len(r.Args) < 2 || r.Args[0] != "run" || r.Args[1] != voucher.Flag {
		return statusNotConfined, errors.New("no sandbox can start inside a harness's; run the command by itself, and it is confined")
	}
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	cmd := exec.CommandContext(ctx, s.hook.Program, r.Args...)
	cmd.Dir, cmd.Env = r.Dir, append(slices.Clip(s.commandEnv), "PWD="+r.Dir)
	for _, pair := range r.Env {
		if name, _, _ := strings.Cut(pair, "="); slices.Contains(strings.Fields(manners), name) {
			cmd.Env = append(cmd.Env, pair)
		}
	}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = inside[0], inside[1], inside[2]
	// The person's terminal is the harness's, and no command may read or draw on it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, grace
	if err := cmd.Start(); err != nil {
		return statusNotConfined, err
	}
	go func() {
		// A harness stops a command by killing its shell, which ends the connection.
		defer cancel()
		for sig := syscall.Signal(0); signals.Decode(&sig) == nil; {
			_ = cmd.Process.Signal(sig) // it may have ended
		}
	}()
	_ = cmd.Wait() // the status says it all
	if ended := cmd.ProcessState.Sys().(syscall.WaitStatus); ended.Signaled() {
		return 128 + int(ended.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

// withoutKeys returns this process's environment as the commands' own sandboxes start from it.
func (s *session) withoutKeys() []string {
	var needed []string
	for _, secret := range s.opts.Gate.Judge().Table().Entities("secret") {
		source, _ := secret.Attribute("source")
		needed = append(needed, source)
	}
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		// One that is also the source of a world's secret is guarded by the table.
		return slices.ContainsFunc(s.keys, func(k key) bool { return k.variable == name }) && !slices.Contains(needed, "env:"+name)
	})
	// The vouchers are looked for there.
	return append(env, "UMWELT_STATE="+s.state)
}
