package harness

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"github.com/umwelt-policy/umwelt/internal/base/system"
)

// Folder is a folder that a new world projects.
type Folder struct {
	// Match, if set, is a pattern for the part of it that the agent needs.
	Root, At, Match string
	// Why is a sentence for the world file, about this folder and those that follow without one.
	Why string
}

// A harness keeps a folder for each project, whose path differs from machine to
// machine. A projection's root may be one of these names for it.
const (
	claudeMemory    = "~claude-code-memory"
	claudeSessions  = "~claude-code-sessions"
	claudeTemporary = "~claude-code-temporary"
	geminiTemporary = "~gemini"
)

// NamesFolder says whether a projection's root is the name of such a folder.
func NamesFolder(root string) bool {
	return root == claudeMemory || root == claudeSessions || root == claudeTemporary || root == geminiTemporary
}

// Project is what a harness's folders are found by.
type Project struct {
	// Root is the world's, and Home is the user's.
	Root, Home string
	// Repository returns the top of the main checkout that holds the root, or else the root.
	Repository func() string
}

// FolderNamed returns the path of a folder for which [NamesFolder] holds, if it can be told.
func FolderNamed(name string, p Project) (string, bool) {
	if p.Home == "" {
		return "", false
	}
	// It names some folders after the one in which it was started, and some after the
	// worktree that it has since entered. Only a hook is told of the first.
	started := p.Root
	if dir := os.Getenv(claudeProject); filepath.IsAbs(dir) && (isWithin(dir, p.Root) || isWithin(p.Root, dir)) {
		started = dir
	}
	projects := filepath.Join(claudeCode.HomeFolder(p.Home), "projects")
	switch name {
	case claudeMemory:
		return filepath.Join(claudeFolderIn(projects, p.Repository()), "memory"), true
	case claudeSessions:
		return firstFound(projects, p.Root, started), true
	case claudeTemporary:
		temporary, own := os.TempDir(), fmt.Sprint("claude-", os.Getuid())
		switch system.Name {
		case "darwin":
			temporary = "/tmp"
		case "windows":
			own = "claude"
		}
		return firstFound(filepath.Join(cmp.Or(os.Getenv("CLAUDE_CODE_TMPDIR"), temporary), own), started, p.Root, p.Repository()), true
	}
	return geminiFolder(p)
}

// firstFound returns the folder in another for the first project that has one, or else for the first.
func firstFound(parent string, projects ...string) string {
	// Most often they are all the same, and the disk need not be asked.
	projects = slices.Compact(projects)
	if len(projects) > 1 {
		for _, project := range projects {
			if _, err := os.Lstat(claudeFolderIn(parent, project)); err == nil {
				return claudeFolderIn(parent, project)
			}
		}
	}
	return claudeFolderIn(parent, projects[0])
}

func isWithin(path, folder string) bool {
	return strings.HasPrefix(path+string(filepath.Separator), folder+string(filepath.Separator))
}

// claudeFolderIn returns the folder in another that Claude Code names after a project's path.
func claudeFolderIn(parent, project string) string {
	const maxName = 200
	var name []byte
	var hash int32
	for _, unit := range utf16.Encode([]rune(project)) {
		hash = hash*31 + int32(unit)
		if isLetter := 'a' <= unit|' ' && unit|' ' <= 'z'; !isLetter && (unit < '0' || unit > '9') {
			unit = '-'
		}
		name = append(name, byte(unit))
	}
	if len(name) > maxName {
		name = strconv.AppendInt(append(name[:maxName], '-'), max(int64(hash), -int64(hash)), 36)
	}
	return filepath.Join(parent, string(name))
}

// geminiFolder looks the project up in Gemini's own list of those that it has been started in.
func geminiFolder(p Project) (string, bool) {
	home := gemini.HomeFolder(p.Home)
	var registry struct{ Projects map[string]string }
	text, err := os.ReadFile(filepath.Join(home, "projects.json"))
	if err != nil || json.Unmarshal(text, &registry) != nil {
		return "", false
	}
	// On Windows it writes the paths in lower case.
	name := cmp.Or(registry.Projects[p.Root], registry.Projects[strings.ToLower(p.Root)])
	return filepath.Join(home, "tmp", name), filepath.IsLocal(name) && name != "."
}

// HomeFolder returns the folder of the user's own settings, such as ~/.claude.
func (h *Harness) HomeFolder(home string) string {
	user := h.Settings.UserFolder
	folder := filepath.Join(home, filepath.FromSlash(user.Default))
	if moved := os.Getenv(user.Variable); filepath.IsAbs(moved) {
		folder = moved
	}
	// Such a variable stands for the home folder itself.
	if user.Default == "" {
		return filepath.Join(folder, filepath.Dir(filepath.FromSlash(h.Settings.UserFile)))
	}
	return folder
}

// HomeGuarded returns the files and folders of its [Harness.HomeFolder] that hold what
// its Guarded patterns speak of, and the name that the folder has in those patterns.
func (h *Harness) HomeGuarded() (paths []string, folder string) {
	folder = cmp.Or(h.Settings.UserFolder.Default, path.Dir(h.Settings.UserFile))
	for _, pattern := range h.Guarded {
		if rest, inside := strings.CutPrefix(pattern, "**/"+folder+"/"); inside {
			fixed, _, wild := strings.Cut(rest, "*")
			if wild {
				fixed = path.Dir(fixed + "x")
			}
			paths = append(paths, fixed)
		}
	}
	return paths, folder
}
