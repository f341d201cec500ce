package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// A machine is a scratch home folder, with a project in which the hook is installed.
type machine struct {
	home, root, slug string
	umwelt, hook     string
	// state is the state folder, if it is not the usual one.
	state        string
	placeholders *strings.Replacer
}

// harnessTemp is Claude Code's folder for the output of background commands.
var harnessTemp = regexp.MustCompile(`/tmp/claude-\d+/`)

func ownTemp() string { return "/tmp/claude-" + strconv.Itoa(os.Getuid()) + "/" }

// newMachine returns a machine that must be removed, also after an error.
func newMachine(opts options, calls []call, installFlags []string) (*machine, error) {
	m := &machine{umwelt: opts.umwelt}
	// Not in /tmp, where the policy would take any new file for the agent's own.
	cache, err := os.UserCacheDir()
	if err != nil {
		return m, err
	}
	if err := os.MkdirAll(cache, 0o700); err != nil {
		return m, err
	}
	if m.home, err = os.MkdirTemp(cache, "umwelt-interruptions"); err != nil {
		return m, err
	}
	m.root = filepath.Join(m.home, "work", "team", "project")
	m.slug = regexp.MustCompile(`[^a-zA-Z0-9]`).ReplaceAllString(m.root, "-")
	m.placeholders = strings.NewReplacer("$ROOT", m.root, "$HOME", m.home, "$SLUG", m.slug)
	if err := m.layOut(opts.checkout, calls); err != nil {
		return m, err
	}
	for _, words := range [][]string{
		{"git", "init", "-q", "-b", "main"}, {m.umwelt, "init"}, append([]string{m.umwelt, "hook", "install", "claude-code"}, installFlags...),
		{"git", "add", "-A"}, {"git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "First"},
	} {
		if out, err := m.command(words...).CombinedOutput(); err != nil {
			return m, fmt.Errorf("%s: %w: %s", strings.Join(words, " "), err, out)
		}
	}
	return m, m.findHook()
}

func (m *machine) remove() error {
	if m.home == "" {
		return nil
	}
	return errors.Join(os.RemoveAll(m.home), os.RemoveAll(ownTemp()+m.slug))
}

func (m *machine) expand(text string) string {
	return m.placeholders.Replace(harnessTemp.ReplaceAllString(text, ownTemp()))
}

// layOut makes the project, with an ignored .env as most have, and every file that
// a call reads or edits. It leaves /tmp alone, but for the harness's own folder.
func (m *machine) layOut(checkout string, calls []call) error {
	if checkout != "" {
		if err := os.CopyFS(m.root, os.DirFS(checkout)); err != nil {
			return err
		}
	}
	files := [][2]string{{m.root + "/.env", "TOKEN=1\n"}, {m.root + "/.gitignore", ".env\n"}}
	for _, c := range calls {
		path := filepath.Clean(m.expand(c.named.File))
		isScratch := strings.HasPrefix(path, m.home+"/") || strings.HasPrefix(path, ownTemp()+m.slug+"/")
		if isScratch && c.Tool != "Write" {
			files = append(files, [2]string{path, "text\n"})
		}
	}
	// A recording may take one name for a file and for a folder, and then the first stands.
	for _, file := range files {
		if _, err := os.Lstat(file[0]); err == nil || os.MkdirAll(filepath.Dir(file[0]), 0o755) != nil {
			continue
		}
		if err := os.WriteFile(file[0], []byte(file[1]), 0o644); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) command(words ...string) *exec.Cmd {
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir, cmd.Env = m.root, []string{"HOME=" + m.home, "PATH=" + os.Getenv("PATH"), "CLAUDE_PROJECT_DIR=" + m.root, "UMWELT_STATE=" + m.state}
	return cmd
}

func (m *machine) findHook() error {
	var settings struct {
		Hooks struct {
			PreToolUse []struct{ Hooks []struct{ Command string } }
		}
	}
	text, err := os.ReadFile(filepath.Join(m.root, ".claude", "settings.json"))
	if err == nil {
		err = json.Unmarshal(text, &settings)
	}
	for _, group := range settings.Hooks.PreToolUse {
		for _, hook := range group.Hooks {
			if strings.Contains(hook.Command, " hook claude-code") {
				m.hook = hook.Command
				return nil
			}
		}
	}
	return cmp.Or(err, errors.New("the settings have no hook of umwelt's"))
}

// An answer is the hook's. Its decision is empty if it has no opinion.
type answer struct {
	decision, reason string
	confined         bool
}

func (m *machine) ask(c call) (answer, error) {
	event, err := json.Marshal(struct {
		Name    string          `json:"hook_event_name"`
		Session string          `json:"session_id"`
		Cwd     string          `json:"cwd"`
		Tool    string          `json:"tool_name"`
		Input   json.RawMessage `json:"tool_input"`
	}{"PreToolUse", c.Conversation, m.expand(cmp.Or(c.Cwd, "$ROOT")), c.Tool, json.RawMessage(m.expand(string(c.Args)))})
	if err != nil {
		return answer{}, err
	}
	var stderr strings.Builder
	cmd := m.command("sh", "-c", m.hook)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(event), &stderr
	out, err := cmd.Output()
	if _, failed := errors.AsType[*exec.ExitError](err); failed {
		// To the harness, a failure is a denial.
		return answer{decision: "deny", reason: stderr.String()}, nil
	}
	if err != nil || len(out) == 0 {
		return answer{}, err
	}
	var output struct {
		Specific struct {
			Decision string    `json:"permissionDecision"`
			Reason   string    `json:"permissionDecisionReason"`
			Input    arguments `json:"updatedInput"`
		} `json:"hookSpecificOutput"`
	}
	err = json.Unmarshal(out, &output)
	a := answer{decision: output.Specific.Decision, reason: output.Specific.Reason, confined: strings.Contains(output.Specific.Input.Command, " -- bash -c ")}
	if strings.Contains(output.Specific.Input.Command, "echo 'umwelt: a program here needs") {
		// It would run, but without the credentials that a part of it needs.
		a.decision, a.reason = "deny", "the agent is told to split the command"
	}
	return a, err
}
