package shell

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var (
	scripts = flag.Int("scripts", 300, "how many generated scripts to compare with bash")
	seed    = flag.Uint64("seed", 1, "the seed of the generated scripts")
)

// generator writes random scripts. No path in them is absolute or climbs out of
// the scratch folder, and every loop ends.
type generator struct {
	*rand.Rand
	functions int
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }

// fill replaces each placeholder in a template: %s with a statement, %q with a
// quoted one, %c with a plain command, %p with a program, %w with a word and %f
// with a file's name.
func (g *generator) fill(template string, depth int) string {
	var b strings.Builder
	for {
		before, rest, found := strings.Cut(template, "%")
		if b.WriteString(before); !found {
			return b.String()
		}
		switch template = rest[1:]; rest[0] {
		case 's':
			b.WriteString(g.statement(depth - 1))
		case 'q':
			b.WriteString(quote(g.statement(depth - 1)))
		case 'c':
			b.WriteString(g.fill(g.pick("%p", "%p %w", "%p %w %w", "%p %w%w"), depth))
		case 'p':
			b.WriteString(g.pick("yes1", "yes2", "no1", "no2", "yes1", "no1", `y\es1`, `"no"2`, `$'\x6eo1'`, "$p", "{yes2,x}", `"${p}"`))
		case 'w':
			b.WriteString(g.word(depth))
		case 'f':
			b.WriteString(g.pick("a", "b", "new", "d/a", "d/new", "l/new", "l/../up", `"two words"`, "~/h", `"$v"`, "$v.o", "b*", "n{1..1}", `"$PWD"/abs`, `$(echo sub)`))
		default:
			b.WriteByte('%')
			template = rest
		}
	}
}

func (g *generator) word(depth int) string {
	if depth > 0 && g.IntN(6) == 0 {
		return g.fill(g.pick("$( %s)", `"$( %s)"`, "${u:-$( %s)}", `"${v:+$( %s)}"`, "`yes2 tick`", `"$(echo %w)"`, "$(echo %w)"), depth)
	}
	return g.pick("x", "-r", "'a b'", `"a b"`, `a\ b`, `""`, "$v", `"$v"`, "${v}x", `"${v%a}"`, "${v#?}", "${v/a/b}", "${v:-z}", `"${v:-y z}"`,
		"*", "d/*", "[ab]", "?", `"*"`, `\*`, "*/", "*/a", "none*", ".*", "{a,b}", "{1..3}", `\{a,b}`, `{a\,b,c}`, "{a,{b,c}}", "{,x}", "{}", `{"a",'b c'}`,
		"~", "~/x", `"~"`, "k=~/x", "--k=~", `$'a\tb'`, `$'\101'`, `$'a\'b'`, `$"t"`, `"\$v"`, `"a\b"`, `'$v'`, `"$@"`, "$@", `"$*"`, `"$1"`, `"x$@y"`, "$#",
		`"${arr[@]}"`, "${arr[1]}", "$arr", "$((1+2))", "${#v}", `"$PWD"`, "a#b", "a\\\nb", `"a\"b"`, "$", "[", "[!a]", `$(printf '%s\n' a b)`,
		`"$(dirname d/a)"`, "$(basename d/a.b .b)", "$(find d -type f)", `$(pwd)`)
}

func (g *generator) statement(depth int) string {
	if depth <= 0 || g.IntN(5) == 0 {
		return g.fill(g.pick("%c", "%c", "%c", "%c", "%c >%f", "%c >>%f", "%c <%f", "%c 2>%f", ">%f %c", "%c &>%f", "%c >|%f", "%c <>%f", "%c >&%f", "%c 3>%f",
			"cd d", "cd l", "cd none", "cd -", "cd", "cd l/..", "cd -P l/..", "cd d >none/x", "pushd d", "popd", "command cd d", "env cd d", "builtin cd l",
			"v=a", "v='a b'", "v='*'", "v=", "v+=b", "export v=b", "v=b %c", "unset v", "readonly v", "local v=l", "declare v=d", "read v <<<r", "printf -v v b",
			"p=no2", "arr=(a 'b c')", "arr+=(d)", "set -- a 'b c'", "shift", "set -e", "set +e", "exit", "break", "continue", "return", ": ${v:=q}",
			"env v=e %c", "timeout 9 %c", "nice -n 1 %c", "nohup %c", "command %c", "exec %c", "env -C d %c", "time %c",
			"echo a b | xargs %c", "echo a b | xargs -n1 %c", "echo a b | xargs -I@ yes1 x@", "find d -type f | xargs yes2", `find . -name a -exec yes1 {} \;`,
			"find d -type f -exec no1 {} +", `find d -name e -prune -o -name a -execdir yes2 {} \;`, "ln -s d/e m; %c >m/x", "mkdir -p k", "cp -r d k", "mv l k", "%c >k/a",
		), depth)
	}
	if g.IntN(12) == 0 {
		g.functions++
		name := fmt.Sprint("f", g.functions)
		return g.fill("{ "+name+"() { %s; %s; }; %s; "+name+" %w; }", depth)
	}
	return g.fill(g.pick("%s; %s", "%s; %s", "%s; %s; %s", "%s\n%s", "%s && %s", "%s || %s", "%s && %s || %s", "{ %s; } | { %s; }", "( %s )", "{ %s; } >%f", "{ ! { %s; }; }",
		"if %s; then %s; fi", "if %s; then %s; else %s; fi", "if no1; then %s; elif %s; then %s; fi", "for v in a b; do %s; %s; done", "for v in d/*; do %s; done",
		"for ((n=0; n<1; n++)); do %s; n=1; done", "until no1; do %c; cd d; break; done", "case %w in a) %s;; *) %s;; esac", "case x in x) %s;& y) %s;; esac",
		"{ { %s; } & wait; }", "eval %q", "bash -c %q", "bash -c %q n %w %w", "sh -c %q", "v=c bash -ec %q", "echo %q | bash", "{ trap %q EXIT; }",
		"{ yes1 <<E\n$( %s) \\$x\nE\n}", "{ yes1 <<'E'\n$(no1)\nE\n}", "yes1 <<<%w", "{ cat <( %s) >/dev/null; }", "{ [[ -n %w ]] && %s; }", "{ %s # note \\\n%s; }",
		"find d -type f | while read -r v; do %s; done", "v=$( %s)",
	), depth)
}

// standIn logs its name, its arguments and the file on its input.
const standIn = `#!%s
from=
for f in "$HOME"/a "$HOME"/b "$HOME"/d/a "$HOME"/d/e/a; do [[ /dev/stdin -ef $f ]] && from=$f; done
line=$from$'\1'${0##*/}
for a; do line+=$'\1'${a//$'\n'/$'\3'}; done
printf '%%s\2' "$line" >>"$LOG"
[[ ${0##*/} = yes* ]]
`

// TestAgainstBash runs generated scripts in bash, and checks that each program
// that ran, with its arguments, and each file that was redirected was predicted.
func TestAgainstBash(t *testing.T) {
	bash := testkit.Need(t, "bash")
	top, err := filepath.EvalSymlinks(t.TempDir())
	check(t, err)
	bin := filepath.Join(top, "bin")
	check(t, os.Mkdir(bin, 0o755))
	for _, name := range strings.Fields("bash sh env timeout nice nohup xargs find cat ln mkdir cp mv dirname basename") {
		check(t, os.Symlink(testkit.Need(t, name), filepath.Join(bin, name)))
	}
	for _, name := range []string{"yes1", "yes2", "no1", "no2"} {
		check(t, os.WriteFile(filepath.Join(bin, name), fmt.Appendf(nil, standIn, bash), 0o755))
	}
	compared, runs, writes := 0, 0, 0
	for i := range *scripts {
		g := generator{Rand: rand.New(rand.NewPCG(*seed, uint64(i)))}
		src := "p=yes1 v=a; " + g.statement(2) + "\n" + g.statement(1)
		// Each script has its own folder and log, since a process may outlive it.
		scratch := filepath.Join(top, strconv.Itoa(i))
		home, log := filepath.Join(scratch, "up", "home"), scratch+".log"
		check(t, os.WriteFile(log, nil, 0o644))
		check(t, os.MkdirAll(filepath.Join(home, "d", "e"), 0o755))
		check(t, os.Symlink("d/e", filepath.Join(home, "l")))
		for _, name := range []string{"a", "b", "d/a", "d/e/a"} {
			check(t, os.WriteFile(filepath.Join(home, name), []byte("old"), 0o644))
		}
		effects := Script(src, &Env{Dir: home, Root: home, Home: home, Path: bin})
		if slices.ContainsFunc(effects, func(e Effect) bool { _, ok := e.(Unknown); return ok }) {
			continue
		}
		p := predict(effects)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		cmd := exec.CommandContext(ctx, bash, "--norc", "-c", src)
		cmd.Dir, cmd.Env, cmd.WaitDelay = home, []string{"PATH=" + bin, "HOME=" + home, "PWD=" + home, "LOG=" + log}, 5*time.Second
		_, _ = cmd.CombinedOutput() // many of the scripts fail, by design
		cancel()
		compared++

		logged, err := os.ReadFile(log)
		check(t, err)
		for record := range strings.SplitSeq(string(logged), "\x02") {
			if words := strings.Split(strings.ReplaceAll(record, "\x03", "\n"), "\x01"); len(words) > 1 {
				if runs++; !p.ran(words[1], words[2:]) {
					t.Errorf("script %d ran %q:\n%s\npredicted: %+v", i, words[1:], src, p.runs)
				}
				if words[0] != "" && !p.touches(checker.Read, words[0]) {
					t.Errorf("script %d read %s:\n%s\npredicted: %s", i, words[0], src, render(effects))
				}
			}
		}
		check(t, filepath.WalkDir(scratch, func(name string, d fs.DirEntry, err error) error {
			if err != nil || !d.Type().IsRegular() {
				return err
			}
			if text, err := os.ReadFile(name); err != nil || string(text) == "old" {
				return err
			}
			if writes++; !p.touches(checker.Write, name) {
				t.Errorf("script %d wrote %s:\n%s\npredicted: %s", i, name, src, render(effects))
			}
			return nil
		}))
	}
	t.Logf("%d of %d scripts had nothing unknown; they made %d runs and wrote %d files", compared, *scripts, runs, writes)
	if compared < *scripts*2/3 || runs < compared || writes < compared/4 {
		t.Error("too little was compared for the test to mean much")
	}
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type prediction struct {
	runs  []Run
	files []File
}

// predict resolves the paths before the script runs, as an enforcer would.
func predict(effects []Effect) (p prediction) {
	for _, e := range effects {
		switch e := e.(type) {
		case Run:
			p.runs = append(p.runs, e)
		case Copy:
			p.files = append(p.files, File{Access: checker.Read, Path: e.From, Walk: e.Walk})
		case File:
			p.files = append(p.files, e)
		}
	}
	for i, f := range p.files {
		p.files[i].Path.Text = resolveExisting(f.Path.Text)
	}
	return p
}

// resolveExisting resolves as much of a path as exists.
func resolveExisting(p string) string {
	if resolved, err := filepath.EvalSymlinks(p); err == nil || p == "" {
		return resolved
	}
	i := strings.LastIndexByte(p, '/')
	return filepath.Join(resolveExisting(p[:i]), p[i+1:])
}

func (p prediction) ran(name string, args []string) bool {
	return slices.ContainsFunc(p.runs, func(r Run) bool {
		known := r.Command.Args
		return r.Open || (r.ID == name && !r.Free &&
			(slices.Equal(known, args) || (r.Command.MoreArgs && len(args) >= len(known) && slices.Equal(known, args[:len(known)]))))
	})
}

func (p prediction) touches(access checker.Access, name string) bool {
	return slices.ContainsFunc(p.files, func(f File) bool {
		return f.Access == access && (f.Path.Open || f.Path.Text == name || (f.Walk != nil && strings.HasPrefix(name, f.Path.Text+"/")))
	})
}
