//go:build linux

package gitview

import (
	"crypto/rand"
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
)

// draftPrefix starts the name of a file that the view is writing, which no command may touch.
const draftPrefix = ".umwelt-draft-"

// IsSettings reports whether a rename is that by which git saves a repository's settings.
func IsSettings(from, to string) bool { return path.Base(to) == "config" && from == to+".lock" }

// Vouch makes such a rename in place of the caller, and returns true, if the new
// settings differ from the old only in what can neither run a program nor name a
// host. Call it where the table asks, since git rewrites the whole file to delete
// a branch, or to note which one it follows.
func (v *View) Vouch(to string) (bool, error) {
	before, oldErr := readExactly(to)
	after, newErr := readExactly(to + ".lock")
	if vouched := oldErr == nil && newErr == nil && differHarmlessly(before, after); !vouched {
		return false, nil
	}
	// The caller may still have its own file open, so what was checked goes into a new one.
	dir, err := unix.Openat2(unix.AT_FDCWD, path.Dir(to), &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return false, err
	}
	defer unix.Close(dir)
	var old unix.Stat_t
	if err := unix.Fstatat(dir, "config", &old, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return false, err
	}
	draft := draftPrefix + rand.Text()
	fd, err := unix.Openat(dir, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return false, err
	}
	file := os.NewFile(uintptr(fd), draft)
	_, err = file.Write(after)
	if err = errors.Join(err, file.Chmod(os.FileMode(old.Mode).Perm()), file.Close()); err == nil {
		err = unix.Renameat(dir, draft, dir, "config")
	}
	if err != nil {
		return false, errors.Join(err, unix.Unlinkat(dir, draft, 0))
	}
	return true, unix.Unlinkat(dir, "config.lock", 0)
}

func differHarmlessly(before, after []byte) bool {
	old, oldErr := gitconfig.Parse(before)
	fresh, newErr := gitconfig.Parse(after)
	return oldErr == nil && newErr == nil && slices.Equal(slices.DeleteFunc(old, gitconfig.Entry.IsHarmless), slices.DeleteFunc(fresh, gitconfig.Entry.IsHarmless))
}
