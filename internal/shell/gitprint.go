package shell

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell/gitrepo"
)

// What git prints comes from its history, where a hidden file lies under another
// name than its own. So git is asked which files a command would show.

// selecting lists the options that choose the commits of git log. The question is asked with them.
const selecting = `--max-count --skip --since --until --author --committer --grep --all-match --invert-grep -i -E -F --merges --no-merges
--first-parent --all --branches --tags --remotes --glob --exclude --reflog -g --not --boundary --full-history --ancestry-path --simplify-merges
--simplify-by-decoration --sparse --dense --topo-order --date-order --author-date-order --cherry --cherry-pick --cherry-mark --left-only
--right-only --no-walk --do-walk --min-parents --max-parents --merge --cached --merge-base`

// dumping lists the subcommands that can show any file of the history, or give it another name.
const dumping = `archive bundle fast-export format-patch range-diff request-pull merge-tree unpack-file checkout-index read-tree commit-tree
mktree replace subtree filter-branch filter-repo difftool send-email upload-archive daemon instaweb http-backend rerere diagnose`

// namesOnly makes git's diff machinery list files, and run nothing.
func namesOnly() []string {
	return []string{"--name-only", "-z", "--no-renames", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"}
}

// prints follows the subcommands that show what files hold.
func (g gitCall) prints() {
	// -S and -G tell what a file holds, one guess at a time.
	patch := g.has("-p", "-U", "--word-diff", "--color-words", "--cc", "--dd", "--patch-with-stat", "--patch-with-raw", "--binary", "--check",
		"-S", "-G", "-I", "--remerge-diff", "--diff-merges") || g.strange || g.wild
	summary := g.has("--stat", "--name-only", "--name-status", "--numstat", "--shortstat", "--quiet", "-s", "--raw", "--summary", "--dirstat", "--compact-summary")
	switch sub := g.path[0]; {
	case oneOf(sub, "diff", "show"):
		g.content(g.operands, patch || !summary)
	case oneOf(sub, "log", "whatchanged", "diff-files", "diff-index", "diff-tree", "reflog"):
		g.content(g.operands, patch)
		for _, w := range g.values("-L") {
			g.file(File{Access: checker.Read, Path: g.place(w.after(strings.LastIndexByte(w.text, ':') + 1))})
		}
	case oneOf(sub, "blame", "annotate"):
		g.named(g.operands, true)
	case sub == "cat-file":
		isContent := !g.has("-t", "-s", "-e", "--batch-check")
		if rest := g.named(g.operands, false); isContent && (len(rest) > 0 || len(g.operands) == 0) {
			g.objects(slices.DeleteFunc(rest, func(w word) bool { return oneOf(w.text, "blob", "tree", "commit", "tag") }))
		}
	case sub == "grep":
		g.search()
	case slices.Equal(g.path, []string{"stash", "show"}) && patch:
		if names, known := texts(g.operands); known && g.repo != nil && !g.repos.moved {
			g.selects(checker.Read, orElse(g.stashed(append(names, "0")[0]), nothing))
		} else {
			g.printsAnything(nil)
		}
	case slices.Equal(g.path, []string{"stash", "list"}) && patch,
		sub == "notes" && g.has("-C", "-c"), sub == "update-index" && g.has("--cacheinfo", "--index-info"),
		sub == "pack-objects" && g.has("--stdout"), oneOf(sub, "rebase", "am") && g.has("--show-current-patch"):
		g.printsAnything(nil)
	case inList(dumping, sub):
		g.named(g.operands, true)
		g.printsAnything(nil)
	case g.has("--patch") && oneOf(sub, "checkout", "restore", "reset") && len(g.operands) > 0:
		g.printsAnything(nil)
	case oneOf(sub, "status", "commit") && g.has("--verbose"), oneOf(sub, "add", "commit", "checkout", "restore", "reset", "stash") && g.has("--patch", "--interactive"):
		if g.repo != nil {
			g.selects(checker.Read, g.uncommitted())
		}
	}
}

// named emits the reads of operands of the form revision:path, and with paths set,
// of those that name one file. It returns the operands that have no colon.
func (g gitCall) named(words []word, paths bool) (rest []word) {
	first := len(g.operands) - len(words)
	for i, w := range words {
		// The last operand of blame is a path, also where the disk no longer has it.
		blames := oneOf(g.path[0], "blame", "annotate") && i == len(words)-1
		isPath := g.dashes >= 0 && first+i >= g.dashes
		colon := revisionColon(w.text)
		if colon >= 0 && !isPath {
			g.inRevision(w.text[:colon], w.after(colon+1))
			continue
		}
		rest = append(rest, w)
		isRevision := !isPath && (g.dashes >= 0 || (w.open && w.text == "" && w.trust >= ambient))
		switch {
		case !paths || isRevision:
		case g.repo == nil:
			g.pathspec(checker.Read, w, &Walk{Search: true, SkipIgnored: true, SkipGit: true, GitRules: true}, !isPath)
		case !w.open && !strings.ContainsAny(w.text, `:*?[\`) && g.disk.today(g.place(w).Text) != isFolder:
			g.file(File{Access: checker.Read, Path: g.place(w), NoFollow: true, IfExists: !isPath && !blames})
		case w.open && blames:
			g.read(Path{Open: true})
		}
	}
	return rest
}

// revisionColon returns the place of the colon in revision:path, or -1.
func revisionColon(text string) int {
	if hasAnyPrefix(text, ":/", ":(", ":!", ":^") {
		return -1
	}
	// A colon inside braces belongs to a date, as in main@{10:00}.
	depth := 0
	for i := range len(text) {
		switch {
		case text[i] == '{':
			depth++
		case text[i] == '}' && depth > 0:
			depth--
		case text[i] == ':' && depth == 0:
			return i
		}
	}
	return -1
}

// inRevision follows revision:file.
func (g gitCall) inRevision(revision string, file word) {
	if revision == "" && hasAnyPrefix(file.text, "0:", "1:", "2:", "3:") {
		file = file.after(2)
	}
	f := File{Access: checker.Read, Path: g.fromTop(file)}
	if hasAnyPrefix(file.text, "./", "../") {
		f.Path = g.place(file)
	}
	// Of a folder, show and cat-file print only the names. The others print its files.
	deep := !oneOf(g.path[0], "show", "cat-file")
	if deep && g.repo == nil {
		f.Walk = &Walk{Search: true, SkipIgnored: true, SkipGit: true, GitRules: true}
	}
	g.file(f)
	if deep && (f.Path.Open || g.disk.today(f.Path.Text) != isFile) {
		g.printsAnything(nil)
	} else if revision != "" {
		// If the revision is a folder's own object, the path starts from there.
		g.objects([]word{literal(revision)})
	}
}

// objects follows words that should name commits. Any other object may be a hidden file.
func (g gitCall) objects(words []word) {
	names, known := texts(words)
	switch {
	case !known || len(names) == 0:
		g.printsAnything(nil)
	case slices.ContainsFunc(names, func(name string) bool { return asCommits(name) != name }):
		for i := range names {
			names[i] = asCommits(names[i])
		}
		g.printsOnly(g.ask(slices.Concat([]string{"rev-list", "--max-count=0"}, names, []string{"--"})...), nil)
	}
}

// asCommits spells a revision or a range so that git refuses it unless it names commits.
func asCommits(revision string) string {
	for _, dots := range []string{"...", ".."} {
		if from, to, isRange := strings.Cut(revision, dots); isRange {
			return asCommits(from) + dots + asCommits(to)
		}
	}
	// Only a commit has parents.
	last := strings.TrimRight(revision, "0123456789")
	if oneOf(revision, "", "HEAD", "@") || slices.ContainsFunc([]string{"~", "^", "^!", "^@", "^-"}, func(end string) bool { return strings.HasSuffix(last, end) }) {
		return revision
	}
	return revision + "^{commit}"
}

// content follows git diff, show and log, whose operands may be revisions or paths.
func (g gitCall) content(words []word, prints bool) {
	outside := g.path[0] == "diff" && len(words) == 2 && slices.ContainsFunc(words, g.leavesRepository)
	if g.has("--no-index") || outside {
		for _, w := range words {
			if prints {
				g.access(checker.Read, w, &Walk{Search: true})
			}
		}
		return
	}
	rest := g.named(words, prints)
	if !prints || (len(rest) == 0 && len(words) > 0) {
		return
	}
	_, after := g.split()
	paths, known := texts(after)
	// These also show files that the paths do not match.
	if !known || g.has("--follow", "--full-diff") {
		paths = nil
	}
	question, exact := g.sameSelection()
	if !exact || len(rest) < len(words) {
		g.printsAnything(paths)
		return
	}
	g.printsOnly(g.ask(question...), paths)
}

// leavesRepository reports whether a word is a path outside the checkout, which git diff compares as a plain file.
func (g gitCall) leavesRepository(w word) bool {
	if g.repo == nil || w.open || (!isAbs(w.text) && !strings.Contains(w.text, "../")) {
		return false
	}
	resolved := filepath.FromSlash(g.disk.base + g.disk.resolve(g.place(w).Text, false)[0])
	return !strings.HasPrefix(resolved+string(filepath.Separator), g.repo.Top+string(filepath.Separator))
}

// sameSelection returns the words that make git list the files that the command prints.
func (g gitCall) sameSelection() (question []string, exact bool) {
	operands, known := texts(g.operands)
	if !known || g.strange || g.wild || g.repo == nil || g.has("--stdin", "--find-copies", "--find-copies-harder", "--submodule", "--follow", "--full-diff") ||
		!oneOf(g.path[0], "diff", "show", "log") {
		return nil, false
	}
	question = append([]string{"diff"}, namesOnly()...)
	if g.path[0] != "diff" {
		question[0] = "log"
		merges := "-c"
		if g.has("-m", "--first-parent", "--diff-merges", "--remerge-diff", "--dd") {
			merges = "-m"
		}
		question = append(question, "--format=", merges)
	}
	if g.path[0] == "show" {
		question = append(question, "--no-walk")
	}
	// These leave out commits, so that a count reaches further back.
	counts := !g.has("-S", "-G", "--diff-filter", "--find-object", "-L")
	for _, flag := range g.reading.command.Flags {
		if counts && digits(flag[1:]) && g.path[0] != "diff" {
			question = append(question, flag)
		}
	}
	// The order matters to --not and --exclude.
	options := g.given
	for i := 0; i <= len(operands); i++ {
		for ; len(options) > 0 && options[0].at <= i; options = options[1:] {
			spelt, ok := selectingOption(options[0], counts)
			if !ok {
				return nil, false
			}
			question = append(question, spelt...)
		}
		if i == g.dashes {
			question = append(question, "--")
		}
		if i == len(operands) {
			break
		}
		isPath := g.dashes >= 0 && i >= g.dashes
		mayBePath := g.dashes < 0 && (strings.ContainsAny(operands[i], "*?[") || strings.HasPrefix(operands[i], ":") || g.disk.exists(g.place(g.operands[i]).Text))
		switch {
		case isPath:
		case mayBePath && strings.HasPrefix(operands[i], ":/") && operands[i] != ":/":
			return nil, false // it may also search for a commit
		case !mayBePath:
			operands[i] = asCommits(operands[i])
		}
		question = append(question, operands[i])
	}
	return question, true
}

// selectingOption spells an option again if it chooses commits. It fails if its value is not known.
func selectingOption(option given, counts bool) (spelt []string, ok bool) {
	names := option.options[0].Names
	i := slices.IndexFunc(names, func(name string) bool { return inList(selecting, name) })
	switch {
	case i < 0 || (!counts && option.named("--max-count", "--skip")):
		return nil, true
	case len(option.values) == 0:
		return names[i : i+1], true
	}
	return []string{names[i] + "=" + option.values[0].text}, option.values[0].known()
}

// search follows git grep.
func (g gitCall) search() {
	words := g.operands
	if !g.has("-e", "-f") && len(words) > 0 && !words[0].shifts() {
		words = words[1:]
	}
	if g.repo == nil || g.has("--no-index") {
		paths := slices.DeleteFunc(g.named(words, false), func(w word) bool { return g.dashes < 0 && !w.open && !g.disk.exists(g.place(w).Text) })
		if len(paths) == 0 {
			paths = []word{literal(".")}
		}
		for _, w := range paths {
			g.pathspec(checker.Read, w, &Walk{Search: true, SkipIgnored: !g.has("--no-index"), SkipGit: true, GitRules: true}, false)
		}
		if g.repo == nil || len(words) == 0 {
			return
		}
	}
	g.named(words, true)
	first, inRevision := len(g.operands)-len(words), g.has("--recurse-submodules")
	var specs []word
	for i, w := range words {
		isPath := g.dashes >= 0 && first+i >= g.dashes
		if isPath || (g.dashes < 0 && !w.open && (strings.ContainsAny(w.text, "*?[") || hasAnyPrefix(w.text, ":!", ":(", ":^") || g.disk.exists(g.place(w).Text))) {
			specs = append(specs, w)
		} else {
			inRevision = true
		}
	}
	paths, known := texts(specs)
	question := []string{"ls-files", "-z", "--full-name", "--cached"}
	if g.has("--untracked") {
		question = append(question, "--others", "--exclude-standard")
	}
	switch {
	case inRevision:
		g.printsAnything(paths)
	case !known:
		g.selects(checker.Read, g.ask(append(question, "--", ":/")...))
	default:
		g.selects(checker.Read, g.ask(slices.Concat(question, []string{"--"}, paths)...))
	}
}

// printsOnly emits the reads of the files in git's answer. If git refuses the
// question, the command may print anything that the paths match.
func (g gitCall) printsOnly(q question, paths []string) {
	// In a new repository, or after a commit or a checkout, today's answer is not the command's.
	stale := g.repo == nil || (g.repos.moved && !g.comparesWithIndex())
	if stale || (!g.repo.own && g.repo.Borrows()) {
		g.printsAnything(paths)
		return
	}
	g.selects(checker.Read, orElse(q, g.everything(paths)))
}

// comparesWithIndex reports whether the command is a git diff of the files against the index.
func (g gitCall) comparesWithIndex() bool {
	before, _ := g.split()
	return g.path[0] == "diff" && len(before) == 0 && !g.has("--cached")
}

// printsAnything emits the reads of all that the paths have ever matched, or of all files if there are none.
func (g gitCall) printsAnything(paths []string) {
	if g.repo == nil {
		return
	}
	g.selects(checker.Read, g.everything(paths))
	// Another repository may have been made to show the project's objects.
	if project := g.checkoutAt(filepath.ToSlash(g.env.Root)); !g.repo.own && g.repo.Borrows() && project != nil {
		g.repo = project
		g.selects(checker.Read, g.everything(nil))
	}
}

// copiesHistory follows a clone or a fetch from a folder.
func (g gitCall) copiesHistory(from word) {
	p := g.place(from)
	if p.Open {
		g.read(p)
		return
	}
	source := g.checkoutAt(p.Text)
	if source == nil || !source.own {
		g.access(checker.Read, from, &Walk{SkipIgnored: true, SkipGit: true, GitRules: true})
		return
	}
	g.repo = source
	g.selects(checker.Read, g.everything(nil))
}

// everything asks for the files of all commits and of the index.
func (g gitCall) everything(paths []string) question {
	history := slices.Concat([]string{"log", "--all", "--reflog", "--full-history", "-c", "--format="}, namesOnly(), []string{"--"}, paths)
	if len(paths) == 0 {
		paths = []string{":/"}
	}
	return together(g.ask(history...), g.ask(append([]string{"ls-files", "-z", "--full-name", "--"}, paths...)...))
}

// uncommitted asks for the tracked files that differ from the last commit, in the index or on the disk.
func (g gitCall) uncommitted() question {
	status := g.ask("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no", "--ignore-submodules=dirty")
	return func() ([]string, error) {
		lines, err := status()
		for i, line := range lines {
			lines[i] = line[min(len("XY "), len(line)):]
		}
		return lines, err
	}
}

// together returns the question whose answer is those of all.
func together(questions ...question) question {
	return func() (all []string, err error) {
		for _, q := range questions {
			names, err := q()
			if err != nil {
				return nil, err
			}
			all = append(all, names...)
		}
		return all, nil
	}
}

// orElse returns the question that falls back on another if git refuses it.
func orElse(q, fallback question) question {
	return func() ([]string, error) {
		names, err := q()
		if errors.Is(err, gitrepo.ErrRefused) {
			return fallback()
		}
		return names, err
	}
}

// nothing is the question to fall back on where the command itself would fail.
func nothing() ([]string, error) { return nil, nil }
