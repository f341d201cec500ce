package wasi_test

import (
	"bufio"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/guests"
)

func readAll(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

// lastDescendant returns the folder in /proc of the process at the end of a line of only children.
func lastDescendant(t *testing.T, pid int) string {
	t.Helper()
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		if child, err := strconv.Atoi(strings.TrimSpace(readAll(t, list))); err == nil {
			return lastDescendant(t, child)
		}
	}
	return fmt.Sprint("/proc/", pid)
}

// This looks from outside at the process in which a guest is running. What its filter refuses is tested in package sandbox.
func TestWhatTheRuntimeHas(t *testing.T) {
	asBoth(t, func(t *testing.T) {
		p := newProject(t, `entities: [{type: secret, id: token, attributes: {source: "env:TOKEN", hosts: [api.test]}}]`, "secret { allow: true; }", map[string]string{"a": "a"})
		p.env = append(p.env, "TOKEN=the-value")
		cmd := p.command("run", probe(t))
		inherited, err := os.Open(p.path("a"))
		check(t, err)
		defer inherited.Close()
		cmd.ExtraFiles = []*os.File{inherited, inherited, inherited}
		stdin, err := cmd.StdinPipe()
		check(t, err)
		stdout, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		_, _ = io.WriteString(stdin, "read a\nspin\n")
		_, err = bufio.NewReader(stdout).ReadString('\n')
		check(t, err)

		runtime := lastDescendant(t, cmd.Process.Pid)
		contains(t, readAll(t, runtime+"/cmdline"), "wasm-runtime")
		if env := readAll(t, runtime+"/environ"); strings.Contains(env, "TOKEN") || strings.Contains(env, "HOME") {
			t.Errorf("it has the variables %q", env)
		}
		threads, _ := filepath.Glob(runtime + "/task/*/status")
		for _, status := range threads {
			contains(t, readAll(t, status), "Seccomp:\t2", "NoNewPrivs:\t1")
		}
		files, _ := filepath.Glob(runtime + "/fd/*")
		for _, fd := range files {
			target, _ := os.Readlink(fd)
			if strings.HasPrefix(target, p.base) || strings.HasPrefix(target, scratch) || strings.HasPrefix(target, "socket:") {
				t.Errorf("it has %s open", target)
			}
		}
		if strings.HasSuffix(t.Name(), "/component") {
			digest := fmt.Sprintf("%x", sha256.Sum256([]byte(readAll(t, probe(t)))))
			inState, _ := filepath.Glob(runtime + "/root" + scratch + "/state/*/*")
			same(t, "what it sees of the state", []string{runtime + "/root" + scratch + "/state/wasi/" + digest}, inState)
			if _, err := os.Stat(runtime + "/root" + p.root); err == nil {
				t.Error("the world is mounted")
			}
			ours, _ := os.Readlink("/proc/self/ns/net")
			if its, _ := os.Readlink(runtime + "/ns/net"); its == ours {
				t.Error("it has the host's network")
			}
		}

		// It does not outlive umwelt.
		check(t, cmd.Process.Kill())
		_ = cmd.Wait()
		for ctx := testkit.Context(t); ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if status, err := os.ReadFile(runtime + "/status"); err != nil || strings.Contains(string(status), "zombie") {
				return
			}
		}
		t.Error("it is still running")
	})
}

func TestTheRuntimeSurvivesADamagedCache(t *testing.T) {
	t.Parallel()
	// It is large enough to be kept.
	code := strings.Repeat("(i32.store (i32.const 0) (i32.const 7))", 2000)
	p := newProject(t, "", "", map[string]string{"small.wasm": guests.FromText(t, `(component
		(core module $m (memory 1) (func (export "f") (result i32) `+code+` (i32.load (i32.const 0)))) (core instance $i (instantiate $m))
		(func (export "f") (result u32) (canon lift (core func $i "f"))))`)})
	testkit.Need(t, "bwrap")
	state := t.TempDir()
	p.env = append(p.env, "UMWELT_STATE="+state)
	p.invokes("f()", "7")
	kept, _ := filepath.Glob(state + "/wasi/*/*/*")
	if len(kept) != 1 {
		t.Fatalf("the cache holds %q", kept)
	}
	whole := readAll(t, kept[0])
	check(t, os.WriteFile(kept[0], []byte(whole[:len(whole)/2]), 0o600))
	p.invokes("f()", "7")
	p.invokes("f()", "7")
	same(t, "the size once it is mended", len(whole), len(readAll(t, kept[0])))
}

func TestAComponentDoesNotRunUnconfined(t *testing.T) {
	t.Parallel()
	p := withSmall(t, "", "", nil)
	failing := filepath.Join(t.TempDir(), "bwrap")
	check(t, os.WriteFile(failing, []byte("#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2\nexit 1\n"), 0o700))
	p.env = append(p.env, "UMWELT_STATE="+t.TempDir())
	for _, path := range []string{"", filepath.Dir(failing)} {
		p.env = append(p.env, "PATH="+path)
		got := p.invoke("count()")
		same(t, got.stderr, 125, got.status)
		contains(t, got.stderr, "the sandbox cannot start")
	}
}

func TestTheLogHasWhatAnInterruptedGuestDid(t *testing.T) {
	t.Parallel()
	p := newProject(t, "", "file { editable: true; }", nil)
	cmd := p.command("run", probe(t))
	cmd.Stdin = strings.NewReader("write interrupted x\nspin\n")
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	_, err = bufio.NewReader(stdout).ReadString('\n')
	check(t, err)
	check(t, cmd.Process.Signal(syscall.SIGTERM))
	_ = cmd.Wait()
	same(t, "the status", 143, cmd.ProcessState.ExitCode())
	contains(t, p.umwelt("", "audit", "show").stdout, "/interrupted")
}
