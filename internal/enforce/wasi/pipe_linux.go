package wasi

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/wasi/wire"
)

// widen lets a pipe hold a whole chunk, so that the two processes need not take turns within one.
func widen(pipe io.Closer) {
	file, ok := pipe.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := file.SyscallConn(); err == nil {
		// A narrow pipe is only slower.
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, wire.MaxChunk) })
	}
}
