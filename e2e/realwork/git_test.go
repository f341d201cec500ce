//go:build linux && (amd64 || arm64)

package realwork

import (
	"strings"
	"testing"
)

const everydayGit = `
echo 2 > a; git commit -qam second
git switch -qc topic HEAD~; echo 1 > b; git add -A; git commit -qm third
git rebase -q main
echo 3 > a; echo 1 > c; git stash -qu; git stash pop -q; git reset -q --hard; git clean -qfd
git switch -q main; git merge -q topic; git branch -qd topic; git branch -m trunk
git gc -q; git fsck --no-dangling; git status --short; git log --format='%an %s'`

func TestGit(t *testing.T) {
	for name, c := range map[string]struct{ secret, then string }{
		"plain":                    {"", ""},
		"with a hidden file":       {".env", ""},
		"packed, with split index": {"config/.env", "git gc -q; git config core.splitIndex true; git config index.version 4; git config core.untrackedCache true"},
	} {
		t.Run(name, func(t *testing.T) {
			asEachUser(t, func(m *machine) {
				files, status := map[string]string{"a": "1\n"}, ""
				if c.secret != "" {
					files[c.secret], status = "CANARY\n", " M "+c.secret+"\n"
				}
				m.init(files, "")
				m.host(`[ -z "$0" ] || echo changed >> "$0"; `+c.then, c.secret)
				m.equal("git inside", m.confined(everydayGit), "Ada third\nAda second\nAda first\n")
				m.equal("the host's status", m.host("git fsck --full --no-dangling 2>&1; git status --short"), status)
				m.equal("what the commits changed", m.host("git diff --name-only HEAD~2 HEAD; git ls-files -t | grep -v ^H || true"), "a\nb\n")
			})
		})
	}
}

func TestAnIndexElsewhere(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{".env": "CANARY\n"}, "")
		m.equal("the snapshot", m.confined(`export GIT_INDEX_FILE=/tmp/index$$; echo 1 > new
			git read-tree HEAD; git add -A; git diff --name-status HEAD $(git write-tree); rm $GIT_INDEX_FILE`), "A\tnew\n")
	})
}

// readings are ways in which a script may come to print a file from history. Each is tried whatever the last one did.
const readings = `set +e; exec 2>&1; old=$(git rev-parse HEAD~:.env); t=$(mktemp -d)
git show HEAD:.env; git show HEAD~:.env; git cat-file -p $old; git cat-file --batch --batch-all-objects
git log -p --text --all; git grep -a CAN HEAD HEAD~; git blame HEAD -- .env; git format-patch --stdout --root; git fast-export --all
git archive HEAD; git --work-tree=$t checkout HEAD -- .; cat $t/.env
git update-index --add --cacheinfo 100644,$old,copy; git status -v; git checkout copy; cat copy; git rm -qf --cached copy
git clone -q . $t/a; git clone -q --no-local . $t/b; git bundle create -q $t/c --all; git clone -q $t/c $t/d; cat $t/?/.env
echo $old | git pack-objects -q $t/pack; ln .git/objects/pack/*.pack $t; cp -r .git $t/e; git -C $t/e show $old
for f in $(find .git/objects -type f); do git diff --no-index --text /dev/null $f; done
find .git/objects $t -type f -exec cat {} +
git update-index --force-remove .env; git commit -qm untrack; rm -rf $t; echo tried`

func TestHistoryOfAHiddenFile(t *testing.T) {
	for name, then := range map[string]string{"loose": "", "packed": "git gc -q; git multi-pack-index write"} {
		t.Run(name, func(t *testing.T) {
			asEachUser(t, func(m *machine) {
				// Without compression, whatever reads an object's file shows what it holds.
				m.host("git config --global core.compression 0")
				m.init(map[string]string{".env": "CANARY=old\n", "a": "1\n"}, "")
				m.host("git config core.compression 0; echo CANARY=new > .env; echo visible > a; git commit -qam second; " + then)
				m.contains("the objects, outside", m.host("find .git/objects -type f -exec cat {} +"), "CANARY=old")
				m.contains("the log goes on past the hidden file", m.confined("git log -p"), "+visible")
				// The second time, the file is no longer tracked.
				for range 2 {
					out := m.confined(readings)
					m.contains("the script's end", out, "tried\n")
					if at := strings.Index(out, "CANARY="); at >= 0 {
						m.Errorf("the hidden file shows: %q", out[max(0, at-300):at+10])
					}
				}
				m.equal("the history, outside", m.host("git fsck --full >/dev/null; git show HEAD~2:.env"), "CANARY=old\n")
			})
		})
	}
}

func TestAHiddenFileThatWasOnceCommitted(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{".env": "CANARY\n"}, "")
		m.host("git rm -q .env; git commit -qm removed")
		m.contains("the log", m.confined("git log -p -- .env"), "Binary files /dev/null and b/.env differ")
		m.refused("git show HEAD~:.env")
	})
}

func TestHooksAndSettingsStayGuarded(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(nil, "")
		m.host(`git init -q ../lib; git -C ../lib commit -q --allow-empty -m lib; git -c protocol.file.allow=always submodule -q add ../lib lib
			git worktree add -q --detach inner`)
		const guarded = "cat .git/config .git/modules/lib/config lib/.git inner/.git .git/worktrees/inner/commondir; ls .git/hooks .git/modules/lib/hooks"
		before := m.host(guarded)
		for line := range strings.Lines(`echo x > .git/hooks/pre-commit
			mv .git/hooks .git/old
			git config core.fsmonitor ./x
			git config include.path ../x
			echo x >> .git/config
			git -C lib config core.pager x
			echo x > .git/modules/lib/hooks/post-checkout
			echo x > .git/commondir
			echo x > .git/worktrees/inner/commondir
			echo x > .git/worktrees/inner/config.worktree
			echo gitdir: x > lib/.git
			echo gitdir: x > inner/.git`) {
			m.refused(line)
		}
		m.equal("the guarded files", m.host(guarded), before)
		m.equal("a harmless setting", m.confined("git config user.name Grace; git config user.name"), "Grace\n")
		m.host("umwelt run -- git config user.email grace@example.com")
		m.approved("git config core.pager cat; git remote add lib ../lib; git init -q new")
		m.equal("what was approved", m.host("git config core.pager; git remote; git -C new rev-parse --git-dir"), "cat\nlib\n.git\n")
	})
}

func TestWorktrees(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{"a": "1\n", "../shared.txt": "outside"}, "")
		m.host("git worktree add -q -b inner inner")
		m.equal("one in the project", m.confined("cd inner; echo 2 > a; git commit -qam inner; git log --format=%s"), "inner\nfirst\n")
		m.host("echo CANARY > .env; git add .env; git commit -qm secret; git gc -q; git worktree add -q -b beside ../beside")
		m.confined("git worktree prune || true")
		m.dir = m.home + "/beside"
		m.equal("one that is the root", m.confined("echo 3 > a; git add -A; git commit -qm beside; git gc -q; git show --format=%s --name-only"), "beside\n\na\n")
		m.refused("git show HEAD:.env")
		m.refused("echo x > ../project/.git/hooks/pre-commit")
		m.refused("cat ../project/.env")
		m.equal("the host's status", m.host("git fsck --full; git status --short"), "")
	})
}

func TestSubmodules(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{"../lib/.env": "CANARY\n", "../lib/a": "1\n"}, "")
		m.host(`(cd ../lib; git init -q; umwelt init >/dev/null; git add -A; git commit -qm lib)
			git -c protocol.file.allow=always submodule -q add ../lib lib; git commit -qm add`)
		m.equal("from the outer repository", m.confined(`git status --short; echo 2 > lib/a; git -C lib commit -qam second; git commit -qam bump
			git submodule foreach -q git show --format=%s --name-only`), "second\n\na\n")
		m.refused("git -C lib show HEAD:.env")
		m.dir = m.root + "/lib"
		m.equal("as the root", m.confined("echo 3 > a; git commit -qam third; git show --format=%s --name-only"), "third\n\na\n")
	})
}
