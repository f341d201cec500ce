//go:build linux && (amd64 || arm64)

package trace

import (
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// Caps hold for all the processes together. Zero is no cap.
type Caps struct {
	Memory    int64 // bytes
	FDs       int
	Wall, CPU time.Duration
}

func (c Caps) sampled() bool { return c.Memory > 0 || c.FDs > 0 || c.CPU > 0 }

const (
	sampleEvery = 5 * time.Millisecond
	// A child has copies of its parent's descriptors until it execs, so an
	// excess counts only when it has lasted this long.
	fdGrace = 100 * time.Millisecond
)

// watch enforces the caps until the function that it returns is called.
func (t *Tracer) watch() (done func()) {
	quit := make(chan struct{})
	var deadline, tick <-chan time.Time
	if t.caps.Wall > 0 {
		deadline = time.After(t.caps.Wall)
	}
	if t.caps.sampled() {
		tick = time.Tick(sampleEvery)
	}
	go func() {
		exceeded, withinFDs := "", time.Now()
		for exceeded == "" {
			select {
			case <-quit:
				return
			case <-deadline:
				exceeded = "wall-time"
			case <-tick:
				exceeded = t.sample(&withinFDs)
			}
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.main.Kill() == nil {
			t.exceeded = exceeded
		}
	}()
	return func() { close(quit) }
}

func (t *Tracer) sample(withinFDs *time.Time) string {
	t.mu.Lock()
	threads, spent := maps.Clone(t.threads), t.spent
	t.mu.Unlock()

	// One living thread stands for each process: its first may have ended.
	living := map[int]int{}
	var resident int64
	for thread, process := range threads {
		if thread == process {
			spent += cpuTime(process)
		}
		if living[process] == 0 {
			if kB := sum(thread, "/status", "RssAnon:", "RssShmem:", "VmSwap:"); kB > 0 {
				living[process] = thread
				resident += kB << 10
			}
		}
	}
	if t.caps.CPU > 0 && spent > t.caps.CPU {
		return "cpu-time"
	}
	if t.caps.Memory > 0 && resident > t.caps.Memory && proportional(living) > t.caps.Memory {
		return "memory"
	}
	if t.caps.FDs == 0 || openFiles(living) <= t.caps.FDs {
		*withinFDs = time.Now()
	} else if time.Since(*withinFDs) > fdGrace {
		return "max-fds"
	}
	return ""
}

// proportional counts shared pages once. It is slow, so it only confirms an excess.
func proportional(living map[int]int) (bytes int64) {
	const kcmpVM = 1
	var counted []int
	for _, thread := range living {
		sharesAll := func(other int) bool { // as a vfork child does
			order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(thread), uintptr(other), kcmpVM, 0, 0, 0)
			return errno == 0 && order == 0
		}
		if !slices.ContainsFunc(counted, sharesAll) {
			counted = append(counted, thread)
			kB := sum(thread, "/smaps_rollup", "Pss_Anon:", "Pss_Shmem:", "SwapPss:")
			if kB == 0 {
				kB = sum(thread, "/status", "RssAnon:", "RssShmem:", "VmSwap:")
			}
			bytes += kB << 10
		}
	}
	return bytes
}

// openFiles counts the three standard streams once for the whole tree.
func openFiles(living map[int]int) int {
	count := 3
	for _, thread := range living {
		fds, _ := os.ReadDir(procPath(thread, "/fdinfo"))
		count += max(len(fds)-3, 0)
	}
	return count
}

// cpuTime is zero for a thread that is not its process's first.
func cpuTime(pid int) time.Duration {
	const schedulerClock = 2
	var now unix.Timespec
	if unix.ClockGettime(int32(^pid<<3|schedulerClock), &now) != nil {
		return 0
	}
	return time.Duration(now.Nano())
}

// sum adds up the named lines of a file in /proc. A process that is gone has zero.
func sum(pid int, file string, names ...string) (total int64) {
	text, _ := os.ReadFile(procPath(pid, file))
	for _, name := range names {
		if _, rest, ok := strings.Cut(string(text), "\n"+name); ok {
			line, _, _ := strings.Cut(rest, "\n")
			n, _ := strconv.ParseInt(strings.Trim(line, " \tkB"), 10, 64)
			total += n
		}
	}
	return total
}
