// Package packs holds the policies that are built into umwelt, which a policy
// takes in with `@import "umwelt:NAME"`. Each is a file of this folder.
package packs

import (
	"embed"
	"fmt"
	"strings"
)

// Prefix starts a pack's name in an @import, and wherever one of its rules is cited.
const Prefix = "umwelt:"

// Mount places a folder of the machine at an id.
type Mount struct{ At, Root string }

// Outside returns the projections by whose ids the packs speak of what lies outside the repository.
func Outside() []Mount {
	return []Mount{{At: temporary, Root: "/tmp"}, {At: "/.home", Root: "~"}, {At: "/.outside", Root: "/"}}
}

// String returns the mount as an entry of a world's `projections`.
func (m Mount) String() string {
	classes := ""
	if m.At == temporary {
		// A class costs the table less than a second pattern in each rule about these files.
		classes = ", classes: [temporary]"
	}
	return fmt.Sprintf("{type: file, root: %q, at: %s%s}", m.Root, m.At, classes)
}

const temporary = "/.temporary"

const extension = ".umw"

//go:embed *.umw
var files embed.FS

// Names returns the packs' names, sorted and without the prefix.
func Names() []string {
	entries, _ := files.ReadDir(".") // an embedded folder can always be read
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), extension)
	}
	return names
}

// Text returns a pack, and whether there is one with that name.
func Text(name string) (string, bool) {
	text, err := files.ReadFile(name + extension)
	// A checkout on Windows may have changed the line endings, but a digest must be the same everywhere.
	return strings.ReplaceAll(string(text), "\r\n", "\n"), err == nil
}

// Summary returns the first line of a pack's opening comment.
func Summary(name string) string {
	text, _ := Text(name)
	line, _, _ := strings.Cut(text, "\n")
	return strings.TrimSpace(strings.TrimSuffix(strings.TrimPrefix(line, "/*"), "*/"))
}
