package harness

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Imports says which files a harness puts into the model's context by itself. It
// loads those of a folder when it starts there or a tool first reaches into it,
// and with them every file that they name as "@path". No hook is asked.
type Imports struct {
	// Files are looked for in each folder, and every Markdown file beneath Folders.
	Files, Folders []string
	// OnlyLinks says that it follows no "@path", but only a link in such a file's place.
	OnlyLinks bool
	// Setting is a JSON pointer to more names of Files, in its settings.
	Setting string
}

// mentionStart holds what may stand before an "@" that a harness follows: a space,
// or the end of some Markdown. mentionEnds are where the path may then be cut off.
const (
	mentionStart = " \t\r\n\f\v*_~[]>)`|"
	mentionEnds  = "#*_~]<[`\\|,;:!?)'\""
	// maxMention is longer than any path.
	maxMention = 4096
)

// Mentioned returns every path that a harness might take an "@path" in a text for.
// They differ in where a path ends, so one mention may give several.
func Mentioned(text string) []string {
	var paths []string
	for at := 0; at < len(text); at++ {
		if text[at] != '@' || !startsMention(text[:at]) {
			continue
		}
		rest := text[at+1 : min(len(text), at+1+maxMention)]
		if quoted, isQuoted := strings.CutPrefix(rest, `"`); isQuoted {
			path, _, _ := strings.Cut(quoted, `"`)
			paths = append(paths, path)
		}
		// To some, an escaped space is part of the path.
		const escapedSpace = "\x00"
		word := strings.ReplaceAll(rest, `\ `, escapedSpace)
		if end := strings.IndexFunc(word, isSpace); end >= 0 {
			word = word[:end]
		}
		word = strings.ReplaceAll(word, escapedSpace, " ")
		paths = append(paths, word, strings.TrimRight(word, "."))
		for end, r := range word {
			if r == ' ' || strings.ContainsRune(mentionEnds, r) {
				paths = append(paths, word[:end])
			}
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(slices.Compact(paths), func(path string) bool { return path == "" })
}

// isSpace is JavaScript's \s, which has the byte order mark too.
func isSpace(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' }

func startsMention(before string) bool {
	last, _ := utf8.DecodeLastRuneInString(before)
	// A harness may undo the escapes that a model writes by mistake.
	afterEscape := strings.HasSuffix(before, `\n`) || strings.HasSuffix(before, `\t`)
	return before == "" || isSpace(last) || strings.ContainsRune(mentionStart, last) || afterEscape
}

// InlineCommands returns the commands that Claude Code runs as it loads a skill:
// those written !`so`, and those in a block that is fenced with ```!.
func InlineCommands(skill string) []string {
	var commands []string
	for _, pattern := range []string{"(?s)```!(.*?)```", "(?:^|\\s)!`([^`]+)`"} {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(skill, -1) {
			commands = append(commands, strings.TrimSpace(match[1]))
		}
	}
	return commands
}
