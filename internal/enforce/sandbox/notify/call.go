//go:build linux && (amd64 || arm64)

package notify

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Call is a system call whose thread waits for an answer.
type Call struct {
	Request
	// Thread is the caller's id, as this process sees it.
	Thread int

	listener *Listener
	id       uint64
	ctx      context.Context
	cancel   context.CancelCauseFunc
	text     [unix.PathMax]byte
	buffer   []byte
	// process is a handle on the thread of an earlier call, handled, which most often makes the next too.
	process, handled int
}

// Reply is the answer to a call.
type Reply struct {
	value     int64
	errno     unix.Errno
	continues bool
	// file is handed over and then closed, if givesFile is set.
	file                   int
	givesFile, closeOnExec bool
}

// Continue has the kernel make the call as if there were no supervisor.
func Continue() Reply { return Reply{continues: true} }

// Return ends the call with a value.
func Return(value int) Reply { return Reply{value: int64(value)} }

// Give ends the call with a new descriptor for a file, and closes fd.
func Give(fd int, closeOnExec bool) Reply {
	return Reply{file: fd, givesFile: true, closeOnExec: closeOnExec}
}

// Fail ends the call with the errno that err wraps, or EIO. With nil it returns zero.
func Fail(err error) Reply {
	if err == nil {
		return Reply{}
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok && errno != 0 {
		return Reply{errno: errno}
	}
	return Reply{errno: unix.EIO}
}

// answer ignores the error that says that the caller has been killed.
func (c *Call) answer(r Reply) {
	if r.givesFile {
		// This is struct seccomp_notif_addfd.
		add := struct {
			id                               uint64
			flags, source, target, fileFlags uint32
		}{id: c.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(r.file)}
		if r.closeOnExec {
			add.fileFlags = unix.O_CLOEXEC
		}
		c.listener.pairing.handing(c.Thread)
		c.listener.handing.RLock()
		err := c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ADDFD, unsafe.Pointer(&add))
		_ = unix.Close(r.file)
		c.listener.handing.RUnlock()
		if err == nil {
			return
		}
		r = Fail(err) // as when the caller has too many files open
	}
	// This is struct seccomp_notif_resp.
	response := struct {
		id    uint64
		value int64
		errno int32
		flags uint32
	}{id: c.id, value: r.value, errno: -int32(r.errno)}
	if r.continues {
		response.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	for errors.Is(c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&response)), unix.EINTR) {
		continue
	}
}

// Context ends when the call has waited long, and its caller has died or been told to end.
func (c *Call) Context() context.Context { return c.ctx }

// IsWaiting says whether the caller is still there.
func (c *Call) IsWaiting() bool {
	return c.listener.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&c.id)) == nil
}

func (c *Call) transfer(move func(int, []unix.Iovec, []unix.RemoteIovec, uint) (int, error), address uint64, data []byte) error {
	if len(data) == 0 {
		return nil
	}
	local, remote := []unix.Iovec{{Base: &data[0], Len: uint64(len(data))}}, []unix.RemoteIovec{{Base: uintptr(address), Len: len(data)}}
	if n, _ := move(c.Thread, local, remote, 0); n != len(data) {
		return unix.EFAULT
	}
	return nil
}

// Read fills data from the caller's memory.
func (c *Call) Read(address uint64, data []byte) error {
	return c.transfer(unix.ProcessVMReadv, address, data)
}

// Write puts data in the caller's memory.
func (c *Call) Write(address uint64, data []byte) error {
	return c.transfer(unix.ProcessVMWritev, address, data)
}

// Text reads a path or a name.
func (c *Call) Text(address uint64) (string, error) { return c.textIn(c.text[:], address) }

func (c *Call) textIn(buffer []byte, address uint64) (string, error) {
	// Each read ends with its page, since the next may not be mapped.
	const page, usual = 4096, 256
	for have := 0; have < len(buffer); {
		from := address + uint64(have)
		part := buffer[have:min(have+int(page-from%page), max(2*have, usual), len(buffer))]
		if err := c.Read(from, part); err != nil {
			return "", err
		}
		if end := bytes.IndexByte(part, 0); end >= 0 {
			return string(buffer[:have+end]), nil
		}
		have += len(part)
	}
	return "", unix.ENAMETOOLONG
}

// Words reads the arguments of a program.
func (c *Call) Words(address uint64) (words []string, err error) {
	// These are the kernel's own limits, on one word and on all.
	const maxWord, maxAll = 128 << 10, 6 << 20
	buffer := c.Buffer(maxWord)
	for size := 0; address != 0 && size < maxAll; address += 8 {
		var pointer [8]byte
		if err := c.Read(address, pointer[:]); err != nil {
			return nil, err
		}
		if pointer == [8]byte{} {
			return words, nil
		}
		word, err := c.textIn(buffer, binary.NativeEndian.Uint64(pointer[:]))
		if err != nil {
			return nil, unix.E2BIG
		}
		words, size = append(words, word), size+len(word)+len(pointer)
	}
	if address != 0 {
		return nil, unix.E2BIG
	}
	return nil, nil
}
