package shell

import (
	"errors"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

// changes follows the subcommands that stage files, or change those of the checkout.
func (g gitCall) changes() {
	// An option that a later --no-x takes back must not excuse the command.
	excused := func(options ...string) bool {
		return g.has(options...) && !g.strange && !slices.ContainsFunc(g.args, func(w word) bool {
			return strings.HasPrefix(w.text, "--no-") && w.text != "--no-pager"
		})
	}
	switch sub := g.path[0]; sub {
	case "add", "commit", "update-index":
		if !excused("--dry-run") {
			g.stages()
		}
	case "rm":
		if !excused("--cached", "--dry-run") {
			g.paths(checker.Delete, g.operands, "ls-files", "-z", "--full-name")
		}
	case "clean":
		if !excused("--dry-run") {
			g.clean()
		}
	case "restore":
		if !excused("--staged") || g.has("--worktree") {
			g.restore(g.values("--source"), g.operands)
		}
	case "checkout":
		g.checkout()
	case "switch":
		g.switchTo(g.operands)
	case "reset":
		if g.has("--hard", "--merge", "--keep") {
			g.overwrites(append(slices.Clip(g.operands), literal("HEAD"))[:1], func(revisions []string) question { return g.differing(revisions...) })
		}
	case "stash":
		g.stash()
	case "merge", "pull", "rebase", "cherry-pick", "revert":
		g.replays()
	}
}

// stages follows git add and git commit. What is staged can be printed and pushed, so it is read.
func (g gitCall) stages() {
	sub, specs := g.path[0], g.operands
	takesNew := sub == "add" && !g.has("--update")
	switch {
	case len(specs) > 0:
	case g.has("--all", "--update") && (takesNew || g.repo != nil):
		specs = []word{literal(":/")}
	default:
		return
	}
	question := []string{"ls-files", "-z", "--full-name", "--modified"}
	if takesNew {
		question = append(question, "--others")
	}
	if !g.has("--force") {
		question = append(question, "--exclude-standard")
	}
	if g.has("--renormalize") {
		question = append(question, "--cached")
	}
	g.paths(checker.Read, specs, question...)
}

// paths emits an access to what pathspecs match. The question lists that, where they are more than plain files.
func (g gitCall) paths(access checker.Access, specs []word, question ...string) {
	walk := &Walk{Search: access == checker.Read, SkipIgnored: !g.has("-x", "-X") && (access != checker.Read || !g.has("--force")), SkipGit: true, GitRules: true}
	allFiles := true
	for _, w := range specs {
		p := g.place(w)
		isPlain := !w.open && !strings.ContainsAny(w.text, `:*?[\`) && slices.Contains([]kind{isFile, isLink}, g.disk.today(p.Text))
		allFiles = allFiles && isPlain
		switch {
		case isPlain:
			g.file(File{Access: access, Path: p, NoFollow: access != checker.Write})
		case g.repo == nil || w.open:
			g.pathspec(access, w, walk, access == checker.Read)
		}
	}
	known, ok := texts(specs)
	if g.repo == nil || allFiles {
		return
	}
	if !ok {
		g.unknown("the paths given to %s are not known beforehand", g.title())
		return
	}
	g.selects(access, orElse(g.ask(slices.Concat(question, []string{"--"}, known)...), g.ifStale()))
}

// ifStale is the question to fall back on when git refuses one. The command would fail
// too, unless an earlier part of it makes the revision that is missing today.
func (g gitCall) ifStale() question {
	if !g.repos.moved {
		return nothing
	}
	return func() ([]string, error) { return nil, errors.New("it names a revision that does not exist yet") }
}

func (g gitCall) clean() {
	specs := g.operands
	if len(specs) == 0 {
		specs = []word{literal(".")}
	}
	question := []string{"ls-files", "-z", "--full-name", "--others"}
	switch {
	case g.has("-X") && !g.has("-e"):
		question = append(question, "--ignored", "--exclude-standard")
	case !g.has("-x", "-X"):
		question = append(question, "--exclude-standard")
		fallthrough
	default:
		for _, w := range g.values("-e") {
			if w.known() && !g.has("-X") {
				question = append(question, "--exclude="+w.text)
			}
		}
	}
	g.paths(checker.Delete, specs, question...)
}

// restore follows a command that sets paths back to the index, or to a revision.
func (g gitCall) restore(source, specs []word) {
	revisions, known := texts(source)
	question := slices.Concat([]string{"diff"}, namesOnly(), revisions)
	if len(source) == 0 && g.has("--staged") {
		question = append(question, "HEAD")
	}
	if !known || (g.repos.renamed && len(source) > 0) {
		g.unknown("the revision whose files %s writes is not known beforehand", g.title())
	}
	g.paths(checker.Write, specs, question...)
}

// checkout tells the two commands apart that go by that name.
func (g gitCall) checkout() {
	before, after := g.split()
	switch {
	case len(after) > 0:
		g.restore(before, after)
	case len(before) == 0 || g.has("-b", "-B", "--orphan", "--detach") || g.dashes >= 0:
		g.switchTo(before)
	case before[0].open && (before[0].text != "" || before[0].trust < ambient):
		g.restore(nil, before)
	case before[0].open || (!strings.ContainsAny(before[0].text, ":*?[") && !g.disk.exists(g.place(before[0]).Text)):
		if len(before) > 1 {
			g.restore(before[:1], before[1:])
		} else {
			g.switchTo(before)
		}
	default:
		g.restore(nil, before)
		// A branch comes before a folder of the same name.
		if g.repo != nil && len(before) == 1 && g.disk.today(g.place(before[0]).Text) == isFolder && !strings.HasPrefix(before[0].text, ".") {
			g.selects(checker.Write, orElse(g.differing("HEAD", asCommits(before[0].text)), nothing))
		}
	}
}

// switchTo follows a change of branch, which writes the files in which the two differ.
func (g gitCall) switchTo(target []word) {
	discards := g.has("--force", "--merge")
	if len(target) == 0 && g.path[0] == "switch" && g.has("--orphan") {
		g.overwrites(nil, func([]string) question { return g.ask("ls-files", "-z", "--full-name", "--", ":/") })
	}
	if len(target) == 0 && !discards {
		return
	}
	g.overwrites(append(slices.Clip(target), literal("HEAD"))[:1], func(revisions []string) question {
		from := []string{"HEAD"}
		if discards {
			from = nil
		}
		// A name that is no branch yet stands for the remote's.
		local, remote := g.differing(append(from, revisions[0])...), g.differing(append(from, "origin/"+revisions[0])...)
		// A path that is gone from the disk is brought back.
		return orElse(local, orElse(remote, g.ask("ls-files", "-z", "--full-name", "--error-unmatch", "--", revisions[0])))
	})
}

// differing asks for the files in which two revisions differ, or one and the disk.
func (g gitCall) differing(revisions ...string) question {
	return g.ask(slices.Concat([]string{"diff"}, namesOnly(), revisions, []string{"--"})...)
}

// touchedBy asks for the files that commits change.
func (g gitCall) touchedBy(revisions ...string) question {
	return g.ask(slices.Concat([]string{"log", "--format=", "-c"}, namesOnly(), revisions, []string{"--"})...)
}

// overwrites emits the writes of a command that works on the whole checkout.
func (g gitCall) overwrites(revisions []word, which func(revisions []string) question) {
	// Whichever files they are, the checkout must be one that can be edited at all.
	folder := g.place(literal("."))
	if g.repo != nil && g.repo.own && g.env.Root != "" && len(g.repo.Top) <= len(g.disk.base+g.env.Root) {
		folder = Path{Text: g.env.Root}
	}
	g.emit(File{Access: checker.Write, Path: folder, Folder: true})
	if g.repo == nil {
		return
	}
	revisions = slices.Clone(revisions)
	for i, w := range revisions {
		if w.is("-") && g.repos.switched {
			revisions[i] = literal("HEAD") // it goes back to where the command has been
		} else if w.is("-") {
			revisions[i] = literal("@{-1}")
		}
	}
	names, known := texts(revisions)
	if known && (!g.repos.renamed || len(names) == 0) {
		g.selects(checker.Write, orElse(which(names), g.ifStale()))
	} else {
		g.unknown("the revision whose files %s writes is not known beforehand", g.title())
	}
}

func (g gitCall) stash() {
	action := "push"
	if len(g.path) > 1 {
		action = g.path[1]
	}
	switch {
	case oneOf(action, "push", "save"):
		g.repos.stashed = true
		g.putsAside(action == "push")
	case !oneOf(action, "pop", "apply", "branch"), g.repos.stashed && len(g.operands) == 0:
		// What the command has put aside itself was judged then.
	default:
		stashes := g.operands
		if action == "branch" && len(stashes) > 0 {
			stashes = stashes[1:]
		}
		g.overwrites(append(slices.Clip(stashes), literal("0"))[:1], func(revisions []string) question { return g.stashed(revisions[0]) })
	}
}

// stashed asks for the files that a stash holds.
func (g gitCall) stashed(stash string) question {
	if digits(stash) {
		stash = "stash@{" + stash + "}"
	}
	untracked := orElse(g.ask("ls-tree", "-r", "-z", "--name-only", "--full-tree", stash+"^3"), nothing)
	return together(g.differing(stash+"^1", stash), untracked)
}

// putsAside follows git stash push, which sets changed files back and may remove untracked ones.
func (g gitCall) putsAside(takesPaths bool) {
	specs := []word{literal(":/")}
	if takesPaths && len(g.operands) > 0 {
		specs = g.operands
		g.paths(checker.Write, specs, slices.Concat([]string{"diff"}, namesOnly(), []string{"HEAD"})...)
	} else {
		g.overwrites(nil, func([]string) question { return g.uncommitted() })
	}
	if g.has("--all") {
		g.paths(checker.Delete, specs, "ls-files", "-z", "--full-name", "--others")
	} else if g.has("--include-untracked") {
		g.paths(checker.Delete, specs, "ls-files", "-z", "--full-name", "--others", "--exclude-standard")
	}
}

// replays follows the subcommands that bring the changes of other commits into the checkout.
func (g gitCall) replays() {
	sub, revisions := g.path[0], slices.Concat(g.operands, g.values("--onto"))
	switch {
	case g.has("--quit", "--edit-todo", "--show-current-patch"), sub == "merge" && g.has("--continue"):
		return
	case g.has("--abort", "--continue", "--skip"):
		g.overwrites(nil, func([]string) question {
			if sub == "rebase" {
				return together(g.uncommitted(), orElse(g.touchedBy("ORIG_HEAD...HEAD"), nothing))
			}
			return g.uncommitted()
		})
		return
	case sub == "pull" && len(revisions) == 2 && !strings.Contains(revisions[1].text, ":"):
		revisions = []word{revisions[0].plus(literal("/")).plus(revisions[1])}
	case sub == "pull" || len(revisions) == 0:
		revisions = []word{literal("@{upstream}")}
	}
	g.overwrites(revisions, func(revisions []string) question {
		var questions []question
		for _, revision := range revisions {
			switch {
			case oneOf(sub, "cherry-pick", "revert"):
				questions = append(questions, g.touchedBy("--no-walk", "-m", revision))
			case sub == "rebase" || g.has("--rebase"):
				// The branch's own commits are taken out and put back.
				questions = append(questions, g.touchedBy(revision+"...HEAD"))
			default:
				questions = append(questions, g.differing("HEAD..."+revision))
			}
		}
		if g.has("--root") {
			questions = []question{g.touchedBy("HEAD")}
		}
		if g.has("--autostash") {
			questions = append(questions, g.uncommitted())
		}
		// What a pull brings is known only as of the last fetch.
		if sub == "pull" {
			return orElse(together(questions...), nothing)
		}
		return together(questions...)
	})
}
