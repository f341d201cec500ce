package shell

import (
	"cmp"
	"slices"
	"strings"
)

// pushFlags returns the flags that a push amounts to. Each way to drop commits
// from a remote branch counts as --force, so that one rule can forbid them all.
func pushFlags(r *reading) (flags []string) {
	forces, deletes := r.has("--force-with-lease", "--mirror"), r.has("--delete", "--prune", "--mirror")
	for _, w := range r.operands {
		forces = forces || strings.HasPrefix(w.text, "+")
		deletes = deletes || (len(w.text) > 1 && w.text[0] == ':')
	}
	if deletes {
		flags = append(flags, "-d", "--delete")
	}
	if forces || deletes {
		flags = append(flags, "-f", "--force")
	}
	return flags
}

// pushSpellings returns a push as "git push REMOTE BRANCH" for each branch that it
// updates, so that a denial of those words holds for HEAD:main or a bare git push.
// switched says that the command may have checked out another branch by then.
func (c *call) pushSpellings(run Run, switched bool) (runs []Run) {
	if c.name != "git" || !slices.Equal(c.path, []string{"push"}) {
		return nil
	}
	words := c.operands
	if len(words) == 0 {
		words = c.values("--repo")
	}
	if len(words) > 0 && !words[0].known() {
		return nil // the run itself is uncertain
	}
	remote, branches := c.pushed(words, switched)
	for _, branch := range branches {
		other := run
		other.Free, other.Respelt = true, true
		spelt := []string{"push", remote}
		if !branch.open {
			spelt = append(spelt, strings.TrimPrefix(strings.TrimPrefix(branch.text, "refs/"), "heads/"))
		}
		other.Command.Operands, other.Command.Args = spelt, spelt
		other.Command.MoreOperands, other.Command.MoreArgs = branch.open, branch.open
		if !slices.Equal(spelt, run.Command.Args) {
			runs = append(runs, other)
		}
	}
	return runs
}

// pushed returns the remote of a push, and the branches that it updates there.
func (c *call) pushed(words []word, switched bool) (remote string, branches []word) {
	repo := c.checkoutAt(c.st.dir)
	current := anyWord(wild)
	if repo != nil && !switched {
		current = literal(repo.Branch())
	}
	var refspecs []word
	if len(words) > 0 {
		remote, refspecs = words[0].text, words[1:]
	}
	switch {
	case c.has("--all", "--mirror"):
		refspecs = []word{literal(":")}
	case len(refspecs) == 0 && !c.has("--tags"):
		remote, refspecs = c.pushDefaults(repo, remote, current)
	}
	for _, w := range refspecs {
		to := w.after(strings.LastIndexByte(w.text, ':') + 1)
		to.text = strings.TrimPrefix(to.text, "+")
		switch {
		case to.is("HEAD") || to.is("@"):
			branches = append(branches, current)
		case !to.open && (to.text == "" || strings.Contains(to.text, "*")):
			// Every branch that is here, and with --mirror or --prune also those that are not.
			branches = append(append(branches, c.localBranches(repo)...), anyWord(wild))
		default:
			branches = append(branches, to)
		}
	}
	return cmp.Or(remote, "origin"), branches
}

// pushDefaults returns what the repository's settings make of a push that names no branch.
func (c *call) pushDefaults(repo *checkout, remote string, current word) (string, []word) {
	refspecs := []word{current}
	if repo == nil || current.open {
		return remote, refspecs
	}
	settings, err := c.repos.asker.Settings(&repo.Repo)
	if err != nil {
		return remote, []word{current, anyWord(wild)}
	}
	values := func(key string) (all []string) {
		for _, s := range settings {
			if s.Key == key {
				all = append(all, s.Value)
			}
		}
		return all
	}
	section := "branch." + current.text
	remote = cmp.Or(slices.Concat([]string{remote}, values(section+".pushremote"), values("remote.pushdefault"), values(section+".remote"), []string{"origin"})...)
	// Only by these does a branch go to one of another name. The usual mode refuses that.
	mode, _ := c.repos.asker.Names(&repo.Repo, repo.dir, "config", "-z", "--get", "push.default") // it fails if there is none
	for _, g := range c.values("--set") {
		if value, ok := strings.CutPrefix(strings.ToLower(g.text), "push.default="); ok {
			mode = append(mode, value)
		}
	}
	if slices.Contains(mode, "upstream") || slices.Contains(mode, "tracking") {
		refspecs = append(refspecs, literals(values(section+".merge"))...)
	}
	if slices.Contains(mode, "matching") || len(values("remote."+remote+".mirror")) > 0 {
		refspecs = append(refspecs, literal(":"))
	}
	return remote, append(refspecs, literals(values("remote."+remote+".push"))...)
}

func (c *call) localBranches(repo *checkout) []word {
	if repo == nil {
		return nil
	}
	// The caller adds a branch that is not known, which covers a failure here.
	names, _ := c.repos.asker.Names(&repo.Repo, repo.dir, "for-each-ref", "--format=%(refname)", "refs/heads")
	return literals(strings.Fields(strings.Join(names, "")))
}
