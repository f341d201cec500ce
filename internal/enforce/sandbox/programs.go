//go:build linux && (amd64 || arm64)

package sandbox

import (
	"bytes"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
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

// starts is what a run knows of its programs, whatever the table says.
type starts struct {
	// called holds the programs that the admitted call names, with how many
	// times it starts each: those starts have been counted.
	called map[string]int
	// wrappers are those among them that only pass a command on, and need no grant.
	wrappers []string
	// trusted holds the names and paths that the operator chose.
	trusted []string
	// reached holds the files that links in the program folders have led to, with the link's name.
	reached map[string]string
}

// A namedFile is a program that a rule objects to: always if it is denied, and else with some arguments, or by asking.
type namedFile struct {
	path     string
	isDenied bool
}

// programs decides which programs can start, under one view. The box's programsMu is held.
type programs struct {
	*box
	view  *gate.View
	table *checker.Table
	// namesCount says that a denial can single a program out: not all the rest are denied too.
	namesCount bool
	// named holds the files of the programs that a rule names and may object to, by size.
	named func() map[int64][]namedFile
	// grants remembers the answers of granted.
	grants map[string]bool
}

// withPrograms calls ask with the rules on programs as they now stand.
func withPrograms[T any](b *box, ask func(*programs) T) T {
	view := b.view()
	b.programsMu.Lock()
	defer b.programsMu.Unlock()
	if p := b.programs; p == nil || p.view != view || p.table != view.Table() {
		p = &programs{box: b, view: view, table: view.Table(), grants: map[string]bool{}}
		p.namesCount = !denies(view, runRequest(anyProgram))
		p.named = sync.OnceValue(p.findNamed)
		b.programs = p
	}
	return ask(b.programs)
}

// readyPrograms notes what the command itself is to start.
func (b *box) readyPrograms() {
	// A script finds its interpreter through env, which only passes a command on.
	b.starts = &starts{called: map[string]int{}, wrappers: []string{"env"}, reached: map[string]string{}}
	named := withPrograms(b, func(p *programs) func() map[int64][]namedFile {
		for _, run := range p.runs(b.opts.Argv, false) {
			b.starts.called[run.ID]++
			if run.Free {
				b.starts.wrappers = append(b.starts.wrappers, run.ID)
			}
		}
		if b.opts.Trusted && len(b.opts.Argv) > 0 {
			p.trust(b.opts.Argv[0], maxInterpreters)
		}
		return p.named
	})
	go named() // it reads the program folders, which can be done while the sandbox starts
}

// mayStart says whether a file of the host may start under its path.
func (b *box) mayStart(file string) bool {
	return withPrograms(b, func(p *programs) bool { return p.may(file) })
}

// runs returns the programs that a command's text shows.
func (p *programs) runs(argv []string, onlyFirst bool) (runs []shell.Run) {
	if len(argv) == 0 {
		return nil
	}
	env := &shell.Env{
		Dir: p.dir, Root: p.root, Home: p.home, Path: os.Getenv("PATH"), Flags: p.table.FlagNames(), Starting: onlyFirst,
		Usage: func(program string) []string {
			if e, ok := p.table.Entity("exec", program); ok {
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

// objection returns the strictest rule that names an entity, and denies it or asks.
func objection(view *gate.View, request checker.Request) (checker.Decision, bool) {
	request.Context = view.Context
	return view.Table().Denial(&request)
}

// denies says that a rule names an entity and certainly denies it.
func denies(view *gate.View, request checker.Request) bool {
	d, named := objection(view, request)
	return named && d.Verdict == checker.Deny
}

// programID names a program's file as a command would.
func (p *programs) programID(file string) string {
	switch {
	case p.isInstalled(file):
		return path.Base(file)
	case p.starts.reached[file] != "":
		return p.starts.reached[file]
	case worldpath.Within(file, p.root):
		return "." + file[len(p.root):]
	}
	return file
}

// granted says that a program exists and is not denied outright.
func (p *programs) granted(id string) bool {
	is, known := p.grants[id]
	if !known {
		_, best := p.view.Bounds(runRequest(id))
		isWrapper := slices.Contains(p.starts.wrappers, id) && !denies(p.view, runRequest(id))
		is = best > checker.Deny || isWrapper
		p.grants[id] = is
	}
	return is || slices.Contains(p.starts.trusted, id)
}

func (p *programs) deniedByName(name string) bool {
	return p.namesCount && denies(p.view, runRequest(name))
}

func (p *programs) decide(id string) checker.Decision {
	return p.view.Check(runRequest(id), gate.Regular)
}

// singledOut says that the world or a rule names a program. That name then
// decides, even if it is the same file as a denied one.
func (p *programs) singledOut(id string) bool {
	_, listed := p.table.Entity("exec", id)
	return listed || slices.Contains(p.starts.trusted, id) || p.decide(id).Source != p.decide(anyProgram).Source
}

func (p *programs) may(file string) bool { return p.allows(file, p.programID(file), file) }

// allows judges a program by its path inside, its id, and a path from which its bytes can be read.
func (p *programs) allows(file, id, contents string) bool {
	if p.needsNoGrant(file) {
		return true
	}
	if p.isPart(file) {
		return slices.ContainsFunc(helperOwners(file), p.granted) && !p.deniedByName(path.Base(file))
	}
	return p.granted(id) && (p.copyOf(contents) == "" || p.singledOut(id))
}

// isPart says that a file is a part of an installed program, such as Go's compiler.
// Where the command can write, a path says nothing.
func (p *programs) isPart(file string) bool {
	if helperOwners(file) == nil || worldpath.Within(file, p.root) {
		return false
	}
	z := p.zoneOf(file)
	return z == system || z == lent || (z == governed && !p.mayWriteIn(path.Dir(p.idOf(file))))
}

// why explains that a program cannot start.
func (p *programs) why(file, id, contents string) gate.Refused {
	d := p.decide(id)
	switch original := p.copyOf(contents); {
	case d.Verdict == checker.Deny:
	case original != "":
		return refusal(checker.Run, "exec", id, "it is the same program as "+original+", which is denied")
	case p.isPart(file):
		return refusal(checker.Run, "exec", id, "it is a part of "+helperOwners(file)[0]+", which cannot start")
	default:
		d.Verdict, d.Reason, d.Source = checker.Deny, "no rule grants it", ""
	}
	return gate.Refused{Access: checker.Run, Decision: d}
}

// findNamed needs no lock.
func (p *programs) findNamed() map[int64][]namedFile {
	files := map[int64][]namedFile{}
	if !p.namesCount {
		return files
	}
	for _, dir := range p.layout.programs {
		for _, name := range namesIn(dir) {
			d, isNamed := objection(p.view, runRequest(name))
			if !isNamed {
				continue
			}
			target, _ := filepath.EvalSymlinks(path.Join(dir, name))
			// These are many programs in one file, which goes by the name that it is given.
			multiCall := slices.Contains([]string{"busybox", "toybox", "coreutils", "rustup", "mise", "volta-shim", "snap"}, path.Base(target)) && path.Base(target) != name
			if info, err := os.Stat(target); err == nil && info.Mode().IsRegular() && info.Size() > 0 && !multiCall {
				files[info.Size()] = append(files[info.Size()], namedFile{path.Join(dir, name), d.Verdict == checker.Deny})
			}
		}
	}
	return files
}

// copyOf returns the name of the denied program that a file has the bytes of, or "".
func (p *programs) copyOf(file string) string {
	return p.sameAs(file, func(f namedFile) bool { return f.isDenied })
}

// originalOf returns the name of another program, which a rule names, that a file has the bytes of, or "".
func (p *programs) originalOf(file, id string) string {
	// The project's own stubs may be all alike, and go by the name that they are given.
	return p.sameAs(file, func(f namedFile) bool { return path.Base(f.path) != id && !worldpath.Within(f.path, p.root) })
}

func (p *programs) sameAs(file string, counts func(namedFile) bool) string {
	if len(p.named()) == 0 {
		return ""
	}
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() {
		for _, named := range p.named()[info.Size()] {
			if counts(named) && sameBytes(file, named.path) {
				return path.Base(named.path)
			}
		}
	}
	return ""
}

func sameBytes(a, b string) bool {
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
	for left, right := make([]byte, 32<<10), make([]byte, 32<<10); ; {
		n, ended := io.ReadFull(x, left)
		m, _ := io.ReadFull(y, right)
		if same := bytes.Equal(left[:n], right[:m]); !same || ended != nil {
			return same
		}
	}
}

// loaders are the usual paths of the dynamic loader.
var loaders = []string{"/lib64/ld-linux-x86-64.so.2", "/lib/ld-linux-aarch64.so.1", "/lib/ld-musl-x86_64.so.1", "/lib/ld-musl-aarch64.so.1"}

// loaderSizes has the paths of those that the host has, by size.
var loaderSizes = sync.OnceValue(func() map[int64]string {
	sizes := map[int64]string{}
	for _, loader := range loaders {
		if info, err := os.Stat(loader); err == nil {
			sizes[info.Size()] = loader
		}
	}
	return sizes
})

// isLoader says whether a program is the dynamic loader, which runs any file that it is given.
func isLoader(n *node) bool {
	if base := path.Base(n.path); strings.HasPrefix(base, "ld-") && strings.Contains(base, ".so") {
		return true
	}
	loader, sameSize := loaderSizes()[n.info.Size]
	return sameSize && sameBytes(selfLink(n.fd), loader)
}
