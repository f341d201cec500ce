package resident_test

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook/resident/thin"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const (
	world  = "tools: [Read, Glob]\nmodes: [review]\ndiscover: [{matcher: filesystem, root: \".\"}]\n"
	policy = `tool { allow: true; } tool#Glob { max-calls: 20; } file:glob("/secret/") { visible: false; } mode#review tool#Read { allow: false; }`
	read   = `{"session_id":"s","hook_event_name":"PreToolUse","tool_name":"Read","tool_input":{"file_path":"a"}}`
	glob   = `{"session_id":"s","hook_event_name":"PreToolUse","tool_name":"Glob","tool_input":{"pattern":"*.yml"}}`
)

type site struct {
	*testing.T
	program, root, home string
}

func newSite(t *testing.T) *site {
	t.Parallel()
	// The state's path is too long for a socket's.
	home := filepath.Join(t.TempDir(), strings.Repeat("long", 30))
	return &site{t, testkit.Binary(t), testkit.Tree(t, map[string]string{"umwelt.world.yml": world, "umwelt.umw": policy, "a": "", "secret/a": ""}), home}
}

func (s *site) state() string { return filepath.Join(s.home, ".local", "state", "umwelt") }

// hook runs a script in which $HOOK is the hook. It says whether that ended before SQLite's package had started.
func (s *site) hook(script, event string) (output string, wasThin bool) {
	cmd := exec.Command("sh", "-c", script)
	var out, errs bytes.Buffer
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.root, strings.NewReader(event), &out, &errs
	cmd.Env = []string{"HOME=" + s.home, "PATH=" + os.Getenv("PATH"), "GODEBUG=inittrace=1", "UMWELT=" + s.program, "HOOK=" + s.program + " hook claude-code"}
	err := cmd.Run()
	for line := range strings.Lines(errs.String()) {
		if !strings.HasPrefix(line, "init ") {
			out.WriteString(line)
		}
	}
	if err != nil {
		out.WriteString(err.Error())
	}
	if strings.Contains(errs.String(), "init unicode ") != strings.Contains(errs.String(), "init modernc.org/sqlite") {
		s.Errorf("package thin no longer starts ahead of the others:\n%s", &errs)
	}
	return out.String(), !strings.Contains(errs.String(), "init modernc.org/sqlite")
}

func (s *site) want(text, script, event string) {
	s.Helper()
	if got, _ := s.hook(script, event); !strings.Contains(got, text) {
		s.Fatalf("%s: got %s, want %s", script, got, text)
	}
}

// wantThin is want for an answer of the resident process. On a busy machine a hook may not wait for that.
func (s *site) wantThin(text, script string) {
	s.Helper()
	s.eventually("the resident process answers", func() bool {
		got, wasThin := s.hook(script, read)
		if !strings.Contains(got, text) {
			s.Fatalf("%s: got %s, want %s", script, got, text)
		}
		return wasThin
	})
}

func (s *site) eventually(what string, holds func() bool) {
	s.Helper()
	for until := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(until) {
			s.Fatal("it never came to this:", what)
		}
	}
}

// resident returns the id of the site's resident process, or 0.
func (s *site) resident() int {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); bytes.Contains(line, []byte("--resident\x00"+s.state())) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			return pid
		}
	}
	return 0
}

func (s *site) signal(pid int, signal syscall.Signal) {
	s.Helper()
	if pid == 0 || syscall.Kill(pid, signal) != nil {
		s.Fatal("there is no resident process")
	}
}

func TestItAnswersAsTheHookWould(t *testing.T) {
	s := newSite(t)
	s.wantThin(`"allow"`, "$HOOK")
	s.wantThin(`"deny"`, "UMWELT_MODE=review $HOOK")
	s.wantThin(`"deny"`, "$HOOK --mode review")
	s.wantThin(`"deny"`, "cd secret; $HOOK")
	s.wantThin(`"allow"`, "$HOOK")

	testkit.Write(t, s.root, map[string]string{"umwelt.umw": policy + `file#a { visible: false; }`})
	s.wantThin(`"deny"`, "$HOOK")
	testkit.Write(t, s.root, map[string]string{"umwelt.umw": policy})
	s.wantThin(`"allow"`, "$HOOK")
	testkit.Write(t, s.home, map[string]string{".config/umwelt/ceiling.umw": "tool#Read { allow: ask; }"})
	s.wantThin(`"ask"`, "$HOOK")

	// Those that it answers and those that answer by themselves share one counter.
	answers := make([]string, 24)
	var hooks sync.WaitGroup
	for i := range answers {
		hooks.Go(func() { answers[i], _ = s.hook([]string{"$HOOK", thin.OffVariable + "=1 $HOOK"}[i%2], glob) })
	}
	hooks.Wait()
	if all := strings.Join(answers, ""); strings.Count(all, `"allow"`) != 20 || strings.Count(all, "used up") != 4 {
		t.Errorf("the cap of 20 did not hold:\n%s", all)
	}
	s.want("ok: ", "$UMWELT audit verify", "")
	s.want("", "$UMWELT revoke s", "")
	s.wantThin("revoked", "$HOOK")
	s.want("exit status 2", "$HOOK", "{")
	s.eventually("it leaves after a failure", func() bool { return s.resident() == 0 })
}

func TestAHookDoesWithoutIt(t *testing.T) {
	s := newSite(t)
	s.wantThin(`"allow"`, "$HOOK")
	large := strings.Replace(read, `"session_id"`, `"padding":"`+strings.Repeat("x", thin.MaxPart)+`","session_id"`, 1)
	for script, event := range map[string]string{"umask 0057; $HOOK": read, "$HOOK": large} {
		if got, wasThin := s.hook(script, event); wasThin || !strings.Contains(got, `"allow"`) {
			t.Errorf("%s: got %s, and thin is %t", script, got, wasThin)
		}
	}
	pid := s.resident()
	s.signal(pid, syscall.SIGSTOP)
	got, _ := s.hook("$HOOK", read)
	if s.signal(pid, syscall.SIGKILL); !strings.Contains(got, `"allow"`) {
		t.Errorf("beside a stopped process: %s", got)
	}
	s.wantThin(`"allow"`, "$HOOK")

	// It must not go on writing to a database that is no longer the state's.
	s.want("", `cd "$HOME/.local/state/umwelt" && rm state.db*`, "")
	s.wantThin(`"allow"`, "$HOOK")
	s.want("decision allow Read", "$UMWELT audit show", "")

	if err := os.RemoveAll(s.state()); err != nil {
		t.Fatal(err)
	}
	s.eventually("it leaves with its state", func() bool { return s.resident() == 0 })
}

func TestItRemovesNoFileOfAnothers(t *testing.T) {
	s := newSite(t)
	script := filepath.Join(s.state(), thin.Folder, "pre-commit")
	testkit.Write(t, filepath.Dir(script), map[string]string{"pre-commit": "mine"})
	if err := os.Chtimes(script, time.Time{}, time.Now().AddDate(-1, 0, 0)); err != nil {
		t.Fatal(err)
	}
	s.want("for umwelt's own use", "$UMWELT hook --resident "+script, "")
	s.wantThin(`"allow"`, "$HOOK")
	s.want("mine", "cat "+script, "")
}

func TestAnObservingHookStopsNothingWhenItHangs(t *testing.T) {
	s := newSite(t)
	s.wantThin(`"allow"`, "$HOOK")
	// A call now waits for the lock of its table.
	locks, _ := filepath.Glob(filepath.Join(s.state(), "tables", "*.lock"))
	lock, err := os.Open(locks[0])
	if err != nil || syscall.Flock(int(lock.Fd()), syscall.LOCK_EX) != nil {
		t.Fatal("cannot lock the table:", err)
	}
	defer lock.Close()
	s.eventually("the process hangs in a call", func() bool {
		testkit.Write(t, s.root, map[string]string{"umwelt.umw": policy})
		s.wantThin(`"allow"`, "$HOOK")
		testkit.Write(t, s.root, map[string]string{"umwelt.umw": policy + " "})
		pid, output := s.resident(), make(chan string, 1)
		go func() {
			got, _ := s.hook("$HOOK --observe --deadline 1s", read)
			output <- got
		}()
		// It is in the hook's folder for as long as it has the call.
		for folder := ""; folder != s.root; time.Sleep(5 * time.Millisecond) {
			if folder, _ = os.Readlink(fmt.Sprintf("/proc/%d/cwd", pid)); len(output) > 0 {
				return false
			}
		}
		s.signal(pid, syscall.SIGSTOP)
		defer s.signal(pid, syscall.SIGKILL)
		if got := <-output; !strings.Contains(got, "runs unjudged") || strings.Contains(got, "exit status") {
			t.Error(got)
		}
		return true
	})
}

func TestItHoldsNoPipeAndLeavesWithItsClient(t *testing.T) {
	s := newSite(t)
	testkit.Write(t, s.root, map[string]string{"event": read})
	leaked, end, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	// A shell that reads its commands is a client.
	client := exec.Command("sh")
	client.Dir, client.Env, client.ExtraFiles = s.root, []string{"HOME=" + s.home}, []*os.File{end}
	commands, err := client.StdinPipe()
	if err == nil {
		err = client.Start()
	}
	if _ = end.Close(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintf(commands, "for i in 1 2 3; do %s hook claude-code <event >&3; done; exec 3>&-\n", s.program)
	if answers, err := io.ReadAll(leaked); err != nil || bytes.Count(answers, []byte(`"allow"`)) != 3 {
		t.Errorf("got %s, %v", answers, err)
	}
	if s.resident() == 0 {
		t.Error("three hooks started no process")
	}
	if _ = commands.Close(); client.Wait() != nil {
		t.Error("the client failed")
	}
	s.eventually("it leaves with its client", func() bool { return s.resident() == 0 })
	if left, _ := os.ReadDir(filepath.Join(s.state(), thin.Folder)); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
}

func TestASlowTableIsNotLostToTheDeadline(t *testing.T) {
	s := newSite(t)
	var lines strings.Builder
	for i := range 1500 {
		fmt.Fprintf(&lines, "*.e%d\n!keep%d/*.e%[1]d\n", i, i%7)
	}
	testkit.Write(t, s.root, map[string]string{".gitignore": lines.String()})
	// No deadline is long enough to compile in, but the table comes to be there.
	told, deadline := false, 10*time.Millisecond
	for ; !told && deadline < time.Minute; deadline += deadline / 2 {
		got, _ := s.hook("$HOOK --deadline "+deadline.String(), read)
		if told = strings.Contains(got, "still being compiled"); !strings.Contains(got, "exit status 2") {
			t.Fatalf("within %v: %s", deadline, got)
		}
	}
	s.eventually("the table is compiled", func() bool {
		tables, _ := filepath.Glob(filepath.Join(s.state(), "tables", "*.table"))
		return len(tables) == 1
	})
	s.want(`"allow"`, "$HOOK", read)
}

func FuzzUnpack(f *testing.F) {
	f.Add(thin.Pack([3][]byte{[]byte("umwelt\x00"), nil, []byte("{}")}))
	f.Fuzz(func(t *testing.T, message []byte) {
		parts, isWhole := thin.Unpack(message)
		if !isWhole {
			return
		}
		if _, cutIsWhole := thin.Unpack(message[:len(message)-1]); cutIsWhole || !bytes.Equal(thin.Pack(parts), message) {
			t.Errorf("%q is read as %q", message, parts)
		}
	})
}
