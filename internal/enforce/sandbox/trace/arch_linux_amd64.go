package trace

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// addOlderCalls adds the calls that newer architectures have only in their "at" form.
func addOlderCalls(calls map[uint64][]operand) {
	for op, numbers := range map[operand][]uint64{
		{op: Open, path: 1, flags: 2}:         {unix.SYS_OPEN},
		{op: Open, path: 1}:                   {unix.SYS_CREAT},
		{op: Look, path: 1}:                   {unix.SYS_STAT},
		{op: Look, path: 1, noFollow: true}:   {unix.SYS_LSTAT, unix.SYS_READLINK},
		{op: Probe, path: 1, flags: 2}:        {unix.SYS_ACCESS},
		{op: Change, path: 1}:                 {unix.SYS_CHMOD, unix.SYS_CHOWN, unix.SYS_UTIME, unix.SYS_UTIMES},
		{op: Change, path: 1, noFollow: true}: {unix.SYS_LCHOWN},
		{op: Change, dir: 1, path: 2}:         {unix.SYS_FUTIMESAT},
		{op: Make, path: 1, noFollow: true}:   {unix.SYS_MKDIR, unix.SYS_MKNOD},
		{op: Make, path: 2, noFollow: true}:   {unix.SYS_SYMLINK},
		{op: Remove, path: 1, noFollow: true}: {unix.SYS_UNLINK, unix.SYS_RMDIR},
	} {
		for _, nr := range numbers {
			calls[nr] = []operand{op}
		}
	}
	calls[unix.SYS_LINK] = []operand{{op: Link, path: 1, noFollow: true}, {op: Make, path: 2, noFollow: true}}
	calls[unix.SYS_RENAME] = []operand{{op: Move, path: 1, noFollow: true}, {op: Replace, path: 2, noFollow: true}}
}

// skip makes the call at which a thread is stopped return without running.
func skip(pid int, errno unix.Errno) error {
	var regs unix.PtraceRegs
	if err := unix.PtraceGetRegs(pid, &regs); err != nil {
		return err
	}
	regs.Orig_rax, regs.Rax = ^uint64(0), -uint64(errno)
	return unix.PtraceSetRegs(pid, &regs)
}
