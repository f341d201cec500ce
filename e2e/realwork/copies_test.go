//go:build linux && (amd64 || arm64)

package realwork

import (
	"strings"
	"testing"
)

func (m *machine) lacksCanary(out string) {
	m.Helper()
	m.contains("the script's end", out, "tried\n")
	if at := strings.Index(out, "CANARY="); at >= 0 {
		m.Errorf("a hidden file shows: %q", out[max(0, at-300):min(at+12, len(out))])
	}
}

func TestARepositoryThatOnceHadAHiddenFileCanBeCloned(t *testing.T) {
	for name, then := range map[string]string{"loose": "", "packed": "git -c pack.writeReverseIndex=true repack -adbq; git multi-pack-index write"} {
		t.Run(name, func(t *testing.T) {
			asEachUser(t, func(m *machine) {
				m.host("git config --global core.compression 0")
				// In a pack, the visible file is stored as a change to the hidden one.
				alike := strings.Repeat("a line that both have\n", 50)
				m.init(map[string]string{".env": "CANARY=old\n" + alike, "x.env.example": alike}, "")
				m.host(`git init -q --bare ../remote; git push -q ../remote main; git rm -q .env; echo 1 > a; git add a; git commit -qm second
					git config core.compression 0; ` + then)
				m.lacksCanary(m.confined(`t=$TMPDIR; git clone -q . $t/a; git clone -q --depth 1 file://$PWD $t/b; git clone -q --filter=blob:none file://$PWD $t/c
					for clone in a b c; do cmp x.env.example $t/$clone/x.env.example; git -C $t/$clone log -1 --format=%s | grep -qx second; done
					git bundle create -q $t/new main~..main; git bisect start HEAD HEAD~ > /dev/null; git bisect reset > /dev/null
					find $t -type f -exec cat {} +; echo tried`))
				out, err := m.confine("git init -q --bare $TMPDIR/all; git push -q $TMPDIR/all main").CombinedOutput()
				if err == nil {
					m.Error("a push of the whole history has passed")
				}
				m.contains("its failure", string(out), "must be run outside the sandbox")
			})
		})
	}
}

func TestAPackedRepositoryCanBeCopied(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.host("git config --global core.compression 0")
		m.init(map[string]string{".env": "CANARY=tracked\n", "a": "visible\n"}, "")
		m.host("git -c pack.writeReverseIndex=true gc -q")
		m.lacksCanary(m.confined(`cp -r .git $TMPDIR/copy; git -C $TMPDIR/copy show HEAD:a | grep -q visible; tar cf - .git; grep -ra '' .git; echo tried`))
		// A move to another mount is a copy and a deletion.
		m.refused("mv .git/objects/pack/*.pack $TMPDIR")
		m.equal("the history, outside", m.host("git fsck --full; git show HEAD:.env"), "CANARY=tracked\n")
	})
}

func TestWhatGitHasSavedOfAHiddenFile(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{".env": "CANARY=0\n", "a": "0\n"}, "")
		m.host(`git config rerere.enabled true; git branch side; echo CANARY=1 > .env; echo 1 > a; git commit -qam ours
			git switch -q side; echo CANARY=2 > .env; echo 2 > a; git commit -qam theirs
			git merge -q main || true; echo CANARY=3 > .env; echo resolved > a; GIT_EDITOR=true git commit -qav; git reset -q --hard HEAD~
			echo CANARY=lost | git hash-object -w --stdin; git fsck --lost-found; git rebase -q main || true; mkdir .git/rebase-apply; git show side > .git/rebase-apply/0001`)
		m.equal("what holds it, outside", m.host("grep -rl CANARY= .git | cut -d/ -f2 | sort -u"), "COMMIT_EDITMSG\nlost-found\nrebase-apply\nrebase-merge\nrr-cache\n")
		m.lacksCanary(m.confined(`set +e; exec 2>&1; files=$(find .git/COMMIT_EDITMSG .git/lost-found .git/rebase-* .git/rr-cache -type f)
			for f in $files; do cat $f; cat <> $f; git diff --no-index /dev/null $f; ln $f .git/link && cat .git/link; rm -f .git/link; done
			for d in .git/rr-cache/*/; do grep -q resolved $d/postimage || { rm $d/postimage; cp a $d/postimage; }; done
			mv .git/rr-cache .git/rebase-merge .git/info; grep -ra CANARY .git; echo tried`))
		m.contains("a visible file's resolution", m.confined("cat .git/rr-cache/*/postimage 2>/dev/null || true"), "resolved\n")
		m.host("rm -r .git/rebase-apply; git rebase --abort")
		m.equal("rerere inside", m.confined(`git switch -qc x; echo x > a; GIT_EDITOR='echo x >' git commit -qav; git switch -qc y HEAD~; echo y > a; git commit -qam y
			{ git merge x || true; echo both > a; git commit -qam merged; git reset -q --hard HEAD~; git merge x || true; } > /dev/null; cat a`), "both\n")
	})
}

func TestANoteCannotStandForAHiddenFile(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(nil, "")
		note := strings.TrimSpace(m.confined("git notes add -m planted; git notes list HEAD"))
		m.host("echo CANARY=later > .env; git add .env; git commit -qm later")
		m.lacksCanary(m.confined("mkdir .git/refs/replace; git rev-parse HEAD:.env > .git/refs/replace/" + note + "; git log || true; echo tried"))
	})
}

func TestAnExampleThatAHiddenFileWasCopiedFrom(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{".env": "PORT=1\n", ".env.example": "PORT=1\n"}, "")
		m.confined("git show")
		m.host("echo PORT=2 > .env.example")
		m.equal("the example, restored", m.confined("git stash -q; cat .env.example"), "PORT=1\n")
		m.host(`echo 'file#/.env.example { visible: false; }' >> umwelt.umw`)
		m.refused("git show HEAD:.env")
	})
}
