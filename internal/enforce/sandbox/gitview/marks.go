//go:build linux

package gitview

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// isIndexName fits the index, and those that git makes beside it for a moment,
// such as index.stash.12 and next-index-12.lock.
func isIndexName(name string) bool {
	return strings.HasPrefix(name, "index") || strings.HasPrefix(name, "next-index")
}

// isIndexPart reports whether a file may be a checkout's own index, or the shared half of it.
func isIndexPart(name string) bool {
	return path.Base(name) == "index" || strings.HasPrefix(path.Base(name), "sharedindex.")
}

// repositoryOf returns the git folder that a worktree's shares, and any other as it is.
func repositoryOf(gitDir string) string {
	if parent := path.Dir(gitDir); path.Base(parent) == "worktrees" {
		return path.Dir(parent)
	}
	return gitDir
}

// A checkout is a working tree with its own git folder.
type checkout struct{ top, gitDir string }

func (c checkout) hashSize() hashSize {
	text, _ := readExactly(repositoryOf(c.gitDir) + "/config")
	// With settings that cannot be read, git stops before it opens the index.
	settings, _ := gitconfig.Parse(text)
	if gitconfig.Last(settings, "extensions.objectformat") == "sha256" {
		return sha256.Size
	}
	return sha1.Size
}

func (c checkout) parse(content []byte) (*index, error) {
	return parseIndex(content, c.hashSize(), func(name string) ([]byte, error) { return readExactly(c.gitDir + "/" + name) })
}

// checkoutOfIndex returns the checkout that an index describes.
func (v *View) checkoutOfIndex(name string) (checkout, bool) {
	gitDir := v.checkoutFor(name)
	if gitDir == "" {
		gitDir = path.Dir(name)
	}
	top, ok := worldpath.CheckoutOf(gitDir)
	return checkout{top, gitDir}, ok
}

// A stamp tells one version of a file from the next.
type stamp struct {
	inode             uint64
	size              int64
	modified, changed unix.Timespec
}

func stampOf(file *os.File) (stamp, error) {
	var info unix.Stat_t
	err := unix.Fstat(int(file.Fd()), &info)
	return stampFrom(&info), err
}

func stampFrom(info *unix.Stat_t) stamp {
	if info.Mode&unix.S_IFMT != unix.S_IFREG {
		info.Size = 0
	}
	return stamp{info.Ino, info.Size, info.Mtim, info.Ctim}
}

// A scan is what one version of an index says of hidden files.
type scan struct {
	stamp stamp
	// rules is the stamp of those that it was judged by.
	rules   string
	entries []entry
	// hidden holds places among the entries.
	hidden []int
	// standIn is the index with its marks, or nil if it needs none. It is closed when the scan is collected.
	standIn *os.File
}

// openIndex returns the stand-in for an open index, or nil if it needs none.
func (v *View) openIndex(name string, actual *os.File) (*os.File, error) {
	scanned, err := v.scan(name, actual)
	if err != nil || scanned.standIn == nil {
		return nil, err
	}
	return reopen(scanned.standIn)
}

// scan reads an open index, unless it has read that version already.
func (v *View) scan(name string, file *os.File) (*scan, error) {
	now, err := stampOf(file)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	last := v.scans[name]
	v.mu.Unlock()
	if last != nil && last.stamp == now && last.rules == v.Rules.Stamp() {
		return last, nil
	}
	scanned := &scan{stamp: now, rules: v.Rules.Stamp()}
	c, ok := v.checkoutOfIndex(name)
	if !ok || now.size == 0 {
		return scanned, nil
	}
	content, err := readAll(file)
	if err != nil || !bytes.HasPrefix(content, []byte(indexMagic)) {
		return scanned, err
	}
	x, err := c.parse(content)
	if err != nil {
		return nil, err
	}
	if v.mark(x, c.top, scanned) {
		// Git compares the index's time with its files' to find those that changed in the same moment.
		if scanned.standIn, err = standIn(x.format(), &now.modified); err != nil {
			return nil, err
		}
	}
	// Git's passing indexes are each read once or twice, and would only pile up here.
	if path.Base(name) == "index" {
		v.mu.Lock()
		v.scans[name] = scanned
		v.mu.Unlock()
	}
	return scanned, nil
}

// hiddenIn returns the places of the hidden entries in an index.
func (v *View) hiddenIn(x *index, top string) []int {
	names := make([]string, len(x.entries))
	var linked []int
	for i := range x.entries {
		// A link is hidden if what it leads to is, whatever its name.
		names[i] = x.entries[i].name
		if x.entries[i].isLink() {
			linked = append(linked, i)
		}
	}
	doubtful := append(v.sieve(top, names, "index"), linked...)
	slices.Sort(doubtful)
	return slices.DeleteFunc(slices.Compact(doubtful), func(i int) bool {
		return strings.HasSuffix(names[i], "/") || !v.Rules.Hides(top+"/"+names[i], x.entries[i].isLink())
	})
}

// mark sets skip-worktree on the hidden entries, and fills in a scan.
func (v *View) mark(x *index, top string, scanned *scan) (marked bool) {
	scanned.entries, scanned.hidden = x.entries, v.hiddenIn(x, top)
	for _, i := range scanned.hidden {
		// A file with a conflict stays one, so that nobody commits over it.
		if e := &x.entries[i]; !e.skipped() && e.flags&stageMask == 0 {
			e.extended |= skipWorktree
			marked = true
		}
	}
	return marked
}

// unmark takes the view's marks out of a new index at from, which is about to replace the one at to.
func (v *View) unmark(from, to string) error {
	c, ok := v.checkoutOfIndex(to)
	if !ok {
		return nil
	}
	file, err := openExactly(from, os.O_RDWR)
	if err != nil {
		return err
	}
	defer file.Close()
	content, err := readAll(file)
	if err != nil || !bytes.HasPrefix(content, []byte(indexMagic)) {
		return err
	}
	x, err := c.parse(content)
	if err != nil {
		return err
	}
	changed, err := v.restore(x, c)
	// Git's cache of untracked files lacks the hidden ones, so the host must not believe it.
	if err != nil || (!changed && !x.untracked) {
		return err
	}
	content = x.format()
	if _, err := file.WriteAt(content, 0); err != nil {
		return err
	}
	return file.Truncate(int64(len(content)))
}

// restore gives each hidden entry the skip-worktree flag that the host's index has for it.
func (v *View) restore(x *index, c checkout) (changed bool, err error) {
	var old *index
	var written int64
	for i := range x.entries {
		e := &x.entries[i]
		if !e.skipped() || strings.HasSuffix(e.name, "/") || !v.Rules.Hides(c.top+"/"+e.name, e.isLink()) {
			continue
		}
		if old == nil {
			if old, written, err = c.current(); err != nil {
				return false, err
			}
		}
		before := old.find(e.name)
		if before != nil && before.skipped() {
			continue
		}
		// A new entry whose file is not there was left out by a sparse checkout.
		if _, err := os.Lstat(c.top + "/" + e.name); before == nil && err != nil {
			continue
		}
		e.extended &^= skipWorktree
		changed = true
		// The file may have changed again in the second in which the old index was
		// written. Git would look; with a size of zero, the host's git will.
		if int64(be.Uint32(e.head[modifiedAt:])) >= written {
			be.PutUint32(e.head[sizeAt:], 0)
		}
	}
	return changed, nil
}

// current returns a checkout's index, and the second in which it was written.
func (c checkout) current() (*index, int64, error) {
	info, err := os.Lstat(c.gitDir + "/index")
	if errors.Is(err, fs.ErrNotExist) {
		return &index{}, 0, nil
	}
	if err != nil {
		return nil, 0, err
	}
	content, err := readExactly(c.gitDir + "/index")
	if err != nil {
		return nil, 0, err
	}
	x, err := c.parse(content)
	return x, info.ModTime().Unix(), err
}
