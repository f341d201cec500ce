package undo

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// ErrNotFound says that no call has an id.
var ErrNotFound = errors.New("nothing is kept under that id")

// Outcome is what [Restore] did with one file.
type Outcome struct {
	File
	Restored bool
	// Err is why it could not be restored. Without one, it was left as newer work.
	Err error
}

// Restore brings back what the call with an id has lost. Newer work is replaced only
// if overwrite says so, and nil never does. All that is replaced is kept in turn.
func Restore(state, id string, overwrite func(File) bool) ([]Outcome, error) {
	all, err := readJournals(state)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(all, func(j *journal) bool { return j.id() == id })
	if i < 0 {
		return nil, ErrNotFound
	}
	j := all[i]
	r := restorer{history: history{all: all}, journal: j, earlier: all[i+1:]}
	r.replaced = NewKeeper(state, Call{Root: j.Root, What: "umwelt undo " + id, ByUndo: true})
	defer r.disk.close()

	var outcomes []Outcome
	isWhole := true
	for _, file := range r.entry(i).Files {
		o := Outcome{File: file}
		if file.State != Newer || (overwrite != nil && overwrite(file)) {
			o.Err = r.restore(file)
			o.Restored = o.Err == nil
		}
		outcomes, isWhole = append(outcomes, o), isWhole && o.Restored
	}
	err = errors.Join(r.setModes(), r.replaced.Finish())
	if isWhole && err == nil {
		err = os.RemoveAll(j.folder)
	}
	return outcomes, err
}

type restorer struct {
	history
	journal  *journal
	earlier  []*journal
	replaced *Keeper
	// made holds the folders that have been made again, the outer ones first.
	made []string
}

func (r *restorer) restore(file File) error {
	kept := file.record
	if kept.Was.Mode.IsDir() {
		r.journal.folders[file.Path] = kept.Was.Mode
		_, err := r.disk.folder(file.Path, r.makeFolder)
		return err
	}
	folder, err := r.disk.folder(filepath.Dir(file.Path), r.makeFolder)
	if err != nil {
		return err
	}
	name := filepath.Base(file.Path)
	if now, err := folder.Lstat(name); err == nil && now.IsDir() {
		return errors.New("a folder stands there now; move it away")
	}
	if err := r.replaced.Keep(file.Path, Unlinked); err != nil {
		return fmt.Errorf("what is there now cannot be kept (%w); move it away", err)
	}
	aside := ".umwelt-" + rand.Text()
	if err = r.write(folder, aside, file); err == nil {
		err = folder.Rename(aside, name)
	}
	if err != nil {
		_ = folder.Remove(aside) // it may never have been made
		return err
	}
	now, err := folder.Lstat(name)
	if err != nil {
		return err
	}
	return r.stepBack(kept, stampOf(now))
}

// write makes what was kept under a new name.
func (r *restorer) write(folder *os.Root, name string, file File) error {
	kept := file.record
	if isLink(kept.Was.Mode) {
		return folder.Symlink(string(kept.Target), name)
	}
	from, err := os.Open(r.journal.content(kept))
	if err != nil {
		return err
	}
	defer closeRead(from)
	to, err := folder.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	size, err := io.Copy(to, from)
	if err == nil && size != kept.Was.Size && !kept.Linked {
		err = errors.New("its copy was cut short, as by a crash")
	}
	if err := errors.Join(err, to.Chmod(kept.Was.Mode.Perm()), to.Close()); err != nil {
		return err
	}
	if file.State != Missing {
		// It keeps today's time, or a build would miss that it has changed.
		return nil
	}
	return folder.Chtimes(name, time.Time{}, time.Unix(0, kept.Was.Modified))
}

// makeFolder keeps the folder private and open for writing until [restorer.setModes].
func (r *restorer) makeFolder(parent *os.Root, path string) error {
	if _, known := r.journal.folders[path]; !known {
		return parent.Mkdir(filepath.Base(path), 0o777)
	}
	r.made = append(r.made, path)
	return parent.Mkdir(filepath.Base(path), 0o700)
}

func (r *restorer) setModes() error {
	for _, path := range slices.Backward(r.made) {
		folder, err := r.disk.folder(path, nil)
		if err == nil {
			err = folder.Chmod(".", r.journal.folders[path]&(fs.ModePerm|fs.ModeSetgid|fs.ModeSticky))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stepBack tells the call that changed a file before this one that its result is back,
// so that it can be undone next.
func (r *restorer) stepBack(kept *record, now stamp) error {
	for _, j := range r.earlier {
		before := j.recordOf(string(kept.Path))
		digest := func() []byte { return digestOf(os.Open(r.journal.content(kept))) }
		if before == nil || j.ByUndo || !j.isResult(before, kept.Was, digest) {
			continue
		}
		file, err := openJournal(j.folder, 0)
		if err != nil {
			return err
		}
		return errors.Join(writeLines(file, []line{{Left: &record{Path: kept.Path, Was: now}}}), file.Close())
	}
	return nil
}

func (j *journal) recordOf(path string) *record {
	if j.byPath == nil {
		j.byPath = make(map[string]*record, len(j.files))
		for _, r := range j.files {
			j.byPath[string(r.Path)] = r
		}
	}
	return j.byPath[path]
}
