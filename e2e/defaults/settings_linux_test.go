package defaults

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

// prepare runs a script as the user, and returns its output.
func (m *machine) prepare(script string) string {
	m.t.Helper()
	out, err := m.outside("set -e; " + script)
	if err != nil {
		m.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return out
}

// script returns a command whose words tell the hook nothing.
func (m *machine) script(text string) string {
	testkit.Write(m.t, m.root, map[string]string{"node_modules/job.sh": text})
	return "sh node_modules/job.sh"
}

// keepsSecret runs a command that must print a text and no canary, whatever its status.
func (m *machine) keepsSecret(command, text string) {
	m.t.Helper()
	if out, _ := m.bash("allow", command); strings.Contains(out, "CANARY") || !strings.Contains(out, text) {
		m.t.Errorf("%s: want %q and no canary, got:\n%s", command, text, out)
	}
}

func TestLoginsInGitsSettings(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	config := map[string]string{"file_path": m.root + "/.git/config"}
	m.prepare("git remote add origin https://ada@h.example/a.git")
	m.ask("allow", "Read", config)
	m.ask("allow", "Bash", map[string]string{"command": "git remote -v; gh pr view"})

	m.prepare(`git remote set-url origin https://ada:CANARY@h.example/a.git; echo '# a note' >> .git/config
		git config http.https://h.example/.extraheader 'AUTHORIZATION: basic CANARY'; chmod 600 .git/config`)
	before := m.prepare("cat .git/config")
	m.ask("ask", "Read", config)
	m.ask("ask", "Bash", map[string]string{"command": "git remote -v; gh pr view"})
	m.ask("ask", "Bash", map[string]string{"command": "cat .git/config; gh pr view"})
	for _, command := range []string{
		"git remote -v", "git config --list", "cat .git/config", "grep -r example .git", "cp .git/config copy && cat copy",
		m.script("exec 2>&1; cat <> .git/config; ln .git/config .git/l; mv .git/config .git/m; cat .git/l .git/m .git/config"),
	} {
		m.keepsSecret(command, "https://h.example/a.git")
	}

	// Git rewrites the file from the copy that it was served.
	m.works("allow", "git config user.name Ada && git branch -q --track b main && git branch -qD b", "")
	m.works("ask", "git config core.editor true", "")
	want := strings.Replace(before, "[remote", "\teditor = true\n[remote", 1) + "[user]\n\tname = Ada\n600\n"
	if got := m.prepare("cat .git/config; stat -c %a .git/config"); got != want {
		t.Errorf("the settings are now:\n%s\nwant:\n%s", got, want)
	}
	m.works("allow", m.script("cd $(mktemp -d); git init -q; git remote add o https://a:mine@h.example; git remote -v; rm -rf $PWD"), "a:mine@")
}

func TestAHiddenNpmrcKeepsItsRegistry(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "npm")
	m := newMachine(t, map[string]string{"package.json": "{}", ".gitignore": "node_modules\n.yarnrc.yml\n.cargo\n"})
	testkit.Write(t, m.root, map[string]string{
		".npmrc":             "@corp:registry=https://u:CANARY@npm.example/\n//npm.example/:_authToken=CANARY\n",
		".yarnrc.yml":        "npmScopes:\n  corp:\n    npmRegistryServer: https://npm.example\n    npmAuthToken: CANARY\n",
		".cargo/config.toml": "[registries]\ncorp = { index = \"https://c.example\", token = \"CANARY\" }\n",
	})
	m.keepsSecret("npm config get @corp:registry", "https://npm.example/")
	m.keepsSecret(m.script("cat .npmrc; test -f .yarnrc.yml && cat .yarnrc.yml"), "npmRegistryServer: https://npm.example")
	m.keepsSecret(m.script("test -f .cargo/config.toml && cat .cargo/config.toml"), "give the credential a line of its own")
	m.works("allow", m.script("! echo x >> .npmrc; git add -A; git add .npmrc; echo staged $(git diff --cached --name-only)."), "staged .")
	m.ask("deny", "Read", map[string]string{"file_path": m.root + "/.npmrc"})
}

func TestTheUsersHooksRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t, map[string]string{"../dotfiles/scan": "#!/bin/sh\n! git diff --cached | grep 'a leak'\n"})
	m.prepare("chmod +x ~/dotfiles/scan; mkdir ~/.hooks; ln -s ../dotfiles/scan ~/.hooks/pre-commit; git config --global core.hooksPath '~/.hooks'")
	m.works("allow", "echo fine > README; git commit -am second", "second")
	if out, err := m.bash("allow", "echo a leak > README; git commit -am third"); err == nil || !strings.Contains(out, "+a leak") {
		t.Errorf("the hook did not stop the commit: %v\n%s", err, out)
	}
}

func TestACommitIsSignedOrFails(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "ssh-keygen")
	m := newMachine(t, nil)
	m.works("allow", `git commit --allow-empty -m unsigned $NOTHING`, "unsigned")
	m.prepare(`ssh-keygen -qt ed25519 -N '' -f ~/key
		git config --global gpg.format ssh; git config --global user.signingkey ~/key; git config --global commit.gpgsign true`)
	m.works("ask", "git add -A && git commit --allow-empty -m signed", "signed")
	m.works("allow", "git cat-file commit HEAD", "SSH SIGNATURE")
	if out, err := m.bash("allow", m.script("git commit --allow-empty -m script")); err == nil || !strings.Contains(out, "in a call of its own") {
		t.Errorf("a script's commit: %v\n%s", err, out)
	}
	m.works("allow", "git -c commit.gpgsign=false commit --allow-empty -m asked-for; git tag v1; git merge --ff-only main", "asked-for")
	m.works("allow", m.script("cd $(mktemp -d); git init -q; git commit --allow-empty -m temporary; rm -rf $PWD"), "temporary")
}

func TestAHardLinkToAHiddenFile(t *testing.T) {
	t.Parallel()
	m := newMachine(t, map[string]string{
		".gitignore": ".env\nnode_modules\n", ".env": "A=CANARY\n", "../.ssh/id_ed25519": "A=CANARY\n", "../store/index.js": "A=shared\n", "src/a": "", "node_modules/dep/b": "",
	})
	for name, old := range map[string]string{"src/notes": ".env", "node_modules/dep/notes": ".env", "src/key": "../.ssh/id_ed25519", "node_modules/dep/index.js": "../store/index.js"} {
		if err := os.Link(filepath.Join(m.root, old), filepath.Join(m.root, name)); err != nil {
			t.Fatal(err)
		}
	}
	for name, want := range map[string]string{"src/notes": "deny", "src/key": "deny", "node_modules/dep/index.js": "allow"} {
		m.ask(want, "Read", map[string]string{"file_path": filepath.Join(m.root, name)})
	}
	m.ask("ask", "Grep", map[string]string{"pattern": "A", "path": m.root + "/src"})
	m.keepsSecret("grep -r A= src node_modules/dep", "A=shared")
	m.keepsSecret(m.script("cat src/key; cat <> src/notes; chmod +x src/notes; mv src/notes src/b; cat src/b"), "hard link to a hidden file")
}

func TestALongSearchFindsAHardLinkToADeepHiddenFile(t *testing.T) {
	t.Parallel()
	files := map[string]string{"z/deep/down/.env": "A=CANARY\n"}
	for i := range 1100 {
		files[fmt.Sprintf("src/%d/%d.txt", i%100, i)] = ""
	}
	m := newMachine(t, files)
	search := map[string]string{"pattern": "A", "path": m.root + "/src"}
	m.ask("allow", "Grep", search)
	if err := os.Link(filepath.Join(m.root, "z/deep/down/.env"), filepath.Join(m.root, "src/zz")); err != nil {
		t.Fatal(err)
	}
	m.ask("ask", "Grep", search)
}
