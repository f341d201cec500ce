package shell

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/shell/usage"
	"mvdan.cc/sh/v3/syntax"
)

func (c *call) awk() {
	programs := c.values("-e")
	if len(c.bound) == 2 {
		programs = c.bound[0]
	}
	for _, w := range programs {
		c.environmentIn(w.text, "ENVIRON")
		if !w.known() || !c.scanAwk(w.text) {
			c.unknown("the program given to awk is not known, or may open files or run commands")
		}
	}
	inPlace := slices.ContainsFunc(c.values("--include"), func(w word) bool { return strings.HasPrefix(w.text, "inplace") })
	for _, w := range c.bound[len(c.bound)-1] {
		if name, _, assigns := strings.Cut(w.text, "="); !assigns || !syntax.ValidName(name) {
			c.apply(usage.Read, w)
			if inPlace {
				c.apply(usage.Write, w)
			}
		}
	}
}

// scanAwk emits the files that a program prints to by name. It reports false
// if the program may do more than that and print.
func (c *call) scanAwk(text string) bool {
	tokens, ok := awkTokens(text)
	if !ok {
		return !strings.ContainsAny(text, "|>@") && !strings.Contains(text, "system") &&
			!strings.Contains(text, "getline") && !strings.Contains(text, "ARG") && !strings.Contains(text, "SYMTAB")
	}
	tokens = append(tokens, ";", ";")
	printing, reading, depth := false, false, 0
	for i, t := range tokens {
		switch t {
		case "system":
			if tokens[i+1] == "(" && awkString(tokens[i+2]) {
				c.runScript(c.st.child(), literal(strings.Trim(tokens[i+2], `"`)), "sh")
			}
			return false
		case "|", "@", "ARGV", "SYMTAB":
			return false
		case "print", "printf":
			printing, depth = true, 0
		case "getline":
			reading = true
		case "(", "[":
			depth++
		case ")", "]":
			depth--
		case ";", "}":
			printing, reading = false, false
		case "<":
			if reading {
				return false
			}
		case ">", ">>":
			if !printing || depth > 0 {
				continue
			}
			if !awkString(tokens[i+1]) || !oneOf(tokens[i+2], ";", "}") || strings.HasPrefix(tokens[i+1], `"/inet`) {
				return false
			}
			c.write(c.place(literal(strings.Trim(tokens[i+1], `"`))))
		}
	}
	return true
}

// awkString reports whether a token is a string with no escapes.
func awkString(token string) bool { return token[0] == '"' && !strings.Contains(token, `\`) }

// awkTokens splits a program. A line's end that closes a statement is ";". It
// gives up where a slash could be either a division or a regular expression.
func awkTokens(text string) (tokens []string, ok bool) {
	last := ";"
	for text != "" {
		n := 1
		switch b := text[0]; {
		case b == ' ' || b == '\t':
			text = text[1:]
			continue
		case strings.HasPrefix(text, "\\\n"):
			text = text[2:]
			continue
		case b == '#':
			text = text[len(strings.SplitN(text, "\n", 2)[0]):]
			continue
		case b == '\n':
			text = text[1:]
			if !oneOf(last, ",", "&&", "||", "?", ":") {
				tokens, last = append(tokens, ";"), ";"
			}
			continue
		case b == '/' && oneOf(last, ")", "+", "-", "length", "getline", "$"):
			if line, _, _ := strings.Cut(text[1:], "\n"); strings.Contains(line, "/") {
				return nil, false
			}
		case b == '"', b == '/' && !awkOperand(last):
			n = awkQuoted(text)
			if n == 0 {
				return nil, false
			}
		case digits(text[:1]):
			n = len(text) - len(strings.TrimLeft(text, "0123456789."))
		case syntax.ValidName(text[:1]):
			for n < len(text) && syntax.ValidName("_"+text[n:n+1]) {
				n++
			}
		case hasAnyPrefix(text, "||", "&&", ">>", ">=", "<="):
			n = 2
		}
		last, text = text[:n], text[n:]
		tokens = append(tokens, last)
	}
	return tokens, true
}

func awkOperand(token string) bool {
	return token == "]" || token == "." || token[0] == '"' || (len(token) > 1 && token[0] == '/') || digits(token[:1]) ||
		(syntax.ValidName(token) && !oneOf(token, "print", "printf", "return", "else", "do", "case", "in", "exit"))
}

// awkQuoted measures a string or a regular expression, or returns 0.
func awkQuoted(text string) int {
	for i := 1; i < len(text) && text[i] != '\n'; i++ {
		switch {
		case text[i] == text[0]:
			return i + 1
		case text[i] == '\\':
			i++
		case text[i] == '[' && text[0] == '/':
			// Versions of awk differ on a slash inside brackets.
			if n := bracketLength(text[i:]); n == 0 || strings.Contains(strings.ReplaceAll(text[i:i+n], `\/`, ""), "/") || strings.Contains(text[i:i+n], `\]`) {
				return 0
			}
		}
	}
	return 0
}
