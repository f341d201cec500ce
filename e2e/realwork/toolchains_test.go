//go:build linux && (amd64 || arm64)

package realwork

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestAShellStartsUnasked(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(nil, "")
		m.host("umwelt run -- sh -c true")
	})
}

// warmGoCache returns a build cache that holds package testing, and that any user can read.
var warmGoCache = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(os.TempDir(), "umwelt-test-go-cache")
	cmd := exec.Command("go", "build", "testing", "testing/internal/testdeps")
	cmd.Env = []string{"GOCACHE=" + dir, "CGO_ENABLED=0", "PATH=" + os.Getenv("PATH")}
	return dir, cmd.Run()
})

func TestGo(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("go version")
		cache, err := warmGoCache()
		m.must(err)
		m.env = append(m.env, "CGO_ENABLED=0", "GOCACHE="+cache, "GOFLAGS=-vet=off", "GONOSUMDB=example.com", "GOPROXY=off")
		m.init(map[string]string{
			"go.mod":    "module app\ngo 1.24\nrequire example.com/dep v1.0.0\n",
			"a_test.go": "package app\nimport (\"testing\"; \"example.com/dep\")\nfunc TestA(t *testing.T) { t.Log(dep.Word) }\n",

			"../src/example.com/dep@v1.0.0/go.mod":    "module example.com/dep\n",
			"../src/example.com/dep@v1.0.0/dep.go":    "package dep\nconst Word = \"downloaded\"\n",
			"../proxy/example.com/dep/@v/v1.0.0.mod":  "module example.com/dep\n",
			"../proxy/example.com/dep/@v/v1.0.0.info": `{"Version": "v1.0.0"}`,
		}, "")
		m.need("python3 --version")
		m.host(`(cd ../src; python3 -c 'import glob, zipfile
with zipfile.ZipFile("../proxy/example.com/dep/@v/v1.0.0.zip", "w") as z: [z.write(f) for f in glob.glob("*/*/*")]')
			GOCACHE=$HOME/tidy GOPROXY=file://$HOME/proxy go mod tidy; rm -r ../proxy ../src`)
		compiled := func() string {
			return m.confined(`log=$(mktemp); go test -x -v -count=1 . > $log 2>&1 || { tail -n 20 $log; exit 1; }
				grep -o downloaded $log; sed -n 's|.*/compile .* -p \([^ ]*\) .*|\1|p' $log | sort`)
		}
		m.equal("compiled at first, offline", compiled(), "downloaded\napp\nexample.com/dep\nmain\n")
		m.equal("compiled in the next run", compiled(), "downloaded\n")

		const state = `find "$GOCACHE" ~/go -type f -exec cksum {} + | sort`
		before := m.host(state)
		m.confined(`for f in "$(go list -export -f '{{.Export}}' fmt)" "$(go list -f '{{.Dir}}' example.com/dep)/dep.go"; do chmod u+w "$f"; echo poison > "$f"; done`)
		m.equal("the host's caches", m.host(state), before)
	})
}

func TestNpm(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("npm --version")
		m.init(map[string]string{
			"package.json": `{"name": "app", "scripts": {"test": "node --test"}}`, ".gitignore": "node_modules\n",
			"a.test.js":           `require("node:test")("has its dependency", () => require("node:assert").equal(require("dep"), 7))`,
			"../dep/package.json": `{"name": "dep", "version": "1.0.0"}`, "../dep/index.js": "module.exports = 7",
			"../.npmrc": "//registry.example/:_authToken=CANARY\nupdate-notifier=false\n",
		}, "")
		// The package is then nowhere but in the host's cache.
		m.host(`tar -C .. -czf ../dep.tgz dep; npm install --offline --no-audit ../dep.tgz; rm -r ../dep ../dep.tgz node_modules
			sed -i 's|"resolved": "file:[^"]*"|"resolved": "https://registry.example/dep.tgz"|; s|"file:[^"]*"|"1.0.0"|' package.json package-lock.json`)
		out := m.confined("npm ci --offline --no-audit; npm test; cat ~/.npmrc")
		m.contains("npm test", out, "pass 1")
		if strings.Contains(out, "CANARY") {
			t.Errorf("the token shows:\n%s", out)
		}
	})
}

func TestPython(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("/usr/bin/python3 -m pytest --version")
		m.init(map[string]string{"test_a.py": "def test_a(tmp_path):\n    (tmp_path / 'x').write_text('1')\n", ".gitignore": "__pycache__\n.venv\n"}, "")
		// An installation in the home folder, as pyenv and uv make, that is not on PATH.
		m.host(`v=$(basename "$(realpath /usr/bin/python3)"); mkdir -p ~/py/bin ~/py/lib/$v
			cp /usr/bin/$v ~/py/bin/python3; ln -s /usr/lib/$v/* ~/py/lib/$v/
			~/py/bin/python3 -m venv --without-pip .venv`)
		const prefixes = `. .venv/bin/activate; python -c 'import sys; print(sys.prefix, sys.base_prefix)'`
		m.equal("the interpreter", m.confined(prefixes), m.root+"/.venv "+m.home+"/py\n")
		m.contains("pytest", m.confined("/usr/bin/python3 -m pytest -q"), "1 passed")
		m.equal("pytest's cache ignores itself", m.host("git status --short; tail -n 1 .pytest_cache/.gitignore"), "*\n")
		// That is how pytest makes the folder since version 8.2.
		m.confined("d=$(mktemp -d pytest-cache-files-XXXXXXXX); echo '*' > $d/.gitignore; mkdir sub; mv $d sub/.pytest_cache")
		m.contains("a new environment", m.confined("/usr/bin/python3 -m venv --without-pip $TMPDIR/v; $TMPDIR/v/bin/python -c 'import sys; print(sys.prefix)'; rm -r $TMPDIR/v"), "/v\n")
	})
}

func TestAnEnvironmentIgnoresItselfUnderAnyName(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("/usr/bin/python3 -m venv --help")
		m.init(map[string]string{"old/pyvenv.cfg": ""}, "")
		// That is the order in which Python 3.13 works.
		const create = `create() { mkdir -p $1/lib/python3.13/site-packages; printf "$2" > $1/.gitignore; /usr/bin/python3 -m venv --without-pip $1; }; `
		m.confined(create + `create myenv '# Created by venv\n*\n'; create gone '*'; rm -r gone`)
		m.equal("the host's status", m.host("git status --short; tail -n 1 myenv/.gitignore"), "*\n")
		m.equal("the next command", m.confined("myenv/bin/python -c 'import sys; print(sys.prefix)'"), m.root+"/myenv\n")
		m.refused(create + `create other '*\n!*.yml\n'`)
		m.refused("echo '*' > old/.gitignore")
		m.host(`echo 'file:glob(".gitignore") { editable: ask; }' >> umwelt.umw`)
		m.refused(create + "create asked '*'")
		m.equal("what was refused", m.host("ls */.gitignore"), "myenv/.gitignore\nnode_modules/.gitignore\n")
	})
}

func TestMake(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("make --version; cc --version")
		m.init(map[string]string{
			"Makefile": "test: app\n\t./app\napp: app.o word.o\n", ".gitignore": "*.o\napp\n", "word.c": "const char *word = \"built\";\n",
			"app.c": "#include <stdio.h>\nextern const char *word;\nint main(void) { return puts(word) < 0; }\n",
		}, "")
		m.equal("make", m.confined("make -s -j2"), "built\n")
		m.host("make -q app")
	})
}

func TestCargo(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("cargo --version")
		m.init(map[string]string{
			"Cargo.toml": "[package]\nname = \"app\"\nversion = \"0.1.0\"\n[lib]\ndoctest = false\n", ".gitignore": "/target\n",
			"build.rs": "fn main() {}\n", "src/lib.rs": "#[test]\nfn adds() { assert_eq!(1 + 1, 2) }\n",
			"../.cargo/credentials.toml": "CANARY", "../.cargo/bin/tool": "",
		}, "")
		m.env = append(m.env, m.env[1]+":"+m.home+"/.cargo/bin")
		m.equal("the compiler", m.confined("rustc -V"), m.host("rustc -V"))
		m.contains("cargo test", m.confined("cargo test --offline"), "1 passed")
		m.refused("cat ~/.cargo/credentials.toml")
	})
}

func TestTheProgramFirstOnPathRuns(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{
			"../.nvm/versions/node/v99/bin/node":              "#!/bin/sh\ncat \"${0%/*}/../lib/node_modules/word\"\n",
			"../.nvm/versions/node/v99/lib/node_modules/word": "from nvm\n",
		}, "")
		m.host("chmod +x ../.nvm/versions/node/v99/bin/node")
		m.env = append(m.env, "PATH="+m.home+"/.nvm/versions/node/v99/bin:"+strings.TrimPrefix(m.env[1], "PATH="))
		m.equal("node, from a script", m.confined("node"), "from nvm\n")
		m.equal("node, by itself", m.host("umwelt run -- node"), "from nvm\n")
	})
}

// The store is made in a mount namespace of the test's own, so that the machine gets none.
func TestALoaderInTheNixStore(t *testing.T) {
	testkit.Need(t, "cc")
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{"../a.c": "#include <stdio.h>\nint main(void) { return puts(\"loaded\") < 0; }\n"}, "")
		m.host(`mkdir -p ~/nix/store/libc ~/nix/store/hello/bin; cp /lib*/ld-linux-*.so.? ~/nix/store/libc/ld.so
			cc -o ~/nix/store/hello/bin/hello -Wl,--dynamic-linker=/nix/store/libc/ld.so ../a.c; ln -s /nix/store/hello ~/.nix-profile`)
		m.equal("the program", m.host(`for d in /*; do [ $d = /nix ] || if [ -L $d ]; then set -- "$@" --symlink "$(readlink $d)" $d; else set -- "$@" --dev-bind $d $d; fi; done
			PATH=~/.nix-profile/bin:$PATH bwrap "$@" --ro-bind ~/nix /nix umwelt run -- hello`), "loaded\n")
	})
}
