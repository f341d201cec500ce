//go:build linux

package gitview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
)

// A git that is told to overwrite whatever is in its way looks for no file before it
// begins, so [View.Blocks] is not asked. It would change the visible files, and fail at
// a hidden one that it must add. So it is stopped when it locks the index.

// checkForced refuses a forced switch to a commit that has a withheld file which the index lacks.
func (v *View) checkForced(git *gitCommand) error {
	target, isForced := git.forcedTarget()
	if !isForced || git.checkout().top == "" {
		return nil
	}
	s := v.store(repositoryOf(git.checkout().gitDir))
	return s.locked(func() error {
		if err := s.learn(); err != nil || len(s.withheld) == 0 {
			return err
		}
		x, _, err := git.checkout().current()
		if err != nil {
			return err
		}
		isNew := func(name string) bool { return s.isWithheld(name) && x.find(name) == nil }
		if !slices.ContainsFunc(s.withheld, isNew) {
			return nil
		}
		names, err := s.filesAt(git.checkout(), target)
		if at := slices.IndexFunc(names, isNew); at >= 0 {
			return Refusal{fmt.Sprintf("git would have to add %q, and the sandbox does not show it; this must be run outside", names[at])}
		}
		return err
	})
}

// forcedTarget returns the revision to which a command brings the whole checkout by force.
func (g *gitCommand) forcedTarget() (revision string, isForced bool) {
	if !oneOf("checkout switch reset", g.name) {
		return "", false
	}
	var operands []string
	for i := 0; i < len(g.args); i++ {
		switch arg := g.args[i]; {
		case arg == "--" && i < len(g.args)-1:
			return "", false // it is about some paths
		case arg == "-":
			operands = append(operands, "@{-1}")
		case !strings.HasPrefix(arg, "-"):
			operands = append(operands, arg)
		case oneOf("--create --force-create --orphan", arg):
			i++ // the new branch's name
		case strings.HasPrefix(arg, "--"):
			isForced = isForced || oneOf("--force --hard --discard-changes", arg)
		default:
			// Letters may stand together, and a new branch's name follows its letter or is the next word.
			letters, end := arg, strings.IndexAny(arg, "bBcC")
			if end == len(arg)-1 {
				i++
			} else if end >= 0 {
				letters = arg[:end]
			}
			isForced = isForced || strings.Contains(letters, "f")
		}
	}
	return append(operands, "HEAD")[0], isForced && len(operands) <= 1
}

// filesAt returns the paths that a revision has in a checkout. It has none if it is unknown, which git will say itself.
func (s *store) filesAt(c checkout, revision string) ([]string, error) {
	r, err := s.newReader()
	if err != nil {
		return nil, err
	}
	// Of the settings, git gets only those that say what @{upstream} is.
	text, _ := readExactly(s.dir + "/config")
	settings, _ := gitconfig.Parse(text) // the command has read them too, and would have stopped
	var options []string
	for _, e := range settings {
		if oneOf("branch.remote branch.merge remote.fetch", e.Key()) && !strings.Contains(e.Subsection, "=") {
			options = append(options, "-c", e.Section+"."+e.Subsection+"."+e.Name+"="+e.Value)
		}
	}
	// A name that is no branch yet stands for the remote's.
	for _, each := range []string{revision, "refs/remotes/origin/" + revision} {
		cmd := r.command(append(options, "ls-tree", "-r", "-z", "--name-only", "--full-tree", each)...)
		// Git then takes the refs from the checkout, and the settings from the reader's own folder.
		cmd.Env = append(cmd.Env, "GIT_DIR="+c.gitDir, "GIT_COMMON_DIR="+r.gitDir)
		if out, err := cmd.Output(); err == nil {
			return strings.Split(string(out), "\x00"), nil
		}
	}
	return nil, nil
}
