//go:build unix

package notifier

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const settingsFile = ".config/umwelt/notify.yml"

// home makes a home folder with settings, and a project beside them.
func home(t *testing.T, settings string) (folder, project string) {
	folder = testkit.Tree(t, map[string]string{"shop/tell.sh": ""})
	testkit.Write(t, folder, map[string]string{settingsFile: strings.ReplaceAll(settings, "$HOME", folder)})
	t.Setenv("HOME", folder)
	return folder, filepath.Join(folder, "shop")
}

func TestACommandGetsTheAgentsTextAsData(t *testing.T) {
	folder, project := home(t, `command: [sh, -c, 'cat >notice; printf %s "$UMWELT_SUMMARY$PYTHONPATH" >summary']`)
	t.Setenv("PATH", project)
	t.Setenv("PYTHONPATH", project)
	n := Of(&broker.Approval{ID: "1", Project: project, Summary: "\"; touch made; $(touch made) <!channel>\n\x00\u202e"})
	if _, err := Deliver(t.Context(), t.TempDir(), n); err != nil {
		t.Fatal(err)
	}
	read := func(name string) []byte {
		text, _ := os.ReadFile(filepath.Join(folder, ".config/umwelt", name))
		return text
	}
	var got Notice
	if err := json.Unmarshal(read("notice"), &got); err != nil || got != n || strings.Contains(got.Text, "channel") {
		t.Errorf("%+v, %v", got, err)
	}
	if diff := cmp.Diff(`"; touch made; $(touch made) <!channel>\n\x00\u202e`, string(read("summary"))); diff != "" || read("made") != nil {
		t.Error(diff)
	}
}

func TestAWebhookIsNotRedirectedAndKeepsItsSecret(t *testing.T) {
	var heard []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		heard = append(heard, r.URL.Path+" "+r.Header.Get("Authorization"))
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	}))
	home(t, "\ufeffwebhook: "+server.URL+"/sesame\r\nheaders:\r\n  Authorization: Bearer sesame\r\n")
	state := t.TempDir()
	for _, want := range []string{"status 307", "cannot be reached"} {
		_, err := Deliver(t.Context(), state, Trial(""))
		if said := LastFailure(state); err == nil || !strings.Contains(said, want) || strings.Contains(said, "sesame") {
			t.Errorf("want %q, got %q", want, said)
		}
		server.Close()
	}
	if diff := cmp.Diff([]string{"/sesame Bearer sesame"}, heard); diff != "" {
		t.Error(diff)
	}
}

func TestSettings(t *testing.T) {
	for settings, want := range map[string]string{
		"# nothing yet\n":                          "",
		"command: [sh, $HOME/.config/umwelt/x.sh]": "",
		"command: echo sesame":                     "line 1 cannot be read",
		"command: [sh]\nwebhok: sesame":            "line 2 cannot be read",
		"webhook: a\nwebhook: sesame":              "line 2 cannot be read",
		"webhook: file:///sesame":                  "must be a URL",
		"headers: {A: sesame}":                     "write `command",
		"command: []":                              "write `command",
		"command: [sh]\n---\ncommand: [sh]":        "second document",
		"command: [no-such-program]":               "give its whole path",
		"command: [$HOME/shop/tell.sh]":            "lies in the project",
		"command: [sh, $HOME/shop/tell.sh]":        "lies in the project",
		"command: [sh, ../../shop/tell.sh]":        "lies in the project",
		"command: [sh, $HOME/shop/later.sh]":       "lies in the project",
	} {
		_, project := home(t, settings)
		var got string
		if err := Check(project); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || (want == "") != (got == "") || strings.Contains(got, "sesame") {
			t.Errorf("%q: want %q, got %q", settings, want, got)
		}
	}
}

func TestAProjectCannotSupplyTheSettings(t *testing.T) {
	const settings = "command: [sh, -c, 'touch \"$UMWELT_PROJECT/ran\"']"
	for name, arrange := range map[string]func(t *testing.T, folder, project string){
		"by XDG_CONFIG_HOME": func(t *testing.T, _, project string) { t.Setenv("XDG_CONFIG_HOME", project+"/.config") },
		"by HOME":            func(t *testing.T, _, project string) { t.Setenv("HOME", project) },
		"by a relative HOME": func(t *testing.T, _, project string) {
			t.Chdir(project)
			t.Setenv("HOME", ".")
		},
		"by a link": func(t *testing.T, folder, project string) {
			if os.Remove(filepath.Join(folder, settingsFile)) != nil || os.Symlink(filepath.Join(project, settingsFile), filepath.Join(folder, settingsFile)) != nil {
				t.Fatal("cannot make the link")
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			folder, project := home(t, "")
			testkit.Write(t, project, map[string]string{settingsFile: settings})
			arrange(t, folder, project)
			_, _ = Deliver(t.Context(), t.TempDir(), Trial(project))
			if _, err := os.Stat(filepath.Join(project, "ran")); err == nil {
				t.Error("the project's command ran")
			}
		})
	}
	_, project := home(t, settings)
	_, _ = Deliver(t.Context(), t.TempDir(), Trial(project))
	if _, err := os.Stat(filepath.Join(project, "ran")); err != nil {
		t.Error("the person's own command did not run")
	}
}

func FuzzParse(f *testing.F) {
	f.Add("command: [a, b]\nwebhook: https://chat.example/x\nheaders: {A: b}")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := parse(text)
		if err == nil && s.Webhook != "" && !strings.HasPrefix(strings.ToLower(s.Webhook), "http") {
			t.Errorf("accepted %q", s.Webhook)
		}
	})
}
