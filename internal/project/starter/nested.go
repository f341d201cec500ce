package starter

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/project"
)

// The gate applies the policy of a subfolder too, but `decide`, an embedded checker and
// a harness's own rules know only the root's. So the new policy repeats what that one
// says of today's files and folders.

// nestedDepth is how many folders down another policy is looked for.
const nestedDepth = 3

// findNested takes over the restrictions of the projects beneath a folder.
func (s *Survey) findNested(root, rel string) error {
	entries, _ := os.ReadDir(filepath.Join(root, rel)) // the agent cannot list it either
	for _, entry := range entries {
		if !mayHoldSources(entry) || entry.Name() == "examples" {
			continue
		}
		folder := filepath.Join(rel, entry.Name())
		if err := s.takeOverProject(root, folder); err != nil {
			return err
		}
		if strings.Count(filepath.ToSlash(folder), "/")+1 == nestedDepth {
			continue
		}
		if err := s.findNested(root, folder); err != nil {
			return err
		}
	}
	return nil
}

func (s *Survey) takeOverProject(root, folder string) error {
	dir := filepath.Join(root, folder)
	opts := project.Options{World: filepath.Join(dir, project.WorldName), Policies: []string{filepath.Join(dir, project.PolicyName)}}
	for _, file := range []string{opts.World, opts.Policies[0]} {
		if _, err := os.Stat(file); err != nil {
			return nil //nolint:nilerr // most folders hold no project
		}
	}
	nested, _, err := project.Load(opts)
	if err != nil || nested.Table == nil {
		return fmt.Errorf("%s has a policy of its own that does not load, so its denials would be lost; run `umwelt check` there", dir)
	}
	top, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	before := len(s.nestedRules)
	err = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == top {
			return nil //nolint:nilerr // the agent cannot list it either
		}
		inWorld, _ := filepath.Rel(nested.World.Root, path) // both are absolute
		inRoot := filepath.Join(folder, strings.TrimPrefix(path, top))
		if s.repeat(nested.Table, "/"+filepath.ToSlash(inWorld), "/"+filepath.ToSlash(inRoot), entry.IsDir()) && entry.IsDir() {
			return filepath.SkipDir
		}
		return nil
	})
	if len(s.nestedRules) > before {
		s.Settings = append(s.Settings, filepath.ToSlash(filepath.Join(folder, project.PolicyName)))
	}
	return err
}

// repeat adds a rule for a file, or a whole folder, that the table restricts. It
// reports whether nothing is left to say of what lies beneath.
func (s *Survey) repeat(table *checker.Table, id, idInRoot string, isFolder bool) (settled bool) {
	pattern := glob.Escape(idInRoot)
	if isFolder {
		id, pattern = id+"/", pattern+"/"
	}
	for _, access := range []checker.Access{checker.Read, checker.Write} {
		r := checker.Request{Access: access, Type: "file", ID: id, Open: isFolder}
		_, best := table.Bounds(&r)
		if isFolder {
			r.ID, r.Open = id+"file", false
		}
		d := table.Check(&r)
		if d.Cause == checker.Absent && best == checker.Deny {
			return true
		}
		// The packs are imported here too, and an initial value was nobody's choice.
		isChosen := (d.Cause == checker.Rule || d.Cause == checker.Clamp) && !strings.HasPrefix(d.Source, "umwelt:")
		if best == checker.Allow || !isChosen {
			continue
		}
		property, value := "visible", "false"
		if access == checker.Write {
			property = "editable"
		}
		if best == checker.Ask {
			value = "ask"
		}
		rule := fmt.Sprintf("%s: %s;", property, value)
		if !s.saidAbove(idInRoot, rule) {
			s.nestedRules = append(s.nestedRules, nestedRule{idInRoot, fmt.Sprintf("file:glob(%s)", cssparse.Quote(pattern)), rule})
		}
		if access == checker.Read && best == checker.Deny {
			return true
		}
	}
	return false
}

// A nestedRule restricts the file or the folder with an id.
type nestedRule struct{ id, selector, declaration string }

func (s *Survey) saidAbove(id, declaration string) bool {
	for _, r := range s.nestedRules {
		if r.declaration == declaration && strings.HasPrefix(id, r.id+"/") {
			return true
		}
	}
	return false
}
