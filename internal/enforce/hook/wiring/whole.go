package wiring

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// Plugins and companions are files that are wholly umwelt's. Each says so in its first line.
const signature = "Written by `umwelt hook install"

// readWhole returns the text of such a file, or "" if there is none. Its line ends
// are those that were written, whatever git has made of them.
func readWhole(path string) (string, error) {
	source, _, err := textfile.Read(path, path, jsonc.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	if first, _, _ := strings.Cut(source.Text, "\n"); source.Text != "" && !strings.Contains(first, signature) {
		return "", fmt.Errorf("%s was not written by umwelt, and was left as it is; give it another name", path)
	}
	return strings.ReplaceAll(source.Text, "\r\n", "\n"), nil
}

// pluginSettings is what differs between two copies of a plugin.
type pluginSettings struct {
	Command    []string `json:"command"`
	TimeoutSec float64  `json:"timeoutSec"`
	Prompts    bool     `json:"prompts"`
	IfMissing  string   `json:"ifMissing"`
}

const pluginSettingsLead = "const hook = "

func pluginText(h *harness.Harness, bare string, prompts bool) string {
	line, _ := json.Marshal(pluginSettings{wordsOf(bare), float64(timeoutFor(bare) / time.Second), prompts, ifMissing(h)}) // strings always encode
	return strings.Replace(*h.Settings.Script, `"SETTINGS"`, string(line), 1)
}

// pluginEntries returns a plugin's command, as the entry that a settings file would have.
func pluginEntries(h *harness.Harness, text, event string) []entry {
	_, rest, _ := strings.Cut(text, pluginSettingsLead)
	var found pluginSettings
	if json.NewDecoder(strings.NewReader(rest)).Decode(&found) != nil || len(found.Command) == 0 {
		return nil
	}
	if event == h.Protocol.PromptEvent && !found.Prompts {
		return nil
	}
	return []entry{{handler: handler{Command: harness.Quote(found.Command...), FailClosed: true}}}
}

// companionOf returns the path of the companion of a file that holds the hook, and
// what it must hold for a bare command: nothing, if that needs none.
func companionOf(h *harness.Harness, hookFile, bare string) (path, text string) {
	c := h.Settings.Companion
	if c.Path == "" {
		return "", ""
	}
	path = filepath.Join(filepath.Dir(hookFile), filepath.FromSlash(c.Path))
	if c.ToConfine && (sandboxingOf(bare) == hook.Never || isObserving(bare)) {
		return path, ""
	}
	return path, c.Text(programOf(bare))
}

func writeCompanion(h *harness.Harness, hookFile, bare string) (bool, error) {
	path, text := companionOf(h, hookFile, bare)
	if text == "" {
		return removeCompanion(h, hookFile)
	}
	old, err := readWhole(path)
	if err != nil {
		return false, err
	}
	return writeIfChanged(path, old, text)
}

func removeCompanion(h *harness.Harness, hookFile string) (bool, error) {
	path, _ := companionOf(h, hookFile, "")
	if path == "" {
		return false, nil
	}
	// A file of that name that is not ours stays.
	if old, _ := readWhole(path); old == "" {
		return false, nil
	}
	return true, removeWithFolders(path)
}
