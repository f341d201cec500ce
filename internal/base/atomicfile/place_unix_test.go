//go:build unix

package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

func TestWithoutHardLinksOneRacerWins(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "keys.json")
	winners := make(chan string, 32)
	var racers sync.WaitGroup
	for i := range cap(winners) {
		racers.Go(func() {
			name := strconv.Itoa(i)
			err := os.WriteFile(filepath.Join(dir, name), []byte(name), 0o600)
			if err == nil {
				err = renameNew(filepath.Join(dir, name), path)
			}
			if err == nil {
				winners <- name
			} else if !errors.Is(err, fs.ErrExist) {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if kept, err := os.ReadFile(path); len(winners) != 1 || string(kept) != <-winners {
		t.Errorf("not just one won, or the file is another's: %q, %v", kept, err)
	}
}

// No system gives a folder a second name, so this takes the way of a disk without hard links.
func TestPlaceGoesOnWhereLinkingFails(t *testing.T) {
	aside, path := t.TempDir(), filepath.Join(t.TempDir(), "placed")
	if err := Place(aside, path); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); err != nil {
		t.Error(err)
	}
}
