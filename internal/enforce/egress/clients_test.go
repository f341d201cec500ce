//go:build linux && (amd64 || arm64)

package egress_test

import (
	"archive/zip"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress/egresstest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func serveModule(w http.ResponseWriter, r *http.Request) {
	const mod = "module example.test/greet\n"
	switch filepath.Ext(r.URL.Path) {
	case ".info":
		fmt.Fprint(w, `{"Version":"v1.0.0"}`)
	case ".mod":
		fmt.Fprint(w, mod)
	case ".zip":
		archive := zip.NewWriter(w)
		file, _ := archive.Create("example.test/greet@v1.0.0/go.mod")
		_, _ = io.WriteString(file, mod)
		_ = archive.Close()
	default:
		http.NotFound(w, r)
	}
}

func TestRealClientsInTheSandbox(t *testing.T) {
	testkit.Need(t, "bwrap")
	testkit.Need(t, "curl")
	git, umwelt := testkit.Need(t, "git"), testkit.Binary(t)
	goRoot, err := testkit.Exec(t, testkit.Need(t, "go"), "env", "GOROOT").Output()
	check(t, err)
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "API_TOKEN=" + token}
	origin := testkit.Tree(t, map[string]string{"shop/README": "from git\n"})
	setUp := testkit.Exec(t, "sh", "-c", "git init -q && git add . && git -c user.name=t -c user.email=t@example.test commit -qm first")
	setUp.Dir, setUp.Env = filepath.Join(origin, "shop"), env
	check(t, setUp.Run())
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Env: []string{"GIT_PROJECT_ROOT=" + origin, "GIT_HTTP_EXPORT_ALL=1"}}
	server := egresstest.New(t, func(w http.ResponseWriter, r *http.Request) {
		switch name, _, _ := strings.Cut(r.Host, "."); {
		case name == "go":
			serveModule(w, r)
		case r.Header.Get("Authorization") != "Bearer "+token:
			http.Error(w, "no token", http.StatusUnauthorized)
		case name == "git":
			backend.ServeHTTP(w, r)
		default:
			fmt.Fprintln(w, "hello,", r.Header.Get("Authorization"))
		}
	})
	root := testkit.Tree(t, map[string]string{
		"umwelt.world.yml": fmt.Sprintf(`discover: [{matcher: filesystem, root: .}]
hosts: [api.localhost, git.localhost, go.localhost, 127.0.0.1]
projections: [{type: exec, match: "*"}, {type: file, root: %q, at: /goroot}]
entities: [{type: secret, id: token, attributes: {source: "env:API_TOKEN", hosts: [api.localhost, git.localhost]}}]
`, strings.TrimSpace(string(goRoot))),
		"umwelt.umw": `exec, secret, network#api.localhost[method="GET"], network#git.localhost, network#go.localhost,
			network#127.0.0.1[port="` + server.Port + `"][scheme="https"] { allow: true; }`,
		"job.sh": strings.ReplaceAll(`cd /tmp; echo "$API_TOKEN"
curl -sS https://api.localhost:PORT/
cmp /etc/ssl/certs/ca-certificates.crt "$SSL_CERT_FILE" || echo the system bundle lacks the authority
curl -sS -o /dev/null -w '%{http_code}\n' -d x https://api.localhost:PORT/
curl -s https://paste.localhost:PORT/ || echo no tunnel
curl -s --noproxy '*' -k -d x -o /dev/null -w '%{http_code}\n' https://api.localhost:PORT/
git clone -q https://git.localhost:PORT/shop clone && cat clone/README
GOPROXY=https://go.localhost:PORT GOSUMDB=off GOMODCACHE=/tmp/mod go mod download example.test/greet@v1.0.0 && cat mod/example.test/greet@v1.0.0/go.mod
`, "PORT", server.Port),
	})
	run := func(args ...string) (stdout, stderr string) {
		var out, errs strings.Builder
		cmd := testkit.Exec(t, umwelt, args...)
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = root, append(env, "SSL_CERT_FILE="+server.CAFile), &out, &errs
		if err := cmd.Run(); err != nil {
			t.Errorf("%v\n%s", err, errs.String())
		}
		return out.String(), errs.String()
	}
	stdout, stderr := run("run", "--", "sh", "job.sh")
	same(t, "output", "umwelt-placeholder\nhello, Bearer "+strings.Repeat("*", len(token))+"\n403\nno tunnel\n403\nfrom git\nmodule example.test/greet\n", stdout)
	if !strings.Contains(stderr, "umwelt: refused CONNECT paste.localhost") {
		t.Errorf("the report is %q", stderr)
	}
	stdout, _ = run("run", "--dry-run")
	for _, line := range []string{"API_TOKEN", "HTTPS_PROXY", "api.localhost (some requests)", "git.localhost"} {
		if !strings.Contains(stdout, "\n  "+line+"\n") {
			t.Errorf("the dry run lacks %q", line)
		}
	}
}
