//go:build linux && (amd64 || arm64)

package sandbox

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// placesFolder, in the state folder, holds the places.
	placesFolder = "places"
	// A single run's place is left only if the run was killed. The wait spares one
	// that has not taken its lock yet.
	singleKeptFor = time.Minute
	// sharedKeptFor is how long an idle conversation keeps its temporary files.
	sharedKeptFor = 24 * time.Hour
	singlePrefix  = "run-"
	// hostTempPrefix starts the name of a private folder in the host's /tmp.
	hostTempPrefix = "/tmp/umwelt-private-"
)

// A place is the folder with the private files of one run, or of one conversation.
// Each run in it holds a shared lock, which keeps the sweep away.
type place struct {
	dir    string
	shared bool
	lock   *os.File
}

// digest returns a short name that stands for some texts.
func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:10])
}

// openPlace makes a place for one run. With a conversation it opens the one for
// that, and for the project and the principal that the other parts name.
func openPlace(state, conversation string, parts ...string) (*place, error) {
	name := singlePrefix + rand.Text()[:12]
	if conversation != "" {
		name = digest(conversation) + "-" + digest(parts...)
	}
	all := path.Join(state, placesFolder)
	p := &place{dir: path.Join(all, name), shared: conversation != ""}
	for range 3 {
		if _, err := os.Lstat(p.dir); err != nil {
			sweep(all)
		}
		err := os.MkdirAll(p.dir, 0o700)
		if err == nil {
			p.lock, err = os.Open(p.dir)
		}
		if err != nil {
			return nil, fmt.Errorf("%w; name a state folder that you can write to with --state", err)
		}
		// A sweep may have removed it before the lock was had.
		if unix.Flock(p.fd(), unix.LOCK_SH) == nil && p.touch() == nil {
			return p, nil
		}
		_ = p.lock.Close()
	}
	return nil, fmt.Errorf("cannot lock %s; name a state folder on a local disk with --state", p.dir)
}

func (p *place) fd() int { return int(p.lock.Fd()) }

// touch says that the place is in use now.
func (p *place) touch() error { return unix.Utimes(p.dir, nil) }

// idleFor returns how long ago the place was last in use. One that has been ended is idle for ever.
func (p *place) idleFor() time.Duration {
	info, err := os.Stat(p.dir)
	if err != nil {
		return 1<<63 - 1
	}
	return time.Since(info.ModTime())
}

// hostTemp returns a private folder in the host's /tmp, for a world that governs that.
func (p *place) hostTemp() (string, error) {
	record := path.Join(p.dir, "host-tmp")
	_ = os.Symlink(hostTempPrefix+strings.ToLower(rand.Text()[:10]), record) // the first run's choice stands
	dir, err := os.Readlink(record)
	if err != nil {
		return "", err
	}
	_ = os.Mkdir(dir, 0o700)
	// Anybody may take a name in /tmp once it has been cleaned away.
	var info unix.Stat_t
	if unix.Lstat(dir, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFDIR || int(info.Uid) != os.Geteuid() {
		return "", fmt.Errorf("cannot make the temporary folder %s; remove what is there", dir)
	}
	return dir, nil
}

// close gives the place up. A single run's is removed.
func (p *place) close() {
	if p.shared {
		_ = p.touch() // it may have been ended
	} else {
		_ = removePlace(p.dir) // a later run sweeps it
	}
	_ = p.lock.Close()
}

func removePlace(dir string) error {
	if temp, err := os.Readlink(path.Join(dir, "host-tmp")); err == nil && strings.HasPrefix(temp, hostTempPrefix) {
		_ = removeTree(temp) // the host cleans its /tmp too
	}
	return removeTree(dir)
}

// removeTree also removes what lies in folders that a command has made read-only.
func removeTree(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	if root, err := os.OpenRoot(dir); err == nil {
		defer root.Close()
		_ = fs.WalkDir(root.FS(), ".", func(name string, e fs.DirEntry, _ error) error {
			if e != nil && e.IsDir() {
				_ = root.Chmod(name, 0o700)
			}
			return nil
		})
	}
	return os.RemoveAll(dir)
}

// sweep removes the places that nobody will use again. What it cannot remove, the next run tries again.
func sweep(all string) {
	entries, _ := os.ReadDir(all)
	for _, e := range entries {
		keptFor := sharedKeptFor
		if strings.HasPrefix(e.Name(), singlePrefix) {
			keptFor = singleKeptFor
		}
		if info, err := e.Info(); err != nil || !e.IsDir() || time.Since(info.ModTime()) < keptFor {
			continue
		}
		if f, err := os.Open(path.Join(all, e.Name())); err == nil {
			if unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
				_ = removePlace(f.Name())
			}
			_ = f.Close()
		}
	}
}

// End stops all that a conversation's commands have left running, and removes their temporary files.
func End(state, conversation string) error {
	all := filepath.Join(state, placesFolder)
	entries, _ := os.ReadDir(all) // without the folder, no command has run
	var failures []error
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), digest(conversation)+"-") {
			endHolders(path.Join(all, e.Name()))
			failures = append(failures, removePlace(path.Join(all, e.Name())))
		}
	}
	return errors.Join(failures...)
}
