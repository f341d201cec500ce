package wiring

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

// Uninstall takes the hook out of a settings file, and says whether it was there.
// Lists, objects, files and folders go too if they were made only to hold it.
func Uninstall(path string, h *harness.Harness) (bool, error) {
	s, err := parseSettings(h, path)
	if err != nil {
		return false, err
	}
	found, err := removeCompanion(h, path)
	if err != nil {
		return false, err
	}
	if h.Settings.Form == harness.Plugin {
		if s.text == "" {
			return found, nil
		}
		return true, removeWithFolders(path)
	}
	hadRules, hadHook := s.removeOwnRules(h), s.removeEntries(h)
	if !hadRules && !hadHook {
		return found, nil
	}
	// A link is the user's, whatever it leads to.
	if info, err := os.Lstat(path); err == nil && info.Mode().IsRegular() && s.isLeftEmpty() {
		return true, removeWithFolders(path)
	}
	return writeIfChanged(path, s.text, string(s.root.Pack()))
}

func (s *settings) removeEntries(h *harness.Harness) (found bool) {
	for _, event := range slices.Concat(h.Protocol.CallEvents, h.Protocol.HoldEvents(), []string{h.Protocol.PromptEvent, h.Protocol.EndEvent}) {
		have := s.entries(h, event)
		if len(have) == 0 {
			continue
		}
		found = true
		hooks := s.root.Find("/hooks")
		list := hooks.Find("/" + event)
		for _, old := range slices.Backward(have) {
			remove(list.Value.(*hujson.Array), old)
		}
		if wasAdded(list) {
			removeMember(hooks, event)
		}
	}
	if !found || !wasAdded(s.root.Find("/hooks")) {
		return found
	}
	removeMember(&s.root, "hooks")
	// A version says nothing of a file that has no hooks, so it came with them.
	if h.Settings.Version != "" && s.root.Find("/version") != nil {
		removeMember(&s.root, "version")
	}
	return true
}

// isLeftEmpty says that the file holds what [Install] starts a new one with, and no comment.
func (s *settings) isLeftEmpty() bool {
	return wasAdded(&s.root) && len(s.root.BeforeExtra) == 0 && len(s.root.AfterExtra) <= len("\r\n")
}

// removeWithFolders removes a file, and the harness's folders that it leaves empty.
func removeWithFolders(path string) error {
	if err := os.Remove(path); err != nil {
		return err
	}
	// Those folders end with one whose name starts with a dot, at most two above the file.
	var folders []string
	for dir := filepath.Dir(path); len(folders) < 2; dir = filepath.Dir(dir) {
		folders = append(folders, dir)
		if filepath.Base(dir)[0] != '.' {
			continue
		}
		for _, folder := range folders {
			if info, err := os.Lstat(folder); err != nil || !info.IsDir() || os.Remove(folder) != nil {
				break // it holds something else
			}
		}
		break
	}
	return nil //nolint:nilerr // a folder that stays is no failure
}
