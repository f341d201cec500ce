//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// consolePath is the name of the host's terminal inside, as in a container. Its own
// may be that of another terminal there, since the sandbox has a /dev/pts to itself.
const consolePath = "/dev/console"

// console returns the host's path of the terminal that is among the command's streams, or "".
func (s *supervisor) console() string {
	for _, stream := range []any{s.opts.Stdin, s.opts.Stdout, s.opts.Stderr} {
		file, isFile := stream.(*os.File)
		if !isFile {
			continue
		}
		if _, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS); err == nil {
			return pathOf(int(file.Fd()))
		}
	}
	return ""
}

// isConsole says that a link in /proc, which has some target, stands for that terminal.
func (s *supervisor) isConsole(link, target string) bool {
	if !strings.HasPrefix(target, "/dev/") || target != s.console() {
		return false
	}
	var linked, host unix.Stat_t
	return unix.Fstatat(s.holder.root, link[1:], &linked, 0) == nil && unix.Stat(target, &host) == nil && inodeOf(&linked) == inodeOf(&host)
}
