package client

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestFind(t *testing.T) {
	// Each line of ancestors starts at umwelt's parent, which has pid 1.
	for _, test := range []struct {
		name      string
		ancestors [][]string
		want      int
	}{
		{"directly", [][]string{{"claude"}, {"-bash"}}, 1},
		{"a hook's shell", [][]string{{"/bin/sh", "-c", "umwelt hook"}, {"claude"}, {"-bash"}}, 2},
		{"a login shell's command", [][]string{{"zsh", "-lc", "umwelt hook"}, {"codex"}}, 2},
		{"a wrapper script", [][]string{{"/bin/bash", "./proxy.sh"}, {"timeout", "9", "./proxy.sh"}, {"cursor"}}, 3},
		{"npx", [][]string{{"sh", "-c", "umwelt"}, {"npm exec umwelt mcp"}, {"node", "/lib/cli.js"}, {"bash"}}, 3},
		{"go run", [][]string{{"go", "run", "./cmd/umwelt"}, {"claude"}}, 2},
		{"go test", [][]string{{"go", "test"}, {"claude"}}, 1},
		{"Windows", [][]string{{`C:\Windows\CMD.EXE`, "/c", "umwelt"}, {`C:\node.exe`, `C:\npm\npx-cli.js`}, {"Cursor.exe"}}, 3},
		{"a person's shell", [][]string{{"bash", "-i"}, {"tmux"}}, 1},
		{"a proxy behind a proxy", [][]string{{"umwelt", "mcp"}, {"claude"}}, 2},
		{"a container's first process", [][]string{{"sh", "-c", "umwelt mcp"}}, 1},
		{"no command line", [][]string{nil, {"claude"}}, 1},
	} {
		got, err := find(1, func(pid int) (process, error) {
			return process{parent: (pid + 1) % (len(test.ancestors) + 1), started: "noon", argv: test.ancestors[pid-1]}, nil
		})
		if want := fmt.Sprint(test.want, " started noon"); got != want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", test.name, got, err, want)
		}
	}
}

func TestNoClientIsGuessed(t *testing.T) {
	gone := func(int) (process, error) { return process{}, fs.ErrNotExist }
	circle := func(pid int) (process, error) { return process{parent: pid, argv: []string{"env"}}, nil }
	for name, attempt := range map[string]func() (string, error){
		"outside the container": func() (string, error) { return find(0, circle) },
		"gone":                  func() (string, error) { return find(1, gone) },
		"endless":               func() (string, error) { return find(1, circle) },
	} {
		if got, err := attempt(); err == nil {
			t.Errorf("%s: got %q", name, got)
		}
	}
}

func TestInspectThisProcess(t *testing.T) {
	p, err := inspect(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(os.Args, p.argv); diff != "" || p.parent != os.Getppid() || strings.HasPrefix(p.started, "0 ") {
		t.Errorf("%+v\n%s", p, diff)
	}
}

func find(pid int, inspect func(pid int) (process, error)) (string, error) {
	return nameOf(nearest(pid, inspect))
}
