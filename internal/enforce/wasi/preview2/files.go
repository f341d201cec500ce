package preview2

import (
	"errors"
	"io"
	"io/fs"
	"math"
	"path"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/samyfodil/wazy/component"
	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// The bits of descriptor-flags, open-flags and path-flags.
const (
	mayRead, mayWrite, anySync, mayMutate     = 1, 2, 4 | 8 | 16, 32
	create, directory, exclusive, truncate    = 1, 2, 4, 8
	followsLink                               = 1
	illegalByteSequence, inputOutput, noQuota = uint32(9), uint32(13), uint32(6)
)

// errorCode returns the place of an error in wasi:filesystem's error-code.
func errorCode(e sys.Errno) uint32 {
	places := map[sys.Errno]uint32{
		sys.EACCES: 0, sys.EAGAIN: 1, sys.EBADF: 3, sys.EEXIST: 7, sys.EINTR: 11, sys.EINVAL: 12, sys.EISDIR: 14, sys.ELOOP: 15,
		sys.ENAMETOOLONG: 18, sys.ENOENT: 20, sys.ENOTDIR: 24, sys.ENOTEMPTY: 25, sys.ENOTSUP: 27, sys.ENOSYS: 27, sys.ERANGE: 30,
		sys.EPERM: 31, sys.EROFS: 33,
		// There is no code for too many open files.
		wire.TooManyFiles: noQuota,
	}
	if place, ok := places[e]; ok {
		return place
	}
	return inputOutput
}

func outcome(payload value, e sys.Errno) value {
	if e != 0 {
		return failed(errorCode(e))
	}
	return succeeded(payload)
}

// A descriptor is an open file or folder.
type descriptor struct {
	file sys.File
	// path is the one by which it was opened, from the root.
	path  string
	flags uint32
	// users counts the descriptor and its streams, which may outlive it.
	users int
}

func (*descriptor) kind() string { return "descriptor" }

func (d *descriptor) drop() {
	d.users--
	if d.users == 0 {
		_ = d.file.Close() // nothing is buffered, and there is nobody to tell
	}
}

func (d *descriptor) isFolder() bool {
	is, _ := d.file.IsDir() // it is known from the opening
	return is
}

// at resolves a path as for a preview 1 module: it may not leave the folder.
func (d *descriptor) at(name value) (string, sys.Errno) {
	given := name.(string)
	cleaned := path.Clean(given)
	switch {
	case given == "":
		return "", sys.ENOENT
	case !fs.ValidPath(cleaned):
		return "", sys.EPERM
	case !d.isFolder():
		return "", sys.ENOTDIR
	case strings.HasSuffix(given, "/"):
		return path.Join(d.path, cleaned) + "/", 0
	}
	return path.Join(d.path, given), 0
}

// with does something at a path in the folder.
func (d *descriptor) with(name value, do func(path string) (value, sys.Errno)) value {
	path, e := d.at(name)
	if e != 0 {
		return outcome(nil, e)
	}
	return outcome(do(path))
}

// change adapts an operation whose only parameter is a path.
func change(do func(path string) sys.Errno) function {
	return method(func(d *descriptor, args tuple) value {
		return d.with(args[0], func(path string) (value, sys.Errno) { return nil, do(path) })
	})
}

// between does something to an old path in the folder, and a new one in another.
func (d *descriptor) between(args tuple, do func(from, to string) sys.Errno) value {
	return d.with(args[0], func(old string) (value, sys.Errno) {
		path, e := args[1].(*descriptor).at(args[2])
		if e != 0 {
			return nil, e
		}
		return nil, do(old, path)
	})
}

func (h *host) filesystem() map[string]functions {
	stat := func(convert func(sys.Stat_t) value) function {
		return method(func(d *descriptor, _ tuple) value {
			st, e := d.file.Stat()
			return outcome(convert(st), e)
		})
	}
	statAt := func(convert func(sys.Stat_t) value) function {
		return method(func(d *descriptor, args tuple) value {
			return d.with(args[1], func(path string) (value, sys.Errno) {
				st, e := h.stat(path, args[0])
				return convert(st), e
			})
		})
	}
	sync := method(func(d *descriptor, _ tuple) value { return outcome(nil, d.file.Sync()) })
	const on = "[method]descriptor."
	types := functions{
		on + "open-at": method(func(d *descriptor, args tuple) value {
			return d.with(args[1], func(path string) (value, sys.Errno) {
				return h.open(path, args[0].(uint32), args[2].(uint32), args[3].(uint32))
			})
		}),
		on + "create-directory-at": change(func(path string) sys.Errno { return h.files.Mkdir(path, 0) }),
		on + "remove-directory-at": change(func(path string) sys.Errno { return h.files.Rmdir(path) }),
		on + "unlink-file-at":      change(func(path string) sys.Errno { return h.files.Unlink(path) }),
		on + "rename-at":           method(func(d *descriptor, args tuple) value { return d.between(args, h.files.Rename) }),
		on + "link-at":             method(h.link),
		on + "symlink-at": method(func(d *descriptor, args tuple) value {
			return d.with(args[1], func(path string) (value, sys.Errno) { return nil, h.files.Symlink(args[0].(string), path) })
		}),
		on + "readlink-at":  method(h.readlink),
		on + "set-times-at": method(h.setTimesAt),
		on + "set-times": method(func(d *descriptor, args tuple) value {
			return outcome(nil, d.file.Utimens(timestamp(args[0]), timestamp(args[1])))
		}),
		on + "stat": stat(describe), on + "stat-at": statAt(describe),
		on + "metadata-hash": stat(identity), on + "metadata-hash-at": statAt(identity),
		on + "is-same-object": method(isSameObject),
		on + "get-flags":      method(func(d *descriptor, _ tuple) value { return succeeded(d.flags) }),
		on + "get-type": method(func(d *descriptor, _ tuple) value {
			if d.isFolder() {
				return succeeded(descriptorType(fs.ModeDir))
			}
			return succeeded(descriptorType(0))
		}),
		on + "advise": always(succeeded(nil)), on + "sync": sync, on + "sync-data": sync,
		on + "set-size": method(func(d *descriptor, args tuple) value { return outcome(nil, d.file.Truncate(offset(args[0]))) }),
		on + "read": method(func(d *descriptor, args tuple) value {
			data := make([]byte, chunk(args[0]))
			n, e := d.file.Pread(data, offset(args[1]))
			return outcome(tuple{data[:n], n < len(data)}, e)
		}),
		on + "write": method(func(d *descriptor, args tuple) value {
			n, e := d.file.Pwrite(args[0].([]byte), offset(args[1]))
			return outcome(uint64(n), e)
		}),
		on + "read-via-stream":   method(func(d *descriptor, args tuple) value { return d.stream(mayRead, &cursor{at: offset(args[0])}) }),
		on + "write-via-stream":  method(func(d *descriptor, args tuple) value { return d.stream(mayWrite, &cursor{at: offset(args[0])}) }),
		on + "append-via-stream": method(func(d *descriptor, _ tuple) value { return d.stream(mayWrite, &cursor{appends: true}) }),
		on + "read-directory":    method(readDirectory),

		"[method]directory-entry-stream.read-directory-entry": method((*listing).next),
		"filesystem-error-code": method(func(f *failure, _ tuple) value {
			if e, ok := errors.AsType[sys.Errno](f.err); ok {
				return errorCode(e)
			}
			return nil
		}),
	}
	preopens := functions{"get-directories": func(tuple) value {
		// It fails only where the guest is to have no files.
		if root, e := h.open(".", followsLink, directory, mayRead); e == 0 {
			return tuple{tuple{root, "/"}}
		}
		return tuple{}
	}}
	return map[string]functions{"wasi:filesystem/types": types, "wasi:filesystem/preopens": preopens}
}

func (h *host) open(path string, pathFlags, openFlags, flags uint32) (value, sys.Errno) {
	if openFlags&directory != 0 && openFlags&create != 0 {
		return nil, sys.EINVAL
	}
	var flag sys.Oflag
	for bit, wanted := range map[sys.Oflag]bool{
		sys.O_RDWR: flags&mayWrite != 0 && flags&mayRead != 0, sys.O_WRONLY: flags&mayWrite != 0 && flags&mayRead == 0,
		sys.O_CREAT: openFlags&create != 0, sys.O_DIRECTORY: openFlags&directory != 0, sys.O_EXCL: openFlags&exclusive != 0,
		sys.O_TRUNC: openFlags&truncate != 0, sys.O_NOFOLLOW: pathFlags&followsLink == 0, sys.O_SYNC: flags&anySync != 0,
	} {
		if wanted {
			flag |= bit
		}
	}
	file, e := h.files.OpenFile(path, flag, 0)
	if e != 0 {
		return nil, e
	}
	d := &descriptor{file: file, path: path, flags: flags, users: 1}
	if d.isFolder() {
		d.flags |= mayRead | mayMutate // the policy decides
	}
	return d, 0
}

func (h *host) stat(path string, pathFlags value) (sys.Stat_t, sys.Errno) {
	if pathFlags.(uint32)&followsLink != 0 {
		return h.files.Stat(path)
	}
	return h.files.Lstat(path)
}

func (h *host) link(d *descriptor, args tuple) value {
	// Only a regular file can be linked, so the flag to follow a link changes nothing.
	return d.between(args[1:], h.files.Link)
}

func (h *host) readlink(d *descriptor, args tuple) value {
	var target string
	result := d.with(args[0], func(path string) (_ value, e sys.Errno) {
		target, e = h.files.Readlink(path)
		return target, e
	})
	if !utf8.ValidString(target) {
		return failed(illegalByteSequence)
	}
	return result
}

func (h *host) setTimesAt(d *descriptor, args tuple) value {
	return d.with(args[1], func(path string) (value, sys.Errno) {
		// As for a module, a link's own times cannot be set.
		if st, e := h.stat(path, args[0]); e == 0 && st.Mode.Type() == fs.ModeSymlink {
			return nil, sys.ENOTSUP
		}
		return nil, h.files.Utimens(path, timestamp(args[2]), timestamp(args[3]))
	})
}

func offset(bytes value) int64 { return int64(min(bytes.(uint64), math.MaxInt64)) }

// timestamp reads a new-timestamp.
func timestamp(v value) int64 {
	const noChange, now = 0, 1
	chosen := v.(component.VariantValue)
	switch chosen.Disc {
	case noChange:
		return sys.UTIME_OMIT
	case now:
		return time.Now().UnixNano()
	}
	when := chosen.Payload.(tuple)
	return int64(min(when[0].(uint64), math.MaxInt64/uint64(1e9)-5))*1e9 + int64(when[1].(uint32))
}

// descriptorType names one of the three kinds that the world shows.
func descriptorType(mode fs.FileMode) uint32 {
	const folder, link, regular = 3, 5, 6
	switch mode.Type() {
	case fs.ModeDir:
		return folder
	case fs.ModeSymlink:
		return link
	}
	return regular
}

func describe(st sys.Stat_t) value {
	return tuple{descriptorType(st.Mode), st.Nlink, uint64(st.Size), datetime(st.Atim), datetime(st.Mtim), datetime(st.Ctim)}
}

// identity is the metadata hash. Libraries take its first half for the inode.
func identity(st sys.Stat_t) value { return tuple{st.Ino, st.Dev} }

func isSameObject(d *descriptor, args tuple) value {
	one, e := d.file.Stat()
	other, alsoE := args[0].(*descriptor).file.Stat()
	return e == 0 && alsoE == 0 && one.Dev == other.Dev && one.Ino == other.Ino
}

// A cursor is a stream's place in a file.
type cursor struct {
	file    sys.File
	at      int64
	appends bool
}

func (d *descriptor) stream(access uint32, c *cursor) value {
	c.file = d.file
	switch {
	case d.isFolder():
		return outcome(nil, sys.EISDIR)
	case d.flags&access == 0:
		return outcome(nil, sys.EBADF)
	case c.appends:
		if e := d.file.SetAppend(true); e != 0 {
			return outcome(nil, e)
		}
	}
	d.users++
	if access == mayRead {
		return succeeded(&inputStream{read: c.read, ending: ending{release: d.drop}})
	}
	return succeeded(&outputStream{to: c, ending: ending{release: d.drop}})
}

func (c *cursor) read(most int, _ bool) ([]byte, error) {
	data := make([]byte, most)
	n, e := c.file.Pread(data, c.at)
	c.at += int64(n)
	switch {
	case n > 0:
		return data[:n], nil
	case e != 0:
		return nil, e
	}
	return nil, io.EOF
}

func (c *cursor) Write(data []byte) (n int, err error) {
	var e sys.Errno
	if c.appends {
		n, e = c.file.Write(data)
	} else {
		n, e = c.file.Pwrite(data, c.at)
	}
	c.at += int64(n)
	if e != 0 {
		return n, e
	}
	return n, nil
}

// A listing is what is left to tell of a folder.
type listing struct{ entries []sys.Dirent }

func (*listing) kind() string { return "directory-entry-stream" }

func readDirectory(d *descriptor, _ tuple) value {
	if !d.isFolder() {
		return outcome(nil, sys.ENOTDIR)
	}
	if _, e := d.file.Seek(0, io.SeekStart); e != 0 {
		return outcome(nil, e)
	}
	entries, e := d.file.Readdir(-1)
	return outcome(&listing{entries}, e)
}

func (l *listing) next(tuple) value {
	if len(l.entries) == 0 {
		return succeeded(nil)
	}
	entry := l.entries[0]
	l.entries = l.entries[1:]
	if !utf8.ValidString(entry.Name) {
		return failed(illegalByteSequence)
	}
	return succeeded(tuple{descriptorType(entry.Type), entry.Name})
}
