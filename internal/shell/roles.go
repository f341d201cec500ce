package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// title names the program and its subcommand in a message.
func (c *call) title() string { return strings.Join(append([]string{c.name}, c.path...), " ") }

func (c *call) applies(l *usage.Line) bool {
	return l.Covers(c.path) && (l.If == nil || c.has(l.If...))
}

func (c *call) trait(t usage.Trait) bool {
	if c.traits == nil {
		c.traits = make([]usage.Trait, 0, 4)
		for i := range c.spec {
			if l := &c.spec[i]; len(l.Traits) > 0 && c.applies(l) {
				c.traits = append(c.traits, l.Traits...)
			}
		}
	}
	return slices.Contains(c.traits, t)
}

// slots returns the first form of the operands that applies.
func (c *call) slots() []usage.Slot {
	for i := range c.spec {
		if l := &c.spec[i]; len(l.Slots) > 0 && len(l.Path) == len(c.path) && c.applies(l) {
			return l.Slots
		}
	}
	return nil
}

// checkOptions reports options and subcommands whose effects cannot be told.
func (c *call) checkOptions(special bool) {
	// A wrong guess at an option would take its value for the command.
	strict := c.trait(usage.Strict) || slices.ContainsFunc(c.slots(), func(s usage.Slot) bool { return s.Role == usage.Run })
	partial := c.spec == nil || c.trait(usage.Partial)
	// That a subcommand is described in part says nothing of the program's own options.
	if c.early && c.spec != nil && !c.spec.Has(nil, usage.Partial) && !c.spec.Has(nil, usage.Plain) {
		strict = true
	}
	acts := func() bool {
		return slices.ContainsFunc(c.spec.OptionsAt(c.path), (*usage.Option).Acts) ||
			slices.ContainsFunc(c.spec, func(l usage.Line) bool { return l.If != nil && l.Covers(c.path) })
	}
	switch {
	case c.strange && (strict || (!partial && !c.trait(usage.Plain))):
		c.unknown("%s has the option %.40s, which is not described and may touch files or run commands", c.title(), c.strays[0].text)
	case c.vague:
		c.unknown("a subcommand or option of %s is not certain; spell it out", c.name)
	case c.wild && (strict || special || (!partial && acts())):
		c.unknown("a word given to %s is not known until it runs, and may be any option", c.title())
	case !partial && c.lacksSubcommand():
		c.unknown("%s has the subcommand %.40q, which is not described", c.title(), c.operands[0].text)
	}
}

// lacksSubcommand reports whether the first operand stands where only a subcommand can.
func (c *call) lacksSubcommand() bool {
	if len(c.operands) == 0 || c.slots() != nil || c.trait(usage.Unknowable) {
		return false
	}
	// The world may describe what the built-in lines do not.
	for names := range c.describe(c.name).extra.Subcommands(c.path) {
		if slices.Contains(names, c.operands[0].text) {
			return false
		}
	}
	for range c.spec.Subcommands(c.path) {
		return true
	}
	return false
}

func (c *call) applyRoles() {
	if c.trait(usage.Unknowable) {
		c.unknown("what %s touches cannot be told from these words", c.title())
	}
	for _, moving := range []bool{true, false} {
		for _, g := range c.given {
			for i, w := range g.values {
				for _, o := range g.options {
					if i < len(o.Values) && (o.Values[i] == usage.Chdir) == moving && len(o.Values) == len(g.options[0].Values) {
						c.apply(o.Values[i], w)
						break
					}
				}
			}
		}
	}
	slots := c.slots()
	c.unbound = c.bind(slots)
	for i, s := range slots {
		if s.Role.Command() {
			c.run(c.bound[i], s.Role == usage.Launch)
			continue
		}
		for _, w := range c.bound[i] {
			c.apply(s.Role, w)
		}
	}
}

// bind shares the operands out among the slots. If a word that may be missing
// or several stands in a slot for one, any slot may get anything.
// It returns the operands that are left over.
func (c *call) bind(slots []usage.Slot) []word {
	c.bound = make([][]word, len(slots))
	rest, shifted := c.operands, false
	for i, s := range slots {
		n := min(1, len(rest))
		if s.Repeats {
			n = max(n, len(rest)-(len(slots)-1-i))
		}
		c.bound[i], rest = slices.Clone(rest[:n]), rest[n:]
		if s.Default != "" && !slices.ContainsFunc(c.bound[i], func(w word) bool { return !w.shifts() }) &&
			(n == 0 || !c.bound[i][0].loose) {
			c.bound[i] = append(c.bound[i], literal(s.Default))
		}
		if !s.Repeats && n == 1 && c.bound[i][0].shifts() {
			c.bound[i][0], shifted = anyWord(wild), true
		}
	}
	for i, s := range slots {
		switch {
		case !shifted:
		case s.Role.Command():
			c.bound[i] = append([]word{anyWords(wild)}, c.bound[i]...)
		case s.Repeats || len(c.bound[i]) == 0:
			c.bound[i] = append(c.bound[i], anyWord(wild))
		default:
			c.apply(s.Role, anyWord(wild))
		}
	}
	return rest
}

func (c *call) place(w word) Path { return pathIn(c.st.dir, w) }

func (c *call) access(access checker.Access, w word, walk *Walk) {
	if w.is("") || (w.is("-") && access == checker.Read) {
		return
	}
	// A dash is the standard output for many programs, and a file for others.
	dash := w.is("-") && access == checker.Write
	c.file(File{Access: access, Path: c.place(w), Walk: walk, NoFollow: access == checker.Delete, IfExists: dash})
}

func (c *call) apply(role usage.Role, w word) {
	switch role {
	case usage.List:
		if p := c.place(w); !p.Open && c.disk.today(p.Text+"/.") == isFolder {
			c.read(p)
		}
	case usage.Read:
		c.access(checker.Read, w, nil)
	case usage.ReadTree:
		c.access(checker.Read, w, &Walk{Follow: true})
	case usage.Write:
		c.access(checker.Write, w, nil)
	case usage.WriteTree:
		c.access(checker.Write, w, &Walk{})
	case usage.WriteUnder:
		c.writeUnder(c.place(w))
	case usage.Delete:
		c.access(checker.Delete, w, nil)
	case usage.DeleteTree:
		c.access(checker.Delete, w, &Walk{})
	case usage.Mkdir:
		// Making a folder that is there already changes nothing.
		if p := c.place(w); p.Open || c.disk.today(p.Text+"/.") != isFolder || (c.disk.disturbed && c.disk.written(p.Text)) {
			c.file(File{Access: checker.Write, Path: p, Folder: true})
		} else if c.trait(usage.Opaque) {
			c.mention(w, Mention{MayWrite: true, Output: true}) // such a program goes on to fill it
		}
	case usage.Rmdir:
		c.file(File{Access: checker.Delete, Path: c.place(w), Folder: true, NoFollow: true})
	case usage.URL:
		c.fetch(w, "", true)
	case usage.Host:
		c.connect("tcp", w, "")
	case usage.Source:
		if strings.Contains(w.text, "://") {
			c.fetch(w, "GET", false)
		} else {
			c.apply(usage.ReadTree, w)
		}
	case usage.Chdir:
		c.st = c.moved(w)
	case usage.Script:
		c.runScript(c.st.child(), w, "sh")
	case usage.Settings:
		c.apply(usage.Unknown, w)
		c.apply(usage.Read, w)
	case usage.Proxy:
		c.apply(usage.Unknown, w)
		c.apply(usage.Host, w)
	case usage.Any, usage.AnyRead:
		c.mention(w, Mention{MayWrite: role == usage.Any})
	case usage.Code:
		c.code(w)
	case usage.Package:
		c.packageSource(w)
	case usage.Env:
		c.printsVariable(w)
	case usage.Filter:
		c.filter(w)
	case usage.Unknown:
		c.unknown("%s is given a word that changes what it runs or reaches", c.title())
	}
}

// writeUnder emits writes to names that start with a path. Which they are is not
// known, but a folder or a file that the path names is surely written to.
func (c *call) writeUnder(p Path) {
	switch {
	case p.Open:
	case strings.HasSuffix(p.Text, "/") || c.disk.today(p.Text+"/.") == isFolder:
		c.emit(File{Access: checker.Write, Path: p, Folder: true})
	case c.name != "split" && c.disk.today(p.Text) != isAbsent: // split always adds to the name
		c.emit(File{Access: checker.Write, Path: p})
	}
	c.file(File{Access: checker.Write, Path: Path{Text: p.Text, Open: true}, Purpose: !p.Open})
}

// moved returns the state of a program that has changed its folder.
func (c *call) moved(to word) *state {
	if p := c.place(to); !p.Open && !to.loose {
		return c.st.in(p.Text)
	}
	return c.st.in("")
}

func (c *call) run(words []word, covered bool) {
	c.passed = c.passed || len(words) > 0
	if covered && len(words) > 0 && oneOf(c.name, "npx", "bunx", "uvx", "npm", "pnpm", "yarn", "bun", "uv", "pipx") {
		words = append([]word{c.launchedPackage(words[0])}, words[1:]...)
	}
	if len(words) > 0 && !c.env.Starting {
		c.out = c.launch(c.st, words, c.in, covered).out
	}
}

// runScript follows a script in a new shell.
func (c *call) runScript(st *state, text word, shell string) {
	c.passed = true
	if c.env.Starting {
		return
	}
	c.subshell(func() result {
		c.frame.tested = false
		// sh may be bash or a POSIX shell, and they read some text differently.
		if oneOf(shell, "sh", "dash", "ash") {
			plain := st.clone()
			plain.posix = true
			c.script(plain, text, c.in)
		}
		return c.script(st, text, c.in)
	})
}

// withFolders returns the state after mkdir. If mkdir fails for a name that is
// not taken, nothing else can be made there either.
func (c *call) withFolders() *state {
	st := c.st.clone()
	for _, w := range c.operands {
		if p := c.place(w); w.known() && !p.Open && len(st.folders) < maxNesting && !c.strange && c.has("-p") == (len(c.given) > 0) {
			resolved := c.disk.resolve(p.Text, true)[0]
			if !slices.Contains(st.folders, resolved) && (c.has("-p") || c.disk.exists(path.Dir(resolved))) {
				st.folders = append(slices.Clip(st.folders), resolved)
			}
		}
	}
	return st
}
