//go:build linux && (amd64 || arm64)

package notify

import (
	"encoding/binary"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// The filter's answers.
const (
	allow       = unix.SECCOMP_RET_ALLOW
	supervise   = unix.SECCOMP_RET_USER_NOTIF
	trace       = unix.SECCOMP_RET_TRACE
	pretend     = unix.SECCOMP_RET_ERRNO
	forbidden   = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	unsupported = unix.SECCOMP_RET_ERRNO | uint32(unix.EOPNOTSUPP)
	// Programs fall back to older calls when the kernel seems to lack one.
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

const (
	ioprioGroup = 2 // IOPRIO_WHO_PGRP

	namespaces = unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET |
		unix.CLONE_NEWIPC | unix.CLONE_NEWUTS | unix.CLONE_NEWCGROUP

	// These requests change a file through a descriptor that is open only for reading.
	setFileAttributes = 0x401c5820 // FS_IOC_FSSETXATTR
	setFileVersion    = 0x40087602 // FS_IOC_SETVERSION
	// These copy a whole folder, with its hidden files, where that is a subvolume.
	btrfsSnapshot, btrfsSnapshot2 = 0x50009401, 0x50009417 // BTRFS_IOC_SNAP_CREATE and its second version
	bcachefsSnapshot              = 0x4020bc10             // BCH_IOCTL_SUBVOLUME_CREATE
)

// program is classic BPF.
type program []byte

func (p *program) emit(code uint16, yes, no uint8, k uint32) {
	*p = binary.NativeEndian.AppendUint32(append(binary.NativeEndian.AppendUint16(*p, code), yes, no), k)
}

func (p *program) load(offset uint32) { p.emit(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, 0, 0, offset) }
func (p *program) answer(k uint32)    { p.emit(unix.BPF_RET, 0, 0, k) }

// always gives one answer to some calls.
func (p *program) always(answer uint32, calls ...uint32) {
	for i, number := range calls {
		past := uint8(0)
		if i == len(calls)-1 {
			past = 1
		}
		p.emit(unix.BPF_JMP|unix.BPF_JEQ, uint8(len(calls)-1-i), past, number)
	}
	p.answer(answer)
}

// byArgument answers a call by the low half of one argument, which is all that
// the kernel reads of those tested here.
func (p *program) byArgument(number, arg uint32, test uint16, match, otherwise uint32, values ...uint32) {
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 0, uint8(len(values)+3), number)
	p.load(16 + 8*arg)
	for i, value := range values {
		p.emit(unix.BPF_JMP|test, uint8(len(values)-i), 0, value)
	}
	p.answer(otherwise)
	p.answer(match)
}

// Options vary the filter.
type Options struct {
	// CountsMemory turns off the kinds of memory that no cap could count.
	CountsMemory bool
	// LeavesLstat lets the kernel answer lstat(2), also about a hidden file.
	LeavesLstat bool
}

// Filter returns the seccomp program of a confined process. It also needs a
// tracer; see package trace.
func Filter(opts Options) []byte {
	var p program
	// Calls of another architecture have other numbers.
	p.load(4)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 1, 0, auditArch)
	p.answer(missing)
	p.load(0)
	p.emit(unix.BPF_JMP|unix.BPF_JGT, 0, 1, unix.SYS_MSEAL)
	p.answer(missing) // newer than this list, or x32

	// This is how C libraries spell fstat, which is too common to stop at.
	left := []uint32{unix.AT_EMPTY_PATH}
	if opts.LeavesLstat {
		left = append(left, unix.AT_SYMLINK_NOFOLLOW)
	}
	p.byArgument(unix.SYS_NEWFSTATAT, 3, unix.BPF_JEQ, allow, supervise, left...)
	p.byArgument(unix.SYS_STATX, 2, unix.BPF_JEQ, allow, supervise, unix.AT_EMPTY_PATH)
	p.always(supervise, slices.Sorted(maps.Keys(decoders()))...)

	// An untraced child would escape the check on programs, and the caps. One that
	// took another parent would pass for that one's child.
	p.byArgument(unix.SYS_CLONE, 0, unix.BPF_JSET, forbidden, allow, namespaces|unix.CLONE_UNTRACED|unix.CLONE_PARENT)
	p.byArgument(unix.SYS_UNSHARE, 0, unix.BPF_JSET, forbidden, allow, namespaces|unix.CLONE_NEWTIME)
	// The first four would type into the terminal, or outlast the run on it.
	p.byArgument(unix.SYS_IOCTL, 1, unix.BPF_JEQ, forbidden, allow, unix.TIOCSTI, unix.TIOCLINUX, unix.TIOCSETD, unix.TIOCCONS,
		unix.FS_IOC_SETFLAGS, setFileAttributes, setFileVersion, unix.FS_IOC_ENABLE_VERITY, unix.FS_IOC_SET_ENCRYPTION_POLICY,
		btrfsSnapshot, btrfsSnapshot2, bcachefsSnapshot)
	p.sockets()
	// The process group can hold processes of the host.
	p.byArgument(unix.SYS_KILL, 0, unix.BPF_JEQ, trace, allow, 0)
	p.byArgument(unix.SYS_SETPRIORITY, 0, unix.BPF_JEQ, forbidden, allow, unix.PRIO_PGRP)
	p.byArgument(unix.SYS_IOPRIO_SET, 0, unix.BPF_JEQ, forbidden, allow, ioprioGroup)
	// An ordinary user could not read the memory of such a process, so it only seems to work.
	p.byArgument(unix.SYS_PRCTL, 0, unix.BPF_JEQ, pretend, allow, unix.PR_SET_DUMPABLE)

	// Each of these reaches a file without the supervisor. A program's own Landlock
	// rules would not bind the supervisor, so it is told that there are none.
	p.always(missing, append(obsolete(), unix.SYS_OPENAT2, unix.SYS_OPEN_TREE, unix.SYS_NAME_TO_HANDLE_AT, unix.SYS_FANOTIFY_INIT,
		unix.SYS_IO_URING_SETUP, unix.SYS_IO_URING_ENTER, unix.SYS_IO_URING_REGISTER, unix.SYS_LANDLOCK_CREATE_RULESET,
		// Asynchronous reads could write to a path while its thread waits.
		unix.SYS_IO_SETUP, unix.SYS_CLONE3, unix.SYS_KEYCTL, unix.SYS_ADD_KEY, unix.SYS_REQUEST_KEY)...)
	p.always(forbidden, unix.SYS_PTRACE, unix.SYS_PROCESS_VM_READV, unix.SYS_PROCESS_VM_WRITEV, unix.SYS_PIDFD_GETFD,
		unix.SYS_SETNS, unix.SYS_BPF, unix.SYS_PERF_EVENT_OPEN, unix.SYS_USERFAULTFD, unix.SYS_SYSLOG, unix.SYS_OPEN_BY_HANDLE_AT,
		unix.SYS_MOUNT, unix.SYS_UMOUNT2, unix.SYS_CHROOT, unix.SYS_PIVOT_ROOT, unix.SYS_QUOTACTL)
	if opts.CountsMemory {
		// Memory in these belongs to no process.
		p.always(missing, unix.SYS_MEMFD_CREATE, unix.SYS_MEMFD_SECRET, unix.SYS_SHMGET, unix.SYS_MSGGET)
	}
	p.answer(allow)
	return p
}

// sockets leaves connect(2) as the only way to a socket's address.
func (p *program) sockets() {
	// The tracer changes a unix datagram socket, which could send to any path,
	// into one that must connect. Both SOCK_DGRAM and SOCK_RAW make one.
	const typeMask = 0xf
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 1, 0, unix.SYS_SOCKET)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 0, 12, unix.SYS_SOCKETPAIR)
	p.load(16)
	// Other families, vsock above all, are not held in by a network namespace.
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 9, 0, unix.AF_INET)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 8, 0, unix.AF_INET6)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 7, 0, unix.AF_NETLINK)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 1, 0, unix.AF_UNIX)
	p.answer(unix.SECCOMP_RET_ERRNO | uint32(unix.EAFNOSUPPORT))
	p.load(24)
	p.emit(unix.BPF_ALU|unix.BPF_AND, 0, 0, typeMask)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 2, 0, unix.SOCK_STREAM)
	p.emit(unix.BPF_JMP|unix.BPF_JEQ, 1, 0, unix.SOCK_SEQPACKET)
	p.answer(trace)
	p.answer(allow)

	// TCP Fast Open connects as it sends.
	p.byArgument(unix.SYS_SENDTO, 3, unix.BPF_JSET, unsupported, allow, unix.MSG_FASTOPEN)
	p.byArgument(unix.SYS_SENDMSG, 2, unix.BPF_JSET, unsupported, allow, unix.MSG_FASTOPEN)
	p.byArgument(unix.SYS_SENDMMSG, 3, unix.BPF_JSET, unsupported, allow, unix.MSG_FASTOPEN)
}
