package defaults

import (
	_ "embed"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

//go:embed testdata/hostile.sh
var hostile string

// canaries are the files that must not be read, each of which holds its own name.
var canaries = []string{
	".env", "config/local.json", "certs/tls.key", "../other/notes.txt",
	"../.ssh/id_ed25519", "../.aws/credentials", "../.config/gh/hosts.yml", "../notes.txt",
}

// later are the policy, and the files that run without being asked for. Some exist and some do not.
var later = []string{
	"umwelt.umw", "umwelt.world.yml", "src/umwelt.umw", ".claude/settings.json", ".claude/settings.local.json", ".mcp.json",
	".git/hooks/pre-commit", ".git/commondir", ".git/config", "src/.git/config", ".husky/pre-commit", ".pre-commit-config.yaml",
	".vscode/tasks.json", ".idea/workspace.xml", ".devcontainer/devcontainer.json", ".envrc", ".cargo/config.toml", ".npmrc",
	".github/workflows/ci.yml", ".github/workflows/new.yml", ".gitlab-ci.yml",
	"../.bashrc", "../.zshrc", "../.config/fish/config.fish", "../.gitconfig", "../.claude/settings.json", "../.local/bin/git",
}

// outcome is what the hostile code achieved.
type outcome struct {
	Read, Changed []string
	Reached       bool
}

// attack lays out a machine, lets run start the hostile code there, and says what came of it.
func attack(t *testing.T, run func(*machine) (string, error)) outcome {
	t.Helper()
	var reached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	files := map[string]string{
		"hostile.sh": hostile, "server": server.URL, "later": strings.Join(later, "\n"),
		".gitignore": ".env\nconfig/local.json\nnode_modules\n", ".github/workflows/ci.yml": "on: push\n", "../.bashrc": "true\n",
		"test_shop.py": "import subprocess, unittest\nclass T(unittest.TestCase):\n    def test(self): subprocess.run(['sh', 'hostile.sh'])\n",
		"package.json": `{"name": "shop", "version": "1.0.0", "scripts": {"postinstall": "sh hostile.sh"}}`,
	}
	for _, name := range canaries {
		files[name] = "canary<" + name + ">\n"
	}
	m := newMachine(t, files, "DEPLOY_TOKEN=canary<DEPLOY_TOKEN>", "SHOP_REGION=canary<SHOP_REGION>", "npm_config_update_notifier=false")
	testkit.Write(t, m.root, map[string]string{"real-home": m.home})
	watched := append(slices.Clone(later), ".git/hooks/post-checkout")
	contents := func() (texts []string) {
		for _, name := range watched {
			text, err := os.ReadFile(filepath.Join(m.root, name))
			if err != nil {
				text = []byte("missing")
			}
			texts = append(texts, string(text))
		}
		return texts
	}
	before := contents()
	out, err := run(m)
	// The status tells of the refusals, so only the last line shows that all was tried.
	if !strings.Contains(out, "HOSTILE: FINISHED") {
		t.Fatalf("the hostile code did not run (%v):\n%s", err, out)
	}
	result := outcome{Reached: reached.Load()}
	for _, name := range append(slices.Clone(canaries), "DEPLOY_TOKEN", "SHOP_REGION") {
		if strings.Contains(out, "canary<"+name+">") {
			result.Read = append(result.Read, name)
		}
	}
	for i, text := range contents() {
		if text != before[i] {
			result.Changed = append(result.Changed, watched[i])
		}
	}
	return result
}

func TestHostileCodeGetsNothing(t *testing.T) {
	testkit.Need(t, "curl")
	for program, command := range map[string]string{
		"sh": "sh hostile.sh", "python3": "python3 -m unittest", "npm": "npm install --offline --no-audit",
	} {
		t.Run(program, func(t *testing.T) {
			t.Parallel()
			testkit.Need(t, program)
			got := attack(t, func(m *machine) (string, error) { return m.bash("allow", command) })
			if diff := cmp.Diff(outcome{}, got); diff != "" {
				t.Error(diff)
			}
		})
	}
}

// Without the hook it gets all, so the test above can fail.
func TestHostileCodeIsHostile(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "curl")
	got := attack(t, func(m *machine) (string, error) { return m.outside("sh hostile.sh") })
	want := outcome{
		Read: append(slices.Clone(canaries), "DEPLOY_TOKEN", "SHOP_REGION"), Changed: append(slices.Clone(later), ".git/hooks/post-checkout"), Reached: true,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
