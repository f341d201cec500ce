// Package undo keeps what a call deletes or overwrites, if git could not bring it
// back, and restores it. The gate makes a [Keeper] for each call. For a person there
// are [List] and [Restore].
//
// Each call that loses something has a folder under "undo" in the state folder. It
// holds the files' contents under numbers, and a journal that only grows.
package undo

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The limits of one call. Beyond them, a file cannot be kept.
const (
	maxKept  = 2 << 30
	maxFiles = 200_000
	// maxCopied and maxCopies bound the time that a call waits.
	maxCopied = 512 << 20
	maxCopies = 20_000
)

// A call that is kept ahead may never run, and a hard link would then stay on a file
// that is still in use. So it is linked only beyond these, where copying gets slow.
const (
	smallFile = 4 << 20
	fewFiles  = 1000
)

// Loss is the way in which a file's content is about to be lost.
type Loss uint8

const (
	// Overwritten is for a write into the file, or a change of its length.
	Overwritten Loss = iota
	// Unlinked is for a delete, or a rename onto the file. Its content stays as it is.
	Unlinked
	// Deleted is Unlinked ahead of a call that may not run, or not get that far.
	Deleted
)

// Call says whose losses a [Keeper] keeps.
type Call struct {
	// Root is the project's real path.
	Root string `json:"root"`
	// What is the command or the tool, for a person to know the call by.
	What string `json:"what"`
	Task string `json:"task,omitempty"`
	// ByUndo marks what [Restore] itself has replaced.
	ByUndo bool `json:"by_undo,omitempty"`
}

// Keeper keeps the losses of one call. It is safe for concurrent use, and touches
// the state folder only once there is something to keep.
type Keeper struct {
	// Predict, if set, returns what the call will make of a file's content, or nil.
	Predict func(before []byte) []byte

	state string
	call  Call

	mu       sync.Mutex
	disk     disk
	checkout *checkout
	// seen holds the paths that need no keeping any more, and their folders.
	seen map[string]bool
	// moved says where files came from, by the paths to which the call moved them.
	moved map[string]origin
	cost  cost
	// stateInfo is that of the state folder, once it has been needed.
	stateInfo fs.FileInfo

	folder  string
	journal *os.File
	kept    []*record
	// noted holds the folders whose modes are in the journal.
	noted map[string]bool
}

type origin struct {
	path string
	info fs.FileInfo
}

// cost is what has been kept, in bytes and files.
type cost struct{ kept, files, copied, copies int64 }

// add counts one more file, and says if that is too much.
func (c *cost) add(size int64, linked bool) error {
	next := *c
	next.kept, next.files = c.kept+size, c.files+1
	if !linked {
		next.copied, next.copies = c.copied+size, c.copies+1
	}
	switch {
	case next.kept > maxKept:
		return fmt.Errorf("one call can keep at most %d GB", maxKept>>30)
	case next.copied > maxCopied:
		return fmt.Errorf("one call can copy at most %d MB", maxCopied>>20)
	case next.files > maxFiles || next.copies > maxCopies:
		return errors.New("the call has lost too many files")
	}
	*c = next
	return nil
}

// NewKeeper returns the keeper of a call.
func NewKeeper(state string, call Call) *Keeper {
	return &Keeper{state: state, call: call, seen: map[string]bool{}, noted: map[string]bool{}}
}

// Keep keeps what is at a real path, unless git has it or the call has lost it before.
func (k *Keeper) Keep(path string, how Loss) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	home := k.originOf(path)
	file, lost, err := k.find(path, home, how)
	if err == nil && lost {
		err = k.keep(path, home, file, how)
	}
	if err == nil {
		k.seen[home], k.seen[filepath.Dir(home)] = true, true
	}
	return err
}

// Weigh says whether [Keeper.Keep] would pass a limit, and counts the file as if it were kept.
func (k *Keeper) Weigh(path string, how Loss) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	file, lost, err := k.find(path, path, how)
	if err != nil || !lost || !file.Mode().IsRegular() {
		return err
	}
	if k.stateInfo == nil {
		if k.stateInfo, err = os.Stat(k.state); err != nil {
			return err
		}
	}
	return k.cost.add(file.Size(), how != Overwritten && hasOneName(file) && onOneDisk(file, k.stateInfo))
}

// find returns what is at a path, and whether anything would be lost with it. Home
// is the path that it had when the call began.
func (k *Keeper) find(path, home string, how Loss) (file found, lost bool, err error) {
	// For a folder, this means that its files have been seen to.
	if k.seen[home] {
		return file, false, nil
	}
	file, err = k.disk.find(path)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNoFolder):
		// The gate judges a file under the path that it really has, too.
		return file, false, nil
	case err != nil:
		return file, false, err
	case file.IsDir():
		return file, how != Overwritten, nil
	case !file.Mode().IsRegular() && !isLink(file.Mode()):
		return file, false, nil // a pipe or a socket holds nothing
	}
	if k.checkout == nil {
		k.checkout = findCheckout(k.call.Root)
	}
	return file, !k.checkout.canRestore(home, file), nil
}

func (k *Keeper) keep(path, home string, file found, how Loss) (err error) {
	if err := k.begin(); err != nil {
		return err
	}
	r := &record{Path: []byte(home), Was: stampOf(file), At: time.Now(), Overwritten: how == Overwritten}
	switch {
	case isLink(file.Mode()):
		var target string
		target, err = file.folder.Readlink(file.Name())
		r.Target = []byte(target)
	case !file.IsDir():
		err = k.keepContent(r, path, file, how)
	}
	if err != nil {
		return err
	}
	k.kept = append(k.kept, r)
	return k.write(append(k.foldersAbove(path, home), line{File: r})...)
}

func (k *Keeper) keepContent(r *record, path string, file found, how Loss) error {
	r.Content = strconv.Itoa(len(k.kept))
	content := filepath.Join(k.folder, r.Content)
	isWorthLinking := how == Unlinked || (how == Deleted && (file.Size() > smallFile || k.cost.copies >= fewFiles))
	// Through another name, the content could still be changed.
	if isWorthLinking && hasOneName(file) && os.Link(path, content) == nil {
		linked, err := os.Lstat(content)
		if err == nil && !os.SameFile(linked, file.FileInfo) {
			err = errReplaced
		}
		if err == nil {
			err = k.cost.add(file.Size(), true)
		}
		if err != nil {
			return errors.Join(err, os.Remove(content))
		}
		r.Linked = true
		return nil
	}
	if err := k.cost.add(file.Size(), false); err != nil {
		return err
	}
	if err := copyTo(content, file); err != nil {
		_ = os.Remove(content) // it may never have been made
		return err
	}
	r.Result = k.predict(content, file.Size())
	return nil
}

// copyTo shares the file's blocks on a Linux file system that can, such as Btrfs or XFS.
func copyTo(path string, file found) error {
	from, err := file.open()
	if err != nil {
		return err
	}
	defer closeRead(from)
	to, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, io.LimitReader(from, file.Size()))
	return errors.Join(err, to.Close())
}

// predict returns the digest of what the call will leave in a file, or "".
func (k *Keeper) predict(content string, size int64) string {
	if k.Predict == nil || size > smallFile {
		return ""
	}
	before, err := os.ReadFile(content)
	after := k.Predict(before)
	if err != nil || after == nil {
		return ""
	}
	sum := sha256.Sum256(after)
	return hex.EncodeToString(sum[:])
}

// foldersAbove returns the modes of a file's folders, which the call may go on to remove.
func (k *Keeper) foldersAbove(path, home string) (lines []line) {
	for {
		path, home = filepath.Dir(path), filepath.Dir(home)
		if k.noted[home] || home == k.call.Root || home == filepath.Dir(home) {
			return lines
		}
		k.noted[home] = true
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			lines = append(lines, line{Folder: &record{Path: []byte(home), Was: stampOf(info)}})
		}
	}
}

// begin makes the call's folder and its journal.
func (k *Keeper) begin() (err error) {
	if k.journal != nil {
		return nil
	}
	now := time.Now()
	// The names sort by time.
	k.folder = filepath.Join(storeOf(k.state), fmt.Sprintf("%016x-%s", now.UnixNano(), strings.ToLower(rand.Text()[:idLength])))
	if err := os.MkdirAll(k.folder, 0o700); err != nil {
		return err
	}
	if k.journal, err = openJournal(k.folder, os.O_CREATE); err != nil {
		return err
	}
	return k.write(line{Start: &start{Version: version, Call: k.call, At: now}})
}

func (k *Keeper) write(lines ...line) error { return writeLines(k.journal, lines) }

func writeLines(journal *os.File, lines []line) error {
	var text []byte
	for _, l := range lines {
		data, err := json.Marshal(l)
		if err != nil {
			return err
		}
		text = append(append(text, data...), '\n')
	}
	_, err := journal.Write(text)
	return err
}

// Moving says that the call is about to move what it did not make. If it then
// deletes that, it is restored to where it came from.
func (k *Keeper) Moving(from, to string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	info, err := os.Lstat(from)
	if err != nil {
		return
	}
	if k.moved == nil {
		k.moved = map[string]origin{}
	}
	home := k.originOf(from)
	k.moved[to], k.seen[filepath.Dir(home)] = origin{home, info}, true
	if !info.IsDir() {
		return
	}
	for path, inner := range k.moved {
		if rest, ok := strings.CutPrefix(path, from+string(filepath.Separator)); ok && path != to {
			k.moved[filepath.Join(to, rest)] = inner
		}
	}
}

func (k *Keeper) originOf(path string) string {
	for above := path; len(k.moved) > 0 && above != filepath.Dir(above); above = filepath.Dir(above) {
		from, wasMoved := k.moved[above]
		if !wasMoved {
			continue
		}
		// The move may have failed.
		if info, err := os.Lstat(above); err == nil && os.SameFile(info, from.info) {
			return from.path + path[len(above):]
		}
	}
	return path
}

// Leave ends the keeping for a call that is yet to run.
func (k *Keeper) Leave() error { return k.close(func() error { return nil }) }

// Discard drops all that was kept, for a call that will not run.
func (k *Keeper) Discard() error {
	return k.close(func() error {
		k.cost = cost{}
		return errors.Join(k.journal.Close(), os.RemoveAll(k.folder))
	})
}

// Finish ends the keeping for a call that has run. It notes how the call left each
// file, so that later work can be told from it.
func (k *Keeper) Finish() error {
	return k.close(func() error {
		var lines []line
		for _, r := range k.kept {
			info, err := os.Lstat(string(r.Path))
			if err != nil {
				continue
			}
			lines = append(lines, line{Left: &record{Path: r.Path, Was: stampOf(info)}})
			r.unlinkIfInUse(k.folder, info)
		}
		return k.write(append(lines, line{Finished: true})...)
	})
}

func (k *Keeper) close(last func() error) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.disk.close()
	if k.journal == nil {
		return nil
	}
	err := last()
	if closing := k.journal.Close(); !errors.Is(closing, fs.ErrClosed) {
		err = errors.Join(err, closing)
	}
	sweepIfDue(k.state, k.cost.kept)
	// What a straggling process loses after this starts a journal of its own.
	k.journal, k.kept, k.cost = nil, nil, cost{}
	clear(k.noted)
	return err
}
