// Package shell says what a command line may do, without running it.
//
// Call [Script] for a bash script or [Argv] for a program and its arguments.
// Both over-approximate: whatever the text can do is either among the effects
// or covered by one that is open or [Unknown].
package shell

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"

	"github.com/umwelt-policy/umwelt/internal/shell/gitrepo"
)

// Past any of these limits, the rest of a command is unknown.
const (
	maxScript  = 1 << 20 // bytes in a script, and in one expanded word
	maxNesting = 200     // statements, substitutions and wrappers within each other
	maxSteps   = 100_000 // commands and words looked at, with loops unrolled
	maxWords   = 20_000  // words from one brace expansion, glob or find
	maxEntries = 200_000 // folder entries looked at
	maxText    = 1 << 26 // bytes of all expanded words together
)

// Env is the situation in which a command starts.
type Env struct {
	// Dir is the working folder, Root the world's root and Home the user's
	// home. All are absolute, and Root has no link in it; an empty one is unknown.
	Dir, Root, Home string
	// Path is the value of PATH, and Temp the folder for temporary files.
	Path, Temp string
	// BSD says that the system's own programs are those of macOS or a BSD, not GNU's.
	BSD bool
	// Usage returns the lines with which the world describes a program. It may be nil.
	Usage func(program string) []string
	// Flags are the flags that the policy tests, so that an abbreviation of
	// one is noticed.
	Flags []string
	// Hidden is set for a command that runs in the sandbox. It says whether a
	// file is missing there, so that no glob or find meets it.
	Hidden func(path string) bool
	// Starting says that only the first program is wanted, because each that it
	// starts will be judged in its turn.
	Starting bool
}

// Script returns the effects of a bash script, in the order of its text.
func Script(src string, env *Env) []Effect {
	return newAnalyser(env).all(src)
}

// Argv returns the effects of starting a program with no shell in between.
func Argv(argv []string, env *Env) []Effect {
	a := newAnalyser(env)
	if len(argv) == 0 {
		a.unknown("the command is empty")
	}
	a.program(a.start(), literals(argv), stream{})
	return a.finish()
}

// analyser follows a script as a shell would, on all the paths that it can take.
type analyser struct {
	env     *Env
	effects []Effect
	emitted map[emission]bool
	specs   map[string]*description
	// watched remembers which variables are among those that steer.
	watched map[string]bool
	disk    disk
	frame   frame
	repos   gitState

	// onlyTested holds the inherited variables that are only tested for being set. They
	// are printed all the same if traced is set, as by `set -x`.
	onlyTested []string
	traced     bool
	// assigned holds the names that the command sets somewhere.
	assigned map[string]bool
	// named counts the calls of mktemp, and temporaries holds the folders that they have made.
	named       int
	temporaries []string

	// site is the command being looked at. The same effect counts once for each.
	site                    *syntax.Stmt
	depth, steps, textBytes int

	// deferred holds what is looked at once the end of the script is known.
	deferred []func()
	called   map[*syntax.Stmt]bool
	traps    []*trap

	// Together, these mean that a file opened for reading may be reopened for
	// writing through /dev/fd.
	oddDescriptor, reopened bool
}

func newAnalyser(env *Env) *analyser {
	return &analyser{
		env:      env,
		emitted:  map[emission]bool{},
		watched:  map[string]bool{},
		specs:    map[string]*description{},
		called:   map[*syntax.Stmt]bool{},
		disk:     disk{root: filepath.ToSlash(env.Root), missing: env.Hidden},
		repos:    gitState{asker: gitrepo.Asker{Path: env.Path, Home: env.Home, Root: env.Root}},
		assigned: map[string]bool{},
	}
}

func (a *analyser) start() *state {
	st := &state{args: []word{anyWords(ambient)}, vars: map[string]variable{}}
	if a.env.Home != "" {
		st.vars["HOME"] = variable{value: literal(filepath.ToSlash(a.env.Home)), exported: true}
	}
	// The sandbox has a folder of its own for temporary files.
	if a.env.Temp != "" && a.env.Hidden == nil {
		st.vars["TMPDIR"] = variable{value: literal(filepath.ToSlash(a.env.Temp)), exported: true}
	}
	return st.in(filepath.ToSlash(a.env.Dir))
}

func (a *analyser) all(src string) []Effect {
	a.script(a.start(), literal(src), stream{})
	return a.finish()
}

func (a *analyser) finish() []Effect {
	for len(a.deferred) > 0 && a.step() {
		next := a.deferred[0]
		a.deferred, a.frame = a.deferred[1:], frame{}
		next()
	}
	if a.traced {
		for _, name := range a.onlyTested {
			a.useVariable(name)
		}
	}
	if a.oddDescriptor && a.reopened {
		a.unknown("it writes through /dev to a descriptor that may be any open file")
	}
	if a.disk.entries > maxEntries {
		a.unknown("it searches more than %d files", maxEntries)
	}
	return a.effects
}

// An emission is an effect at a site. A Run holds lists, so its text stands for it.
type emission struct {
	site   *syntax.Stmt
	effect Effect
	run    string
}

func (a *analyser) emit(e Effect) {
	key := emission{site: a.site, effect: e}
	switch e := e.(type) {
	case Unknown:
		key.site = nil
	case Run:
		key.effect, key.run = nil, e.key()
	}
	if !a.emitted[key] {
		a.emitted[key] = true
		a.effects = append(a.effects, e)
	}
}

func (r Run) key() string {
	c := &r.Command
	key := make([]byte, 0, 256)
	for _, set := range []bool{r.Open, r.Free, r.Respelt, c.MoreOperands, c.MoreFlags, c.MoreArgs} {
		key = strconv.AppendBool(key, set)
	}
	for _, list := range [][]string{{r.Name, r.ID, r.Alias}, c.Operands, c.Flags, c.AmbiguousFlags, c.Args} {
		for _, text := range list {
			key = append(append(strconv.AppendInt(key, int64(len(text)), 10), ':'), text...)
		}
		key = append(key, ';')
	}
	return string(key)
}

func (a *analyser) unknown(format string, args ...any) {
	a.emit(Unknown{Reason: fmt.Sprintf(format, args...)})
}

// step reports whether there is budget left for one more piece of work.
func (a *analyser) step() bool {
	a.steps++
	if a.steps > maxSteps || a.textBytes > maxText {
		a.unknown("the command is too large to follow; split it up")
		return false
	}
	return true
}

// enter is step for work that nests. If it returns true, call leave.
func (a *analyser) enter() bool {
	if a.depth >= maxNesting {
		a.unknown("the command nests more than %d deep", maxNesting)
		return false
	}
	if !a.step() {
		return false
	}
	a.depth++
	return true
}

func (a *analyser) leave() { a.depth-- }

// parsers holds parsers for reuse, since each has large buffers.
var parsers sync.Pool

// script follows text in the shell whose state is st.
func (a *analyser) script(st *state, text word, in stream) result {
	if !text.known() {
		a.unknown("a shell runs text that is not known until then")
		return either(st.forget())
	}
	src := text.text
	a.textBytes += len(src)
	a.steps += 16 // starting a parser is not cheap
	switch {
	case len(src) > maxScript:
		a.unknown("the script is longer than %d bytes", maxScript)
		return either(st)
	case !a.step():
		return either(st)
	case strings.Contains(src, "\x00"):
		a.unknown("the script holds a NUL byte")
	}
	// The parser takes a carriage return for a space, and bash for a letter.
	if strings.Contains(src, "\r") {
		a.unknown("the script holds a carriage return, which bash reads as part of a word; use plain line ends")
	}
	lang := syntax.LangBash
	if st.posix {
		lang = syntax.LangPOSIX
	}
	// A shell runs the lines that come before a syntax error.
	var stmts []*syntax.Stmt
	parser, _ := parsers.Get().(*syntax.Parser)
	if parser == nil {
		parser = syntax.NewParser(syntax.KeepComments(true))
	}
	syntax.Variant(lang)(parser)
	for s, err := range parser.StmtsSeq(&shallowReader{text: src}) {
		if err != nil {
			a.unknown("the script does not parse (%s)", parseProblem(err))
			break
		}
		stmts = append(stmts, s)
	}
	parsers.Put(parser)
	return a.list(states{st}, slices.Clip(stmts), in)
}
