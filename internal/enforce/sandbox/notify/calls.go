//go:build linux && (amd64 || arm64)

package notify

import "golang.org/x/sys/unix"

// Op is what a call does. The many spellings of one operation share an Op.
type Op uint8

// The operations, each with what [Call.Args] holds.
const (
	Open        Op = iota // mode; Flags are those of open(2)
	Stat                  // buffer
	Statx                 // mask, buffer
	Access                // mode
	Look                  // nothing: the call tells only that the path exists, and of its file system
	Chdir                 // nothing
	ReadLink              // buffer, size
	GetXattr              // name, buffer, size
	List                  // buffer, size
	Exec                  // argv
	MakeFolder            // mode
	MakeNode              // mode
	MakeLink              // target
	HardLink              // nothing; To is the new name
	Remove                // nothing
	Rename                // the flags of renameat2(2); To is the new name
	Truncate              // size
	SetMode               // mode
	SetOwner              // user, group
	SetTimes              // times, and the nanoseconds in one unit of their fractions (zero if they have none)
	SetXattr              // name, value, size, flags
	RemoveXattr           // name
	Connect               // address, size
	Bind                  // address, size
	Listen                // backlog
	SetUmask              // nothing; the call is about no file

	// The listener answers these itself; see [pairing].
	getCores
	setCores
)

// Path is where a call has a path.
type Path struct {
	// Dir is the descriptor from which a relative path starts, or AT_FDCWD.
	Dir int
	// Address is that of the text. With [Path.IsDescriptor] there is none.
	Address uint64
	// IsDescriptor says that the call is about Dir itself.
	IsDescriptor bool
}

// Request is a call, in the one form that all its spellings are put in.
type Request struct {
	Op       Op
	Path, To Path
	// Flags are AT_ flags, such as AT_SYMLINK_NOFOLLOW, unless the Op says otherwise.
	Flags int
	Args  [4]uint64
}

type (
	registers = [6]uint64
	args      = [4]uint64
	// A decoder puts one system call in the common form.
	decoder func(a registers) Request
)

const noFollow = unix.AT_SYMLINK_NOFOLLOW

// integer reads a register as the kernel reads an int.
func integer(register uint64) int { return int(int32(register)) }

func named(address uint64) Path   { return Path{Dir: unix.AT_FDCWD, Address: address} }
func at(dir, address uint64) Path { return Path{Dir: integer(dir), Address: address} }
func held(fd uint64) Path         { return Path{Dir: integer(fd), IsDescriptor: true} }

// byName decodes a call whose first argument is a path, and whose others are the Op's.
func byName(op Op, flags int) decoder {
	return func(a registers) Request { return Request{Op: op, Path: named(a[0]), Flags: flags, Args: args(a[1:5])} }
}

// byFolder decodes a call that starts with a folder and a path. flagsAt is the
// place of its AT_ flags, or zero.
func byFolder(op Op, flagsAt, flags int) decoder {
	return func(a registers) Request {
		r := Request{Op: op, Path: at(a[0], a[1]), Flags: flags, Args: args(a[2:])}
		if flagsAt != 0 {
			r.Flags |= integer(a[flagsAt])
		}
		return r
	}
}

func byDescriptor(op Op) decoder {
	return func(a registers) Request { return Request{Op: op, Path: held(a[0]), Args: args(a[1:5])} }
}

// setTimes decodes the calls in which a null path means the descriptor.
func setTimes(dir, path, times, unit uint64, flags int) Request {
	r := Request{Op: SetTimes, Path: at(dir, path), Flags: flags, Args: args{times, unit}}
	r.Path.IsDescriptor = path == 0 && r.Path.Dir != unix.AT_FDCWD
	return r
}

// decoders returns, by number, every call that goes to the supervisor.
func decoders() map[uint32]decoder {
	all := map[uint32]decoder{
		unix.SYS_OPENAT: func(a registers) Request {
			return Request{Op: Open, Path: at(a[0], a[1]), Flags: integer(a[2]), Args: args{a[3]}}
		},
		unix.SYS_NEWFSTATAT: byFolder(Stat, 3, 0),
		unix.SYS_STATX: func(a registers) Request {
			return Request{Op: Statx, Path: at(a[0], a[1]), Flags: integer(a[2]), Args: args{a[3], a[4]}}
		},
		unix.SYS_FACCESSAT:  byFolder(Access, 0, 0),
		unix.SYS_FACCESSAT2: byFolder(Access, 3, 0),
		unix.SYS_STATFS:     byName(Look, 0),
		unix.SYS_LISTXATTR:  byName(Look, 0),
		unix.SYS_LLISTXATTR: byName(Look, noFollow),
		unix.SYS_INOTIFY_ADD_WATCH: func(a registers) Request {
			r := Request{Op: Look, Path: named(a[1])}
			if a[2]&unix.IN_DONT_FOLLOW != 0 {
				r.Flags = noFollow
			}
			return r
		},
		unix.SYS_CHDIR:      byName(Chdir, 0),
		unix.SYS_READLINKAT: byFolder(ReadLink, 0, noFollow|unix.AT_EMPTY_PATH),
		unix.SYS_GETXATTR:   byName(GetXattr, 0),
		unix.SYS_LGETXATTR:  byName(GetXattr, noFollow),
		unix.SYS_FGETXATTR:  byDescriptor(GetXattr),
		unix.SYS_GETDENTS64: byDescriptor(List),
		unix.SYS_EXECVE:     byName(Exec, 0),
		unix.SYS_EXECVEAT:   byFolder(Exec, 4, 0),

		unix.SYS_MKDIRAT: byFolder(MakeFolder, 0, noFollow),
		unix.SYS_MKNODAT: byFolder(MakeNode, 0, noFollow),
		unix.SYS_SYMLINKAT: func(a registers) Request {
			return Request{Op: MakeLink, Path: at(a[1], a[2]), Flags: noFollow, Args: args{a[0]}}
		},
		unix.SYS_LINKAT: func(a registers) Request {
			r := Request{Op: HardLink, Path: at(a[0], a[1]), To: at(a[2], a[3]), Flags: integer(a[4])}
			if r.Flags&unix.AT_SYMLINK_FOLLOW == 0 {
				r.Flags |= noFollow
			}
			return r
		},
		unix.SYS_UNLINKAT: byFolder(Remove, 2, noFollow),
		unix.SYS_RENAMEAT: func(a registers) Request {
			return Request{Op: Rename, Path: at(a[0], a[1]), To: at(a[2], a[3]), Flags: noFollow}
		},
		unix.SYS_RENAMEAT2: func(a registers) Request {
			return Request{Op: Rename, Path: at(a[0], a[1]), To: at(a[2], a[3]), Flags: noFollow, Args: args{a[4]}}
		},

		unix.SYS_TRUNCATE:     byName(Truncate, 0),
		unix.SYS_FCHMOD:       byDescriptor(SetMode),
		unix.SYS_FCHMODAT:     byFolder(SetMode, 0, 0),
		unix.SYS_FCHMODAT2:    byFolder(SetMode, 3, 0),
		unix.SYS_FCHOWN:       byDescriptor(SetOwner),
		unix.SYS_FCHOWNAT:     byFolder(SetOwner, 4, 0),
		unix.SYS_UTIMENSAT:    func(a registers) Request { return setTimes(a[0], a[1], a[2], 1, integer(a[3])) },
		unix.SYS_SETXATTR:     byName(SetXattr, 0),
		unix.SYS_LSETXATTR:    byName(SetXattr, noFollow),
		unix.SYS_FSETXATTR:    byDescriptor(SetXattr),
		unix.SYS_REMOVEXATTR:  byName(RemoveXattr, 0),
		unix.SYS_LREMOVEXATTR: byName(RemoveXattr, noFollow),
		unix.SYS_FREMOVEXATTR: byDescriptor(RemoveXattr),

		unix.SYS_UMASK: func(registers) Request { return Request{Op: SetUmask} },

		unix.SYS_SCHED_GETAFFINITY: func(registers) Request { return Request{Op: getCores} },
		unix.SYS_SCHED_SETAFFINITY: func(registers) Request { return Request{Op: setCores} },

		unix.SYS_CONNECT: byDescriptor(Connect),
		unix.SYS_BIND:    byDescriptor(Bind),
		unix.SYS_LISTEN:  byDescriptor(Listen),
	}
	addOlderCalls(all)
	return all
}
