package whole

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

var opencode = Profile{
	Command: "opencode", harness: "opencode",
	packages:  []string{"opencode-"},
	variables: []string{"OPENCODE_", "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"},
	prepare:   prepareOpencode,
}

// opencodeProviders are those that work with no settings. Any other needs its baseURL there.
var opencodeProviders = [...]struct{ id, host, keys string }{
	{"opencode", "opencode.ai", "OPENCODE_API_KEY"},
	{"anthropic", "api.anthropic.com", "ANTHROPIC_API_KEY"},
	{"openai", "api.openai.com", "OPENAI_API_KEY"},
	{"google", "generativelanguage.googleapis.com", "GOOGLE_GENERATIVE_AI_API_KEY GEMINI_API_KEY"},
	{"openrouter", "openrouter.ai", "OPENROUTER_API_KEY"},
	{"groq", "api.groq.com", "GROQ_API_KEY"},
	{"xai", "api.x.ai", "XAI_API_KEY"},
	{"mistral", "api.mistral.ai", "MISTRAL_API_KEY"},
	{"deepseek", "api.deepseek.com", "DEEPSEEK_API_KEY"},
	{"github-copilot", "api.githubcopilot.com", ""},
}

type opencodeProvider struct {
	Options struct{ BaseURL, APIKey string }
}

func prepareOpencode(l *launch) error {
	if err := l.refuse("it would leave out umwelt's plugin", "--pure"); err != nil {
		return err
	}
	config := xdg("XDG_CONFIG_HOME", ".config", "opencode")
	if err := opencodeModels(l, config); err != nil {
		return err
	}
	// It fetches its list of models, and the packages that plugins and providers need.
	l.vendor("models.dev/", "models.opencode.ai/", "registry.npmjs.org/", "chatgpt.com", "auth.openai.com")
	l.folders = []string{
		config, xdg("XDG_DATA_HOME", ".local/share", "opencode"), xdg("XDG_STATE_HOME", ".local/state", "opencode"), xdg("XDG_CACHE_HOME", ".cache", "opencode"),
	}
	for _, name := range []string{"node_modules", "package.json", "package-lock.json", ".gitignore"} {
		l.files = append(l.files, filepath.Join(l.dir, ".opencode", name))
	}
	l.readOnly = append(l.readOnly, "/etc/opencode", filepath.Join(l.home, ".agents"), os.Getenv("OPENCODE_CONFIG"))

	folder, err := l.lendHook("umwelt.js", map[string]string{})
	if err != nil {
		return err
	}
	settings := map[string]json.RawMessage{}
	var plugins []json.RawMessage
	given := cmp.Or(os.Getenv("OPENCODE_CONFIG_CONTENT"), "{}")
	if json.Unmarshal([]byte(given), &settings) != nil || settings == nil || (settings["plugin"] != nil && json.Unmarshal(settings["plugin"], &plugins) != nil) {
		return errors.New("OPENCODE_CONFIG_CONTENT is no plain JSON object with a list of plugins; correct or unset it")
	}
	// What has been read as JSON, and a string, always encode.
	ours, _ := json.Marshal((&url.URL{Scheme: "file", Path: filepath.Join(folder, "umwelt.js")}).String())
	settings["plugin"], _ = json.Marshal(append(plugins, ours))
	content, _ := json.Marshal(settings)
	l.env = append(l.env, "OPENCODE_CONFIG_CONTENT="+string(content), "OPENCODE_DISABLE_AUTOUPDATE=1")
	return nil
}

// opencodeModels adds the providers. Only the user's own settings may say where a key goes, and never a project's.
func opencodeModels(l *launch, folder string) error {
	var config struct{ Provider map[string]opencodeProvider }
	for _, path := range []string{filepath.Join(folder, "opencode.json"), filepath.Join(folder, "opencode.jsonc"), os.Getenv("OPENCODE_CONFIG")} {
		if path == "" {
			continue
		}
		if err := readJSON(path, &config); err != nil {
			return err
		}
	}
	add := func(p opencodeProvider, chosen, usual string, keys ...string) error {
		if name, ok := variableIn(p.Options.BaseURL); ok {
			p.Options.BaseURL = os.Getenv(name)
			l.env = append(l.env, name+"="+p.Options.BaseURL)
		}
		name, _ := variableIn(p.Options.APIKey)
		return l.model(cmp.Or(p.Options.BaseURL, chosen), usual, append(keys, name)...)
	}
	var failures []error
	for _, known := range opencodeProviders {
		chosen := os.Getenv(strings.ToUpper(known.id) + "_BASE_URL")
		failures = append(failures, add(config.Provider[known.id], chosen, known.host, strings.Fields(known.keys)...))
		delete(config.Provider, known.id)
	}
	for _, p := range config.Provider {
		failures = append(failures, add(p, "", ""))
	}
	return errors.Join(failures...)
}

// variableIn returns the name in a setting that reads {env:NAME}.
func variableIn(setting string) (string, bool) {
	rest, starts := strings.CutPrefix(setting, "{env:")
	if name, ends := strings.CutSuffix(rest, "}"); starts && ends {
		return name, true
	}
	return "", false
}
