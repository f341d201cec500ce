//go:build linux && (amd64 || arm64)

// Package realwork runs real programs in the sandbox of the built command, under
// the policy that `umwelt init` writes, as root and as an ordinary user.
package realwork

import (
	"bufio"
	"context"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// ordinary is a user id that has no name.
const ordinary = 54321

// patience only keeps a broken test from hanging.
const patience = 3 * time.Minute

// A machine is a user's home folder with a project in it.
type machine struct {
	*testing.T
	uid             int
	home, root, dir string
	env             []string
}

// asEachUser runs a test as the present user, and if that is root, as an ordinary one too.
func asEachUser(t *testing.T, test func(m *machine)) {
	t.Parallel()
	users := map[string]int{"user": os.Getuid()}
	if os.Getuid() == 0 {
		users = map[string]int{"root": 0, "user": ordinary}
	}
	for name, uid := range users {
		t.Run(name, func(t *testing.T) { test(newMachine(t, uid)) })
	}
}

func newMachine(t *testing.T, uid int) *machine {
	testkit.Need(t, "bwrap")
	testkit.Need(t, "git")
	// Beneath /tmp, the policy would take all for temporary files.
	top, err := os.MkdirTemp("/var/tmp", "realwork")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = exec.Command("sh", "-c", `chmod -R u+w "$0"; rm -rf "$0"`, top).Run() })
	m := &machine{T: t, uid: uid, home: top + "/home", root: top + "/home/project"}
	m.dir = m.root
	m.must(os.Chmod(top, 0o755))
	m.must(os.MkdirAll(m.root, 0o755))
	m.env = []string{"HOME=" + m.home, "PATH=" + filepath.Dir(testkit.Binary(t)) + ":" + m.searchPath(), "LANG=C", "GIT_CONFIG_NOSYSTEM=1"}
	if realHome, _ := os.UserHomeDir(); uid == os.Getuid() {
		m.env = append(m.env, "RUSTUP_HOME="+realHome+"/.rustup")
	}
	m.write(map[string]string{"../.gitconfig": "[user]\n\tname = Ada\n\temail = ada@example.com\n[init]\n\tdefaultBranch = main\n", "../.npmrc": "update-notifier=false\n"})
	return m
}

// searchPath returns the part of the test's own PATH that the user can reach.
func (m *machine) searchPath() string {
	return strings.Join(slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool {
		for ; m.uid != os.Getuid() && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
				return true
			}
		}
		return false
	}), ":")
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// write makes files that belong to the user, by their paths from the project.
func (m *machine) write(files map[string]string) {
	m.Helper()
	testkit.Write(m, m.root, files)
	m.must(filepath.WalkDir(m.home, func(name string, _ fs.DirEntry, err error) error {
		if err != nil || m.uid == os.Getuid() {
			return err
		}
		return os.Lchown(name, m.uid, m.uid)
	}))
}

// init makes the project a repository with the starter policy and some rules, and commits all.
func (m *machine) init(files map[string]string, rules string) {
	m.Helper()
	m.write(files)
	m.host(`git init -q; umwelt init >/dev/null; printf %s "$0" >> umwelt.umw; git add -A; git commit -qm first`, rules)
}

// need skips the test unless a command works outside.
func (m *machine) need(script string) {
	m.Helper()
	if m.command("sh", "-ec", script).Run() != nil {
		testkit.Skip(m, "needs `"+script+"` to work")
	}
}

func (m *machine) command(argv ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(m.Context(), patience)
	m.Cleanup(cancel)
	// env looks on the machine's PATH, where the test would look on its own.
	cmd := exec.CommandContext(ctx, "/usr/bin/env", argv...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = m.dir, m.env, time.Second
	if m.uid != os.Getuid() {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: ordinary, Gid: ordinary}}
	}
	return cmd
}

func (m *machine) succeed(cmd *exec.Cmd) string {
	m.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		m.Fatalf("%s: %v\n%s%s", cmd.Args[1:], err, out, &stderr)
	}
	return string(out)
}

// host runs a script outside the sandbox, and returns its output.
func (m *machine) host(script string, args ...string) string {
	m.Helper()
	return m.succeed(m.command(append([]string{"sh", "-ec", script}, args...)...))
}

// confine returns a command that runs a script in the sandbox. The script comes
// from a file, so that its text tells the gate nothing and only the kernel holds it.
func (m *machine) confine(script string) *exec.Cmd {
	m.Helper()
	dir := m.dir + "/node_modules"
	m.host(`mkdir -p "$0"; echo '*' > "$0/.gitignore"`, dir)
	file, err := os.CreateTemp(dir, "*.sh")
	m.must(err)
	_, err = file.WriteString(script)
	m.must(err)
	m.must(file.Chmod(0o644))
	m.must(file.Close())
	return m.command("umwelt", "run", "--", "sh", "-e", file.Name())
}

// confined runs a script in the sandbox, and returns its output.
func (m *machine) confined(script string) string {
	m.Helper()
	cmd := m.confine(script)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		m.Fatalf("confined: %s\n%v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

// approved runs a command line as the hook has it run once a person has approved it.
func (m *machine) approved(line string) {
	m.Helper()
	m.succeed(m.command("umwelt", "run", "--approved", "--", "sh", "-c", line))
}

// refused runs a script in the sandbox that must start, and then fail.
func (m *machine) refused(script string) {
	m.Helper()
	out, err := m.confine("echo started\n" + script).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "started\n") {
		m.Errorf("confined: %s\nmust start and fail, got %v\n%s", script, err, out)
	}
}

func (m *machine) equal(what, got, want string) {
	m.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		m.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (m *machine) contains(what, got, want string) {
	m.Helper()
	if !strings.Contains(got, want) {
		m.Errorf("%s lacks %q:\n%s", what, want, got)
	}
}

// A session is a program that the test talks with.
type session struct {
	*machine
	cmd *exec.Cmd
	in  io.WriteCloser
	out *bufio.Scanner
}

func (m *machine) start(cmd *exec.Cmd) *session {
	m.Helper()
	in, err := cmd.StdinPipe()
	m.must(err)
	out, err := cmd.StdoutPipe()
	m.must(err)
	cmd.Stderr = cmd.Stdout
	m.must(cmd.Start())
	return &session{m, cmd, in, bufio.NewScanner(out)}
}

func (s *session) say(line string) {
	s.Helper()
	_, err := io.WriteString(s.in, line+"\n")
	s.must(err)
}

// await reads up to a line that holds some text.
func (s *session) await(text string) {
	s.Helper()
	var seen []string
	for s.out.Scan() {
		if seen = append(seen, s.out.Text()); strings.Contains(s.out.Text(), text) {
			return
		}
	}
	s.Fatalf("%q never came:\n%s", text, strings.Join(seen, "\n"))
}

func (s *session) end() {
	s.Helper()
	s.must(s.in.Close())
	s.must(s.cmd.Wait())
}
