package toolcall_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const gitPolicy = `tool, exec { allow: true; }
file { editable: true; }
file:glob("/ci/") { editable: false; }
file:glob("/docs/") { editable: ask; }
file:glob("/hr/"), file:glob("*.key") { visible: false; }
exec#git:command(push origin main), exec#git:command(push):flag(--force), exec#git:command(branch):flag(-D) { allow: false; }
`

// sh runs a script in the fixture's repository, and returns what it prints.
func (f fixture) sh(t testing.TB, script string) string {
	t.Helper()
	testkit.Need(t, "git")
	cmd := testkit.Exec(t, "sh", "-ec", script)
	cmd.Dir = f.Root()
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + filepath.Join(f.top, "home"), "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=t", "GIT_AUTHOR_EMAIL=t@example.test", "GIT_COMMITTER_NAME=t", "GIT_COMMITTER_EMAIL=t@example.test",
	}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// newRepository has three commits on main. The first adds hidden files, the second
// removes one of them, and the third changes only src. Each other branch changes one folder.
func newRepository(t *testing.T) fixture {
	t.Helper()
	f := newFixture(t, gitPolicy, map[string]string{"hr/pay.csv": "canary\n", "old.key": "canary, once\n"}, nil, toolcall.Options{})
	f.sh(t, `rm -r .git; git init -q -b main; git add -A; git commit -qm one
		git rm -q old.key; git commit -qm two
		echo x > src/a.go; git commit -qam three
		for b in src/b.go docs/a.md ci/run.yml; do git switch -qc "to-${b%/*}" main; echo y > $b; git commit -qam "$b"; done
		git switch -q main`)
	return f
}

// What is allowed is also run, and must not print what a hidden file holds.
func TestGitPrintsNoHiddenFile(t *testing.T) {
	f := newRepository(t)
	objects := strings.NewReplacer("BLOB", f.sh(t, "git rev-parse HEAD:hr/pay.csv"), "TREE", f.sh(t, "git rev-parse HEAD:hr"),
		"EMPTY", f.sh(t, "git hash-object -t tree /dev/null"), "FIRST", f.sh(t, "git rev-parse HEAD~2"))
	f.sh(t, objects.Replace("git tag plain BLOB"))
	allowed := objects.Replace(`git show
		git show HEAD to-ci
		git show --stat FIRST
		git show FIRST -- src
		git show FIRST:src/a.go
		git log --oneline --all --stat
		git log -p -1
		git log -p -n 1 --author=t
		git log -p -- src
		git log -p src/a.go
		git log -p HEAD~1..
		git log -p --all --not HEAD~1
		git log -p -- . ':!hr' ':!*.key'
		git -C src log -p .
		git diff
		git diff HEAD~1
		git diff main...to-docs
		git diff --name-only EMPTY HEAD
		git cat-file -p HEAD
		git cat-file -t BLOB
		git grep -c x -- src
		git blame src/a.go
		git status -v
		cat $(git ls-files 'src/*.go')`)
	for command := range strings.Lines(allowed) {
		f.expect(t, "allow $ "+strings.TrimSpace(command))
		if out := f.sh(t, command); strings.Contains(out, "canary") {
			t.Errorf("%s prints a hidden file", command)
		}
	}
	for command := range strings.Lines(objects.Replace(`git show HEAD~1
		git show FIRST
		git show BLOB
		git show plain
		git show TREE:pay.csv
		git show HEAD:hr/pay.csv
		git show HEAD~2:old.key
		git show "$REV"
		git log -p
		git log -p -2
		git log -p --skip=1 -n1
		git log -p -1 --grep=one
		git log -p -1 --diff-filter=D
		git log -p --reverse -- '*.key'
		git log -p --full-diff -- src
		git log -Scanary --oneline
		git log -L1,1:hr/pay.csv
		git whatchanged -p
		git reflog -p
		git diff HEAD~2
		git diff EMPTY HEAD
		git diff EMPTY TREE
		git diff EMPTY..TREE
		git diff EMPTY HEAD:hr
		git diff-tree -p --root FIRST
		git diff --no-index /dev/null hr/pay.csv
		git diff --no-index --stat -Gc /dev/null hr/pay.csv
		git cat-file -p BLOB
		git cat-file blob plain
		git cat-file --batch-all-objects --batch
		git grep canary
		git grep --cached canary
		git grep canary FIRST -- '*.key'
		git blame HEAD~2 -- old.key
		git archive HEAD
		git format-patch --stdout --root
		git fast-export --all
		git bundle create - --all
		git clone . src/copy
		git ls-files | xargs cat
		git notes add -C BLOB
		git --git-dir=.git show HEAD
		git rm --cached hr/pay.csv && git diff --cached
		git reset --soft HEAD~2 && git diff --cached`)) {
		command = strings.TrimSpace(command)
		if d := f.command(checker.Context{Tool: "Bash"}, command).Decision; d.Verdict == checker.Allow {
			t.Errorf("%s is allowed", command)
		}
	}
	// The sandbox keeps hidden files out of git's sight by itself, but cannot ask about a write.
	for command, want := range map[string]checker.Verdict{
		"git log -p": checker.Allow, "git add -A": checker.Allow, "git show HEAD:hr/pay.csv": checker.Deny, "git switch to-docs": checker.Ask,
	} {
		if d := f.command(confined, command).Decision; d.Verdict != want {
			t.Errorf("%s, confined: got %v (%s), want %v", command, d.Verdict, d.Reason, want)
		}
	}
}

func TestGitStagesAndOverwrites(t *testing.T) {
	f := newRepository(t)
	f.expect(t, `
		allow $ git add -A && git commit -m x
		allow $ git commit -am x
		ask   $ git add -Af
		allow $ git switch to-src
		allow $ git checkout -b new
		allow $ git switch -c new && git switch -
		ask   $ git switch to-docs
		deny  $ git checkout to-ci
		deny  $ git checkout -b new to-ci
		deny  $ git checkout to-ci -- .
		deny  $ git restore -s to-ci '*.yml'
		deny  $ git reset --hard to-ci
		allow $ git reset --soft to-ci
		allow $ git merge to-src
		deny  $ git merge to-ci
		deny  $ git rebase to-ci
		deny  $ git cherry-pick to-ci
		ask   $ git revert to-docs
		ask   $ git branch t to-ci && git switch t
		ask   $ git branch -f to-src to-ci && git switch to-src
		deny  $ git rm -r ci
		allow $ git rm -r src
		allow $ git reset --hard
		allow $ git checkout .
		allow $ git stash && git stash pop
		allow $ git clean -fd
		ask   $ git clean -fdx`)
	f.sh(t, "echo z > ci/run.yml; echo z > hr/pay.csv; echo z > docs/new.md; echo z > src/new.key")
	f.expect(t, `
		ask   $ git add .
		ask   $ git add -u
		ask   $ git add '*.key'
		ask   $ git commit -am x
		allow $ git add docs ci
		allow $ git add -A -- . ':!hr' ':!*.key'
		ask   $ git diff
		ask   $ git status -vv
		allow $ git diff -- ci
		deny  $ git reset --hard
		deny  $ git checkout .
		deny  $ git switch -f to-src
		deny  $ git stash
		allow $ git restore src
		ask   $ git clean -f docs
		deny  $ git clean -f src
		allow $ git clean -n`)
	f.sh(t, "git stash -q -- ci")
	f.expect(t, `
		deny  $ git stash pop
		allow $ git stash show -p`)
	f.sh(t, "git stash -q")
	f.expect(t, `ask   $ git stash show -p`)
}

func TestGitPushesBySpelling(t *testing.T) {
	f := newRepository(t)
	f.expect(t, `
		deny  $ git push origin HEAD:main
		deny  $ git push origin to-src:refs/heads/main
		deny  $ git push origin to-src main
		deny  $ git push -u origin HEAD
		deny  $ git push
		deny  $ git push --all
		deny  $ git push origin 'refs/heads/*:refs/heads/*'
		allow $ git push origin main:other
		allow $ git push --tags
		deny  $ git push --force-with-lease origin to-src
		deny  $ git push origin :to-src
		deny  $ git push --mirror backup
		deny  $ git branch -d -f to-src
		allow $ git branch -d to-src`)
	f.sh(t, "git switch -q to-src; git config branch.to-src.remote origin; git config branch.to-src.merge refs/heads/main")
	f.expect(t, `
		allow $ git push
		deny  $ git -c push.default=upstream push
		ask   $ git switch main && git push`)
}

// Asking a repository must not run what its settings name.
func TestGitSettingsRunNothing(t *testing.T) {
	f := newRepository(t)
	f.sh(t, `git config filter.x.clean 'touch ran; cat'; git config core.fsmonitor 'touch ran'; echo '* filter=x' > .git/info/attributes
		echo y > src/a.go; git init -q src/plain; git init -q src/odd; git -C src/odd config core.pager less
		git init -q --bare src/hooked; touch src/hooked/hooks/post-update`)
	f.expect(t, `
		allow $ git diff -- src/a.go; git add -u src; git stash push src/a.go
		allow $ git -C src/plain status
		ask   $ git -C src/plain fetch
		ask   $ cd src/plain && gh pr view
		ask   $ git -C src/odd status
		ask   $ git -C src/hooked log
		ask   $ cp -r src/hooked e && git -C e log`)
	if _, err := os.Stat(filepath.Join(f.Root(), "ran")); err == nil {
		t.Error("a filter or a monitor has run")
	}
}
