package toolchain

import (
	"path"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// This file keeps a commit inside from skipping what the user's settings ask of each one.

// signingKeys hold inside although the key is not there, so that git fails where it would have signed.
const signingKeys = "commit.gpgsign tag.gpgsign tag.forcesignannotated"

// Signer is the program that git is given to sign with. It does not exist, and git prints its name.
const Signer = "/umwelt/sign-outside-the-sandbox"

func noSigner() []gitconfig.Entry {
	return []gitconfig.Entry{
		{Section: "gpg", Name: "program", Value: Signer},
		{Section: "gpg", Subsection: "ssh", Name: "program", Value: Signer},
		{Section: "gpg", Subsection: "x509", Name: "program", Value: Signer},
		{Section: "user", Name: "signingkey", Value: withheld},
	}
}

// inProject returns the includes by which some settings hold in the project's repositories,
// and not in those that a test makes among its temporary files.
func (g *gitSettings) inProject(entries []gitconfig.Entry) (includes []gitconfig.Entry) {
	file := g.carry(gitconfig.Format(entries))
	places := []string{g.Root + "/"}
	if _, gitDir, ok := worldpath.EnclosingCheckout(g.Root); ok && !worldpath.Within(gitDir, g.Root) {
		places = append(places, gitDir, gitDir+"/")
	}
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	for _, place := range places {
		includes = append(includes, gitconfig.Entry{Section: "includeif", Subsection: "gitdir:" + literal.Replace(place), Name: "path", Value: file})
	}
	return includes
}

// reachHooks shows the user's own hooks, and returns the setting that leads git to them.
func (g *gitSettings) reachHooks(e gitconfig.Entry, file string) gitconfig.Entry {
	// A relative name counts from the repository, where git will find it itself.
	if !strings.HasPrefix(e.Value, "~/") && !path.IsAbs(e.Value) {
		return e
	}
	e.Value = g.expand(e.Value, file)
	folder := g.resolve(e.Value)
	if !folder.isDir || g.throughRoot(folder) || worldpath.Within(folder.realPath, g.Root) {
		return e
	}
	g.keepLinks(folder)
	g.showHook(folder.realPath)
	// Git passes over a hook that is a link to nothing, and dotfiles are often linked one by one.
	for _, entry := range list(folder.realPath) {
		if hook := g.resolve(folder.realPath + "/" + entry.Name()); hook.realPath != "" && !g.throughRoot(hook) && g.look(hook.realPath).mode&0o111 != 0 && !hook.isDir {
			g.keepLinks(hook)
			g.showHook(hook.realPath)
		}
	}
	return e
}

// showHook is [finder.add] that also reaches into /etc, of which the sandbox has only a part.
func (g *gitSettings) showHook(realPath string) {
	if realPath != "/etc" && worldpath.Within(realPath, "/etc") {
		g.folders = append(g.folders, realPath)
	}
	g.add(realPath)
}
