package client

import (
	"encoding/binary"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"
)

func inspect(pid int) (process, error) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, err
	}
	start := info.Proc.P_starttime
	p := process{parent: int(info.Eproc.Ppid), started: fmt.Sprintf("%d.%06d", start.Sec, start.Usec)}

	// The answer is a count, the program's path, the arguments and the environment.
	// It is refused for another user's process, which then counts as the client.
	const countSize = 4
	if raw, err := unix.SysctlRaw("kern.procargs2", pid); err == nil && len(raw) > countSize {
		count := int(binary.NativeEndian.Uint32(raw))
		words := strings.FieldsFunc(string(raw[countSize:]), func(r rune) bool { return r == 0 })
		if len(words) > 0 {
			p.argv = words[1:min(1+count, len(words))]
		}
	}
	return p, nil
}

// hasTerminal can tell only that the process has one, and not where its input comes from.
func hasTerminal(pid int) bool {
	const noDevice = -1
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	return err == nil && info.Eproc.Tdev != noDevice
}
