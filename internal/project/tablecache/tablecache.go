// Package tablecache keeps a project's compiled table on disk, and as fresh as
// the work in hand needs, without walking the tree. Call [Open] first.
package tablecache

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/project/prompt"
	"github.com/umwelt-policy/umwelt/world"
)

const (
	cacheVersion = 2
	ignoreName   = ".gitignore"
	// maxInput is the size in bytes past which an input counts as changed.
	maxInput = 1 << 30
	// maxShown is how many of a broken policy's errors are reported.
	maxShown = 3
)

// A cache file has three parts: this header on a line, the offers on a line,
// and the table.
type header struct {
	Version int
	// Program tells builds of umwelt apart.
	Program string
	Root    string
	// TreeNames are the names of the files that shape the world from any folder,
	// and TreeFiles those that have been met so far.
	TreeNames, TreeFiles []string
	// Absent are the paths at which a new file would change the world.
	Absent []string
}

// Source holds a table. A .gitignore speaks only of its own folder, so one below
// the root is looked at only when [Source.Refresh] or [Source.Enter] names a
// file there. A Source is not safe for concurrent use.
type Source struct {
	head   header
	table  *checker.Table
	offers []byte

	// opts is how to compile again, and file where the result is kept. Both are
	// zero for a table that was given ready-made.
	opts project.Options
	file string
	// cached is that file as it was last read or written.
	cached os.FileInfo
	// checked holds the folders whose tree files are known to be current.
	checked map[string]bool
	// ceilings are those that were there when the source was opened.
	ceilings []string
	inputs   map[string]checker.Input
	// search says that the world's role files have not been looked for yet.
	search bool
	// replaced is the digest of the cached table that [Open] found to be stale.
	replaced string
}

// Fixed returns a source for a table that was given ready-made, and never changes.
func Fixed(table *checker.Table, root string) *Source {
	return &Source{head: header{Root: root}, table: table}
}

// Table returns the table as it now is.
func (s *Source) Table() *checker.Table { return s.table }

// Root returns the world's root folder.
func (s *Source) Root() string { return s.head.Root }

// Project returns the files and vars that the table is compiled from.
func (s *Source) Project() project.Options { return s.opts }

// Offers returns what the policy's grants name. A ready-made table has none.
func (s *Source) Offers() []prompt.Offer {
	var offers []prompt.Offer
	_ = json.Unmarshal(s.offers, &offers) // they are only advice
	return offers
}

func programIdentity() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	info, err := os.Stat(self)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(self, " ", info.Size(), " ", info.ModTime().UnixNano()), nil
}

// Open returns the table of a project, from the cache in the state folder if
// that is current. Faults in the files are a [*BrokenError].
func Open(opts project.Options, state string) (*Source, error) {
	files, err := project.Find(opts)
	if err != nil {
		return nil, err
	}
	vars := opts.Reading.Vars
	program, err := programIdentity()
	if err != nil {
		return nil, err
	}
	home, _ := os.UserHomeDir() // a world may speak of "~"
	folder, err := filepath.EvalSymlinks(filepath.Dir(files.World))
	if err != nil {
		return nil, err
	}
	ceilings := ceilingsFor(opts)
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q %q %t", files.World, folder, files.Policies, vars, home, ceilings, opts.Lifted))
	s := &Source{
		opts:    project.Options{World: files.World, Policies: files.Policies, Reading: world.Options{Vars: vars}, Ceilings: opts.Ceilings, Generated: opts.Generated, Lifted: opts.Lifted},
		file:    filepath.Join(state, "tables", fmt.Sprintf("%x.table", key[:16])),
		checked: map[string]bool{}, ceilings: ceilings,
	}
	cached := s.read()
	if cached && s.isFresh(program) {
		return s, nil
	}
	s.head.Program = program
	// Only a search can find the role files of a world that is met for the first time.
	s.search = !cached || slices.ContainsFunc(s.table.Inputs(), func(input checker.Input) bool {
		return slices.Contains([]string{".yml", ".yaml", ".json"}, path.Ext(input.Path)) && !s.unchanged(input)
	})
	former := s.table
	isOwn, err := s.compileOnce(false, func(*Source) bool { return true })
	if err != nil {
		return nil, err
	}
	// Whoever compiles a table tells the log of it.
	if isOwn && former != nil && former.Digest() != s.table.Digest() {
		s.replaced = former.Digest()
	}
	return s, nil
}

// ceilingsFor returns the ceilings that a project is under. One that comes or goes gives
// it another cache file, and one that changes is an input like any other.
func ceilingsFor(opts project.Options) []string {
	if !opts.Ceilings {
		return nil
	}
	return userconfig.Ceilings()
}

// Replaced returns the digest of the table that was in the cache, if the files had changed since.
func (s *Source) Replaced() string { return s.replaced }

// ErrRootMoved says that a world now starts from another folder than when it was opened.
var ErrRootMoved = errors.New("the world's root has moved, which needs a restart")

// Recheck compiles again if anything that bears on every call has changed, and
// says whether it did. The files below the root will be looked at afresh.
func (s *Source) Recheck() (bool, error) {
	if s.file == "" {
		return false, nil
	}
	clear(s.checked)
	if !s.takeNewFiles() && s.current() && slices.Equal(s.ceilings, ceilingsFor(s.opts)) {
		return false, nil
	}
	fresh, err := Open(s.opts, filepath.Dir(filepath.Dir(s.file)))
	if err != nil {
		return false, err
	}
	if fresh.Root() != s.Root() {
		return false, ErrRootMoved
	}
	*s = *fresh
	return true, nil
}

func (s *Source) path(rel string) string {
	if filepath.IsAbs(rel) {
		return rel
	}
	return filepath.Join(s.head.Root, filepath.FromSlash(rel))
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func isNestedIgnore(rel string) bool {
	return strings.HasSuffix(rel, "/"+ignoreName) && !strings.HasPrefix(rel, "../")
}

// current compares all that bears on every call.
func (s *Source) current() bool {
	return !slices.ContainsFunc(s.table.Inputs(), func(input checker.Input) bool {
		return !isNestedIgnore(input.Path) && !s.unchanged(input)
	})
}

// takeNewFiles adds to the tree files those that have appeared where they bear
// on every call, and the role files beside the known ones or in the usual
// folders. It says whether there are any.
func (s *Source) takeNewFiles() (found bool) {
	for _, rel := range s.head.Absent {
		if exists(s.path(rel)) {
			s.head.TreeFiles, found = append(s.head.TreeFiles, rel), true
		}
	}
	if !s.hasRoles() {
		return found
	}
	folders := append([]string{"agents", "skills"}, harness.RoleFolders()...)
	for _, rel := range s.head.TreeFiles {
		if dir := path.Dir(path.Dir(rel)); path.Base(rel) != ignoreName && !slices.Contains(folders, dir) {
			folders = append(folders, dir)
		}
	}
	for _, dir := range folders {
		entries, _ := os.ReadDir(s.path(dir)) // most are not there
		for _, e := range entries {
			found = (e.IsDir() && s.changedIn(path.Join(dir, e.Name()))) || found
		}
	}
	return found
}

// hasRoles says that the world takes principals and skills from files in the tree.
func (s *Source) hasRoles() bool {
	return slices.ContainsFunc(s.head.TreeNames, func(name string) bool { return name != ignoreName })
}

// Refresh compiles again if the folders with the ids lie beneath tree files that
// the table does not know as they are, and says whether it did.
func (s *Source) Refresh(folders []string) (bool, error) {
	if s.file == "" {
		return false, nil
	}
	if s.isCurrentFor(folders) {
		return false, nil
	}
	_, err := s.compileOnce(false, func(theirs *Source) bool { return theirs.isCurrentFor(folders) })
	return true, err
}

// isCurrentFor looks at every folder, since that also notes the new files in it.
func (s *Source) isCurrentFor(folders []string) bool {
	stale := false
	for _, folder := range folders {
		stale = s.changedAbove(folder) || stale
	}
	return !stale
}

// Enter is Refresh for the files in one folder, given by its id. It is for a
// caller that visits many, so a stale table is compiled with a walk, once.
func (s *Source) Enter(folder string) (bool, error) {
	if s.file == "" || s.checked[folder] || !s.changedAbove(path.Join("/", folder)) {
		return false, nil
	}
	_, err := s.compileOnce(true, func(theirs *Source) bool { return !theirs.changedAbove(path.Join("/", folder)) })
	return true, err
}

func (s *Source) changedAbove(folder string) bool {
	changed := false
	for ; folder != "/" && !s.checked[folder]; folder = path.Dir(folder) {
		s.checked[folder] = true
		changed = s.changedIn(folder[1:]) || changed
	}
	return changed
}

func (s *Source) changedIn(dir string) bool {
	changed := false
	if s.inputs == nil {
		s.inputs = map[string]checker.Input{}
		for _, input := range s.table.Inputs() {
			s.inputs[input.Path] = input
		}
	}
	for _, name := range s.head.TreeNames {
		rel := dir + "/" + name
		if input, ok := s.inputs[rel]; ok {
			changed = changed || !s.unchanged(input)
		} else if name == ignoreName && !s.table.Guards("/"+rel) {
			// It would have no effect, which is why tools may write it.
			continue
		} else if info, err := os.Lstat(s.path(rel)); err == nil && info.Mode().IsRegular() {
			// A walk passes over those in ignored folders; until then each one given is an input.
			if !slices.Contains(s.head.TreeFiles, rel) {
				s.head.TreeFiles, changed = append(s.head.TreeFiles, rel), true
			}
		}
	}
	return changed
}

func (s *Source) compile(walk bool) error {
	opts := s.opts
	opts.Reading.NoWalk, opts.Reading.TreeFiles = true, s.head.TreeFiles
	w, _, err := world.Load(opts.World, opts.Reading)
	if err == nil && w != nil {
		s.head.TreeNames = w.TreeNames()
		opts.Reading.NoWalk = !walk && (!s.search || !s.hasRoles())
	}
	p, diags, err := project.Load(opts)
	if err != nil {
		return err
	}
	if diags.HasErrors() {
		return &BrokenError{p, diags}
	}
	s.head.Version, s.head.Root = cacheVersion, p.World.Root
	s.table, s.inputs, s.search = p.Table, nil, false
	// A folder that is no longer ignored may hold a .gitignore that was passed over.
	clear(s.checked)
	s.head.TreeFiles = slices.DeleteFunc(slices.Concat(s.head.TreeFiles, p.World.TreeFiles), func(rel string) bool {
		info, err := os.Lstat(s.path(rel))
		return err != nil || !info.Mode().IsRegular()
	})
	slices.Sort(s.head.TreeFiles)
	s.head.TreeFiles = slices.Compact(s.head.TreeFiles)
	s.head.Absent = s.absent()
	if s.offers, err = json.Marshal(prompt.Offers(p.Sheet)); err != nil {
		return err
	}
	head, err := json.Marshal(s.head)
	if err == nil {
		err = atomicfile.Write(s.file, bytes.Join([][]byte{head, s.offers, p.Bytes}, []byte("\n")), 0o600)
	}
	if err != nil {
		return cannotKeep(err)
	}
	s.cached, _ = os.Stat(s.file) // without it, the file is taken for another process's
	return nil
}

// absent lists the places at which a new tree file would bear on every call:
// the root, the folders above it in its repository, and those of the role files.
func (s *Source) absent() []string {
	var paths []string
	watch := func(dir string, names ...string) {
		for _, name := range names {
			rel := path.Join(dir, name)
			if _, err := os.Lstat(s.path(rel)); errors.Is(err, fs.ErrNotExist) && !slices.Contains(paths, rel) {
				paths = append(paths, rel)
			}
		}
	}
	watch(".", s.head.TreeNames...)
	if slices.Contains(s.head.TreeNames, ignoreName) {
		for up := "."; !exists(s.path(up+"/.git")) && s.path(up) != s.path(up+"/.."); {
			up = path.Join(up, "..")
			watch(up, ignoreName)
		}
	}
	for _, rel := range s.head.TreeFiles {
		for dir := path.Dir(rel); path.Base(rel) != ignoreName && filepath.IsLocal(dir) && dir != "."; dir = path.Dir(dir) {
			watch(dir, "RBAC.md", ignoreName)
		}
	}
	return paths
}

// BrokenError says that the world or the policy has errors.
type BrokenError struct {
	Project     *project.Project
	Diagnostics diag.List
}

func (e *BrokenError) Error() string {
	var b strings.Builder
	b.WriteString("the policy does not compile, so every call is denied:")
	shown := 0
	for _, d := range e.Diagnostics {
		if d.Severity != diag.Error || shown == maxShown {
			continue
		}
		shown++
		fmt.Fprintf(&b, "\n  %s", strings.TrimPrefix(d.Span.String()+": "+d.Message, ": "))
		if d.Help != "" {
			fmt.Fprintf(&b, " (%s)", d.Help)
		}
	}
	b.WriteString("\nThe agent cannot repair it. A person must edit that file outside the agent, and run `umwelt check` until it passes.")
	return b.String()
}
