package wiring

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// probe runs the hook's command as the harness would, with a call that no
// policy allows. Only a denial in the harness's own protocol counts: a failure
// also blocks this call, but it blocks every other one too.
func (d *doctor) probe(h *harness.Harness, e entry) error {
	// A world may project the whole disk, but none holds a name with a NUL in it.
	target := filepath.Join(filepath.VolumeName(d.dir)+string(filepath.Separator), "umwelt-doctor", "probe\x00")
	tool, args := h.Settings.WriteCall(target)
	event, err := json.Marshal(struct {
		Event   string            `json:"hook_event_name"`
		Session string            `json:"session_id"`
		Cwd     string            `json:"cwd"`
		Tool    string            `json:"tool_name"`
		Input   map[string]string `json:"tool_input"`
	}{h.Protocol.ToolEvent(), logged.DoctorConversation, d.dir, tool, args})
	if err != nil {
		return err
	}
	if isObserving(e.line()) {
		_, err = d.run(h, e, event)
		return err
	}
	stdout, err := d.run(h, e, event)
	if err != nil {
		return err
	}
	reason, denied := h.Protocol.Denial(stdout)
	switch {
	case !denied:
		return fmt.Errorf("did not deny a call that no policy allows; run `umwelt hook install %s`", h)
	case strings.Contains(reason, "denies mode#") || strings.Contains(reason, "denies principal#"):
		return fmt.Errorf("denies every call: %s", strings.SplitAfter(reason, ". ")[0])
	}
	stdout, err = d.run(h, e, []byte("{"))
	exit, exited := errors.AsType[*exec.ExitError](err)
	if _, denied := h.Protocol.Denial(stdout); !denied && (!exited || exit.ExitCode() != 2) {
		return fmt.Errorf("hides umwelt's exit status, so a broken policy lets calls through; run `umwelt hook install %s`", h)
	}
	return nil
}

// shellFor returns the words with which the harness starts a handler on this system.
func shellFor(form harness.Form, one handler) []string {
	powerShell := []string{"powershell", "-NoProfile", "-NonInteractive", "-Command"}
	switch {
	case form == harness.Plugin:
		return wordsOf(one.Command)
	case runtime.GOOS != "windows" || form == harness.ForSh:
		return []string{"sh", "-c", one.line()}
	case form == harness.ForShAndCmd:
		return []string{"cmd", "/c", cmp.Or(one.CommandWindows, one.line())}
	case form == harness.ForAnyShell:
		return append(powerShell, "$input | & "+one.line())
	}
	return append(powerShell, cmp.Or(one.PowerShell, one.Command))
}

// run returns the handler's output, also when it fails.
func (d *doctor) run(h *harness.Harness, e entry, event []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeoutFor(e.line()))
	defer cancel()
	argv := shellFor(h.Settings.Form, e.handler)
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = d.dir, bytes.NewReader(event), &stderr, time.Second
	if h.Protocol.ProjectVariable != "" {
		cmd.Env = append(os.Environ(), h.Protocol.ProjectVariable+"="+d.dir)
	}
	stdout, err := cmd.Output()
	if err == nil {
		return stdout, nil
	}
	if program := programOf(undressed(e.line())); !isFound(program) {
		return stdout, fmt.Errorf("cannot start %s, which is not installed here; put this program on PATH, and run `umwelt hook install %s`", program, h)
	}
	return stdout, fmt.Errorf("fails (%w): %.400s", err, strings.TrimSpace(stderr.String()))
}

// isFound gives a program that is named through a variable the benefit of the doubt.
func isFound(program string) bool {
	_, err := exec.LookPath(program)
	return err == nil || strings.ContainsAny(program, "$~")
}
