package ripgrep

import (
	"os"
	"path/filepath"
	"strings"
)

// maxIgnoreFile is the size in bytes past which an ignore file is taken to bring back every file.
const maxIgnoreFile = 8 << 20

// ignoreFiles are in order of precedence. The last two are git's.
var ignoreFiles = [...]string{".rgignore", ".ignore", ".gitignore", ".git/info/exclude"}

const firstGitFile = 2

// Ignores holds the ignore files of one folder and of those above it. Nil has none.
type Ignores struct {
	parent         *Ignores
	prefix         string
	rules          [len(ignoreFiles)][]pattern
	isRepo, inRepo bool
}

// Above reads the ignore files of the folders above dir.
func Above(dir string) *Ignores {
	parent := filepath.Dir(dir)
	if parent == dir {
		return nil
	}
	return Above(parent).Enter(parent, func(name string) bool {
		_, err := os.Lstat(filepath.Join(parent, name))
		return err == nil
	})
}

// Enter adds the ignore files of dir, in which has finds names.
func (l *Ignores) Enter(dir string, has func(name string) bool) *Ignores {
	const separator = string(filepath.Separator)
	next := Ignores{parent: l, prefix: strings.TrimSuffix(dir, separator) + separator, isRepo: has(".git")}
	next.inRepo = next.isRepo || (l != nil && l.inRepo)
	found := next.isRepo
	for i, name := range ignoreFiles {
		first, _, _ := strings.Cut(name, "/")
		if (i < firstGitFile || next.inRepo) && has(first) {
			next.rules[i], found = readIgnoreFile(filepath.Join(dir, name)), true
		}
	}
	if !found {
		return l
	}
	return &next
}

func readIgnoreFile(name string) []pattern {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	} else if info.Size() > maxIgnoreFile {
		return []pattern{parse("!*", Skipped, Chosen)}
	}
	text, _ := os.ReadFile(name) // what cannot be read skips nothing
	var rules []pattern
	for line := range strings.Lines(strings.TrimPrefix(string(text), "\ufeff")) {
		line = strings.TrimRight(line, "\r\n")
		if !strings.HasSuffix(line, `\ `) {
			line = strings.TrimRight(line, " \t")
		}
		if line != "" && line[0] != '#' {
			rules = append(rules, parse(line, Skipped, Chosen))
		}
	}
	return rules
}

// Match says what the files say of a path beneath their folders.
func (l *Ignores) Match(file string, dir bool) Mention { return l.match(0, file, dir) }

// MatchGit is [Ignores.Match] by the files that git reads too.
func (l *Ignores) MatchGit(file string, dir bool) Mention { return l.match(firstGitFile, file, dir) }

func (l *Ignores) match(first int, file string, dir bool) Mention {
	for kind := first; kind < len(ignoreFiles); kind++ {
		for level := l; level != nil; level = level.parent {
			// A link may have led out of the folder.
			if rel, ok := strings.CutPrefix(file, level.prefix); ok {
				if m := last(level.rules[kind], filepath.ToSlash(rel), dir); m != Unmentioned {
					return m
				}
			}
			if kind >= firstGitFile && level.isRepo {
				break
			}
		}
	}
	return Unmentioned
}
