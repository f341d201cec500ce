package wasi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"syscall"

	"github.com/samyfodil/wazy/sys"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

const (
	// maxOpen is how many descriptors a guest can have, whatever its cap.
	maxOpen = 4096
	// standardFiles are the input and the two outputs.
	standardFiles = 3
)

// serve starts the guest, and answers its requests until it ends.
func (r *Runtime) serve(g *guest, start *wire.Start) Result {
	defer g.closeFiles()
	// If sending fails, so does receiving, which finds the cause.
	_ = wire.Send(r.to, wire.Order{Start: start}, nil)
	for g.ctx.Err() == nil {
		note, data, err := r.receive(g.scratch)
		request := note.Request
		switch {
		case err != nil:
			return Result{Status: statusTrapped, Failure: err.Error()}
		case request == nil:
			return g.result(cmp.Or(note.End, &wire.End{Trap: "its runtime said something out of turn"}), data)
		case request.Op == wire.Stdout:
			// The guest has not waited to hear of this.
			if _, err := g.opts.Stdout.Write(data); errors.Is(err, syscall.EPIPE) {
				return Result{Status: statusNoReader}
			} else if err != nil {
				return Result{Status: 1, Failure: fmt.Sprint("its output cannot be written: ", err)}
			}
		case request.Op == wire.Stderr:
			_, _ = g.opts.Stderr.Write(data) // there is nowhere else to say so
		default:
			reply, data := g.answer(request, data)
			_ = wire.Send(r.to, reply, data)
		}
	}
	return Result{}
}

func (g *guest) closeFiles() {
	for _, file := range g.open {
		_ = file.Close() // nothing is buffered
	}
	clear(g.open)
}

func (g *guest) answer(r *wire.Request, data []byte) (wire.Reply, []byte) {
	switch {
	case r.Op >= wire.Stdin:
		return g.onJob(r, data)
	case r.Op >= wire.FileStat:
		return g.onFile(r, data)
	case !g.reach.files:
		return wire.Reply{Errno: sys.ENOENT}, nil
	}
	return g.onPath(r)
}

func (g *guest) onPath(r *wire.Request) (reply wire.Reply, data []byte) {
	path, to := string(r.Path), string(r.To)
	switch r.Op {
	case wire.Open:
		return g.openFile(path, sys.Oflag(r.A)), nil
	case wire.Stat, wire.Lstat:
		return stated(g.files.stat(path, r.Op == wire.Stat)), nil
	case wire.Readlink:
		target, e := g.files.Readlink(path)
		return wire.Reply{Errno: e}, []byte(target)
	case wire.Mkdir:
		reply.Errno = g.files.Mkdir(path)
	case wire.Rename:
		reply.Errno = g.files.Rename(path, to)
	case wire.Rmdir:
		reply.Errno = g.files.Rmdir(path)
	case wire.Unlink:
		reply.Errno = g.files.Unlink(path)
	case wire.Link:
		reply.Errno = g.files.Link(path, to)
	case wire.Symlink:
		reply.Errno = g.files.Symlink(path, to)
	case wire.Utimens:
		reply.Errno = g.files.Utimens(path, r.A, r.B)
	default:
		reply.Errno = sys.ENOSYS
	}
	return reply, nil
}

func stated(st sys.Stat_t, e sys.Errno) wire.Reply { return wire.Reply{Stat: &st, Errno: e} }

func (g *guest) openFile(path string, flag sys.Oflag) wire.Reply {
	if int64(len(g.open))+standardFiles >= min(cmp.Or(g.limits.MaxFDs.Count(), maxOpen), maxOpen) {
		return wire.Reply{Errno: wire.TooManyFiles}
	}
	file, e := g.files.OpenFile(path, flag)
	if e != 0 {
		return wire.Reply{Errno: e}
	}
	reply := stated(file.Stat())
	if reply.Errno != 0 {
		_ = file.Close() // the first error tells more
		return reply
	}
	g.last++
	g.open[g.last], reply.Handle = file, g.last
	return reply
}

func (g *guest) onFile(r *wire.Request, data []byte) (reply wire.Reply, read []byte) {
	file := g.open[r.Handle]
	if file == nil {
		return wire.Reply{Errno: sys.EBADF}, nil
	}
	var n int
	switch r.Op {
	case wire.FileStat:
		return stated(file.Stat()), nil
	case wire.Readdir:
		return listed(file.Readdir(int(r.A))), nil
	case wire.Seek:
		reply.N, reply.Errno = file.Seek(r.A, int(r.B))
		return reply, nil
	case wire.Read:
		n, reply.Errno = file.Read(g.scratch[:chunk(r.A)])
		read = g.scratch[:n]
	case wire.Pread:
		n, reply.Errno = file.Pread(g.scratch[:chunk(r.A)], r.B)
		read = g.scratch[:n]
	case wire.Write:
		n, reply.Errno = file.Write(data)
	case wire.Pwrite:
		n, reply.Errno = file.Pwrite(data, r.B)
	case wire.Truncate:
		reply.Errno = file.Truncate(r.A)
	case wire.Sync:
		reply.Errno = file.Sync()
	case wire.FileUtimens:
		reply.Errno = file.Utimens(r.A, r.B)
	case wire.SetAppend:
		reply.Errno = file.SetAppend(r.A != 0)
	case wire.Close:
		delete(g.open, r.Handle)
		reply.Errno = file.Close()
	}
	reply.N = int64(n)
	return reply, read
}

func chunk(size int64) int { return int(min(max(size, 0), wire.MaxChunk)) }

func listed(entries []sys.Dirent, e sys.Errno) wire.Reply {
	reply := wire.Reply{Errno: e}
	for _, entry := range entries {
		reply.Entries = append(reply.Entries, wire.Entry{Name: wire.Raw(entry.Name), Ino: entry.Ino, Type: entry.Type})
	}
	return reply
}

// readInput waits for the standard input to give something, or to end.
func (g *guest) readInput(size int64) (wire.Reply, []byte) {
	if g.opts.Stdin == nil {
		return wire.Reply{}, nil
	}
	// A read cannot be called off, so each further one would be left waiting too.
	if !g.reading.CompareAndSwap(false, true) {
		return wire.Reply{Errno: sys.EAGAIN}, nil
	}
	defer g.reading.Store(false)
	buf := make([]byte, max(chunk(size), 1))
	n, err := io.ReadAtLeast(g.opts.Stdin, buf, 1)
	return wire.Reply{Errno: sys.UnwrapOSError(err)}, buf[:n]
}
