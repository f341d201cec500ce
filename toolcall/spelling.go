package toolcall

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxReadings is how many texts tools may make of one path. An honest one has a few.
const maxReadings = 64

// named judges a path that a tool is given as text.
func (t *tracker) named(text, dir string, e shell.File) {
	for _, path := range t.spellings(text, dir, e.Access) {
		e.Path = shell.Path{Text: path}
		t.file(e)
	}
}

// tidied returns what a tool may make of a path in one step, before it opens it.
func tidied(text string) []string {
	forms := []string{strings.Trim(strings.TrimSpace(text), `"'`), strings.ReplaceAll(text, "\x00", "")}
	if decoded, err := url.PathUnescape(text); err == nil {
		forms = append(forms, decoded)
	}
	if path, ok := fileURLPath(text); ok {
		forms = append(forms, path)
	}
	// It drops ".." by the letter, where the kernel would follow a link first.
	if strings.Contains(text, "..") {
		forms = append(forms, filepath.Clean(text))
	}
	// It takes "@" for the mark with which people mention a file.
	if rest, marked := strings.CutPrefix(text, "@"); marked {
		forms = append(forms, strings.TrimLeft(rest, `/\`))
	}
	return forms
}

// readings returns a text and all that tools may make of it, in any order of steps.
func (t *tracker) readings(text string) []string {
	readings := []string{text}
	for i := 0; i < len(readings); i++ {
		for _, form := range tidied(readings[i]) {
			if !slices.Contains(readings, form) {
				readings = append(readings, form)
			}
		}
		if len(readings) > maxReadings {
			t.refuse("the path can be read in too many ways; write it plainly")
			return readings[:1]
		}
	}
	return readings
}

// spellings returns the absolute paths that a tool may take a text for. The
// first is the kernel's reading. The others are those of [tracker.readings] that
// name a file, or would make one.
func (t *tracker) spellings(text, dir string, access checker.Access) []string {
	if text == "." {
		return []string{dir}
	}
	if user, _, nested := strings.Cut(text, "/"); nested && len(user) > 1 && user[0] == '~' {
		t.unknown("the path may start from another user's home")
	}
	var paths, places []string
	keep := func(path string) {
		at, err := t.paths.Resolve(path, true)
		isAnother := err == nil && !slices.Contains(places, at.Path) && (at.Exists || access == checker.Write)
		if len(paths) == 0 || isAnother {
			paths, places = append(paths, path), append(places, at.Path)
		}
	}
	for _, reading := range t.readings(text) {
		expanded, ok := worldpath.ExpandHome(reading, t.paths.Home())
		if !ok {
			t.refuse("the home folder is not known, so \"~\" cannot be followed")
			return nil
		}
		path := worldpath.Join(dir, expanded)
		keep(path)
		if strings.Contains(path, "..") {
			keep(filepath.Clean(path))
		}
		if expanded != reading {
			if _, err := os.Lstat(worldpath.Join(dir, "~")); err == nil {
				keep(worldpath.Join(dir, reading))
			}
		}
	}
	return paths
}
