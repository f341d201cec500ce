package cli

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/undo"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

func init() { register(newUndoCommand) }

// filesListed is how many files of a call are named, unless that call is asked for.
const filesListed = 5

// undoer is one run of `umwelt undo`.
type undoer struct {
	*app
	list, force bool
	here        string
}

func newUndoCommand(a *app) *cobra.Command {
	u := &undoer{app: a}
	cmd := &cobra.Command{
		Use:   "undo [ID]",
		Short: "Bring back the files that an agent's call deleted or overwrote",
		Long: `What a call deletes or overwrites is kept for a week, unless git can bring it
back. This restores the files of the last such call in this project, or of the
call with an ID. A file that has been changed since is left alone, unless you say
otherwise. Files that the call created stay.`,
		Example: `  umwelt undo
  umwelt undo --list
  umwelt undo k3x9qa --force`,
		Args: cobra.MaximumNArgs(1),
	}
	state := newStateDir(cmd)
	cmd.Flags().BoolVar(&u.list, "list", false, "show what can be restored, the latest call first")
	cmd.Flags().BoolVar(&u.force, "force", false, "also replace files that have been changed since; they are kept in turn")
	cmd.RunE = func(_ *cobra.Command, args []string) error {
		dir, err := state.path()
		if err != nil {
			return err
		}
		return u.run(dir, strings.Join(args, ""))
	}
	return cmd
}

func (u *undoer) run(state, id string) (err error) {
	if u.here, err = worldpath.RealRoot(".", false); err != nil {
		return err
	}
	entries, err := undo.List(state, u.isThisProject(id != ""))
	if err != nil {
		return err
	}
	if id != "" {
		entries = slices.DeleteFunc(entries, func(e undo.Entry) bool { return e.ID != id })
		if len(entries) == 0 {
			return fmt.Errorf("there is nothing to restore under the id %q; see `umwelt undo --list`", id)
		}
	}
	if !u.list && id == "" {
		// Undoing twice goes further back, and does not undo the undo.
		entries = slices.DeleteFunc(entries, func(e undo.Entry) bool { return e.ByUndo })
	}
	switch {
	case len(entries) == 0:
		u.sayf("Nothing is kept for this project. What was committed, git can restore.")
		return nil
	case u.list:
		for _, e := range entries {
			u.show(e, id != "")
		}
		return nil
	}
	return u.restore(state, entries[0])
}

// isThisProject accepts the root that holds the current folder, and the project's worktrees.
func (u *undoer) isThisProject(anyWillDo bool) func(root string) bool {
	var top string
	if files, _ := project.Find(project.Options{World: u.worldFile}); files.World != "" {
		top, _ = worldpath.RealRoot(filepath.Dir(files.World), false)
	}
	return func(root string) bool {
		return anyWillDo || worldpath.Within(u.here, root) || (top != "" && worldpath.Within(root, top))
	}
}

func (u *undoer) heading(e undo.Entry) string {
	what, _, cut := strings.Cut(e.What, "\n")
	if cut {
		what += " ..."
	}
	return fmt.Sprintf("%s  %s  %s", e.ID, e.At.Local().Format(time.DateTime), what)
}

func (u *undoer) name(path string) string {
	if rel, ok := worldpath.Rel(u.here, path); ok {
		return rel
	}
	return path
}

func (u *undoer) show(e undo.Entry, whole bool) {
	u.sayf("%s", u.heading(e))
	for i, file := range e.Files {
		if i == filesListed && !whole {
			u.sayf("    and %d more; see `umwelt undo --list %s`", len(e.Files)-i, e.ID)
			break
		}
		u.sayf("    %-13s  %s", file.State, u.name(file.Path))
	}
}

func (u *undoer) restore(state string, e undo.Entry) error {
	u.sayf("Undoing %s", u.heading(e))
	outcomes, err := undo.Restore(state, e.ID, u.mayOverwrite())
	restored, newer, failed := 0, 0, 0
	for _, o := range outcomes {
		switch {
		case o.Restored:
			restored++
			if restored <= 4*filesListed {
				u.sayf("  restored %s", u.name(o.Path))
			}
		case o.Err != nil:
			failed++
			u.sayf("  cannot restore %s: %v", u.name(o.Path), diag.WithoutPath(o.Err))
		default:
			newer++
			u.sayf("  left %s, which has been changed since", u.name(o.Path))
		}
	}
	if restored > 4*filesListed {
		u.sayf("  restored %d files in all", restored)
	}
	if newer > 0 {
		u.sayf("To replace newer work, run `umwelt undo %s --force`. What it replaces is kept too.", e.ID)
	}
	if err == nil && newer+failed > 0 {
		return errFindings
	}
	return err
}

// mayOverwrite asks about each file with newer work, if a person is there.
func (u *undoer) mayOverwrite() func(undo.File) bool {
	in, isFile := u.stdin.(*os.File)
	if u.force || !isFile || !term.IsTerminal(int(in.Fd())) {
		return func(undo.File) bool { return u.force }
	}
	answers := bufio.NewReader(in)
	return func(file undo.File) bool {
		fmt.Fprintf(u.stderr, "%s has been changed since. Replace it? [y/N] ", diag.Printable(u.name(file.Path)))
		answer, _ := answers.ReadString('\n') // no answer is a no
		return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(answer)))
	}
}
