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
		exceeded, last := "", samples{withinFDs: time.Now()}
		for exceeded == "" {
			select {
			case <-quit:
				return
			case <-deadline:
				exceeded = "wall-time"
			case <-tick:
				exceeded = t.sample(&last)
			}
		}
		t.mu.Lock()
		t.exceeded = exceeded
		t.mu.Unlock()
		t.Kill()
	}()
	return func() { close(quit) }
}

// usage is what one process was found to have.
type usage struct {
	// thread is a living one that stands for the process, whose first may have ended.
	thread   int
	cpu      time.Duration
	resident int64
	files    int
}

// samples is what the last look found.
type samples struct {
	processes map[int]usage
	withinFDs time.Time
}

// sample returns the name of a cap that has been passed, or "".
func (t *Tracer) sample(last *samples) string {
	t.mu.Lock()
	threads, spent := maps.Clone(t.threads), t.spent
	t.mu.Unlock()

	now, anyRan := map[int]usage{}, false
	for thread, process := range threads {
		if now[process].resident > 0 {
			continue
		}
		// A process that has not run has not grown, so an idle one costs one look at its clock.
		found, cpu := last.processes[process], cpuTime(process)
		if found.cpu != cpu || found.resident == 0 {
			found, anyRan = t.measure(thread, cpu), true
		}
		now[process] = found
	}
	last.processes = now

	var resident int64
	// The three standard streams count once for the whole tree.
	files := 3
	for _, found := range now {
		spent, resident, files = spent+found.cpu, resident+found.resident, files+max(found.files-3, 0)
	}
	if t.caps.CPU > 0 && spent > t.caps.CPU {
		return "cpu-time"
	}
	if t.caps.Memory > 0 && anyRan && resident > t.caps.Memory && proportional(now) > t.caps.Memory {
		return "memory"
	}
	if t.caps.FDs == 0 || files <= t.caps.FDs {
		last.withinFDs = time.Now()
	} else if time.Since(last.withinFDs) > fdGrace {
		return "max-fds"
	}
	return ""
}

func (t *Tracer) measure(thread int, cpu time.Duration) usage {
	found := usage{thread: thread, cpu: cpu, resident: sum(thread, "/status", "RssAnon:", "RssShmem:", "VmSwap:") << 10}
	if t.caps.FDs > 0 {
		fds, _ := os.ReadDir(procPath(thread, "/fdinfo"))
		found.files = len(fds)
	}
	return found
}

func procPath(pid int, rest string) string { return "/proc/" + strconv.Itoa(pid) + rest }

// proportional counts shared pages once. It is slow, so it only confirms an excess.
func proportional(processes map[int]usage) (bytes int64) {
	const kcmpVM = 1
	var counted []int
	for _, found := range processes {
		thread := found.thread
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
