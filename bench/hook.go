package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// safetyNet is a hook for Claude Code, from npm, that stops destructive commands and logs each.
const safetyNet = "cc-safety-net@2.4.5"

// The contenders.
const (
	emptyProgram = "an empty Go program"
	wholeHook    = "umwelt hook"
	loneHook     = "umwelt hook, with no resident process"
	peerHook     = "cc-safety-net"
)

func bashEvent(root, command string) string {
	return fmt.Sprintf(`{"session_id":"bench","hook_event_name":"PreToolUse","cwd":%q,"tool_name":"Bash","tool_input":{"command":%q}}`, root, command)
}

// hooks are the programs that are compared.
type hooks struct{ dir, umwelt, empty, opa, peer string }

func benchHook(dir string) error {
	h := hooks{dir: dir}
	for pkg, program := range map[string]*string{umweltCommand: &h.umwelt, "./empty": &h.empty, "github.com/open-policy-agent/opa": &h.opa} {
		var err error
		if *program, err = build(dir, pkg); err != nil {
			return err
		}
	}
	own, err := folder(dir, nil)
	if err != nil {
		return err
	}
	if err := script(own, `npm install --prefix . --ignore-scripts --no-audit --no-fund "$0"`, safetyNet); err != nil {
		return err
	}
	h.peer = filepath.Join(own, "node_modules/.bin/cc-safety-net")
	if err := h.underManyRules(); err != nil {
		return err
	}
	return h.underDefaults()
}

// compare times a hook with an event, beside the empty program and some others.
func (h *hooks) compare(hook process, event string, others ...contender) error {
	files, err := folder(h.dir, map[string]string{"event.json": event})
	if err != nil {
		return err
	}
	hook.stdin = filepath.Join(files, "event.json")
	// The resident process leaves when its state does, and would keep the other's database open.
	lone := hook
	lone.argv, lone.env = slices.Concat(hook.argv, []string{"--state", filepath.Join(files, "lone")}), []string{"UMWELT_NO_RESIDENT=1"}
	hook.argv = slices.Concat(hook.argv, []string{"--state", filepath.Join(files, "state")})
	// It says nothing of a command that it lets through, so its answer is checked on one that it stops.
	peer := process{dir: hook.dir, stdin: filepath.Join(files, "stopped.json"), want: `"deny"`, argv: []string{h.peer, "hook", "--coding-cli"}, env: []string{"HOME=" + files}}
	if err := os.WriteFile(peer.stdin, []byte(bashEvent(hook.dir, "git reset --hard")), 0o600); err != nil {
		return err
	}
	if err := peer.contender(peerHook).run(1); err != nil {
		return fmt.Errorf("%s: %w", peerHook, err)
	}
	peer.stdin, peer.want = hook.stdin, ""

	all := []contender{hook.contender(wholeHook), lone.contender(loneHook), process{argv: []string{h.empty}}.contender(emptyProgram), peer.contender(peerHook)}
	t, err := race(15, 150*time.Millisecond, append(all, others...)...)
	if err != nil {
		return err
	}
	atMost(wholeHook+" / the empty program", t[wholeHook]/t[emptyProgram], 4)
	atLeast(peerHook+" / "+wholeHook, t[peerHook]/t[wholeHook], 1)
	return nil
}

func (h *hooks) underManyRules() error {
	fmt.Println("  -- a shell call under 1,000 rules")
	rules, _ := workload(1000, false)
	write := request{"build", "svc7", "/svc7/pkg7/out.txt"}
	if !allowed(rules, write) {
		return fmt.Errorf("the rules do not allow %+v", write)
	}
	root, err := projectFolder(h.dir, policyText(rules)+"tool.shell, exec { allow: true; }\n")
	if err != nil {
		return err
	}
	input, err := json.Marshal(regoInput(write))
	if err != nil {
		return err
	}
	files, err := folder(h.dir, map[string]string{"bench.rego": regoText(rules), "input.json": string(input)})
	if err != nil {
		return err
	}
	opa := process{dir: files, want: "true", argv: []string{h.opa, "eval", "-f", "raw", "-d", "bench.rego", "-i", "input.json", "data.bench.allow"}}
	hook := process{dir: root, want: `"permissionDecision":"allow"`, argv: []string{h.umwelt, "hook", "claude-code", "--mode", write.mode}}
	return h.compare(hook, bashEvent(root, "echo done 2>&1 | tail -5 > "+write.path[1:]), opa.contender("opa eval"))
}

func (h *hooks) underDefaults() error {
	fmt.Println("  -- a shell call that is rewritten for the sandbox, under the defaults")
	root, err := folder(h.dir, map[string]string{"go.mod": "module bench\n", "package.json": "{}"})
	if err != nil {
		return err
	}
	if err := script(root, `git init -q && "$0" init`, h.umwelt); err != nil {
		return err
	}
	hook := process{dir: root, want: `"updatedInput"`, argv: []string{h.umwelt, "hook", "claude-code", "--sandbox"}}
	return h.compare(hook, bashEvent(root, "go test ./... 2>&1 | tail -5"))
}
