// Package notifier tells a person that a call has been parked, through the command or
// the webhook that they have set for this machine. It never decides anything.
//
// A process that lives on calls [Deliver]. One that must end at once, as a hook must,
// calls [Detach].
package notifier

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// Timeout is how long a command or a webhook gets.
const Timeout = 10 * time.Second

// maxField is the length of each text in a notice, in characters.
const maxField = 500

// Notice is what a command or a webhook is told. It holds nothing with which to answer.
type Notice struct {
	// Event is "parked", or "test".
	Event string `json:"event"`
	// Text is for chat services, which read markup in it. So it has none of the agent's words.
	Text      string `json:"text"`
	ID        string `json:"id"`
	Task      string `json:"task,omitempty"`
	Principal string `json:"principal,omitempty"`
	Project   string `json:"project,omitempty"`
	Tool      string `json:"tool,omitempty"`
	// Summary is the call on one line. The agent wrote it.
	Summary string    `json:"summary"`
	Expires time.Time `json:"expires,omitzero"`
}

// Of returns the notice of a parked call.
func Of(a *broker.Approval) Notice {
	line := func(text string) string {
		short := fmt.Sprintf("%.*s", maxField, text)
		if len(short) < len(text) {
			short += "…"
		}
		return diag.Printable(short)
	}
	return Notice{
		Event: "parked", Text: fmt.Sprintf("An agent's call waits for approval. See it with: umwelt approvals show %s", a.ID),
		ID: a.ID, Task: a.Task, Principal: line(a.Principal), Project: a.Project, Tool: line(a.Call.Tool),
		Summary: line(a.Summary), Expires: a.Expires,
	}
}

// Trial returns a notice about no call, by which a person can try their settings.
func Trial(project string) Notice {
	const text = "This is a test of umwelt's notifications."
	return Notice{Event: "test", Text: text, ID: "test", Project: project, Summary: text}
}

// Deliver tells every command and webhook that is set, and returns how many there are.
// A failure is also kept in the state folder, for [LastFailure].
func Deliver(ctx context.Context, state string, n Notice) (receivers int, err error) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	body, err := json.Marshal(n)
	if err != nil {
		return 0, err
	}
	// One receiver that is slow or broken must not keep the others from hearing.
	var sends []func() error
	for _, file := range Files() {
		s, err := load(file, n.Project)
		if err != nil {
			sends = append(sends, func() error { return err })
			continue
		}
		if len(s.Command) > 0 {
			sends = append(sends, func() error { return s.run(ctx, n, body) })
		}
		if s.Webhook != "" {
			sends = append(sends, func() error { return s.post(ctx, body) })
		}
	}
	errs := make([]error, len(sends))
	var sending sync.WaitGroup
	for i, send := range sends {
		sending.Go(func() { errs[i] = send() })
	}
	sending.Wait()
	err = errors.Join(errs...)
	remember(state, err)
	return len(sends), err
}

// run starts the command with the notice on its standard input and in variables. No
// word of the command is ever made from it.
func (s *settings) run(ctx context.Context, n Notice, body []byte) error {
	cmd := exec.CommandContext(ctx, s.Command[0], s.Command[1:]...)
	// The agent's folder and variables could choose what an interpreter loads.
	cmd.Dir = s.folder()
	cmd.Env = append(desktopVariables(), "UMWELT_APPROVAL="+n.ID, "UMWELT_SUMMARY="+n.Summary, "UMWELT_PROJECT="+n.Project)
	cmd.Stdin = bytes.NewReader(append(slices.Clip(body), '\n'))
	cmd.WaitDelay = time.Second
	err := runWithChildren(cmd)
	switch {
	case err != nil && ctx.Err() != nil:
		return fmt.Errorf("%s: the command was stopped, since it had not ended within %v", s.file, Timeout)
	case err != nil:
		return fmt.Errorf("%s: the command failed: %w", s.file, err)
	}
	return nil
}

// desktopVariables returns what a program needs to reach the person's screen, and no more.
func desktopVariables() []string {
	variables := []string{"PATH=" + systemPath()}
	for _, name := range []string{"HOME", "USER", "LANG", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_RUNTIME_DIR", "USERPROFILE"} {
		if value, ok := os.LookupEnv(name); ok {
			variables = append(variables, name+"="+value)
		}
	}
	// Another kind of address than a plain socket can name a program to start.
	bus := os.Getenv("DBUS_SESSION_BUS_ADDRESS")
	if strings.HasPrefix(bus, "unix:") && !strings.Contains(bus, ";") {
		variables = append(variables, "DBUS_SESSION_BUS_ADDRESS="+bus)
	}
	return variables
}

func (s *settings) post(ctx context.Context, body []byte) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Webhook, bytes.NewReader(body))
	if err != nil {
		return fmt.Errorf("%s: the webhook is no URL", s.file)
	}
	request.Header.Set("Content-Type", "application/json")
	for name, value := range s.Headers {
		request.Header.Set(name, value)
	}
	// A redirect would take the notice and the headers to a place that nobody chose.
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // a webhook's URL is its secret
	}
	if err != nil {
		return fmt.Errorf("%s: the webhook cannot be reached: %w", s.file, err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection can be kept
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("%s: the webhook answered with status %d", s.file, response.StatusCode)
	}
	return nil
}
