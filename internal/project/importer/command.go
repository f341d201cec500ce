package importer

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
)

// command translates the specifier of a Bash rule, a pattern on a command's text.
func command(l list, pattern string) ([]rule, error) {
	for _, r := range pattern {
		if r != ' ' && unicode.In(r, unicode.Zs, unicode.Cf) {
			return nil, fmt.Errorf("it holds %U, which is invisible and parts no words, so no usual command matches; type the rule again", r)
		}
	}
	// In "git push * :*" the colon starts a word, and is no old spelling of " *".
	prefix, endsOpen := strings.CutSuffix(pattern, ":*")
	startsWord := strings.HasSuffix(prefix, " ") && strings.Contains(prefix, "*")
	if endsOpen && !startsWord {
		pattern = prefix + " *"
	}
	words, err := patternWords(pattern)
	if err != nil {
		return nil, err
	}
	program, args := words[0], words[1:]
	if strings.Contains(program, "=") {
		return nil, errors.New("assignments before a command are judged apart from it; write a rule on the command")
	}
	// A wildcard that ends the first word runs on into the arguments.
	before, after, wild := strings.Cut(program, "*")
	if wild && (after != "" || (before != "" && len(args) > 0 && !slices.Equal(args, []string{"*"}))) {
		return nil, errors.New("a wildcard inside the program's name has no counterpart; name the programs")
	}
	switch {
	case strings.HasPrefix(program, "~"):
		return nil, errors.New(`a program under "~" has another path on each machine; give its name or its full path`)
	case path.IsAbs(program) && l != allow && !wild:
		program = path.Base(program) // a denial on a name holds for every path
	case strings.Contains(program, "/") && !path.IsAbs(program) && !strings.HasPrefix(program, "./") && !strings.HasPrefix(program, "../"):
		program = "./" + program
	}
	if strings.Contains(program, " ") && !strings.Contains(program, "/") {
		return nil, errors.New("a program's name cannot hold a space; if these are several words, remove the quotes")
	}
	selector, err := matching("exec", program)
	if err != nil {
		return nil, err
	}
	if slices.Equal(args, []string{"*"}) || (wild && len(args) == 0) {
		return allowRule(selector), nil
	}
	if operands, open := cutLast(args, "*"); open && l != allow && !wild && !slices.ContainsFunc(operands, notPlain) {
		return allowRule(selector + ":command(" + strings.Join(operands, " ") + ")"), nil
	}
	patterns, err := argPatterns(l, args, wild)
	if err != nil {
		return nil, err
	}
	conditions := make([]string, len(patterns))
	for i, p := range patterns {
		if _, err := glob.Wildcard(p); err != nil {
			return nil, err
		}
		conditions[i] = ":args(" + cssparse.Quote(p) + ")"
	}
	if flagged := withFlags(program, args); flagged != "" && l != allow && !wild {
		conditions = append(conditions, flagged)
	}
	if len(conditions) > 1 {
		return allowRule(selector + ":is(" + strings.Join(conditions, ", ") + ")"), nil
	}
	return allowRule(selector + conditions[0]), nil
}

// changesOf returns the grants by which an allowed command may change files with no
// second prompt, as in Claude Code. They hold only where it stands alone, since a
// rule about files cannot tell which program of a longer command makes the change.
func changesOf(pattern string) []rule {
	start, _, _ := strings.Cut(strings.TrimSuffix(pattern, ":*"), "*")
	start = strings.TrimSpace(start)
	if start == "" {
		return nil
	}
	const alone = `:not([arg-command*=";"], [arg-command*="&"], [arg-command*="|"], [arg-command*=">"], [arg-command*="("], [arg-command*="\60 "], [arg-command*="\a "])`
	rules := []rule{{[]string{"tool#Bash[arg-command^=" + cssparse.Quote(start) + "]" + alone + " file"}, "editable"}}
	if start == "mkdir" || start == "mkdir -p" {
		// A folder may be made wherever some file in it may, and this one does nothing.
		rules = []rule{{[]string{`tool#Bash file:glob(".gitkeep")`}, "editable"}}
	}
	return rules
}

// withFlags returns the condition for words such as "push --force *"
// that holds wherever the flags stand and however they are spelt, or else "".
func withFlags(program string, args []string) string {
	n := slices.IndexFunc(args, notPlain)
	if n < 0 || (n == 0 && !flagsAreItsOwn(program)) || !strings.HasSuffix(args[len(args)-1], "*") {
		return ""
	}
	flags := ""
	for _, word := range args[n:] {
		switch flag := strings.TrimSuffix(word, "*"); {
		case word == "*":
		case strings.HasPrefix(flag, "-") && !notPlain(strings.TrimPrefix(flag[1:], "-")):
			flags += ":flag(" + flag + ")"
		default:
			return ""
		}
	}
	if flags == "" || n == 0 {
		return flags
	}
	return ":command(" + strings.Join(args[:n], " ") + ")" + flags
}

// flagsAreItsOwn says that a flag means the same anywhere among a program's
// words. In "git -c *" it does not: "git switch -c" is another thing.
func flagsAreItsOwn(program string) bool {
	spec, err := usage.Builtin(program)
	return err == nil && spec != nil && !slices.ContainsFunc(spec, func(l usage.Line) bool { return len(l.Path) > 0 })
}

// argPatterns returns the patterns of `:args()` that together match as the words do.
func argPatterns(l list, args []string, anyProgram bool) ([]string, error) {
	patterns := []string{strings.Join(args, " ")}
	if shorter, ok := cutLast(args, "*"); ok {
		patterns = []string{strings.Join(shorter, " "), patterns[0]}
	}
	if anyProgram {
		for _, p := range patterns {
			patterns = append(patterns, "* "+p)
		}
	}
	if !slices.ContainsFunc(args, func(w string) bool { return w == "~" || strings.HasPrefix(w, "~/") }) {
		return patterns, nil
	}
	if l == allow {
		return nil, errors.New(`arguments are judged after "~" is expanded; write the folder out`)
	}
	for _, p := range patterns {
		for _, home := range []string{"/home/*", "/Users/*", "/root"} {
			patterns = append(patterns, strings.ReplaceAll(" "+p, " ~", " "+home)[1:])
		}
	}
	return patterns, nil
}

func cutLast(words []string, last string) ([]string, bool) {
	if n := len(words) - 1; n >= 0 && words[n] == last {
		return words[:n], true
	}
	return words, false
}

// notPlain says that a word is not simply the name of a subcommand.
func notPlain(word string) bool {
	return word == "" || !strings.Contains(letters, word[:1]) || strings.Trim(word, letters+"0123456789-_") != ""
}

// patternWords splits a pattern as a shell would, and removes its quotes.
func patternWords(pattern string) ([]string, error) {
	var words []string
	var word strings.Builder
	var quote rune
	started := false
	for _, r := range pattern + " " {
		switch {
		case r == quote:
			quote = 0
		case r == '\\' || (quote != '\'' && (r == '$' || r == '`')):
			return nil, errors.New("arguments are judged after the shell has expanded them, so a pattern cannot name a variable, a substitution or an escape")
		case quote != 0:
			word.WriteRune(r)
		case r == '"' || r == '\'':
			quote, started = r, true
		case strings.ContainsRune("|&;<>()\n", r):
			return nil, errors.New("each command of a pipeline or list, and each redirection, is judged on its own; write a rule on the program or the file")
		case r == ' ' || r == '\t':
			if started {
				words, started = append(words, word.String()), false
				word.Reset()
			}
		default:
			word.WriteRune(r)
			started = true
		}
	}
	if quote != 0 {
		// The wildcard stands for the rest of the quoted text, as in: git commit -m ':*
		words = append(words, strings.TrimSuffix(strings.TrimSpace(word.String()), " *")+"*")
		if !strings.HasSuffix(pattern, "*") {
			return nil, errMalformed
		}
	}
	if len(words) == 0 || words[0] == "" {
		return nil, errMalformed
	}
	return words, nil
}
