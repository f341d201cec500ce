package trust

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/version"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/starter"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const defaultsFolder = "defaults"

// Defaults returns the project that `umwelt init` would write for the repository
// around a folder, less what the repository's own settings would grant. Its files
// are kept in the state folder, so the repository stays as it is.
func Defaults(state, folder string) (project.Options, error) {
	folder, err := filepath.EvalSymlinks(folder)
	if err != nil {
		return project.Options{}, err
	}
	root := worldpath.Top(folder)
	if holdsHome(root) {
		// Some people keep their dotfiles in a repository there.
		root = folder
	}
	key := sha256.Sum256([]byte(root))
	place := filepath.Join(state, defaultsFolder, fmt.Sprintf("%x", key[:16]))
	if holdsHome(root) {
		// All that lies in a root is editable. A home folder is no project, so it stays outside one.
		root = filepath.Join(place, "empty")
		if err := os.MkdirAll(root, 0o700); err != nil {
			return project.Options{}, err
		}
	}
	opts := project.Options{World: filepath.Join(place, project.WorldName), Policies: []string{filepath.Join(place, project.PolicyName)}, Generated: true}
	stampFile, stamp := filepath.Join(place, "stamp"), stampOf(root)
	if kept, err := os.ReadFile(stampFile); err == nil && string(kept) == stamp {
		return opts, nil
	}
	world, policy, err := starter.ForStranger(root)
	if err == nil {
		err = errors.Join(write(opts.World, []byte(world)), write(opts.Policies[0], []byte(policy)))
	}
	if err == nil {
		err = write(stampFile, []byte(stamp))
	}
	return opts, err
}

// AreDefaults reports whether a world file is one that [Defaults] wrote.
func AreDefaults(state, world string) bool {
	return filepath.Dir(filepath.Dir(world)) == filepath.Join(state, defaultsFolder)
}

func holdsHome(folder string) bool {
	home, err := os.UserHomeDir()
	if realPath, errReal := filepath.EvalSymlinks(home); errReal == nil {
		home = realPath
	}
	return err == nil && worldpath.Within(home, folder)
}

// stampOf changes when a new survey of the repository is likely to come out otherwise.
func stampOf(root string) string {
	var stamp strings.Builder
	stamp.WriteString(version.String())
	for _, name := range starter.Sources() {
		if info, err := os.Stat(filepath.Join(root, name)); err == nil {
			fmt.Fprintln(&stamp, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}
