//go:build linux && (amd64 || arm64)

package sandbox_test

import (
	"fmt"
	"os"
	"testing"
)

// A search opens files by a quicker way than other programs do.
func TestASearchFindsNoHardLinkToAHiddenFile(t *testing.T) {
	t.Parallel()
	files := map[string]string{"z/deep/down/.env": "SECRET\n", "src/a.py": "no SECRET\n"}
	for i := range 100 {
		files[fmt.Sprintf("docs/%d/page.md", i)] = ""
	}
	f := setUp(t, wholeTree+anyProgram, usualPolicy, files)
	must(os.Link(f.path("z/deep/down/.env"), f.path("src/notes")))
	out, _ := f.sh("grep -rs SECRET src")
	equal(t, "output", out, "src/a.py:no SECRET\n")
}
