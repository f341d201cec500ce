package wasi

import (
	"io"
	"os"

	errno "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// position has a name of its own, so that vet does not take wazero's Seek for that of io.
type position = int64

// handle is what open files and open folders share.
type handle struct {
	files *fileSystem
	id    string
	stat  sys.Stat_t
}

func (h *handle) Dev() (uint64, errno.Errno)    { return h.stat.Dev, 0 }
func (h *handle) Ino() (sys.Inode, errno.Errno) { return h.stat.Ino, 0 }

// Utimens goes by name, so that it is judged even where the file is open only for reading.
func (h *handle) Utimens(accessed, modified int64) errno.Errno {
	return h.files.Utimens(h.id, accessed, modified)
}

type openFolder struct {
	errno.DirFile
	handle
	listed bool
	unread []errno.Dirent
}

func (o *openFolder) Stat() (sys.Stat_t, errno.Errno) { return o.stat, 0 }
func (o *openFolder) Sync() errno.Errno               { return 0 }
func (o *openFolder) Datasync() errno.Errno           { return 0 }

func (o *openFolder) Close() errno.Errno {
	o.files.open--
	return 0
}

// Seek starts the listing again, which is all that wazero asks of it.
func (o *openFolder) Seek(position, int) (position, errno.Errno) {
	o.listed = false
	return 0, 0
}

func (o *openFolder) Readdir(n int) (entries []errno.Dirent, e errno.Errno) {
	if !o.listed {
		if o.unread, e = o.files.list(o.id); e != 0 {
			return nil, e
		}
		o.listed = true
	}
	if n <= 0 || n > len(o.unread) {
		n = len(o.unread)
	}
	entries, o.unread = o.unread[:n:n], o.unread[n:]
	return entries, 0
}

type openFile struct {
	handle
	file          *os.File
	reads, writes bool
	// appends is the module's wish, and atomicAppend says that the host's file has the flag.
	appends, atomicAppend bool
	// needs were permitted with the classes that the task had in judgedIn.
	needs    []gate.Need
	judgedIn *gate.View
}

// use says whether the file was opened for something, and may still be used.
func (o *openFile) use(opened bool) errno.Errno {
	rules := o.files.rules
	view, err := rules.view()
	switch {
	case !opened:
		return errno.EBADF
	case err != nil:
		return errno.EIO
	case view != o.judgedIn && !rules.permit(o.needs...):
		return errno.EACCES
	}
	o.judgedIn = view
	return 0
}

func counted(n int, err error) (int, errno.Errno) { return n, errno.UnwrapOSError(err) }

func (o *openFile) Read(buf []byte) (int, errno.Errno) {
	if e := o.use(o.reads); e != 0 {
		return 0, e
	}
	return counted(o.file.Read(buf))
}

func (o *openFile) Pread(buf []byte, offset int64) (int, errno.Errno) {
	if e := o.use(o.reads); e != 0 {
		return 0, e
	}
	return counted(o.file.ReadAt(buf, offset))
}

func (o *openFile) Write(buf []byte) (int, errno.Errno) {
	if e := o.use(o.writes); e != 0 {
		return 0, e
	}
	if o.appends && !o.atomicAppend {
		if _, e := o.Seek(0, io.SeekEnd); e != 0 {
			return 0, e
		}
	}
	return counted(o.file.Write(buf))
}

func (o *openFile) Pwrite(buf []byte, offset int64) (int, errno.Errno) {
	if o.atomicAppend {
		return o.Write(buf) // as on Linux
	}
	if e := o.use(o.writes); e != 0 {
		return 0, e
	}
	return counted(o.file.WriteAt(buf, offset))
}

func (o *openFile) Truncate(size int64) errno.Errno {
	if e := o.use(o.writes); e != 0 {
		return e
	}
	return errno.UnwrapOSError(o.file.Truncate(size))
}

func (o *openFile) Seek(offset position, whence int) (position, errno.Errno) {
	at, err := o.file.Seek(offset, whence)
	return at, errno.UnwrapOSError(err)
}

func (o *openFile) Stat() (sys.Stat_t, errno.Errno) {
	info, err := o.file.Stat()
	if err != nil {
		return sys.Stat_t{}, errno.UnwrapOSError(err)
	}
	o.stat = sys.NewStat_t(info)
	return o.stat, 0
}

func (o *openFile) SetAppend(enable bool) errno.Errno {
	if o.atomicAppend && !enable {
		return errno.ENOTSUP
	}
	o.appends = enable
	return 0
}

func (o *openFile) IsAppend() bool                            { return o.appends }
func (o *openFile) IsDir() (bool, errno.Errno)                { return false, 0 }
func (o *openFile) Readdir(int) ([]errno.Dirent, errno.Errno) { return nil, errno.ENOTDIR }
func (o *openFile) Sync() errno.Errno                         { return errno.UnwrapOSError(o.file.Sync()) }
func (o *openFile) Datasync() errno.Errno                     { return o.Sync() }

func (o *openFile) Close() errno.Errno {
	if o.file == nil {
		return 0 // wazero keeps a descriptor whose closing failed
	}
	file := o.file
	o.file = nil
	o.files.open--
	return errno.UnwrapOSError(file.Close())
}
