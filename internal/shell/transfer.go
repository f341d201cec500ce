package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// transfer follows cp, mv, ln and install.
func (c *call) transfer() {
	if len(c.bound) == 0 || (c.name == "install" && c.has("-d")) {
		return
	}
	sources, targets, into := c.bound[0], c.values("-t"), true
	switch {
	case len(targets) > 0:
	case len(c.bound) > 1 && len(c.bound[1]) > 0:
		targets, into = c.bound[1], (len(sources) > 1 && allKnown(sources)) || c.has("--parents")
	case c.name == "ln":
		targets = []word{literal(".")}
	}
	for _, target := range targets {
		for _, source := range sources {
			if source.is("") {
				continue
			}
			name := source
			if !c.has("--parents") {
				name.text = path.Base(source.text)
			}
			// BSD's cp copies what a folder holds if its name ends in a slash.
			if c.name == "cp" && c.has("-r", "-a") && strings.HasSuffix(source.text, "/") && !source.open && c.isBSD("cp") {
				name.text = "."
			}
			whole := c.has("-T") || c.name == "link" || (c.name == "ln" && c.has("-n") && c.disk.today(c.place(target).Text) == isLink)
			for _, to := range c.destinations(c.place(target), name, into, whole) {
				c.transferOne(source, to)
			}
		}
	}
}

// destinations returns what a copy may be called: the target itself, or a name
// inside it if it is a folder.
func (c *call) destinations(target Path, name word, into, whole bool) []Path {
	if target.Open || whole {
		return []Path{target}
	}
	inside := target.child(name.text)
	if name.open {
		inside = Path{Text: target.child("").Text, Open: true}
	} else if name.text == ".." {
		inside = target
	}
	kinds := c.disk.kinds(target.Text)
	resolved := c.disk.resolve(target.Text, true)[0]
	folder := slices.Contains(kinds, isFolder)
	certain := (kinds[0] == isFolder || (kinds[0] == isAbsent && slices.Contains(c.st.folders, resolved))) &&
		!c.disk.removed(resolved) && !slices.Contains(kinds, isFile)
	switch {
	case into || certain:
		return []Path{inside}
	case folder:
		return []Path{inside, target}
	case strings.HasSuffix(target.Text, "/"):
		// A folder is copied to that name. A file needs the folder to be there by then.
		if from := c.place(c.bound[0][0]); !from.Open && slices.Contains(c.disk.kinds(from.Text), isFolder) {
			return []Path{{Text: strings.TrimRight(target.Text, "/")}}
		}
		return []Path{inside}
	}
	return []Path{target}
}

func (c *call) transferOne(source word, to Path) {
	from := c.place(source)
	deep := c.name == "cp" && c.has("-r", "-a")
	switch {
	case c.name == "mv":
		c.copy(Copy{From: from, To: to, Move: true, NoFollow: true, Walk: &Walk{}})
	case c.name == "ln" && c.has("-s") && !c.has("-r"):
		target := pathIn(dirname(to.Text), source)
		if to.Open && !isAbs(source.text) {
			target = Path{Open: true}
		}
		c.link(to, target, source.text, false)
	case c.name == "ln" || c.name == "link" || (c.name == "cp" && c.has("-l", "-s")):
		if deep {
			c.unknown("cp links a whole tree")
		}
		c.link(to, from, from.Text, !c.has("-s"))
	case deep:
		c.copy(Copy{From: from, To: to, NoFollow: !c.has("-L", "-H"), Walk: &Walk{Follow: c.has("-L")}})
	default:
		c.copy(Copy{From: from, To: to, NoFollow: c.name == "cp" && c.has("-P", "-d") && !c.has("-L", "-H")})
	}
}

// changeMode follows chmod, chown and chgrp. A mode such as -x looks like an option.
func (c *call) changeMode() {
	files := c.operands
	modeGiven := c.has("--reference") || (c.name == "chmod" && c.has("-r", "-w", "-x", "-X", "-s", "-t", "-u", "-g", "-o", "-a")) || c.strange
	modeGiven = modeGiven || (c.name == "chmod" && slices.ContainsFunc(c.args, func(w word) bool { return hasAnyPrefix(w.text, "-") && digits(w.text[1:]) }))
	if len(files) > 0 && !modeGiven && !files[0].shifts() {
		files = files[1:]
	}
	for _, w := range files {
		f := File{Access: checker.Write, Path: c.place(w)}
		if c.has("-R") {
			f.Walk = &Walk{Follow: c.has("-L")}
		} else if !f.Path.Open {
			f.Folder = c.disk.today(f.Path.Text+"/.") == isFolder
		}
		// Only the mode changes, so this is not remembered as a new file.
		for _, f.Path = range c.places(f.Path, true) {
			c.emit(f)
		}
	}
}

func (c *call) dd() {
	for _, w := range c.operands {
		switch {
		case strings.HasPrefix(w.text, "if="):
			c.read(c.place(w.after(3)))
		case strings.HasPrefix(w.text, "of="):
			c.write(c.place(w.after(3)))
		case w.open && !strings.Contains(w.text, "="):
			c.write(Path{Open: true})
		}
	}
}

// removeParents follows rmdir -p.
func (c *call) removeParents() {
	for _, w := range c.operands {
		for dir := dirname(w.text); c.has("-p") && !w.open && dir != "." && dir != "/" && c.step(); dir = dirname(dir) {
			c.apply(usage.Rmdir, literal(dir))
		}
	}
}

// compress follows gzip and its kin, which replace each file with another.
func (c *call) compress() {
	suffix := ".gz"
	if strings.Contains(c.name, "bz") || c.name == "bunzip2" {
		suffix = ".bz2"
	} else if strings.Contains(c.name, "xz") {
		suffix = ".xz"
	}
	prints := c.has("-c", "-l", "-t") || strings.HasSuffix(c.name, "cat")
	expands := c.has("-d", "-l", "-t") || strings.Contains(c.name, "un") || strings.HasSuffix(c.name, "cat")
	for _, w := range c.operands {
		if w.is("-") {
			continue
		}
		from := c.place(w)
		if expands && !w.open && suffix == ".gz" && !c.disk.exists(from.Text) && !strings.HasSuffix(w.text, suffix) {
			c.file(File{Access: checker.Read, Path: Path{Text: from.Text + suffix}, IfExists: true})
		}
		to := Path{Text: from.Text + suffix}
		if plain, ok := strings.CutSuffix(from.Text, suffix); expands || w.open {
			to = Path{Text: plain, Open: w.open || !ok}
		}
		if prints {
			c.read(from)
		} else {
			c.copy(Copy{From: from, To: to, Move: !c.has("-k")})
		}
	}
}

// tarWords rewrites the old style, "tar czf name", with dashes.
func tarWords(spec usage.Spec, args []word) []word {
	if len(args) == 0 || !args[0].known() || strings.HasPrefix(args[0].text, "-") {
		return args
	}
	options, rest := splitLetters(spec, args[0].text, args[1:])
	return append(options, rest...)
}

func (c *call) tar() {
	packs := c.has("-c", "-r", "-u", "-A")
	if len(c.args) > 0 && c.args[0].open && c.args[0].text == "" {
		c.unknown("what tar is to do is not known until it runs")
	}
	for _, archive := range c.values("-f") {
		if _, _, remote := splitRemote(archive); remote {
			c.unknown("tar reaches another host for a name with a colon")
		}
		if packs || c.has("--delete") {
			c.apply(usage.Write, archive)
		}
		if !c.has("-c") {
			c.apply(usage.Read, archive)
		}
	}
	// -C and --exclude hold for the names that follow them.
	var skip []func(string) bool
	next := 0
	advance := func(operands int) {
		for ; next < len(c.given) && c.given[next].at <= operands; next++ {
			switch g := c.given[next]; {
			case len(g.values) == 0:
			case g.named("-C"):
				c.st = c.moved(g.values[0])
			case g.named("--exclude") && !c.has("--anchored", "--no-wildcards"):
				if match, ok := matcher(g.values[0].text, false); ok && g.values[0].known() {
					skip = append(skip, match)
				}
			}
		}
	}
	for i, w := range append(slices.Clip(c.operands), c.tarList()...) {
		advance(i)
		if !packs && !c.has("-d") {
			continue
		}
		// BSD's tar copies the members of an archive that follows "@".
		if strings.HasPrefix(w.text, "@") && c.isBSD("tar") {
			w = w.after(1)
		}
		skip := slices.Clip(skip)
		walk := &Walk{Follow: c.has("-h"), SkipGit: c.has("--exclude-vcs")}
		if len(skip) > 0 {
			walk.Keep = func(rel string, _ bool) bool {
				return !matchesAny(skip, path.Base(rel)) && !matchesAny(skip, strings.TrimSuffix(w.text, "/")+"/"+rel)
			}
		}
		c.access(checker.Read, w, walk)
		if c.has("--remove-files") {
			c.access(checker.Delete, w, &Walk{})
		}
	}
	advance(len(c.operands))
	if c.has("-x") && !c.has("-O") {
		c.apply(usage.WriteUnder, literal("./"))
	} else if c.has("-d") && len(c.operands) == 0 {
		c.read(Path{Open: true})
	}
}

// tarList returns the names that tar takes from its input with -T.
func (c *call) tarList() (names []word) {
	sep := byte('\n')
	for _, g := range c.given {
		if g.named("--null") {
			sep = 0
		}
		if !g.named("-T") || len(g.values) == 0 {
			continue
		}
		// A line may also be an option, or have quotes taken off.
		records, _, ok := c.in.records(sep)
		if !ok || !g.values[0].is("-") || c.has("-C", "--exclude") || slices.ContainsFunc(records, func(r string) bool {
			return r != strings.TrimSpace(r) || hasAnyPrefix(r, "-", "@") || strings.ContainsAny(r, "\\\n")
		}) {
			c.apply(usage.Settings, g.values[0])
			continue
		}
		names = append(names, literals(records)...)
	}
	return names
}
