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
	path := filepath.Join(project, filepath.FromSlash(h.Settings.File))
	if !filepath.IsAbs(path) || ThroughLink(project, path) {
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

// ThroughLink says whether a file beneath a folder is a link, or lies behind one.
func ThroughLink(dir, path string) bool {
	for ; len(path) > len(dir) && path != filepath.Dir(path); path = filepath.Dir(path) {
		if info, err := os.Lstat(path); err == nil && worldpath.IsLink(info.Mode()) {
			return true
		}
	}
	return false
}
