//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bufio"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/sandbox/stage"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// anyProgram is a name that no rule is about, to learn what holds for all the rest.
const anyProgram = "\x01"

// helperOwners names the programs that a system folder holds the parts of.
func helperOwners(file string) []string {
	switch {
	case strings.Contains(file, "/git-core/"):
		return []string{"git"}
	case strings.Contains(file, "/pkg/tool/"):
		return []string{"go"}
	case strings.Contains(file, "/gcc/"):
		return []string{"gcc", "cc", "g++", "c++", "cpp"}
	case path.Base(file) == "jspawnhelper":
		return []string{"java"}
	}
	return nil
}

// programs decides which programs can start.
type programs struct {
	*box
	// called holds the programs that the admitted call names, with how many
	// times it starts each: those starts have been counted.
	called map[string]int
	// wrappers are those among them that only pass a command on, and need no grant.
	wrappers []string
	// trusted holds the names and paths that the operator chose.
	trusted []string
	// reached holds the files that links in the program folders lead to, with the link's name.
	reached map[string]string
	// namesCount says that a denial can single a program out: not all the rest are denied too.
	namesCount bool
	// open says that a program which the command builds or copies could start.
	open bool
	// denied holds the files of the programs that a rule denies by name, by size.
	denied func() map[int64][]string
}

func newPrograms(b *box) *programs {
	// A script finds its interpreter through env, which only passes a command on.
	p := &programs{box: b, called: map[string]int{}, wrappers: []string{"env"}, reached: map[string]string{}}
	p.namesCount = !b.rules.denies(runRequest(anyProgram))
	_, best := b.rules.bounds(checker.Request{Access: checker.Run, Type: "exec", ID: "/", Open: true})
	_, inTree := b.rules.bounds(checker.Request{Access: checker.Run, Type: "exec", ID: "./", Open: true})
	p.open = max(best, inTree) > checker.Deny
	p.denied = sync.OnceValue(p.findDenied)
	for _, run := range p.runs(b.opts.Argv) {
		if p.called[run.ID]++; run.Free {
			p.wrappers = append(p.wrappers, run.ID)
		}
	}
	return p
}

// runs returns the programs that a command's text shows.
func (p *programs) runs(argv []string) (runs []shell.Run) {
	if len(argv) == 0 {
		return nil
	}
	env := &shell.Env{
		Dir: p.dir, Root: p.areas[0].path, Home: p.home, Path: os.Getenv("PATH"), Flags: p.rules.judge.Table().FlagNames(),
		Usage: func(program string) []string {
			if e, ok := p.rules.judge.Table().Entity("exec", program); ok {
				return e.Usage
			}
			return nil
		},
	}
	for _, effect := range shell.Argv(argv, env) {
		if run, ok := effect.(shell.Run); ok && !run.Open {
			runs = append(runs, run)
		}
	}
	return runs
}

// runRequest is about a program with any arguments.
func runRequest(id string) checker.Request {
	r := checker.Request{Access: checker.Run, Type: "exec", ID: id, Command: &checker.Command{MoreOperands: true, MoreFlags: true, MoreArgs: true}}
	if strings.Contains(id, "/") {
		r.Alias = path.Base(id)
	}
	return r
}

// idOf names a program's file as a command would.
func (p *programs) idOf(file string) string {
	switch root := p.areas[0].path; {
	case slices.Contains(p.layout.programs, path.Dir(file)):
		return path.Base(file)
	case p.reached[file] != "":
		return p.reached[file]
	case within(file, root):
		return "." + file[len(root):]
	}
	return file
}

// granted says that a program exists and is not denied outright.
func (p *programs) granted(id string) bool {
	if _, best := p.rules.bounds(runRequest(id)); best > checker.Deny || slices.Contains(p.trusted, id) {
		return true
	}
	return slices.Contains(p.wrappers, id) && !p.rules.denies(runRequest(id))
}

func (p *programs) deniedByName(name string) bool {
	return p.namesCount && p.rules.denies(runRequest(name))
}

// singledOut says that the world or a rule names a program. That name then
// decides, even if it is the same file as a denied one.
func (p *programs) singledOut(id string) bool {
	_, listed := p.rules.judge.Table().Entity("exec", id)
	source := func(id string) string { return p.rules.decide(runRequest(id), p.rules.check).Source }
	return listed || slices.Contains(p.trusted, id) || source(id) != source(anyProgram)
}

// may says whether a file of the host may start under its path.
func (p *programs) may(file string) bool { return p.allows(file, p.idOf(file), file, p.isPart(file)) }

// allows judges a program by its path inside, its id, and a path from which its bytes can be read.
func (p *programs) allows(file, id, bytes string, part bool) bool {
	if part {
		return slices.ContainsFunc(helperOwners(file), p.granted) && !p.deniedByName(path.Base(file))
	}
	return p.granted(id) && (p.singledOut(id) || p.copyOf(bytes) == "")
}

// isPart says that a file of the host is a part of an installed program, such as Go's compiler.
func (p *programs) isPart(file string) bool {
	id, governed := p.id(file)
	return helperOwners(file) != nil && !within(file, p.areas[0].path) && (!governed || !p.mayWriteIn(path.Dir(id)))
}

// why explains that a program cannot start.
func (p *programs) why(file, id, bytes string) Refusal {
	d := p.rules.decide(runRequest(id), p.rules.check)
	if original := p.copyOf(bytes); d.Verdict > checker.Deny && original != "" {
		return refusal(checker.Run, "exec", id, "it is the same program as "+original+", which is denied")
	} else if owners := helperOwners(file); d.Verdict > checker.Deny && owners != nil {
		return refusal(checker.Run, "exec", id, "it is a part of "+owners[0]+", which cannot start")
	} else if d.Verdict > checker.Deny {
		_, best := p.rules.bounds(runRequest(id))
		d.Verdict, d.Reason, d.Source = best, "no rule grants it", ""
	}
	return Refusal{Access: checker.Run, Decision: d}
}

func (p *programs) findDenied() map[int64][]string {
	files := map[int64][]string{}
	for _, dir := range p.layout.programs {
		for _, name := range stage.Names(dir) {
			if !p.deniedByName(name) {
				continue
			}
			target, _ := filepath.EvalSymlinks(path.Join(dir, name))
			// These are many programs in one file, which goes by the name that it is given.
			multiCall := slices.Contains([]string{"busybox", "toybox", "coreutils", "rustup"}, path.Base(target)) && path.Base(target) != name
			if info, err := os.Stat(target); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !multiCall {
				files[info.Size()] = append(files[info.Size()], path.Join(dir, name))
			}
		}
	}
	return files
}

// copyOf returns the name of the denied program that a file has the bytes of, or "".
func (p *programs) copyOf(file string) string {
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
		for _, denied := range p.denied()[info.Size()] {
			if sameFile(file, denied) {
				return path.Base(denied)
			}
		}
	}
	return ""
}

func sameFile(a, b string) bool {
	x, err := os.Open(a)
	if err != nil {
		return false
	}
	defer x.Close()
	y, err := os.Open(b)
	if err != nil {
		return false
	}
	defer y.Close()
	return stage.SameBytes(x, y)
}

// find returns what stands for a program in a program folder outside the world.
func (p *programs) find(name string) (stage.Item, bool) {
	item, ok := stage.Stat(name)
	if !ok || item.Kind == stage.Folder || !p.may(name) {
		return item, false
	}
	if item.Kind == stage.Link {
		target, err := filepath.EvalSymlinks(name)
		if err != nil {
			return item, false
		}
		_, governed := p.id(target)
		inFolder := slices.Contains(p.layout.programs, path.Dir(target))
		// A program may look for its parts beside its real path, so a link stays
		// one where it can. Otherwise the name gets the program's bytes.
		if governed || p.Mounted(target) || withinAny(target, p.readOnly) || inFolder && path.Dir(target) != path.Dir(name) && p.may(target) {
			if item.Target = target; !inFolder {
				p.reached[target] = path.Base(name)
			}
			return item, true
		}
		item, ok = stage.Stat(target)
	}
	return item, ok && item.Kind == stage.File && item.Perm&0o111 != 0
}

// interpreter returns the words of a script's first line.
func interpreter(script io.Reader) []string {
	line, _ := bufio.NewReader(io.LimitReader(script, 256)).ReadString('\n')
	if rest, ok := strings.CutPrefix(line, "#!"); ok {
		return strings.Fields(rest)
	}
	return nil
}

// isLoader says whether a program is the dynamic loader, which runs any file that it is given.
func isLoader(file, bytes string) bool {
	if base := path.Base(file); strings.HasPrefix(base, "ld-") && strings.Contains(base, ".so") {
		return true
	}
	info, err := os.Stat(bytes)
	return slices.ContainsFunc([]string{"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-x86_64.so.1", "/lib/ld-musl-aarch64.so.1"},
		func(loader string) bool {
			other, missing := os.Stat(loader)
			return err == nil && missing == nil && other.Size() == info.Size() && sameFile(bytes, loader)
		})
}
