// Package diagnose says why a sandbox did not start, and what to do about it.
//
// A cause is named only if both the failure and the machine's state point to it,
// since bubblewrap gives the same words for several.
package diagnose

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// maxSaid is how much of the failure's own words is shown, in characters.
const maxSaid = 400

// containerFlags are given together, since each only uncovers the need for the next.
const containerFlags = "start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined " +
	"--security-opt systempaths=unconfined` (Podman: `unmask=ALL` for the last; Kubernetes: `procMount: Unmasked` and unconfined profiles)"

// Failure is a sandbox that did not start.
type Failure struct {
	// Cause and Cure are sentences without their full stops.
	Cause, Cure string
	// Said is what bubblewrap, or the step that failed, had to say.
	Said string
	err  error
}

func (f *Failure) Error() string {
	text := "the sandbox cannot start: " + f.Cause + "\n  fix: " + f.Cure
	if f.Said != "" {
		text += "\n  it said: " + f.Said
	}
	return text
}

func (f *Failure) Unwrap() error { return f.err }

// Explain returns a [*Failure] for a start that failed with cause, after bubblewrap
// or the first process inside wrote stderr. It wraps cause.
func Explain(stderr string, cause error) error {
	return explain(stderr, cause, readMachine(os.DirFS("/")))
}

func explain(stderr string, err error, m machine) *Failure {
	said := stderr
	if err != nil {
		said = strings.TrimPrefix(strings.TrimSpace(stderr)+"; "+err.Error(), "; ")
	}
	f := &Failure{Said: diag.Printable(fmt.Sprintf("%.*s", maxSaid, strings.Join(strings.Fields(said), " "))), err: err}
	signs := symptoms(strings.ToLower(said))
	if errors.Is(err, exec.ErrNotFound) {
		f.Cause, f.Said = "it needs bubblewrap, and `bwrap` is not on PATH", ""
		f.Cure = "install it with `apt install bubblewrap`, `dnf install bubblewrap` or the like"
		return f
	}
	for _, find := range []func(symptoms, machine) (cause, cure string){ofKernel, ofNamespaces, ofMounts, ofSupervision} {
		f.Cause, f.Cure = find(signs, m)
		if f.Cause != "" {
			return f
		}
	}
	f.Cause = "the cause is none that umwelt knows"
	f.Cure = "see whether `bwrap --unshare-all --ro-bind / / --proc /proc --dev /dev true` works; if it does, report this as a bug"
	return f
}

// symptoms are the words of a failure, in lower case.
type symptoms string

func (s symptoms) has(phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(string(s), phrase) {
			return true
		}
	}
	return false
}

func (s symptoms) isDenial() bool {
	return s.has("not permitted", "permission denied", "no permissions")
}

// ofKernel finds what no setting can mend, whichever step was the first to fail.
func ofKernel(s symptoms, m machine) (cause, cure string) {
	switch {
	case m.isWSL1():
		return "WSL 1 has no Linux kernel, and so no namespaces", "convert the distribution with `wsl --set-version NAME 2`"
	case m.isOlderThan(5, 19):
		return fmt.Sprintf("it needs Linux 5.19, and this is %s", diag.Printable(m.release)),
			"use a newer kernel (on Ubuntu 22.04, `apt install linux-generic-hwe-22.04`; on WSL, `wsl --update`); gVisor cannot run it"
	case s.has("bwrap: unknown option"):
		return "this bubblewrap is too old", "install a newer one, and see that `bwrap --version` finds it"
	}
	return "", ""
}

func ofNamespaces(s symptoms, m machine) (cause, cure string) {
	notMade := s.has("new namespace")
	// AppArmor lets the namespace be made, and takes the capabilities in it away.
	powerless := s.isDenial() && s.has("uid map", "gid map", "setgroups", "loopback:", "make / slave")
	switch {
	case (notMade || powerless) && m.restrictsNamespaces && !m.isRoot && !m.isContainerProfile():
		return "AppArmor lets only programs with a profile use user namespaces, as on Ubuntu since 23.10",
			"give bubblewrap one: `echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | " +
				"sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap`"
	case powerless && s.has("uid map") && m.isRoot:
		return "root lacks CAP_SETFCAP, and so cannot be root in a user namespace", "run as an ordinary user, or give the container `--cap-add SETFCAP`"
	case !notMade:
		return "", ""
	case !m.hasNamespaces:
		return "the kernel was built without user namespaces", "use a kernel with CONFIG_USER_NS"
	case m.maxNamespaces == "0":
		return "user namespaces are turned off", "run `sudo sysctl -w user.max_user_namespaces=15000`, and put that in /etc/sysctl.d to make it last"
	case m.unprivilegedClone == "0" && !m.isRoot:
		return "user namespaces are turned off for ordinary users",
			"run `sudo sysctl -w kernel.unprivileged_userns_clone=1`, and put that in /etc/sysctl.d to make it last"
	case s.has("enospc", "no space left"):
		return "no more namespaces may be made, as inside another sandbox",
			"run umwelt outside that sandbox, or raise the limits that `sysctl user` shows"
	case m.hasFilter && s.isDenial():
		return "a seccomp profile forbids new namespaces, as Docker's does",
			containerFlags + "; for a systemd unit, drop RestrictNamespaces; inside a harness's own sandbox, turn that off"
	case s.isDenial():
		return "the kernel gives this process no user namespace, as in a chroot or under SELinux", "run umwelt outside the chroot, or see the system's audit log for a denial"
	}
	return "", ""
}

func ofMounts(s symptoms, m machine) (cause, cure string) {
	atProc := s.has("mount proc", "mounting proc", "creating proc")
	switch {
	case !s.isDenial():
	case atProc && m.coveredProc != "":
		return fmt.Sprintf("a container covers parts of /proc, such as %s, so the kernel mounts no fresh one", diag.Printable(m.coveredProc)), containerFlags
	case !atProc && !s.has("make / slave", "pivot_root", "mount tmpfs"):
	case m.isContainerProfile():
		return fmt.Sprintf("the AppArmor profile %s forbids mounts", diag.Printable(m.profile)), containerFlags
	case m.hasFilter:
		return "a seccomp profile forbids mounts, as Docker's does", containerFlags
	}
	return "", ""
}

func ofSupervision(s symptoms, m machine) (cause, cure string) {
	// The kernel allows one listener among all of a process's filters.
	hasListener := s.has("resource busy") && s.has("seccomp", "filter") && m.hasFilter
	cannotLook := s.isDenial() && s.has("trac", "pidfd", "process_vm", "/mem", "the memory")
	switch {
	case hasListener && m.isWSL():
		return "WSL's mirrored networking already listens to this process's system calls, and the kernel allows one listener",
			"set `networkingMode=NAT` in .wslconfig, and run `wsl --shutdown`"
	case hasListener:
		return "another sandbox or container manager already listens to this process's system calls, and the kernel allows one listener",
			"run umwelt outside it; in LXD or Incus, turn `security.syscalls.intercept.*` off"
	case !cannotLook:
	case m.isTraced:
		return "a debugger or another sandbox traces this process, and a process can have one tracer", "run umwelt outside it"
	case m.ptraceScope == "3":
		return "Yama forbids all tracing, by which programs are judged as they start",
			"set `kernel.yama.ptrace_scope = 1` in /etc/sysctl.d and restart, since 3 cannot be lowered while the system runs"
	case m.ptraceScope == "2":
		return "Yama keeps tracing, by which programs are judged as they start, to administrators",
			"run `sudo sysctl -w kernel.yama.ptrace_scope=1`, and put that in /etc/sysctl.d to make it last"
	case m.hasFilter:
		return "a seccomp profile forbids looking into other processes, as Docker's does", containerFlags
	}
	return "", ""
}
