package worldpath

import (
	"path/filepath"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

// Mount is the shape that the table's mounts and the world's share: the folder
// Root, as [MountFolder] reads it, is placed at the id At.
type Mount interface{ ~struct{ At, Root string } }

// MountFolder returns the path of a mount's folder, which is written as an
// absolute path, from "~", from the world's root, or as the name of a harness's
// folder for this project. It follows no links.
func MountFolder(root, written, home string) (string, bool) {
	return mountFolder(harnessProject(root, home), written)
}

func mountFolder(p harness.Project, written string) (string, bool) {
	if harness.NamesFolder(written) {
		return harness.FolderNamed(written, p)
	}
	folder, ok := ExpandHome(filepath.FromSlash(written), p.Home)
	return Join(p.Root, folder), ok
}

func harnessProject(root, home string) harness.Project {
	return harness.Project{Root: root, Home: home, Repository: sync.OnceValue(func() string {
		if c, found := enclosing(root, func(checkout) bool { return true }); found {
			if top, ok := c.main(); ok {
				return top
			}
		}
		return root
	})}
}

// MountOf returns the mount in which an id lies, and what follows the mount's
// own id. The deepest mount wins, and hides what the root has at the same id.
func MountOf[M Mount](mounts []M, id string) (deepest M, rest string, found bool) {
	for _, mount := range mounts {
		inMount, ok := BeneathID(area(mount).At, id)
		if ok && (!found || len(inMount) < len(rest)) {
			deepest, rest, found = mount, inMount, true
		}
	}
	return deepest, rest, found
}

// MountsIn returns the names in a folder that are mounts, or lead to one. The
// disk need not have them.
func MountsIn[M Mount](mounts []M, folder string) []string {
	var names []string
	for _, mount := range mounts {
		if rest, ok := BeneathID(folder, area(mount).At); ok && rest != "" {
			name, _, _ := strings.Cut(rest[1:], "/")
			names = append(names, name)
		}
	}
	return names
}
