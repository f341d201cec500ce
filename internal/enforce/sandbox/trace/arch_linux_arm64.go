package trace

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

const auditArch = unix.AUDIT_ARCH_AARCH64

// addOlderCalls adds nothing: this architecture has only the "at" calls.
func addOlderCalls(map[uint64][]operand) {}

// skip makes the call at which a thread is stopped return without running.
func skip(pid int, errno unix.Errno) error {
	var regs unix.PtraceRegsArm64
	if err := unix.PtraceGetRegSetArm64(pid, unix.NT_PRSTATUS, &regs); err != nil {
		return err
	}
	regs.Regs[0] = -uint64(errno)
	if err := unix.PtraceSetRegSetArm64(pid, unix.NT_PRSTATUS, &regs); err != nil {
		return err
	}
	const ntSystemCall = 0x404
	none := int32(-1)
	vector := unix.Iovec{Base: (*byte)(unsafe.Pointer(&none)), Len: 4}
	if _, _, failed := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SETREGSET, uintptr(pid), ntSystemCall, uintptr(unsafe.Pointer(&vector)), 0, 0); failed != 0 {
		return failed
	}
	return nil
}
