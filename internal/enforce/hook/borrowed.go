package hook

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// hasOwnHook says that a harness which has run Claude Code's hook also runs one that
// was installed for itself. Two would count each call twice, and each want an approval.
// Where there is any doubt that the other is loaded, this one judges the call.
func hasOwnHook(e *harness.Event) bool {
	h := e.Harness
	project := worldpath.Native(cmp.Or(os.Getenv(h.Protocol.ProjectVariable), e.Workspace))
	return holdsHook(h, project, h.Settings.File) || holdsHook(h, h.Settings.UserFolder.Path(), h.Settings.UserFile)
}

func holdsHook(h *harness.Harness, folder, name string) bool {
	path := filepath.Join(folder, filepath.FromSlash(name))
	if !filepath.IsAbs(path) || ThroughLink(folder, path) {
		return false
	}
	text, err := os.ReadFile(path)
	var file struct {
		Version         json.RawMessage
		DisableAllHooks bool
		Hooks           map[string][]struct{ Command, Bash, Matcher string }
	}
	if err != nil || json.Unmarshal(text, &file) != nil || string(file.Version) != h.Settings.Version || file.DisableAllHooks {
		return false
	}
	for _, handler := range file.Hooks[h.Protocol.ToolEvent()] {
		if handler.Matcher == "" && strings.Contains(handler.Command+handler.Bash, "umwelt hook "+h.Name) {
			return true
		}
	}
	return false
}

// A borrowedError is a failure that must be told in the protocol of another harness than the hook's own.
type borrowedError struct {
	error
	sender *harness.Harness
}

func (b *borrowedError) Unwrap() error { return b.error }

func failureFor(e *harness.Event, err error) error {
	if e.Borrowed {
		return &borrowedError{err, e.Harness}
	}
	return err
}

// installation tells this hook from another that the harness runs for the same call.
func (s *session) installation() string {
	if s.opts.Observe {
		return "" // it must not take the place of one that enforces
	}
	return digest(strings.Join(os.Args, "\x00"))
}

// ThroughLink says whether a file beneath a folder is a link, or lies behind one.
func ThroughLink(dir, path string) bool {
	for ; len(path) > len(dir) && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && worldpath.IsLink(info.Mode()) {
			return true
		}
	}
	return false
}
