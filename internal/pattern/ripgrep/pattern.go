// Package ripgrep predicts which files a search by ripgrep opens, whether a
// harness's tool or a command starts it. Where in doubt, a file is opened.
//
// That is not what a world leaves out, which internal/pattern/gitignore says: here
// .gitignore counts only inside a repository, .ignore, .rgignore and --glob can
// bring files back, and a pattern may hold {a,b}.
package ripgrep

import (
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
)

// Mention is what a set of patterns says of a file.
type Mention uint8

// A file that is Chosen is opened even if it is hidden.
const (
	Unmentioned Mention = iota
	Skipped
	Chosen
)

// The bounds of a glob that is matched. Each choice from braces is a match of its own.
const (
	maxGlob    = 4096
	maxChoices = 1024
)

// Matchable says that a glob is well-formed, and cheap enough to match. Of any
// other, the caller must assume whatever opens more files.
func Matchable(glob string) bool { return !costly(glob) && doublestar.ValidatePattern(glob) }

func costly(glob string) bool {
	// An escaped "}" or one in a class closes nothing, so commas count up to the next "{".
	choices := 1
	for _, group := range strings.Split(glob, "{")[1:] {
		choices = min(choices*(strings.Count(group, ",")+1), maxChoices+1)
	}
	return len(glob) > maxGlob || choices > maxChoices
}

// A pattern is a line of an ignore file, or the value of --glob.
type pattern struct {
	text              string
	says              Mention
	anchored, dirOnly bool
	matchable         bool
}

// parse reads a pattern that says plain, or else the opposite if it starts with "!".
func parse(line string, plain, negated Mention) pattern {
	p := pattern{says: plain}
	if rest, ok := strings.CutPrefix(line, "!"); ok {
		line, p.says = rest, negated
	}
	line, p.dirOnly = strings.CutSuffix(line, "/")
	p.anchored = strings.Contains(line, "/")
	p.text = strings.TrimPrefix(line, "/")
	if strings.HasSuffix(p.text, "/**") {
		p.text += "/*" // all beneath the folder, and not the folder itself
	}
	p.matchable = Matchable(p.text)
	return p
}

func (p pattern) matches(rel string, dir bool) bool {
	if !p.anchored {
		rel = path.Base(rel)
	}
	// To ripgrep, ? and [] match a byte.
	if !p.matchable || (strings.ContainsAny(p.text, "?[") && utf8.RuneCountInString(rel) != len(rel)) {
		return p.says == Chosen
	}
	return doublestar.MatchUnvalidated(p.text, rel) && (dir || !p.dirOnly)
}

// last returns what the last pattern that matches says.
func last(patterns []pattern, rel string, dir bool) Mention {
	for _, p := range slices.Backward(patterns) {
		if p.matches(rel, dir) {
			return p.says
		}
	}
	return Unmentioned
}

// Search is what narrows or widens the search of one folder.
type Search struct {
	// Globs and Types are the values of --glob and --type.
	Globs, Types []string
	// Folder is the path to the folder from where ripgrep runs, which is where a
	// glob with a slash starts. It is absolute if that place is not known.
	Folder string
}

// Filters returns, for paths from the folder, whether an entry is searched at
// all, and whether it is even if it is ignored or hidden.
func (s Search) Filters() (keep, force func(rel string, dir bool) bool) {
	folder, adrift := strings.CutPrefix(s.Folder, "/")
	var globs []pattern
	for _, glob := range s.Globs {
		p := parse(glob, Chosen, Skipped)
		if adrift && p.anchored {
			if p.says == Skipped && !strings.HasPrefix(p.text, "**/") {
				continue
			}
			p.text = "**/" + p.text
		}
		globs = append(globs, p)
	}
	selective := slices.ContainsFunc(globs, func(p pattern) bool { return p.says == Chosen })
	keep = func(rel string, dir bool) bool {
		if m := last(globs, path.Join(folder, rel), dir); m != Unmentioned {
			return m == Chosen
		}
		return dir || (!selective && (len(s.Types) == 0 || slices.ContainsFunc(s.Types, func(t string) bool { return hasType(path.Base(rel), t) })))
	}
	return keep, func(rel string, dir bool) bool { return last(globs, path.Join(folder, rel), dir) == Chosen }
}
