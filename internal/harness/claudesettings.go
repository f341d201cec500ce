package harness

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
)

// Three of Claude Code's deny rules, which every project needs, mark the parts of the block
// that `hook install` makes from the policy. It comes first in the list, since an
// exception holds for every rule before it, and must not for the user's.
const (
	// After StartOfBlock come the rules that depend on the world and the policy alone.
	StartOfBlock = "Read(~/.claude.json)"
	// After StartOfDisk come those for what else is hidden on this disk.
	StartOfDisk = "Read(~/.claude/.credentials.json)"
	// EndOfBlock keeps the rules above it, which speak of files, from matching folders.
	EndOfBlock = "Read(!*/)"
)

// FindBlock returns where the three marks stand in a list of deny rules, if they do.
func FindBlock(rules []string) (start, disk, end int, found bool) {
	start, disk, end = slices.Index(rules, StartOfBlock), slices.Index(rules, StartOfDisk), slices.Index(rules, EndOfBlock)
	return start, disk, end, 0 <= start && start < disk && disk < end
}

// HasOwnSandbox says whether a harness that is started in a folder is set to run commands in
// a sandbox of its own. In that, umwelt's cannot start, and exceptions to deny rules do not hold.
func (h *Harness) HasOwnSandbox(dir string) bool {
	if h != &claudeCode {
		return false
	}
	home, _ := os.UserHomeDir() // without one, the user has no settings
	// The first that speaks of it wins.
	for _, path := range []string{
		"/etc/claude-code/managed-settings.json",
		filepath.Join(dir, h.Settings.LocalFiles[0]), filepath.Join(dir, h.Settings.File), filepath.Join(h.HomeFolder(home), h.Settings.UserFile),
	} {
		var settings struct{ Sandbox struct{ Enabled *bool } }
		text, _ := os.ReadFile(path) // the harness cannot read it either
		if bytes.Contains(text, []byte(`"sandbox"`)) && json.Unmarshal(text, &settings) == nil && settings.Sandbox.Enabled != nil {
			return *settings.Sandbox.Enabled
		}
	}
	return false
}

// InOwnSandbox says whether the event's command would run in [Harness.HasOwnSandbox].
func (e *Event) InOwnSandbox() bool {
	dir := os.Getenv(claudeProject)
	return dir != "" && string(e.Args["dangerouslyDisableSandbox"]) != "true" && e.Harness.HasOwnSandbox(dir)
}
