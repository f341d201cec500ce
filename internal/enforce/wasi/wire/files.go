package wire

import (
	"io/fs"
	"slices"

	"github.com/samyfodil/wazy/sys"
)

// maxPath is far above what any system takes, and keeps a request under [MaxNote].
const maxPath = 64 << 10

// Files is the world's file system, as the runtime reaches it.
type Files struct {
	sys.UnimplementedFS
	Client *Client
	// Full says that the last opening failed with [TooManyFiles].
	Full bool
}

func (f *Files) ask(op Op, path, to string, a, b int64) (Reply, []byte) {
	if len(path) > maxPath || len(to) > maxPath {
		return Reply{Errno: sys.ENAMETOOLONG}, nil
	}
	return f.Client.ask(Request{Op: op, Path: Raw(path), To: Raw(to), A: a, B: b}, nil)
}

func errnoOf(reply Reply, _ []byte) sys.Errno { return reply.Errno }

func statOf(reply Reply, _ []byte) (sys.Stat_t, sys.Errno) {
	if reply.Errno != 0 {
		return sys.Stat_t{}, reply.Errno
	}
	return *reply.Stat, 0
}

// OpenFile implements [sys.FS].
func (f *Files) OpenFile(path string, flag sys.Oflag, _ fs.FileMode) (sys.File, sys.Errno) {
	reply, _ := f.ask(Open, path, "", int64(flag), 0)
	f.Full = reply.Errno == TooManyFiles
	if reply.Errno != 0 {
		return nil, reply.Errno
	}
	return &file{client: f.Client, handle: reply.Handle, opened: *reply.Stat, appends: flag&sys.O_APPEND != 0}, 0
}

// Stat implements [sys.FS].
func (f *Files) Stat(path string) (sys.Stat_t, sys.Errno) { return statOf(f.ask(Stat, path, "", 0, 0)) }

// Lstat implements [sys.FS].
func (f *Files) Lstat(path string) (sys.Stat_t, sys.Errno) {
	return statOf(f.ask(Lstat, path, "", 0, 0))
}

// Mkdir implements [sys.FS].
func (f *Files) Mkdir(path string, _ fs.FileMode) sys.Errno {
	return errnoOf(f.ask(Mkdir, path, "", 0, 0))
}

// Rename implements [sys.FS].
func (f *Files) Rename(from, to string) sys.Errno { return errnoOf(f.ask(Rename, from, to, 0, 0)) }

// Rmdir implements [sys.FS].
func (f *Files) Rmdir(path string) sys.Errno { return errnoOf(f.ask(Rmdir, path, "", 0, 0)) }

// Unlink implements [sys.FS].
func (f *Files) Unlink(path string) sys.Errno { return errnoOf(f.ask(Unlink, path, "", 0, 0)) }

// Link implements [sys.FS].
func (f *Files) Link(existing, name string) sys.Errno {
	return errnoOf(f.ask(Link, existing, name, 0, 0))
}

// Symlink implements [sys.FS].
func (f *Files) Symlink(target, name string) sys.Errno {
	return errnoOf(f.ask(Symlink, target, name, 0, 0))
}

// Readlink implements [sys.FS].
func (f *Files) Readlink(path string) (string, sys.Errno) {
	reply, target := f.ask(Readlink, path, "", 0, 0)
	return string(target), reply.Errno
}

// Utimens implements [sys.FS].
func (f *Files) Utimens(path string, accessed, modified int64) sys.Errno {
	return errnoOf(f.ask(Utimens, path, "", accessed, modified))
}

// position has a name of its own, so that vet does not take the runtime's Seek for that of io.
type position = int64

// file is an open file or folder.
type file struct {
	client  *Client
	handle  Handle
	opened  sys.Stat_t
	appends bool
}

func (f *file) ask(op Op, a, b int64) (Reply, []byte) {
	return f.client.ask(Request{Op: op, Handle: f.handle, A: a, B: b}, nil)
}

func (f *file) Dev() (uint64, sys.Errno)      { return f.opened.Dev, 0 }
func (f *file) Ino() (sys.Inode, sys.Errno)   { return f.opened.Ino, 0 }
func (f *file) IsDir() (bool, sys.Errno)      { return f.opened.Mode.IsDir(), 0 }
func (f *file) IsAppend() bool                { return f.appends }
func (f *file) Stat() (sys.Stat_t, sys.Errno) { return statOf(f.ask(FileStat, 0, 0)) }
func (f *file) Truncate(size int64) sys.Errno { return errnoOf(f.ask(Truncate, size, 0)) }
func (f *file) Sync() sys.Errno               { return errnoOf(f.ask(Sync, 0, 0)) }
func (f *file) Datasync() sys.Errno           { return f.Sync() }
func (f *file) Close() sys.Errno              { return errnoOf(f.ask(Close, 0, 0)) }

func (f *file) Utimens(accessed, modified int64) sys.Errno {
	return errnoOf(f.ask(FileUtimens, accessed, modified))
}

func (f *file) SetAppend(enable bool) sys.Errno {
	flag := int64(0)
	if enable {
		flag = 1
	}
	e := errnoOf(f.ask(SetAppend, flag, 0))
	if e == 0 {
		f.appends = enable
	}
	return e
}

func (f *file) Seek(offset position, whence int) (position, sys.Errno) {
	reply, _ := f.ask(Seek, offset, int64(whence))
	return reply.N, reply.Errno
}

func (f *file) Readdir(n int) ([]sys.Dirent, sys.Errno) {
	reply, _ := f.ask(Readdir, int64(n), 0)
	entries := make([]sys.Dirent, len(reply.Entries))
	for i, entry := range reply.Entries {
		entries[i] = sys.Dirent{Name: string(entry.Name), Ino: entry.Ino, Type: entry.Type}
	}
	return entries, reply.Errno
}

func (f *file) Read(buf []byte) (int, sys.Errno) { return f.transfer(Read, buf, 0) }
func (f *file) Pread(buf []byte, offset int64) (int, sys.Errno) {
	return f.transfer(Pread, buf, offset)
}
func (f *file) Write(buf []byte) (int, sys.Errno) { return f.transfer(Write, buf, 0) }
func (f *file) Pwrite(buf []byte, offset int64) (int, sys.Errno) {
	return f.transfer(Pwrite, buf, offset)
}

// transfer reads or writes a buffer in chunks, until one falls short.
func (f *file) transfer(op Op, buf []byte, offset int64) (total int, e sys.Errno) {
	for chunk := range slices.Chunk(buf, MaxChunk) {
		var written []byte
		if op == Write || op == Pwrite {
			written = chunk
		}
		// The reply to a write has no data.
		reply, _ := f.client.askInto(Request{Op: op, Handle: f.handle, A: int64(len(chunk)), B: offset + int64(total)}, written, chunk)
		total += int(reply.N)
		if reply.Errno != 0 || int(reply.N) < len(chunk) {
			return total, reply.Errno
		}
	}
	return total, 0
}
