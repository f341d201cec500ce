//go:build linux && (amd64 || arm64)

package trace

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

const (
	allow     = unix.SECCOMP_RET_ALLOW
	stop      = unix.SECCOMP_RET_TRACE
	forbidden = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	// Programs fall back to older calls when the kernel seems to lack one.
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)

	ioprioGroup = 2 // IOPRIO_WHO_PGRP

	namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP
)

// program is classic BPF.
type program []byte

func (p *program) emit(code uint16, yes, no uint8, k uint32) {
	*p = binary.NativeEndian.AppendUint32(append(binary.NativeEndian.AppendUint16(*p, code), yes, no), k)
}

func (p *program) load(offset uint32) { p.emit(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, 0, 0, offset) }
func (p *program) answer(k uint32)    { p.emit(unix.BPF_RET, 0, 0, k) }

// always gives one answer to some calls.
func (p *program) always(answer uint32, calls ...uint64) {
	for i, nr := range calls {
		past := uint8(0)
		if i == len(calls)-1 {
			past = 1
		}
		p.emit(unix.BPF_JMP|unix.BPF_JEQ, uint8(len(calls)-1-i), past, uint32(nr))
	}
	p.answer(answer)
}

// byArgument answers a call by the low half of one argument, which is all that
// the kernel reads of those tested here.
func (p *program) byArgument(nr, arg uint32, test uint16, match, otherwise uint32, values ...uint32) {
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 0, uint8(len(values)+3), nr)
	p.load(16 + 8*arg)
	for i, value := range values {
		p.emit(unix.BPF_JMP|test, uint8(len(values)-i), 0, value)
	}
	p.answer(otherwise)
	p.answer(match)
}

// Filter returns the seccomp program that the traced process must install.
func Filter(caps Caps) []byte {
	var p program
	// Calls of another architecture have other numbers.
	p.load(4)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 1, 0, auditArch)
	p.answer(missing)
	p.load(0)
	p.emit(unix.BPF_JMP|unix.BPF_JGT, 0, 1, unix.SYS_MSEAL)
	p.answer(missing) // newer than this list, or x32

	// An untraced child would escape the check on programs, and the caps.
	p.byArgument(unix.SYS_CLONE, 0, unix.BPF_JSET, forbidden, allow, namespaces|unix.CLONE_UNTRACED)
	p.byArgument(unix.SYS_UNSHARE, 0, unix.BPF_JSET, forbidden, allow, namespaces|unix.CLONE_NEWTIME)
	// These would type into the terminal, or outlast the run on it.
	p.byArgument(unix.SYS_IOCTL, 1, unix.BPF_JEQ, forbidden, allow, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD, unix.TIOCCONS)
	// Other families, vsock above all, are not held in by a network namespace.
	p.byArgument(unix.SYS_SOCKET, 0, unix.BPF_JEQ, allow, unix.SECCOMP_RET_ERRNO|uint32(unix.EAFNOSUPPORT),
		unix.AF_UNIX, unix.AF_INET, unix.AF_INET6, unix.AF_NETLINK)
	// The process group can hold processes of the host.
	p.byArgument(unix.SYS_KILL, 0, unix.BPF_JEQ, stop, allow, 0)
	p.byArgument(unix.SYS_SETPRIORITY, 0, unix.BPF_JEQ, forbidden, allow, unix.PRIO_PGRP)
	p.byArgument(unix.SYS_IOPRIO_SET, 0, unix.BPF_JEQ, forbidden, allow, ioprioGroup)
	// An ordinary user could not read the descriptors of such a process, so it only seems to work.
	p.byArgument(unix.SYS_PRCTL, 0, unix.BPF_JEQ, unix.SECCOMP_RET_ERRNO, allow, unix.PR_SET_DUMPABLE)
	// This is how C libraries spell fstat, which is too common to stop at.
	p.byArgument(unix.SYS_NEWFSTATAT, 3, unix.BPF_JEQ, allow, stop, unix.AT_EMPTY_PATH)
	p.byArgument(unix.SYS_STATX, 2, unix.BPF_JEQ, allow, stop, unix.AT_EMPTY_PATH)

	p.always(stop, slices.Sorted(maps.Keys(paths()))...)
	p.always(missing, unix.SYS_CLONE3, unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER,
		unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY)
	p.always(forbidden, unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
		unix.SYS_SETNS, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_OPEN_BY_HANDLE_AT)
	if caps.Memory > 0 {
		// Memory in these belongs to no process, so it could not be counted.
		p.always(missing, unix.SYS_MEMFD_CREATE, unix.SYS_MEMFD_SECRET, unix.SYS_SHMGET, unix.SYS_MSGGET)
	}
	p.answer(allow)
	return p
}
