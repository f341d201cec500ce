package project

import (
	"os"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// OpenTable loads a compiled table, with its own file guarded, and returns the
// world's root. A table holds no absolute path, so an empty root is taken to be
// the nearest folder from which the world file is where the table says: above
// the current folder, or else above the table. Failing both, it is the current one.
func OpenTable(path, root string) (*checker.Table, string, error) {
	table, err := checker.Open(path)
	if err != nil {
		return nil, "", err
	}
	if err := holdsCeilings(table); err != nil {
		return nil, "", err
	}
	if path, err = filepath.Abs(path); err != nil {
		return nil, "", err
	}
	if inputs := table.Inputs(); root == "" && len(inputs) > 0 {
		here, err := os.Getwd()
		if err != nil {
			return nil, "", err
		}
		root = holder(here, inputs[0].Path)
		if root == "" {
			root = holder(filepath.Dir(path), inputs[0].Path)
		}
	}
	if root, err = filepath.Abs(root); err != nil {
		return nil, "", err
	}
	if root, err = filepath.EvalSymlinks(root); err != nil {
		return nil, "", err
	}
	disk := worldpath.New(root, table.Mounts(), worldpath.Options{})
	return table.Guarding(disk.IDsAlong(path)...), root, nil
}

func holder(dir, rel string) string {
	for ; ; dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, filepath.FromSlash(rel))); err == nil {
			return dir
		}
		if filepath.Dir(dir) == dir {
			return ""
		}
	}
}
