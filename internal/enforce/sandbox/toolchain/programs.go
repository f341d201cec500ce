package toolchain

import (
	"cmp"
	"path"
	"strings"
)

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// findPrograms shows each folder on PATH, with the parts beside it that programs are made of.
func (f *finder) findPrograms() {
	f.env["PATH"] = cmp.Or(f.host["PATH"], defaultPath)
	for dir := range strings.SplitSeq(f.env["PATH"], ":") {
		at := f.resolve(dir)
		if !at.isDir || f.provided(at.real) || within(f.Home, at.real) || within(f.Root, at.real) {
			continue
		}
		f.keepLinks(at)
		f.folders = append(f.folders, at.real)
		for _, part := range []string{"lib", "libexec", "include", "versions"} {
			if beside := path.Join(path.Dir(at.real), part); f.look(beside).mode.IsDir() && path.Dir(at.real) != f.Home {
				f.folders = append(f.folders, beside)
			}
		}
	}
}
