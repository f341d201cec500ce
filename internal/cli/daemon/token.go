package daemon

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
)

const maxTokenFile = 4 << 10

// token says where a role's token is. It is never a flag's value, which any user can list.
type token struct {
	whose, file string
	// given is a local broker's token, which is kept nowhere.
	given string
}

func (t token) read(state string) (string, error) {
	value, set, err := takeVariable("UMWELT_" + strings.ToUpper(t.whose) + "_TOKEN")
	if t.given != "" {
		return t.given, nil
	}
	path := t.file
	if path == "" && set {
		return strings.TrimSpace(value), err
	}
	if path == "" {
		path = filepath.Join(state, t.whose+".token")
		if err := makeToken(path); err != nil {
			return "", fmt.Errorf("cannot make the %s's token: %w", t.whose, err)
		}
	}
	source, _, err := textfile.Read(path, path, maxTokenFile)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok && t.file != "" {
		// Its name may be the token itself, given by mistake.
		return "", fmt.Errorf("cannot read the file that --%s-token-file names: %w", t.whose, pathErr.Err)
	} else if err != nil {
		return "", err
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&0o006 != 0 && runtime.GOOS != "windows" {
		return "", fmt.Errorf("any user can open %s: replace the token, and run `chmod 600` on the file", path)
	}
	return strings.TrimSpace(source.Text), nil
}

func makeToken(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return atomicfile.Create(path, []byte(rand.Text()+rand.Text()+"\n"), 0o600)
}
