package wasi

import (
	"io"
	"io/fs"
	"os"
)

func (f *fileSystem) rename(from, to *place) error { return f.between(from, to, (*os.Root).Rename) }
func (f *fileSystem) link(from, to *place) error   { return f.between(from, to, (*os.Root).Link) }

// between acts on two places through the root of the area that holds both.
func (f *fileSystem) between(from, to *place, act func(*os.Root, string, string) error) error {
	oldPath, _ := f.rules.judge().Path(from.id)
	newPath, _ := f.rules.judge().Path(to.id)
	top, oldName := f.area(oldPath)
	other, newName := f.area(newPath)
	if top != other {
		return fs.ErrInvalid
	}
	root, err := os.OpenRoot(top)
	if err != nil {
		return err
	}
	defer root.Close()
	return act(root, oldName, newName)
}

// appendTo writes at the end of a file that was not opened for appending.
func appendTo(file *os.File, data []byte) (int, error) {
	if _, err := file.Seek(0, io.SeekEnd); err != nil {
		return 0, err
	}
	return file.Write(data)
}
