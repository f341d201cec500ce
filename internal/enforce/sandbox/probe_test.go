//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// probe is what this binary does inside a sandbox.
func probe(verb string, args []string) {
	say := func(what string, err error) { fmt.Println(what, err == nil) }
	switch verb {
	case "read":
		for _, name := range args {
			if text, err := os.ReadFile(name); err == nil {
				fmt.Printf("%s=%s\n", name, text)
			}
		}
	case "write":
		for _, name := range args {
			_ = os.MkdirAll(filepath.Dir(name), 0o755)
			_ = os.WriteFile(name, []byte("new"), 0o644)
		}
	case "save":
		for _, name := range args {
			_ = os.MkdirAll(filepath.Dir(name), 0o755)
			if os.WriteFile(name+".tmp~", []byte("new"), 0o644) == nil && os.Rename(name+".tmp~", name) != nil {
				_ = os.Remove(name + ".tmp~")
			}
		}
	case "delete":
		for _, name := range args {
			_ = os.Remove(name)
		}
	case "dial":
		for _, address := range args {
			network, address, _ := strings.Cut(address, ":")
			_, err := net.DialTimeout(network, address, time.Second)
			say(network, err)
		}
	case "bind":
		_, err := net.Listen("unix", args[0])
		if err == nil {
			_, err = net.Dial("unix", args[0])
		}
		say("bound", err)
	case "address":
		listener, err := net.Listen("unix", args[0])
		must(err)
		fmt.Println(listener.Addr())
	case "relink":
		fd, err := unix.Open(args[0], unix.O_WRONLY, 0)
		must(errors.Join(err, os.Remove(args[0])))
		say("linked", unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, args[1], unix.AT_SYMLINK_FOLLOW))
	case "park":
		// It keeps a descriptor in a socket, and nowhere else, while it reads a file.
		pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		must(err)
		fd, err := unix.Open(args[0], unix.O_WRONLY, 0)
		must(errors.Join(err, unix.Sendmsg(pair[0], []byte{0}, unix.UnixRights(fd), nil, 0), unix.Close(fd)))
		_, err = os.ReadFile(args[1])
		say("read", err)
	case "send":
		fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM, 0)
		must(err)
		say("sent", unix.Sendto(fd, []byte("x"), 0, &unix.SockaddrUnix{Name: args[0]}))
	case "serve":
		listener, err := net.Listen("tcp", args[0])
		must(err)
		fmt.Println("serving")
		_, _ = os.Stdout.Close(), os.Stderr.Close()
		for ; err == nil; _, err = listener.Accept() {
			continue
		}
	case "cores":
		cores()
	case "signalled":
		signalled()
	case "operate":
		seed, _ := strconv.Atoi(args[0])
		operate(uint64(seed))
	case "race":
		race(args[0])
	case "undumpable":
		must(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		dir, err := os.OpenRoot(args[0])
		must(err)
		text, _ := dir.ReadFile(args[1])
		fmt.Printf("%s", text)
	case "type":
		key := byte('x')
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, unix.TIOCSTI, uintptr(unsafe.Pointer(&key)))
		fmt.Println("typing:", errno)
	case "snapshot":
		const btrfsSnapshot = 0x50009417
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, 0, btrfsSnapshot, 0)
		fmt.Println("snapshot:", errno)
	case "memfd":
		program, err := os.ReadFile(args[0])
		must(err)
		fd, err := unix.MemfdCreate("cat", 0)
		must(err)
		_, err = unix.Write(fd, program)
		must(err)
		say("memfd", unix.Exec("/proc/self/fd/"+strconv.Itoa(fd), []string{"echo", "ran"}, nil))
	case "hold":
		size, _ := strconv.Atoi(args[0])
		block, err := unix.Mmap(-1, 0, size<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_POPULATE)
		must(err)
		pause, _ := time.ParseDuration(args[1])
		time.Sleep(pause)
		fmt.Println("held", len(block)>>20)
	case "open":
		count, _ := strconv.Atoi(args[0])
		var err error
		for i := 0; i < count && err == nil; i++ {
			_, err = unix.Dup(0)
		}
		pause, _ := time.ParseDuration(args[1])
		time.Sleep(pause)
		say("opened", err)
	}
}
