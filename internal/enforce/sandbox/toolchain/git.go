package toolchain

import (
	"cmp"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
	"github.com/umwelt-policy/umwelt/internal/format/login"
)

// gitKeys are the settings of the user's that hold inside. Left out are those
// that hold a credential, or name a program or a key which is not there.
const gitKeys = `user.name user.email user.useconfigonly author.* committer.* init.defaultbranch safe.* alias.* advice.* color.* column.*
	core.autocrlf core.eol core.safecrlf core.whitespace core.quotepath core.abbrev core.commentchar core.filemode core.symlinks core.ignorecase
	pull.* push.default push.autosetupremote push.followtags fetch.prune fetch.prunetags rebase.* rerere.* status.* log.* pretty.* format.pretty
	merge.ff merge.conflictstyle merge.autostash merge.renames merge.log commit.verbose commit.cleanup stash.* grep.* tag.sort apply.*
	diff.algorithm diff.renames diff.colormoved diff.noprefix diff.mnemonicprefix diff.context diff.submodule submodule.recurse
	branch.autosetupmerge branch.autosetuprebase branch.sort i18n.* index.* feature.* gc.auto maintenance.auto protocol.allow`

// maxGitIncludes is the most files that the user's git settings may include, all together.
const maxGitIncludes = 64

// A gitSettings gathers the user's git settings.
type gitSettings struct {
	*finder
	// files counts those that have been read or carried in.
	files int
	// signs says that one of them turns signing on or off.
	signs bool
}

// carryGitSettings writes ~/.gitconfig from the files that git would read outside.
func (f *finder) carryGitSettings() {
	g := &gitSettings{finder: f}
	files := []string{f.locate("$XDG_CONFIG_HOME/git/config ~/.config/git/config"), f.inHome(".gitconfig")}
	if chosen, set := f.host["GIT_CONFIG_GLOBAL"]; set {
		files = []string{chosen}
	}
	if f.host["GIT_CONFIG_NOSYSTEM"] == "" {
		files = append([]string{cmp.Or(f.host["GIT_CONFIG_SYSTEM"], "/etc/gitconfig")}, files...)
	}
	// A partial clone of the project, as pip makes, then needs no past version of a hidden file.
	entries := []gitconfig.Entry{{Section: "uploadpack", Name: "allowfilter", Value: "true"}}
	for _, file := range files {
		entries = append(entries, g.read(file)...)
	}
	if g.signs {
		entries = append(entries, g.inProject(noSigner())...)
	}
	f.homeFiles[".gitconfig"] = gitconfig.Format(entries)
	for _, name := range []string{"ignore", "attributes"} {
		if text := f.hostSettings(f.locate("$XDG_CONFIG_HOME/git/" + name + " ~/.config/git/" + name)); text != nil {
			f.homeFiles[".config/git/"+name] = text
		}
	}
}

// reachGitTop lets git work where the root is only a part of a repository.
func (f *finder) reachGitTop() {
	if f.GitTop == "" || f.GitTop == f.Root {
		return
	}
	// The root is a mount of its own, at which git would stop looking.
	f.env["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
	// These speak of the root's files too. Without them, git would stage what is to be ignored.
	for dir := f.Root; dir != f.GitTop && dir != "/"; {
		dir = path.Dir(dir)
		for _, name := range []string{".gitignore", ".gitattributes", ".gitmodules", ".mailmap"} {
			if info, err := os.Lstat(path.Join(dir, name)); err == nil && info.Mode().IsRegular() {
				f.folders = append(f.folders, path.Join(dir, name))
			}
		}
	}
}

// read returns the harmless settings of a file and of those that it includes.
func (g *gitSettings) read(file string) (kept []gitconfig.Entry) {
	g.files++
	if g.files > maxGitIncludes {
		return nil
	}
	// Git itself refuses to run with a broken file, and says where it is broken.
	entries, _ := gitconfig.Parse(g.hostSettings(file))
	for _, e := range entries {
		switch key := e.Key(); {
		case key == "include.path":
			kept = append(kept, g.read(g.expand(e.Value, file))...)
		case key == "includeif.path" && !holdsCredentialURL(e.Subsection):
			// Git decides the condition inside, where the repository has the same path.
			if kind, pattern, _ := strings.Cut(e.Subsection, ":"); matchesAny("~ .", strings.Split(pattern, "/")[0]) {
				e.Subsection = kind + ":" + g.expand(pattern, file)
			}
			e.Value = g.carry(gitconfig.Format(g.read(g.expand(e.Value, file))))
			kept = append(kept, e)
		case key == "core.excludesfile" || key == "core.attributesfile":
			// A relative name counts from the repository, where git will find it itself.
			if strings.HasPrefix(e.Value, "~/") || path.IsAbs(e.Value) {
				e.Value = g.carry(g.hostSettings(g.expand(e.Value, file)))
			}
			kept = append(kept, e)
		case key == "core.hookspath":
			kept = append(kept, g.reachHooks(e, file))
		case matchesAny(signingKeys, key):
			g.signs = true
			kept = append(kept, g.inProject([]gitconfig.Entry{e})...)
		case isHarmless(e):
			kept = append(kept, e)
		}
	}
	return kept
}

func isHarmless(e gitconfig.Entry) bool {
	if e.Section == "alias" {
		return !holdsCredential(e.Value)
	}
	// Without its filter, git would take each large file for changed.
	isLFS := e.Section == "filter" && e.Subsection == "lfs"
	isMirror := e.Key() == "url.insteadof" && strings.HasPrefix(e.Subsection, "https://") && !holdsCredential(e.Subsection+" "+e.Value)
	return isLFS || isMirror || matchesAny(gitKeys, e.Key())
}

// holdsCredentialURL reports whether a text has a URL with a password or token in it.
func holdsCredentialURL(text string) (holds bool) {
	login.ReplaceURLs(text, func(u *login.URL) { holds = holds || (u.User != "" && u.User != "git") })
	return holds
}

// expand returns the path that a name in a settings file stands for. It keeps a final slash.
func (g *gitSettings) expand(name, file string) string {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		return g.Home + "/" + rest
	}
	if path.IsAbs(name) {
		return name
	}
	return path.Dir(file) + "/" + strings.TrimPrefix(name, "./")
}

// carry puts a file in the private home folder, and returns its name as git's settings write it.
func (g *gitSettings) carry(text []byte) string {
	g.files++
	name := ".config/git/host-" + strconv.Itoa(g.files)
	g.homeFiles[name] = text
	return "~/" + name
}
