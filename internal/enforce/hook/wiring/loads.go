package wiring

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A hook that works is of no use if the harness does not load it. This file finds
// that out: from the harness itself where it can be asked, else from its files.

// errUnconfirmed says that there is no telling, as when the harness is not installed here.
var errUnconfirmed = errors.New("the hook works, but there is no telling whether it is loaded")

// patience is how long a harness may take to answer.
const patience = time.Minute

// loads fails unless the harness loads the hook in a file, when it is started in the project.
func (d *doctor) loads(h *harness.Harness, s *settings, all []*settings) error {
	switch h.Name {
	case "claude-code":
		return d.claudeLoads(h, s)
	case "codex":
		return d.codexLoads(h, s)
	case "gemini":
		return d.geminiLoads(h, all)
	case "copilot":
		return d.copilotLoads(h, s)
	}
	return nil
}

// ask starts a harness, sends it lines of JSON, and returns the first line of its
// answer that is wanted. No model is called.
func (d *doctor) ask(argv, env []string, requests string, wanted func(line []byte) bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = d.dir, append(os.Environ(), env...), &stderr, time.Second
	stdin, errIn := cmd.StdinPipe()
	stdout, errOut := cmd.StdoutPipe()
	if err := errors.Join(errIn, errOut, cmd.Start()); errors.Is(err, exec.ErrNotFound) {
		return fmt.Errorf("%w: %s is not on PATH", errUnconfirmed, argv[0])
	} else if err != nil {
		return fmt.Errorf("%w: %w", errUnconfirmed, err)
	}
	// A launcher's child may outlive it, and keep the pipe open.
	defer context.AfterFunc(ctx, func() { _ = stdout.Close() })()
	_, _ = io.WriteString(stdin, requests) // a harness that has ended gives no answer
	lines, answered := bufio.NewScanner(stdout), false
	lines.Buffer(nil, 4*jsonc.MaxSize)
	for !answered && lines.Scan() {
		answered = wanted(lines.Bytes())
	}
	_ = stdin.Close() // which ends it
	_ = cmd.Wait()    // only the answer counts
	if !answered {
		return fmt.Errorf("%w: %s gave no answer: %.300s", errUnconfirmed, argv[0], strings.TrimSpace(stderr.String()))
	}
	return nil
}

// claudeLoads asks for the settings in force. One value that Claude Code does not
// like makes it drop the whole file, and only it knows which it likes.
func (d *doctor) claudeLoads(h *harness.Harness, s *settings) error {
	var answer struct {
		Type     string
		Response struct {
			Response *struct {
				Sources []struct {
					Source   string
					Settings struct {
						Hooks                                  json.RawMessage
						DisableAllHooks, AllowManagedHooksOnly bool
					}
				}
				Errors []struct{ File, Path, Message string }
			}
		}
	}
	// Asking must start none of the project's hooks or servers.
	argv := []string{
		"claude", "-p", "--verbose", "--input-format=stream-json", "--output-format=stream-json",
		"--strict-mcp-config", "--no-session-persistence", `--settings={"disableAllHooks":true}`,
	}
	const request = `{"type":"control_request","request_id":"1","request":{"subtype":"get_settings"}}` + "\n"
	err := d.ask(argv, []string{"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1"}, request, func(line []byte) bool {
		return json.Unmarshal(line, &answer) == nil && answer.Type == "control_response"
	})
	found := answer.Response.Response
	if err == nil && found == nil {
		err = fmt.Errorf("%w: this version of claude cannot be asked", errUnconfirmed)
	}
	if err != nil {
		if s.holdsOnlyOurs(h) {
			return nil
		}
		return fmt.Errorf("%w, and it drops a file that has any invalid value", err)
	}
	loaded := false
	for _, source := range found.Sources {
		isOwnFlag := source.Source == "flagSettings"
		if !isOwnFlag && (source.Settings.DisableAllHooks || source.Settings.AllowManagedHooksOnly) {
			return fmt.Errorf("its %s switch the hook off, with disableAllHooks or allowManagedHooksOnly", source.Source)
		}
		loaded = loaded || bytes.Contains(source.Settings.Hooks, []byte(" hook "+h.Name))
	}
	if loaded {
		return nil
	}
	for _, e := range found.Errors {
		if e.File == s.path {
			return fmt.Errorf("it drops all of %s, and the hook with it, because of %q: %s; repair that value", d.name(s.path), e.Path, e.Message)
		}
	}
	return fmt.Errorf("it does not load the hook from %s; `claude doctor` says why", d.name(s.path))
}

// holdsOnlyOurs says that a file has nothing but the hook, and lists of rules.
func (s *settings) holdsOnlyOurs(h *harness.Harness) bool {
	var file struct {
		Schema      string `json:"$schema"`
		Permissions struct{ Allow, Ask, Deny []string }
		Hooks       map[string][]group
	}
	dec := json.NewDecoder(bytes.NewReader(jsonc.Plain(&s.root)))
	dec.DisallowUnknownFields()
	if dec.Decode(&file) != nil {
		return false
	}
	for _, groups := range file.Hooks {
		for _, g := range groups {
			isSound := func(one handler) bool { return one.Type == "command" && one.Timeout >= 0 && isOurs(h, one.line()) }
			if len(g.Hooks) != 1 || !isSound(g.Hooks[0]) {
				return false
			}
		}
	}
	return true
}

func (d *doctor) codexLoads(h *harness.Harness, s *settings) error {
	var answer struct {
		ID     int
		Result struct {
			Data []struct {
				Hooks []struct {
					EventName, Command, TrustStatus string
					Enabled                         bool
				}
				Warnings []string
			}
		}
	}
	dir, _ := json.Marshal(d.dir) // a string always encodes
	requests := `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"umwelt","version":"1"}}}
{"method":"initialized"}
{"id":2,"method":"hooks/list","params":{"cwds":[` + string(dir) + "]}}\n"
	err := d.ask([]string{"codex", "app-server"}, nil, requests, func(line []byte) bool {
		return json.Unmarshal(line, &answer) == nil && answer.ID == 2
	})
	if err != nil {
		return fmt.Errorf("%w, and it skips a new or changed hook until you trust it in /hooks", err)
	}
	err = fmt.Errorf("it does not load %s; trust this folder when it asks, and remove any `hooks = false` from [features] in its config.toml", d.name(s.path))
	for _, place := range answer.Result.Data {
		if len(place.Warnings) > 0 {
			err = fmt.Errorf("it does not load %s: %s", d.name(s.path), strings.Join(place.Warnings, "; "))
		}
		for _, listed := range place.Hooks {
			switch {
			case !isOurs(h, listed.Command):
			case !listed.Enabled:
				return fmt.Errorf("the hook at %s is switched off; switch it on in /hooks", listed.EventName)
			case listed.TrustStatus != "trusted" && listed.TrustStatus != "managed":
				return fmt.Errorf("it skips the hook at %s, which is %s; start codex and trust it in /hooks", listed.EventName, listed.TrustStatus)
			case listed.EventName == "preToolUse":
				err = nil
			}
		}
	}
	return err
}

// readUserFile reads a harness's JSON from the user's folder. If the harness has
// never made that folder, nothing can be said of what it would do.
func readUserFile[T any](h *harness.Harness, path string, into *T) error {
	if _, err := os.Stat(filepath.Dir(path)); err != nil {
		return fmt.Errorf("%w: %s has not been used here, and skips hooks until you trust this folder", errUnconfirmed, h)
	}
	s, err := parseJSON(path)
	if err != nil {
		return err
	}
	if err := json.Unmarshal(jsonc.Plain(&s.root), into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// covers says whether a folder that a person has trusted is the project's, or one above.
func (d *doctor) covers(folder string) bool {
	if resolved, err := filepath.EvalSymlinks(folder); err == nil {
		folder = resolved
	}
	_, beneath := worldpath.Beneath(folder, d.dir)
	return beneath
}

func (d *doctor) geminiLoads(h *harness.Harness, all []*settings) error {
	untrusted := errors.New("it runs no hook in a folder that it does not trust, not even with --skip-trust; start gemini here and trust the folder")
	byVariable := os.Getenv("GEMINI_CLI_TRUST_WORKSPACE")
	// The project cannot vouch for itself.
	trustsAll := slices.ContainsFunc(all, func(s *settings) bool { return s.isUsers && s.is("/security/folderTrust/enabled", "false") })
	if byVariable == "false" || os.Getenv("GEMINI_RESTRICTED_MODE") == "true" {
		return untrusted
	}
	if byVariable == "true" || trustsAll {
		return nil
	}
	path := os.Getenv("GEMINI_CLI_TRUSTED_FOLDERS_PATH")
	if path == "" {
		path = filepath.Join(filepath.Dir(UserFile(h)), "trustedFolders.json")
	}
	var levels map[string]string
	if err := readUserFile(h, path, &levels); err != nil {
		return err
	}
	nearest := ""
	for folder, level := range levels {
		covered := folder
		if level == "TRUST_PARENT" {
			covered = filepath.Dir(folder)
		}
		if d.covers(covered) && len(folder) > len(nearest) {
			nearest = folder
		}
	}
	if !strings.HasPrefix(levels[nearest], "TRUST_") {
		return untrusted
	}
	return nil
}

func (d *doctor) copilotLoads(h *harness.Harness, s *settings) error {
	var config, preferences struct{ TrustedFolders, DisabledHooks []string }
	folder := h.Settings.UserFolder.Path()
	if err := readUserFile(h, filepath.Join(folder, "config.json"), &config); err != nil {
		return err
	}
	if err := readUserFile(h, filepath.Join(folder, "settings.json"), &preferences); err != nil {
		return err
	}
	trusted := os.Getenv("COPILOT_ALLOW_ALL") == "true" || slices.ContainsFunc(slices.Concat(config.TrustedFolders, preferences.TrustedFolders), d.covers)
	if !trusted && !s.isUsers {
		return errors.New("it skips the hooks of a folder that it does not trust; start copilot here, and have it remember the folder")
	}
	if len(preferences.DisabledHooks) > 0 {
		return fmt.Errorf("%w: its settings list hooks in disabledHooks, by names that only it can read", errUnconfirmed)
	}
	// It looks for hooks at the top of the repository.
	if top := repositoryOf(d.dir); top != "" && top != d.dir && !s.isUsers {
		return fmt.Errorf("it reads hooks only at the top of the repository; run `umwelt hook install %s --settings %s --world FILE`", h, SettingsFile(h, top))
	}
	return nil
}

// repositoryOf returns the nearest folder, from dir upward, that holds a .git, or "".
func repositoryOf(dir string) string {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, ".git")); err == nil {
			return dir
		}
	}
	return ""
}
