package own

import "golang.org/x/sys/unix"

// identify does not follow a link.
func identify(path string) (identity, bool) {
	var s unix.Stat_t
	err := unix.Lstat(path, &s)
	return identity{device: uint64(s.Dev), number: s.Ino, born: s.Btim.Nano()}, err == nil
}
