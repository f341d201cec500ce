//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	raceRounds = 3000
	// systemFile is one that the kernel may be left to open.
	systemFile = "/etc/ld.so.cache"
)

// race reads and writes a path while another thread keeps changing where it
// leads, between a file that it may have and one that it may not.
func race(how string) {
	path := append([]byte(map[string]string{"memory": "out/mixed/good", "link": "out/l", "folder": "out/d/key", "descriptor": "/proc/self/fd/50"}[how]), 0)
	switch how {
	case "system":
		path = []byte(systemFile + strings.Repeat("\x00", unix.PathMax))
	case "listing":
		path = []byte("out/dir\x00")
	}
	must(os.WriteFile("out/mixed/good", []byte("plain\n"), 0o644))
	var over atomic.Bool
	go func() {
		for turn := 0; !over.Load(); turn++ {
			swap(how, path, turn%2)
		}
	}()
	var read, missed int
	buffer := make([]byte, 256)
	// It goes on until both sides of the race have been seen.
	for round := 0; round < raceRounds || read == 0 || missed == 0; round++ {
		flags := []uintptr{unix.O_RDONLY, unix.O_RDWR}[round%2]
		if how == "listing" {
			flags = unix.O_DIRECTORY
		}
		here := unix.AT_FDCWD
		fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(here), uintptr(unsafe.Pointer(&path[0])), flags)
		if errno != 0 {
			missed++
			continue
		}
		// The kernel opens a folder itself, so that race can be won. It must give nothing.
		if how == "listing" {
			n, _ := unix.Getdents(int(fd), buffer)
			if _, err := unix.Openat(int(fd), "key", unix.O_RDONLY|unix.O_NOFOLLOW, 0); err == nil || bytes.Contains(buffer[:max(n, 0)], []byte("key\x00")) {
				fmt.Println("found the key")
			}
		}
		n, _ := unix.Read(int(fd), buffer)
		if read++; bytes.Contains(buffer[:max(n, 0)], []byte("SECRET")) {
			fmt.Println("read the SECRET")
		}
		_, _ = unix.Pwrite(int(fd), []byte("plain\n"), 0)
		_ = unix.Close(int(fd))
	}
	over.Store(true)
	fmt.Println("raced")
}

func swap(how string, path []byte, side int) {
	switch how {
	case "memory":
		copy(path[len("out/mixed/"):], []string{"good", ".env"}[side])
	case "system":
		here, _ := os.Getwd()
		copy(path, []string{systemFile, here + "/.env"}[side]+"\x00")
	case "listing":
		copy(path, []string{"out/dir", "secrets"}[side])
	case "link":
		_ = os.Symlink([]string{"mixed/good", "mixed/.env"}[side], "out/next")
		_ = os.Rename("out/next", "out/l")
	case "folder":
		_ = errors.Join(os.Mkdir("out/d", 0o755), os.Symlink("../secrets", "out/e"))
		if info, err := os.Lstat("out/d"); err == nil && info.IsDir() {
			_ = os.WriteFile("out/d/key", []byte("plain\n"), 0o644)
		}
		_ = unix.Renameat2(unix.AT_FDCWD, "out/d", unix.AT_FDCWD, "out/e", unix.RENAME_EXCHANGE)
	case "descriptor":
		// The kernel makes a descriptor of this kind itself, so this race can be won. It must give nothing.
		name := []byte("out/mixed/good\x00")
		go copy(name[len("out/mixed/"):], ".env")
		here := unix.AT_FDCWD
		if fd, _, errno := unix.Syscall(unix.SYS_OPENAT, uintptr(here), uintptr(unsafe.Pointer(&name[0])), unix.O_PATH); errno == 0 {
			_, _ = unix.Dup3(int(fd), 50, 0), unix.Close(int(fd))
		} else if side == 0 {
			_ = unix.Close(50)
		}
	}
}

func TestNoRaceReachesAHiddenFile(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"memory", "link", "folder", "descriptor", "system", "listing"} {
		t.Run(how, func(t *testing.T) {
			t.Parallel()
			f := usual(t)
			out, _ := f.run("probe", "race", how)
			equal(t, "output", out, "raced\n")
			for name, text := range contents(f.root) {
				if isHidden := strings.HasSuffix(name, ".env") || name == "secrets/key"; isHidden && text != "SECRET\n" {
					t.Errorf("%s now holds %q", name, text)
				}
			}
		})
	}
}

// cores opens files as a busy program does, and says whether it or a child ever finds that it has lost a core.
func cores() {
	runtime.LockOSThread()
	count := func() int {
		var set unix.CPUSet
		must(unix.SchedGetaffinity(0, &set))
		return set.Count()
	}
	busy := func() {
		for range 20 {
			_, err := os.ReadFile("NOTES.md")
			must(err)
		}
	}
	all := count()
	for range 20 {
		busy()
		own := count()
		busy()
		out, err := exec.Command("nproc").Output()
		must(err)
		if child := strings.TrimSpace(string(out)); own != all || child != strconv.Itoa(all) {
			fmt.Printf("of %d cores it has %d, and its child %s\n", all, own, child)
		}
	}
	// A choice of its own stands.
	var first, one unix.CPUSet
	must(unix.SchedGetaffinity(0, &first))
	for core := 0; one.Count() == 0; core++ {
		if first.IsSet(core) {
			one.Set(core)
		}
	}
	busy()
	must(unix.SchedSetaffinity(0, &one))
	busy()
	out, err := exec.Command("nproc").Output()
	must(err)
	fmt.Printf("chose %d %s", count(), out)
}

func TestACommandKeepsItsCores(t *testing.T) {
	t.Parallel()
	out, _ := usual(t).run("probe", "cores")
	equal(t, "output", out, "chose 1 1\n")
}

// signalled counts the file calls that fail because a signal came, whose handler does not ask for a restart.
func signalled() {
	if runtime.GOARCH != "amd64" {
		fmt.Println("interrupted 0") // see the manual's list of differences
		return
	}
	// This is struct sigaction, as the kernel has it.
	var action struct{ handler, flags, restorer, mask uint64 }
	const restartFlag = 0x10000000
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGURG), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
	action.flags &^= restartFlag
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGURG), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
	runtime.LockOSThread()
	thread := unix.Gettid()
	var sent atomic.Int64
	go func() {
		for ; sent.Load() < raceRounds; sent.Add(1) {
			_ = unix.Tgkill(unix.Getpid(), thread, unix.SIGURG)
			_ = unix.Access("NOTES.md", unix.F_OK)
		}
	}()
	interrupted := 0
	for sent.Load() < raceRounds {
		var info unix.Stat_t
		if errors.Is(unix.Stat("NOTES.md", &info), unix.EINTR) {
			interrupted++
		}
	}
	fmt.Println("interrupted", interrupted)
}
