//go:build linux

package gitview

import (
	"crypto/rand"
	"errors"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
)

// draftPrefix starts the name of a file that the view is writing, which no command may touch.
const draftPrefix = ".umwelt-draft-"

// IsDraft reports whether a file is one that the view is writing.
func IsDraft(name string) bool { return strings.HasPrefix(path.Base(name), draftPrefix) }

// IsSettings reports whether a rename is that by which git saves a repository's settings.
func IsSettings(from, to string) bool {
	return oneOf("config config.worktree", path.Base(to)) && from == to+".lock"
}

// NewSettings returns what such a rename is to save, with the logins back in if git was served a masked
// file. arePlain says that it differs from the present settings only in what can neither run a program
// nor name a host. Git rewrites the whole file to delete a branch, or to note which one it follows.
func NewSettings(to string, wasMasked bool) (content []byte, arePlain bool, err error) {
	before, oldErr := readExactly(to)
	after, newErr := readExactly(to + ".lock")
	if err := errors.Join(oldErr, newErr); err != nil {
		return nil, false, err
	}
	if wasMasked {
		after = []byte(gitconfig.Unmasked(string(after), string(before)))
	}
	return after, differHarmlessly(before, after), nil
}

// SaveSettings makes the rename in place of the caller, with the content that was judged.
func SaveSettings(to string, content []byte) error {
	// The caller may still have its own file open, so what was checked goes into a new one.
	dir, err := unix.Openat2(unix.AT_FDCWD, path.Dir(to), &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	var old unix.Stat_t
	if err := unix.Fstatat(dir, path.Base(to), &old, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	}
	draft := draftPrefix + rand.Text()
	fd, err := unix.Openat(dir, draft, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), draft)
	_, err = file.Write(content)
	if err = errors.Join(err, file.Chmod(os.FileMode(old.Mode).Perm()), file.Close()); err == nil {
		err = unix.Renameat(dir, draft, dir, path.Base(to))
	}
	if err != nil {
		return errors.Join(err, unix.Unlinkat(dir, draft, 0))
	}
	return unix.Unlinkat(dir, path.Base(to)+".lock", 0)
}

func differHarmlessly(before, after []byte) bool {
	old, oldErr := gitconfig.Parse(before)
	fresh, newErr := gitconfig.Parse(after)
	return oldErr == nil && newErr == nil && slices.Equal(slices.DeleteFunc(old, gitconfig.Entry.IsHarmless), slices.DeleteFunc(fresh, gitconfig.Entry.IsHarmless))
}
