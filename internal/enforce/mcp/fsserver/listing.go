package fsserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf16"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

const (
	fileTag, folderTag   = "[FILE] ", "[DIR] "
	nameWidth, sizeWidth = 30, 10
	noMatches            = "No matches found"
)

var errFormat = errors.New("umwelt withheld the listing: it is not in the filesystem server's format, so hidden files cannot be taken out")

// Lists reports whether a tool's answer names files that the call did not.
func Lists(tool string) bool {
	return slices.Contains([]string{"list_directory", "list_directory_with_sizes", "directory_tree", "search_files"}, unprefixed(tool))
}

// unprefixed returns a tool's name without what a gateway to several servers puts before it.
func unprefixed(tool string) string {
	name, _ := harness.FilesystemTool(tool)
	return cmp.Or(name, tool)
}

// Filter rewrites a tool's listing of a folder without the files for which shows
// is false. A name may hold a newline, so the text alone cannot be trusted to
// say where one ends: only names that are on the disk are written.
func Filter(tool, dir, text string, shows func(path string) bool) (string, error) {
	switch tool = unprefixed(tool); tool {
	case "directory_tree":
		return tree(dir, text, shows)
	case "search_files":
		return matches(dir, text, shows)
	}
	return listing(dir, text, tool == "list_directory_with_sizes", shows)
}

type row struct {
	text  string
	place int
}

func listing(dir, text string, sizes bool, shows func(string) bool) (string, error) {
	if (sizes && !strings.Contains(text, "\nCombined size: ")) ||
		(!sizes && text != "" && !strings.HasPrefix(text, fileTag) && !strings.HasPrefix(text, folderTag)) {
		return "", errFormat
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", errFormat
	}
	// Each entry is brought onto one line, so that no part of a name passes for another entry.
	heads := make([]string, len(entries))
	oneLine := func(head string) string { return strings.ReplaceAll(head, "\n", "\x00") }
	text = "\n" + text
	for i, e := range entries {
		heads[i] = headOf(e, sizes)
		if strings.Contains(e.Name(), "\n") {
			text = strings.Replace(text, "\n"+heads[i], "\n"+oneLine(heads[i]), 1)
		}
	}
	places := map[string]int{}
	for i, line := range strings.Split(text, "\n") {
		if sizes && strings.HasPrefix(line, fileTag) {
			line = line[:max(0, len(line)-sizeWidth)]
		}
		places[line] = i
	}
	var rows []row
	var files, folders int
	var total int64
	for i, e := range entries {
		head, path := heads[i], filepath.Join(dir, e.Name())
		place, listed := places[oneLine(head)]
		if !listed || !shows(path) {
			continue
		}
		if e.IsDir() {
			folders++
		} else if files++; sizes {
			var size int64
			if info, err := os.Stat(path); err == nil {
				size = info.Size()
			}
			head, total = fmt.Sprintf("%s%*s", head, sizeWidth, sizeText(size)), total+size
		}
		rows = append(rows, row{head, place})
	}
	slices.SortStableFunc(rows, func(a, b row) int { return cmp.Compare(a.place, b.place) })
	var lines []string
	for _, r := range rows {
		lines = append(lines, r.text)
	}
	if sizes {
		lines = append(lines, "", fmt.Sprintf("Total: %d files, %d directories", files, folders), "Combined size: "+sizeText(total))
	}
	return strings.Join(lines, "\n"), nil
}

// headOf returns an entry as the server writes it, up to its size.
func headOf(e os.DirEntry, sizes bool) string {
	head := fileTag + e.Name()
	if e.IsDir() {
		head = folderTag + e.Name()
	}
	if sizes {
		head += strings.Repeat(" ", max(0, nameWidth-len(utf16.Encode([]rune(e.Name()))))+1)
	}
	return head
}

func sizeText(size int64) string {
	amount, units := float64(size), []string{"B", "KB", "MB", "GB", "TB"}
	if size < 1024 {
		return fmt.Sprint(size, " B")
	}
	for amount >= 1024 && len(units) > 1 {
		amount, units = amount/1024, units[1:]
	}
	// The server rounds a tie up, and fmt would round it to even.
	return fmt.Sprintf("%.2f %s", math.Round(amount*100)/100, units[0])
}

type node struct {
	Name     string `json:"name"`
	Type     string `json:"type"`
	Children []node `json:"children,omitzero"`
}

func tree(dir, text string, shows func(string) bool) (string, error) {
	var nodes []node
	if json.Unmarshal([]byte(text), &nodes) != nil {
		return "", errFormat
	}
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(prune(dir, nodes, shows))
	return strings.TrimSuffix(out.String(), "\n"), err
}

func prune(dir string, nodes []node, shows func(string) bool) []node {
	kept := []node{}
	for _, n := range nodes {
		path := filepath.Join(dir, n.Name)
		if filepath.Base(path) != n.Name || (n.Type != "file" && n.Type != "directory") || !exists(path) || !shows(path) {
			continue
		}
		if n.Children != nil {
			n.Children = prune(path, n.Children, shows)
		}
		kept = append(kept, n)
	}
	return kept
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func matches(dir, text string, shows func(string) bool) (string, error) {
	if text == noMatches {
		return text, nil
	}
	resolved, err := filepath.EvalSymlinks(dir)
	start := strings.TrimSuffix(resolved, string(filepath.Separator)) + string(filepath.Separator)
	if err != nil || !strings.HasPrefix(text, start) {
		return "", errFormat
	}
	var kept []string
	seen := map[string]bool{}
	for rest := range strings.SplitSeq(text[len(start):], "\n"+start) {
		if path := filepath.Join(dir, rest); filepath.IsLocal(rest) && filepath.Clean(rest) == rest && !seen[rest] && exists(path) && shows(path) {
			kept, seen[rest] = append(kept, start+rest), true
		}
	}
	return cmp.Or(strings.Join(kept, "\n"), noMatches), nil
}

// Failure returns the text to show of a listing's error. One that arose beneath
// the folder names a file that may be hidden.
func Failure(dir, text string) string {
	resolved, _ := filepath.EvalSymlinks(dir)
	// The server's own folders, which end this error, may lie beneath it too.
	if strings.HasPrefix(text, "Access denied - path outside allowed directories: "+dir+" not in ") {
		return text
	}
	for _, folder := range []string{dir, cmp.Or(resolved, dir)} {
		if strings.Contains(text, folder+string(filepath.Separator)) {
			return "something beneath the folder could not be listed; list its subfolders one by one"
		}
	}
	return text
}
