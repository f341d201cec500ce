package undo

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/gitindex"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	maxIndex = 256 << 20
	// maxHashed is the size of the largest file whose content is compared with git's.
	maxHashed = 64 << 20
)

// checkout is the git checkout that holds a project. A repository nested in it does
// not count, since the call that deletes its files may delete its history too.
type checkout struct {
	top, indexFile string
	// indexed is when the index was written. It is zero if there is none.
	indexed time.Time
	// index is nil until it is needed.
	index *gitindex.Index
}

func findCheckout(root string) *checkout {
	for top := root; ; top = filepath.Dir(top) {
		folder := filepath.Join(top, ".git")
		info, err := os.Stat(folder)
		if err != nil && top == filepath.Dir(top) {
			return &checkout{}
		}
		if err != nil {
			continue
		}
		if !info.IsDir() {
			// In a worktree or a submodule, this file says where git's folder is.
			text, _ := textfile.Bytes(folder, worldpath.MaxPath)
			folder = worldpath.Join(top, strings.TrimSpace(strings.TrimPrefix(string(text), "gitdir:")))
		}
		c := &checkout{top: top, indexFile: filepath.Join(folder, "index")}
		if info, err := os.Stat(c.indexFile); err == nil {
			c.indexed = info.ModTime()
		}
		return c
	}
}

// canRestore says whether a file is as it was committed under a path. In doubt it says no.
func (c *checkout) canRestore(path string, file found) bool {
	// A file that changed after the index was written has been edited, or might as well have.
	if file.ModTime().After(c.indexed) {
		return false
	}
	name, inside := worldpath.Rel(c.top, path)
	if !inside {
		return false
	}
	if c.index == nil {
		data, err := textfile.Bytes(c.indexFile, maxIndex)
		if err == nil {
			c.index, err = gitindex.Parse(data)
		}
		if err != nil {
			c.indexed = time.Time{}
			return false
		}
	}
	entry, committed := c.index.Committed(filepath.ToSlash(name))
	if !committed || entry.Size != uint32(file.Size()) || isLink(file.Mode()) != (entry.Mode == 0o120000) {
		return false
	}
	// A file may have changed again within the instant in which git looked at it.
	if entry.Modified.Equal(file.ModTime()) && entry.Modified.Before(c.indexed) {
		return true
	}
	return file.Size() <= maxHashed && hasHash(file, entry.Hash)
}

func isLink(mode fs.FileMode) bool { return mode&fs.ModeSymlink != 0 }

func hasHash(file found, want []byte) bool {
	sum := sha256.New()
	if len(want) == sha1.Size {
		sum = sha1.New()
	}
	fmt.Fprintf(sum, "blob %d\x00", file.Size())
	if isLink(file.Mode()) {
		target, err := file.folder.Readlink(file.Name())
		return err == nil && bytes.Equal(want, sumAfter(sum, strings.NewReader(target)))
	}
	content, err := file.open()
	if err != nil {
		return false
	}
	defer closeRead(content)
	return bytes.Equal(want, sumAfter(sum, content))
}

// sumAfter adds content to a hash. The sum is nil if it cannot be read.
func sumAfter(sum hash.Hash, content io.Reader) []byte {
	if _, err := io.Copy(sum, content); err != nil {
		return nil
	}
	return sum.Sum(nil)
}
