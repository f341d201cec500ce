package diagnose

import (
	"fmt"
	"io/fs"
	"strings"
)

// machine is what /proc tells of the system and of this process. What it does not have is empty.
type machine struct {
	release string
	isRoot  bool
	// hasFilter says that a seccomp filter is on this process.
	hasFilter, isTraced bool
	// profile is this process's AppArmor profile.
	profile string
	// coveredProc is a path in /proc that another mount hides.
	coveredProc string

	hasNamespaces, restrictsNamespaces            bool
	maxNamespaces, unprivilegedClone, ptraceScope string
}

func readMachine(root fs.FS) machine {
	read := func(name string) string {
		text, _ := fs.ReadFile(root, "proc/"+name) // a kernel has only the settings of its own features
		return strings.Trim(string(text), " \n\x00")
	}
	m := machine{
		release:             read("sys/kernel/osrelease"),
		profile:             read("self/attr/current"),
		restrictsNamespaces: read("sys/kernel/apparmor_restrict_unprivileged_userns") == "1",
		maxNamespaces:       read("sys/user/max_user_namespaces"),
		unprivilegedClone:   read("sys/kernel/unprivileged_userns_clone"),
		ptraceScope:         read("sys/kernel/yama/ptrace_scope"),
		hasNamespaces:       read("self/uid_map") != "",
	}
	for line := range strings.Lines(read("self/status")) {
		fields := append(strings.Fields(line), "", "")
		switch name, value := fields[0], fields[1]; name {
		case "Uid:":
			m.isRoot = value == "0"
		case "Seccomp:":
			m.hasFilter = value == "2"
		case "TracerPid:":
			m.isTraced = value != "0"
		}
	}
	const mountPoint = 4
	for line := range strings.Lines(read("self/mountinfo")) {
		fields := strings.Fields(line)
		// The folders in /proc/sys/fs and /proc/fs are empty and meant to be mounted on.
		if len(fields) > mountPoint && strings.HasPrefix(fields[mountPoint], "/proc/") && !strings.Contains(fields[mountPoint], "/fs/") {
			m.coveredProc = fields[mountPoint]
		}
	}
	return m
}

// isWSL1 knows it by its capital M, which WSL 2 does not have.
func (m machine) isWSL1() bool { return strings.HasSuffix(m.release, "-Microsoft") }

func (m machine) isWSL() bool { return strings.Contains(strings.ToLower(m.release), "microsoft") }

func (m machine) isOlderThan(major, minor int) bool {
	var hasMajor, hasMinor int
	_, err := fmt.Sscanf(m.release, "%d.%d", &hasMajor, &hasMinor)
	return err == nil && (hasMajor < major || (hasMajor == major && hasMinor < minor))
}

// isContainerProfile says that AppArmor confines this process, as a container manager has it do.
func (m machine) isContainerProfile() bool { return strings.HasSuffix(m.profile, "(enforce)") }
