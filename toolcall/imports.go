package toolcall

import (
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/system"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/jsonc"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A harness loads files such as CLAUDE.md by itself, with all that they import, when
// a tool reaches into their folder. So such a call reads those imports too.

const (
	// maxImportDepth is past the depth to which any harness follows imports.
	maxImportDepth = 6
	// maxImporter is the size in bytes of the largest file whose imports are looked for.
	maxImporter = 8 << 20
	// maxMentions is how many paths the files of one call may mention.
	maxMentions = 50_000
)

// A draft is what a file is about to hold.
type draft struct {
	// paths are the real paths that the file may have.
	paths []string
	// text returns the new text, given the old, and whether that can be told.
	text func(old string) (string, bool)
}

// loadsImports judges what the harness loads for the files that the call has reached.
func (c *toolCall) loadsImports(e *harness.Effect) {
	// It takes a plain `cat` for a read, but not one that has been rewritten for the sandbox.
	isCommand := harness.IsShell(c.contexts[0].Tool)
	if c.denied() || (isCommand && c.inSandbox()) {
		return
	}
	var folders []string
	for _, access := range c.result.Accesses {
		path, placed := c.Path(access.Request.ID)
		if access.Request.Type != "file" || !placed || (isCommand && access.Request.Access != checker.Read) {
			continue
		}
		// Only an incidental access can be to a folder itself.
		if !access.Incidental {
			path = filepath.Dir(path)
		}
		folders = append(folders, path)
	}
	c.importsAbove(e.ImportsOf(), folders, c.draft(e))
}

// draft returns what a call writes, if it does.
func (c *toolCall) draft(e *harness.Effect) (d draft) {
	if len(e.Text) == 0 {
		return d
	}
	d.paths = c.written
	text, replaced := strings.Join(c.optional(e.Text...), "\n"), strings.Join(c.optional(e.Replaced...), "\n")
	d.text = func(old string) (string, bool) {
		if replaced == "" {
			return text, true
		}
		// The harness matches across line ends, and failing that guesses at the place.
		unix := strings.NewReplacer("\r\n", "\n")
		old, replaced := unix.Replace(old), unix.Replace(replaced)
		return strings.ReplaceAll(old, replaced, text), strings.Contains(old, replaced)
	}
	return d
}

// importsAbove judges the imports of the files that a harness loads in some folders,
// and in those above them up to the root.
func (t *tracker) importsAbove(h *harness.Harness, folders []string, d draft) {
	names := slices.Concat(h.Imports.Files, t.configuredNames(h))
	var loaded []string
	seen := map[string]bool{}
	for _, folder := range folders {
		for ; !seen[folder] && worldpath.Within(folder, t.root); folder = filepath.Dir(folder) {
			seen[folder] = true
			near := neighbourhood{folder: folder}
			for _, name := range names {
				// What is not there matters only if the call writes it.
				if len(d.paths) > 0 || near.mayHold(name) {
					loaded = append(loaded, filepath.Join(folder, name))
				}
			}
			for _, name := range h.Imports.Folders {
				if len(d.paths) > 0 || near.mayHold(name) {
					loaded = append(loaded, markdownBeneath(filepath.Join(folder, name), d)...)
				}
			}
		}
	}
	loaded = slices.DeleteFunc(loaded, func(path string) bool {
		info, err := os.Lstat(path)
		if err == nil && worldpath.IsLink(info.Mode()) {
			t.linkedInstructions(path, names)
		}
		return err != nil && !t.drafts(d, path)
	})
	if !h.Imports.OnlyLinks {
		t.followImports(loaded, d)
	}
}

// A neighbourhood looks for the names that a harness loads in one folder. Few are there,
// and several lie in one subfolder, such as ".claude".
type neighbourhood struct{ folder, missing string }

// mayHold says whether the first part of a relative path is in the folder.
func (n *neighbourhood) mayHold(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	switch {
	case first == "" || strings.Contains(name, ".."):
		// A harness's settings may give any text, which means what is left once it is cleaned.
		return true
	case first == n.missing:
		return false
	}
	_, err := system.ModeOf(n.folder + separator + first)
	if err != nil {
		n.missing = first
	}
	return err == nil
}

// drafts says whether a draft is of the file that a path leads to.
func (t *tracker) drafts(d draft, path string) bool {
	// Most paths are told apart by name, with no look at the disk.
	sameName := func(other string) bool { return strings.EqualFold(filepath.Base(other), filepath.Base(path)) }
	if !slices.ContainsFunc(d.paths, sameName) {
		return false
	}
	at, err := t.paths.Resolve(path, true)
	return err == nil && slices.ContainsFunc(d.paths, func(other string) bool { return strings.EqualFold(other, at.Path) })
}

// configuredNames returns the further names that a harness's settings have it load.
func (t *tracker) configuredNames(h *harness.Harness) (names []string) {
	if h.Imports.Setting == "" {
		return nil
	}
	for _, file := range []string{filepath.Join(t.cwd, h.Settings.File), filepath.Join(h.HomeFolder(t.paths.Home()), filepath.Base(h.Settings.File))} {
		// The harness does not start with settings that cannot be read.
		text, _ := textfile.Bytes(file, jsonc.MaxSize)
		settings, err := jsonc.Parse(string(text))
		if err != nil || settings.Find(h.Imports.Setting) == nil {
			continue
		}
		listed, _ := items(json.RawMessage(jsonc.Plain(settings.Find(h.Imports.Setting))))
		for _, raw := range listed {
			if name, ok := stringOf(raw); ok {
				names = append(names, strings.TrimSpace(name))
			}
		}
	}
	return names
}

// markdownBeneath returns the Markdown files beneath a folder, with the draft if it will be one.
func markdownBeneath(folder string, d draft) (paths []string) {
	seen := map[string]bool{}
	var enter func(folder string)
	enter = func(folder string) {
		realPath, err := filepath.EvalSymlinks(folder)
		if err != nil || seen[realPath] {
			return
		}
		seen[realPath] = true
		entries, _ := os.ReadDir(folder) // what cannot be listed is not loaded either
		for _, e := range entries {
			if path := filepath.Join(folder, e.Name()); e.IsDir() || !isMarkdown(path) {
				enter(path)
			} else {
				paths = append(paths, path)
			}
		}
	}
	if _, err := os.Lstat(folder); err == nil {
		enter(folder)
	}
	for _, path := range d.paths {
		if worldpath.Within(path, folder) && isMarkdown(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

func isMarkdown(path string) bool { return strings.EqualFold(filepath.Ext(path), ".md") }

// linkedInstructions judges the file to which a loaded name is a link.
func (t *tracker) linkedInstructions(link string, names []string) {
	at, err := t.paths.Resolve(link, true)
	if err != nil || !at.Exists {
		return
	}
	// People share instructions between projects in this way, under the same name.
	name := filepath.Base(at.Path)
	isShared := !worldpath.Within(at.Path, t.root) && (name == filepath.Base(link) || slices.Contains(names, name))
	if !isShared {
		t.imported(at, t.display(link)+" is a link to it")
	}
}

// followImports judges what some files import, and what that imports in turn.
func (t *tracker) followImports(files []string, d draft) {
	seen, mentions := map[string]bool{}, 0
	for depth := 0; depth < maxImportDepth && len(files) > 0; depth++ {
		var next []string
		for _, file := range files {
			if seen[file] || t.denied() {
				continue
			}
			seen[file] = true
			standing, added := t.mentionedIn(file, d)
			mentions += len(standing) + len(added)
			if mentions > maxMentions {
				t.unknown("the harness's instructions mention too many files to judge")
				return
			}
			// The harness goes from the name by which it found the file, or from the real one.
			folders := []string{filepath.Dir(file)}
			if at, err := t.paths.Resolve(file, true); err == nil && filepath.Dir(at.Path) != folders[0] {
				folders = append(folders, filepath.Dir(at.Path))
			}
			for _, folder := range folders {
				why := t.display(file) + " imports it"
				next = slices.Concat(next, t.mentions(standing, folder, why, false), t.mentions(added, folder, why, true))
			}
		}
		files = next
	}
}

// mentionedIn returns the paths that a file will mention: those that it does now,
// and those that the draft adds.
func (t *tracker) mentionedIn(file string, d draft) (standing, added []string) {
	text := t.importerText(file)
	standing = harness.Mentioned(text)
	at, err := t.paths.Resolve(file, true)
	if err != nil || !t.drafts(d, at.Path) {
		return standing, nil
	}
	text, certain := d.text(text)
	if !certain {
		t.unknown(fmt.Sprintf("the harness loads %s, and the text to replace is not in it exactly", t.display(file)))
	}
	before := standing
	standing = nil
	for _, path := range harness.Mentioned(text) {
		if _, had := slices.BinarySearch(before, path); had {
			standing = append(standing, path)
		} else {
			added = append(added, path)
		}
	}
	return standing, added
}

// importerText returns the text of a file that a harness loads, or "" if there is none.
func (t *tracker) importerText(path string) string {
	// To open a pipe would block.
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return "" // nor can the harness read it
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxImporter+1))
	if err != nil || len(text) > maxImporter {
		t.unknown(fmt.Sprintf("the harness loads %s, which is too large to search for imports", t.display(path)))
	}
	return string(text)
}

// mentions judges the files that some "@path"s name from a folder, and returns their
// paths. Those outside the root count only if the call itself names them: otherwise
// they are a person's own, and the harness asks about them or leaves them out.
func (t *tracker) mentions(mentioned []string, folder, why string, byCall bool) (files []string) {
	for _, text := range mentioned {
		expanded, _ := worldpath.ExpandHome(text, t.paths.Home())
		path := filepath.Clean(worldpath.Join(folder, expanded))
		// Most are no files at all, but the names of people and packages.
		if info, err := os.Stat(path); err != nil || info.Mode().Type() == fs.ModeDir {
			continue
		}
		at, err := t.paths.Resolve(path, true)
		if err == nil && (byCall || worldpath.Within(path, t.root) || worldpath.Within(at.Path, t.root)) {
			t.imported(at, why)
			files = append(files, path)
		}
	}
	return files
}

// imported judges a read that the harness makes by itself, and says why it does.
func (t *tracker) imported(at location, why string) {
	before, decided := t.result.Decision, t.decided
	t.fileAt(checker.Read, location{Path: at.Path, Mode: at.Mode, Exists: true}, incidental)
	switch d := &t.result.Decision; {
	case d.Verdict != checker.Allow && (d.Verdict < before.Verdict || !decided):
		d.Reason = fmt.Sprintf("%s (the harness would load it, since %s)", d.Reason, why)
	case decided:
		*d = before // the call's own decision tells more
	}
}

// display returns a path as a message shows it: from the root, if it lies there.
func (t *tracker) display(path string) string {
	if rel, ok := worldpath.Rel(t.root, path); ok {
		return filepath.ToSlash(rel)
	}
	return path
}

// starts judges what a harness loads as it starts in the call's folder.
func (t *tracker) starts(name string) {
	h, err := harness.Find(name)
	if err != nil {
		t.refuse(err.Error())
		return
	}
	t.keepLowest(checker.Decision{Verdict: checker.Allow, Cause: checker.Initial, Reason: "its instructions import nothing that is hidden"})
	if at, ok := t.locate(t.cwd, true); ok && h.Imports != nil {
		t.importsAbove(h, []string{at.Path, t.root}, draft{})
	}
}
