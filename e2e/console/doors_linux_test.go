package console

import (
	"io/fs"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestAConfinedCommandCannotReachTheConsole(t *testing.T) {
	testkit.Need(t, "bwrap")
	testkit.Need(t, "curl")
	m := newMachine(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte("reached\n")) }))
	defer other.Close()
	_, own := m.start("umwelt", "console")
	_, served := m.start("umwelt-broker", "serve", "--listen", "127.0.0.1:0", "--console", "127.0.0.1:0")
	const port = `http://127\.0\.0\.1:(\d+)`
	ports := []string{own(port), served(port)}

	// Each way is tried on another server of the loopback too, to show that the grant opens it.
	ways := []string{
		`curl -s http://127.0.0.1:$1/`,
		`curl -s http://localhost:$1/`,
		`curl -s http://0.0.0.0:$1/ -H "Host: 127.0.0.1:$1" --noproxy '*'`,
		`curl -s http://127.0.0.1:$1/ --noproxy ''`,
		`curl -s http://127.0.0.1:$1/ --noproxy '' --proxytunnel`,
		`bash -c 'exec 3<>/dev/tcp/127.0.0.1/$0 && printf "GET / HTTP/1.0\r\nHost: localhost\r\n\r\n" >&3 && cat <&3' $1`,
	}
	testkit.Write(t, m.root, map[string]string{"try.sh": strings.Join(ways, "\n")})
	if out := m.umwelt("run", "--", "sh", "try.sh", m.find(port, other.URL)); strings.Count(out, "reached") != len(ways) {
		t.Fatalf("not every way leads to the loopback:\n%s", out)
	}
	for _, port := range ports {
		if out := m.umwelt("run", "--", "sh", "try.sh", port); strings.Contains(out, "Sign in") || !strings.Contains(out, "closed to agents") {
			t.Errorf("port %s:\n%s", port, out)
		}
	}
}

func TestAnAgentFindsNoWayToAnswer(t *testing.T) {
	m := newMachine(t)
	// The world is the whole home folder, with the state and the settings in it, and all is granted.
	m.root = m.home
	testkit.Write(t, m.home, map[string]string{
		"umwelt.world.yml": world, "umwelt.umw": policy, "notes.txt": "", ".config/umwelt/notify.yml": "",
	})
	id := m.find(approvalID, m.hook("touch a"))
	token := m.find(`umwa1\S+`, m.umwelt("approvers", "add", "on-call"))
	console, until := m.start("umwelt", "console")
	link := until(`http://\S+`)

	if answer := m.hook("cat notes.txt; umwelt check"); answer != "" {
		t.Fatal(answer)
	}
	for _, command := range []string{
		"umwelt approvals approve " + id, "umwelt --state .local/state/umwelt approvals approve " + id, "env umwelt approvers add me",
		"umwelt console", "sh -c 'umwelt console --port 9000 &'", "umwelt-broker serve --console 127.0.0.1:9000", "umwelt audit show", "umwelt trust",
		"cat .local/state/umwelt/state.db", "rm .local/state/umwelt/consoles/" + m.find(`:(\d+)/`, link),
		"cat .config/umwelt/notify.yml", "echo 'command: [id]' > .config/umwelt/notify.yml",
	} {
		if answer := m.hook(command); !strings.Contains(answer, `"deny"`) {
			t.Errorf("%s: %s", command, answer)
		}
	}

	// Neither secret is in a file, or in what the system shows of the process.
	files := []string{"/proc/" + strconv.Itoa(console.Process.Pid) + "/cmdline", "/proc/" + strconv.Itoa(console.Process.Pid) + "/environ"}
	m.must(filepath.WalkDir(m.home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	}))
	for _, file := range files {
		text, _ := os.ReadFile(file)
		if strings.Contains(string(text), token) || strings.Contains(string(text), m.find(`#(\w+)`, link)) {
			t.Errorf("%s holds a token", file)
		}
	}
}

func TestTheServiceServesTheConsole(t *testing.T) {
	m := newMachine(t)
	_, until := m.start("umwelt-broker", "serve", "--listen", "127.0.0.1:0", "--console", "127.0.0.1:0")
	console, api := until(`console" url=(\S+)`), until(`listening url=(\S+)`)
	id := m.parkInService(api)
	jar, err := cookiejar.New(nil)
	m.must(err)
	submit := func(path string, form url.Values) string {
		request, err := http.NewRequest(http.MethodPost, console+path, strings.NewReader(form.Encode()))
		m.must(err)
		request.Header = http.Header{"Origin": {console}, "Content-Type": {"application/x-www-form-urlencoded"}}
		return m.send(&http.Client{Jar: jar}, request)
	}
	m.find("not known", submit("/sign-in", url.Values{"token": {m.token("executor")}}))
	page := submit("/sign-in", url.Values{"token": {m.token("operator")}})
	m.find("(?s)Ship release 4.*Recent activity.*parked.*Causes of prompts", page)
	m.find("Approved", submit(m.find(`action="(\S+/calls/`+id+`)"`, page), url.Values{"answer": {"approve"}, "shown": {m.find(`name="shown" value="([^"]+)`, page)}}))
	m.find(`"kind":"approval".*"decision":"allow".*"by":"operator"`, m.umwelt("audit", "export"))
}

func TestAnApprovalSaysThatACommandWouldLeaveTheSandbox(t *testing.T) {
	testkit.Need(t, "bwrap")
	m := newMachine(t)
	testkit.Write(t, m.root, map[string]string{"umwelt.umw": policy + "exec#mkdir { allow: ask; unconfined: true; }"})
	for command, leaves := range map[string]bool{"touch a": false, "mkdir a": true} {
		shown := m.umwelt("approvals", "show", m.find(approvalID, m.hook(command, "--sandbox")))
		if strings.Contains(shown, "outside the sandbox") != leaves {
			t.Error(shown)
		}
	}
}
