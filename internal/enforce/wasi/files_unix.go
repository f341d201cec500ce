//go:build unix

package wasi

import (
	"os"

	"golang.org/x/sys/unix"
)

// An os.Root cannot rename or link between two open folders, and would look both paths up again.

func (*fileSystem) rename(from, to *place) error { return between(from, to, unix.Renameat) }

func (*fileSystem) link(from, to *place) error {
	return between(from, to, func(a int, old string, b int, name string) error { return unix.Linkat(a, old, b, name, 0) })
}

func between(from, to *place, act func(int, string, int, string) error) error {
	var dirs [2]*os.File
	for i, p := range []*place{from, to} {
		dir, err := p.parent.Open(".")
		if err != nil {
			return err
		}
		defer dir.Close()
		dirs[i] = dir
	}
	return act(int(dirs[0].Fd()), from.name, int(dirs[1].Fd()), to.name)
}

// appendTo writes at the end of a file that was not opened for appending, and loses nothing that another process appends.
func appendTo(file *os.File, data []byte) (int, error) {
	flags, err := unix.FcntlInt(file.Fd(), unix.F_GETFL, 0)
	if err == nil {
		_, err = unix.FcntlInt(file.Fd(), unix.F_SETFL, flags|unix.O_APPEND)
	}
	if err != nil {
		return 0, err
	}
	defer unix.FcntlInt(file.Fd(), unix.F_SETFL, flags) //nolint:errcheck // it has just worked
	return file.Write(data)
}
