//go:build linux && (amd64 || arm64)

package sandbox

import (
	"context"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Self returns a command that runs this binary again, with no variables, terminal or
// open files but those that the caller gives it. It dies with this process, and its Cancel kills it.
func Self(args ...string) (*exec.Cmd, error) {
	cmd := detached("/proc/self/exe", args)
	cmd.SysProcAttr.Pdeathsig = unix.SIGKILL
	return cmd, nil
}

// Empty is [Self] in a sandbox that has no world: no network, no other process, and no
// files but the system's programs and libraries, and one folder if that is not "".
// root is that of the world, where bubblewrap must not lie.
func Empty(root, folder string, args ...string) (*exec.Cmd, error) {
	l := &layout{root: root, links: map[string]string{}}
	bwrap, err := findBubblewrap(l)
	if err != nil {
		return nil, err
	}
	self, err := ownBinary()
	if err != nil {
		return nil, err
	}
	options := append(slices.Concat(isolation()...), "--as-pid-1", "--die-with-parent", "--proc", "/proc")
	// A build with cgo needs the libraries.
	l.findSystem()
	for _, dir := range l.system {
		options = append(options, readOnly, dir, dir)
	}
	for link, target := range l.links {
		options = append(options, symlink, target, link)
	}
	if folder != "" {
		options = append(options, "--bind-try", folder, folder)
	}
	options = append(options, "--remount-ro", "/proc", "--remount-ro", "/", "--", "/proc/self/fd/3")
	cmd := detached(bwrap, append(options, args...))
	cmd.ExtraFiles = []*os.File{self}
	return cmd, nil
}

var ownBinary = sync.OnceValues(func() (*os.File, error) { return os.Open("/proc/self/exe") })

func detached(program string, args []string) *exec.Cmd {
	// Go marks the files that it opens, and not those that this process was started with.
	for _, name := range namesIn("/proc/self/fd") {
		if fd, err := strconv.Atoi(name); err == nil && fd > 2 {
			unix.CloseOnExec(fd)
		}
	}
	cmd := exec.CommandContext(context.Background(), program, args...)
	// If bubblewrap alone is killed as it starts, its child waits for ever. So the whole group is.
	cmd.Cancel = func() error {
		// Once it has been waited for, its number may be another's.
		if err := cmd.Process.Signal(unix.Signal(0)); err != nil {
			return err
		}
		return unix.Kill(-cmd.Process.Pid, unix.SIGKILL)
	}
	cmd.Env, cmd.Dir, cmd.SysProcAttr = []string{}, "/", &unix.SysProcAttr{Setsid: true}
	return cmd
}

// Seal leaves this process, for good, only the system calls with which Go computes and
// uses the files that it has open. It can then open no file or socket, start no program,
// and signal no other process. It needs no privilege and no other program.
func Seal() error {
	filter := sealFilter(uint32(os.Getpid()))
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	// The first call is for this thread, and the second passes it on to the others.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	missed, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program)))
	switch {
	case errno != 0:
		return errno
	case missed != 0: // the id of a thread that could not take the filter
		return unix.ESRCH
	}
	return nil
}

func sealFilter(self uint32) (filter []unix.SockFilter) {
	const (
		atNumber, atArchitecture, atArguments = 0, 4, 16
		allow                                 = unix.SECCOMP_RET_ALLOW
		// Programs fall back to older calls when the kernel seems to lack one.
		missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
	)
	emit := func(code uint16, yes, no uint8, k uint32) {
		filter = append(filter, unix.SockFilter{Code: code, Jt: yes, Jf: no, K: k})
	}
	load := func(offset uint32) { emit(unix.BPF_LD|unix.BPF_W|unix.BPF_ABS, 0, 0, offset) }
	answer := func(number, k uint32) {
		emit(unix.BPF_JMP|unix.BPF_JEQ, 0, 1, number)
		emit(unix.BPF_RET, 0, 0, k)
	}
	// byArgument answers a call by the low half of one argument, which is all that the kernel reads of these.
	byArgument := func(number, argument uint32, test uint16, k, match, otherwise uint32) {
		emit(unix.BPF_JMP|unix.BPF_JEQ, 0, 4, number)
		load(atArguments + 8*argument)
		emit(unix.BPF_JMP|test, 0, 1, k)
		emit(unix.BPF_RET, 0, 0, match)
		emit(unix.BPF_RET, 0, 0, otherwise)
	}

	// Calls of another architecture have other numbers.
	load(atArchitecture)
	emit(unix.BPF_JMP|unix.BPF_JEQ, 1, 0, map[string]uint32{"amd64": unix.AUDIT_ARCH_X86_64, "arm64": unix.AUDIT_ARCH_AARCH64}[runtime.GOARCH])
	emit(unix.BPF_RET, 0, 0, missing)
	load(atNumber)
	for _, number := range []uint32{
		unix.SYS_READ, unix.SYS_WRITE, unix.SYS_CLOSE, unix.SYS_FUTEX, unix.SYS_EXIT, unix.SYS_EXIT_GROUP, unix.SYS_RESTART_SYSCALL,
		unix.SYS_MMAP, unix.SYS_MUNMAP, unix.SYS_MPROTECT, unix.SYS_BRK, unix.SYS_GETRANDOM, unix.SYS_GETRUSAGE,
		unix.SYS_NANOSLEEP, unix.SYS_CLOCK_NANOSLEEP, unix.SYS_CLOCK_GETTIME, unix.SYS_SCHED_YIELD, unix.SYS_GETPID, unix.SYS_GETTID,
		unix.SYS_RT_SIGACTION, unix.SYS_RT_SIGPROCMASK, unix.SYS_RT_SIGRETURN, unix.SYS_SIGALTSTACK,
		unix.SYS_EPOLL_CREATE1, unix.SYS_EPOLL_CTL, unix.SYS_EPOLL_PWAIT, unix.SYS_EVENTFD2,
		// The C library makes these as it starts a thread.
		unix.SYS_SET_ROBUST_LIST, unix.SYS_RSEQ, unix.SYS_SCHED_GETAFFINITY,
	} {
		answer(number, allow)
	}
	byArgument(unix.SYS_CLONE, 0, unix.BPF_JSET, unix.CLONE_THREAD, allow, missing)
	byArgument(unix.SYS_TGKILL, 0, unix.BPF_JEQ, self, allow, missing)
	// With these, root could take pages from the whole machine.
	byArgument(unix.SYS_MADVISE, 2, unix.BPF_JGE, unix.MADV_HWPOISON, missing, allow)
	answer(unix.SYS_OPENAT, unix.SECCOMP_RET_ERRNO|uint32(unix.ENOENT))
	emit(unix.BPF_RET, 0, 0, missing)
	return filter
}
