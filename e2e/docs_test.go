package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/guests"
)

// pages returns the text of each page of the manual, by path from the repository.
func pages(t *testing.T) map[string]string {
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(".."), ".", func(path string, e fs.DirEntry, err error) error {
		if err == nil && e.IsDir() && path != "." && (e.Name()[0] == '.' || e.Name() == "testdata" || e.Name() == "node_modules") {
			return fs.SkipDir
		}
		if err == nil && strings.HasSuffix(path, ".md") {
			var text []byte
			text, err = os.ReadFile(filepath.Join("..", path))
			found[path] = string(text)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

var fence = regexp.MustCompile("(?ms)^```(\\w*) ?(\\S*)\n(.*?)^```$")

// TestDocs runs each page in a repository of its own. A block whose info string
// ends in a file name writes that file; a console block holds commands and their
// output, in which a line "..." stands for any lines.
func TestDocs(t *testing.T) {
	testkit.Need(t, "bash")
	git := testkit.Need(t, "git")
	for path, text := range pages(t) {
		if !strings.Contains(text, "```console") {
			continue
		}
		t.Run(path, func(t *testing.T) {
			t.Parallel()
			root, home := testkit.Tree(t, nil), t.TempDir()
			if out, err := exec.Command(git, "init", "-q", "-b", "main", root).CombinedOutput(); err != nil {
				t.Fatal(err, string(out))
			}
			env := []string{
				"PATH=" + filepath.Dir(testkit.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + home, "LC_ALL=C.UTF-8",
				"GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test", "GIT_COMMITTER_EMAIL=test@example.com",
			}
			blocks := fence.FindAllStringSubmatch(text, -1)
			// Before any block runs, since a hook's answers differ where there is no sandbox.
			for _, block := range blocks {
				for words, program := range map[string]string{"umwelt run": "bwrap", "$ sqlite3 ": "sqlite3", "\ncurl ": "curl"} {
					if strings.Contains(block[3], words) {
						testkit.Need(t, program)
					}
				}
				if strings.Contains(block[3], "$ jco ") {
					env[0] += string(os.PathListSeparator) + guests.Tools(t)
				}
			}
			for _, block := range blocks {
				if block[2] != "" {
					testkit.Write(t, root, map[string]string{block[2]: block[3]})
				} else if block[1] == "console" {
					runConsole(t, root, env, block[3])
				}
			}
		})
	}
}

func runConsole(t *testing.T, root string, env []string, block string) {
	for _, step := range strings.Split("\n"+strings.TrimSuffix(block, "\n"), "\n$ ")[1:] {
		end := regexp.MustCompile(`[^\\]\n`).FindStringIndex(step + "\n")[1]
		command, want := step[:end-1], (step + "\n")[end:]
		cmd := exec.Command("bash", "-c", command)
		cmd.Dir, cmd.Env = root, env
		_, got := outcome(t, cmd)
		var pattern strings.Builder
		for line := range strings.Lines(want) {
			if line == "...\n" {
				pattern.WriteString(`(?:.*\n)*`)
			} else {
				pattern.WriteString(regexp.QuoteMeta(strings.TrimRight(line, " \n")) + ` *\n`)
			}
		}
		if got != "" && !strings.HasSuffix(got, "\n") {
			got += "\n"
		}
		if !regexp.MustCompile(`\A` + pattern.String() + `\n*\z`).MatchString(got) {
			t.Errorf("$ %s\n--- the page shows\n%s--- but it printed\n%s", command, want, got)
		}
	}
}

func TestDocsLinks(t *testing.T) {
	all := pages(t)
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation := regexp.MustCompile(`[^\w -]`)
	for path, text := range all {
		for _, m := range link.FindAllStringSubmatch(fence.ReplaceAllString(text, ""), -1) {
			target := path
			if m[1] != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(path), m[1]))
			}
			_, err := os.Stat(filepath.Join("..", target))
			found := err == nil && m[2] == ""
			for _, h := range heading.FindAllStringSubmatch(all[target], -1) {
				found = found || strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == m[2]
			}
			if !found {
				t.Errorf("%s: the link %s leads nowhere", path, m[0])
			}
		}
	}
}
