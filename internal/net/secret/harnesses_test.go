package secret_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/internal/project/projecttest"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

func TestAHarnessIsGuardedWhereverItsFolderIs(t *testing.T) {
	top := testkit.Tree(t, map[string]string{
		"repo/umwelt.world.yml":              "projections: [{type: file, root: '~', at: /home}, {type: file, root: '~/.gemini', at: /g}]",
		"repo/umwelt.umw":                    "file { editable: true; }",
		"home/dotfiles/claude/settings.json": "", "home/work/codex/auth.json": "", "home/.gemini/oauth_creds.json": "",
	})
	home, root := filepath.Join(top, "home"), filepath.Join(top, "repo")
	t.Setenv("CODEX_HOME", filepath.Join(home, "work/codex"))
	t.Setenv("CLAUDE_CONFIG_DIR", "")
	if err := os.Symlink("dotfiles/claude", filepath.Join(home, ".claude")); err != nil {
		t.Fatal(err)
	}
	table, err := secret.Protect(projecttest.Table(t, root), root, "", worldpath.Options{Home: home})
	if err != nil {
		t.Fatal(err)
	}
	for want, ids := range map[checker.Verdict][]string{
		checker.Deny:  {"/home/dotfiles/claude/.credentials.json", "/home/.claude.json", "/home/work/codex/auth.json", "/g/oauth_creds.json"},
		checker.Ask:   {"/home/dotfiles/claude/settings.json", "/home/dotfiles/claude/hooks/a.sh", "/home/work/codex/hooks.json", "/g/settings.json"},
		checker.Allow: {"/home/dotfiles/claude/plans/a.md", "/home/dotfiles/vimrc", "/g/tmp/a/memory/MEMORY.md"},
	} {
		for _, id := range ids {
			if d := table.Check(&checker.Request{Access: checker.Write, Type: "file", ID: id}); d.Verdict != want {
				t.Errorf("writing %s: got %v (%s), want %v", id, d.Verdict, d.Reason, want)
			}
		}
	}
}
