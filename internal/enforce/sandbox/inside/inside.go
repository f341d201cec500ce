//go:build linux && (amd64 || arm64)

package inside

import (
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The first byte of each message to the supervisor.
const (
	Hello    = 'h' // carries the process's id, as credentials
	Ready    = 'r' // carries the proxy's listener, if one was asked for
	Failed   = 'f' // a reason follows: the process could not be confined
	NotBegun = 'x' // an errno follows, in one byte: the command did not start
)

// During init this goroutine is locked to the main thread, the only one that
// is traced and confined. The others end with the exec.
func init() {
	if len(os.Args) != 2 || os.Args[1] != Marker {
		return
	}
	spec, step, err := confine()
	if err != nil {
		_, _ = unix.Write(ControlFD, append([]byte{Failed}, step+": "+err.Error()...))
		os.Exit(125)
	}
	if err = unix.Chdir(spec.Dir); err == nil {
		err = syscall.Exec(spec.Program, spec.Argv, spec.Env)
	}
	errno, _ := err.(syscall.Errno) //nolint:errorlint // both calls return a bare errno
	_, _ = unix.Write(ControlFD, []byte{NotBegun, byte(errno)})
	os.Exit(126)
}

type control struct{}

func (control) Read(b []byte) (int, error) {
	for {
		n, err := unix.Read(ControlFD, b)
		switch {
		case err == unix.EINTR: //nolint:errorlint // a bare errno
		case err != nil:
			return 0, err
		case n == 0:
			return 0, io.EOF
		default:
			return n, nil
		}
	}
}

func receive() (*Spec, error) {
	if _, err := unix.Write(ControlFD, []byte{Hello}); err != nil {
		return nil, err
	}
	return decode(control{})
}

// confine names the step that failed, if one did.
func confine() (spec *Spec, step string, err error) {
	if spec, err = receive(); err != nil {
		return nil, "reading the plan", err
	}
	var rights []byte
	if spec.ProxyPort != 0 {
		listener, err := listen(int(spec.ProxyPort))
		if err != nil {
			return nil, "opening the proxy's port", err
		}
		rights = unix.UnixRights(listener)
	}
	if err := dropRoot(); err != nil {
		return nil, "giving up root's powers", err
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return nil, "setting no_new_privs", err
	}
	if err := landlock(spec.Writable); err != nil {
		return nil, "applying Landlock", err
	}
	if err := unix.CloseRange(ControlFD, ^uint(0)>>32, unix.CLOSE_RANGE_CLOEXEC); err != nil {
		return nil, "closing inherited files, which needs Linux 5.11", err
	}
	if err := limitFiles(spec.MaxFDs); err != nil {
		return nil, "applying max-fds", err
	}
	// Bubblewrap runs with signals blocked, so that Ctrl-C is the command's alone.
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return nil, "unblocking signals", err
	}
	filter := unix.SockFprog{Len: uint16(len(spec.Filter) / 8), Filter: (*unix.SockFilter)(unsafe.Pointer(&spec.Filter[0]))}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(&filter))); errno != 0 {
		return nil, "applying the seccomp filter", errno
	}
	return spec, "answering the supervisor", unix.Sendmsg(ControlFD, []byte{Ready}, rights, nil, 0)
}

func listen(port int) (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	if err := unix.Bind(fd, &unix.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		return -1, err
	}
	return fd, unix.Listen(fd, unix.SOMAXCONN)
}

func limitFiles(limit uint64) error {
	if limit == 0 {
		return nil
	}
	var now syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &now); err != nil {
		return err
	}
	limit = min(limit, now.Max)
	return syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: limit, Max: limit})
}

// dropRoot makes the device nodes read-only, since root owns them and needs no
// capability to change their modes on the host, and then drops every capability.
func dropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/dev", unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/dev/shm", 0, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	for _, held := range []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SETPCAP} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, held, 0, 0, 0); err != nil {
			return err
		}
	}
	var none [2]unix.CapUserData
	return unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0])
}
