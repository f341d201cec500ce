package wiring

import (
	"bytes"
	"encoding/json"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// Hook is what one folder's settings say of one harness's hook, for `umwelt diff`.
type Hook struct {
	// Server is set in place of Harness for an MCP server. Its Commands start the proxy, if it has one.
	Harness, Server string
	// Observes says that it only logs.
	Observes bool
	// File is the settings file that says it, from the folder.
	File string
	// Commands are the ways in which the hook is started. Without any, it is not
	// installed here, and Faults are about one that the user installed.
	Commands []string
	// Faults are the ways in which calls get past it.
	Faults []string
}

// SettingsNames returns the files, from a project's folder, that [Installed] reads.
func SettingsNames() []string {
	var names []string
	for _, h := range harness.Hooked() {
		names = append(append(names, h.Settings.File), h.Settings.LocalFiles...)
	}
	return slices.Compact(slices.Sorted(slices.Values(append(names, serverFiles[:]...))))
}

// Installed reads the hooks in some of a folder's [SettingsNames]. It runs nothing.
func Installed(dir string, names []string) []Hook {
	var hooks []Hook
	for _, h := range harness.Hooked() {
		var files []*settings
		found := Hook{Harness: h.Name}
		for _, name := range append([]string{h.Settings.File}, h.Settings.LocalFiles...) {
			if !slices.Contains(names, name) {
				continue
			}
			// A harness skips a file that it cannot read, and the hook with it.
			if s, err := readSettings(h, filepath.Join(dir, filepath.FromSlash(name))); err == nil {
				files, found.File = append(files, s), name
			}
		}
		found.read(h, files)
		if len(found.Commands)+len(found.Faults) > 0 {
			hooks = append(hooks, found)
		}
	}
	return append(hooks, installedServers(dir, names)...)
}

func (found *Hook) read(h *harness.Harness, files []*settings) {
	env := ""
	for _, s := range files {
		env += s.steering()
		found.Faults = append(found.Faults, s.overrides(h)...)
	}
	for _, event := range h.Protocol.CallEvents {
		var entries []entry
		for _, s := range files {
			entries = append(entries, s.entries(h, event)...)
		}
		for _, e := range entries {
			// One that enforces is enough.
			found.Observes = isObserving(e.line()) && (found.Observes || len(found.Commands) == 0)
			found.Commands = append(found.Commands, env+judgingPart(h, e.handler))
		}
		if len(found.Commands) > 0 {
			found.Faults = append(found.Faults, faultsOf(h, event, entries)...)
		}
	}
	if len(found.Commands) > 0 {
		found.Faults = append(found.Faults, gapsIn(h, files)...)
	}
	found.Commands = slices.Compact(slices.Sorted(slices.Values(found.Commands)))
	found.Faults = slices.Compact(slices.Sorted(slices.Values(found.Faults)))
}

// gapsIn says what reaches the model for want of a hook at an event that is no call.
func gapsIn(h *harness.Harness, files []*settings) (gaps []string) {
	isHooked := func(event string) bool {
		return slices.ContainsFunc(files, func(s *settings) bool { return slices.ContainsFunc(s.entries(h, event), entry.seesAll) })
	}
	// A plugin hooks every prompt, and is compared whole.
	if h.Imports != nil && h.Settings.Form != harness.Plugin && !isHooked(h.Protocol.PromptEvent) {
		gaps = append(gaps, "nothing checks what its instructions import when it starts")
	}
	if slices.ContainsFunc(h.Protocol.HoldEvents(), func(event string) bool { return !isHooked(event) }) {
		gaps = append(gaps, "nothing checks the files that it opens before it asks")
	}
	return gaps
}

// judgingPart returns a command without what [faultsOf] speaks of.
// Anything but the usual dress is kept, since it could do the judging itself.
func judgingPart(h *harness.Harness, one handler) string {
	bare := undressed(one.line())
	usual := dressed(h, bare)
	usual.Type, usual.FailClosed = one.Type, one.FailClosed
	if one.runsLike(usual) {
		return strings.Join(strings.Fields(withObserve(h, bare, false)), " ")
	}
	command := strings.TrimSuffix(strings.TrimSpace(one.line()), exitSh)
	return strings.Join(strings.Fields(command+" "+one.CommandWindows+" "+one.PowerShell), " ")
}

// faultsOf judges an event's handlers. One sound handler is enough, since any of them can deny.
func faultsOf(h *harness.Harness, event string, entries []entry) []string {
	if len(entries) == 0 {
		return []string{"nothing is hooked at " + event}
	}
	var faults []string
	for _, e := range entries {
		before := len(faults)
		if !e.seesAll() {
			// The matcher is named, so that a change from one narrow matcher to another shows.
			faults = append(faults, "it is not asked about every call, or is not waited for ("+strings.TrimSpace(e.matcher+" "+e.If)+")")
		}
		if !e.failsClosed(h) {
			faults = append(faults, "it lets calls through if umwelt cannot start")
		}
		if e.outwaited(h) {
			faults = append(faults, "its timeout comes before its deadline, and lets the call through")
		}
		if len(faults) == before {
			return nil
		}
	}
	return faults
}

// overrides returns the settings that stop a hook, wherever it is installed.
func (s *settings) overrides(h *harness.Harness) []string {
	var faults []string
	if have := s.entries(h, h.Protocol.ToolEvent()); len(have) > 0 {
		if h.Settings.Version != "" && !s.is("/version", h.Settings.Version) {
			faults = append(faults, "it has no version, so the file is skipped")
		}
		prompts := s.notesRequests(h)
		if h.Settings.Form == harness.Plugin && s.text != pluginText(h, have[0].line(), prompts) {
			faults = append(faults, "the plugin is not as this version of umwelt writes it")
		}
	}
	dotted := func(pointer string) string { return strings.ReplaceAll(pointer[1:], "/", ".") }
	for _, off := range h.Settings.OffSwitches {
		if s.is(off.Pointer, off.Value) {
			faults = append(faults, dotted(off.Pointer)+" switches hooks off")
		}
	}
	if list := h.Settings.DisabledList; list != "" {
		if disabled := s.root.Find(list); disabled != nil && bytes.Contains(jsonc.Plain(disabled), []byte("umwelt")) {
			faults = append(faults, dotted(list)+" lists it")
		}
	}
	return faults
}

// steering returns the variables that the settings give a hook and that bear on
// its answers, as they would stand before a command.
func (s *settings) steering() string {
	var env map[string]json.RawMessage
	if v := s.root.Find("/env"); v == nil || json.Unmarshal(jsonc.Plain(v), &env) != nil {
		return ""
	}
	return steeringOf(env)
}

func steeringOf(env harness.Arguments) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if name == "PATH" || strings.HasPrefix(name, "UMWELT_") {
			text.WriteString(name + "=" + string(env[name]) + " ")
		}
	}
	return text.String()
}
