package diagnose

import (
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
)

// procWith is the /proc of a machine on which nothing is wrong, with some files changed.
func procWith(changed ...string) fstest.MapFS {
	files := fstest.MapFS{}
	all := append([]string{
		"sys/kernel/osrelease", "6.8.0-41-generic\n", "self/uid_map", "0 0 4294967295\n", "self/attr/current", "unconfined\n",
		"self/status", "Name:\tx\nTracerPid:\t0\nUid:\t1000\t1000\nSeccomp:\t0\n", "sys/kernel/yama/ptrace_scope", "1\n",
		"self/mountinfo", "1 0 0:1 / /proc rw - proc proc rw\n2 1 0:2 / /proc/sys/fs/binfmt_misc rw - autofs x rw\n",
	}, changed...)
	for i := 0; i < len(all); i += 2 {
		files["proc/"+all[i]] = &fstest.MapFile{Data: []byte(all[i+1])}
	}
	return files
}

func TestCauseAndCure(t *testing.T) {
	const (
		noPermission = "bwrap: No permissions to create new namespace, likely because the kernel does not allow non-privileged user namespaces."
		noSpace      = "bwrap: Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded (ENOSPC)"
		noProc       = "bwrap: Can't mount proc on /newroot/proc: Operation not permitted"
		filtered     = "TracerPid:\t0\nUid:\t1000\nSeccomp:\t2\n"
		restricted   = "sys/kernel/apparmor_restrict_unprivileged_userns"
	)
	exited := errors.New("exit status 1")
	noTrace, busy := fmt.Errorf("tracing the command: %w", syscall.EPERM), errors.New("applying the seccomp filter: device or resource busy")
	for _, c := range []struct {
		stderr  string
		err     error
		changed []string
		want    string
	}{
		{"", &exec.Error{Name: "bwrap", Err: exec.ErrNotFound}, nil, "apt install bubblewrap"},
		{noProc, exited, []string{"self/mountinfo", "3 1 0:3 /null /proc/kcore rw - tmpfs x rw\n"}, "such as /proc/kcore"},
		{noProc, exited, nil, "none that umwelt knows"},
		{noPermission, exited, []string{"self/status", filtered}, "a seccomp profile forbids new namespaces"},
		{noPermission, exited, []string{"self/status", filtered, restricted, "1", "self/attr/current", "docker-default (enforce)\n"}, "seccomp=unconfined"},
		{"bwrap: Failed to make / slave: Permission denied", exited, []string{"self/attr/current", "docker-default (enforce)\n"}, "profile docker-default"},
		{"bwrap: setting up uid map: Permission denied", exited, []string{restricted, "1\n"}, "apparmor_parser"},
		{"bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", exited, []string{restricted, "1\n"}, "apparmor_parser"},
		{"bwrap: Can't find source path /x: No such file or directory", exited, []string{restricted, "1\n"}, "none that umwelt knows"},
		{noSpace, exited, []string{"sys/user/max_user_namespaces", "0\n"}, "user.max_user_namespaces=15000"},
		{noSpace, exited, []string{"sys/user/max_user_namespaces", "1\n"}, "inside another sandbox"},
		{noPermission, exited, []string{"sys/kernel/unprivileged_userns_clone", "0\n"}, "unprivileged_userns_clone=1"},
		{noPermission, exited, []string{"self/uid_map", ""}, "CONFIG_USER_NS"},
		{noPermission, exited, nil, "chroot"},
		{"", noTrace, []string{"sys/kernel/yama/ptrace_scope", "3\n"}, "and restart"},
		{"", noTrace, []string{"sys/kernel/yama/ptrace_scope", "2\n"}, "ptrace_scope=1"},
		{"", noTrace, []string{"self/status", "TracerPid:\t77\n"}, "a debugger"},
		{"", busy, []string{"self/status", filtered}, "allows one listener"},
		{"", busy, []string{"self/status", filtered, "sys/kernel/osrelease", "6.6.36.3-microsoft-standard-WSL2"}, "networkingMode=NAT"},
		{"", syscall.EINVAL, []string{"sys/kernel/osrelease", "5.15.0-91-generic\n"}, "needs Linux 5.19, and this is 5.15.0-91-generic"},
		{"", syscall.EINVAL, []string{"sys/kernel/osrelease", "5.19.0\n"}, "none that umwelt knows"},
		{noPermission, exited, []string{"sys/kernel/osrelease", "4.4.0-19041-Microsoft\n"}, "wsl --set-version"},
		{"bwrap: Unknown option --disable-userns", exited, nil, "too old"},
	} {
		got := explain(c.stderr, c.err, readMachine(procWith(c.changed...)))
		if !strings.Contains(got.Cause+got.Cure, c.want) || !errors.Is(got, c.err) {
			t.Errorf("%q, %v, %q: want %q in\n%v", c.stderr, c.err, c.changed, c.want, got)
		}
	}
}

func FuzzExplain(f *testing.F) {
	f.Add("bwrap: \x1b[2Jmount proc: not permitted", "1 2 3 4 /proc/\x1b\n\nUid:")
	f.Fuzz(func(t *testing.T, stderr, file string) {
		m := readMachine(procWith("self/status", file, "self/mountinfo", file, "sys/kernel/osrelease", file, "self/attr/current", file))
		if got := explain(stderr, nil, m); got.Cause == "" || got.Cure == "" || strings.ContainsRune(got.Error(), '\x1b') {
			t.Errorf("got %q", got)
		}
	})
}
