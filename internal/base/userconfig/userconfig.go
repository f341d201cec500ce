// Package userconfig finds what a person and an organisation have set for all the
// repositories on this machine.
package userconfig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// CeilingName is the name of a ceiling in each of the folders.
const CeilingName = "ceiling.umw"

// NotifyName is the name of the settings that say who is told when a call parks.
const NotifyName = "notify.yml"

// InHome returns a person's usual folder.
func InHome(home string) string { return filepath.Join(home, ".config", "umwelt") }

// Personal returns the person's folders, the usual one first. XDG_CONFIG_HOME adds
// one and replaces none, since a repository's settings can set a hook's variables.
func Personal() []string {
	var folders []string
	if home, err := os.UserHomeDir(); err == nil {
		folders = append(folders, InHome(home))
	}
	if base := os.Getenv("XDG_CONFIG_HOME"); filepath.IsAbs(base) {
		folders = append(folders, filepath.Join(base, "umwelt"))
	}
	return slices.Compact(folders)
}

// Organisation returns the organisation's folder.
func Organisation() string {
	if runtime.GOOS == "windows" {
		return `C:\ProgramData\umwelt`
	}
	return "/etc/umwelt"
}

// Folders returns the organisation's folder, and then the person's.
func Folders() []string { return append([]string{Organisation()}, Personal()...) }

// State returns the folder of the broker's state, for those who name none.
func State() (string, error) {
	if dir := os.Getenv("UMWELT_STATE"); dir != "" {
		return dir, nil
	}
	if dir := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "umwelt"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("there is no place for the state (%w): pass --state DIR or set UMWELT_STATE", err)
	}
	return filepath.Join(home, ".local", "state", "umwelt"), nil
}

// Ceilings returns the paths of the ceilings that are there.
func Ceilings() []string { return Find(Folders(), CeilingName) }

// Find returns the files with a name in some folders. One that cannot be ruled out,
// as in a folder that may not be searched, counts as there.
func Find(folders []string, name string) []string {
	var found []string
	for _, folder := range folders {
		path := filepath.Join(folder, name)
		_, err := os.Lstat(path)
		isMissing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
		isSomebodyElses := errors.Is(err, fs.ErrPermission) && inAnothersHome(path)
		if !isMissing && !isSomebodyElses {
			found = append(found, path)
		}
	}
	return found
}

// inAnothersHome says that HOME names another user's folder, as after `su` without
// a login, and that a path lies there. Its owner may enter it, and this user may not.
func inAnothersHome(path string) bool {
	home, _ := os.UserHomeDir()
	info, err := os.Stat(home)
	if err != nil || !strings.HasPrefix(path, filepath.Clean(home)+string(filepath.Separator)) {
		return false
	}
	_, err = os.Lstat(filepath.Join(home, ".config"))
	return info.Mode()&0o100 != 0 && errors.Is(err, fs.ErrPermission)
}
