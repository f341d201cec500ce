package trace

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

func setRegister(pid, index int, value uint64) error {
	var regs unix.PtraceRegsArm64
	if err := unix.PtraceGetRegSetArm64(pid, unix.NT_PRSTATUS, &regs); err != nil {
		return err
	}
	regs.Regs[index] = value
	return unix.PtraceSetRegSetArm64(pid, unix.NT_PRSTATUS, &regs)
}

func setSecondArgument(pid int, value uint64) error { return setRegister(pid, 1, value) }

// repeatIfCutShort does nothing: here the kernel settles that before it tells the tracer.
func repeatIfCutShort(int, func(number uint32) bool) {}

// skip makes the call at which a thread is stopped return zero without running.
func skip(pid int) error {
	if err := setRegister(pid, 0, 0); err != nil {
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
