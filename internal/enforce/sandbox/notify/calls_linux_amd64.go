package notify

import "golang.org/x/sys/unix"

const auditArch = unix.AUDIT_ARCH_X86_64

// obsolete are the calls that no C library has used for many years.
func obsolete() []uint32 { return []uint32{unix.SYS_GETDENTS, unix.SYS_USELIB} }

// addOlderCalls adds the calls that newer architectures have only in their "at" form.
func addOlderCalls(all map[uint32]decoder) {
	const microsecond = 1000
	all[unix.SYS_OPEN] = func(a registers) Request {
		return Request{Op: Open, Path: named(a[0]), Flags: integer(a[1]), Args: args{a[2]}}
	}
	all[unix.SYS_CREAT] = byName(Open, unix.O_CREAT|unix.O_WRONLY|unix.O_TRUNC)
	all[unix.SYS_STAT], all[unix.SYS_LSTAT] = byName(Stat, 0), byName(Stat, noFollow)
	all[unix.SYS_ACCESS] = byName(Access, 0)
	all[unix.SYS_READLINK] = byName(ReadLink, noFollow)
	all[unix.SYS_MKDIR], all[unix.SYS_MKNOD] = byName(MakeFolder, noFollow), byName(MakeNode, noFollow)
	all[unix.SYS_SYMLINK] = func(a registers) Request {
		return Request{Op: MakeLink, Path: named(a[1]), Flags: noFollow, Args: args{a[0]}}
	}
	for number, op := range map[uint32]Op{unix.SYS_LINK: HardLink, unix.SYS_RENAME: Rename} {
		all[number] = func(a registers) Request { return Request{Op: op, Path: named(a[0]), To: named(a[1]), Flags: noFollow} }
	}
	all[unix.SYS_UNLINK], all[unix.SYS_RMDIR] = byName(Remove, noFollow), byName(Remove, noFollow|unix.AT_REMOVEDIR)
	all[unix.SYS_CHMOD] = byName(SetMode, 0)
	all[unix.SYS_CHOWN], all[unix.SYS_LCHOWN] = byName(SetOwner, 0), byName(SetOwner, noFollow)
	all[unix.SYS_UTIME] = func(a registers) Request { return Request{Op: SetTimes, Path: named(a[0]), Args: args{a[1], 0}} }
	all[unix.SYS_UTIMES] = func(a registers) Request {
		return Request{Op: SetTimes, Path: named(a[0]), Args: args{a[1], microsecond}}
	}
	all[unix.SYS_FUTIMESAT] = func(a registers) Request { return setTimes(a[0], a[1], a[2], microsecond, 0) }
}
