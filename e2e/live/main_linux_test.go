package live

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// isolatedVariable tells the tests' second process that it is the one in the namespace.
const isolatedVariable = "UMWELT_LIVE_ISOLATED"

// notIsolated says why the tests are not in a namespace of their own, if they are not.
var notIsolated error

func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) != "" {
		notIsolated = raiseLoopback()
		os.Exit(m.Run())
	}
	err := isolated().Run()
	if exit, ran := errors.AsType[*exec.ExitError](err); ran {
		os.Exit(exit.ExitCode())
	}
	if notIsolated = err; err != nil {
		os.Exit(m.Run()) // each test skips, and says why
	}
}

// isolated returns this very program, to be started in a new network namespace.
func isolated() *exec.Cmd {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
	// Only root may make one, so anyone else becomes root in a user namespace.
	if os.Getuid() != 0 {
		cmd.SysProcAttr.Cloneflags |= syscall.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	}
	return cmd
}

// raiseLoopback brings loopback up, having made sure that nothing else is.
func raiseLoopback() error {
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 {
			return fmt.Errorf("the interface %s is up, so this is no new namespace", i.Name)
		}
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// installed returns the real path of a file in the harnesses' node_modules, or skips the test.
func installed(t *testing.T, rel string) string {
	t.Helper()
	dir := cmp.Or(os.Getenv("UMWELT_HARNESSES"), filepath.Join(testkit.Repo(), "e2e", "live", "testdata", "harnesses"))
	path, err := filepath.EvalSymlinks(filepath.Join(dir, "node_modules", rel))
	if err != nil {
		testkit.Skip(t, "needs the harnesses: npm ci --ignore-scripts --prefix e2e/live/testdata/harnesses")
	}
	return path
}

// npmArch is this machine's processor as npm's packages name it.
func npmArch() string { return strings.Replace(runtime.GOARCH, "amd64", "x64", 1) }
