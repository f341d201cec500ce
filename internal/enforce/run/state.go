package run

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/umwelt-policy/umwelt/broker"
)

// DefaultState is [broker.DefaultState], but for a user such as nobody, who has
// no home to write to. That user's state is kept in the temporary folder.
func DefaultState() (string, error) {
	dir, err := broker.DefaultState()
	if os.Getenv("UMWELT_STATE")+os.Getenv("XDG_STATE_HOME") != "" || os.Getuid() < 0 || err == nil && os.MkdirAll(dir, 0o700) == nil {
		return dir, err
	}
	dir = filepath.Join(os.TempDir(), "umwelt-"+strconv.Itoa(os.Getuid()))
	_ = os.Mkdir(dir, 0o700) // it is judged as it stands
	if info, err := os.Lstat(dir); err != nil || info.Mode()&(os.ModeType|0o077) != os.ModeDir || !isOwn(info) {
		return "", fmt.Errorf("your home folder cannot be written to, and %s is not yours alone; name a folder with --state", dir)
	}
	return dir, nil
}
