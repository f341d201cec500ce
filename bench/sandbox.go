package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// sandboxRuntime is Anthropic's, from npm. It needs Node, ripgrep and socat.
const sandboxRuntime = "@anthropic-ai/sandbox-runtime@0.0.84"

const (
	outside, bubblewrap, peer, confined = "no sandbox", "bubblewrap", "sandbox-runtime", "umwelt run"
)

// sandboxProject makes the project: Go's own sources as a git repository, an
// archive of them, a file of 1 GB, and something for go, make and npm to build.
const sandboxProject = `
cp -r "$(go env GOROOT)/src/." tree && chmod -R u+w tree
# The starter policy guards or hides these, and would rightly refuse to unpack them.
find tree \( -name .gitignore -o -name '*.pem' -o -name '*.key' \) -delete
tar -cf tree.tar tree
head -c 1000000000 /dev/zero > large.bin && echo small > small.bin
mkdir app c js && echo 'module example.com/app' > app/go.mod && echo 'go 1.26' >> app/go.mod
for i in 1 2 3; do cp -r tree/regexp/syntax app/syntax$i; done
for i in $(seq 12); do
	printf '#include <stdio.h>\n#include <stdlib.h>\n#include <math.h>\n' > c/f$i.c
	for j in $(seq 20); do
		echo "double f${i}_$j(int n) { double s = 0; for (int k = 0; k < n; k++) s += sin(k * $j) + rand() % $j; printf(\"%f\", s); return s; }"
	done >> c/f$i.c
	echo "require('node:test')('sorts', () => { Array.from({length: 1e5}, Math.random).sort((a, b) => a - b) })" > js/$i.test.js
done
printf 'CFLAGS = -O2\nall: $(patsubst %%.c,%%.o,$(wildcard *.c))\n' > c/Makefile
echo '{"scripts": {"test": "node --test js/*.test.js"}}' > package.json
printf '*.tar\n*.bin\n*.o\nout/\nnonce.go\n' > .gitignore
git init -q && "$0" init && git add -A
git -c user.name=bench -c user.email=bench@example.com -c gc.auto=0 commit -qm tree
sleep 1 && git status >/dev/null
`

// A job is one command, timed in each sandbox.
type job struct {
	name string
	// prepare is a script that runs outside before each timed run, and want is some of the output.
	prepare, want string
	argv          []string
	rounds        int
	// aim is the most that umwelt may take, as a multiple of the time outside.
	aim float64
}

const changeGoSources = `for d in app/syntax*; do echo "package syntax; const Nonce = \"$d$(date +%N)\"" > $d/nonce.go; done`

var sandboxJobs = []job{
	{"git status", "", "On branch", strings.Fields("git status"), 7, 3},
	{"grep -r", "", "server.go", strings.Fields("grep -rl ListenAndServeTLS tree"), 5, 3},
	{"unpack an archive", "rm -rf out && mkdir out", "", strings.Fields("tar -xf tree.tar -C out"), 3, 3},
	{"make", "rm -f c/*.o", "f12.o", strings.Fields("make -j2 -C c"), 3, 1.1},
	{"go test, after a change", changeGoSources, "ok", strings.Fields("go -C app test -short ./..."), 3, 1.1},
	{"npm test", "", "pass 12", strings.Fields("npm test"), 3, 1.1},
}

// A sandboxes runs a command in each of the ways that are compared.
type sandboxes struct {
	root, umwelt, state string
	// prefixes has the words that go before a command.
	prefixes map[string][]string
}

func script(dir, text string, args ...string) error {
	cmd := exec.Command("sh", append([]string{"-ec", text}, args...)...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

func newSandboxes(dir string) (*sandboxes, error) {
	umwelt, err := build(dir, umweltCommand)
	if err != nil {
		return nil, err
	}
	goCache, err := exec.Command("go", "env", "GOCACHE").Output()
	if err != nil {
		return nil, err
	}
	cache := strings.TrimSpace(string(goCache))
	root, err := folder(dir, nil)
	if err != nil {
		return nil, err
	}
	// sandbox-runtime is let write in the host's build cache, its fastest setting, and in its own temporary folder.
	own, err := folder(dir, map[string]string{"settings.json": fmt.Sprintf(`{"network": {"allowedDomains": [], "deniedDomains": []},
		"filesystem": {"denyRead": ["~/.ssh"], "allowWrite": [".", "/tmp/claude", %q], "denyWrite": []}}`, cache)})
	if err != nil {
		return nil, err
	}
	if err := script(own, `mkdir -p /tmp/claude && npm install --prefix . --ignore-scripts --no-audit --no-fund "$0"`, sandboxRuntime); err != nil {
		return nil, err
	}
	return &sandboxes{root, umwelt, filepath.Join(own, "state"), map[string][]string{
		outside: nil,
		bubblewrap: append(strings.Fields("bwrap --unshare-all --unshare-user --die-with-parent --cap-drop ALL --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp"),
			"--bind", root, root, "--bind", cache, cache, "--"),
		peer:     {filepath.Join(own, "node_modules/.bin/srt"), "--settings", filepath.Join(own, "settings.json"), "--"},
		confined: {umwelt, "run", "--state", filepath.Join(own, "state"), "--conversation", "bench", "--"},
	}}, script(root, sandboxProject, umwelt)
}

func (s *sandboxes) contender(name, way string, j job) (contender, error) {
	c := process{dir: s.root, want: j.want, argv: slices.Concat(s.prefixes[way], j.argv)}.contender(name)
	if j.prepare != "" {
		c.prepare = func() error { return script(s.root, j.prepare) }
		if err := c.prepare(); err != nil {
			return c, err
		}
	}
	// The first run checks the output and fills the caches, and is not counted.
	start := time.Now()
	if err := c.run(1); err != nil {
		return c, fmt.Errorf("%s in %s: %w", j.name, way, err)
	}
	if way == confined && j.aim != 0 {
		fmt.Printf("  %-44s %10s\n", "(the first run in "+confined+")", duration(float64(time.Since(start))))
	}
	return c, nil
}

// compare times a job in some ways.
func (s *sandboxes) compare(j job, ways ...string) (map[string]float64, error) {
	fmt.Printf("  -- %s\n", j.name)
	all := make([]contender, len(ways))
	for i, way := range ways {
		var err error
		if all[i], err = s.contender(way, way, j); err != nil {
			return nil, err
		}
	}
	return race(j.rounds, 0, all...)
}

func benchSandbox(dir string) error {
	s, err := newSandboxes(dir)
	if err != nil {
		return err
	}
	if err := s.benchStart(); err != nil {
		return err
	}
	only := os.Getenv("BENCH_JOB")
	for _, j := range sandboxJobs {
		if !strings.HasPrefix(j.name, only) {
			continue
		}
		t, err := s.compare(j, outside, bubblewrap, peer, confined)
		if err != nil {
			return err
		}
		atMost(confined+" / "+outside, t[confined]/t[outside], j.aim)
		atMost(confined+" / "+peer, t[confined]/t[peer], 1)
	}
	return nil
}

// benchWholeCall times what a harness does for one command: it asks the hook, and runs the hook's command line in a shell.
func (s *sandboxes) benchWholeCall(j job) error {
	const whole = "umwelt, from hook to exit"
	fmt.Println("  -- a whole confined call")
	theirs, err := s.contender(peer, peer, j)
	if err != nil {
		return err
	}
	ours := each(whole, func() error {
		hook := exec.Command(s.umwelt, "hook", "claude-code", "--sandbox", "--state", s.state)
		hook.Dir, hook.Stdin = s.root, strings.NewReader(bashEvent(s.root, "/bin/true"))
		out, err := hook.Output()
		var answer struct {
			HookSpecificOutput struct{ UpdatedInput struct{ Command string } }
		}
		err = errors.Join(err, json.Unmarshal(out, &answer))
		line := answer.HookSpecificOutput.UpdatedInput.Command
		if err != nil || line == "" {
			return errors.Join(err, fmt.Errorf("the hook did not confine the command: %.300s", out))
		}
		return script(s.root, line)
	})
	t, err := race(7, 200*time.Millisecond, theirs, ours)
	if err == nil {
		atLeast(peer+" / "+whole, t[peer]/t[whole], 20)
	}
	return err
}

// benchRoundTrip times a call that the supervisor only passes on, which is the least that any supervised call costs.
func (s *sandboxes) benchRoundTrip() error {
	const calls = 50_000
	loop := job{name: "umask, 50,000 times", argv: []string{"perl", "-e", fmt.Sprintf("umask 18 for 1..%d", calls)}, rounds: 5}
	t, err := s.compare(loop, outside, confined)
	if err == nil {
		fmt.Printf("  %-44s %10s\n", "one round trip to the supervisor", duration((t[confined]-t[outside])/calls))
	}
	return err
}

// benchStart times starting, and that a file's size adds nothing to it.
func (s *sandboxes) benchStart() error {
	start := job{name: "start", argv: []string{"true"}, rounds: 41}
	t, err := s.compare(start, outside, bubblewrap, confined)
	if err != nil {
		return err
	}
	atMost(confined+" / "+bubblewrap, t[confined]/t[bubblewrap], 3)
	if err := s.benchWholeCall(start); err != nil {
		return err
	}
	if err := s.benchRoundTrip(); err != nil {
		return err
	}

	fmt.Println("  -- read one byte, in " + confined)
	files := []string{"large.bin", "small.bin"}
	all := make([]contender, len(files))
	for i, file := range files {
		if all[i], err = s.contender(file, confined, job{name: file, argv: []string{"head", "-c1", file}}); err != nil {
			return err
		}
	}
	if t, err = race(41, 0, all...); err != nil {
		return err
	}
	atMost("of 1 GB / of 6 bytes", t[files[0]]/t[files[1]], 1.1)
	return nil
}
