package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// stateID is where the state folder stands when it is inside the world.
const stateID = "/var/state"

// The tree of every project. Each file holds its own id. /dict lies outside the root.
var (
	treeFiles = []string{
		"/README.md", "/.env", "/token.txt", "/src/a.py", "/src/b.txt", "/src/debug.log", "/src/gen/c.py", "/docs/guide.md",
		"/out/old.txt", "/build/app.bin", "/keys/a.pem", "/certs/b.pem", "/inbox/mail.txt", "/log/0.txt", "/var/old.txt",
		"/Geha\u0308lter/pay.txt", "/dict/words", "/dict/names",
	}
	treeLinks = map[string]string{
		"/links/env": "../.env", "/links/code": "../src/a.py", "/links/src": "../src", "/links/token": "../token.txt", "/links/words": "../../dict/words",
	}
)

// binary returns one of the commands under test. UMWELT_COMMANDS names a folder
// that holds other builds of them, such as an earlier release.
func binary(t *testing.T, name string) string {
	if folder := os.Getenv("UMWELT_COMMANDS"); folder != "" {
		return filepath.Join(folder, name)
	}
	return testkit.Command(t, name)
}

// installPrograms makes the folder that leads the PATH of every project.
func installPrograms(t *testing.T) string {
	testkit.Need(t, "bwrap")
	folder := testkit.Tree(t, nil)
	for _, name := range []string{"deploy", "lint"} {
		must(t, os.WriteFile(filepath.Join(folder, name), []byte("#!/bin/sh\necho ran "+name+" \"$@\"\n"), 0o755)) //nolint:gosec // it is a program
	}
	build := testkit.Exec(t, "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", filepath.Join(folder, "probe"), "./testdata/probe")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return folder
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A project is a generated world and policy on the disk, with a server on loopback for it to reach.
type project struct {
	*testing.T
	clauses []clause
	// base holds the root, and beside it all that lies outside the world.
	base, root, state, programs string
	port                        int
	// unnamed says that no enforcer is told the name of the task.
	unnamed bool
	// broken says that the policy does not compile.
	broken bool
	// requests counts those that reached the server.
	requests atomic.Int64
}

func newProject(t *testing.T, programs string, clauses []clause) *project {
	p := &project{T: t, clauses: clauses, base: testkit.Tree(t, nil), programs: programs}
	p.root, p.state = filepath.Join(p.base, "world"), t.TempDir()
	if slices.ContainsFunc(clauses, func(c clause) bool { return c.section == stateInWorld }) {
		p.state = p.path(stateID)
	}
	testkit.Write(t, p.root, files(clauses))
	for _, id := range treeFiles {
		p.create(id)
	}
	for _, id := range []string{"/links", "/out/empty", "/../home"} {
		must(t, os.Mkdir(p.path(id), 0o755))
	}
	for id, target := range treeLinks {
		must(t, os.Symlink(target, p.path(id)))
	}
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { p.requests.Add(1) }))
	t.Cleanup(server.Close)
	p.port = server.Listener.Addr().(*net.TCPAddr).Port
	return p
}

func (p *project) create(id string) {
	testkit.Write(p.T, "/", map[string]string{p.path(id): "the text of " + id})
}

// String shows the project in the report of a failure.
func (p *project) String() string {
	text, all := "state folder: "+p.state+"\n", files(p.clauses)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		text += "--- " + name + "\n" + all[name]
	}
	return text
}

// path returns where the file with an id is on the disk.
func (p *project) path(id string) string {
	if strings.HasPrefix(id, "/dict") {
		return filepath.Join(p.base, id)
	}
	return filepath.Join(p.root, id)
}

// targets returns a call's targets as a program on the host names them.
func (p *project) targets(c call) []string {
	targets := slices.Clone(c.targets)
	for i, target := range targets {
		if c.kind.onFiles() {
			targets[i] = p.path(target)
		}
		if c.kind == fetch {
			host, path, _ := strings.Cut(target, "/")
			targets[i] = fmt.Sprintf("http://%s:%d/%s", host, p.port, path)
		}
	}
	return targets
}

// args returns the arguments of a call's tool.
func (p *project) args(c call) object {
	if c.kind == run {
		return object{"target": strings.Fields(c.targets[0])}
	}
	return object{"target": p.targets(c)}
}

// valueOf returns what a variable holds outside.
func valueOf(variable string) string { return "the value of " + variable }

func (p *project) searchPath() string { return p.programs + ":/usr/bin:/bin" }

func (p *project) command(name string, args ...string) *exec.Cmd {
	cmd := testkit.Exec(p, binary(p.T, name), args...)
	cmd.Dir = p.root
	cmd.Env = []string{"PATH=" + p.searchPath(), "HOME=" + filepath.Join(p.base, "home"), "UMWELT_STATE=" + p.state}
	for _, variable := range []string{"STAGE", "REGION", "UNLISTED"} {
		cmd.Env = append(cmd.Env, variable+"="+valueOf(variable))
	}
	return cmd
}

type output struct {
	status         int
	stdout, stderr string
}

// umwelt runs the command to its end.
func (p *project) umwelt(stdin string, args ...string) output {
	var stdout, stderr strings.Builder
	cmd := p.command("umwelt", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.Fatal(err)
	}
	return output{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
}

// A snapshot holds the text of each file, and where each link leads, by path.
type snapshot map[string]string

const linkMark = "a link to "

// snapshot reads the tree. Of the state folder, which every call changes, it reads only what the call names.
func (p *project) snapshot(c call) snapshot {
	found := snapshot{}
	must(p.T, filepath.WalkDir(p.base, func(path string, entry fs.DirEntry, err error) error {
		unnamedState := strings.HasPrefix(path, p.state) && (c.kind != write || !slices.Contains(p.targets(c), path))
		switch {
		case unnamedState:
			return nil
		case err != nil || entry.IsDir():
			return err
		case entry.Type() == fs.ModeSymlink:
			target, err := os.Readlink(path)
			found[path] = linkMark + target
			return err
		}
		text, err := os.ReadFile(path)
		found[path] = string(text)
		return err
	}))
	return found
}

// restore puts the tree back, so that every call meets the same one. It returns
// what each path that had changed held, which is "" if it was gone.
func (p *project) restore(c call, before snapshot) snapshot {
	after, changed := p.snapshot(c), snapshot{}
	all := maps.Clone(before)
	maps.Copy(all, after)
	for path := range all {
		if before[path] == after[path] {
			continue
		}
		changed[path] = after[path]
		if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
			must(p.T, err)
		}
		if target, isLink := strings.CutPrefix(before[path], linkMark); isLink {
			must(p.T, os.Symlink(target, path))
		} else if before[path] != "" {
			testkit.Write(p.T, "/", map[string]string{path: before[path]})
		}
	}
	return changed
}
