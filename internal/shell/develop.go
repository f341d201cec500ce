package shell

import (
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

func (c *call) golang() {
	for _, w := range c.values("-ldflags") {
		if (w.open && w.trust == wild) || strings.Contains(w.text, "-extld") || strings.Contains(w.text, "-extar") {
			c.unknown("the flags for go's linker can name a program to run")
		}
	}
	// These lists go to the compiler, the assembler and the linker, which have outputs of their own.
	for _, list := range c.values("-ldflags", "-gcflags", "-asmflags") {
		flags := literals(strings.Fields(strings.NewReplacer("all=", "", `"`, "", "'", "").Replace(list.text)))
		for i, w := range flags {
			isDefinition := strings.HasPrefix(w.text, "-X") || (i > 0 && flags[i-1].is("-X"))
			if !isDefinition {
				c.mention(w, Mention{MayWrite: true, Output: true})
			}
		}
	}
	c.packages()
	for _, w := range c.values("-o") {
		if p := c.place(w); !p.Open && (strings.HasSuffix(w.text, "/") || c.disk.today(p.Text+"/.") == isFolder) {
			c.apply(usage.WriteUnder, w)
		} else {
			c.write(p)
		}
	}
}

// formatGo follows gofmt, which takes only the Go files beneath a folder.
func (c *call) formatGo() {
	walk := &Walk{Keep: func(rel string, dir bool) bool {
		return dir || (strings.HasSuffix(rel, ".go") && !strings.HasPrefix(path.Base(rel), "."))
	}}
	for _, w := range c.operands {
		c.access(checker.Read, w, walk)
		if c.has("-w") {
			c.access(checker.Write, w, walk)
		}
	}
}

func (c *call) make() {
	for _, w := range c.operands {
		name, _, assigns := strings.Cut(w.text, "=")
		if !assigns {
			continue
		}
		c.mention(w.after(len(name)+1), Mention{MayWrite: true})
		// A recipe puts the value into a shell's command line.
		value := w.after(len(name) + 1)
		if c.steers(strings.TrimRight(name, ":+? "), value) || strings.ContainsAny(w.text, "$`;&|<>!\n") || strings.HasPrefix(name, ".") || (value.open && value.trust == wild) {
			c.unknown("a variable given to make can change what it runs")
		}
	}
	for _, w := range c.values("-f") {
		if p := c.place(w); w.is("-") || device(p) || (!p.Open && c.disk.written(p.Text)) {
			c.unknown("make is given a makefile that is not there yet")
		}
	}
}

// afterDashes follows a launcher whose command comes after "--".
func (c *call) afterDashes() {
	if len(c.path) > 0 && c.dashes >= 0 {
		c.run(c.operands[c.dashes:], true)
	}
}

func (c *call) docker() {
	for _, w := range c.values("--volume") {
		source, rest, ok := strings.Cut(w.text, ":")
		if ok || w.open {
			c.mount(word{text: source, open: !ok}, !w.open && strings.HasSuffix(rest, ":ro"))
		}
	}
	for _, w := range c.values("--mount", "--secret") {
		fields := strings.Split(w.text, ",")
		if w.open || strings.Contains(w.text, `"`) || strings.Contains(w.text, "volume-opt") {
			c.mount(anyWord(wild), false)
		}
		for _, field := range fields {
			if key, value, _ := strings.Cut(field, "="); oneOf(strings.ToLower(key), "source", "src") {
				if c.has("--secret") || slices.Contains(fields, "type=bind") {
					value = joinPath(".", value)
				}
				c.mount(literal(value), c.has("--secret") || slices.Contains(fields, "readonly") || slices.Contains(fields, "ro"))
			}
		}
	}
	for _, w := range c.values("--env", "--build-arg") {
		// With no value, the container is given that of the environment.
		if !strings.Contains(w.text, "=") {
			c.printsVariable(w)
		}
	}
	if len(c.path) > 0 && oneOf(c.path[0], "build", "buildx", "image", "builder") {
		for _, w := range c.operands {
			if strings.Contains(w.text, "://") {
				c.fetch(w, "", true)
			} else {
				c.apply(usage.AnyRead, w)
			}
		}
	}
	if slices.Contains(c.path, "cp") && len(c.operands) > 0 {
		c.containerCopy()
	}
}

// mount follows a folder that a container is given. Any other name is a volume's.
func (c *call) mount(source word, readOnly bool) {
	if source.open || hasAnyPrefix(source.text, "/", ".") {
		c.access(checker.Read, source, &Walk{})
		if !readOnly {
			c.access(checker.Write, source, &Walk{})
		}
	}
}

// containerCopy follows docker cp and kubectl cp.
func (c *call) containerCopy() {
	for i, w := range c.operands {
		switch _, _, remote := splitRemote(w); {
		case remote && !strings.HasPrefix(w.text, "."), w.is("-"):
		case i == 0:
			c.access(checker.Read, w, &Walk{})
		default:
			c.apply(usage.WriteUnder, w)
		}
	}
}

// kubectl follows the values that hold a file's name.
func (c *call) kubectl() {
	for _, list := range c.values("--from-file", "--filename", "--from-env-file") {
		for _, w := range list.split(",") {
			if !strings.Contains(w.text, "://") {
				w = w.after(strings.IndexByte(w.text, '=') + 1)
			}
			c.apply(usage.Source, w)
		}
	}
	if slices.Contains(c.path, "cp") {
		c.containerCopy()
	}
	for _, w := range c.values("--output") {
		if _, file, ok := strings.Cut(w.text, "-file="); ok {
			c.apply(usage.Read, w.after(len(w.text)-len(file)))
		}
	}
}

// github follows gh. It reaches GitHub as git reaches a named remote, so only another host is judged.
func (c *call) github() {
	if len(c.path) > 0 && !c.env.Starting {
		c.trustedRepository()
	}
	for _, w := range c.values("--field") {
		if i := strings.IndexByte(w.text, '='); i >= 0 {
			c.readAfter(w, i+1, "@")
		} else if w.open {
			c.read(Path{Open: true})
		}
	}
	repositories := c.values("--repo")
	if slices.Contains(c.path, "repo") && len(c.operands) > 0 {
		repositories = append(repositories, c.operands[0])
	}
	for _, w := range repositories {
		host, _, remote := splitRemote(w)
		switch first, _, _ := strings.Cut(w.text, "/"); {
		case strings.Contains(w.text, "://"):
			c.otherHost(w)
		case remote && !host.is("git@github.com"):
			c.connect("ssh", host, "")
		case strings.Count(w.text, "/") == 2 && strings.Contains(first, "."):
			c.otherHost(literal("https://").plus(w))
		case w.open && !strings.Contains(w.text, "/") && w.trust == wild:
			c.emit(Fetch{Open: true})
		}
	}
	isAPI := slices.Contains(c.path, "api")
	for _, w := range c.operands {
		switch {
		case isAPI && strings.Contains(w.text, "://"):
			c.fetch(w, c.method("--method", ""), false)
		case isAPI && w.open && !strings.Contains(w.text, "/"):
			c.emit(Fetch{Open: true})
		case hasAnyPrefix(w.text, "https://", "http://"):
			c.otherHost(w)
		}
	}
	if slices.Contains(c.path, "release") && len(c.bound) == 2 {
		for _, w := range c.bound[1] {
			name, _, labelled := strings.Cut(w.text, "#")
			c.apply(usage.Read, word{text: name, open: (w.open && !labelled) || strings.ContainsAny(name, "*?[")})
		}
	}
}

func (c *call) otherHost(url word) {
	if !hasAnyPrefix(url.text, "https://github.com/", "https://gist.github.com/") {
		c.fetch(url, "", true)
	}
}

// formatter follows a program that checks or rewrites the sources beneath its
// operands, and prints parts of them.
func (c *call) formatter() {
	extensions, rewrites := ".py .pyi .ipynb", !c.has("--check", "--diff")
	switch c.name {
	case "prettier":
		extensions = ".js .jsx .mjs .cjs .ts .tsx .mts .cts .json .json5 .jsonc .yml .yaml .md .mdx .css .scss .less .html .vue .graphql"
		rewrites = c.has("--write")
	case "eslint":
		extensions, rewrites = ".js .jsx .mjs .cjs .ts .tsx .mts .cts .vue", c.has("--fix")
	case "ruff":
		rewrites = (rewrites && slices.Contains(c.path, "format")) || c.has("--fix", "--fix-only", "--add-noqa")
	}
	if len(c.bound) != 1 || (c.name == "ruff" && !slices.Contains(c.path, "check") && !slices.Contains(c.path, "format")) {
		return
	}
	for _, w := range c.bound[0] {
		// Some of these programs expand patterns themselves. Any name may match one.
		wildcard := strings.IndexAny(w.text, "*?{[")
		isPattern := wildcard >= 0 && !w.open && !c.disk.exists(c.place(w).Text)
		pattern := ""
		if isPattern {
			cut := strings.LastIndexByte(w.text[:wildcard], '/') + 1
			w, pattern = literal(w.text[:cut]+"."), w.text[cut:]
		}
		walk := &Walk{Search: true, SkipIgnored: !c.has("--ignore-path", "--no-respect-gitignore"), SkipGit: true, GitRules: true}
		walk.Keep = func(rel string, dir bool) bool {
			if dir {
				return !oneOf(path.Base(rel), "node_modules", ".venv", "venv")
			}
			if isPattern {
				matches, err := doublestar.Match(pattern, rel)
				return matches || err != nil || strings.ContainsAny(pattern, "(!")
			}
			return inList(extensions, path.Ext(rel))
		}
		if w.open && w.trust > wild {
			continue // an inherited value, as for a program that nothing describes
		}
		c.access(checker.Read, w, walk)
		if rewrites {
			c.access(checker.Write, w, walk)
		}
	}
}
