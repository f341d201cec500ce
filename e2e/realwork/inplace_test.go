//go:build linux && (amd64 || arm64)

package realwork

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// These lose data in a sandbox that works on copies of the files.

func TestReadingADatabaseThatTheHostHasOpen(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("sqlite3 -version")
		m.init(nil, "")
		db := m.start(m.command("sqlite3", "app.db"))
		db.say("pragma journal_mode = wal; create table t(x); insert into t values (0); select 'ready';")
		db.await("ready")
		m.equal("rows seen inside", m.confined("sqlite3 app.db 'select count(*) from t'"), "1\n")
		db.say(strings.Repeat("insert into t values (1);\n", 99) + "begin immediate; select 'locked';")
		db.await("locked")
		m.refused("sqlite3 app.db 'insert into t values (2)'")
		m.equal("rows after the host's commits", m.host("sqlite3 app.db 'select count(*) from t'"), "100\n")
		db.end()
	})
}

func TestGzipThatCannotWriteKeepsItsInput(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{"data.csv": "1,2\n"}, `file:glob("*.gz") { editable: false; }`)
		m.refused("gzip data.csv")
		m.equal("what is left", m.host("ls data.*; cat data.csv"), "data.csv\n1,2\n")
	})
}

// A limit on the size of a file fails a write as a full disk does, and needs no mount.
func TestGitGCThatCannotWriteItsPack(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(nil, "")
		m.host("for i in 1 2 3 4 5 6 7 8; do head -c 30000 /dev/urandom > f$i; done; git add -A; git commit -qm noise")
		m.refused("trap '' XFSZ; ulimit -f 100; git gc")
		m.equal("the repository", m.host("git fsck --full; git log --format=%s"), "noise\nfirst\n")
		m.confined("git gc -q")
		m.contains("objects", m.host("git fsck --full; git count-objects"), "0 objects")
	})
}

func TestCommitWhileTheHostRunsStatus(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(map[string]string{"old": "1"}, "")
		s := m.start(m.confine("echo 2 > new; git add new; git commit -qm second; echo committed; read line"))
		s.await("committed")
		m.equal("the host's status during the run", m.host("touch old; git status --short"), "")
		s.say("")
		s.end()
		m.equal("the next commit", m.host("echo 3 > old; git commit -qam third; git show --format= --name-status"), "M\told\n")
		m.host("touch .git/index.lock")
		m.refused("echo 4 > old; git commit -qam fourth")
	})
}

func TestApprovedCommandsDoAllTheirWork(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("npm --version")
		m.init(map[string]string{
			"package.json": `{"name": "app"}`, ".gitignore": "node_modules\n", "a": "1",
			"dep/package.json": `{"name": "dep", "version": "1.0.0"}`, "dep/index.js": "module.exports = 7",
		}, "task file { editable: ask; }")
		m.host("tar -czf dep.tgz dep; git switch -qc other; echo 2 > a; mkdir b; echo 2 > b/c; git add a b; git commit -qm second; git switch -q main")
		m.refused("echo 3 > a")
		m.approved("git switch -q other")
		m.equal("the other branch", m.host("cat a b/c; git status --short -uno"), "2\n2\n")
		m.approved("npm install --offline --no-audit ./dep.tgz")
		m.equal("the package", m.host(`node -p 'require("dep") + ""'`), "7\n")
	})
}

func TestWatchModeSeesAnEdit(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.need("node --version")
		m.init(map[string]string{"src/a.js": "1"}, "")
		s := m.start(m.confine(`exec node -e '
			fs.watch("src", (_, name) => console.log(name, "is", fs.readFileSync("src/a.js", "utf8")))
			console.log("watching")
			process.stdin.on("end", process.exit).resume()'`))
		s.await("watching")
		m.host("printf 2 > src/a.js")
		s.await("a.js is 2")
		m.host("printf 3 > b; mv b src/a.js")
		s.await("a.js is 3")
		s.end()
	})
}

func TestWritesSurviveAKill(t *testing.T) {
	asEachUser(t, func(m *machine) {
		m.init(nil, "")
		s := m.start(m.confine("echo kept > result; echo written; read line"))
		s.await("written")
		m.must(s.cmd.Process.Signal(syscall.SIGKILL))
		_ = s.cmd.Wait() // it says that it was killed
		m.equal("the file", m.host("cat result"), "kept\n")
	})
}

// swapper opens a name that lies in a mapped file, which a second program keeps rewriting. Each has
// one thread, as no Go program does, so the supervisor could be tempted to leave the opening to the kernel.
const swapper = `import ctypes, mmap, os, sys
names = [(name + "\0").ljust(200, "\0").encode() for name in sys.argv[2:]]
shared = open(os.environ["TMPDIR"] + "/name", "r+b")
if sys.argv[1] == "swaps":
    memory = mmap.mmap(shared.fileno(), 200)
    while True:
        for name in names: memory[:] = name
memory = mmap.mmap(shared.fileno(), 200, flags=getattr(mmap, sys.argv[1]))
name, libc = (ctypes.c_char * 200).from_buffer(memory), ctypes.CDLL(None)
folder, read, missed = os.open(".", os.O_DIRECTORY), 0, 0
while read < 300 or missed < 300:
    if (read + missed) % 20 == 0: os.listdir(folder)
    fd = libc.openat(folder, name, os.O_NOFOLLOW)
    if fd < 0:
        missed += 1
        continue
    read += 1
    if b"CANARY" in os.read(fd, 100): print("read the canary")
    os.close(fd)
`

func TestAnotherProcessCannotSwapANameThatTheKernelOpens(t *testing.T) {
	t.Parallel()
	m := newMachine(t, os.Getuid())
	m.need("/usr/bin/python3 -c 'import ctypes'")
	m.init(map[string]string{"swap.py": swapper, "a.txt": "plain\n", "a.key": "CANARY\n"}, "")
	m.equal("the races", m.confined(`head -c 200 /dev/zero > $TMPDIR/name
		for names in "a.txt a.key" "/etc/ld.so.cache $PWD/a.key"; do
			/usr/bin/python3 swap.py swaps $names &
			for kind in MAP_SHARED MAP_PRIVATE; do /usr/bin/python3 swap.py $kind; done; kill $!; wait
		done; echo raced`), "raced\n")
}
