//go:build linux && (amd64 || arm64)

package network

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress/egresstest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

// project is a folder in which the built command runs real programs.
type project struct {
	*testing.T
	root string
	env  []string
}

func newProject(t *testing.T, hosts, policy string, files map[string]string) *project {
	testkit.Need(t, "bwrap")
	files["umwelt.world.yml"] = "discover: [{matcher: filesystem, root: .}]\nprojections: [{type: exec, match: \"*\"}]\nhosts: [127.0.0.1, " + hosts + "]\n"
	files["umwelt.umw"] = "exec { allow: true; }\nfile { editable: true; }\n" + policy
	// The home folder stays, since toolchains may lie in it.
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + os.Getenv("HOME"), "UMWELT_STATE=" + t.TempDir(), "XDG_CACHE_HOME=" + t.TempDir()}
	return &project{t, testkit.Tree(t, files), env}
}

// run runs a script in the sandbox, and returns its output.
func (p *project) run(script string, flags ...string) string {
	p.Helper()
	testkit.Write(p, p.root, map[string]string{"job.sh": script})
	var out, errs strings.Builder
	cmd := testkit.Exec(p, testkit.Binary(p), append(append([]string{"run"}, flags...), "--", "sh", "job.sh")...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.root, p.env, &out, &errs
	if err := cmd.Run(); err != nil {
		p.Errorf("%v\n%s", err, errs.String())
	}
	return out.String()
}

func tarball(t *testing.T, files map[string]string) []byte {
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	archive := tar.NewWriter(compressed)
	for name, text := range files {
		check(t, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(text))}))
		fmt.Fprint(archive, text)
	}
	check(t, archive.Close())
	check(t, compressed.Close())
	return data.Bytes()
}

func zipped(t *testing.T, files map[string]string) []byte {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, text := range files {
		file, err := archive.Create(name)
		check(t, err)
		fmt.Fprint(file, text)
	}
	check(t, archive.Close())
	return data.Bytes()
}

func TestRegistriesNeedOnlyGET(t *testing.T) {
	crate := tarball(t, map[string]string{
		"greet-1.0.0/Cargo.toml": "[package]\nname = \"greet\"\nversion = \"1.0.0\"\n", "greet-1.0.0/src/lib.rs": "// from cargo\n",
	})
	pages := map[string]string{
		"/@acme/greet": `{"name":"@acme/greet","dist-tags":{"latest":"1.0.0"},"versions":{"1.0.0":{"name":"@acme/greet","version":"1.0.0","dist":{"tarball":"HERE/greet.tgz"}}}}`,
		"/greet.tgz":   string(tarball(t, map[string]string{"package/package.json": `{"name":"@acme/greet","version":"1.0.0"}`, "package/README": "from npm\n"})),

		"/simple/greet/": `<!DOCTYPE html><a href="/greet-1.0-py3-none-any.whl">greet-1.0-py3-none-any.whl</a>`,
		"/greet-1.0-py3-none-any.whl": string(zipped(t, map[string]string{
			"greet.py": "# from pip\n", "greet-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
			"greet-1.0.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n", "greet-1.0.dist-info/RECORD": "",
		})),

		"/example.test/greet/@v/v1.0.0.info": `{"Version":"v1.0.0"}`,
		"/example.test/greet/@v/v1.0.0.mod":  "module example.test/greet\n",
		"/example.test/greet/@v/v1.0.0.zip":  string(zipped(t, map[string]string{"example.test/greet@v1.0.0/README": "from go\n"})),

		"/config.json":                 `{"dl":"HERE/crates"}`,
		"/gr/ee/greet":                 fmt.Sprintf(`{"name":"greet","vers":"1.0.0","deps":[],"features":{},"cksum":"%x"}`, sha256.Sum256(crate)),
		"/crates/greet/1.0.0/download": string(crate),
	}
	server := egresstest.New(t, func(w http.ResponseWriter, r *http.Request) {
		page, exists := pages[r.URL.Path]
		if !exists {
			http.NotFound(w, r)
			return
		}
		if strings.HasPrefix(page, "{") {
			page = strings.ReplaceAll(page, "HERE", "https://"+r.Host)
		}
		fmt.Fprint(w, page)
	})
	for program, script := range map[string]string{
		"npm":   `npm install --registry URL --no-update-notifier @acme/greet >&2 && cat node_modules/@acme/greet/README`,
		"pip":   `python3 -m pip install --isolated --disable-pip-version-check --no-compile -i URL/simple -t lib greet >&2 && cut -c3- lib/greet.py`,
		"go":    `GOPROXY=URL GONOSUMDB=* GOSUMDB=off GOMODCACHE=/tmp/mod go mod download example.test/greet@v1.0.0 && cat /tmp/mod/example.test/greet@v1.0.0/README`,
		"cargo": `cargo --config 'registries.mock.index="sparse+URL/"' vendor >&2 && cut -c4- vendor/greet/src/lib.rs`,
	} {
		t.Run(program, func(t *testing.T) {
			testkit.Need(t, program)
			p := newProject(t, "registry.localhost", `network:is(#registry.localhost, #127.0.0.1)[method="GET"] { allow: true; }`, map[string]string{
				"package.json": "{}", "src/lib.rs": "",
				"Cargo.toml": "[package]\nname = \"app\"\nversion = \"0.1.0\"\n[dependencies]\ngreet = { version = \"1\", registry = \"mock\" }\n",
			})
			p.env = append(p.env, "SSL_CERT_FILE="+server.CAFile)
			same(t, "output", "from "+program+"\n", p.run(strings.ReplaceAll(script, "URL", server.URL("registry.localhost"))))
		})
	}
}

func TestPostgreSQL(t *testing.T) {
	testkit.Need(t, "psql")
	database, err := url.Parse(pgtest.Schema(t))
	check(t, err)
	p := newProject(t, "db.localhost", fmt.Sprintf(`network:is(#db.localhost, #127.0.0.1)[port=%q] { allow: true; }`, database.Port()), map[string]string{})
	same(t, "output", "db.localhost\nlocalhost\n", p.run(fmt.Sprintf(
		`for host in db.localhost localhost; do psql -h $host -p %s -U %s -Atc "select '$host'" %s; done`,
		database.Port(), database.User.Username(), database.Path[1:])))
}

// sshServer runs OpenSSH for each connection, and returns its port and the key that it takes.
func sshServer(t *testing.T) (port uint16, key string) {
	sshd, dir := testkit.Need(t, "/usr/sbin/sshd"), t.TempDir()
	if err := os.MkdirAll("/run/sshd", 0o755); err != nil && os.Getuid() == 0 {
		t.Fatal(err)
	}
	keyFile := filepath.Join(dir, "key")
	check(t, testkit.Exec(t, "ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", keyFile).Run())
	l, port := onHost(t)
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			socket, _ := conn.(*net.TCPConn).File()
			cmd := testkit.Exec(t, sshd, "-i", "-f", "/dev/null", "-h", keyFile, "-o", "AuthorizedKeysFile="+keyFile+".pub", "-o", "StrictModes=no", "-o", "KexAlgorithms=curve25519-sha256")
			cmd.Stdin, cmd.Stdout = socket, socket
			_ = cmd.Run() // the client shows a failure
			_, _ = socket.Close(), conn.Close()
		}
	}()
	text, err := os.ReadFile(keyFile)
	check(t, err)
	return port, string(text)
}

func TestGitOverSSH(t *testing.T) {
	port, key := sshServer(t)
	me, err := user.Current()
	check(t, err)
	origin := testkit.Tree(t, map[string]string{"README": "over ssh\n"})
	setUp := testkit.Exec(t, "sh", "-c", "git init -q && git add . && git -c user.name=t -c user.email=t@example.test commit -qm first")
	setUp.Dir, setUp.Env = origin, []string{"PATH=" + os.Getenv("PATH")}
	check(t, setUp.Run())
	for _, condition := range []string{"", `[scheme="ssh"]`} {
		p := newProject(t, "git.localhost", `network:is(#git.localhost, #127.0.0.1)`+condition+` { allow: true; }`, map[string]string{"key": key})
		same(t, "output", "over ssh\n", p.run(fmt.Sprintf(`install -m 600 key /tmp/key; cd /tmp
GIT_SSH_COMMAND='ssh -i /tmp/key -o StrictHostKeyChecking=no' git clone -q ssh://%s@git.localhost:%d%s clone && cat clone/README`, me.Username, port, origin)))
	}
}

func TestADevelopmentServer(t *testing.T) {
	testkit.Need(t, "node")
	testkit.Need(t, "curl")
	port := closedPort(t)
	p := newProject(t, "localhost", fmt.Sprintf(`network#127.0.0.1[port="%d"] { allow: true; }`, port), map[string]string{
		"server.js": fmt.Sprintf(`require("http").createServer((r, w) => w.end("page\n", () => r.url == "/quit" && process.exit())).listen(%d, "localhost")
setTimeout(process.exit, 120_000)`, port),
	})
	address := fmt.Sprint("http://localhost:", port)
	visit := func() string {
		response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get(address)
		if err != nil {
			return ""
		}
		defer response.Body.Close()
		page, _ := io.ReadAll(response.Body) // a part is no page
		return string(page)
	}
	p.run(`node server.js >/dev/null 2>&1 &`, "--conversation", "c")
	eventually(t, "the host sees the page", func() bool { return visit() == "page\n" })
	same(t, "the next command", "page\n", p.run("curl -sS "+address+"/quit", "--conversation", "c"))
	eventually(t, "the port is closed", func() bool { return !HostListens("", port) })
}
