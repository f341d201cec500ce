package defaults

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestTheFolderLasts(t *testing.T) {
	t.Parallel()
	m := newMachine(t, map[string]string{"my app/a.txt": "inner\n"})
	m.works("allow", "cd 'my app'", "")
	m.works("allow", "cat a.txt", "inner")
	if _, err := m.bash("allow", "cd .. && exit 7"); err == nil || err.Error() != "exit status 7" {
		t.Errorf("the status was lost: %v", err)
	}
}

func TestTemporaryFilesAreTheSameThroughEveryTool(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	made := fmt.Sprintf("/tmp/umwelt-day-%d", os.Getpid())
	t.Cleanup(func() { _ = os.RemoveAll(made) })
	m.works("allow", "mkdir "+made+" && sh -c 'echo from the shell' > "+made+"/a", "")
	m.ask("allow", "Read", map[string]string{"file_path": made + "/a"})
	m.ask("allow", "Write", map[string]string{"file_path": made + "/b", "content": "x"})
	testkit.Write(t, made, map[string]string{"b": "from the tool"})
	m.works("allow", "cat "+made+"/*", "from the shell\nfrom the tool")
}

func TestFileToolsAskBeforeTheyReadHistory(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	// Git's history is read through git, from which the sandbox withholds what is hidden.
	m.ask("allow", "Read", map[string]string{"file_path": m.root + "/.git/HEAD"})
	m.ask("ask", "Read", map[string]string{"file_path": m.root + "/.git/rebase-apply/0001"})
}

func TestLocalGitIsFree(t *testing.T) {
	t.Parallel()
	m := newMachine(t, map[string]string{".gitignore": ".env\n", ".env": "A=1\n", "a.txt": "a\n"})
	for _, command := range []string{
		"git switch -c topic", "echo b >> a.txt && git commit -am Second", "echo c >> a.txt && git stash && git stash pop && git restore .",
		"git switch main && git merge topic", "git branch -d topic", "git reset --hard HEAD~1 && git tag v1 && git gc -q", "grep -r README .git/index .",
	} {
		if out, err := m.bash("allow", command); err != nil || strings.Contains(out, "umwelt:") || strings.Contains(out, "error") {
			t.Errorf("%s: %v\n%s", command, err, out)
		}
	}
}

// Undo leaves committed files to git, so it must keep the history that a script deletes with them.
func TestHistoryThatAScriptDeletesComesBack(t *testing.T) {
	t.Parallel()
	m := newMachine(t, map[string]string{"a.txt": "committed\n", "clean.sh": "rm -rf a.txt .git/objects .git/refs\n"})
	m.works("allow", "echo b > b.txt && git add b.txt && git commit -qm Second && git gc -q", "")
	if out, _ := m.outside("umwelt undo --list"); strings.Contains(out, ".git/") {
		t.Errorf("git's own work was kept:\n%s", out)
	}
	m.works("allow", "sh clean.sh", "")
	if out, err := m.outside("umwelt undo >/dev/null && git fsck --no-dangling && git restore a.txt && cat a.txt"); err != nil || out != "committed\n" {
		t.Errorf("after undo: %v\n%s", err, out)
	}
}

// On most systems /bin is a link into /usr, and both names must be readable.
func TestSystemProgramsCanBeReadUnderEitherName(t *testing.T) {
	t.Parallel()
	newMachine(t, nil).works("allow", "head -c 4 /bin/sh /usr/bin/env", "ELF")
}

func TestDeletingCommitsForGoodAsks(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	for _, command := range []string{"git stash clear", "git gc -q --prune=now", "git prune", "git prune --expire=now"} {
		m.works("ask", command, "")
	}
	m.works("allow", "git gc -q && git prune -n", "")
}

// Whoever owns a checkout would run a new hook in it.
func TestAnotherCheckoutInTheTemporaryFolderAsks(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	other, err := os.MkdirTemp("/tmp", "umwelt-checkout-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(other) })
	if out, err := m.outside("git init -q " + other + "/repo"); err != nil {
		t.Fatal(err, out)
	}
	for name, want := range map[string]string{"/repo/.git/hooks/pre-commit": "ask", "/repo/tests/conftest.py": "ask", "/beside": "allow"} {
		m.ask(want, "Write", map[string]string{"file_path": other + name, "content": "x"})
		m.ask(want, "Bash", map[string]string{"command": "echo x > " + other + name})
	}
	m.works("allow", "git init -q "+other+"/mine && echo one > "+other+"/mine/a", "")
	m.works("allow", "echo two > "+other+"/mine/b && cat "+other+"/mine/a", "one")
	m.works("allow", `cd "$(mktemp -d)" && git init -q && echo three > c && git add c && cat c`, "three")
}

// GitHub sends a change to a file that is hidden here like any other.
func TestAPullRequestsDiffAsks(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	for command, want := range map[string]string{
		"gh pr diff": "ask", "gh pr diff 12 --patch | head": "ask", "gh pr diff --name-only --name-only=false": "ask",
		"gh pr diff --name-only": "allow", "gh pr view 12": "allow",
	} {
		m.ask(want, "Bash", map[string]string{"command": command})
	}
}

func TestAProjectBehindALink(t *testing.T) {
	t.Parallel()
	m := newMachine(t, map[string]string{"a.txt": "the text", ".env": "TOKEN=1", "docs/b.txt": "", "../notes.txt": "my notes"})
	for link, target := range map[string]string{"work": m.root, "above": m.home, "docs": m.root + "/docs"} {
		if err := os.Symlink(target, filepath.Join(m.home, link)); err != nil {
			t.Fatal(err)
		}
	}
	for _, top := range []string{m.home + "/work", m.home + "/above/shop"} {
		// A shell keeps the path by which it came.
		m.cwd, m.env = top, append(m.env, "PWD="+top)
		m.works("allow", "ls && echo more >> a.txt && cat a.txt "+top+"/a.txt", "the text")
		m.ask("allow", "Read", map[string]string{"file_path": top + "/a.txt"})
		m.ask("deny", "Read", map[string]string{"file_path": top + "/.env"})
		m.ask("ask", "Write", map[string]string{"file_path": top + "/umwelt.umw", "content": ""})
	}
	m.ask("ask", "Read", map[string]string{"file_path": m.home + "/above/notes.txt"})
	m.ask("ask", "Read", map[string]string{"file_path": m.home + "/docs/b.txt"})
}

func TestWhereSudoAndGitsSettingsRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t, nil)
	for command, want := range map[string]string{
		"sudo apt install jq": "ask", "sudo true; ./run.sh": "deny",
		"git config --global user.name Ana": "ask", "git config --global --unset user.name": "ask",
	} {
		m.ask(want, "Bash", map[string]string{"command": command})
	}
	m.works("allow", "git config --global user.name", "Test")
}

func TestWhatIsApprovedWorks(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "from the host") }))
	defer server.Close()
	m := newMachine(t, map[string]string{"../notes.txt": "my notes", ".gitignore": "local.json\n", "local.json": "my settings"})
	if out, err := m.outside("git init -q --bare ../origin.git && git remote add origin ../origin.git"); err != nil {
		t.Fatal(err, out)
	}
	m.works("ask", "cat ~/notes.txt", "my notes")
	m.works("ask", "cat local.json", "my settings")
	m.works("ask", "curl -s "+server.URL, "from the host")
	m.works("ask", "mkdir -p .github/workflows && echo 'on: push' > .github/workflows/ci.yml", "")
	m.works("ask", "git add -A && git commit -qm CI && git push origin main 2>&1 | tail -1", "main -> main")
	m.works("allow", "git fetch origin", "")
	m.works("ask", "git remote add backup ../origin.git", "")
	m.works("ask", "git worktree add ../fix -b fix", "")
	m.works("ask", "git worktree remove ../fix", "")
	if _, err := os.Stat(filepath.Join(m.root, ".github/workflows/ci.yml")); err != nil {
		t.Error(err)
	}
}

func TestTheAgentsOwnServerNeedsNoPrompt(t *testing.T) {
	t.Parallel()
	testkit.Need(t, "curl")
	testkit.Need(t, "python3")
	// A port that the host has just given up is one on which it has nothing.
	server := httptest.NewServer(nil)
	server.Close()
	port := server.URL[strings.LastIndexByte(server.URL, ':')+1:]
	m := newMachine(t, map[string]string{"page.txt": "served"})
	m.works("allow", "python3 -m http.server "+port+" >/dev/null 2>&1 &", "")
	m.works("allow", "curl -s --retry 30 --retry-delay 1 --retry-all-errors localhost:"+port+"/page.txt", "served")
}
