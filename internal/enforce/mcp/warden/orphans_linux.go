package warden

import (
	"bytes"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// adopt makes this process the parent of every descendant that loses its own,
// and returns the attributes of a child that dies with it.
func adopt() *syscall.SysProcAttr {
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // without it, the group is still ended
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// killOrphans kills this process's children, and then those that they leave to it.
func killOrphans() {
	for killed := true; killed; {
		killed = false
		for _, pid := range children() {
			if syscall.Kill(pid, syscall.SIGKILL) == nil {
				_, _ = syscall.Wait4(pid, nil, 0, nil) // if it is interrupted, the next round waits again
				killed = true
			}
		}
	}
}

func children() (pids []int) {
	entries, _ := os.ReadDir("/proc") // without it, the group is still ended
	self := strconv.Itoa(os.Getpid())
	for _, e := range entries {
		pid, err := strconv.Atoi(e.Name())
		if err != nil {
			continue
		}
		stat, _ := os.ReadFile("/proc/" + e.Name() + "/stat") // it may have ended
		// The program's name, in brackets, is followed by its state and its parent.
		if fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:]); len(fields) > 1 && string(fields[1]) == self {
			pids = append(pids, pid)
		}
	}
	return pids
}
