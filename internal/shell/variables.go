package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shellsOwn lists the variables that the shell sets itself.
const shellsOwn = `_ PWD OLDPWD IFS RANDOM SRANDOM SECONDS LINENO PPID UID EUID GROUPS EPOCH* OPTARG OPTIND PIPESTATUS REPLY MAPFILE
FUNCNAME DIRSTACK BASH BASHPID BASH_SOURCE BASH_VERSION BASH_VERSINFO BASH_REMATCH BASH_LINENO ZSH_VERSION OSTYPE HOSTTYPE MACHTYPE SHLVL`

// common lists the variables that only say who and where the user is.
const common = `HOME PATH USER LOGNAME SHELL HOSTNAME TERM COLUMNS LINES LANG LANGUAGE LC_* TZ TMPDIR`

// expands notes that the value of a variable is taken, which may be an inherited one.
func (x *expander) expands(name string) {
	// Scripts name their own variables in lower case, and may set them on only some paths.
	own := x.st.vars[name].own || (x.assigned[name] && name != strings.ToUpper(name) && !strings.HasSuffix(name, "_proxy"))
	switch {
	case own || !syntax.ValidName(name):
	case x.testing:
		x.onlyTested = append(x.onlyTested, name)
	default:
		x.useVariable(name)
	}
}

func (a *analyser) useVariable(name string) {
	if !listed(shellsOwn, name) {
		a.emit(Variable{Name: name, Common: listed(common, name)})
	}
}

// onlyTests reports whether a command does no more than test if one word is empty, as `[ -n "$X" ]` does.
func onlyTests(args []*syntax.Word) bool {
	if len(args) < 2 || !oneOf(args[0].Lit(), "[", "test", ":") {
		return false
	}
	words := slices.DeleteFunc(slices.Clone(args[1:]), func(w *syntax.Word) bool { return oneOf(w.Lit(), "!", "-n", "-z", "]") })
	if len(words) != 1 || len(words[0].Parts) != 1 {
		return false
	}
	// Without quotes, a value with spaces is quoted in the error.
	_, quoted := words[0].Parts[0].(*syntax.DblQuoted)
	return quoted || args[0].Lit() == ":"
}

// printsVariable follows a word that is the name of a variable.
func (c *call) printsVariable(name word) {
	if name.open {
		c.emit(Variable{})
	} else if !c.st.vars[name.text].own {
		c.useVariable(name.text)
	}
}

// printsEnvironment follows the programs that can show all variables.
func (c *call) printsEnvironment() {
	all := len(c.operands) == 0 || c.name == "envsubst"
	if c.name == "ps" {
		// The letter e among BSD's options, which have no dash, or -E on macOS.
		all = c.has("-E") || slices.ContainsFunc(c.operands, func(w word) bool {
			return w.open || (strings.Contains(w.text, "e") && strings.Trim(w.text, "aefjlmrsuvwxcSThH") == "")
		})
	}
	if all {
		c.emit(Variable{})
	}
}

// environmentIn follows each use of the environment in a program's text, by the name
// that its language has for it: env.NAME, ENVIRON["NAME"], getenv('NAME'), or else all of it.
func (c *call) environmentIn(text, table string) {
	for {
		before, after, found := strings.Cut(text, table)
		if !found {
			return
		}
		text = after
		// A dot may come before, as in os.environ, but not in jq, where it makes a field's name.
		isPart := isNameByte(before, len(before)-1) || isNameByte(after, 0) || (table == "env" && strings.HasSuffix(before, "."))
		if isPart {
			continue
		}
		rest := strings.TrimPrefix(after, ".get")
		name := strings.TrimLeft(rest, `.[({"'`)
		length := len(name) - len(strings.TrimLeftFunc(name, func(r rune) bool { return syntax.ValidName("_" + string(r)) }))
		// A name in lower case may be a method or another variable.
		if len(name) == len(rest) || length == 0 || name[:length] != strings.ToUpper(name[:length]) {
			c.emit(Variable{})
		} else {
			c.printsVariable(literal(name[:length]))
		}
	}
}

// isNameByte reports whether the text has, at i, a byte that a name can hold.
func isNameByte(text string, i int) bool {
	return i >= 0 && i < len(text) && syntax.ValidName("_"+text[i:i+1])
}
