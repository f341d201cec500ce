// Package system is the machine on which calls run, as Go sees it by itself or through Node.
package system

import (
	"io/fs"
	"os"
)

func lstatMode(path string) (fs.FileMode, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return 0, err
	}
	return info.Mode(), nil
}
