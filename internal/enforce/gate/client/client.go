// Package client finds the program on whose behalf umwelt was started: the
// harness that runs a hook, or the MCP client that starts a proxy. Call [Find].
package client

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// maxLaunchers is how many shells and launchers may stand between the client and umwelt.
const maxLaunchers = 32

// process is what the system says of a process.
type process struct {
	parent int
	// started tells apart the processes that have had one pid.
	started string
	// argv is empty if the system keeps it from us.
	argv []string
}

// Find returns a name for the nearest ancestor of this process that is no
// launcher. No other process, earlier or later, has that name.
func Find() (string, error) { return nameOf(own()) }

// standIn, if set, finds the client of a hook whose place this process has taken.
var standIn atomic.Pointer[func() ancestor]

// ancestor is what came of a search.
type ancestor struct {
	pid     int
	process process
	err     error
}

// StandIn has [Find] and [Describe] answer for a process with another parent.
func StandIn(parent int) {
	search := sync.OnceValue(func() (a ancestor) {
		a.pid, a.process, a.err = nearest(parent, inspect)
		return a
	})
	standIn.Store(&search)
}

func own() (int, process, error) {
	if search := standIn.Load(); search != nil {
		a := (*search)()
		return a.pid, a.process, a.err
	}
	return nearest(os.Getppid(), inspect)
}

// Runs says whether the process that [Find] gave a name is still there.
func Runs(name string) bool {
	number, _, _ := strings.Cut(name, " ")
	pid, _ := strconv.Atoi(number) // no process has the number 0
	p, err := inspect(pid)
	now, err := nameOf(pid, p, err)
	// One that has ended, and that its parent has not yet waited for, has no command line.
	return err == nil && now == name && len(p.argv) > 0
}

// Describe returns the command line of that ancestor, and whether it reads from a
// terminal and writes to one. What cannot be told is left out.
func Describe() (argv []string, onTerminal bool) {
	pid, p, err := own()
	return p.argv, err == nil && hasTerminal(pid)
}

func nameOf(pid int, p process, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("%d started %s", pid, p.started), nil
}

func nearest(pid int, inspect func(pid int) (process, error)) (int, process, error) {
	for range maxLaunchers {
		// A parent in another container has no pid here.
		if pid <= 0 {
			return 0, process{}, errors.New("the process that started umwelt cannot be seen from here")
		}
		p, err := inspect(pid)
		if err != nil {
			return 0, process{}, fmt.Errorf("cannot inspect process %d: %w", pid, err)
		}
		// A launcher that the system itself started stands for nobody else.
		if !isLauncher(p.argv) || p.parent <= 0 {
			return pid, p, nil
		}
		pid = p.parent
	}
	return 0, process{}, fmt.Errorf("more than %d shells and launchers stand before umwelt", maxLaunchers)
}

// isLauncher says whether a command line only starts a program for its parent.
// To take a client for a launcher joins tasks that could be apart, while the
// opposite mistake loses a taint, so a script's shell counts as a launcher.
func isLauncher(argv []string) bool {
	if len(argv) == 0 {
		return false
	}
	// npm writes its whole command line over its first argument.
	if strings.HasPrefix(argv[0], "npm ") {
		return true
	}
	args := argv[1:]
	switch programName(argv[0]) {
	case "sh", "bash", "dash", "ash", "zsh", "ksh", "fish", "csh", "tcsh", "cmd", "powershell", "pwsh":
		// A shell with only options reads its commands from a person, or from the like of one.
		return slices.ContainsFunc(args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	case "env", "timeout", "time", "nice", "nohup", "setsid", "stdbuf", "sudo", "doas", "direnv", "mise", "asdf",
		"npx", "npm", "pnpm", "pnpx", "yarn", "bunx", "uv", "uvx", "pipx", "umwelt":
		return true
	case "go":
		return slices.Contains(args, "run") || slices.Contains(args, "tool")
	case "node":
		// Clients are written for Node too, so it goes by the script.
		return len(args) > 0 && slices.Contains([]string{"npx", "npx-cli", "npm", "npm-cli", "pnpm", "pnpx", "yarn"}, programName(args[0]))
	}
	return false
}

// programName returns a program's name without its folder and its extension.
func programName(path string) string {
	name := strings.ToLower(path[strings.LastIndexAny(path, `/\`)+1:])
	for _, extension := range []string{".exe", ".js", ".cjs"} {
		name = strings.TrimSuffix(name, extension)
	}
	return name
}
