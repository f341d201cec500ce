package client

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
)

// The places of two fields in /proc/PID/stat, counted from the one after the name.
const (
	parentField  = 1
	startedField = 19
)

func inspect(pid int) (process, error) {
	stat, errStat := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	cmdline, errCmdline := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	// The start is counted from boot, and the state outlives a boot.
	boot, errBoot := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err := errors.Join(errStat, errCmdline, errBoot); err != nil {
		return process{}, err
	}
	// The name, in brackets, may itself hold spaces and brackets.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) <= startedField {
		return process{}, errors.New("its stat file is cut short")
	}
	parent, err := strconv.Atoi(fields[parentField])
	return process{
		parent:  parent,
		started: fields[startedField] + " in boot " + strings.TrimSpace(string(boot)),
		argv:    strings.FieldsFunc(string(cmdline), func(r rune) bool { return r == 0 }),
	}, err
}

func hasTerminal(pid int) bool {
	for _, descriptor := range []string{"0", "1"} {
		file, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%s", pid, descriptor)) // then it is no terminal
		if !strings.HasPrefix(file, "/dev/pts/") && !strings.HasPrefix(file, "/dev/tty") {
			return false
		}
	}
	return true
}
