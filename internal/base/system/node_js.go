package system

import (
	"io/fs"
	"syscall"
	"syscall/js"
)

// Name is that of the system under Node, since runtime.GOOS is "js" on all of them.
var Name = js.Global().Get("process").Get("platform").String()

//go:wasmimport umwelt modeOf
func modeOf(path string) int32

// ModeOf returns the mode of what is at a path, without following a link there. It
// asks the npm package in one step, where os.Lstat takes dozens through syscall/js.
func ModeOf(path string) (fs.FileMode, error) {
	mode := modeOf(path)
	permissions := fs.FileMode(mode) & fs.ModePerm
	switch mode &^ int32(fs.ModePerm) {
	case 0:
		return 0, &fs.PathError{Op: "lstat", Path: path, Err: syscall.ENOENT}
	case syscall.S_IFREG:
		return permissions, nil
	case syscall.S_IFDIR:
		return permissions | fs.ModeDir, nil
	}
	return lstatMode(path) // for a rarer kind of file, or to say what failed
}
