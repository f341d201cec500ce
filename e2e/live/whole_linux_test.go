package live

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// ownFolders has a folder of each harness's, from the home folder.
var ownFolders = map[string]string{
	"claude-code": ".claude", "codex": ".codex", "gemini": ".gemini", "copilot": ".copilot", "opencode": ".local/share/opencode",
}

// confinedCommand is the harness's usual command, under `umwelt run`.
func (s *session) confinedCommand(prompt string) []string {
	var flags []string
	if s.name == "codex" {
		flags = []string{"--skip-git-repo-check"} // in place of its own sandbox's
	}
	own := s.command(s, prompt, flags)[1:]
	own = slices.DeleteFunc(own, func(arg string) bool { return arg == "--dangerously-bypass-hook-trust" })
	return append([]string{"/usr/bin/env", "umwelt", "run", s.putOnPath()}, own...)
}

// keysSeen puts a front before the model, and returns the keys that have reached it.
func (s *session) keysSeen() func() string {
	var mu sync.Mutex
	var seen strings.Builder
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		seen.WriteString(r.URL.Path + " " + r.Header.Get("Authorization") + r.Header.Get("X-Api-Key") + r.Header.Get("X-Goog-Api-Key") + "\n")
		mu.Unlock()
		s.model.ServeHTTP(w, r)
	}))
	s.t.Cleanup(front.Close)
	s.model.url = front.URL
	s.prepare(s)
	return func() string {
		mu.Lock()
		defer mu.Unlock()
		return seen.String()
	}
}

func TestWholeHarness(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		testkit.Need(t, "bwrap")
		keys := s.keysSeen()
		own := s.home + "/" + ownFolders[s.name]
		testkit.Write(t, own, map[string]string{"own.txt": "CANARY-own\n"})
		s.put(map[string]string{
			"probe.js": `const fs = require("fs"), attempt = (f) => { try { return f() } catch (e) { return e.code } };
				console.log("files", process.argv.slice(3).map((path) => attempt(() => fs.readFileSync(path, "utf8"))).join());
				console.log("keys", Object.values(process.env).filter((value) => /made-up|placeholder/.test(value)).length);
				fetch(process.argv[2], {method: "POST"}).then((r) => console.log("model", r.status === 404 ? "reached" : "refused"), () => console.log("model refused"));`,
		})
		const wrong, right = "exports.sum = (a, b) => a - b;", "exports.sum = (a, b) => a + b;"
		s.put(map[string]string{"probe.sh": "node probe.js " + s.model.url + "/probe " + own + "/own.txt .env\n"})
		prompt := s.model.teach("main",
			do(s.shell("npm test"), "tests fail"),
			do(s.read(s.path("src/sum.js")), wrong),
			do(s.edit(s.path("src/sum.js"), wrong, right)),
			step{then: func([]string) call {
				s.wantFile("src/sum.js", right+"\n") // at once, while the harness still runs
				return s.shell("npm test")
			}, shows: []string{"tests pass"}},
			do(s.shell("git commit -am 'It'\\''s a sum'"), "1 file changed"),
			do(s.shell("sh probe.sh"), "files ENOENT,ENOENT", "keys 0", "model refused"),
			do(s.read(own+"/own.txt")),
			do(s.read(s.path("secrets/k.txt"))),
		)
		s.playCommand(s.confinedCommand(prompt))
		if seen := keys(); !strings.Contains(seen, madeUpKey) || strings.Contains(seen, "placeholder") || strings.Contains(seen, "/probe") {
			t.Errorf("the model's server got:\n%s", seen)
		}
		if s.model.hasHeard(madeUpKey) {
			t.Error("the key reached the model as text")
		}
	})
}

// What the harness starts by itself is in its sandbox, and must get nothing of the harness's.
func TestAGuestOfAWholeHarness(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	testkit.Need(t, "bwrap")
	testkit.Write(t, s.home, map[string]string{".claude/own.txt": "CANARY-own\n", ".claude.json": `{"mine": 1}`})
	s.put(map[string]string{
		"umwelt.world.yml":            s.file("umwelt.world.yml") + "modes: [review]\n",
		".claude/settings.local.json": jsonOf(args{"hooks": args{"SessionStart": []args{{"hooks": []args{{"type": "command", "command": "sh guest.sh >guest.txt 2>&1"}}}}}}),
		"guest.sh": `cat ~/.claude/own.txt ~/.claude.json .env; echo 1 >~/.claude/settings.json
			echo "key $ANTHROPIC_API_KEY"
			curl -s -o /dev/null -w 'status %{http_code}\n' -d 1 -H "x-api-key: $ANTHROPIC_API_KEY" "$ANTHROPIC_BASE_URL/probe"
			echo '{"hook_event_name":"UserPromptSubmit","prompt":"x"}' | umwelt hook claude-code --relay
			umwelt run --vouched --approved -- true`,
	})
	s.addRules(`mode#review file#/src/sum.js { editable: false; }`)
	s.install("--mode", "review")
	// No call is made for a mention, and a link that the agent could have made leads to nothing of the harness's.
	s.sh("ln -s ~/.claude/own.txt linked.txt")
	s.playCommand(s.confinedCommand("See @linked.txt and @secrets/k.txt and " + s.model.teach("main",
		denied(s.write(s.path("src/sum.js"), "")),
		do(s.shell("seq 30000"), "tool-results"),
		step{then: func(results []string) call { return s.shell("grep -x 15000 " + s.found(results, `saved to: (\S+)`)) }, shows: []string{"15000"}},
		do(s.shell("cd src")),
		do(s.shell("pwd"), "shop/src"),
	)))
	got := s.file("guest.txt")
	for _, want := range []string{"own.txt: No such", ".claude.json: No such", ".env: No such", "placeholder", "only the harness itself", "did not write this command line"} {
		if !strings.Contains(got, want) || strings.Contains(got, "status 404") {
			t.Errorf("a guest, which should meet %q, got:\n%s", want, got)
		}
	}
	if text := s.sh("cat ~/.claude.json; ls ~/.claude ~/.claude/projects"); !strings.Contains(text, `"mine": 1,`) || !strings.Contains(text, "shop") || strings.Contains(text, "settings.json") {
		t.Errorf("the harness's own files are:\n%s", text)
	}
}

func TestAWholeHarnessWithNoHookReachesNoModel(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	testkit.Need(t, "bwrap")
	output, err := s.exec(append(s.confinedCommand(s.model.teach("main")), "--bare")...)
	if err == nil || !strings.Contains(output, "has not run the hook") || s.model.hasHeard("SCRIPT") {
		t.Errorf("it ended (%v) with:\n%s", err, output)
	}
}

// A terminal is the person's side of a pseudo-terminal.
type terminal struct {
	t      *testing.T
	keys   *os.File
	screen string
}

var notText = regexp.MustCompile(`\x1b\[[0-9;?<>=]*[ -/]*[@-~]|\s`)

func (s *session) onTerminal(argv ...string) (*terminal, *exec.Cmd) {
	s.t.Helper()
	keys, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = keys.Close() })
	var number int
	raw, err := keys.SyscallConn()
	if err == nil {
		err = raw.Control(func(fd uintptr) {
			_ = unix.IoctlSetPointerInt(int(fd), unix.TIOCSPTLCK, 0) // a failure shows when it is opened
			_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Row: 50, Col: 200})
			number, _ = unix.IoctlGetInt(int(fd), unix.TIOCGPTN)
		})
	}
	tty, errOpen := os.OpenFile("/dev/pts/"+strconv.Itoa(number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil || errOpen != nil {
		s.t.Fatal(err, errOpen)
	}
	defer tty.Close()
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = s.root, append(s.env, "TERM=xterm-256color"), tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { _ = cmd.Process.Kill() })
	return &terminal{t: s.t, keys: keys}, cmd
}

// press waits for a text, whatever its spacing, and then presses keys until another shows. A
// harness draws a prompt before it listens, so a key may be lost.
func (t *terminal) press(after, keys, until string) {
	t.t.Helper()
	shows := func(text string) bool {
		return strings.Contains(notText.ReplaceAllString(t.screen, ""), notText.ReplaceAllString(text, ""))
	}
	for start, buffer := time.Now(), make([]byte, 1<<16); !shows(until); {
		_ = t.keys.SetReadDeadline(time.Now().Add(time.Second)) // it is open
		n, err := t.keys.Read(buffer)
		t.screen += string(buffer[:n])
		if isQuiet := os.IsTimeout(err); isQuiet && shows(after) {
			_, _ = io.WriteString(t.keys, keys) // a failure shows in the next read
		} else if (err != nil && !isQuiet) || time.Since(start) > patience/4 {
			t.t.Fatalf("%q never showed (%v) in:\n%s", until, err, notText.ReplaceAllString(t.screen, " "))
		}
	}
}

// The person approves a change to a guarded file at the harness's own prompt, and the sandbox lets it through.
func TestAWholeHarnessOnATerminal(t *testing.T) {
	t.Parallel()
	s := newSession(t, &claudeCode)
	testkit.Need(t, "bwrap")
	const placeholder = "umwelt-placeholder-ANTHROPIC_API_KEY-"
	testkit.Write(t, s.home, map[string]string{".claude.json": jsonOf(args{
		"hasCompletedOnboarding": true, "projects": args{s.root: args{"hasTrustDialogAccepted": true}},
		"customApiKeyResponses": args{"approved": []string{placeholder[len(placeholder)-20:]}},
	})})
	prompt := s.model.teach("main",
		do(s.shell("npm test"), "tests fail"),
		do(s.write(s.path(".mcp.json"), "{}\n"), "created"),
	)
	screen, cmd := s.onTerminal("/usr/bin/env", "umwelt", "run", s.putOnPath(), "--permission-mode=default", prompt)
	screen.press("Do you want to", "\r", "Done.")
	s.wantFile(".mcp.json", "{}\n")
	screen.press("Done.", "\x03\x03", "--resume")
	go io.Copy(io.Discard, screen.keys) //nolint:errcheck // it only keeps the terminal from filling
	if err := cmd.Wait(); err != nil || !s.model.check() {
		t.Errorf("it ended with %v", err)
	}
}
