package whole

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

var codex = Profile{
	Command: "codex", harness: "codex",
	packages:  []string{"@openai/codex"},
	variables: []string{"CODEX_", "OPENAI_", "RUST_LOG"},
	prepare:   prepareCodex,
}

func prepareCodex(l *launch) error {
	if err := l.refuse("its own sandbox cannot start inside umwelt's, which takes its place", "-s", "--sandbox", "--full-auto"); err != nil {
		return err
	}
	folder := l.harness.Settings.UserFolder.Path()
	var config struct {
		BaseURL   string `toml:"openai_base_url"`
		ChatGPT   string `toml:"chatgpt_base_url"`
		Providers map[string]struct {
			BaseURL string            `toml:"base_url"`
			Key     string            `toml:"env_key"`
			Headers map[string]string `toml:"env_http_headers"`
		} `toml:"model_providers"`
	}
	path := filepath.Join(folder, "config.toml")
	text, err := readText(path)
	if err != nil {
		return err
	}
	if err := toml.Unmarshal([]byte(text), &config); err != nil {
		return fmt.Errorf("%s: %w; repair the file", path, err)
	}
	l.vendor("chatgpt.com", "auth.openai.com")
	if err := l.model(cmp.Or(config.BaseURL, os.Getenv("OPENAI_BASE_URL")), "api.openai.com", "OPENAI_API_KEY", "CODEX_API_KEY"); err != nil {
		return err
	}
	if err := l.model(config.ChatGPT, ""); err != nil {
		return err
	}
	for _, provider := range config.Providers {
		variables := []string{provider.Key}
		for _, name := range provider.Headers {
			variables = append(variables, name)
		}
		if err := l.model(provider.BaseURL, "", variables...); err != nil {
			return err
		}
	}
	l.folders = []string{folder}
	l.readOnly = append(l.readOnly, "/etc/codex", filepath.Join(l.home, ".agents"))

	// A daemon would run the conversation outside the sandbox, and no shell can read a snapshot from its folder.
	for _, setting := range []string{`sandbox_mode="danger-full-access"`, "features.hooks=true", "features.daemon_auto_start=false", "features.shell_snapshot=false", "check_for_update_on_startup=false", codexHooks(l)} {
		l.args = append(l.args, "-c", setting)
	}
	return nil
}

// codexHooks returns the setting that gives Codex the hook, and says that it is trusted.
// The flag for that would also trust every hook that a project brings.
func codexHooks(l *launch) string {
	command, timeout := l.hook.Lines()[0], l.hook.Timeout()
	var line strings.Builder
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(command) // a string always encodes, and TOML reads it alike
	quoted := strings.TrimSpace(line.String())
	var lists, trusted string
	for _, event := range [][2]string{{"PreToolUse", "pre_tool_use"}, {"UserPromptSubmit", "user_prompt_submit"}} {
		// Trust is a digest of this form.
		identity := fmt.Sprintf(`{"event_name":%q,"hooks":[{"async":false,"command":%s,"timeout":%.0f,"type":"command"}]}`, event[1], quoted, timeout.Seconds())
		lists += fmt.Sprintf(`%s=[{hooks=[{type="command",command=%s,timeout=%.0f}]}],`, event[0], quoted, timeout.Seconds())
		trusted += fmt.Sprintf(`"/<session-flags>/config.toml:%s:0:0"={enabled=true,trusted_hash="sha256:%x"},`, event[1], sha256.Sum256([]byte(identity)))
	}
	return "hooks={" + lists + "state={" + trusted[:len(trusted)-1] + "}}"
}
