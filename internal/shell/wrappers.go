package shell

import (
	"path"
	"slices"
	"strings"
)

// shell follows bash and its kin. Their options are read here, since a letter
// such as o takes the next word even inside a cluster.
func (c *call) shell() {
	st, args, letters := c.st.child(), c.args, ""
	for len(args) > 0 && args[0].known() && hasAnyPrefix(args[0].text, "-", "+") {
		text := args[0].text
		args = args[1:]
		if text == "--" || text == "-" {
			break
		}
		if strings.HasPrefix(text, "--") {
			if oneOf(text, "--version", "--help") {
				return
			}
			if !oneOf(text, "--login", "--noprofile", "--norc", "--noediting") {
				c.unknown("an option changes how %s reads its commands", c.name)
			}
			continue
		}
		for _, letter := range text[1:] {
			option := string(letter)
			if (letter == 'o' || letter == 'O') && len(args) > 0 {
				option, args = args[0].text, args[1:]
			}
			if strings.ContainsRune("clsi", letter) {
				letters += option
			} else {
				c.shellOption(st, option, text[0] == '-')
			}
		}
	}
	switch {
	case strings.Contains(letters, "c") && len(args) > 0:
		if len(args) > 1 {
			name := args[1]
			st.args = args[2:]
			if name.shifts() {
				name, st.args = anyWord(wild), []word{anyWords(wild)}
			}
			st = st.with("0", variable{value: name})
		}
		c.runScript(st, args[0], c.name)
	case len(args) > 0 && !strings.Contains(letters, "s"):
		p := c.place(args[0])
		c.read(p)
		if !args[0].known() || p.Open || device(p) || c.disk.written(p.Text) {
			c.unknown("%s runs a script that is not there yet", c.name)
		}
		c.unbound = args[1:]
	default:
		text := anyWord(wild)
		if c.in.text != nil {
			text = *c.in.text
		}
		st.args, c.in = args, stream{}
		c.runScript(st, text, c.name)
		// A command in the script can eat part of the text, and so change the rest.
		if strings.Contains(strings.TrimSpace(text.text), "\n") && slices.ContainsFunc(strings.Fields(text.text), func(f string) bool {
			return oneOf(f, "read", "dd", "head")
		}) {
			c.unknown("a script on the standard input also reads from it")
		}
	}
}

// environment follows env and sudo, which take assignments before the command.
func (c *call) environment() {
	words := c.operands
	if c.name == "env" {
		if len(words) > 0 && words[0].is("-") {
			words = words[1:]
			c.st = c.st.child().forgetValues()
		}
		if split := c.values("-S"); len(split) > 0 {
			c.splitString(split)
			return
		}
	}
	if c.name != "env" || c.has("-i", "-u") {
		c.st = c.st.forgetValues()
	}
	for len(words) > 0 && strings.Contains(words[0].text, "=") && !words[0].loose {
		name, _, _ := strings.Cut(words[0].text, "=")
		c.st, words = c.export(c.st, name, words[0].after(len(name)+1)), words[1:]
	}
	if c.name != "env" && c.has("-i", "-s", "-e") {
		c.unknown("%s starts a shell or an editor", c.name)
	}
	if c.name == "env" && !c.has("-i") && !slices.ContainsFunc(words, word.known) {
		c.emit(Variable{})
	}
	c.run(words, false)
}

// splitString follows env -S, where the string has no quotes or escapes.
func (c *call) splitString(split []word) {
	if len(c.given) > 1 || !split[0].known() || strings.ContainsAny(split[0].text, `\'"$#`) || c.strange {
		c.unknown("env -S is given quotes, escapes or other options; pass the words one by one")
	}
	c.run(slices.Concat([]word{literal("env")}, literals(strings.Fields(split[0].text)), c.operands), false)
}

// forgetValues returns the state of a program whose environment may have been cleared.
func (st *state) forgetValues() *state {
	c := st.clone()
	c.vars = make(map[string]variable, len(st.vars))
	for name, v := range st.vars {
		c.vars[name] = variable{value: v.value.or(anyWord(ambient))}
	}
	return c
}

func (c *call) flock() {
	if len(c.operands) < 2 {
		return
	}
	// flock never changes a file, but it creates a missing one.
	p := c.place(c.operands[0])
	if p.Open || (!c.disk.exists(p.Text) && !oneOf(path.Dir(p.Text), "/tmp", "/var/tmp", "/var/lock", "/run/lock")) {
		c.write(p)
	}
	if rest := c.bound[1]; len(rest) == 2 && (rest[0].is("-c") || rest[0].is("--command")) {
		c.runScript(c.st.child(), rest[1], "sh")
	} else {
		c.run(rest, false)
	}
}

func (c *call) watch() {
	if c.has("-x") {
		c.run(c.operands, false)
	} else if len(c.operands) > 0 {
		c.runScript(c.st.child(), join(c.operands), "sh")
	}
}

func (c *call) xargs() {
	command := c.operands
	if len(command) == 0 {
		command = []word{literal("echo")}
	}
	var marker *word
	for _, g := range c.given {
		switch {
		case g.named("-I", "-i"):
			m := append(slices.Clone(g.values), literal("{}"))[0]
			marker = &m
		case (marker != nil && g.named("-L", "-l")) || (marker != nil && g.named("-n") && !slices.Equal(g.values, []word{literal("1")})):
			c.unknown("xargs is given options that cancel each other")
		}
	}
	items := c.xargsItems(marker != nil)
	c.in = stream{}
	switch {
	case marker == nil:
		c.run(slices.Concat(command, items), false)
	case !marker.known() || marker.text == "":
		c.run([]word{anyWords(wild)}, false)
	default:
		if len(items) == 0 {
			items = []word{*marker}
		}
		for _, item := range items {
			item.many, item.loose = false, false
			c.run(replaceAll(command, marker.text, item), false)
		}
	}
	c.out = stream{}
}

// xargsItems returns the words that xargs takes from its input.
func (c *call) xargsItems(byLine bool) []word {
	sep, raw := byte('\n'), c.has("-0", "-d")
	delimiters := c.values("-d")
	if c.has("-0") {
		sep = 0
	}
	records, exact, ok := c.in.records(sep)
	if c.has("-a") || (len(delimiters) > 0 && (c.has("-0") || slices.ContainsFunc(delimiters, func(w word) bool { return !w.is(`\n`) && !w.is("\n") }))) {
		return []word{anyWords(wild)}
	}
	if !ok {
		if text := c.in.text; text != nil && text.level() == number {
			return []word{anyWords(number)}
		}
		return []word{anyWords(wild)}
	}
	exact = exact && !c.has("-n", "-L", "-l", "-s", "-E", "-e")
	var items []word
	for _, record := range records {
		texts := []string{record}
		switch {
		case raw:
		case strings.ContainsAny(record, "'\"\\\x00\r\v\f"):
			return []word{anyWords(wild)}
		case byLine:
			texts[0] = strings.TrimLeft(record, " \t")
		default:
			texts = strings.FieldsFunc(record, func(r rune) bool { return r == ' ' || r == '\t' })
		}
		for _, text := range texts {
			items = append(items, word{text: text, loose: !exact})
		}
	}
	return items
}

// replaceAll puts item wherever marker stands in the words.
func replaceAll(words []word, marker string, item word) []word {
	out := make([]word, len(words))
	for i, w := range words {
		pieces := strings.Split(w.text, marker)
		out[i] = word{text: pieces[0], loose: w.loose}
		for _, piece := range pieces[1:] {
			if len(out[i].text) > maxScript {
				item = anyWord(wild)
			}
			out[i] = out[i].plus(item).plus(literal(piece))
		}
		if w.open {
			out[i] = out[i].plus(word{open: true, trust: w.trust, many: w.many})
		}
	}
	return out
}

// patch follows apply_patch, which takes its text as a word or on its input.
func (c *call) patch() {
	text := anyWord(wild)
	if len(c.args) > 0 {
		text = c.args[0]
	} else if c.in.text != nil {
		text = *c.in.text
	}
	if !text.known() || c.st.dir == "" || (len(c.disk.changes) > 0 && c.disk.disturbed) {
		c.unknown("the patch, or the folder that it applies to, is not known until it runs")
	}
	if text.known() && c.st.dir != "" {
		c.emit(Patch{Text: text.text, Dir: c.st.dir})
	}
}
