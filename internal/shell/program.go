package shell

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// description is what is known of one program.
type description struct {
	// main decides how its words are read. If the program is built in, main holds
	// only the options of the world's lines, and extra is a second description
	// with the world's lines first, so that they add effects and remove none.
	main, extra usage.Spec
	builtin     bool
}

func (a *analyser) describe(name string) *description {
	if d, ok := a.specs[name]; ok {
		return d
	}
	load := usage.Builtin
	if a.isBSD(name) {
		load = usage.BSD
	}
	builtin, err := load(name)
	var world usage.Spec
	if err == nil && a.env.Usage != nil {
		world, err = usage.Parse(a.env.Usage(name))
	}
	if err != nil {
		a.unknown("the usage of %s is faulty: %v", name, err)
	}
	d := &description{main: world}
	if builtin != nil {
		d.main, d.builtin = builtin.Taught(world), true
		if world != nil {
			d.extra = slices.Concat(world, builtin.Options())
		}
	}
	a.specs[name] = d
	return d
}

// isBSD reports whether a program is the system's own on macOS or a BSD. One that
// is ahead of it on PATH is taken for GNU's.
func (a *analyser) isBSD(name string) bool {
	return a.env.BSD && (a.onPath("/usr/bin/"+name) || a.onPath("/bin/"+name))
}

// call is one reading of a program's words.
type call struct {
	*analyser
	*reading
	st   *state
	name string
	spec usage.Spec
	args []word
	// bound holds the operands of each slot.
	bound [][]word
	// traits holds those of the lines that apply, once they have been asked for.
	traits []usage.Trait
	// unbound holds the operands for which there is no slot.
	unbound []word
	in, out stream
	// passed says that the program runs a command that we follow.
	passed bool
}

// program follows a command that is started with no shell in between.
func (a *analyser) program(st *state, words []word, in stream) result {
	return a.launch(st, words, in, false)
}

// launch is program. If covered is set, the grant of the launcher stands for it.
func (a *analyser) launch(st *state, words []word, in stream, covered bool) result {
	if len(words) == 0 || !a.enter() {
		return either(st)
	}
	defer a.leave()
	first, args := words[0], words[1:]
	// In zsh, =name is the path of that program.
	if !first.known() || strings.HasPrefix(first.text, "=") {
		a.disk.disturbed = true
		a.emit(Run{Name: first.text, Open: true, Command: a.plainCommand([]word{anyWords(wild)})})
		if first.many { // it may be no word at all
			a.launch(st, args, in, true)
		}
		return either(st)
	}
	run, others := a.identify(st, first.text)
	r := a.follow(st, run, args, in, covered)
	if base := path.Base(first.text); len(base) > 4 && strings.EqualFold(path.Ext(base), ".exe") {
		others = append(others, base[:len(base)-4])
	}
	for _, name := range others {
		a.follow(st, Run{Name: first.text, ID: name, Alias: name}, args, in, true)
	}
	return r
}

// identify names a program. It also returns the names of what it links to.
func (a *analyser) identify(st *state, name string) (run Run, others []string) {
	run = Run{Name: name, ID: name}
	if !strings.Contains(name, "/") {
		return run, nil
	}
	base, p := path.Base(name), pathIn(st.dir, literal(name))
	run.Alias = base
	if p.Open {
		a.unknown("a program is named by its path from a folder that is not known")
		return run, nil
	}
	if a.disk.written(p.Text) {
		a.unknown("it runs a program that it has just written")
	} else if a.onPath(p.Text) {
		return Run{Name: name, ID: base}, nil
	}
	run.ID = a.disk.resolve(p.Text, false)[0]
	if a.env.Root != "" {
		root := a.disk.resolve(filepath.ToSlash(a.env.Root), true)[0]
		if rel, ok := strings.CutPrefix(run.ID, strings.TrimSuffix(root, "/")+"/"); ok {
			run.ID = "./" + rel
		}
	}
	for _, resolved := range a.disk.resolve(p.Text, true) {
		if path.Base(resolved) != base {
			others = append(others, path.Base(resolved))
		}
	}
	return run, others
}

// onPath reports whether a path is where PATH finds the program of that name.
func (a *analyser) onPath(p string) bool {
	for _, dir := range filepath.SplitList(a.env.Path) {
		if !filepath.IsAbs(dir) {
			return false
		}
		found := joinPath(filepath.ToSlash(dir), path.Base(p))
		if info, err := os.Stat(a.disk.base + found); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
			return a.disk.resolve(found, false)[0] == a.disk.resolve(p, false)[0]
		}
	}
	return false
}

func (a *analyser) follow(st *state, run Run, args []word, in stream, covered bool) result {
	name, bare := path.Base(run.ID), run.Alias == ""
	d := a.describe(name)
	if d.main == nil && name != strings.ToLower(name) { // a disk may ignore case
		name = strings.ToLower(name)
		d = a.describe(name)
	}
	readings := a.readings(d.main, a.optionWords(name, d.main, args))
	run.Command = readings[0].command
	run.Command.Args, run.Command.MoreArgs = knownStart(args)
	run.Command.AmbiguousFlags = append(run.Command.AmbiguousFlags, impliedFlags(name, readings[0], st)...)
	if oneOf(name, "make", "gmake") {
		run.Command.Operands = goals(run.Command.Operands, readings[0].has("-j"))
	}

	// Whether the run needs a grant is known last, but it is listed first.
	at := len(a.effects)
	calls := make([]*call, len(readings))
	switched := a.repos.switched
	for i, r := range readings {
		calls[i] = &call{analyser: a, reading: r, st: st, name: name, spec: d.main, args: args, in: in}
		calls[i].interpret(d.builtin)
	}
	if d.extra != nil {
		for _, r := range a.readings(d.extra, args) {
			(&call{analyser: a, reading: r, st: st, name: name, spec: d.extra, args: args}).applyRoles()
		}
	}
	if bare && oneOf(name, "sudo", "doas") {
		markStartedBy(run.ID, a.effects[at:])
	}
	c := calls[0]
	run.Command.Flags = append(slices.Clip(run.Command.Flags), c.signingFlags()...)
	passes := c.passed && c.trait(usage.Wrapper)
	run.Reach = c.reach(d.builtin && bare, len(a.effects) > at)
	if run.Reach == Unseen || c.trait(usage.Opaque) {
		c.usesFolder()
	}
	run.Free = covered || (bare && passes && name == run.ID)
	end := len(a.effects)
	a.emit(run)
	for _, other := range append(respellings(name, d.main, run), c.pushSpellings(run, switched)...) {
		a.emit(other)
	}
	runs := slices.Clone(a.effects[end:])
	a.effects = slices.Insert(a.effects[:end], at, runs...)

	if !passes && (!d.builtin || !bare || c.trait(usage.Opaque)) {
		a.disk.disturbed = true
	}
	if !bare || len(calls) > 1 {
		return either(st)
	}
	if name == "mkdir" && d.builtin {
		st = c.withFolders()
	}
	return result{ok: states{st}, fail: states{st}, out: c.out}
}

// markStartedBy sets [Run.Through] on the runs among a program's effects.
func markStartedBy(id string, effects []Effect) {
	for i, e := range effects {
		if run, isRun := e.(Run); isRun {
			run.Through = id
			effects[i] = run
		}
	}
}

// reach says how much of the program's work has been told. acts says that it had effects.
func (c *call) reach(described, acts bool) Reach {
	runsCode := c.trait(usage.Opaque) && !c.trait(usage.Closed)
	// A shell that passes no text on runs a file.
	runsFile := isShell(c.name) && !c.passed
	switch {
	case !described, runsCode, runsFile, c.trait(usage.Unknowable):
		return Unseen
	case c.passed && c.trait(usage.Wrapper):
		return Inert // what it passes on has a reach of its own
	case acts || c.trait(usage.Opaque):
		return Described
	}
	return Inert
}

func isShell(name string) bool {
	return oneOf(name, "sh", "bash", "dash", "zsh", "ksh", "ash", "mksh", "rbash")
}

// interpret emits the effects of one reading.
func (c *call) interpret(builtin bool) {
	var special func(*call)
	// Following find would search the disk for the words of programs that are judged anyway.
	if builtin && (c.name != "find" || !c.env.Starting) {
		special = specialFor(c.name)
	}
	if c.name != "find" { // its words are an expression, not options
		c.checkOptions(special != nil)
		c.applyRoles()
	}
	if special != nil {
		special(c)
	}
	c.mentionRest()
	if builtin && !c.passed && !c.strange && !c.wild {
		c.predictOutput()
	}
}

// specialFor returns the code for a program whose lines cannot say it all.
func specialFor(name string) func(*call) {
	if isShell(name) {
		return (*call).shell
	}
	switch name {
	case "env", "cross-env", "sudo", "doas":
		return (*call).environment
	case "xargs":
		return (*call).xargs
	case "flock":
		return (*call).flock
	case "watch":
		return (*call).watch
	case "find":
		return (*call).find
	case "cp", "mv", "ln", "install", "link":
		return (*call).transfer
	case "chmod", "chown", "chgrp":
		return (*call).changeMode
	case "rename":
		return (*call).rename
	case "dd":
		return (*call).dd
	case "rmdir":
		return (*call).removeParents
	case "grep", "egrep", "fgrep", "rgrep":
		return (*call).grep
	case "rg":
		return (*call).ripgrep
	case "sed", "gsed":
		return (*call).sed
	case "awk", "gawk", "mawk", "nawk":
		return (*call).awk
	case "tar":
		return (*call).tar
	case "gzip", "gunzip", "zcat", "bzip2", "bunzip2", "bzcat", "xz", "unxz", "xzcat":
		return (*call).compress
	case "curl":
		return (*call).curl
	case "wget":
		return (*call).wget
	case "ssh", "scp", "sftp", "rsync":
		return (*call).remote
	case "mise", "aws-vault", "op", "doppler", "infisical":
		return (*call).afterDashes
	case "dig":
		return (*call).dig
	case "git":
		return (*call).git
	case "go":
		return (*call).golang
	case "gofmt", "goimports", "gofumpt":
		return (*call).formatGo
	case "make", "gmake":
		return (*call).make
	case "docker", "podman":
		return (*call).docker
	case "kubectl":
		return (*call).kubectl
	case "gh":
		return (*call).github
	case "npm", "pnpm", "yarn", "bun", "pip", "pip3", "uv", "uvx", "poetry", "cargo", "bundle", "composer":
		return (*call).packages
	case "prettier", "eslint", "ruff", "black", "isort":
		return (*call).formatter
	case "mktemp":
		return (*call).mktemp
	case "sqlite3":
		return (*call).sqlite
	case "printenv", "envsubst", "ps":
		return (*call).printsEnvironment
	case "umwelt":
		return (*call).umwelt
	case "yq":
		return (*call).yq
	case "apply_patch", "applypatch":
		return (*call).patch
	}
	return nil
}
