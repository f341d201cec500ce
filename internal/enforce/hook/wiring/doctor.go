package wiring

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// Level says how a finding bears on the wiring.
type Level string

// Only a Problem means that calls can get past the policy, or that none can.
const (
	Fine    Level = "ok"
	Note    Level = "note"
	Problem Level = "problem"
)

// Finding is one line of a diagnosis.
type Finding struct {
	Level Level
	Text  string
}

type doctor struct {
	project  *project.Project
	dir      string
	findings []Finding
}

func (d *doctor) say(level Level, format string, args ...any) {
	d.findings = append(d.findings, Finding{level, fmt.Sprintf(format, args...)})
}

// Diagnose examines the hooks of the given harnesses, or else of those that
// have one, for a project whose harnesses are started in dir.
func Diagnose(p *project.Project, dir string, harnesses []*harness.Harness) []Finding {
	d := &doctor{project: p, dir: dir}
	wanted := len(harnesses) > 0
	if !wanted {
		harnesses = harness.Hooked()
	}
	var commands []string
	for _, h := range harnesses {
		command := d.harness(h, wanted)
		if command != "" {
			d.tools(h)
			d.modes(h.Name+": ", h.Protocol.PermissionModes, command)
			commands = append(commands, command)
		}
	}
	if len(commands) == 0 {
		if !wanted {
			install, others := harness.InstallExample()
			d.say(Problem, "no harness has the hook; run `%s` (or %s)", install, others)
		}
		d.modes("", nil, "")
	}
	return d.findings
}

func (d *doctor) name(path string) string {
	if rel, ok := worldpath.Rel(d.dir, path); ok {
		return filepath.ToSlash(rel)
	}
	return path
}

func (d *doctor) settingsOf(h *harness.Harness) []*settings {
	paths := []string{SettingsFile(h, d.dir)}
	for _, local := range h.Settings.LocalFiles {
		paths = append(paths, filepath.Join(d.dir, filepath.FromSlash(local)))
	}
	if home, err := os.UserHomeDir(); err == nil && home != d.dir {
		paths = append(paths, SettingsFile(h, home))
	}
	var all []*settings
	for _, path := range paths {
		if s, err := readSettings(h, path); err != nil {
			d.say(Problem, "%s: %v", h, err)
		} else {
			all = append(all, s)
		}
	}
	return all
}

// harness examines one harness, and returns its hook's command if it has one.
func (d *doctor) harness(h *harness.Harness, wanted bool) string {
	files := d.settingsOf(h)
	command := ""
	var events []string
	for _, s := range files {
		for _, event := range h.Protocol.CallEvents {
			for _, e := range s.entries(h, event) {
				command, events = e.line(), append(events, event)
				d.entry(h, d.name(s.path), event, e)
			}
		}
	}
	if command == "" {
		if wanted {
			d.say(Problem, "%s: the hook is not installed; run `umwelt hook install %s`", h, h)
		}
		return ""
	}
	for _, event := range h.Protocol.CallEvents {
		if !slices.Contains(events, event) && (event == h.Protocol.ToolEvent() || strings.Contains(command, "--paired")) {
			d.say(Problem, "%s: nothing is hooked at %s; run `umwelt hook install %s`", h, event, h)
		}
	}
	for _, s := range files {
		for _, off := range h.Settings.OffSwitches {
			if s.is(off.Pointer, off.Value) {
				d.say(Problem, "%s: %s switches hooks off with %s; remove that setting", h, d.name(s.path), strings.ReplaceAll(off.Pointer[1:], "/", "."))
			}
		}
		list := h.Settings.DisabledList
		disabled := s.root.Find(list)
		if list != "" && disabled != nil && bytes.Contains(jsonc.Plain(disabled), []byte("umwelt")) {
			d.say(Problem, "%s: %s lists the hook in %s; remove it there", h, d.name(s.path), strings.ReplaceAll(list[1:], "/", "."))
		}
	}
	if h.Settings.Unseen != "" {
		d.say(Note, "%s: %s", h, h.Settings.Unseen)
	}
	return command
}

func (d *doctor) entry(h *harness.Harness, file, event string, e entry) {
	if !e.seesAll() {
		d.say(Problem, "%s: the hook in %s is not asked about every call, or is not waited for; run `umwelt hook install %s`", h, file, h)
	}
	if !e.failsClosed(h) {
		d.say(Note, "%s: if umwelt goes missing, the hook in %s lets calls through; run `umwelt hook install %s`", h, file, h)
	}
	if e.outwaited(h) {
		d.say(Problem, "%s: the timeout in %s comes before the hook's own deadline (%v), and lets the call through; run `umwelt hook install %s`", h, file, deadlineOf(e.line()), h)
	}
	if event != h.Protocol.ToolEvent() {
		return
	}
	if err := d.probe(h, e.line()); err != nil {
		d.say(Problem, "%s: the hook in %s %v", h, file, err)
	} else {
		d.say(Fine, "%s: the hook in %s denied a real call to change a file outside the world", h, file)
	}
}

// probe runs the hook's command as the harness would, with a call that no
// policy allows. Only a denial in the harness's own protocol counts: a failure
// also blocks this call, but it blocks every other one too.
func (d *doctor) probe(h *harness.Harness, command string) error {
	// A world may project the whole disk, but none holds a name with a NUL in it.
	target := filepath.Join(filepath.VolumeName(d.dir)+string(filepath.Separator), "umwelt-doctor", "probe\x00")
	tool, args := h.Settings.WriteCall(target)
	event, err := json.Marshal(struct {
		Event   string            `json:"hook_event_name"`
		Session string            `json:"session_id"`
		Cwd     string            `json:"cwd"`
		Tool    string            `json:"tool_name"`
		Input   map[string]string `json:"tool_input"`
	}{h.Protocol.ToolEvent(), "umwelt-doctor", d.dir, tool, args})
	if err != nil {
		return err
	}
	stdout, err := d.run(h, command, event)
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
	var exit *exec.ExitError
	if _, err := d.run(h, command, []byte("{")); !errors.As(err, &exit) || exit.ExitCode() != 2 {
		return fmt.Errorf("hides umwelt's exit status, so a broken policy lets calls through; end its command with `umwelt hook %s || exit 2`", h)
	}
	return nil
}

func (d *doctor) run(h *harness.Harness, command string, event []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(context.Background(), deadlineOf(command)+margin)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-c", command)
	if runtime.GOOS == "windows" && cmd.Err != nil {
		cmd = exec.CommandContext(ctx, "cmd", "/c", command)
	}
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stderr, cmd.WaitDelay = d.dir, bytes.NewReader(event), &stderr, time.Second
	if h.Protocol.ProjectVariable != "" {
		cmd.Env = append(os.Environ(), h.Protocol.ProjectVariable+"="+d.dir)
	}
	stdout, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("fails (%w): %.400s", err, strings.TrimSpace(stderr.String()))
	}
	return stdout, nil
}

// tools notes the harness's own tools that the world lacks.
func (d *doctor) tools(h *harness.Harness) {
	missing := slices.DeleteFunc(h.ToolNames(), func(tool string) bool { return d.project.Table.Exists("tool", tool) })
	if len(missing) > 0 {
		d.say(Note, "%s: %d of its tools are not in the world, so their calls are denied (%s); `harnesses: [%s]` brings in all",
			h, len(missing), strings.Join(missing[:min(len(missing), 5)], ", "), h)
	}
}

// modes notes each rule that needs a mode which the hook can never be in.
func (d *doctor) modes(prefix string, permissionModes []string, command string) {
	possible := append([]string{""}, permissionModes...)
	for _, fixed := range []string{os.Getenv(hook.ModeVariable), flagValue(command, "--mode")} {
		if fixed != "" && !strings.Contains(fixed, "$") {
			possible = []string{fixed}
		}
	}
	sheet := d.project.Sheet
	for _, rule := range slices.Concat(sheet.Rules, sheet.Fixed) {
		reachable := slices.ContainsFunc(rule.Selectors, func(sel *cascade.Selector) bool {
			shape, err := cascade.ShapeOf(sel)
			return err != nil || slices.ContainsFunc(possible, func(mode string) bool { return d.inMode(shape, mode) })
		})
		if !reachable && len(rule.Declarations) > 0 && len(rule.Selectors) > 0 {
			d.say(Note, "%s%s: `%s` can never apply, because the hook is never in that mode; set one with --mode or %s",
				prefix, rule.Span, rule.Text, hook.ModeVariable)
		}
	}
}

// inMode says whether a selector's context accepts a mode. One that the world
// lacks is the nameless mode.
func (d *doctor) inMode(shape *cascade.Shape, mode string) bool {
	facts, exists := d.project.World.Facts("mode", mode, 0)
	exists = exists && mode != ""
	for _, dim := range shape.Dims {
		if dim.Of != "mode" {
			continue
		}
		value, has := facts.Attributes[dim.Name]
		switch dim.Kind {
		case cascade.DimID:
			value, has = mode, true
		case cascade.DimClass:
			has = slices.Contains(facts.Classes, dim.Name)
		}
		if has = has && exists; has && !dim.Values.Matches(value) || !has && !dim.Absent {
			return false
		}
	}
	return true
}
