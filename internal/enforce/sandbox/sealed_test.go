//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// Each of these works until the process is sealed. The test runs itself again for that, since a seal is for good.
func TestASealedProcessReachesNothing(t *testing.T) {
	const variable = "UMWELT_TEST_SEALED"
	dir := os.Getenv(variable)
	if dir == "" {
		cmd := testkit.Exec(t, "/proc/self/exe", "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), variable+"="+testkit.Tree(t, map[string]string{"a": ""}))
		if out, err := cmd.CombinedOutput(); err != nil || string(out) != "sealed\n" {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	parent, program := os.Getppid(), testkit.Need(t, "true")
	acts := map[string]func() error{
		"read":   func() error { _, err := os.ReadFile(dir + "/a"); return err },
		"write":  func() error { return os.WriteFile(dir+"/b", nil, 0o600) },
		"stat":   func() error { _, err := os.Stat(dir); return err },
		"rename": func() error { return unix.Rename(dir+"/a", dir+"/a") },
		"socket": func() error { _, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM, 0); return err },
		"start":  func() error { return exec.Command(program).Run() },
		"kill":   func() error { return unix.Kill(parent, 0) },
		"tgkill": func() error { return unix.Tgkill(parent, parent, 0) },
	}
	var faults []error
	try := func(works bool) {
		var threads sync.WaitGroup
		results := make(chan error, len(acts))
		for name, act := range acts {
			// Each gets a thread of its own, old or new.
			threads.Go(func() {
				runtime.LockOSThread()
				if err := act(); (err == nil) != works {
					results <- fmt.Errorf("%s should work: %t; it gives: %w", name, works, err)
				}
			})
		}
		threads.Wait()
		close(results)
		for err := range results {
			faults = append(faults, err)
		}
	}
	try(true)
	faults = append(faults, sandbox.Seal())
	try(false)
	// Go itself still works.
	runtime.GC()
	time.Sleep(time.Millisecond)
	if err := errors.Join(faults...); err != nil {
		fmt.Println(err)
	}
	fmt.Println("sealed")
	unix.Exit(0)
}

// Bubblewrap is two processes, and while it starts the second outlives the first.
func TestAnEmptySandboxCanBeKilledAsItStarts(t *testing.T) {
	testkit.Need(t, "bwrap")
	for i := range 40 {
		cmd, err := sandbox.Empty(t.TempDir(), "", "-test.run=^$")
		must(err)
		// The output ends once no process is left.
		output, theirs, err := os.Pipe()
		must(err)
		cmd.Stdout = theirs
		must(errors.Join(cmd.Start(), theirs.Close()))
		time.Sleep(time.Duration(i) * 100 * time.Microsecond)
		must(errors.Join(cmd.Cancel(), output.SetReadDeadline(time.Now().Add(time.Minute))))
		_, err = io.ReadAll(output)
		must(errors.Join(err, output.Close()))
		_ = cmd.Wait()
	}
}
