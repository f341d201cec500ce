package shell

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/gitconfig"
	"github.com/umwelt-policy/umwelt/internal/format/login"
)

// This file follows what git's settings add to a command's words.

// printsSettings follows the subcommands that print settings or the addresses of remotes.
func (g gitCall) printsSettings() {
	first := func(verbs ...string) bool {
		return len(g.operands) > 0 && (g.operands[0].open || oneOf(g.operands[0].text, verbs...))
	}
	sub := g.path[0]
	switch {
	case g.repo == nil:
	case sub == "remote" && (g.has("-v", "--verbose") || first("get-url", "show") || g.strange || g.wild), sub == "ls-remote" && g.has("--get-url"):
		g.emit(&Settings{HaveLogin: func() (bool, error) {
			// Git itself is asked, since the user's url.insteadOf may put the token there.
			lines, err := orElse(g.ask("remote", "-v"), nothing)()
			text := strings.Join(lines, "\n")
			return login.WithoutLogins(text) != text, err
		}})
	case sub == "config" || (sub == "var" && len(g.operands) == 0):
		g.printsConfig()
	}
}

func (g gitCall) printsConfig() {
	words := g.operands
	if len(words) > 0 && oneOf(words[0].text, "get", "list", "set", "unset") {
		words = words[1:]
	}
	// With a plain key it prints that setting at most.
	var key string
	if len(words) > 0 && words[0].known() && !g.strange && !g.wild && !g.has("--get-regexp", "--regexp", "--get-urlmatch", "--url") {
		key = words[0].text
	}
	g.emit(&Settings{HaveLogin: func() (bool, error) {
		settings, err := orElse(g.ask("config", "--list", "-z"), nothing)()
		return slices.ContainsFunc(settings, func(setting string) bool {
			name, value, _ := strings.Cut(setting, "\n")
			return (key == "" || strings.EqualFold(key, name)) && (gitconfig.IsLogin(name, value) || login.WithoutLogins(setting) != setting)
		}), err
	}})
}

// signingFlags returns --gpg-sign for a git command that signs, by another option or by the
// user's settings. So one rule can let them all out to where the key is.
func (c *call) signingFlags() []string {
	if c.name != "git" || len(c.path) != 1 || c.env.Starting || c.has("--gpg-sign") || !c.signs() {
		return nil
	}
	return []string{"--gpg-sign"}
}

func (c *call) signs() bool {
	var key string
	switch sub := c.path[0]; {
	case sub == "tag" && c.has("--sign", "--local-user"):
		return true
	case c.has("--no-gpg-sign", "--no-sign", "--abort", "--quit", "--dry-run", "--help"):
		return false
	case sub == "tag" && len(c.operands) > 0 && c.only("--annotate", "--message", "--file", "--force", "--cleanup", "-C", "--no-pager"):
		key = "tag.gpgsign"
	case sub == "merge" && c.has("--ff-only", "--squash"), c.has("--no-commit"):
		return false
	case oneOf(sub, "commit", "merge", "rebase", "cherry-pick", "revert", "am"):
		key = "commit.gpgsign"
	default:
		return false
	}
	repo := c.checkoutAt(c.st.dir)
	if repo == nil || !repo.own {
		return false
	}
	var question []string
	for _, w := range c.values("--set") {
		if w.known() && strings.HasPrefix(strings.ToLower(w.text), key) {
			question = append(question, "-c", w.text)
		}
	}
	// Without an answer it stays in the sandbox, where signing fails and says so.
	answer, _ := c.repos.asker.Names(&repo.Repo, repo.dir, append(question, "config", "-z", "--bool", "--get", key)...)
	return slices.Equal(answer, []string{"true"})
}
