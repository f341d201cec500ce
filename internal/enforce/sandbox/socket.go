//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"net/netip"
	"os"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
)

// maxAddress is the size of struct sockaddr_storage.
const maxAddress = 128

// socketCall answers connect(2), bind(2) and listen(2), on a duplicate of the caller's socket.
func (s *supervisor) socketCall(c *notify.Call) (notify.Reply, error) {
	fd, err := c.Descriptor(c.Path.Dir)
	if err != nil {
		return notify.Reply{}, unix.EBADF
	}
	defer unix.Close(fd)
	// A standard stream may be a socket of the host's network.
	if network, err := unix.GetsockoptUint64(fd, unix.SOL_SOCKET, unix.SO_NETNS_COOKIE); err != nil || network != s.holder.network {
		return notify.Reply{}, cmp.Or[error](err, unix.EACCES)
	}
	if c.Op == notify.Listen {
		return notify.Return(0), s.listen(fd, int(int32(c.Args[0])))
	}
	size := int(int32(c.Args[1]))
	if size < 2 || size > maxAddress {
		return notify.Reply{}, unix.EINVAL
	}
	address := make([]byte, size)
	if err := c.Read(c.Args[0], address); err != nil {
		return notify.Reply{}, err
	}
	name, hasPath := socketPath(address)
	switch {
	case c.Op == notify.Bind && hasPath:
		return s.bindPath(c, fd, name)
	case c.Op == notify.Bind:
		return notify.Return(0), withAddress(unix.SYS_BIND, fd, address)
	case hasPath:
		return notify.Return(0), s.connectPath(c, fd, name)
	}
	if !s.mayConnect(c, address) {
		return notify.Reply{}, unix.EACCES
	}
	if to, ok := internetAddress(address); ok && isStream(fd) {
		lead := s.network.Connect
		if s.isHarness(c) {
			lead = s.network.ConnectHarness
		}
		if to, err = lead(c.Context(), to); err != nil {
			return notify.Reply{}, err
		}
		setInternetAddress(address, to)
	}
	return notify.Return(0), connect(c, fd, address)
}

func family(address []byte) uint16 { return binary.NativeEndian.Uint16(address) }

// socketPath returns the path in the address of a unix socket. An abstract name is the namespace's own.
func socketPath(address []byte) (string, bool) {
	name, _, _ := bytes.Cut(address[2:], []byte{0})
	return string(name), family(address) == unix.AF_UNIX && len(name) > 0
}

func pathAddress(name string) []byte {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
}

// hostBytes returns the part of a struct sockaddr_in or sockaddr_in6 that holds the host.
func hostBytes(address []byte) []byte {
	switch {
	case family(address) == unix.AF_INET && len(address) >= 8:
		return address[4:8]
	case family(address) == unix.AF_INET6 && len(address) >= 24:
		return address[8:24]
	}
	return nil
}

func internetAddress(address []byte) (netip.AddrPort, bool) {
	host, ok := netip.AddrFromSlice(hostBytes(address))
	if !ok {
		return netip.AddrPort{}, false
	}
	return netip.AddrPortFrom(host, binary.BigEndian.Uint16(address[2:])), true
}

func setInternetAddress(address []byte, to netip.AddrPort) {
	binary.BigEndian.PutUint16(address[2:], to.Port())
	long := to.Addr().As16()
	host := hostBytes(address)
	copy(host, long[len(long)-len(host):])
}

func isStream(fd int) bool {
	kind, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	return err == nil && kind == unix.SOCK_STREAM
}

func withAddress(call uintptr, fd int, address []byte) error {
	if _, _, errno := unix.Syscall(call, uintptr(fd), uintptr(unsafe.Pointer(&address[0])), uintptr(len(address))); errno != 0 {
		return errno
	}
	return nil
}

// connect waits, as the call does, while a server's queue is full.
func connect(c *notify.Call, fd int, address []byte) (err error) {
	if flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0); flags&unix.O_NONBLOCK != 0 {
		return withAddress(unix.SYS_CONNECT, fd, address)
	}
	interrupted := c.Wait(func() { err = withAddress(unix.SYS_CONNECT, fd, address) }, func() {
		// The first ends the wait of a TCP socket, and the second that of a unix socket once it is restarted.
		_ = unix.Shutdown(fd, unix.SHUT_RDWR)
		_ = unix.SetNonblock(fd, true)
		interruptOwnThreads()
	})
	return cmp.Or(interrupted, err)
}

// interruptOwnThreads restarts the system calls that this process waits in. Go's runtime takes the signal as harmless.
func interruptOwnThreads() {
	for _, name := range namesIn("/proc/self/task") {
		thread, _ := strconv.Atoi(name)
		_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG)
	}
}

func (s *supervisor) listen(fd, backlog int) error {
	if err := unix.Listen(fd, backlog); err != nil {
		return err
	}
	var at netip.AddrPort
	switch bound, _ := unix.Getsockname(fd); bound := bound.(type) {
	case *unix.SockaddrInet4:
		at = netip.AddrPortFrom(netip.AddrFrom4(bound.Addr), uint16(bound.Port))
	case *unix.SockaddrInet6:
		at = netip.AddrPortFrom(netip.AddrFrom16(bound.Addr), uint16(bound.Port))
	default:
		return nil
	}
	duplicate, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	socket := os.NewFile(uintptr(duplicate), "listener")
	defer socket.Close()
	s.network.Listening(socket, at)
	return nil
}

// connectPath connects to a socket that a command of this place has made. One of the host's is a way out.
func (s *supervisor) connectPath(c *notify.Call, fd int, name string) error {
	n, err := s.resolveFrom(c, unix.AT_FDCWD, name, followLink)
	if err != nil {
		return err
	}
	defer n.close()
	switch {
	case !s.byName(&n) || !s.shows(&n):
		return unix.ENOENT
	case !n.is(unix.S_IFSOCK) || (n.zone != private && !s.isOwnSpecial(&n)):
		return unix.ECONNREFUSED
	}
	return connect(c, fd, pathAddress(selfLink(n.fd)))
}

func (s *supervisor) bindPath(c *notify.Call, fd int, name string) (notify.Reply, error) {
	n, err := s.resolveFrom(c, unix.AT_FDCWD, name, asEntry)
	if err != nil {
		return notify.Reply{}, err
	}
	defer n.close()
	if s.shows(&n) {
		return notify.Reply{}, unix.EADDRINUSE
	}
	if err := s.checkFree(&n); err != nil {
		return notify.Reply{}, err
	}
	if !s.isChangedOnHost(&n) {
		// The socket must learn the caller's own spelling. Whatever the kernel then
		// finds, it can make an entry only in a private folder.
		return notify.Continue(), nil
	}
	return notify.Return(0), s.makeEntry(c, &n, gate.Regular, func(parent int, base string) error {
		// Programs ask a socket for its address, to pass it on and to remove it.
		if len(n.path) < len(unix.RawSockaddrUnix{}.Path) {
			return withAddress(unix.SYS_BIND, fd, pathAddress(n.path))
		}
		// This thread has a working folder of its own.
		if err := unix.Fchdir(parent); err != nil {
			return err
		}
		defer unix.Fchdir(s.host) //nolint:errcheck // it only lets go of the folder
		return withAddress(unix.SYS_BIND, fd, pathAddress(base))
	})
}

// specialMark returns the name under which the place records that it made a pipe or a socket.
func specialMark(dir int, name string, flags int) (string, bool) {
	var info unix.Statx_t
	if unix.Statx(dir, name, flags, unix.STATX_INO|unix.STATX_BTIME, &info) != nil {
		return "", false
	}
	// A number is given again, so the time of birth counts too.
	born := time.Unix(info.Btime.Sec, int64(info.Btime.Nsec))
	return fmt.Sprintf("made-%d-%d-%d-%d", info.Dev_major, info.Dev_minor, info.Ino, born.UnixNano()), true
}

func (s *supervisor) noteOwnSpecial(name string) {
	if mark, ok := specialMark(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW); ok {
		_ = unix.Mknodat(s.place.fd(), mark, unix.S_IFREG|0o600, 0) // without it, the command cannot use what it made
	}
}

func (s *supervisor) isOwnSpecial(n *node) bool {
	mark, ok := specialMark(n.fd, "", unix.AT_EMPTY_PATH)
	return ok && unix.Faccessat(s.place.fd(), mark, unix.F_OK, 0) == nil
}
