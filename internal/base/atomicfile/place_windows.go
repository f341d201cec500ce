package atomicfile

import "syscall"

// renameNew renames a file, and fails with [fs.ErrExist] if the name is taken.
func renameNew(from, to string) error {
	old, err := syscall.UTF16PtrFromString(from)
	if err != nil {
		return err
	}
	name, err := syscall.UTF16PtrFromString(to)
	if err != nil {
		return err
	}
	return syscall.MoveFile(old, name)
}
