//go:build linux && (amd64 || arm64)

package trace

import (
	"bytes"
	"encoding/binary"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// Op is what a system call does to a path.
type Op uint8

// The operations. One call makes one or two.
const (
	Look    Op = iota // reads its attributes
	Probe             // asks whether it may be written
	Open              // opens it, as Flags say
	Exec              // runs it
	Change            // changes its size, mode, owner or times
	Make              // makes a folder, link or node there
	Remove            // removes it
	Link              // gives it a second name
	Move              // renames it
	Replace           // renames another onto it
)

// Use is one path that a process is about to use.
type Use struct {
	PID int
	Op  Op
	// Path is absolute, as the process sees it, and not yet resolved.
	Path string
	// Follow says that a link in the last place is followed.
	Follow bool
	// Flags are those of open(2).
	Flags int
}

// operand says where a call has a path. Arguments count from one; zero is none.
type operand struct {
	op               Op
	dir, path, flags int
	noFollow         bool
	// socket says that the path stands in a socket's address.
	socket bool
}

func paths() map[uint64][]operand {
	calls := map[uint64][]operand{
		unix.SYS_OPENAT:            {{op: Open, dir: 1, path: 2, flags: 3}},
		unix.SYS_OPENAT2:           {{op: Open, dir: 1, path: 2, flags: 3}},
		unix.SYS_NEWFSTATAT:        {{op: Look, dir: 1, path: 2, flags: 4}},
		unix.SYS_STATX:             {{op: Look, dir: 1, path: 2, flags: 3}},
		unix.SYS_READLINKAT:        {{op: Look, dir: 1, path: 2, noFollow: true}},
		unix.SYS_CHDIR:             {{op: Look, path: 1}},
		unix.SYS_STATFS:            {{op: Look, path: 1}},
		unix.SYS_GETXATTR:          {{op: Look, path: 1}},
		unix.SYS_LISTXATTR:         {{op: Look, path: 1}},
		unix.SYS_LGETXATTR:         {{op: Look, path: 1, noFollow: true}},
		unix.SYS_LLISTXATTR:        {{op: Look, path: 1, noFollow: true}},
		unix.SYS_INOTIFY_ADD_WATCH: {{op: Look, path: 2}},
		unix.SYS_FACCESSAT:         {{op: Probe, dir: 1, path: 2, flags: 3}},
		unix.SYS_FACCESSAT2:        {{op: Probe, dir: 1, path: 2, flags: 3}},
		unix.SYS_EXECVE:            {{op: Exec, path: 1}},
		unix.SYS_EXECVEAT:          {{op: Exec, dir: 1, path: 2, flags: 5}},
		unix.SYS_TRUNCATE:          {{op: Change, path: 1}},
		unix.SYS_SETXATTR:          {{op: Change, path: 1}},
		unix.SYS_LSETXATTR:         {{op: Change, path: 1, noFollow: true}},
		unix.SYS_FCHMODAT:          {{op: Change, dir: 1, path: 2}},
		unix.SYS_FCHMODAT2:         {{op: Change, dir: 1, path: 2, flags: 4}},
		unix.SYS_FCHOWNAT:          {{op: Change, dir: 1, path: 2, flags: 5}},
		unix.SYS_UTIMENSAT:         {{op: Change, dir: 1, path: 2, flags: 4}},
		unix.SYS_MKDIRAT:           {{op: Make, dir: 1, path: 2, noFollow: true}},
		unix.SYS_MKNODAT:           {{op: Make, dir: 1, path: 2, noFollow: true}},
		unix.SYS_BIND:              {{op: Look, path: 2, noFollow: true, socket: true}},
		unix.SYS_SYMLINKAT:         {{op: Make, dir: 2, path: 3, noFollow: true}},
		unix.SYS_UNLINKAT:          {{op: Remove, dir: 1, path: 2, noFollow: true}},
		unix.SYS_LINKAT:            {{op: Link, dir: 1, path: 2}, {op: Make, dir: 3, path: 4, noFollow: true}},
		unix.SYS_RENAMEAT:          {{op: Move, dir: 1, path: 2, noFollow: true}, {op: Replace, dir: 3, path: 4, noFollow: true}},
		unix.SYS_RENAMEAT2:         {{op: Move, dir: 1, path: 2, noFollow: true}, {op: Replace, dir: 3, path: 4, flags: 5, noFollow: true}},
	}
	addOlderCalls(calls)
	return calls
}

// read returns the use that an operand stands for. It fails where the kernel
// will too, and where the call is about a descriptor alone.
func (o operand) read(pid int, call *syscallInfo, buf []byte) (Use, bool) {
	at := call.args[o.path-1]
	if o.socket {
		if readMemory(pid, at, buf[:2]) != 2 || binary.NativeEndian.Uint16(buf) != unix.AF_UNIX {
			return Use{}, false
		}
		at += 2
	}
	path, ok := readString(pid, at, buf)
	if !ok || path == "" {
		return Use{}, false
	}
	if path[0] != '/' {
		link := "/cwd"
		if o.dir != 0 && int32(call.args[o.dir-1]) != unix.AT_FDCWD {
			link = "/fd/" + strconv.Itoa(int(int32(call.args[o.dir-1])))
		}
		dir, err := os.Readlink(procPath(pid, link))
		if err != nil || dir[0] != '/' {
			return Use{}, false
		}
		path = dir + "/" + path
	}
	use := Use{PID: pid, Op: o.op, Path: path, Follow: !o.noFollow}
	flags := 0
	if o.flags != 0 {
		flags = int(int32(call.args[o.flags-1]))
	}
	switch o.op {
	case Open:
		if o.flags == 0 {
			flags = unix.O_CREAT | unix.O_WRONLY | unix.O_TRUNC
		} else if call.nr == unix.SYS_OPENAT2 {
			if readMemory(pid, call.args[o.flags-1], buf[:8]) != 8 {
				return Use{}, false
			}
			flags = int(binary.NativeEndian.Uint64(buf))
		}
		const exclusive = unix.O_CREAT | unix.O_EXCL
		use.Flags, use.Follow = flags, flags&unix.O_NOFOLLOW == 0 && flags&exclusive != exclusive
	case Probe:
		if flags&unix.W_OK == 0 {
			use.Op = Look
		}
	case Replace:
		if flags&unix.RENAME_EXCHANGE != 0 {
			use.Op = Move
		}
	default:
		use.Follow = use.Follow && flags&unix.AT_SYMLINK_NOFOLLOW == 0
	}
	return use, true
}

func procPath(pid int, rest string) string { return "/proc/" + strconv.Itoa(pid) + rest }

// readString reads up to each multiple of a step, so that no read spans the end of a mapping.
func readString(pid int, addr uint64, buf []byte) (string, bool) {
	const step = 512
	for have := 0; addr != 0 && have < len(buf); {
		at := addr + uint64(have)
		part := buf[have:min(have+int(step-at%step), len(buf))]
		if readMemory(pid, at, part) != len(part) {
			break
		}
		if end := bytes.IndexByte(part, 0); end >= 0 {
			return string(buf[:have+end]), true
		}
		have += len(part)
	}
	return "", false
}

func readMemory(pid int, addr uint64, buf []byte) int {
	n, _ := unix.ProcessVMReadv(pid, []unix.Iovec{{Base: &buf[0], Len: uint64(len(buf))}}, []unix.RemoteIovec{{Base: uintptr(addr), Len: len(buf)}}, 0)
	return n
}
