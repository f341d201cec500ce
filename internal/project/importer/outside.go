package importer

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file places the paths that lie outside the project.

// locate returns the real path of a folder as the settings write it, and its id.
func (im *importer) locate(written string) (realPath, id string, err error) {
	disk := worldpath.New(im.target.Root, append(packs.Outside(), im.mounts...), worldpath.Options{Home: im.target.Home})
	if path, ok := worldpath.MountFolder(im.target.Root, written, im.target.Home); ok {
		at, err := disk.Resolve(path, true)
		if id, found := disk.ID(at.Path); found && err == nil {
			return at.Path, id, nil
		}
	}
	return "", "", errors.New("the path cannot be followed on this machine; write a rule about it by hand")
}

// fromRoot respells a pattern that starts with "//", "~" or ".." as one on ids.
func (im *importer) fromRoot(pattern string) (respelt string, outside bool, err error) {
	switch {
	case strings.HasPrefix(pattern, "//"):
		pattern = pattern[1:]
	case !strings.HasPrefix(pattern, "~") && !strings.HasPrefix(pattern, "../"):
		return pattern, false, nil
	}
	folder, rest := pattern, ""
	if wild := strings.IndexAny(pattern, `*?[\`); wild >= 0 {
		slash := strings.LastIndexByte(pattern[:wild], '/') + 1
		folder, rest = pattern[:slash], "/"+pattern[slash:]
	}
	_, id, err := im.locate(folder)
	return strings.TrimSuffix(id, "/") + rest, true, err
}

// additionalFolders carries over the folders that Claude Code treats like the project.
func (im *importer) additionalFolders(folders *hujson.Value) {
	if folders == nil {
		return
	}
	array, ok := folders.Value.(*hujson.Array)
	if !ok {
		im.notes.Warnf("malformed", im.span(folders), `"additionalDirectories" must be a list of folders`)
		return
	}
	for i := range array.Elements {
		written, _ := text(&array.Elements[i])
		realPath, id, err := im.locate(written)
		switch {
		case written == "" || err != nil:
			im.notes.Warnf("not-carried", im.span(&array.Elements[i]), "not carried over: this is no folder that can be found")
		case worldpath.Within(realPath, im.target.Root):
			// It is in the project already.
		case im.mayMount(written, realPath):
			at := fmt.Sprintf("/.beside/%d", len(im.mounts)+1)
			if name := filepath.Base(realPath); !notPlain(name) && !slices.ContainsFunc(im.mounts, func(m packs.Mount) bool { return m.At == "/.beside/"+name }) {
				at = "/.beside/" + name
			}
			im.mounts = append(im.mounts, packs.Mount{At: at, Root: filepath.ToSlash(written)})
		case im.target.HasBase:
			fmt.Fprintf(&im.out, "\nfile:glob(%s) { visible: true; editable: true; }\n", cssparse.Quote(glob.Escape(id)+"/"))
		default:
			fmt.Fprintf(&im.out, "\n@layer allow { file:glob(%s) { visible: true; } }\n", cssparse.Quote(glob.Escape(id)+"/"))
		}
	}
}

// mayMount says that a folder can have a projection of its own. Its files then
// have other ids, which must not take them from the rules about credentials.
func (im *importer) mayMount(written, realPath string) bool {
	inHome, _ := worldpath.Rel(im.target.Home, realPath)
	holdsCredentials := worldpath.Within(im.target.Home, realPath) || strings.HasPrefix(inHome, ".") || strings.HasPrefix(inHome, "Library")
	isPortable := strings.HasPrefix(written, "../") || strings.HasPrefix(written, "~/")
	return isPortable && !holdsCredentials && !strings.ContainsAny(written, `*${}\`)
}
