package shell

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// filter follows a program for jq or yq. Their languages can print the environment and load files.
func (c *call) filter(w word) {
	if w.open && w.trust == wild {
		c.unknown("the program given to %s is not known until it runs", c.name)
	}
	code, quoted := withoutStrings(w.text)
	// In {env: 1}, the word is only a key.
	code = strings.NewReplacer("{env:", "{", " env:", " ", ",env:", ",").Replace(code)
	for _, table := range []string{"env", "ENV", "strenv", "envsubst"} {
		c.environmentIn(code, table)
	}
	for name := range strings.FieldsFuncSeq(code, func(r rune) bool { return r != '.' && r != '$' && !isNameByte(string(r), 0) }) {
		if oneOf(name, "import", "include", "modulemeta", "eval", "system", "strload") || name == "load" || strings.HasPrefix(name, "load_") {
			c.unknown("the program given to %s loads a file or other code", c.name)
			for _, text := range quoted {
				c.mention(literal(text), Mention{})
			}
		}
	}
}

// withoutStrings empties the strings of a jq program, but for those that hold code.
func withoutStrings(text string) (code string, quoted []string) {
	var out strings.Builder
	for {
		before, rest, found := strings.Cut(text, `"`)
		out.WriteString(before)
		end := 0
		for end < len(rest) && rest[end] != '"' {
			if rest[end] == '\\' {
				end++
			}
			end++
		}
		// Strings nest inside \( ), and a comment may hold a lone quote, so all that follows counts as code.
		if !found || end >= len(rest) || strings.Contains(rest[:end], `\(`) || strings.Contains(before, "#") {
			return out.String() + " " + rest, quoted
		}
		out.WriteString(`""`)
		quoted, text = append(quoted, rest[:end]), rest[end+1:]
	}
}

// yq takes its first operand for a file if there is one of that name.
func (c *call) yq() {
	if len(c.operands) > 0 && !c.operands[0].open && c.disk.today(c.place(c.operands[0]).Text) == isFile {
		c.apply(usage.Read, c.operands[0])
		if c.has("-i") {
			c.apply(usage.Write, c.operands[0])
		}
	}
}

// umwelt asks about an explanation of anything but a selector. One of a record shows the
// log, and one of a command names the files that it would reach, hidden or not.
func (c *call) umwelt() {
	if !slices.Equal(c.path, []string{"explain"}) || len(c.operands) == 0 {
		return
	}
	first := c.operands[0]
	rest := strings.TrimLeft(first.text, "abcdefghijklmnopqrstuvwxyz")
	isSelector := rest != first.text && (strings.HasPrefix(rest, "#") || strings.HasPrefix(rest, "[") || strings.HasPrefix(first.text, "task."))
	if !first.known() || !isSelector {
		c.unknown("it shows a logged call, or the files that a command would reach")
	}
}

// plainDotCommands lists the commands of sqlite3 that only query or set how it prints.
const plainDotCommands = `.tables .schema .fullschema .indexes .indices .dump .databases .dbinfo .headers .header .mode .width
.separator .nullvalue .timer .bail .echo .quit .exit .print .timeout .show .changes`

func (c *call) sqlite() {
	if len(c.operands) == 0 {
		c.statements(append(c.values("-cmd"), c.input()))
		return
	}
	database, texts := c.operands[0], c.operands[1:]
	if len(texts) == 0 {
		texts = []word{c.input()}
	}
	changes := c.statements(slices.Concat(c.values("-cmd"), texts))
	if strings.HasPrefix(database.text, "file:") {
		c.unknown("sqlite3 is given its database as a URI")
	} else if !database.is(":memory:") {
		c.access(checker.Read, database, nil)
		// A database that is missing is created.
		if !c.has("-readonly") && (changes || !c.disk.exists(c.place(database).Text)) {
			c.access(checker.Write, database, nil)
		}
	}
}

// input returns what the program reads from its input, which is nothing unless that is piped.
func (c *call) input() word {
	switch {
	case c.in.text != nil:
		return *c.in.text
	case c.in.piped:
		return anyWord(wild)
	}
	return word{}
}

// statements follows SQL and dot commands, and reports whether they may change the database.
func (c *call) statements(texts []word) (changes bool) {
	for _, w := range texts {
		lower := strings.ToLower(w.text)
		names := strings.FieldsFunc(lower, func(r rune) bool { return !isNameByte(string(r), 0) })
		has := func(list string) bool {
			return slices.ContainsFunc(names, func(name string) bool { return inList(list, name) })
		}
		reaches := w.open || has("readfile writefile load_extension edit fsdir zipfile attach sqlar_uncompress temp_store_directory") || (has("vacuum") && has("into"))
		for line := range strings.Lines(w.text) {
			command, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
			if oneOf(command, ".shell", ".system") {
				c.runScript(c.st.child(), literal(rest), "sh")
			}
			reaches = reaches || (strings.HasPrefix(command, ".") && !inList(plainDotCommands, command))
		}
		if reaches {
			c.unknown("the text given to sqlite3 is not known, or may open files or run commands")
		}
		changes = changes || reaches || has("insert update delete create drop alter replace vacuum reindex analyze") || (has("pragma") && strings.Contains(lower, "="))
	}
	return changes
}
