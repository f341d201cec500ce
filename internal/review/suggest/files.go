package suggest

import (
	"os"
	"path"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// This file spells the grant for a file: its folder where several there were asked about,
// and else the file alone.

// A folder is granted once this many of its own files were asked about, or this many of its files and folders.
const (
	enoughFiles   = 2
	enoughEntries = 3
)

// A place is a file or a folder, with the access and the rule that was asked about there.
type place struct {
	id, source string
	access     checker.Access
}

// folders says what was asked about directly in each folder.
type folders map[place]*struct{ files, entries int }

func isFolder(judge *toolcall.Judge, c *replay.Cause) bool {
	if !c.Incidental || c.Request.Type != "file" || c.Entity.Type != "file" {
		return false
	}
	file, _ := judge.Path(c.Request.ID)
	info, err := os.Lstat(file)
	// What is touched in passing and is not there yet is a folder that the call makes.
	return err != nil || info.IsDir()
}

func (d *drafter) surveyFolders(prompts []*prompt) folders {
	all, seen := folders{}, map[place]bool{}
	for _, p := range prompts {
		for _, c := range p.causes {
			if c.Request == nil || c.Entity.Type != "file" || c.Request.Open {
				continue
			}
			at := place{c.Request.ID, c.Source, c.Request.Access}
			for isFile := !c.Incidental; !seen[at] && len(at.id) > 1; isFile = false {
				seen[at] = true
				at.id = path.Dir(at.id)
				if all[at] == nil {
					all[at] = new(struct{ files, entries int })
				}
				all[at].entries++
				if isFile {
					all[at].files++
				}
			}
		}
	}
	return all
}

// folderFor returns the highest folder that may be granted for a file or folder, or "".
func (d *drafter) folderFor(at place, isFolder bool) (folder string) {
	for own := at.id; len(at.id) > 1; at.id = path.Dir(at.id) {
		asked := d.folders[at]
		byFiles := (isFolder && at.id == own) || (asked != nil && asked.files >= enoughFiles)
		byEntries := asked != nil && asked.entries >= enoughEntries
		if (byFiles || byEntries) && d.isNarrow(at.id, byFiles) {
			folder = at.id
		}
	}
	return folder
}

// isNarrow says that a folder is not one of those that hold all sorts of things, as the
// home folder, ~/.config and /etc do. byFiles says that its own files were asked about.
func (d *drafter) isNarrow(folder string, byFiles bool) bool {
	mount, rest := checker.Mount{}, ""
	for _, m := range d.Table.Mounts() {
		if beneath, ok := strings.CutPrefix(folder+"/", m.At+"/"); ok && len(m.At) > len(mount.At) {
			mount, rest = m, beneath
		}
	}
	depth := strings.Count(rest, "/")
	switch {
	case mount.At == "" || (mount.Root != "/" && mount.Root != "~" && mount.Root != "/tmp"):
		// It lies in the project, or in a folder that a person has chosen for the world.
		return true
	case mount.Root == "/":
		return depth > 2 || (depth == 2 && !isIn("home Users var private proc", rest[:strings.IndexByte(rest, '/')]))
	}
	return depth > 1 || (depth == 1 && byFiles && rest[0] != '.')
}

func (d *drafter) spellFile(c *replay.Cause, asking *compile.Rule) (s spelling, why string) {
	r := c.Request
	s = spelling{verb: r.Access.String(), name: r.ID}
	if asking == nil {
		return s, ""
	}
	isFolder := isFolder(d.judge, c)
	folder := d.folderFor(place{r.ID, c.Source, r.Access}, isFolder)
	if folder != "" {
		s.name, s.condition = folder+"/", "[path^="+cssparse.Quote(folder[1:]+"/")+"]"
	} else {
		s.condition = "[path=" + cssparse.Quote(r.ID[1:]) + "]"
	}
	switch {
	case r.Access == checker.Delete:
		return s, destructive
	case isFolder && folder == "":
		return s, "the folder holds too much to be granted whole"
	case r.Access == checker.Read:
		// Otherwise a file that only `visible` holds back could be changed too.
		s.head, s.declarations = `[access="read"]`, "visible: true;"
	case asking.Rule.Reason != "":
		return s, "a change there is asked about on purpose: " + asking.Rule.Reason + " (" + c.Source + ")"
	case asking.Declaration.Property.Name == "visible":
		s.head, s.declarations = `:not([access="delete"])`, "visible: true; editable: true;"
	default:
		s.head, s.declarations = `[access="write"]`, "editable: true;"
	}
	return s, ""
}
