package whole

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

var claudeCode = Profile{
	Command: "claude", harness: "claude-code",
	packages:  []string{"@anthropic-ai/claude-code"},
	variables: []string{"CLAUDE_", "ANTHROPIC_", "DISABLE_", "ENABLE_", "MAX_", "MCP_", "BASH_DEFAULT_", "BASH_MAX_", "API_TIMEOUT_MS", "IS_SANDBOX"},
	prepare:   prepareClaudeCode,
}

func prepareClaudeCode(l *launch) error {
	if err := l.refuse("the hook needs it; put those settings into .claude/settings.local.json", "--settings"); err != nil {
		return err
	}
	folder := l.harness.Settings.UserFolder.Path()
	// Only the user's own settings may say where the key goes, and never a project's.
	var settings struct{ Env map[string]string }
	_ = readJSON(filepath.Join(folder, "settings.json"), &settings) // it drops a file that is not valid
	variable := func(name string) string { return cmp.Or(settings.Env[name], os.Getenv(name)) }
	for _, name := range []string{"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"} {
		if value := variable(name); value != "" && value != "0" {
			return fmt.Errorf("%s is set, and the broker cannot hold a cloud's credentials; run `umwelt hook install claude-code`, and start claude by itself", name)
		}
	}
	l.vendor("api.anthropic.com/api/hello", "api.anthropic.com/api/web/domain_info", "platform.claude.com/v1/oauth/hello", "mcp-proxy.anthropic.com")
	if err := l.model(variable("ANTHROPIC_BASE_URL"), "api.anthropic.com", "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"); err != nil {
		return err
	}

	// The hook and the commands must find its background tasks where it keeps them.
	if err := os.Setenv("CLAUDE_CODE_TMPDIR", "/tmp"); err != nil {
		return err
	}
	l.folders = []string{folder, fmt.Sprint("/tmp/claude-", os.Getuid()), xdg("XDG_CACHE_HOME", ".cache", "claude-cli-nodejs")}
	l.files = []string{filepath.Join(l.home, ".claude.json"), filepath.Join(l.dir, ".claude", "settings.local.json")}
	l.readOnly = append(l.readOnly, "/etc/claude-code")
	l.env = append(l.env, "DISABLE_AUTOUPDATER=1")
	// Its own sandbox cannot start inside umwelt's, which takes its place.
	hooks, err := l.hook.Into("")
	l.args = []string{"--settings", strings.Replace(hooks, "{", `{"sandbox": {"enabled": false},`, 1)}
	return err
}
