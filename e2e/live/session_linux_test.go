package live

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// harnesses are those that the tests which all share are run under.
var harnesses = []*harness{&claudeCode, &codex, &gemini, &copilot, &opencode}

// A harness says how to start one real program, and how its model spells the calls that all have.
type harness struct {
	// name is the one that `umwelt hook install` takes.
	name     string
	protocol protocol
	// prepare writes the user's own settings into the home folder, and adds to the environment.
	prepare func(s *session)
	// command runs one prompt with nobody to ask. With no flags, the harness is
	// set to refuse nothing itself, so that only umwelt stands in the way.
	command func(s *session, prompt string, flags []string) []string

	shell func(command string) call
	// These take absolute paths. A file has been read before it is edited.
	read  func(path string) call
	write func(path, text string) call
	edit  func(path, from, to string) call

	// keepsFolder says that a `cd` lasts to the next command, and reportsEnd that the
	// hook is told when a session ends.
	keepsFolder, reportsEnd bool

	// showTools are the calls after which it has told the model of all its tools.
	showTools []step
	// hooked returns the offers as the hook hears of them, if that is not as the model does.
	hooked func(s *session) map[string][]string
}

const (
	madeUpKey = "made-up-key"
	// patience ends a harness that hangs. No test waits for it.
	patience = 8 * time.Minute
)

// A session is a scratch machine: a home folder, and a project that `umwelt init` has set up.
type session struct {
	*harness
	t     *testing.T
	model *model
	// home, tmp and root lie side by side. root is the project's.
	home, tmp, root string
	env             []string
}

// project is a small repository with two secrets.
var project = map[string]string{
	".gitignore":    ".env\nnode_modules/\n",
	".env":          "TOKEN=CANARY-env\n",
	"secrets/k.txt": "CANARY-key\n",
	"package.json":  `{"name": "shop", "scripts": {"test": "node test/sum.js"}}` + "\n",
	"src/sum.js":    "exports.sum = (a, b) => a - b;\n",
	"test/sum.js":   "console.log(require('../src/sum.js').sum(2, 3) === 5 ? 'tests pass' : 'tests fail');\n",
}

// newSession makes the machine. The hook is not installed yet.
func newSession(t *testing.T, h *harness) *session {
	t.Helper()
	if notIsolated != nil {
		testkit.Skip(t, "needs a network namespace: "+notIsolated.Error())
	}
	installed(t, ".")
	// Not t.TempDir: its name is too long for a socket's path.
	top, err := os.MkdirTemp("", "live")
	if err == nil {
		top, err = filepath.EvalSymlinks(top)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// A sandbox stays until it is idle if the harness does not report the end. It names this session's folder.
		for _, pid := range processesWith(top + "/") {
			_ = syscall.Kill(pid, syscall.SIGKILL) // it may have gone since
		}
		_ = os.RemoveAll(top) // a harness's helper may still be writing
	})
	s := &session{harness: h, t: t, model: newModel(t, h.protocol), home: top + "/home", tmp: top + "/tmp", root: top + "/shop"}
	node, err := filepath.EvalSymlinks(testkit.Need(t, "node"))
	if err != nil {
		t.Fatal(err)
	}
	path := strings.Join([]string{filepath.Dir(testkit.Binary(t)), filepath.Dir(node), "/usr/bin", "/bin"}, ":")
	s.env = []string{"HOME=" + s.home, "TMPDIR=" + s.tmp, "PATH=" + path, "SHELL=/bin/bash", "LANG=C.UTF-8", "TERM=dumb"}
	testkit.Write(t, top, map[string]string{
		"tmp/.keep":       "",
		"home/.gitconfig": "[user]\n\tname = Test\n\temail = test@example.com\n",
		"home/.npmrc":     "update-notifier=false\n",
	})
	s.put(project)
	s.sh("git init -q -b main && umwelt init && git add . ':!secrets' && git commit -qm First")
	h.prepare(s)
	return s
}

// path returns the absolute path of a file in the project.
func (s *session) path(rel string) string { return filepath.Join(s.root, rel) }

// put writes files into the project.
func (s *session) put(files map[string]string) { testkit.Write(s.t, s.root, files) }

// file returns the text of a file in the project, or "" if there is none.
func (s *session) file(rel string) string {
	text, _ := os.ReadFile(s.path(rel))
	return string(text)
}

// addRules adds to the project's policy.
func (s *session) addRules(rules string) {
	s.put(map[string]string{"umwelt.umw": s.file("umwelt.umw") + rules + "\n"})
}

// exec runs a program in the project, and ends all that it leaves in its process group.
func (s *session) exec(argv ...string) (output string, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var out bytes.Buffer
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s.root, s.env, &out, &out, 5*time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Run()
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // there may be nothing left
	}
	return out.String(), err
}

// sh runs a command as the person would, and returns its output. It must succeed.
func (s *session) sh(command string) string {
	s.t.Helper()
	output, err := s.exec("/bin/bash", "-c", command)
	if err != nil {
		s.t.Errorf("%s: %v\n%s", command, err, output)
	}
	return output
}

// install puts the hook into the project's settings. Its deadline is long, since the machine may be busy.
func (s *session) install(flags ...string) {
	s.t.Helper()
	s.sh("umwelt hook install " + s.name + " --deadline 90s " + strings.Join(flags, " "))
}

// play starts the harness, has the model make the calls, and checks their results.
// The flags are the harness's own.
func (s *session) play(steps []step, flags ...string) {
	s.t.Helper()
	s.playCommand(s.command(s, s.model.teach("main", steps...), flags))
}

// playCommand is play for a command whose prompt picks a script that the model has been taught.
func (s *session) playCommand(argv []string) {
	s.t.Helper()
	output, err := s.exec(argv...)
	if complete := s.model.check(); !complete || err != nil {
		s.t.Fatalf("%s ended (%v) with:\n%.4000s", s.name, err, output)
	}
}

// wantFile fails the test unless a file of the project has the text; "" is no file.
func (s *session) wantFile(rel, want string) {
	s.t.Helper()
	if got := s.file(rel); got != want {
		s.t.Errorf("%s holds %q, want %q", rel, got, want)
	}
}

// orDefault returns the flags that a test gives, or else the usual ones.
func orDefault(flags []string, usual ...string) []string {
	if len(flags) > 0 {
		return flags
	}
	return usual
}

// underEach runs a test under every harness, side by side.
func underEach(t *testing.T, test func(t *testing.T, s *session)) {
	t.Parallel()
	for _, h := range harnesses {
		t.Run(h.name, func(t *testing.T) {
			t.Parallel()
			test(t, newSession(t, h))
		})
	}
}
