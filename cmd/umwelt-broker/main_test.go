//go:build unix

package main

import (
	"bufio"
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

// The tests run their own binary as the command.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_COMMAND") != "" {
		main()
	}
	os.Exit(m.Run())
}

// project holds the files of the manual's page, with the state inside the world.
type project struct {
	*testing.T
	root string
	env  []string
}

func newProject(t *testing.T, env ...string) *project {
	t.Parallel()
	p := &project{T: t}
	files := map[string]string{}
	for _, m := range regexp.MustCompile("(?ms)^```\\w+ (\\S+)\n(.*?)^```$").FindAllStringSubmatch(p.read("../../docs/service.md"), -1) {
		files[m[1]] = m[2]
	}
	p.root = testkit.Tree(t, files)
	p.env = append(env, "BE_THE_COMMAND=1", "HOME="+t.TempDir(), "UMWELT_STATE="+p.root+"/state")
	return p
}

func (p *project) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *project) read(path string) string {
	text, err := os.ReadFile(path)
	p.must(err)
	return strings.TrimSpace(string(text))
}

func (p *project) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	p.must(err)
	ctx, cancel := context.WithTimeout(p.Context(), 3*time.Minute)
	p.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Dir, cmd.Env = p.root, p.env
	return cmd
}

func (p *project) exits(code int, part string, args ...string) string {
	p.Helper()
	cmd := p.command(args...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), part) {
		p.Errorf("%v: %v, want exit %d and %q\n%s", args, cmd.ProcessState, code, part, out)
	}
	return string(out)
}

type process struct {
	*project
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	log    strings.Builder
	url    string
	client *http.Client
}

func (p *project) serve(args ...string) *process {
	s := &process{project: p, client: http.DefaultClient, cmd: p.command(append([]string{"serve", "--listen=127.0.0.1:0", "--credential-ttl=1m"}, args...)...)}
	stderr, err := s.cmd.StderrPipe()
	p.must(err)
	p.must(s.cmd.Start())
	s.lines = bufio.NewScanner(stderr)
	s.url = regexp.MustCompile(`url=(\S+)`).FindStringSubmatch(s.await("listening"))[1]
	return s
}

func (s *process) await(part string) string {
	s.Helper()
	for s.lines.Scan() {
		if s.log.WriteString(s.lines.Text() + "\n"); strings.Contains(s.lines.Text(), part) {
			return s.lines.Text()
		}
	}
	s.Fatalf("the log never said %q:\n%s", part, &s.log)
	return ""
}

func (s *process) stop() {
	s.must(s.cmd.Process.Signal(syscall.SIGTERM))
	s.await("stopped")
	s.must(s.cmd.Wait())
}

func (s *process) post(status int, token, path, body string) (answer struct{ Handle string }) {
	s.Helper()
	request, err := http.NewRequest(http.MethodPost, s.url+path, strings.NewReader(body))
	s.must(err)
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := s.client.Do(request)
	s.must(err)
	defer response.Body.Close()
	s.must(json.NewDecoder(response.Body).Decode(&answer))
	if response.StatusCode != status {
		s.Fatalf("%s %s: %s, want %d", path, body, response.Status, status)
	}
	return answer
}

func (s *process) runClient() {
	cmd := exec.Command(testkit.Need(s, "python3"), "client.py")
	cmd.Dir, cmd.Env = s.root, append([]string{"BROKER_URL=" + s.url, "PATH=" + os.Getenv("PATH")}, s.env...)
	out, err := cmd.CombinedOutput()
	if testkit.Quoted(s, "docs/service.md", string(out)); err != nil {
		s.Error(err)
	}
}

func TestTheManualsClientWithTelemetry(t *testing.T) {
	var received sync.Map
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		received.Store(r.URL.Path+" "+regexp.MustCompile(`umwelt\.(authorize|broker\.decisions)`).FindString(string(body)), true)
	}))
	defer collector.Close()
	s := newProject(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL).serve()
	s.runClient()
	token := s.read(s.root + "/state/executor.token")
	s.post(401, token, "/v1/tasks", "")
	s.stop()
	if log := s.log.String(); strings.Contains(log, token) || !strings.Contains(log, "refused a caller") {
		t.Error("the log must have the refusal, and not the token:\n", log)
	}
	for _, want := range []string{"/v1/traces umwelt.authorize", "/v1/metrics umwelt.broker.decisions"} {
		if _, ok := received.Load(want); !ok {
			t.Error("the collector never got", want)
		}
	}
	s.exits(0, "ok: ", "audit", "verify")
}

func TestReplicasOnPostgres(t *testing.T) {
	url := pgtest.Schema(t)
	p := newProject(t, "UMWELT_POSTGRES="+url)
	a, b := p.serve(), p.serve()
	handle := a.post(200, p.read(p.root+"/state/operator.token"), "/v1/tasks", "").Handle
	b.post(409, handle, "/v1/authorize", `{"tool":"send_mail","args":{"to":"bob@example.com"}}`)
	a.stop()
	b.runClient()
	b.stop()
	p.exits(2, "replicas must share", "serve", "--listen=127.0.0.1:0", "--state", t.TempDir())
	p.exits(0, `"kind":"revocation"`, "audit", "export")
	p.exits(0, "ok: ", "audit", "verify")
	pgtest.Exec(t, url, "UPDATE umwelt_audit SET line = replace(line, 'ask', 'allow') WHERE seq = 2")
	p.exits(1, "bad record 2", "audit", "verify")
	p.env = p.env[1:]
	p.exits(2, "UMWELT_POSTGRES", "audit", "export")
}

func TestTLSReloadAndHiddenTokens(t *testing.T) {
	p := newProject(t)
	// It is started only for its certificate, and a client that trusts it.
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	p.must(err)
	const token = "0123456789abcdef0123456789abcdef"
	testkit.Write(t, p.root, map[string]string{
		"cert.pem":         string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})),
		"key.pem":          string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"umwelt.world.yml": "tools: [Read]\ndiscover: [{matcher: filesystem, root: .}]", "umwelt.umw": "",
	})
	p.must(os.WriteFile(filepath.Join(p.root, "token.txt"), []byte("\ufeff"+token+"\r\n"), 0o600))
	s := p.serve("--tls-cert=cert.pem", "--tls-key=key.pem", "--operator-token-file=token.txt")
	s.client = donor.Client()
	handle := s.post(200, token, "/v1/tasks", "").Handle
	read := func(status int, path string) {
		t.Helper()
		s.post(status, handle, "/v1/authorize", `{"tool":"Read","args":{"file_path":"`+path+`"}}`)
	}
	read(403, "cert.pem")
	for _, step := range [][2]string{{"tool { allow: true; }", "msg=reloaded"}, {"tool {", "not reloaded"}} {
		testkit.Write(t, p.root, map[string]string{"umwelt.umw": step[0]})
		p.must(s.cmd.Process.Signal(syscall.SIGHUP))
		s.await(step[1])
		read(200, "cert.pem")
	}
	for _, path := range []string{"token.txt", "key.pem", "state/executor.token", "state/keys.json"} {
		read(403, path)
	}
	s.stop()
}

func TestTelemetryThatCannotBeSentIsAWarning(t *testing.T) {
	s := newProject(t, "OTEL_TRACES_EXPORTER=zipkin", "OTEL_METRICS_EXPORTER=otlp", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc").serve()
	s.stop()
	for _, want := range []string{`WARN msg="no traces are exported`, `WARN msg="no metrics are exported`} {
		if !strings.Contains(s.log.String(), want) {
			t.Errorf("no %s in:\n%s", want, &s.log)
		}
	}
}

func TestRefusalsToStart(t *testing.T) {
	const secret = "hush-0123456789abcdef0123456789abcdef"
	for part, c := range map[string]struct{ env, args string }{
		"not a loopback address":  {args: "--listen=:0"},
		"--tls-key":               {args: "--tls-cert=umwelt.umw"},
		"at least 32":             {env: "UMWELT_OPERATOR_TOKEN=hush"},
		"is empty":                {env: "UMWELT_POSTGRES="},
		"the same token":          {env: "UMWELT_OPERATOR_TOKEN=" + secret + " UMWELT_EXECUTOR_TOKEN=" + secret},
		"cannot read the file":    {args: "--operator-token-file=" + secret},
		"chmod 600":               {args: "--executor-token-file=client.py"},
		"URL is malformed":        {env: "UMWELT_POSTGRES=postgres://u:" + secret + "@[/"},
		"64 hex digits":           {args: "--expect-digest="},
		"not an umwelt table":     {args: "--table=client.py"},
		"cannot change a --table": {args: "--table=t -p umwelt.umw"},
		"above zero":              {args: "--rate=0"},
		"client.py:1":             {args: "-p client.py"},
	} {
		t.Run(part, func(t *testing.T) {
			p := newProject(t, strings.Fields(c.env)...)
			p.must(os.Chmod(filepath.Join(p.root, "client.py"), 0o644))
			if out := p.exits(2, part, strings.Fields("serve --listen=127.0.0.1:0 "+c.args)...); strings.Contains(out, "hush") {
				t.Error("a secret was printed:", out)
			}
		})
	}
}
