// Package wiring puts umwelt's hook into a harness's settings, and proves that
// it is there and works.
package wiring

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// SettingsFile returns the file, in a project or a home folder, that holds a harness's hooks.
func SettingsFile(h *harness.Harness, dir string) string {
	return filepath.Join(dir, filepath.FromSlash(h.Settings.File))
}

// A group is one element of an event's list: a matcher with handlers, or a
// handler alone in a harness that has no matchers.
type group struct {
	Matcher string    `json:"matcher,omitempty"`
	Hooks   []handler `json:"hooks,omitempty"`
	handler
}

type handler struct {
	Name       string   `json:"name,omitempty"`
	Type       string   `json:"type,omitempty"`
	Command    string   `json:"command,omitempty"`
	Args       []string `json:"args,omitempty"`
	Timeout    float64  `json:"timeout,omitempty"`
	FailClosed bool     `json:"failClosed,omitempty"`
	Async      bool     `json:"async,omitempty"`
	If         string   `json:"if,omitempty"`
}

// line returns the handler's command as a shell would be given it.
func (h handler) line() string {
	if h.Args != nil {
		return harness.Quote(append([]string{h.Command}, h.Args...)...)
	}
	return h.Command
}

// An entry is one of umwelt's handlers in a settings file.
type entry struct {
	handler
	matcher string
	// group is its group's index in the event's list, and index its own in the
	// group, or -1 if it is the group.
	group, index int
}

// seesAll says that the harness asks the handler about every call, and waits.
func (e entry) seesAll() bool {
	return slices.Contains([]string{"", "*", ".*"}, e.matcher) && e.If == "" && !e.Async
}

// outwaited says that the harness gives up, and lets the call through, before the hook does.
func (e entry) outwaited(h *harness.Harness) bool {
	timeout := time.Duration(e.Timeout * float64(h.Settings.TimeoutUnit))
	return timeout > 0 && timeout <= deadlineOf(e.line()) && !e.FailClosed
}

func (e entry) failsClosed(h *harness.Harness) bool {
	if h.Settings.HasFailClosed {
		return e.FailClosed
	}
	return strings.HasSuffix(strings.TrimSpace(e.Command), "|| exit 2")
}

func deadlineOf(command string) time.Duration {
	if deadline, err := time.ParseDuration(flagValue(command, "--deadline")); err == nil && deadline > 0 {
		return deadline
	}
	return hook.DefaultDeadline
}

// flagValue finds a flag's value in a command. Values with spaces are not of interest here.
func flagValue(command, flag string) string {
	words := strings.Fields(strings.ReplaceAll(command, flag+"=", flag+" "))
	if i := slices.Index(words, flag); i >= 0 && i+1 < len(words) {
		return strings.Trim(words[i+1], `"'`)
	}
	return ""
}

type settings struct {
	path string
	text string
	root hujson.Value
}

// readSettings reads a file as the harness would. A missing or empty one has no settings.
func readSettings(h *harness.Harness, path string) (*settings, error) {
	s := &settings{path: path}
	source, _, err := textfile.Read(path, path, jsonc.MaxSize)
	switch {
	case err == nil:
		s.text = source.Text
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	text := s.text
	if strings.TrimSpace(text) == "" {
		text = "{}\n"
	}
	if s.root, err = jsonc.Parse(text); err == nil && h.Settings.PlainJSON {
		err = plainJSON(h, text)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; repair the file, which was left as it is", path, err)
	}
	return s, nil
}

// plainJSON refuses what makes a harness skip the whole file, and the hook with it.
func plainJSON(h *harness.Harness, text string) error {
	var syntax *json.SyntaxError
	if errors.As(json.Unmarshal([]byte(text), new(json.RawMessage)), &syntax) {
		return fmt.Errorf("line %d: %s skips a file that has a comment or a trailing comma", 1+strings.Count(text[:syntax.Offset], "\n"), h)
	}
	return nil
}

// is says whether the value at a JSON pointer has the given text.
func (s *settings) is(pointer, text string) bool {
	v := s.root.Find(pointer)
	return v != nil && string(jsonc.Plain(v)) == text
}

// entries finds umwelt's handlers for an event.
func (s *settings) entries(h *harness.Harness, event string) []entry {
	list := s.root.Find("/hooks/" + event)
	if list == nil || list.Value.Kind() != '[' {
		return nil
	}
	var found []entry
	for i, element := range list.Value.(*hujson.Array).Elements {
		var g group
		_ = json.Unmarshal(jsonc.Plain(&element), &g) // what has another shape is someone else's
		if isOurs(h, g.line()) {
			found = append(found, entry{g.handler, g.Matcher, i, -1})
		}
		for j, one := range g.Hooks {
			if isOurs(h, one.line()) {
				found = append(found, entry{one, g.Matcher, i, j})
			}
		}
	}
	return found
}

func isOurs(h *harness.Harness, command string) bool {
	words := strings.Fields(command)
	at := slices.Index(words, "hook")
	return at > 0 && slices.Contains(words[at:], h.Name) && slices.ContainsFunc(words[:at], func(w string) bool {
		return strings.HasPrefix(filepath.Base(strings.Trim(w, `"'`)), "umwelt")
	})
}
