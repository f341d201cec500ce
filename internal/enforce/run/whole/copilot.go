package whole

import (
	"cmp"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var copilot = Profile{
	Command: "copilot", harness: "copilot",
	packages:  []string{"@github/copilot"},
	variables: []string{"COPILOT_", "GH_HOST", "PLAIN_DIFF", "USE_BUILTIN_RIPGREP"},
	prepare:   prepareCopilot,
}

var copilotTokens = [...]string{"COPILOT_GITHUB_TOKEN", "GH_TOKEN", "GITHUB_TOKEN"}

// copilotLogin finds the token where Copilot would: in a variable, in the keyring or its own folder, or with gh.
func copilotLogin(l *launch) error {
	hasVariable := slices.ContainsFunc(copilotTokens[:], func(name string) bool { return os.Getenv(name) != "" })
	if hasVariable || os.Getenv("COPILOT_OFFLINE") == "true" {
		return nil
	}
	var config map[string]json.RawMessage
	var user struct{ Host, Login string }
	if err := readJSON(filepath.Join(l.harness.Settings.UserFolder.Path(), "config.json"), &config); err != nil {
		return err
	}
	_ = json.Unmarshal(config["lastLoggedInUser"], &user) // then nobody has signed in
	for name := range config {
		if strings.HasSuffix(strings.ToLower(name), "tokens") {
			return nil // it reads that one itself
		}
	}
	token := ""
	if user.Login != "" {
		token = l.fromKeyring("copilot-cli", user.Host+":"+user.Login)
	} else {
		token = l.output("gh", "auth", "token", "--hostname", cmp.Or(os.Getenv("COPILOT_GH_HOST"), os.Getenv("GH_HOST"), "github.com"))
	}
	// With a provider of the user's own it needs no login.
	if token == "" && user.Login != "" && os.Getenv("COPILOT_PROVIDER_BASE_URL") == "" {
		return errors.New("copilot keeps its login in the keyring, and secret-tool did not fetch it from there; install that (libsecret-tools on Debian and Ubuntu), or set COPILOT_GITHUB_TOKEN")
	}
	if token == "" {
		return nil
	}
	return os.Setenv(copilotTokens[0], token)
}

func prepareCopilot(l *launch) error {
	hosts := []string{
		"github.com", "api.github.com",
		"api.githubcopilot.com", "api.individual.githubcopilot.com", "api.business.githubcopilot.com", "api.enterprise.githubcopilot.com",
	}
	if company := cmp.Or(os.Getenv("COPILOT_GH_HOST"), os.Getenv("GH_HOST")); strings.HasSuffix(company, ".ghe.com") {
		hosts = []string{company, "api." + company, "copilot-api." + company}
	}
	if err := copilotLogin(l); err != nil {
		return err
	}
	l.key(l.vendor(hosts...), copilotTokens[:]...)
	for _, name := range []string{"COPILOT_API_URL", "COPILOT_DEBUG_GITHUB_API_URL"} {
		if err := l.model(os.Getenv(name), "", copilotTokens[:]...); err != nil {
			return err
		}
	}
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
