package console

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const world = `harnesses: [codex]
discover: [{matcher: filesystem, root: "."}]
projections: [{type: exec, match: "*"}, {type: network, match: "*"}]
entities: [{type: tool, id: deploy, args: {}}, {type: tool, id: download, args: {url: connect network}}]
`

// policy grants all that it can of the network, the loopback included.
const policy = `tool, exec, network { allow: true; }
network#127.0.0.1, network#localhost, network#0.0.0.0 { allow: true; }
file { editable: true; }
tool#deploy, tool#launch, exec#touch { allow: ask; }
`

// A machine is a scratch home folder with a project in it.
type machine struct {
	*testing.T
	home, root string
	env        []string
}

func newMachine(t *testing.T) *machine {
	t.Parallel()
	home := testkit.Tree(t, map[string]string{"shop/umwelt.world.yml": world, "shop/umwelt.umw": policy})
	return &machine{t, home, filepath.Join(home, "shop"), []string{"HOME=" + home, "PATH=/usr/bin:/bin"}}
}

func (m *machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

func (m *machine) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(testkit.Command(m, program), args...)
	cmd.Dir, cmd.Env = m.root, m.env
	return cmd
}

// umwelt returns all that the command prints, whatever its status.
func (m *machine) umwelt(args ...string) string {
	out, _ := m.command("umwelt", args...).CombinedOutput()
	return string(out)
}

// hook puts a command to Codex's hook, which cannot ask and so parks.
func (m *machine) hook(command string, flags ...string) string {
	event, _ := json.Marshal(map[string]any{
		"hook_event_name": "PreToolUse", "session_id": "one", "cwd": m.root, "tool_name": "Bash", "tool_input": map[string]string{"command": command},
	})
	cmd := m.command("umwelt", append([]string{"hook", "codex"}, flags...)...)
	cmd.Stdin = strings.NewReader(string(event))
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func (m *machine) find(pattern, text string) string {
	m.Helper()
	found := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if found == nil {
		m.Fatalf("no %s in:\n%s", pattern, text)
	}
	return found[len(found)-1]
}

const approvalID = `approvals approve ([0-9a-f]{16})`

// start runs a command until the test ends. until reads its output up to a line that matches.
func (m *machine) start(program string, args ...string) (cmd *exec.Cmd, until func(pattern string) string) {
	cmd = m.command(program, args...)
	output, input, err := os.Pipe()
	m.must(err)
	cmd.Stdout, cmd.Stderr = input, input
	m.must(cmd.Start())
	m.must(input.Close())
	m.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_, _ = io.Copy(io.Discard, output)
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(output)
	return cmd, func(pattern string) string {
		m.Helper()
		var seen string
		for !regexp.MustCompile(pattern).MatchString(seen) && lines.Scan() {
			seen += lines.Text() + "\n"
		}
		return m.find(pattern, seen)
	}
}

func (m *machine) token(whose string) string {
	text, err := os.ReadFile(filepath.Join(m.home, ".local/state/umwelt", whose+".token"))
	m.must(err)
	return strings.TrimSpace(string(text))
}

func (m *machine) post(token, url, body string) string {
	request, err := http.NewRequest(http.MethodPost, url, strings.NewReader(body))
	m.must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	return m.send(http.DefaultClient, request)
}

func (m *machine) send(client *http.Client, request *http.Request) string {
	response, err := client.Do(request)
	m.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	m.must(err)
	return string(text)
}

// parkInService opens a task on a service, and has a call of it parked.
func (m *machine) parkInService(url string) string {
	handle := m.find(`"handle":"([^"]+)`, m.post(m.token("operator"), url+"/v1/tasks", `{"request":"Ship release 4"}`))
	return m.find(approvalID, m.post(handle, url+"/v1/authorize", `{"tool":"deploy"}`))
}
