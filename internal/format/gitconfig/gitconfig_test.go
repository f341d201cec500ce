package gitconfig

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

var samples = []string{
	"[user]\n\tname = Ada Lovelace  # comment\n\temail=\"a;b@example.com\"\n",
	"\ufeff[User]\r\n\tNAME = Ada \\\r\n L\r\n",
	"[core] editor = vi [x]\n[a.B]\nc=1\n[a \"B\\\"\\\\ c\"]\nd = \" x \"y\\n\\t\n",
	"[a.b \"C\"]\nd=\n; comment\n[e]f=\"\" g\n",
	"[a]\nb = c\\",
	"[a]\nb = \"open\n", "[a\n", "[a]\n1b = c\n", "[a]\nb = \\q\n", "[a]\nb c\n",
}

func TestAgreesWithGit(t *testing.T) {
	git := testkit.Need(t, "git")
	for _, text := range samples {
		cmd := exec.Command(git, "config", "--file", "-", "--list", "-z")
		cmd.Dir, cmd.Env, cmd.Stdin = t.TempDir(), []string{}, strings.NewReader(text)
		want, gitErr := cmd.Output()
		entries, err := Parse([]byte(text))
		if (err != nil) != (gitErr != nil) {
			t.Errorf("%q: got %v, and git %v", text, err, gitErr)
		}
		var got strings.Builder
		for _, e := range entries {
			got.WriteString(strings.TrimSuffix(e.Section+"."+e.Subsection, ".") + "." + e.Name + "\n" + e.Value + "\x00")
		}
		if diff := cmp.Diff(string(want), got.String()); err == nil && diff != "" {
			t.Errorf("%q (-git +got):\n%s", text, diff)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range append(samples, "[a]\nb\n") {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		entries, err := Parse(text)
		if err != nil {
			return
		}
		again, err := Parse(Format(entries))
		if diff := cmp.Diff(entries, again); err != nil || diff != "" {
			t.Errorf("written and read again: %v\n%s", err, diff)
		}
	})
}
