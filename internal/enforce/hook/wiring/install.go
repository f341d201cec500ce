package wiring

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// margin is how far a harness's timeout lies past the hook's own deadline, since
// the call goes through when the timeout comes first.
const margin = 22 * time.Second

// Plan says what to install.
type Plan struct {
	Harness *harness.Harness
	// Program starts umwelt, and Flags follow the harness's name. With no flags,
	// a hook that is already there keeps its command.
	Program string
	Flags   []string
	// Prompts also hooks what the operator types, for `:requested`.
	Prompts bool
}

// command returns the command to install, before it is made to fail closed.
func (p Plan) command(s *settings) string {
	command := harness.Quote(append([]string{p.Program, "hook", p.Harness.Name}, p.Flags...)...)
	for _, event := range p.Harness.Protocol.CallEvents {
		if have := s.entries(p.Harness, event); len(have) > 0 && len(p.Flags) == 0 {
			command = p.mended(have[0].line())
			break
		}
	}
	// With several events hooked, one call may come twice.
	if len(p.Harness.Protocol.CallEvents) > 1 && !strings.Contains(command, "--paired") {
		command += " --paired"
	}
	return command
}

// mended returns an installed command without what it does on failure, and with
// this program in the place of one that has gone.
func (p Plan) mended(command string) string {
	if at := strings.LastIndex(command, "||"); at > strings.LastIndex(command, " hook ") {
		command = command[:at]
	}
	command = strings.TrimSpace(command)
	if program, rest, ok := strings.Cut(command, " hook "); ok {
		program = strings.Trim(program, `"'`)
		if _, err := os.Stat(program); err != nil && filepath.IsAbs(program) && !strings.Contains(program, " -") {
			return harness.Quote(p.Program) + " hook " + rest
		}
	}
	return command
}

func (p Plan) group(event, command string) group {
	form := &p.Harness.Settings
	timeout := (deadlineOf(command) + margin).Round(time.Second)
	one, matcher := handler{Command: command, Timeout: float64(timeout / form.TimeoutUnit)}, ""
	if event != p.Harness.Protocol.PromptEvent {
		// A missing program exits 127, which lets the call through.
		one.Command += " || exit 2"
		one.FailClosed, matcher = form.HasFailClosed, form.Matcher
	}
	if form.NamesHandlers {
		one.Name = "umwelt"
	}
	if form.Matcher == "" {
		return group{handler: one}
	}
	one.Type = "command"
	return group{Matcher: matcher, Hooks: []handler{one}}
}

// Install merges the hook into a settings file, and says whether that changed
// it. All else in the file stays as it was, comments and layout included.
func Install(path string, p Plan) (bool, error) {
	s, err := readSettings(p.Harness, path)
	if err != nil {
		return false, err
	}
	before := s.root.Pack()
	ed := newEditor(s.text)
	if p.Harness.Settings.Version != "" {
		ed.member(&s.root, "version", p.Harness.Settings.Version, 0)
	}
	events := slices.Clone(p.Harness.Protocol.CallEvents)
	command := p.command(s)
	if p.Prompts || len(s.entries(p.Harness, p.Harness.Protocol.PromptEvent)) > 0 {
		events = append(events, p.Harness.Protocol.PromptEvent)
	}
	for _, event := range events {
		hooks := ed.member(&s.root, "hooks", "{}", 0)
		if hooks.Value.Kind() != '{' {
			return false, fmt.Errorf(`%s: "hooks" is not an object; repair the file, which was left as it is`, path)
		}
		list, ok := ed.member(hooks, event, "[]", 1).Value.(*hujson.Array)
		if !ok {
			return false, fmt.Errorf("%s: %q is not a list; repair the file, which was left as it is", path, event)
		}
		want, have := p.group(event, command), s.entries(p.Harness, event)
		one := want.handler
		if want.Hooks != nil {
			one = want.Hooks[0]
		}
		if len(have) == 1 && have[0].seesAll() && !have[0].outwaited(p.Harness) && have[0].Command == one.Command && have[0].FailClosed == one.FailClosed {
			continue
		}
		for _, old := range slices.Backward(have) {
			remove(list, old)
		}
		if err := ed.element(list, want, 2); err != nil {
			return false, err
		}
	}
	after := s.root.Pack()
	if bytes.Equal(before, after) {
		return false, nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return false, err
	}
	return true, atomicfile.Write(path, after, 0o644)
}

// remove takes out a handler, and its group if nothing else is in it.
func remove(list *hujson.Array, e entry) {
	at := e.group
	if e.index >= 0 {
		if inner := list.Elements[at].Find("/hooks"); inner != nil && len(inner.Value.(*hujson.Array).Elements) > 1 {
			list, at = inner.Value.(*hujson.Array), e.index
		}
	}
	list.Elements = slices.Delete(list.Elements, at, at+1)
}

// An editor adds to a file in the file's own indentation and line ends.
type editor struct{ newline, indent string }

func newEditor(text string) editor {
	ed := editor{"\n", "  "}
	if strings.Contains(text, "\r\n") {
		ed.newline = "\r\n"
	}
	for line := range strings.Lines(text) {
		if rest := strings.TrimLeft(line, " \t"); rest != line && strings.HasPrefix(rest, `"`) {
			ed.indent = line[:len(line)-len(rest)]
			break
		}
	}
	return ed
}

func (ed editor) line(depth int) hujson.Extra {
	return hujson.Extra(ed.newline + strings.Repeat(ed.indent, depth))
}

// open makes room at the end of an object or a list, and returns what is to
// stand before the new item. A comment there stays with the item that it followed.
func (ed editor) open(closing *hujson.Extra, depth int) hujson.Extra {
	comment := bytes.TrimRight(*closing, " \t\r\n")
	*closing = ed.line(depth)
	return slices.Concat(comment, ed.line(depth+1))
}

// member returns an object's member, which it first adds if need be.
func (ed editor) member(parent *hujson.Value, name, empty string, depth int) *hujson.Value {
	if v := parent.Find("/" + name); v != nil {
		return v
	}
	object := parent.Value.(*hujson.Object)
	value, _ := hujson.Parse([]byte(" " + empty)) // a constant
	object.Members = append(object.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: ed.open(&object.AfterExtra, depth), Value: hujson.String(name)},
		Value: value,
	})
	return &object.Members[len(object.Members)-1].Value
}

func (ed editor) element(list *hujson.Array, g group, depth int) error {
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	enc.SetIndent(strings.Repeat(ed.indent, depth+1), ed.indent)
	if err := enc.Encode(g); err != nil {
		return err
	}
	value, err := hujson.Parse([]byte(strings.ReplaceAll(strings.TrimSpace(text.String()), "\n", ed.newline)))
	value.BeforeExtra = ed.open(&list.AfterExtra, depth)
	list.Elements = append(list.Elements, value)
	return err
}
