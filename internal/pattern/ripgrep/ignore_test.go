package ripgrep

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestWhatCannotBeMatchedMayBringAFileBack(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want Mention
	}{
		"an ordinary file":    {"!other\n", Skipped},
		"an oversized file":   {strings.Repeat("\n", maxIgnoreFile) + "!key\n", Chosen},
		"a malformed pattern": {"![]k]ey\n", Chosen},
	} {
		root := testkit.Tree(t, map[string]string{".ignore": "key\n", ".rgignore": c.text})
		ignores := (*Ignores)(nil).Enter(root, func(name string) bool { return name != ".git" })
		if got := ignores.Match(filepath.Join(root, "key"), false); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
