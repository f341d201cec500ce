package whole

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

var copilot = Profile{
	Command: "copilot", harness: "copilot",
	packages:  []string{"@github/copilot"},
	variables: []string{"COPILOT_", "GH_HOST", "PLAIN_DIFF", "USE_BUILTIN_RIPGREP"},
	prepare:   prepareCopilot,
}

func prepareCopilot(l *launch) error {
	hosts := []string{
		"github.com", "api.github.com",
		"api.githubcopilot.com", "api.individual.githubcopilot.com", "api.business.githubcopilot.com", "api.enterprise.githubcopilot.com",
	}
	if company := cmp.Or(os.Getenv("COPILOT_GH_HOST"), os.Getenv("GH_HOST")); strings.HasSuffix(company, ".ghe.com") {
		hosts = []string{company, "api." + company, "copilot-api." + company}
	}
	l.key(l.vendor(hosts...), "COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN")
	if err := l.model(os.Getenv("COPILOT_PROVIDER_BASE_URL"), "", "COPILOT_PROVIDER_API_KEY", "COPILOT_PROVIDER_BEARER_TOKEN"); err != nil {
		return err
	}
	l.folders = []string{l.harness.Settings.UserFolder.Path(), xdg("XDG_CACHE_HOME", ".cache", "copilot")}
	l.files = []string{filepath.Join(l.dir, ".github", "copilot", "settings.local.json")}
	l.readOnly = append(l.readOnly, "/etc/github-copilot", filepath.Join(l.home, ".agents"))
	l.env = append(l.env, "COPILOT_AUTO_UPDATE=false")
	plugin, err := l.lendHook("hooks.json", map[string]string{"plugin.json": `{"name": "umwelt", "hooks": "hooks.json"}`})
	l.args = []string{"--plugin-dir", plugin}
	return err
}
