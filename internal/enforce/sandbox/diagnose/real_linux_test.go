package diagnose

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// TestMain lets the test's own binary be the program that fails to start a sandbox.
func TestMain(m *testing.M) {
	switch os.Getenv("DIAGNOSE") {
	case "":
		os.Exit(m.Run())
	case "filtered":
		runtime.LockOSThread()
		forbidUserNamespaces()
	}
	said, err := exec.Command("bwrap", "--unshare-all", "--unshare-user", "--ro-bind", "/", "/", "--proc", "/proc", "true").CombinedOutput()
	if err != nil {
		fmt.Println(Explain(string(said), err))
	}
}

// forbidUserNamespaces does to clone(2) what Docker's profile does.
func forbidUserNamespaces() {
	const number, flags = 0, 16
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: number},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_CLONE, Jf: 3},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: flags},
		{Code: unix.BPF_JMP | unix.BPF_JSET | unix.BPF_K, K: unix.CLONE_NEWUSER, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		panic(errno)
	}
}

func TestRealFailures(t *testing.T) {
	testkit.Need(t, "bwrap")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for script, want := range map[string]string{
		`"$0"`: "",
		`mount --bind /dev/null /proc/uptime && "$0"`:        "a container covers parts of /proc",
		`echo 0 >/proc/sys/user/max_user_namespaces && "$0"`: "user namespaces are turned off",
		`echo 0 >/proc/sys/user/max_net_namespaces && "$0"`:  "no more namespaces may be made",
		`DIAGNOSE=filtered "$0"`:                             "a seccomp profile forbids new namespaces",
		`PATH=/nowhere "$0"`:                                 "`bwrap` is not on PATH",
	} {
		cmd := testkit.Exec(t, testkit.Need(t, "unshare"), "--map-root-user", "--mount", "sh", "-c", script, self)
		cmd.Env = append(os.Environ(), "DIAGNOSE=plain")
		got, err := cmd.CombinedOutput()
		if err != nil || !strings.Contains(string(got), want) || (want == "" && len(got) > 0) {
			t.Errorf("%s: want %q, got %v: %s", script, want, err, got)
		}
	}
}
