package toolchain

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
)

// Fill copies an entry of the host's caches into the project's, if a path that is
// missing there lies in one. Call it when a look-up beneath [Request.Cache] finds
// nothing, and look again if it returns true. It is safe for concurrent use.
//
// The host's caches are never listed, so a command gets only what it can name. For
// a build result, the name is a hash of all the sources, which it must have already.
func (f Found) Fill(name string) bool {
	rest, ok := strings.CutPrefix(path.Clean(name), f.cache+"/")
	if !ok {
		return false
	}
	for _, c := range f.shared {
		if inCache, ok := strings.CutPrefix(rest, c.name+"/"); ok {
			// What cannot be copied is a miss, and the tool downloads or builds it.
			return c.fill(f.cache, inCache) == nil
		}
	}
	return false
}

var errNotShared = errors.New("the host's entry is not shared")

// entryOf returns the entry in which a path from the cache's top lies. It may be
// a folder only if a pattern names it exactly.
func (c *cache) entryOf(name string) (entry string, mayBeFolder, ok bool) {
	parts := strings.Split(name, "/")
	for pattern := range strings.FieldsSeq(c.entries) {
		pattern, beneath := strings.CutSuffix(pattern, "/**")
		depth := strings.Count(pattern, "/") + 1
		if len(parts) < depth {
			continue
		}
		top := path.Join(parts[:depth]...)
		if fits, _ := path.Match(pattern, top); fits && beneath {
			return name, false, true
		} else if fits {
			return top, true, true
		}
	}
	return "", false, false
}

// isLeftOut reports whether a file is a lock, is unfinished, or says where and as whom the host fetched.
func isLeftOut(name string) bool {
	return matchesAny("*.lock *.lck *.partial *.part *.tmp *.lastUpdated _remote.repositories resolver-status.properties FETCH_HEAD", path.Base(name))
}

func (c sharedCache) fill(projectCache, name string) error {
	entry, mayBeFolder, ok := c.entryOf(name)
	if !ok || isLeftOut(entry) {
		return errNotShared
	}
	// Both roots keep links from leading out: a confined command can make any in the project's cache.
	host, err := os.OpenRoot(c.from)
	if err != nil {
		return err
	}
	defer host.Close()
	info, err := host.Lstat(entry)
	if err != nil {
		return err
	}
	if info.IsDir() && (!mayBeFolder || isBeingUnpacked(host, entry)) {
		return errNotShared
	}
	project, err := os.OpenRoot(projectCache)
	if err != nil {
		return err
	}
	defer project.Close()
	to := c.name + "/" + entry
	if _, err := project.Lstat(to); err == nil {
		return fs.ErrExist
	}
	if err := project.MkdirAll(path.Dir(to), 0o755); err != nil {
		return err
	}
	// The entry appears in one step, so that no process finds half of it.
	draft := path.Dir(to) + "/.copy-" + rand.Text()
	if err = c.copy(host, project, entry, draft, info); err == nil {
		err = project.Rename(draft, to)
	}
	if err != nil {
		_ = project.RemoveAll(draft) // a leftover only takes room
		// Another process may have asked for the same entry at the same time.
		_, err = project.Lstat(to)
	}
	return err
}

// isBeingUnpacked reports whether Go has marked a module's folder as unfinished.
func isBeingUnpacked(host *os.Root, entry string) bool {
	module, version, _ := strings.Cut(entry, "@")
	_, err := host.Lstat("cache/download/" + module + "/@v/" + version + ".partial")
	return err == nil
}

// copy copies a file, link or folder. A hard link would let a command change the host's file.
func (c sharedCache) copy(host, project *os.Root, from, to string, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return c.copyFolder(host, project, from, to)
	case info.Mode().IsRegular():
		return c.copyFile(host, project, from, to, info)
	}
	target, err := host.Readlink(from)
	if err != nil {
		return err
	}
	if rest, ok := strings.CutPrefix(target, c.from+"/"); ok {
		target = project.Name() + "/" + c.name + "/" + rest
	}
	return project.Symlink(target, to)
}

func (c sharedCache) copyFolder(host, project *os.Root, from, to string) error {
	if err := project.Mkdir(to, 0o755); err != nil {
		return err
	}
	entries, err := fs.ReadDir(host.FS(), from)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Name() == "FETCH_HEAD" {
			continue
		}
		info, err := e.Info()
		if err == nil {
			err = c.copy(host, project, from+"/"+e.Name(), to+"/"+e.Name(), info)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c sharedCache) copyFile(host, project *os.Root, from, to string, info fs.FileInfo) error {
	source, err := host.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	if c.private != nil && c.private(source, info.Size()) {
		return errNotShared
	}
	copied, err := project.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err != nil {
		return err
	}
	// The kernel copies, and shares the blocks where the file system can.
	_, err = io.Copy(copied, source)
	if err := errors.Join(err, copied.Close()); err != nil {
		return err
	}
	// Tools tell by a file's time whether what they made of it is fresh.
	return project.Chtimes(to, info.ModTime(), info.ModTime())
}

// isTestOutput reports whether a file of Go's build cache holds what a test printed
// on the host, where it could read more than it can inside. Such a file ends in "ok".
func isTestOutput(file *os.File, size int64) bool {
	end := make([]byte, min(size, 1024))
	_, err := file.ReadAt(end, size-int64(len(end)))
	return err != nil || bytes.Contains(end, []byte("ok  \t"))
}

// isSignedInRequest reports whether a record of an HTTP cache holds a credential.
// These caches keep the URL, and the request's headers on which the answer varies.
func isSignedInRequest(file *os.File, size int64) bool {
	name := file.Name()
	isBody := strings.Contains(name, "/content-v2/") || strings.Contains(name, "/archive-v") || matchesAny("*.body *.whl", path.Base(name))
	if isBody {
		return false
	}
	// The request stands at the start of a record or at its end.
	const window = 1 << 16
	for _, offset := range []int64{0, max(0, size-window)} {
		text := make([]byte, min(size, window))
		if _, err := file.ReadAt(text, offset); err != nil {
			return true
		}
		if bytes.Contains(bytes.ToLower(text), []byte("authorization")) || holdsCredentialURL(string(text)) {
			return true
		}
	}
	return false
}
