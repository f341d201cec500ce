//go:build linux && (amd64 || arm64)

package sandbox

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/notify"
)

// The supervisor opens files in /proc with its own rights, and as itself. So it
// opens only those that say the same to anybody, and works out each link that
// depends on who follows it.

// machineFiles are the entries of /proc, other than processes, that a command gets.
var machineFiles = strings.Fields(`self thread-self mounts net sys cpuinfo meminfo stat uptime loadavg version
	filesystems swaps vmstat diskstats partitions cgroups devices pressure`)

// processFiles are the entries of a process's folder that it gets. Memory is not among them.
var processFiles = strings.Fields(`auxv cgroup children cmdline comm coredump_filter cpuset cwd environ exe fd fdinfo gid_map io
	limits loginuid maps mountinfo mounts net ns oom_adj oom_score oom_score_adj root sched schedstat sessionid setgroups
	smaps smaps_rollup stat statm status task uid_map wchan`)

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// inProcess splits a path in /proc into the process and the names in its folder, or in a thread's.
func inProcess(name string) (process string, rest []string) {
	names := strings.Split(name, "/")[2:]
	if len(names) == 0 || !isNumber(names[0]) {
		return "", names
	}
	if len(names) > 2 && names[1] == "task" {
		return names[0], names[3:]
	}
	return names[0], names[1:]
}

func showsInProc(name string, mode uint32) bool {
	process, rest := inProcess(name)
	switch {
	case len(rest) == 0:
		return true
	case process != "":
		return slices.Contains(processFiles, rest[0])
	}
	// Root would get the rest of /proc/sys too, and it holds keys.
	return slices.Contains(machineFiles, rest[0]) && mode&0o004 != 0
}

// selfTarget returns what /proc/self or /proc/thread-self is to the caller.
func selfTarget(c *notify.Call, link string) (string, bool) {
	if c == nil || (link != "/proc/self" && link != "/proc/thread-self") {
		return "", false
	}
	status := c.Status()
	if link == "/proc/self" {
		return status.Field("NStgid"), status != ""
	}
	return status.Field("NStgid") + "/task/" + status.Field("NSpid"), status != ""
}

// passInProc is [walk.pass] for the links in /proc.
func (w *walk) passInProc(link *node, isLast bool) (n node, done bool, err error) {
	defer link.close()
	if target, ok := selfTarget(w.caller, link.path); ok {
		return node{}, false, w.jump(target)
	}
	process, rest := inProcess(link.path)
	if !showsInProc(link.path, link.info.Mode) || w.caller == nil {
		return node{}, true, unix.ENOENT
	}
	isDescriptor := process != "" && len(rest) == 2 && rest[0] == "fd"
	if isDescriptor && isLast && process == w.caller.Status().Field("NStgid") {
		number, _ := strconv.Atoi(rest[1])
		n, err = w.descriptorOf(w.caller, number)
		return n, true, err
	}
	target, err := readLink(link.fd)
	if err != nil {
		return node{}, true, err
	}
	if process == "" || target[0] == '/' {
		// It is only a way to spell that path, and gives no more.
		return node{}, false, w.jump(target)
	}
	if !isLast {
		return node{}, true, unix.ENOTDIR
	}
	// What has no path is a namespace, a socket or a pipe. Only a pipe can be opened.
	fd, err := unix.Openat(w.holder.root, link.path[1:], unix.O_PATH|unix.O_CLOEXEC, 0)
	if err == nil {
		n = node{path: link.path, zone: processes}
		err = n.adopt(fd, descriptor)
	}
	// Through a harness's pipes a guest could speak for its hook, or to it.
	if err == nil && (!isNameless(fd) || w.isHolder(process) || w.opts.Harness != nil) {
		n.close()
		err = unix.EACCES
	}
	return n, true, err
}

func isNameless(fd int) bool {
	target, err := readLinkAt(ownDescriptors(), strconv.Itoa(fd))
	return err == nil && target[0] != '/'
}

// isHolder says whether an id inside is that of the first process or one of its
// threads, through whose hands the streams of every command pass.
func (s *supervisor) isHolder(process string) bool {
	text, _ := os.ReadFile(selfLink(s.holder.root) + "/proc/" + process + "/status")
	return notify.Status(text).Number("Tgid", 10) <= 1
}

// descriptorOf returns the node for a file that the caller has open.
func (s *supervisor) descriptorOf(c *notify.Call, number int) (n node, err error) {
	fd, err := c.Descriptor(number)
	if err != nil {
		return n, unix.EBADF
	}
	n.caller, n.forHarness = c, s.isHarness(c)
	return n, n.adopt(fd, descriptor)
}

// pathOf returns what the kernel calls an open file.
func pathOf(fd int) string {
	name, _ := readLinkAt(ownDescriptors(), strconv.Itoa(fd)) // one that is too long is taken for none
	return name
}

// byName turns a descriptor's node into that of its path, by which the table judges
// it. It says whether the file has a path inside. Any other node is left as it is.
func (s *supervisor) byName(n *node) bool {
	if n.origin != descriptor {
		return true
	}
	name := pathOf(n.fd)
	if !strings.HasPrefix(name, "/") || n.info.Nlink == 0 {
		return false
	}
	named, err := s.lookup(name)
	if err != nil || !named.exists() || inodeOf(&named.info) != inodeOf(&n.info) {
		named.close()
		return false
	}
	n.close()
	named.forHarness = n.forHarness && named.zone == harnesses
	named.caller, named.isLinked = n.caller, true
	*n = named
	return true
}

// openModes says how a descriptor's file is open.
func openModes(fd int) (reads, writes bool) {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	if err != nil || flags&unix.O_PATH != 0 {
		return false, false
	}
	mode := flags & unix.O_ACCMODE
	return mode == unix.O_RDONLY || mode == unix.O_RDWR, mode == unix.O_WRONLY || mode == unix.O_RDWR
}

// terminalOf returns the path of the caller's controlling terminal, and whether that is a path inside.
func terminalOf(c *notify.Call) (name string, isInside bool, err error) {
	device := func(process string) uint64 {
		text, _ := os.ReadFile("/proc/" + process + "/stat")
		// These follow the name: state, parent, group, session, terminal.
		fields := strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
		if len(fields) < 5 {
			return 0
		}
		number, _ := strconv.ParseUint(fields[4], 10, 64)
		return number
	}
	terminal := device(strconv.Itoa(c.Thread))
	ours, _ := unix.Getsid(0)
	theirs, _ := unix.Getsid(c.Thread)
	switch {
	case terminal == 0:
		return "", false, unix.ENXIO
	case ours == theirs:
		return "/dev/tty", false, nil
	}
	return "/dev/pts/" + strconv.Itoa(int(unix.Minor(terminal))), true, nil
}
