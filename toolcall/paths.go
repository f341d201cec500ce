package toolcall

import (
	"path/filepath"
	"runtime"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

const (
	separator = string(filepath.Separator)
	windows   = runtime.GOOS == "windows"
)

type location = worldpath.Location

// mapPaths finds the world's root and its mounts on the disk.
func (j *Judge) mapPaths(root string, opts Options) error {
	root, err := worldpath.RealRoot(root, false)
	if err != nil {
		return err
	}
	known := root
	if inputs := j.table.Inputs(); len(inputs) > 0 {
		known = filepath.Join(root, inputs[0].Path)
	}
	j.ignoreCase = opts.IgnoreCase || worldpath.DiskIgnoresCase(known)
	if j.ignoreCase {
		if root, err = worldpath.RealRoot(root, true); err != nil {
			return err
		}
	}
	absent := func(id string) bool {
		return j.table.Check(&checker.Request{Access: checker.Read, Type: "file", ID: id}).Cause == checker.Absent
	}
	j.root = root
	j.paths = worldpath.New(root, j.table.Mounts(), worldpath.Options{Home: opts.Home, IgnoreCase: j.ignoreCase, Absent: absent})
	return nil
}

// ID returns the id of the file that a path leads to, once links are resolved.
// A relative path starts from the root. The id of the root itself is "/".
func (j *Judge) ID(path string) (string, bool) {
	at, err := j.paths.Resolve(worldpath.Join(j.root, path), true)
	if err != nil {
		return "", false
	}
	return j.paths.ID(at.Path)
}

// Path returns the place on the disk that an id names, without following links.
func (j *Judge) Path(id string) (string, bool) { return j.paths.Path(id) }

// asciiTwin spells the letters that fold to ASCII ones in ASCII, or returns ""
// if the id has none.
func asciiTwin(id string) string {
	const letters = "\u017f\u212a\u00df\u1e9e\ufb00\ufb01\ufb02\ufb03\ufb04\ufb05\ufb06"
	if !strings.ContainsAny(id, letters) {
		return ""
	}
	twins := strings.Fields("s k ss ss ff fi fl ffi ffl st st")
	for i, r := range []rune(letters) {
		id = strings.ReplaceAll(id, string(r), twins[i])
	}
	return id
}
