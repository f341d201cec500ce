//go:build unix

package toolchain

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// machine makes a home folder with a project in it. "name*" is a program, "name -> target"
// a link, and "name=text" a file with that text; "~" stands for the home folder.
func machine(t *testing.T, files ...string) Request {
	t.Helper()
	top := testkit.Tree(t, map[string]string{"home/project/README": "", "cache/.keep": ""})
	home := top + "/home"
	for _, file := range files {
		file = strings.ReplaceAll(file, "~", home)
		name, text, _ := strings.Cut(file, "=")
		name, target, isLink := strings.Cut(name, " -> ")
		name, isProgram := strings.CutSuffix(name, "*")
		testkit.Write(t, home, map[string]string{name: text})
		if isProgram {
			must(t, os.Chmod(home+"/"+name, 0o755))
		}
		if isLink {
			must(t, os.Remove(home+"/"+name))
			must(t, os.Symlink(target, home+"/"+name))
		}
	}
	return Request{Root: home + "/project", Dir: home + "/project", Home: home, Cache: top + "/cache", Env: []string{"GIT_CONFIG_NOSYSTEM=1"}}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func find(t *testing.T, r Request, env string) Found {
	t.Helper()
	r.Env = append(r.Env, strings.Fields(strings.ReplaceAll(env, "~", r.Home))...)
	found, err := Find(r)
	must(t, err)
	return found
}

// Each file whose name starts with "-" must stay outside, and every other must show.
func TestInstallations(t *testing.T) {
	const python = ".py/3.12/bin/python3*, .py/3.12/lib/python3.12/os.py"
	for _, c := range []struct{ name, env, program, files string }{
		{"rustup", "PATH=~/.cargo/bin", "", `.cargo/bin/rustup*, .cargo/bin/cargo -> rustup, .rustup/settings.toml, .rustup/toolchains/s/bin/rustc*,
			-.cargo/credentials.toml, -.cargo/config.toml`},
		{"pyenv", "PATH=~/.pyenv/shims", "", `.pyenv/shims/python*, .pyenv/libexec/pyenv*, .pyenv/version, .pyenv/pyenv.d/x, .python-version,
			.pyenv/versions/3.12/bin/python*, .pyenv/versions/3.11/bin/python*, .pyenv/versions/3.11/lib/x, -.pyenv/versions/3.11/pip.conf`},
		{"nvm", "PATH=~/.nvm/versions/node/v22/bin NVM_DIR=~/.nvm", "", `.nvm/nvm.sh, .nvm/versions/node/v22/bin/node*, .nvm/versions/node/v20/bin/node*,
			.nvm/versions/node/v22/lib/node_modules/npm/cli.js*, -.nvm/versions/node/v22/etc/npmrc, -.npmrc`},
		{"conda", "PATH=~/conda/envs/a/bin:~/conda/condabin", "", `conda/envs/a/bin/python*, conda/envs/a/ssl/cert.pem, conda/envs/a/x86_64-conda-linux-gnu/x,
			conda/condabin/conda*, conda/lib/x, -conda/conda-meta/history, -conda/envs/a/conda-meta/state, -conda/.condarc, -conda/pkgs/urls.txt`},
		{"mise", "PATH=~/.local/share/mise/shims", "", `.local/bin/mise*, .local/share/mise/shims/go -> ~/.local/bin/mise, .local/share/mise/installs/go/1/bin/go*,
			-.local/share/keyrings/login, -.local/state/x, -.config/mise/config.toml`},
		{"asdf", "PATH=~/.asdf/shims", "", ".asdf/shims/ruby*, .asdf/plugins/ruby/bin/x*, .asdf/installs/ruby/3/bin/ruby*, .tool-versions"},
		{"volta", "PATH=~/.volta/bin", "", ".volta/bin/volta-shim*, .volta/layout.v4, .volta/tools/image/node/22/bin/node*, -.volta/hooks.json"},
		{"sdkman", "PATH=~/.sdk/java/current/bin:~/.sdk/mvn/bin", "", `.sdk/java/current -> 21, .sdk/java/21/bin/java*, .sdk/java/21/lib/modules, .sdk/java/21/conf/x,
			.sdk/mvn/bin/m2.conf, .sdk/mvn/boot/x, .sdk/mvn/conf/logging/x, -.sdk/mvn/conf/settings.xml, -.m2/settings.xml`},
		{"homebrew", "PATH=~/brew/bin", "", "brew/bin/jq -> ../Cellar/jq/1/bin/jq, brew/Cellar/jq/1/bin/jq*, brew/lib/ld.so, -brew/etc/my.cnf, -brew/var/db"},
		{"go", "PATH=~/go/bin GOROOT=~/sdk/go", "", "sdk/go/bin/go*, sdk/go/pkg/tool/x, sdk/go/src/fmt/x, go/bin/lint*, -go/src/other/main.go"},
		{"pipx", "PATH=~/.local/bin", "", python + `, .local/bin/ruff -> ~/.local/share/pipx/ruff/bin/ruff, .local/share/pipx/ruff/bin/ruff*, .local/lib/x,
			.local/share/pipx/ruff/pyvenv.cfg, .local/share/pipx/ruff/bin/python -> ~/.py/3.12/bin/python3, -.local/share/other/key`},
		{"a virtual environment", "", "", python + ", -project/api/.venv/pyvenv.cfg, -project/api/.venv/bin/python -> ~/.py/3.12/bin/python3"},
		{"one with copies", "", "a/b/c/bin/python", python + ", -project/a/b/c/pyvenv.cfg=home = ~/.py/3.12/bin"},
		{"keys among scripts", "PATH=~/bin:~/tools:~", "", "bin/a*, tools/b*, c*, -bin/.env, -bin/deploy.pem*, -tools/notes, -.netrc, -lib/x"},
		{"links that the agent made", "PATH=~/project/bin VIRTUAL_ENV=~/project/v", "../other/bin/run", `-other/bin/run*, -other/bin/python3*, -other/lib/x, -other/specifications/x,
			-project/bin -> ../other/bin, -project/v -> ../other, -project/.venv/pyvenv.cfg=home = ~/other/bin, -project/.venv/bin/python -> ~/other/bin/run`},
	} {
		t.Run(c.name, func(t *testing.T) {
			var files []string
			want := map[string]bool{}
			for file := range strings.SplitSeq(c.files, ",") {
				file, stays := strings.CutPrefix(strings.TrimSpace(file), "-")
				files = append(files, file)
				want[strings.FieldsFunc(file, func(r rune) bool { return strings.ContainsRune("*= ", r) })[0]] = !stays
			}
			r := machine(t, files...)
			r.Program = c.program
			found := find(t, r, c.env)
			got := map[string]bool{}
			for name := range want {
				got[name] = worldpath.WithinAny(r.Home+"/"+name, found.Folders) || found.Links[r.Home+"/"+name] != ""
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("what shows (-want +got):\n%s", diff)
			}
		})
	}
}

func TestSettingsLoseTheirCredentials(t *testing.T) {
	r := machine(t,
		".npmrc=\ufeffregistry=https://r.example/\r\n//r.example/:_authToken=CANARY\r\n@a:registry=https://u:CANARY@r.example/\r\nignore-scripts=true",
		".cargo/config.toml=[build]\nrustflags = [\n \"-C\", \"a=b\",\n]\n[registries.a]\nindex = \"https://r.example/CANARY0123456789abc/\"\ntoken = \"CANARY\"\n[env]\nA = \"CANARY\"",
		".config/pip/pip.conf=[global]\nextra-index-url =\n  https://a.example\n  https://CANARY@b.example\ntimeout = 5",
	)
	found := find(t, r, "GOFLAGS=-mod=mod GOPROXY=https://u:CANARY@p.example CONDA_TOKEN=CANARY PATH=/b:/a")
	for name, want := range map[string]string{
		".npmrc":               "registry=https://r.example/\n@a:registry=https://r.example/\nignore-scripts=true\n",
		".cargo/config.toml":   "[build]\nrustflags = [\n  \"-C\", \"a=b\",\n  ]\n[registries.a]\nindex = \"https://r.example/withheld/\"\n",
		".config/pip/pip.conf": "[global]\nextra-index-url =\n  https://a.example\n  https://b.example\ntimeout = 5\n",
	} {
		if diff := cmp.Diff(want, string(found.HomeFiles[name])); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
	env := strings.Join(found.Env, " ")
	if strings.Contains(env, "CANARY") || !strings.Contains(env, "GOFLAGS=-mod=mod") || !strings.Contains(env, "GOPROXY=https://p.example") || !strings.Contains(env, "PATH=/b:/a") {
		t.Errorf("the environment is %s", env)
	}
}

func TestGitSettings(t *testing.T) {
	git := testkit.Need(t, "git")
	r := machine(t, "ignore=*.swp\n", "dot/name=[user]\nname = \"A \\\"B\\\"\"\n[include]\npath = name\n", "dot/work=[user]\nemail = work@example.com\nsigningkey = CANARY",
		"dot/play=[user]\nemail = play@example.com")
	testkit.Write(t, r.Home, map[string]string{".gitconfig": `[user]
		email = home@example.com
		[core]
		excludesFile = ~/ignore
		[http]
		extraHeader = Authorization: CANARY
		[url "https://CANARY@example.com/"]
		insteadOf = https://example.com/
		[includeIf "gitdir:~/project/"]
		path = dot/work
		[includeIf "gitdir:./play/"]
		path = ~/dot/play
		[include]
		path = dot/name`})
	inside := t.TempDir()
	for name, text := range find(t, r, "").HomeFiles {
		if strings.Contains(string(text), "CANARY") {
			t.Errorf("%s holds a credential:\n%s", name, text)
		}
		testkit.Write(t, inside, map[string]string{name: string(text)})
	}
	cmd := exec.Command("sh", "-c", `"$0" init -q 2>/dev/null; "$0" config user.name; "$0" config user.email; "$0" check-ignore a.swp`, git)
	cmd.Dir, cmd.Env = r.Root, []string{"HOME=" + inside, "GIT_CONFIG_NOSYSTEM=1"}
	got, err := cmd.CombinedOutput()
	if diff := cmp.Diff("A \"B\"\nwork@example.com\na.swp\n", string(got)); err != nil || diff != "" {
		t.Errorf("%v (-want +got):\n%s", err, diff)
	}
}

func TestFill(t *testing.T) {
	r := machine(t,
		".cache/go-build/ab/ab1-d=archive", ".cache/go-build/ab/ab2-d=printed\nok  \tpkg\t0.1s\n", ".cache/go-build/cd/cd1-a=x",
		"go/pkg/mod/example.com/m@v1.0.0/sub/a.go=package sub", "go/pkg/mod/example.com/m@v1.0.0/yarn.lock", "go/pkg/mod/cache/vcs/x/config",
		"go/pkg/mod/example.com/half@v1.0.0/a.go", "go/pkg/mod/cache/download/example.com/half/@v/v1.0.0.partial",
		`.npm/_cacache/index-v5/aa/1={"url":"https://r.example/a"}`, `.npm/_cacache/index-v5/aa/2={"reqHeaders":{"authorization":"x"}}`,
		".npm/_logs/debug.log", ".gradle/gradle.properties", ".m2/settings.xml", ".m2/repository/a/b.jar", ".m2/repository/out -> ..", "victim/keep",
	)
	found := find(t, r, "")
	must(t, os.MkdirAll(r.Cache+"/xdg/go-build", 0o755))
	must(t, os.Symlink(r.Home+"/victim", r.Cache+"/xdg/go-build/cd"))
	for name := range strings.FieldsSeq(`xdg/go-build/ab xdg/go-build/ab/ab1-d xdg/go-build/ab/ab2-d xdg/go-build/cd/cd1-a go-mod/example.com
		go-mod/example.com/m@v1.0.0/sub go-mod/example.com/half@v1.0.0 go-mod/cache/vcs/x/config go-mod/cache/download
		npm/_cacache/index-v5/aa/1 npm/_cacache/index-v5/aa/2 npm/_logs/debug.log gradle/gradle.properties
		maven/a maven/a/b.jar maven/../settings.xml maven/out/settings.xml`) {
		found.Fill(r.Cache + "/" + name)
	}
	var got []string
	must(t, fs.WalkDir(os.DirFS(r.Cache), ".", func(name string, e fs.DirEntry, err error) error {
		if e.Type().IsRegular() && name != ".keep" {
			got = append(got, name)
		}
		return err
	}))
	want := strings.Fields("go-mod/example.com/m@v1.0.0/sub/a.go go-mod/example.com/m@v1.0.0/yarn.lock maven/a/b.jar npm/_cacache/index-v5/aa/1 xdg/go-build/ab/ab1-d")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("copied (-want +got):\n%s", diff)
	}
	if names, _ := filepath.Glob(r.Home + "/victim/*"); len(names) != 1 {
		t.Errorf("a link led the copy out of the cache: %v", names)
	}
	must(t, os.WriteFile(r.Cache+"/xdg/go-build/ab/ab1-d", []byte("poison"), 0o644))
	if text, _ := os.ReadFile(r.Home + "/.cache/go-build/ab/ab1-d"); string(text) != "archive" {
		t.Errorf("the host's entry became %q", text)
	}
	if got, want := found.Links[r.Home+"/go/pkg/mod"], r.Cache+"/go-mod"; got != want {
		t.Errorf("Go's modules are at %q, want %q", got, want)
	}
}

func FuzzKeepSettings(f *testing.F) {
	f.Add([]byte("[a]\nb = [\n1]\n  c\ntoken = x\n[\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if kept, _ := keepSettings(text, "*"); strings.Contains("\n"+strings.ToLower(string(kept)), "\ntoken =") {
			t.Errorf("kept %q", kept)
		}
	})
}

// BenchmarkFind measures what each start pays on this machine.
func BenchmarkFind(b *testing.B) {
	home, _ := os.UserHomeDir()
	r := Request{Env: os.Environ(), Root: testkit.Repo(), Dir: testkit.Repo(), Home: home, Cache: b.TempDir()}
	for b.Loop() {
		if _, err := Find(r); err != nil {
			b.Fatal(err)
		}
	}
}
