package wiring

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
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
// have one, for a project whose harnesses are started in dir. sandboxFailure
// is what came of starting a sandbox.
func Diagnose(p *project.Project, dir string, harnesses []*harness.Harness, sandboxFailure error) []Finding {
	d := &doctor{project: p, dir: dir}
	d.ceilings()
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
	d.proxies()
	d.sandbox(sandboxFailure, commands)
	return d.findings
}

func (d *doctor) name(path string) string {
	if rel, ok := worldpath.Rel(d.dir, path); ok {
		return filepath.ToSlash(rel)
	}
	return path
}

// settingsOf returns the files that may hold the hook.
func (d *doctor) settingsOf(h *harness.Harness) []*settings {
	paths, users := ProjectFiles(h, d.dir), UserFile(h)
	if users != "" && !slices.Contains(paths, users) {
		paths = append(paths, users)
	}
	var all []*settings
	for _, path := range paths {
		s, err := readSettings(h, path)
		if err != nil {
			d.say(Problem, "%s: %v", h, err)
			continue
		}
		s.isUsers = path == users
		all = append(all, s)
	}
	return all
}

// harness examines one harness, and returns its hook's command if it has one.
func (d *doctor) harness(h *harness.Harness, wanted bool) string {
	before := len(d.findings)
	files := d.settingsOf(h)
	command := ""
	var events []string
	var holders []*settings
	for _, s := range files {
		for _, event := range h.Protocol.CallEvents {
			for _, e := range s.entries(h, event) {
				command, events = e.line(), append(events, event)
				d.entry(h, d.name(s.path), event, e)
			}
		}
		if have := s.entries(h, h.Protocol.ToolEvent()); len(have) > 0 {
			holders = append(holders, s)
			d.file(h, s, undressed(have[0].line()))
		}
	}
	if command == "" {
		if wanted {
			d.say(Problem, "%s: the hook is not installed; run `umwelt hook install %s`", h, h)
		} else if !mentionsHook(h, d.dir) {
			// A broken file of a harness that never had the hook is not ours to report.
			d.findings = d.findings[:before]
		}
		return ""
	}
	for _, event := range h.Protocol.CallEvents {
		if !slices.Contains(events, event) && (event == h.Protocol.ToolEvent() || strings.Contains(command, "--paired")) {
			d.say(Problem, "%s: nothing is hooked at %s; run `umwelt hook install %s`", h, event, h)
		}
	}
	d.switches(h, files)
	d.twins(h, holders)
	everywhere := slices.ContainsFunc(holders, func(s *settings) bool { return s.isUsers })
	if h.Settings.OnlyWhereStarted && !everywhere && d.isInSubfolder() {
		d.say(Problem, "%s: started here, in a subfolder, it would not read the project's hook; start it in %s", h, d.dir)
	}
	isSound := !slices.ContainsFunc(d.findings[before:], func(f Finding) bool { return f.Level == Problem })
	for _, s := range holders {
		if isSound {
			d.confirm(h, s, files)
		}
	}
	onlyObserves := !slices.ContainsFunc(holders, func(s *settings) bool { return !s.observes(h) })
	if onlyObserves {
		defer d.observing(h, files, before)
	} else {
		d.ownRules(h, files)
	}
	for _, gap := range gapsIn(h, files) {
		d.say(Problem, "%s: %s; run `umwelt hook install %s`", h, gap, h)
	}
	return command
}

// mentionsHook says whether any of a harness's files has the hook's command in its text.
func mentionsHook(h *harness.Harness, dir string) bool {
	return slices.ContainsFunc(append(ProjectFiles(h, dir), UserFile(h)), mentionsHookIn)
}

func mentionsHookIn(path string) bool {
	source, _, err := textfile.Read(path, path, jsonc.MaxSize)
	return err == nil && strings.Contains(source.Text, "umwelt")
}

func (d *doctor) isInSubfolder() bool {
	cwd, _ := os.Getwd() // without it, nothing is known to lie beneath
	cwd, _ = filepath.EvalSymlinks(cwd)
	rest, beneath := worldpath.Beneath(d.dir, cwd)
	return beneath && rest != ""
}

// confirm says that a hook in which nothing was found wrong is fine, if the harness loads it.
func (d *doctor) confirm(h *harness.Harness, s *settings, all []*settings) {
	switch err := d.loads(h, s, all); {
	case err == nil && s.observes(h):
		d.say(Fine, "%s: the hook in %s answered a real call, and only observes", h, d.name(s.path))
	case err == nil:
		d.say(Fine, "%s: the hook in %s denied a real call to change a file outside the world", h, d.name(s.path))
	case errors.Is(err, errUnconfirmed):
		d.say(Note, "%s: %v", h, err)
	default:
		d.say(Problem, "%s: %v", h, err)
	}
}

// file examines a file that holds a bare command, apart from the entries in it.
func (d *doctor) file(h *harness.Harness, s *settings, bare string) {
	name, form := d.name(s.path), &h.Settings
	if form.SkipsLinks && hook.ThroughLink(filepath.Dir(filepath.Dir(s.path)), s.path) {
		d.say(Problem, "%s: it skips %s, which is a link or lies behind one; put a copy in its place", h, name)
	}
	if path, want := companionOf(h, s.path, bare); want != "" {
		if have, _ := readWhole(path); have != want { // one that cannot be read is as bad
			d.say(Problem, "%s: the hook needs %s, which is missing or has changed; run `umwelt hook install %s`", h, d.name(path), h)
		}
	}
}

// switches reports the settings and variables that keep hooks from running.
func (d *doctor) switches(h *harness.Harness, files []*settings) {
	var paths []string
	for _, name := range h.Settings.SwitchFiles {
		paths = append(paths, filepath.Join(d.dir, filepath.FromSlash(name)))
	}
	for _, name := range h.Settings.UserSwitchFiles {
		paths = append(paths, inUserFolder(h, name))
	}
	for _, path := range paths {
		if s, err := parseJSON(path); err == nil { // a file that cannot be read switches nothing off
			files = append(slices.Clip(files), s)
		}
	}
	for _, s := range files {
		for _, fault := range s.overrides(h) {
			d.say(Problem, "%s: in %s, %s; remove any such setting, and run `umwelt hook install %s`", h, d.name(s.path), fault, h)
		}
	}
	for _, name := range h.Settings.OffVariables {
		if value := strings.ToLower(os.Getenv(name)); value == "1" || value == "true" {
			d.say(Problem, "%s: $%s switches the hook off; unset it", h, name)
		}
	}
}

func (d *doctor) entry(h *harness.Harness, file, event string, e entry) {
	needsType := h.Settings.Matcher != ""
	if !e.seesAll() || (needsType && (e.Type != "command" || e.index < 0)) {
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
	if err := d.probe(h, e); err != nil {
		d.say(Problem, "%s: the hook in %s %v", h, file, err)
	}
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
		if command != "" && len(rule.Declarations) > 0 && len(rule.Selectors) > 0 && !slices.ContainsFunc(rule.Selectors, holdsOutsideSkills) {
			d.say(Note, "%s%s: `%s` can never apply, because a harness does not tell the hook which skill a call is made in", prefix, rule.Span, rule.Text)
		}
	}
}

// holdsOutsideSkills says whether a selector's context accepts a call that names no skill.
func holdsOutsideSkills(sel *cascade.Selector) bool {
	shape, err := cascade.ShapeOf(sel)
	return err != nil || !slices.ContainsFunc(shape.Dims, func(dim cascade.Dim) bool { return dim.Of == "skill" && !dim.Absent })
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
		has = has && exists
		if (has && !dim.Values.Matches(value)) || (!has && !dim.Absent) {
			return false
		}
	}
	return true
}
