//go:build linux && (amd64 || arm64)

package notify

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// signalsEvery is how often a call that waits looks for signals to its caller.
const signalsEvery = 10 * time.Millisecond

// endingEvery is the same for a call that is only slow, which should not be cut short lightly.
const endingEvery = 100 * time.Millisecond

// These are sets of signals.
const (
	// routine ones come unasked, and a program does not expect them to cut a call short.
	routine uint64 = 1<<(unix.SIGCHLD-1) | 1<<(unix.SIGURG-1) | 1<<(unix.SIGWINCH-1) | 1<<(unix.SIGCONT-1) | 1<<(unix.SIGPROF-1)
	ending  uint64 = 1<<(unix.SIGHUP-1) | 1<<(unix.SIGINT-1) | 1<<(unix.SIGQUIT-1) | 1<<(unix.SIGTERM-1)
)

// restart is the kernel's ERESTARTSYS: deal with the signal, then make the call again.
const restart = unix.Errno(512)

// procFolder saves a step in each of the many lookups beneath it.
var procFolder = sync.OnceValue(func() int {
	fd, _ := unix.Open("/proc", unix.O_PATH|unix.O_CLOEXEC, 0) // each use then fails
	return fd
})

// Link reads a link in the caller's folder in /proc, such as "cwd" or "fd/3".
func (c *Call) Link(name string) (string, error) {
	n, err := unix.Readlinkat(procFolder(), strconv.Itoa(c.Thread)+"/"+name, c.text[:])
	if err != nil {
		return "", err
	}
	return string(c.text[:n]), nil
}

// Status is the text of a thread's /proc/ID/status.
type Status string

// Status reads the caller's status. It is empty if the caller has gone.
func (c *Call) Status() Status {
	fd, err := unix.Openat(procFolder(), strconv.Itoa(c.Thread)+"/status", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(fd)
	n, _ := unix.Read(fd, c.text[:])
	if n == len(c.text) {
		// A user in very many groups has a longer one.
		text, _ := os.ReadFile("/proc/" + strconv.Itoa(c.Thread) + "/status")
		return Status(text)
	}
	return Status(c.text[:max(n, 0)])
}

// Field returns the last word of a line, which for an id is that in the sandbox's namespace.
func (s Status) Field(name string) string {
	_, rest, _ := strings.Cut(string(s), "\n"+name+":")
	line, _, _ := strings.Cut(rest, "\n")
	return line[strings.LastIndexByte(line, '\t')+1:]
}

// Number returns a field as a number in a base, or zero.
func (s Status) Number(name string, base int) uint64 {
	n, _ := strconv.ParseUint(s.Field(name), base, 64)
	return n
}

// Descriptor returns a duplicate of one of the caller's descriptors.
func (c *Call) Descriptor(fd int) (int, error) {
	if c.handled == c.Thread {
		// This fails if that thread has gone and its id is now another's.
		if duplicate, err := unix.PidfdGetfd(c.process, fd, 0); err == nil {
			return duplicate, nil
		}
	}
	c.release()
	const ofThread = unix.O_EXCL // PIDFD_THREAD
	process, err := unix.PidfdOpen(c.Thread, ofThread)
	if errors.Is(err, unix.EINVAL) {
		// Before Linux 6.9 only a process has such a handle.
		if process, err = unix.PidfdOpen(int(c.Status().Number("Tgid", 10)), 0); err == nil {
			defer unix.Close(process)
		}
	} else if err == nil {
		c.process, c.handled = process, c.Thread
	}
	if err != nil {
		return -1, err
	}
	return unix.PidfdGetfd(process, fd, 0)
}

func (c *Call) release() {
	if c.handled != 0 {
		_, c.handled = unix.Close(c.process), 0
	}
}

// HasOpen says that one of the caller's descriptors and one of this process's are the same open file.
func (c *Call) HasOpen(theirs, ours int) bool {
	const kcmpFile = 0
	order, _, errno := unix.RawSyscall6(unix.SYS_KCMP, uintptr(c.Thread), uintptr(ownID), kcmpFile, uintptr(theirs), uintptr(ours), 0)
	return errno == 0 && order == 0
}

var ownID = os.Getpid()

// Buffer returns room that lasts until the call is answered.
func (c *Call) Buffer(size int) []byte {
	if cap(c.buffer) < size {
		c.buffer = make([]byte, size)
	}
	return c.buffer[:size]
}

// Wait runs work, which may take long. The kernel lets no signal but SIGKILL end a
// supervised call, so Wait looks for them: if the caller gets one, or dies, it
// calls cancel and returns the error for the call. work runs on another thread.
func (c *Call) Wait(work, cancel func()) error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	tick := time.NewTicker(signalsEvery)
	defer tick.Stop()
	var interrupted error
	for before := uint64(0); ; {
		select {
		case <-done:
			return interrupted
		case <-tick.C:
		}
		if interrupted == nil {
			before, interrupted = c.interruption(before, ^routine)
		}
		if interrupted != nil {
			cancel() // again at each tick, since work may not have begun to wait
		}
	}
}

// endWithCaller ends the context of a call that waits, as for a person, once nobody is left to want its answer.
func (c *Call) endWithCaller() {
	// The thread that answers has the call's buffers.
	caller := &Call{listener: c.listener, id: c.id, Thread: c.Thread}
	tick := time.NewTicker(endingEvery)
	defer tick.Stop()
	var interrupted error
	for before := uint64(0); interrupted == nil; before, interrupted = caller.interruption(before, ending) {
		select {
		case <-c.ctx.Done():
			return
		case <-tick.C:
		}
	}
	c.cancel(interrupted)
}

// interruption returns those of some signals that wait for the caller, and an error if
// one has waited since before, so that no other thread of its process is taking it.
func (c *Call) interruption(before, among uint64) (uint64, error) {
	if !c.IsWaiting() {
		return 0, unix.EINTR
	}
	status := c.Status()
	pending := among & (status.Number("SigPnd", 16) | status.Number("ShdPnd", 16)) &^ status.Number("SigBlk", 16) &^ status.Number("SigIgn", 16)
	switch lasting := pending & before; {
	case lasting == 0:
		return pending, nil
	case lasting&status.Number("SigCgt", 16) != 0:
		return pending, unix.EINTR
	}
	return pending, restart
}
