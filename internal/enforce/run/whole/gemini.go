package whole

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
)

var gemini = Profile{
	Command: "gemini", harness: "gemini",
	packages:  []string{"@google/gemini-cli"},
	variables: []string{"GEMINI_", "GOOGLE_CLOUD_", "GOOGLE_GENAI_", "GOOGLE_GEMINI_", "GOOGLE_VERTEX_"},
	prepare:   prepareGemini,
}

// geminiLogin lets Gemini have a key that the person has typed into it.
func geminiLogin(l *launch) (err error) {
	// Without a keyring it seals the key with the names of the machine and the user, so it must find those inside.
	if l.hostname, err = os.Hostname(); err != nil {
		return err
	}
	variables, _ := readText(filepath.Join(filepath.Dir(wiring.UserFile(l.harness)), ".env")) // Gemini cannot read it either
	if os.Getenv("GEMINI_API_KEY") != "" || strings.Contains(variables, "GEMINI_API_KEY") {
		return nil
	}
	var stored struct{ Token struct{ AccessToken string } }
	_ = json.Unmarshal([]byte(l.fromKeyring("gemini-cli-api-key", "default-api-key")), &stored) // there may be none
	if stored.Token.AccessToken == "" {
		return nil
	}
	return os.Setenv("GEMINI_API_KEY", stored.Token.AccessToken)
}

func prepareGemini(l *launch) error {
	if err := l.refuse("its own sandbox cannot start inside umwelt's, which takes its place", "-s", "--sandbox"); err != nil {
		return err
	}
	if err := geminiLogin(l); err != nil {
		return err
	}
	l.vendor("cloudcode-pa.googleapis.com", "oauth2.googleapis.com", "www.googleapis.com")
	if err := l.model(os.Getenv("GOOGLE_GEMINI_BASE_URL"), "generativelanguage.googleapis.com", "GEMINI_API_KEY", "GOOGLE_API_KEY"); err != nil {
		return err
	}
	if err := l.model(os.Getenv("GOOGLE_VERTEX_BASE_URL"), "aiplatform.googleapis.com", "GOOGLE_API_KEY"); err != nil {
		return err
	}
	l.folders = []string{filepath.Dir(wiring.UserFile(l.harness))}
	l.readOnly = append(l.readOnly, "/etc/gemini-cli", filepath.Join(l.home, ".agents"))
	// There is no browser inside, so it must show the address to sign in at.
	l.env = append(l.env, "GEMINI_SANDBOX=false", "NO_BROWSER=true")

	// No flag gives it hooks, and it takes the system's settings only from root.
	path := wiring.SettingsFile(l.harness, l.dir)
	text, err := l.hook.Into(path)
	l.standIns[path] = []byte(text)
	return err
}
