package trace

import "golang.org/x/sys/unix"

// The kernel's own errors for a call that a signal has cut short.
const (
	restartUnlessHandled = ^uint64(512 - 1) // -ERESTARTSYS
	restartAlways        = ^uint64(513 - 1) // -ERESTARTNOINTR
)

func changeRegisters(pid int, change func(*unix.PtraceRegs) bool) error {
	var regs unix.PtraceRegs
	if err := unix.PtraceGetRegs(pid, &regs); err != nil || !change(&regs) {
		return err
	}
	return unix.PtraceSetRegs(pid, &regs)
}

// skip makes the call at which a thread is stopped return zero without running.
func skip(pid int) error {
	return changeRegisters(pid, func(regs *unix.PtraceRegs) bool {
		regs.Orig_rax, regs.Rax = ^uint64(0), 0
		return true
	})
}

func setSecondArgument(pid int, value uint64) error {
	return changeRegisters(pid, func(regs *unix.PtraceRegs) bool {
		regs.Rsi = value
		return true
	})
}

// repeatIfCutShort has a supervised call made again after a signal's handler. No
// program expects stat(2) to fail with EINTR, as it would while it waits its turn.
func repeatIfCutShort(pid int, supervised func(number uint32) bool) {
	_ = changeRegisters(pid, func(regs *unix.PtraceRegs) bool {
		cutShort := regs.Rax == restartUnlessHandled && supervised(uint32(regs.Orig_rax))
		regs.Rax = restartAlways
		return cutShort
	})
}
