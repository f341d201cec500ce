package shell

import (
	"net"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// Where nothing says what a program does with a word, the word still counts if it
// names a file or a host. Such a mention can make a call ask, but never denies it.

const (
	// maxMention is the length of the longest word that may be a path.
	maxMention = 4096
	// maxPieces is how many parts of one word are looked at.
	maxPieces = 256
)

// sourceExtensions tells main.go:12 from a host and its port.
const sourceExtensions = `.go .py .js .jsx .mjs .cjs .ts .tsx .rs .rb .java .kt .c .cc .cpp .h .hpp .cs .php .ex .exs .sh .md .txt .json .yml .yaml
.toml .feature .swift .scala .lua .vue .html .css .sql .log`

// mentionRest follows the words that no description accounts for.
func (c *call) mentionRest() {
	// A WASI module can open nothing but through the table.
	isModule := c.site == nil && c.depth == 1 && strings.HasSuffix(c.name, ".wasm")
	if c.env.Starting || c.name == "find" || isModule {
		return
	}
	if !c.trait(usage.Plain) {
		for i := 0; i+1 < len(c.strays); i += 2 {
			c.mentionOption(c.strays[i], c.strays[i+1])
		}
	}
	for i := 0; i < len(c.unbound); i++ {
		// After "--", options are operands, and are meant for another program.
		if w := c.unbound[i]; strings.HasPrefix(w.text, "-") {
			c.mentionOption(w, append(slices.Clip(c.unbound), word{})[i+1])
		} else {
			c.mention(w, Mention{MayWrite: true})
		}
	}
}

// mentionOption follows an option that is not described, and the word after it.
func (c *call) mentionOption(option, next word) {
	name, _, attached := strings.Cut(option.text, "=")
	value := next
	if attached {
		value = option.after(len(name) + 1)
	} else if !strings.HasPrefix(name, "--") && len(name) > 2 {
		c.mention(option.after(2), Mention{MayWrite: true, Output: name[1] == 'o'})
	}
	name = strings.ToLower(strings.TrimLeft(name, "-"))
	has := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(name, part) })
	}
	namesHost := oneOf(name, "h", "host", "hostname", "server", "connect", "proxy") && strings.Contains(value.text, ".") && plainHost(value.text)
	// A server is told with --host where to listen.
	if namesHost && !value.open && !oneOf(value.text, "0.0.0.0", "127.0.0.1") && !c.disk.exists(c.place(value).Text) {
		c.emit(Fetch{URL: "tcp://" + value.text, AnyPath: true, Mentioned: true})
	}
	c.mention(value, Mention{MayWrite: true, Output: name == "o" || has("out", "report", "dest", "write", "log", "temp", "save", "cache")})
}

// mention follows a word as a whole, and each part of it after "=", "@", a comma or a colon.
func (c *call) mention(w word, how Mention) {
	if w.text == "" || len(w.text) > maxMention || strings.Contains(w.text, "\n") || c.env.Starting {
		return
	}
	if !w.open {
		c.mentionFile(w.text, how)
	}
	for i, piece := range strings.FieldsFunc(w.text, func(r rune) bool { return r == ',' || r == '=' }) {
		// The end of the last piece may not be known.
		cut := w.open && strings.HasSuffix(w.text, piece)
		switch {
		case i == maxPieces:
			return
		case c.mentionHost(word{text: piece, open: cut}) || cut:
			continue
		}
		for part := range strings.FieldsFuncSeq(piece, func(r rune) bool { return r == '@' || r == ':' }) {
			if part != w.text {
				c.mentionFile(part, how)
			}
		}
	}
}

func (c *call) mentionFile(text string, how Mention) {
	// Go's way to name all packages beneath a folder.
	text = strings.TrimSuffix(text, "...")
	if text == "" || text[0] == '-' || !c.step() {
		return
	}
	// Many programs expand a tilde that the shell has left, as after "=".
	if home := c.st.get("HOME"); strings.HasPrefix(text, "~/") && home.known() {
		text = home.text + text[1:]
	}
	p := c.place(literal(text))
	if p.Open || device(p) {
		return
	}
	how.Bare = !strings.ContainsAny(text, "./")
	places := []string{p.Text}
	if len(c.disk.changes) > 0 {
		places = append(places, c.disk.resolve(p.Text, true)[1:]...)
	}
	for _, how.Path = range places {
		c.emit(how)
	}
}

// mentionHost follows a URL, user@host:path or host:port, and reports whether the text is one.
func (c *call) mentionHost(w word) bool {
	if before, rest, isURL := strings.Cut(w.text, "://"); isURL {
		scheme := before[strings.LastIndexAny(before, "@+:")+1:]
		authority, _, complete := strings.Cut(rest, "/")
		switch {
		case strings.ContainsAny(before, " \t/") || scheme == "":
			return false // it is part of a sentence
		case authority == "":
			c.mentionFile(rest, Mention{MayWrite: true})
		case complete || !w.open:
			c.emit(Fetch{URL: scheme + "://" + strings.Fields(rest + " x")[0], AnyPath: w.open, Mentioned: true})
		}
		return true
	}
	host, rest, remote := splitRemote(w)
	user, name, hasUser := strings.Cut(host.text, "@")
	if !hasUser {
		name = user
	}
	ending := path.Ext(name)
	isName := len(ending) > 2 && !strings.ContainsAny(ending, "0123456789_") && !inList(sourceExtensions, ending)
	isHost := remote && plainHost(name) && (isName || net.ParseIP(name) != nil) && !c.disk.exists(c.place(literal(name)).Text)
	port, _, _ := strings.Cut(rest.text, "/")
	switch {
	case !isHost || oneOf(name, "0.0.0.0", "127.0.0.1"):
		return false
	case digits(port):
		c.emit(Fetch{URL: "tcp://" + net.JoinHostPort(name, port), AnyPath: true, Mentioned: true})
	case hasUser:
		c.emit(Fetch{URL: "ssh://" + name, AnyPath: true, Mentioned: true})
	default:
		return false
	}
	return true
}

// code follows a program's text that is given as a word, by its quoted strings.
func (c *call) code(w word) {
	for _, table := range []string{"environ", "getenv", "process.env", "Deno.env", "ENV"} {
		c.environmentIn(w.text, table)
	}
	for text := w.text; ; {
		start := strings.IndexAny(text, `"'`)
		if start < 0 {
			return
		}
		quoted, rest, _ := strings.Cut(text[start+1:], text[start:start+1])
		// A separator, as in split("/"), is no path.
		if strings.Trim(quoted, "./") != "" && strings.ContainsAny(quoted, "./") {
			c.mention(literal(quoted), Mention{MayWrite: true})
		}
		text = rest
	}
}

// usesFolder follows a program that works on the folder in which it runs.
func (c *call) usesFolder() {
	switch {
	case c.env.Starting || c.st.dir == c.env.Root:
	case c.st.dir == "":
		c.unknown("%s runs in a folder that is not known beforehand", c.name)
	default:
		c.mentionFile(c.st.dir+"/.", Mention{})
	}
}
