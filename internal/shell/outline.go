package shell

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxOutlinedWord is how many bytes of one word an outline keeps.
const maxOutlinedWord = 400

// Outline returns a command that does nothing, but shows every simple command of a
// script: "if false; then rm -r x; git push; fi". A harness matches the user's own
// rules against a command's text, so a rewritten command starts with this.
//
// It is empty if the script has no simple command, and fails if the script does not
// parse. Each word is plain or safely quoted, so that no shell can read it otherwise.
func Outline(script string) (string, error) {
	file, err := syntax.NewParser().Parse(&shallowReader{text: script}, "")
	if err != nil {
		return "", err
	}
	var outline strings.Builder
	seen := map[string]bool{}
	syntax.Walk(file, func(node syntax.Node) bool {
		if stmt, ok := node.(*syntax.Stmt); ok {
			if line := outlineOf(stmt, script); line != "" && !seen[line] {
				seen[line] = true
				outline.WriteString(line + "; ")
			}
		}
		return true
	})
	if outline.Len() == 0 {
		return "", nil
	}
	return "if false; then " + outline.String() + "fi", nil
}

// outlineOf returns a statement's words, and the files to which it is redirected.
func outlineOf(stmt *syntax.Stmt, script string) string {
	source := func(node syntax.Node) string {
		end := min(int(node.End().Offset()), len(script))
		return inertWord(script[min(int(node.Pos().Offset()), end):end])
	}
	var words []string
	switch cmd := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		for _, word := range cmd.Args {
			words = append(words, source(word))
		}
	case *syntax.DeclClause:
		words = append(words, cmd.Variant.Value)
		for _, assignment := range cmd.Args {
			words = append(words, source(assignment))
		}
	}
	// After an assignment such a word is a program's name, but here it would be syntax.
	if len(words) > 0 && isReserved(words[0]) {
		words[0] = "'" + words[0] + "'"
	}
	for _, redirect := range stmt.Redirs {
		operator := ">"
		switch redirect.Op {
		case syntax.RdrIn:
			operator = "<"
		case syntax.RdrOut, syntax.AppOut, syntax.RdrInOut, syntax.RdrClob, syntax.RdrAll, syntax.AppAll:
		default:
			continue
		}
		if len(words) == 0 {
			words = append(words, "true")
		}
		words = append(words, operator, source(redirect.Word))
	}
	return strings.Join(words, " ")
}

// isReserved says whether bash or zsh takes a word for syntax at the start of a command.
func isReserved(word string) bool {
	return syntax.IsKeyword(word) || oneOf(word, "elif", "end", "foreach", "repeat", "nocorrect", "noglob")
}

// inertWord returns a word's source if every shell takes it for that one word, and
// otherwise the source in quotes.
func inertWord(source string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@%=~*?$"
	var quote rune
	inert := source != "" && len(source) <= maxOutlinedWord && !strings.Contains(source, "$'") && !strings.HasSuffix(source, "=")
	for _, r := range source {
		switch {
		case r < ' ' || r == '\\':
			inert = false
		case r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			quote = r
		case quote == 0:
			inert = inert && strings.ContainsRune(plain, r)
		case quote == '"':
			inert = inert && !strings.ContainsRune("`!({[", r)
		}
	}
	if inert && quote == 0 {
		return source
	}
	// A rule speaks of words, and never of the quotes that made this one unsafe.
	text := strings.Map(func(r rune) rune {
		switch {
		case strings.ContainsRune(`'"\`, r):
			return -1
		case r < ' ':
			return ' '
		}
		return r
	}, source[:min(len(source), maxOutlinedWord)])
	return "'" + text + "'"
}
