//go:build linux

package gitview

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// standIn returns a file in memory that holds some bytes, open for reading. Nobody can change them.
func standIn(content []byte, modified *unix.Timespec) (*os.File, error) {
	fd, err := unix.MemfdCreate("git", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "git")
	defer file.Close()
	if _, err = file.Write(content); err == nil && modified != nil {
		err = unix.UtimesNano(selfLink(fd), []unix.Timespec{*modified, *modified})
	}
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_WRITE|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW)
	}
	if err != nil {
		return nil, err
	}
	return reopen(file)
}

func selfLink(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// reopen opens a file again for reading, with a position of its own.
func reopen(file *os.File) (*os.File, error) {
	defer runtime.KeepAlive(file)
	return os.Open(selfLink(int(file.Fd())))
}

// openExactly opens a regular file through no link, since a confined command may be swapping its path.
func openExactly(name string, flags int) (*os.File, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC | unix.O_NONBLOCK), Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &how)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: name, Err: err}
	}
	file := os.NewFile(uintptr(fd), name)
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		_ = file.Close() // nothing was written
		return nil, &os.PathError{Op: "open", Path: name, Err: syscall.EINVAL}
	}
	return file, nil
}

// maxFile is the size in bytes of the largest index that is read, which is for some ten million files.
const maxFile = 1 << 30

// readAll reads an open file without moving its position, which the program may share.
func readAll(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFile {
		return nil, fmt.Errorf("%s is larger than %d bytes", file.Name(), maxFile)
	}
	content := make([]byte, info.Size())
	_, err = file.ReadAt(content, 0)
	return content, err
}

func readExactly(name string) ([]byte, error) {
	file, err := openExactly(name, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readAll(file)
}
