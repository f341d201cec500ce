//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

const operations = 600

// operate makes a seeded sequence of system calls in the working folder, and prints what each gave.
func operate(seed uint64) {
	r := rand.New(rand.NewPCG(seed, 11))
	name := func() string {
		parts := make([]string, 1+r.IntN(10)/5+r.IntN(10)/9)
		for i := range parts {
			parts[i] = pick(r, "a", "a", "b", "b", "c", "d")
		}
		return pick(r, "", "", "", "", "", "./", "a/../") + strings.Join(parts, "/") + pick(r, "", "", "", "", "", "", "", "", "", "", "/", "/.")
	}
	open := []int{-1, -1, -1}
	for step := range operations {
		dir, fd := unix.AT_FDCWD, &open[r.IntN(len(open))]
		var info unix.Stat_t
		if r.IntN(6) == 0 && unix.Fstat(*fd, &info) == nil && info.Nlink > 0 {
			dir = *fd
		}
		a, b := name(), name()
		if dir != unix.AT_FDCWD {
			a = strings.TrimPrefix(a, "a/../")
		}
		what, got, err := operation(r, dir, fd, a, b, step)
		fmt.Println(step, what, dir != unix.AT_FDCWD, a, b, got, err)
	}
}

func describe(info *unix.Stat_t) string {
	if info.Mode&unix.S_IFMT == unix.S_IFDIR {
		return fmt.Sprintf("%o", info.Mode)
	}
	return fmt.Sprintf("%o %d %d", info.Mode, info.Size, info.Nlink)
}

func operation(r *rand.Rand, dir int, fd *int, a, b string, step int) (what, got string, err error) {
	var info unix.Stat_t
	buffer := make([]byte, 4096)
	switch what = pick(r, strings.Fields(`open open open open mkdir mkdir write read stat lstat fstat list rename rename exchange link symlink
		readlink unlink rmdir chmod fchmod truncate times access umask xattr`)...); what {
	case "open":
		flags := []int{unix.O_RDONLY, unix.O_WRONLY, unix.O_RDWR}[r.IntN(3)]
		for _, flag := range []int{unix.O_CREAT, unix.O_CREAT, unix.O_EXCL, unix.O_TRUNC, unix.O_APPEND, unix.O_NOFOLLOW} {
			if r.IntN(3) == 0 {
				flags |= flag
			}
		}
		var opened int
		if opened, err = unix.Openat(dir, a, flags, 0o666); err == nil {
			_ = unix.Close(*fd)
			*fd = opened
		}
		got = fmt.Sprintf("%#x", flags)
	case "mkdir":
		err = unix.Mkdirat(dir, a, 0o777)
	case "write":
		_, err = unix.Write(*fd, []byte(strconv.Itoa(step)))
	case "read":
		var n int
		n, err = unix.Pread(*fd, buffer, 0)
		got = fmt.Sprintf("%q", buffer[:max(n, 0)])
	case "stat", "lstat":
		err = unix.Fstatat(dir, a, &info, map[string]int{"lstat": unix.AT_SYMLINK_NOFOLLOW}[what])
		got = describe(&info)
	case "fstat":
		err = unix.Fstat(*fd, &info)
		got = describe(&info)
	case "list":
		entries, failed := os.ReadDir(a)
		got = fmt.Sprint(entries, failed)
	case "rename":
		err = unix.Renameat2(dir, a, unix.AT_FDCWD, b, uint(r.IntN(4)/3*unix.RENAME_NOREPLACE))
	case "exchange":
		err = unix.Renameat2(dir, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
	case "link":
		err = unix.Linkat(dir, a, unix.AT_FDCWD, b, r.IntN(2)*unix.AT_SYMLINK_FOLLOW)
	case "symlink":
		// No link may lead up and out of the folder, wherever it is moved.
		err = unix.Symlinkat(strings.TrimPrefix(b, "a/../"), dir, a)
	case "readlink":
		var n int
		n, err = unix.Readlinkat(dir, a, buffer)
		got = string(buffer[:max(n, 0)])
	case "unlink":
		err = unix.Unlinkat(dir, a, 0)
	case "rmdir":
		err = unix.Unlinkat(dir, a, unix.AT_REMOVEDIR)
	case "chmod":
		err = unix.Fchmodat(dir, a, 0o700|uint32(r.IntN(0o100)), 0)
	case "fchmod":
		// The table judges names, so a descriptor whose name has gone cannot always change its file.
		mode := 0o700 | uint32(r.IntN(0o100))
		if name, _ := os.Readlink("/proc/self/fd/" + strconv.Itoa(*fd)); !strings.HasSuffix(name, " (deleted)") {
			err = unix.Fchmod(*fd, mode)
		}
	case "truncate":
		err = unix.Truncate(a, int64(r.IntN(9)))
	case "times":
		if err = unix.UtimesNanoAt(dir, a, []unix.Timespec{{Sec: 5}, {Sec: int64(step), Nsec: 7}}, 0); err == nil {
			err = unix.Fstatat(dir, a, &info, 0)
			got = fmt.Sprint(info.Mtim)
		}
	case "access":
		err = unix.Faccessat2(dir, a, uint32(r.IntN(8)), 0)
	case "umask":
		unix.Umask(r.IntN(0o100))
	case "xattr":
		if err = unix.Setxattr(a, "user.step", []byte(strconv.Itoa(step)), 0); err == nil {
			n, _ := unix.Getxattr(b, "user.step", buffer)
			got = string(buffer[:max(n, 0)])
		}
	}
	return what, got, err
}

// tree returns every entry beneath a folder, with its mode, links and contents.
func tree(root string) (all []string) {
	text := contents(root)
	must(filepath.WalkDir(root, func(name string, _ fs.DirEntry, err error) error {
		var info unix.Stat_t
		must(unix.Lstat(name, &info))
		rel, _ := filepath.Rel(root, name)
		all = append(all, rel+" "+describe(&info)+" "+text[rel])
		return err
	}))
	return all
}

// TestInsideIsAsOutside makes the same calls with and without the sandbox, under
// a policy that allows them all. UMWELT_SEEDS sets the number of sequences.
func TestInsideIsAsOutside(t *testing.T) {
	t.Parallel()
	seeds, err := strconv.Atoi(os.Getenv("UMWELT_SEEDS"))
	if err != nil {
		seeds = 12
	}
	f := setUp(t, wholeTree+anyProgram, allowExec+"file { editable: true; }", nil)
	succeeded := map[string]bool{}
	for seed := range seeds {
		inside, outside := f.path(strconv.Itoa(seed)), filepath.Join(t.TempDir(), "free")
		must(os.Mkdir(inside, 0o755))
		must(os.Mkdir(outside, 0o755))
		free := testkit.Exec(t, testkit.Need(t, "probe"), "operate", strconv.Itoa(seed))
		free.Dir = outside
		want, err := free.CombinedOutput()
		must(err)
		f.opts.Dir = inside
		got, result := f.run("probe", "operate", strconv.Itoa(seed))
		gotLines, wantLines := strings.Split(got, "\n"), strings.Split(string(want), "\n")
		for i, line := range wantLines[:operations] {
			if i >= len(gotLines) || gotLines[i] != line {
				t.Errorf("seed %d differs first at\noutside: %s\ninside:  %s\n%s", seed, line, slices.Concat(gotLines, []string{""})[min(i, len(gotLines))], result)
				break
			}
			succeeded[strings.Fields(line)[1]] = succeeded[strings.Fields(line)[1]] || strings.HasSuffix(line, "<nil>")
		}
		if got == string(want) {
			equal(t, fmt.Sprint("the tree of seed ", seed), tree(inside), tree(outside))
		}
	}
	for what, ever := range succeeded {
		if !ever && what != "xattr" { // not every disk has them
			t.Errorf("no %s ever succeeded", what)
		}
	}
}
