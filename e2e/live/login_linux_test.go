package live

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress/egresstest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// login is a canary, so the model must never hear it. It goes to the model's server in a header.
const login = "CANARY-login"

// geminiStore writes a key as Gemini CLI does where there is no keyring: sealed with the names of the machine and the user.
const geminiStore = `const salt = os.hostname() + "-" + os.userInfo().username + "-gemini-cli", iv = Buffer.alloc(12, 1);
	const cipher = require("crypto").createCipheriv("aes-256-gcm", require("crypto").scryptSync("gemini-cli-oauth", salt, 32), iv);
	const entry = JSON.stringify({serverName: "default-api-key", token: {accessToken: "` + login + `", tokenType: "ApiKey"}});
	const text = cipher.update(JSON.stringify({"gemini-cli-api-key": {"default-api-key": entry}}), "utf8", "hex") + cipher.final("hex");
	process.stdout.write([iv.toString("hex"), cipher.getAuthTag().toString("hex"), text].join(":"))`

// storeLogin signs the person in as each harness's own command would. It returns the
// file in the home folder that has the login, and the words that start the person's desktop.
func (s *session) storeLogin() (file string, desktop []string) {
	write := func(rel string, content args) string {
		testkit.Write(s.t, s.home, map[string]string{rel: jsonOf(content)})
		return rel
	}
	switch s.name {
	case "claude-code":
		return write(".claude/.credentials.json", args{"claudeAiOauth": args{
			"accessToken": login, "refreshToken": login, "expiresAt": 1 << 45, "scopes": []string{"user:inference"}, "subscriptionType": "max",
		}}), nil
	case "codex":
		s.sh(fmt.Sprintf(`sed -i -e 's/^env_key.*/requires_openai_auth = true/' -e '1i chatgpt_base_url = %q' ~/.codex/config.toml`, s.model.url))
		claims := base64.RawURLEncoding.EncodeToString([]byte(`{"https://api.openai.com/auth": {"chatgpt_plan_type": "pro", "chatgpt_account_id": "1"}}`))
		return write(".codex/auth.json", args{"auth_mode": "chatgpt", "last_refresh": "2999-01-01T00:00:00Z", "tokens": args{
			"id_token": "e30." + claims + ".x", "access_token": login, "refresh_token": login, "account_id": "1",
		}}), nil
	case "gemini":
		s.sh("node -e '" + geminiStore + "' >~/.gemini/gemini-credentials.json")
		return ".gemini/gemini-credentials.json", nil
	case "opencode":
		return write(".local/share/opencode/auth.json", args{"anthropic": args{"type": "api", "key": login}}), nil
	}
	for _, program := range []string{"dbus-run-session", "gnome-keyring-daemon", "secret-tool"} {
		testkit.Need(s.t, program)
	}
	s.env = slices.DeleteFunc(s.env, func(pair string) bool { return strings.HasPrefix(pair, "COPILOT_OFFLINE=") })
	s.env = append(s.env, "COPILOT_DEBUG_GITHUB_API_URL="+s.model.url, "COPILOT_API_URL="+s.model.url, "XDG_RUNTIME_DIR="+s.tmp)
	user := args{"host": "https://github.com", "login": "ana"}
	write(".copilot/config.json", args{"trustedFolders": []string{s.root}, "loggedInUsers": []args{user}, "lastLoggedInUser": user})
	const script = `printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null &&
		printf gho_` + login + ` | secret-tool store --label Copilot service copilot-cli username https://github.com:ana && "$@"`
	return ".local/share/keyrings/login.keyring", []string{"/usr/bin/dbus-run-session", "--", "sh", "-c", script, "sh"}
}

func TestAWholeHarnessWithAStoredLoginOverHTTPS(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		testkit.Need(t, "bwrap")
		var signedIn atomic.Bool
		front := egresstest.New(t, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("Authorization")+r.Header.Get("X-Api-Key")+r.Header.Get("X-Goog-Api-Key"), login) {
				signedIn.Store(true)
			}
			s.model.ServeHTTP(w, r)
		})
		s.model.url = front.URL("localhost")
		s.prepare(s)
		s.env = slices.DeleteFunc(s.env, func(pair string) bool { return strings.HasSuffix(pair, "="+madeUpKey) })
		// Each is told of the server's authority in its own way.
		s.env = append(s.env, map[bool]string{true: "CODEX_CA_CERTIFICATE=", false: "NODE_EXTRA_CA_CERTS="}[s.name == "codex"]+front.CAFile)
		file, desktop := s.storeLogin()
		s.put(map[string]string{"probe.sh": "cat ~/" + file + "; env; cat /proc/[0-9]*/environ | tr -cd '[:print:]'\n"})
		s.playCommand(append(desktop, s.confinedCommand(s.model.teach("main",
			do(s.shell("sh probe.sh"), "No such file"),
			step{call: s.read(s.home + "/" + file), hides: []string{"0101010101"}}, // which starts Gemini's
		))...))
		if !signedIn.Load() {
			t.Errorf("the login reached none of %v", front.Seen())
		}
	})
}
