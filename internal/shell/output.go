package shell

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
	"mvdan.cc/sh/v3/expand"
)

// print follows the builtins echo, printf and pwd.
func (a *analyser) print(st *state, builtin string, args []word) result {
	r := either(st)
	switch builtin {
	case "pwd":
		if _, set := st.vars["PWD"]; len(args) == 0 && st.dir != "" && set {
			r.out = textStream(literal(st.dir + "\n"))
		}
	case "echo":
		// Shells differ on options and backslashes.
		if text := join(args); !strings.HasPrefix(text.text, "-") && !strings.Contains(text.text, `\`) {
			if text.known() {
				text.text += "\n"
			}
			r.out = textStream(text)
		}
	case "printf":
		options, rest := a.builtinOptions(args, "v")
		name, assigns := options['v']
		if (len(rest) > 1 && rest[0].open && rest[0].trust == wild) || (len(rest) > 0 && rest[0].many && rest[0].trust == wild) ||
			(len(rest) > 1 && strings.Contains(rest[0].text, "%n")) {
			a.unknown("printf may be told to set a variable, which can run commands")
		}
		text := formatted(rest)
		if !assigns {
			r.out = textStream(text)
		} else if a.variableName(name) {
			r = either(a.assign(st, name.text, text))
		}
	}
	return r
}

// formatted works out printf where the format has only %s and simple escapes.
func formatted(args []word) word {
	texts, more := knownStart(args)
	if more || len(texts) == 0 {
		return anyWord(wild)
	}
	format, rest := texts[0], texts[1:]
	if strings.ContainsAny(strings.NewReplacer("%s", "", `\n`, "", `\t`, "").Replace(format), `%\`) || len(format)*len(rest) > maxScript {
		return anyWord(wild)
	}
	var out strings.Builder
	for {
		text, used, err := expand.Format(nil, format, append([]string{}, rest[:min(len(rest), len(format))]...))
		if err != nil {
			return anyWord(wild)
		}
		out.WriteString(text)
		rest = rest[used:]
		if used == 0 || len(rest) == 0 {
			return literal(out.String())
		}
	}
}

// predictOutput says what is known of the output of a few programs that often
// supply the words of another command.
func (c *call) predictOutput() {
	texts, more := knownStart(c.operands)
	plain := len(c.given) == 0 && !more
	switch {
	case c.name == "cat" && plain && len(texts) == 0:
		c.out = c.in
	case c.name == "ls" && !slices.ContainsFunc(c.operands, func(w word) bool { return w.open }) && c.only("-1", "-t", "-r", "-S", "-a", "-A", "-d"):
		c.out = stream{sep: '\n', items: c.listing}
	case c.name == "dirname" && plain && len(texts) == 1:
		c.out = textStream(literal(dirname(texts[0]) + "\n"))
	case c.name == "basename" && plain && len(texts) > 0 && len(texts) <= 2 && texts[0] != "":
		name := path.Base(texts[0])
		if len(texts) == 2 && name != texts[1] {
			name = strings.TrimSuffix(name, texts[1])
		}
		c.out = textStream(literal(name + "\n"))
	case c.name == "realpath" && plain && len(texts) == 1 && !c.place(c.operands[0]).Open && len(c.disk.changes) == 0:
		c.out = textStream(literal(c.disk.resolve(c.place(c.operands[0]).Text, true)[0] + "\n"))
	case c.name == "git" && slices.Equal(c.path, []string{"rev-parse"}) && c.has("--show-toplevel"):
		if top := c.repository(); top != "" && c.only("--show-toplevel", "-C") && len(c.operands) == 0 {
			c.out = textStream(literal(top + "\n"))
		}
	case c.name == "go" && slices.Equal(c.path, []string{"env"}) && plain && len(texts) == 1:
		if folder, ok := c.goFolder(texts[0]); ok {
			c.out = textStream(literal(folder + "\n"))
		}
	case c.name == "git" && slices.Equal(c.path, []string{"ls-files"}) && plain && !c.repos.moved:
		c.out = stream{sep: '\n', items: func() ([]string, bool) { return c.trackedFiles(texts) }}
	case oneOf(c.name, "sort", "uniq", "head", "tail", "tac") && len(c.operands) == 0 && c.only("-n", "-r", "-u", "-V", "-f"),
		oneOf(c.name, "grep", "egrep", "fgrep") && len(c.operands) == 1 && !more && c.only("-v", "-i", "-E", "-F", "-w", "-x"):
		in := c.in
		c.out = stream{sep: '\n', items: func() ([]string, bool) {
			lines, _, ok := in.records('\n')
			return lines, ok
		}}
	case c.name == "wc" && len(c.operands) == 0 && c.only("-l", "-c", "-w", "-m") && len(c.given) == 1,
		c.name == "grep" && c.has("-c") && len(c.operands) <= 2 && !more && c.only("-c", "-v", "-i", "-E", "-F", "-w", "-x"),
		c.name == "date" && plain && slices.Equal(texts, []string{"+%s"}), c.name == "nproc" && plain:
		c.out = textStream(anyWord(number))
	case oneOf(c.name, "whoami", "hostname") && plain && len(texts) == 0,
		oneOf(c.name, "uname", "id") && len(c.operands) == 0 && len(c.given) == 1 && c.only("-r", "-m", "-s", "-u", "-g"):
		c.out = textStream(anyWord(token))
	case c.trait(usage.Numbers) && !slices.ContainsFunc(c.given, func(g given) bool { return c.name == "seq" || g.named("-l", "-a", "-d") }):
		c.out = textStream(anyWords(number))
	case c.trait(usage.Names) && !slices.ContainsFunc(c.args, steersOutput):
		c.out = textStream(anyWord(ambient))
	}
}

// goFolder returns the value that go env prints for one of the folders of its packages.
func (c *call) goFolder(name string) (string, bool) {
	if _, set := c.st.vars[name]; set || c.st.lost || !oneOf(name, "GOPATH", "GOMODCACHE") || os.Getenv("GOENV") != "" {
		return "", false
	}
	value := os.Getenv(name)
	settings, _ := os.UserConfigDir() // without one, go has no file of settings either
	text, _ := textfile.Bytes(filepath.Join(settings, "go", "env"), maxScript)
	for line := range strings.Lines(string(text)) {
		if saved, ok := strings.CutPrefix(strings.TrimSpace(line), name+"="); ok && os.Getenv(name) == "" {
			value = saved
		}
	}
	switch {
	case value != "":
		return filepath.ToSlash(value), true
	case name == "GOPATH":
		return filepath.ToSlash(filepath.Join(c.env.Home, "go")), c.env.Home != ""
	}
	list, ok := c.goFolder("GOPATH")
	first, _, _ := strings.Cut(list, string(filepath.ListSeparator))
	return first + "/pkg/mod", ok
}

// trackedFiles returns the lines that git ls-files prints.
func (c *call) trackedFiles(paths []string) ([]string, bool) {
	repo := c.checkoutAt(c.st.dir)
	// In the sandbox the answer only matters as a guess, and is not worth starting git for.
	if repo == nil || !repo.own || c.env.Hidden != nil || len(c.disk.changes) > 0 {
		return nil, false
	}
	names, err := c.repos.asker.Names(&repo.Repo, repo.dir, append([]string{"ls-files", "-z", "--"}, paths...)...)
	// Git quotes a name with unusual letters.
	isQuoted := func(name string) bool { return !isASCII(name) || strings.ContainsAny(name, "\"\\\t") }
	return names, err == nil && len(names) <= maxWords && !slices.ContainsFunc(names, isQuoted)
}

// listing returns the lines that ls may print.
func (c *call) listing() (names []string, ok bool) {
	operands := c.operands
	if len(operands) == 0 {
		operands = []word{literal(".")}
	}
	for _, w := range operands {
		p := c.place(w)
		if p.Open {
			return nil, false
		}
		kinds := c.disk.kinds(p.Text)
		if c.has("-d") || !slices.Contains(kinds, isFolder) {
			names = append(names, w.text)
			continue
		}
		entries, ok := c.disk.list(p.Text)
		if !ok || len(operands) > 1 || slices.Contains(kinds, isFile) {
			return nil, false
		}
		if c.has("-a") {
			names = append(names, ".", "..")
		}
		for _, e := range entries {
			if e.name[0] != '.' || c.has("-a", "-A") {
				names = append(names, e.name)
			}
		}
	}
	return names, len(names) <= maxWords
}

// steersOutput reports whether a word could make a program print an option, a
// subscript, or the mark with which curl is told to read a file.
func steersOutput(w word) bool {
	if text := strings.TrimPrefix(w.text, "+"); hasAnyPrefix(text, "@", "<") && !digits(text[1:]) && !oneOf(text, "@", "@{u}", "@{upstream}") {
		return true
	}
	return (w.open && w.trust < ambient) || w.text == "--" || strings.HasPrefix(w.text, "+-") ||
		strings.ContainsAny(w.text, " \t\n[*?$`") || strings.Contains(w.text, "%n") || strings.Contains(w.text, "%t")
}

// dirname is the program of that name, which unlike path.Dir does not clean.
func dirname(p string) string {
	i := strings.LastIndexByte(strings.TrimRight(p, "/"), '/')
	switch dir := strings.TrimRight(p[:max(i, 0)], "/"); {
	case dir != "":
		return dir
	case strings.HasPrefix(p, "/"):
		return "/"
	}
	return "."
}
