// Package wiring puts umwelt's hook into a harness's settings, and proves that
// it is there and works.
package wiring

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// SettingsFile returns the file, in a project, that holds a harness's hooks.
func SettingsFile(h *harness.Harness, dir string) string {
	return filepath.Join(dir, filepath.FromSlash(h.Settings.File))
}

// UserFile returns the file that holds a harness's hooks for all of this user's projects, or "".
func UserFile(h *harness.Harness) string { return inUserFolder(h, h.Settings.UserFile) }

func inUserFolder(h *harness.Harness, name string) string {
	folder := h.Settings.UserFolder.Path()
	if folder == "" {
		return ""
	}
	return filepath.Join(folder, filepath.FromSlash(name))
}

// ProjectFiles returns the files of a project that may hold a harness's hooks.
func ProjectFiles(h *harness.Harness, dir string) []string {
	paths := []string{SettingsFile(h, dir)}
	for _, local := range h.Settings.LocalFiles {
		paths = append(paths, filepath.Join(dir, filepath.FromSlash(local)))
	}
	return paths
}

// A group is one element of an event's list: a matcher with handlers, or a
// handler alone in a harness that has no matchers.
type group struct {
	Matcher string    `json:"matcher,omitempty"`
	Hooks   []handler `json:"hooks,omitempty"`
	handler
}

type handler struct {
	Name           string   `json:"name,omitempty"`
	Type           string   `json:"type,omitempty"`
	Command        string   `json:"command,omitempty"`
	CommandWindows string   `json:"commandWindows,omitempty"`
	Bash           string   `json:"bash,omitempty"`
	PowerShell     string   `json:"powershell,omitempty"`
	Args           []string `json:"args,omitempty"`
	Timeout        float64  `json:"timeout,omitempty"`
	TimeoutSec     float64  `json:"timeoutSec,omitempty"`
	FailClosed     bool     `json:"failClosed,omitempty"`
	Async          bool     `json:"async,omitempty"`
	If             string   `json:"if,omitempty"`
}

// line returns the handler's command as a shell would be given it.
func (h handler) line() string {
	if h.Args != nil {
		return harness.Quote(append([]string{h.Command}, h.Args...)...)
	}
	return cmp.Or(h.Bash, h.Command)
}

// runsLike says that two handlers run the same commands, and fail alike.
func (h handler) runsLike(other handler) bool {
	sameCommands := h.line() == other.line() && h.CommandWindows == other.CommandWindows && h.PowerShell == other.PowerShell
	return sameCommands && h.Type == other.Type && h.FailClosed == other.FailClosed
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
	timeout := time.Duration(cmp.Or(e.TimeoutSec, e.Timeout) * float64(h.Settings.TimeoutUnit))
	return timeout > 0 && timeout <= deadlineOf(e.line()) && !e.FailClosed
}

// failsClosed says that the call is denied even if umwelt is missing.
func (e entry) failsClosed(h *harness.Harness) bool {
	switch h.Settings.Form {
	case harness.ForAnyShell:
		return e.FailClosed || isObserving(e.line())
	case harness.PerShell, harness.Plugin:
		return true
	}
	return strings.HasSuffix(strings.TrimSpace(e.Command), exitSh) || strings.HasSuffix(e.Command, exitPwsh)
}

type settings struct {
	path string
	text string
	root hujson.Value
	// isUsers says that the file holds for all of the user's projects.
	isUsers bool
}

// readSettings reads a file as the harness would, and refuses one that it would skip.
func readSettings(h *harness.Harness, path string) (*settings, error) {
	s, err := parseSettings(h, path)
	if err != nil || h.Settings.Form == harness.Plugin || strings.TrimSpace(s.text) == "" {
		return s, err
	}
	if h.Settings.PlainJSON {
		err = plainJSON(h, s.text)
	}
	if mark := markOf(path); mark != "" && (mark != utf8Mark || !h.Settings.TakesByteOrderMark) {
		err = fmt.Errorf("%s may skip a file that starts with a byte order mark, so save it as plain UTF-8", h)
	}
	for _, m := range s.root.Value.(*hujson.Object).Members {
		key := m.Name.Value.(hujson.Literal).String()
		if h.Settings.OnlyKeys != nil && !slices.Contains(h.Settings.OnlyKeys, key) {
			err = fmt.Errorf("%s skips a file that has the key %.80q", h, key)
		}
		if key == "version" && h.Settings.Version != "" && !s.is("/version", h.Settings.Version) {
			err = fmt.Errorf(`%s skips a file whose "version" is not %s`, h, h.Settings.Version)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; repair the file, which was left as it is", path, err)
	}
	return s, nil
}

const utf8Mark = "\ufeff"

// markOf returns the byte order mark that a file starts with, if any.
func markOf(path string) string {
	text, _ := os.ReadFile(path) // it has been read, or is yet to be written
	for _, mark := range []string{utf8Mark, "\xff\xfe", "\xfe\xff"} {
		if strings.HasPrefix(string(text), mark) {
			return mark
		}
	}
	return ""
}

func parseSettings(h *harness.Harness, path string) (*settings, error) {
	if h.Settings.Form != harness.Plugin {
		return parseJSON(path)
	}
	text, err := readWhole(path)
	return &settings{path: path, text: text}, err
}

// parseJSON reads a file that may have comments. A missing or empty one has no settings.
func parseJSON(path string) (*settings, error) {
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
		text = "{\n}\n"
	}
	if s.root, err = jsonc.Parse(text); err != nil {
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
	if h.Settings.Form == harness.Plugin {
		return pluginEntries(h, s.text, event)
	}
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
