package wiring

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// Plan says what to install.
type Plan struct {
	Harness *harness.Harness
	// Program starts umwelt, and Flags follow the harness's name. With no flags,
	// a hook that is already there keeps its command.
	Program string
	Flags   []string
	// Prompts also hooks what the operator types, for `:requested`.
	Prompts bool
	// Observe has the hook only log. Without it, one that did so enforces from then on.
	Observe bool
}

// command returns the bare command to install.
func (p Plan) command(s *settings) string {
	command := harness.Quote(append([]string{p.Program, "hook", p.Harness.Name}, p.Flags...)...)
	for _, event := range p.Harness.Protocol.CallEvents {
		if have := s.entries(p.Harness, event); len(have) > 0 && len(p.Flags) == 0 {
			command = withProgram(undressed(have[0].line()), p.Program)
			break
		}
	}
	// One committed file serves the machines that have a sandbox and those that have none.
	if !strings.Contains(strings.ReplaceAll(command, "'", ""), " --sandbox") {
		// A command that a person wrote may go on after umwelt's words.
		start := " hook " + p.Harness.Name
		command = strings.Replace(command, start, start+" --sandbox=auto", 1)
	}
	// With several events hooked, one call may come twice.
	if len(p.Harness.Protocol.CallEvents) > 1 && !strings.Contains(command, "--paired") {
		command += " --paired"
	}
	return withObserve(p.Harness, command, p.Observe)
}

func timeoutFor(bare string) time.Duration { return (deadlineOf(bare) + margin).Round(time.Second) }

func (p Plan) group(event, bare string) group {
	form := &p.Harness.Settings
	one, matcher := dressed(p.Harness, bare), form.Matcher
	// A failure to note a prompt grants nothing, so it need not stop the person.
	if !slices.Contains(p.Harness.Protocol.CallEvents, event) {
		one, matcher = handler{Command: bare}, ""
	}
	if timeout := float64(timeoutFor(bare) / form.TimeoutUnit); form.Form == harness.PerShell {
		one.TimeoutSec = timeout
	} else {
		one.Timeout = timeout
	}
	if form.NamesHandlers {
		one.Name = "umwelt"
	}
	if form.Form != harness.ForAnyShell {
		one.Type = "command"
	}
	if form.Matcher == "" {
		return group{handler: one}
	}
	return group{Matcher: matcher, Hooks: []handler{one}}
}

// Install merges the hook into a settings file, and says whether that changed
// anything. All else in the file stays as it was, comments and layout included.
func Install(path string, p Plan) (bool, error) {
	s, err := readSettings(p.Harness, path)
	if err != nil {
		return false, err
	}
	if info, err := os.Lstat(path); err == nil && p.Harness.Settings.SkipsLinks && !info.Mode().IsRegular() {
		return false, fmt.Errorf("%s is a link, and %s skips such a file; put a copy in its place", path, p.Harness)
	}
	bare := p.command(s)
	// Two hooks count a call once only if their commands differ.
	if isUsers(p.Harness, path) && !p.Harness.Settings.MergesEqualHooks && !slices.Contains(wordsOf(bare), "--"+UserFlag) {
		start := " hook " + p.Harness.Name
		bare = strings.Replace(bare, start, start+" --"+UserFlag, 1)
	}
	text, err := p.merged(s, bare)
	if err != nil {
		return false, err
	}
	changed, err := writeIfChanged(path, s.text, text)
	if err != nil {
		return false, err
	}
	added, err := writeCompanion(p.Harness, path, bare)
	return changed || added, err
}

// importsOnly is the flag of a hook at the prompt that is not there for `:requested`.
const importsOnly = "--imports-only"

// notesRequests says that what the operator types is hooked for `:requested`.
func (s *settings) notesRequests(h *harness.Harness) bool {
	return slices.ContainsFunc(s.entries(h, h.Protocol.PromptEvent), func(e entry) bool { return !strings.Contains(e.line(), importsOnly) })
}

// merged returns the text of a file with the hook in it.
func (p Plan) merged(s *settings, bare string) (string, error) {
	prompts := p.Prompts || s.notesRequests(p.Harness)
	if p.Harness.Settings.Form == harness.Plugin {
		return pluginText(p.Harness, bare, prompts), nil
	}
	before := s.root.Pack()
	ed := newEditor(s.text)
	if p.Harness.Settings.Version != "" {
		ed.member(&s.root, "version", p.Harness.Settings.Version, 0)
	}
	protocol := &p.Harness.Protocol
	events := slices.Clone(protocol.CallEvents)
	if prompts || p.Harness.Imports != nil {
		events = append(events, protocol.PromptEvent)
	}
	events = append(events, protocol.HoldEvents()...)
	// A conversation's sandbox lasts until it is told of the end.
	confines := sandboxingOf(bare) != hook.Never && !p.Observe
	if protocol.EndEvent != "" && (confines || len(s.entries(p.Harness, protocol.EndEvent)) > 0) {
		events = append(events, protocol.EndEvent)
	}
	for _, event := range events {
		bare := bare
		if event == protocol.PromptEvent && !prompts {
			bare += " " + importsOnly
		}
		hooks := ed.member(&s.root, "hooks", "{}", 0)
		if hooks.Value.Kind() != '{' {
			return "", fmt.Errorf(`%s: "hooks" is not an object; repair the file, which was left as it is`, s.path)
		}
		list, ok := ed.member(hooks, event, "[]", 1).Value.(*hujson.Array)
		if !ok {
			return "", fmt.Errorf("%s: %q is not a list; repair the file, which was left as it is", s.path, event)
		}
		want, have := p.group(event, bare), s.entries(p.Harness, event)
		one := want.handler
		if want.Hooks != nil {
			one = want.Hooks[0]
		}
		if len(have) == 1 && have[0].seesAll() && !have[0].outwaited(p.Harness) && have[0].runsLike(one) {
			continue
		}
		for _, old := range slices.Backward(have) {
			remove(list, old)
		}
		if err := ed.element(list, want, 2); err != nil {
			return "", err
		}
	}
	if after := s.root.Pack(); !bytes.Equal(before, after) {
		return string(after), nil
	}
	return s.text, nil
}

func writeIfChanged(path, old, text string) (bool, error) {
	if old == text {
		return false, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return false, err
	}
	if markOf(path) == utf8Mark {
		text = utf8Mark + text
	}
	return true, atomicfile.Write(path, []byte(text), 0o644)
}

// remove takes out a handler, and its group if nothing else is in it.
func remove(list *hujson.Array, e entry) {
	at := e.group
	if e.index >= 0 {
		if inner := list.Elements[at].Find("/hooks"); inner != nil && len(inner.Value.(*hujson.Array).Elements) > 1 {
			list, at = inner.Value.(*hujson.Array), e.index
		}
	}
	removeElement(list, at)
}
