package wasi

import (
	"os"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// position has a name of its own, so that vet does not take the runtime's Seek for that of io.
type position = int64

// handle is what open files and open folders share.
type handle struct {
	files *fileSystem
	id    string
	stat  sys.Stat_t
}

func (h *handle) Dev() (uint64, sys.Errno)    { return h.stat.Dev, 0 }
func (h *handle) Ino() (sys.Inode, sys.Errno) { return h.stat.Ino, 0 }

// Utimens goes by name, so that it is judged even where the file is open only for reading.
func (h *handle) Utimens(accessed, modified int64) sys.Errno {
	return h.files.Utimens(h.id, accessed, modified)
}

type openFolder struct {
	sys.DirFile
	handle
	listed bool
	unread []sys.Dirent
}

func (o *openFolder) Stat() (sys.Stat_t, sys.Errno) { return o.stat, 0 }
func (o *openFolder) Sync() sys.Errno               { return 0 }
func (o *openFolder) Datasync() sys.Errno           { return 0 }

func (o *openFolder) Close() sys.Errno { return 0 }

// Seek starts the listing again, which is all that the runtime asks of it.
func (o *openFolder) Seek(position, int) (position, sys.Errno) {
	o.listed = false
	return 0, 0
}

func (o *openFolder) Readdir(n int) (entries []sys.Dirent, e sys.Errno) {
	if !o.listed {
		o.unread, e = o.files.list(o.id)
		if e != 0 {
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
	// appends is the guest's wish, and atomicAppend says that the host's file has the flag.
	appends, atomicAppend bool
	// needs were permitted with the classes that the task had in judgedIn.
	needs    []gate.Need
	judgedIn *gate.View
}

// use says whether the file was opened for something, and may still be used.
func (o *openFile) use(opened bool) sys.Errno {
	rules := o.files.rules
	view, err := rules.view()
	switch {
	case !opened:
		return sys.EBADF
	case err != nil:
		return sys.EIO
	case view != o.judgedIn && !rules.permit(o.needs...):
		return sys.EACCES
	}
	o.judgedIn = view
	return 0
}

func counted(n int, err error) (int, sys.Errno) { return n, sys.UnwrapOSError(err) }

func (o *openFile) Read(buf []byte) (int, sys.Errno) {
	if e := o.use(o.reads); e != 0 {
		return 0, e
	}
	return counted(o.file.Read(buf))
}

func (o *openFile) Pread(buf []byte, offset int64) (int, sys.Errno) {
	if e := o.use(o.reads); e != 0 {
		return 0, e
	}
	return counted(o.file.ReadAt(buf, offset))
}

func (o *openFile) Write(buf []byte) (int, sys.Errno) {
	if e := o.use(o.writes); e != 0 {
		return 0, e
	}
	if o.appends && !o.atomicAppend {
		return counted(appendTo(o.file, buf))
	}
	return counted(o.file.Write(buf))
}

func (o *openFile) Pwrite(buf []byte, offset int64) (int, sys.Errno) {
	if o.atomicAppend {
		return o.Write(buf) // as on Linux
	}
	if e := o.use(o.writes); e != 0 {
		return 0, e
	}
	return counted(o.file.WriteAt(buf, offset))
}

func (o *openFile) Truncate(size int64) sys.Errno {
	if e := o.use(o.writes); e != 0 {
		return e
	}
	return sys.UnwrapOSError(o.file.Truncate(size))
}

func (o *openFile) Seek(offset position, whence int) (position, sys.Errno) {
	at, err := o.file.Seek(offset, whence)
	return at, sys.UnwrapOSError(err)
}

func (o *openFile) Stat() (sys.Stat_t, sys.Errno) {
	info, err := o.file.Stat()
	if err != nil {
		return sys.Stat_t{}, sys.UnwrapOSError(err)
	}
	o.stat = sys.NewStat_t(info)
	return o.stat, 0
}

func (o *openFile) SetAppend(enable bool) sys.Errno {
	if o.atomicAppend && !enable {
		return sys.ENOTSUP
	}
	o.appends = enable
	return 0
}

func (o *openFile) IsAppend() bool                        { return o.appends }
func (o *openFile) IsDir() (bool, sys.Errno)              { return false, 0 }
func (o *openFile) Readdir(int) ([]sys.Dirent, sys.Errno) { return nil, sys.ENOTDIR }
func (o *openFile) Sync() sys.Errno                       { return sys.UnwrapOSError(o.file.Sync()) }
func (o *openFile) Datasync() sys.Errno                   { return o.Sync() }

func (o *openFile) Close() sys.Errno { return sys.UnwrapOSError(o.file.Close()) }
