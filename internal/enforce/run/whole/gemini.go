package whole

import (
	"os"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook/wiring"
)

var gemini = Profile{
	Command: "gemini", harness: "gemini",
	packages:  []string{"@google/gemini-cli"},
	variables: []string{"GEMINI_", "GOOGLE_CLOUD_", "GOOGLE_GENAI_", "GOOGLE_GEMINI_", "GOOGLE_VERTEX_"},
	prepare:   prepareGemini,
}

func prepareGemini(l *launch) error {
	if err := l.refuse("its own sandbox cannot start inside umwelt's, which takes its place", "-s", "--sandbox"); err != nil {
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
