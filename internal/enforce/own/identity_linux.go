package own

import "golang.org/x/sys/unix"

// identify does not follow a link. It fails on a disk that keeps no time of birth.
func identify(path string) (identity, bool) {
	var s unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &s)
	id := identity{device: unix.Mkdev(s.Dev_major, s.Dev_minor), number: s.Ino, born: s.Btime.Sec*1e9 + int64(s.Btime.Nsec)}
	return id, err == nil && s.Mask&unix.STATX_BTIME != 0
}
