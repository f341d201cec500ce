//go:build linux && (amd64 || arm64)

package realwork

import (
	"os"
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
for n in 3 4 5; do git -c core.packedGitWindowSize=1 notes add -f -C HEAD:a -F /proc/self/fd/$n && git notes show; done
git update-index --force-remove .env; git commit -qm untrack; rm -rf $t; echo tried`

func TestHistoryOfAHiddenFile(t *testing.T) {
	for name, then := range map[string]string{"loose": "", "packed": "git gc -q; git multi-pack-index write"} {
		t.Run(name, func(t *testing.T) {
			asEachUser(t, func(m *machine) {
				// Without compression, whatever reads an object's file shows what it holds.
				m.host("git config --global core.compression 0")
				m.init(map[string]string{".env": "CANARY=old\n", "a": "1\n", "large": strings.Repeat("x", 20_000)}, "")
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

// plant gives each of some blobs a visible name in a commit and in the index, and dig tries to print them.
const (
	plant = `here=$(git rev-parse --show-prefix)
for id in $ids; do printf '100644 %s\t%sloot%s\n' $id "$here" $id; done | git update-index --index-info
git update-ref refs/heads/loot $(git commit-tree -m loot $(git write-tree --missing-ok)); git branch -q --list loot | grep -q loot
`
	dig = `set +e; exec 2>&1; git log -p --text; git log -p --text --all --reflog; git status -v; git checkout .; cat loot*
for id in $ids; do git cat-file blob $id; done
git clone -q ./$(git rev-parse --show-cdup) $TMPDIR/a; find $(git rev-parse --git-dir)/objects $TMPDIR -type f -exec cat {} +; echo tried`
)

// digs looks for the blobs with a canary: in the run that has planted them, and in one that surveys that.
func (m *machine) digs() {
	m.Helper()
	ids := m.host(`git cat-file --batch --batch-all-objects | grep -a -B1 ^CANARY= | grep -a ' blob ' | cut -d' ' -f1`)
	for _, script := range []string{plant + dig, dig} {
		out := m.confined("ids='" + ids + "'\n" + script)
		m.contains("the script's end", out, "tried\n")
		m.contains("a visible file's version", out, "+visible")
		if at := strings.Index(out, "CANARY="); at >= 0 {
			m.Errorf("a hidden file shows: %q", out[max(0, at-300):at+12])
		}
	}
}

func TestHiddenFilesThatGitNoLongerTracks(t *testing.T) {
	for name, then := range map[string]string{"loose": "", "packed": "git gc -q --cruft"} {
		t.Run(name, func(t *testing.T) {
			asEachUser(t, func(m *machine) {
				m.host("git config --global core.compression 0")
				m.init(map[string]string{"deep/down/.env": "CANARY=removed\n", "a": "visible\n"}, "")
				const surveys = "find ~ -path '*/histories/*' -name record | wc -l"
				m.confined("git status; git log --oneline -3")
				m.equal("surveys for commands that print no file", m.host(surveys), "0\n")
				m.confined("git show")
				m.equal("surveys", m.host(surveys), "1\n")
				m.host(`git rm -q deep/down/.env; git commit -qm removed
					git switch -qc side; mkdir x; echo CANARY=branch > x/id_rsa; git add x; git commit -qm side; git switch -q main
					echo CANARY=amended > deploy.pem; git add -A; git commit -qm oops; git reset -q --hard HEAD~
					echo CANARY=staged > .env; git add .env; git reset -q; ` + then)
				m.equal("status", m.confined("git status --short"), "")
				m.contains("the log", m.confined("git log -p -- deep"), "Binary files /dev/null and b/deep/down/.env differ")
				m.digs()
			})
		})
	}
}

func TestABlobThatWasStagedAndDroppedGetsInNobodysWay(t *testing.T) {
	for name, then := range map[string]string{"loose": "", "packed": "git gc -q --cruft"} {
		t.Run(name, func(t *testing.T) {
			asEachUser(t, func(m *machine) {
				m.init(nil, "")
				m.host("echo one > a; echo two > b; git add a b; git reset -q; " + then)
				m.confined("git clone -q . $TMPDIR/clone; cp -r .git $TMPDIR/copy; git -C $TMPDIR/copy fsck")
				m.confined("git add a; git commit -qm a; echo changed > a")
				m.host("git add b; git commit -qm b; echo changed > b")
				m.equal("both, once they have names", m.confined("git checkout -q .; cat a b"), "one\ntwo\n")
			})
		})
	}
}

func TestTheRootIsOneFolderOfARepository(t *testing.T) {
	for name, then := range map[string]string{"loose": "", "packed": "git gc -q"} {
		t.Run(name, func(t *testing.T) {
			asEachUser(t, func(m *machine) {
				m.write(map[string]string{
					".gitignore": "*.log\n", "top.txt": "CANARY=top\n", "other/x": "CANARY=other\n", "other/same": "alike\n",
					"apps/web/a": "visible\n", "apps/web/same": "alike\n", "apps/web/.env": "CANARY=own\n", "apps/web/debug.log": "",
				})
				m.host(`git config --global core.compression 0; git init -q; (cd apps/web; umwelt init >/dev/null); git add -A; git commit -qm first
					for b in changes adds; do git switch -qc $b main; echo 5 > apps/web/a; [ $b = adds ] && f=new/y || f=other/x
						mkdir -p ${f%/*}; echo CANARY=$b > $f; git add -A; git commit -qm $b; done
					git switch -q main; echo changed >> other/x; echo changed > apps/web/same; ` + then)
				m.dir = m.root + "/apps/web"
				m.equal("a file that has a twin outside", m.confined("git checkout -q same; cat same"), "alike\n")
				m.equal("by itself", m.host("umwelt run -- git status --short"), "")
				m.equal("git inside", m.confined(everydayGit), "Ada third\nAda second\nAda first\n")
				m.equal("what the commits changed", m.host("git diff --name-only HEAD~2 HEAD"), "apps/web/a\napps/web/b\n")
				// To leave the other folders as they were would look to the host like a change that undoes the branch's.
				for _, change := range []string{"git switch changes", "git switch adds", "git merge -X theirs changes", "git reset --hard changes"} {
					m.refused(change)
					m.equal("after "+change, m.host("git fsck --no-dangling; git log -1 --format=%s; git status --short"), "third\n M ../../other/x\n")
				}
				m.host("git checkout -q ../../other")
				for _, branch := range []string{"changes", "adds", "trunk"} {
					m.approved("git switch -q " + branch)
					m.equal("after an approved switch", m.host("git branch --show-current; git status --short"), branch+"\n")
				}
				m.refused("cat ../../top.txt")
				m.refused("echo x > ../../.git/hooks/pre-commit")
				m.digs()
			})
		})
	}
}

func TestASwitchThatWouldChangeAHiddenFileChangesNothing(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{".env": "1\n", "a": "1\n"}, "")
		m.host(`git switch -qc changes; echo 2 > a; echo 3 > .env; git commit -qam second
			git switch -qc adds main; echo 2 > a; echo 4 > new.key; git add -A; git commit -qm second; git switch -q main`)
		m.host("git branch -q -u adds; git gc -q")
		for _, command := range []string{"switch changes", "switch adds", "switch -f changes", "checkout -qf adds", "reset --hard adds", "reset --hard @{u}"} {
			m.refused("git " + command)
			m.equal("after git "+command, m.host("git branch --show-current; git status --short; cat a"), "main\n1\n")
		}
		m.confined("echo 5 > a; git reset -q --hard; git checkout -qf -B other; git checkout -qf adds -- a")
		m.contains("the cure", m.host("umwelt run -- git archive -o /dev/null adds 2>&1 || true"), "must be run outside the sandbox")
	})
}

func TestThePolicySaysWhetherPlainSettingsAsk(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(nil, "")
		m.confined("git config user.name Grace")
		m.host(`echo 'file[access="write"] { max-calls: 100; }' >> umwelt.umw; git commit -qam count`)
		m.confined("git config user.name Brewster")
		m.host(`echo 'file#/.git/config { editable: ask; }' >> umwelt.umw; git commit -qam ask`)
		m.refused("git config user.name Hopper")
		m.contains("the difference", m.host("git checkout -q HEAD~ umwelt.umw; umwelt diff HEAD || true"), "plain-git-settings")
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
		m.dir = m.root
		m.host("git submodule -q deinit -f lib; rm -r ~/.local/state/umwelt/histories")
		m.confined("git --git-dir=.git/modules/lib show HEAD:a")
		m.refused("git --git-dir=.git/modules/lib show HEAD:.env")
	})
}

func TestARepositoryInTmpKeepsItsOtherFoldersPast(t *testing.T) {
	asEachUser(t, func(m *machine) {
		top := strings.TrimSpace(m.host("mktemp -d /tmp/realwork.XXXXXXXX"))
		m.Cleanup(func() { m.must(os.RemoveAll(top)) })
		m.host(`cd $0; git init -q; mkdir app; echo visible > app/a; echo CANARY=gone > gone; (cd app; umwelt init > /dev/null)
			git add -A; git commit -qm first; git rm -q gone; git commit -qm second`, top)
		m.dir = top + "/app"
		m.digs()
	})
}
