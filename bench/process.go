package main

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// build builds a command as a release is built, without cgo.
func build(dir, pkg string) (string, error) {
	path := filepath.Join(dir, filepath.Base(pkg))
	cmd := exec.Command("go", "build", "-o", path, pkg)
	if pkg == umweltCommand {
		cmd.Dir = ".." // with its own versions of its dependencies, not the peers'
	}
	cmd.Env, cmd.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return path, cmd.Run()
}

const umweltCommand = "./cmd/umwelt"

// process is a whole run of a program, whose output must hold some text.
type process struct {
	dir, stdin, want string
	argv             []string
}

func (p process) command() (*exec.Cmd, func(), error) {
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Dir = p.dir
	if p.stdin == "" {
		return cmd, func() {}, nil
	}
	in, err := os.Open(p.stdin)
	cmd.Stdin = in
	return cmd, func() { _ = in.Close() }, err
}

// contender checks the output once, which also warms every cache, and then
// times runs whose output is discarded.
func (p process) contender(name string) contender {
	checked := false
	return each(name, func() error {
		cmd, done, err := p.command()
		if err != nil {
			return err
		}
		defer done()
		if checked {
			return cmd.Run()
		}
		out, err := cmd.CombinedOutput()
		if checked = true; err != nil || !strings.Contains(string(out), p.want) {
			return fmt.Errorf("want %q, got %v and %.300s", p.want, cmd.ProcessState, out)
		}
		return nil
	})
}

func benchHook(dir string) error {
	var programs [3]string
	for i, pkg := range []string{umweltCommand, "./empty", "github.com/open-policy-agent/opa"} {
		var err error
		if programs[i], err = build(dir, pkg); err != nil {
			return err
		}
	}
	rules, _ := workload(1000, false)
	write := request{"build", "svc7", "/svc7/pkg7/out.txt"}
	if !allowed(rules, write) {
		return fmt.Errorf("the rules do not allow %+v", write)
	}
	root, err := projectFolder(dir, policyText(rules)+"tool.shell, exec { allow: true; }\n")
	if err != nil {
		return err
	}
	input, err := json.Marshal(regoInput(write))
	if err != nil {
		return err
	}
	files, err := folder(dir, map[string]string{
		"bench.rego": regoText(rules), "input.json": string(input),
		"event.json": fmt.Sprintf(`{"session_id":"bench","hook_event_name":"PreToolUse","cwd":%q,"tool_name":"Bash",
			"tool_input":{"command":"echo done 2>&1 | tail -5 > %s"}}`, root, write.path[1:]),
	})
	if err != nil {
		return err
	}
	hook := []string{programs[0], "hook", "claude-code", "--mode", write.mode, "--state", filepath.Join(files, "state")}
	t, err := race(15, 150*time.Millisecond,
		process{root, filepath.Join(files, "event.json"), `"permissionDecision":"allow"`, hook}.contender("umwelt hook"),
		process{argv: programs[1:2]}.contender("an empty Go program"),
		process{files, "", "true", []string{programs[2], "eval", "-f", "raw", "-d", "bench.rego", "-i", "input.json", "data.bench.allow"}}.contender("opa eval"))
	if err != nil {
		return err
	}
	atMost("umwelt hook / the empty program", t["umwelt hook"]/t["an empty Go program"], 5)
	return nil
}
