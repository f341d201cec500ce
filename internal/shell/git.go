package shell

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
	"github.com/umwelt-policy/umwelt/internal/shell/gitrepo"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// plainSettings lists the settings of git that name no command, file or host.
const plainSettings = `user.name user.email author.* committer.* color.* advice.* column.* status.* log.date log.decorate
core.quotepath core.autocrlf core.eol core.safecrlf core.filemode core.abbrev core.ignorecase core.longpaths core.whitespace
init.defaultbranch commit.gpgsign tag.gpgsign pull.rebase pull.ff merge.ff merge.conflictstyle rebase.autostash rebase.autosquash
push.default push.autosetupremote fetch.prune diff.renames diff.algorithm diff.noprefix diff.context diff.mnemonicprefix
gc.auto maintenance.auto protocol.version rerere.enabled branch.sort tag.sort format.pretty`

// layoutSettings lists what git itself writes into a new clone, besides plainSettings.
const layoutSettings = `core.repositoryformatversion core.bare core.logallrefupdates core.symlinks core.precomposeunicode
core.sparsecheckout* index.sparse extensions.* branch.* lfs.repositoryformatversion *.fetch *.active *.tagopt *.promisor *.partialclonefilter *.mirror`

// keepsRevisions lists the subcommands after which each revision, and the index, names what it did before.
const keepsRevisions = `status diff show log blame grep ls-files ls-tree rev-parse rev-list merge-base describe shortlog cat-file
add clean config remote version help for-each-ref show-ref check-ignore count-objects name-rev whatchanged ls-remote`

// gitState is what the command so far has done with git.
type gitState struct {
	asker gitrepo.Asker
	// repos holds the repository of each working folder, or nil where there is none.
	repos map[string]*checkout
	// moved says that a revision may no longer name what it does today, switched
	// that another branch may be checked out, and stashed that there is a new stash.
	moved, switched, stashed bool
	// renamed says that a branch or a tag may have been pointed at any other commit.
	renamed bool
}

// A checkout is a repository as seen from one working folder.
type checkout struct {
	gitrepo.Repo
	// dir is the real path of the working folder.
	dir string
	// own says that it is the root's repository, one of its worktrees or a submodule.
	own bool
}

// gitCall is a call of git.
type gitCall struct {
	*call
	// repo is nil if there is none today, or if it is not safe to ask.
	repo *checkout
}

func (c *call) git() {
	for _, g := range c.given {
		if g.named("--config", "--set") && len(g.values) > 0 {
			key, _, ok := strings.Cut(g.values[0].text, "=")
			c.gitSetting(word{text: key, open: g.values[0].open && !ok}, g.values[0].after(min(len(key)+1, len(g.values[0].text))))
		}
	}
	if len(c.path) == 0 || c.env.Starting {
		return
	}
	if slices.Contains(c.path, "foreach") {
		c.runScript(c.st.child().in(""), join(c.operands), "sh")
		return
	}
	g := gitCall{c, c.trustedRepository()}
	g.prints()
	g.printsSettings()
	g.changes()
	g.setsUp()
	switch c.path[0] {
	case "config":
		c.gitConfig()
	case "mv":
		c.name = "mv"
		c.transfer()
		c.name = "git"
	case "clone", "fetch", "pull", "push", "ls-remote", "remote", "submodule":
		g.remotes()
	}
	lists := (oneOf(c.path[0], "branch", "tag", "reflog") && len(c.operands) == 0) || slices.Contains(c.path, "list")
	c.repos.moved = c.repos.moved || (!lists && !inList(keepsRevisions, c.path[0]))
	c.repos.renamed = c.repos.renamed || oneOf(c.path[0], "update-ref", "symbolic-ref") || (oneOf(c.path[0], "branch", "tag") && c.has("--force", "-M", "-C", "-m", "-c") && !c.has("--delete"))
	c.repos.switched = c.repos.switched || oneOf(c.path[0], "checkout", "switch", "symbolic-ref", "rebase") || (c.path[0] == "branch" && c.has("-m", "-M"))
}

// checkoutAt returns the repository that git finds today from a folder, or nil.
func (a *analyser) checkoutAt(dir string) *checkout {
	found, known := a.repos.repos[dir]
	if known || dir == "" {
		return found
	}
	resolved := filepath.FromSlash(a.disk.base + a.disk.resolve(dir, true)[0])
	if repo, ok := gitrepo.Find(resolved); ok {
		found = &checkout{Repo: repo, dir: resolved}
		found.own = !repo.Bare && a.env.Root != "" && worldpath.Within(a.disk.base+a.env.Root, repo.Top)
	}
	if a.repos.repos == nil {
		a.repos.repos = map[string]*checkout{}
	}
	a.repos.repos[dir] = found
	if found != nil && !found.own {
		root := a.checkoutAt(filepath.ToSlash(a.env.Root))
		// Only the root's git folder is out of the agent's reach, so only what lies in it is trusted.
		found.own = root != nil && root.own && worldpath.Within(found.Common, root.Common) && worldpath.Within(found.GitDir, root.Common)
	}
	return found
}

// trustedRepository returns the repository in which git or gh runs. Any folder can
// be laid out as one, with settings that run commands, and such a call is unknown.
func (c *call) trustedRepository() *checkout {
	if c.st.dir != "" && c.writesRepository() {
		c.unknown("it runs %s in a repository whose settings it has just written", c.name)
		return nil
	}
	repo := c.checkoutAt(c.st.dir)
	if repo == nil || repo.own {
		return repo
	}
	settings, err := c.repos.asker.Settings(&repo.Repo)
	steers := slices.ContainsFunc(settings, func(s gitrepo.Setting) bool {
		// An address is plain unless it names a helper.
		isAddress := strings.HasSuffix(s.Key, "url") && hasAnyPrefix(s.Key, "remote.", "submodule.") && !strings.Contains(s.Value, "::")
		return !isAddress && !listed(plainSettings, s.Key) && !listed(layoutSettings, s.Key)
	})
	if err != nil || steers || repo.HasHooks() {
		c.unknown("it runs %s in another repository, whose own settings or hooks can run commands", c.name)
		return nil
	}
	// Its remotes are not the user's choice, yet would be given the user's credentials.
	if c.name == "gh" || oneOf(c.path[0], "fetch", "pull", "push", "ls-remote", "submodule") || (c.path[0] == "remote" && slices.ContainsFunc(c.operands, func(w word) bool { return oneOf(w.text, "update", "show", "prune") })) {
		c.unknown("%s reaches the remotes of another repository than the project's", c.title())
	}
	return repo
}

// writesRepository reports whether the command has made, in or above the working
// folder, a file by which git would find a repository or its settings.
func (c *call) writesRepository() bool {
	if len(c.disk.changes) == 0 {
		return false
	}
	for dir := c.st.dir; ; dir = path.Dir(dir) {
		if slices.ContainsFunc([]string{"HEAD", ".git", ".git/config"}, func(name string) bool { return c.disk.written(joinPath(dir, name)) }) {
			return true
		}
		if c.disk.today(joinPath(dir, "HEAD")) != isAbsent && c.disk.written(joinPath(dir, "config")) {
			return true
		}
		if c.disk.today(joinPath(dir, ".git")) != isAbsent || dir == path.Dir(dir) {
			return false
		}
	}
}

// A question lists files by their paths from the top of a repository.
type question func() ([]string, error)

// ask returns the question that is put to git with these words.
func (g gitCall) ask(words ...string) question {
	return func() ([]string, error) { return g.repos.asker.Names(&g.repo.Repo, g.repo.dir, words...) }
}

// selects emits an access to each file that git names in answer.
func (g gitCall) selects(access checker.Access, q question) {
	g.emit(&Selection{Access: access, Top: strings.TrimPrefix(g.repo.Top, g.disk.base), List: q})
}

// split returns the operands before "--" and those after it.
func (g gitCall) split() (before, after []word) {
	if g.dashes < 0 {
		return g.operands, nil
	}
	return g.operands[:g.dashes], g.operands[g.dashes:]
}

// texts returns the words as text, or false if one is not known or might be taken for an option.
func texts(words []word) ([]string, bool) {
	var all []string
	for _, w := range words {
		if w.open || strings.HasPrefix(w.text, "-") {
			return nil, false
		}
		all = append(all, w.text)
	}
	return all, true
}

func (c *call) gitSetting(key, value word) {
	name := strings.ToLower(key.text)
	runs := oneOf(name, "core.pager", "core.editor", "sequence.editor") || strings.HasPrefix(name, "pager.")
	if key.known() && (listed(plainSettings, name) || (runs && idleProgram(value)) || (name == "core.fsmonitor" && value.is("false"))) {
		return
	}
	c.unknown("the git setting %s can run a command or change what git reaches", key.text)
	switch alias := strings.HasPrefix(name, "alias."); {
	case !value.known():
	case alias && !strings.HasPrefix(value.text, "!"):
		c.launch(c.st, literals(strings.Fields("git "+value.text)), stream{}, true)
	case alias || runs || oneOf(name, "core.sshcommand", "core.fsmonitor", "diff.external"):
		c.runScript(c.st.child(), literal(strings.TrimPrefix(value.text, "!")), "sh")
	}
}

func (c *call) gitConfig() {
	words := c.operands
	reads := c.has("--get", "--get-all", "--get-regexp", "--list")
	if len(words) > 0 && words[0].known() && oneOf(words[0].text, "get", "list", "set", "unset") {
		reads, words = reads || oneOf(words[0].text, "get", "list"), words[1:]
	}
	reads = reads || (len(words) == 1 && !words[0].shifts() && !words[0].is("edit") && !c.has("--unset") && len(words) == len(c.operands))
	for _, w := range c.values("--file") {
		c.apply(usage.Read, w)
		if !reads {
			c.apply(usage.Write, w)
		}
	}
	if !reads && len(words) > 0 {
		c.gitSetting(words[0], append(slices.Clip(words), anyWord(wild))[1])
		section, name, _ := strings.Cut(strings.ToLower(words[0].text), ".")
		isHarmless := words[0].known() && gitconfig.Entry{Section: section, Name: name}.IsHarmless()
		if !isHarmless && !c.has("--file", "--global", "--system") {
			c.writesSettings()
		}
	}
}

// setsUp declares the guarded files that a command is there to write, so that the sandbox lets an approved one do so.
func (c *call) setsUp() {
	first := func(verbs ...string) bool { return len(c.operands) > 0 && oneOf(c.operands[0].text, verbs...) }
	switch {
	case c.path[0] == "remote" && first("add", "remove", "rm", "rename", "set-url", "set-branches"), c.path[0] == "submodule" && first("init", "sync"):
		c.writesSettings()
	case c.path[0] == "init" && !c.has("--bare"):
		dir := Path{Text: c.st.dir, Open: c.st.dir == ""}
		if len(c.operands) > 0 {
			dir = c.place(c.operands[0])
		}
		if !dir.Open {
			c.emit(File{Access: checker.Write, Path: Path{Text: dir.Text + "/.git/", Open: true}, Folder: true, Purpose: true})
		}
	}
}

func (c *call) writesSettings() {
	if repo := c.checkoutAt(c.st.dir); repo != nil {
		c.emit(Mention{Path: filepath.ToSlash(repo.Common) + "/config", Output: true, Purpose: true})
	}
}

// repository returns the top folder of the repository that git would use.
func (c *call) repository() string {
	if c.st.dir == "" {
		return ""
	}
	for dir := c.disk.resolve(c.st.dir, true)[0]; ; dir = path.Dir(dir) {
		if c.disk.today(dir+"/.git") != isAbsent {
			return dir
		}
		if path.Dir(dir) == dir {
			return ""
		}
	}
}

func (c *call) fromTop(w word) Path {
	top := c.repository()
	if top == "" && c.st.dir != "" {
		top = filepath.ToSlash(c.env.Root)
	}
	return pathIn(top, w)
}

// pathspec emits an access to what a pathspec matches on the disk, for where there is
// no repository to ask. If it may as well be a revision, it counts only where a file has that name.
func (c *call) pathspec(access checker.Access, w word, walk *Walk, unsure bool) {
	f := File{Access: access, Path: c.place(w), Walk: walk, IfExists: unsure, NoFollow: access == checker.Delete}
	switch {
	case hasAnyPrefix(w.text, ":!", ":^", ":(exclude)"):
		if slices.ContainsFunc(c.operands[max(c.dashes, 0):], func(w word) bool { return !strings.HasPrefix(w.text, ":") }) {
			return
		}
		f.Path = c.place(literal("."))
	case w.is(":/"):
		f.Path = c.fromTop(literal("."))
	case strings.HasPrefix(w.text, ":"):
		f.Path = Path{Open: true}
	case !w.open && strings.ContainsAny(w.text, `*?[\`) && !c.disk.exists(f.Path.Text):
		// In a pathspec, * also matches slashes.
		cut := strings.LastIndexByte(w.text[:strings.IndexAny(w.text, `*?[\`)], '/') + 1
		f.Path, f.NoFollow = c.place(literal(w.text[:cut]+".")), false
		if match, ok := matcher(w.text[cut:], false); ok {
			filtered := *walk
			filtered.Keep = func(rel string, dir bool) bool { return dir || match(rel) || dependsOnLocale(w.text, rel) }
			f.Walk = &filtered
		}
	}
	// A path that is not on the disk may be a file in the history.
	f.IfExists = f.IfExists && !f.Path.Open
	if !f.Path.Open && !c.disk.exists(f.Path.Text) {
		f.Walk = nil
	}
	c.file(f)
}

// remotes follows the URLs among the operands. A remote's name shows no host.
func (g gitCall) remotes() {
	c := g.call
	words := slices.Concat(c.values("--repo"), c.operands[:min(1, len(c.operands))])
	if c.path[0] == "remote" || c.path[0] == "submodule" || c.has("--multiple") {
		words = c.operands
	}
	for _, w := range words {
		host, _, remote := splitRemote(w)
		switch {
		case strings.Contains(w.text, "::"):
			c.unknown("a URL with :: makes git run a helper")
		case strings.HasPrefix(w.text, "file://"):
			g.copiesHistory(w.after(len("file://")))
		case strings.Contains(w.text, "://"):
			c.fetch(w, "", true)
		case remote:
			c.connect("ssh", host, "")
		case w.open:
			c.emit(Fetch{Open: true})
		case c.path[0] == "clone" || (c.path[0] != "remote" && c.path[0] != "push" && hasAnyPrefix(w.text, "/", "../")):
			g.copiesHistory(w)
		case c.path[0] == "push" && (hasAnyPrefix(w.text, "/", "../", "./") || c.disk.today(c.place(w).Text) == isFolder) && !w.is("."):
			c.apply(usage.WriteUnder, w)
			g.printsAnything(nil)
		}
	}
	// A clone brings files that we cannot see into the folder that it names.
	if c.path[0] == "clone" && len(c.operands) > 1 {
		c.apply(usage.WriteUnder, c.operands[1].plus(literal("/")))
	} else if c.path[0] == "clone" && len(c.operands) == 1 && strings.HasPrefix(path.Base(strings.TrimSuffix(c.operands[0].text, "/.git")), ".") {
		c.apply(usage.WriteUnder, literal("./"))
	}
}
