package console

import (
	"os"
	"os/exec"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestInChromium(t *testing.T) {
	const folder = "testdata/browser"
	node, chromium := testkit.Need(t, "node"), testkit.Need(t, "chromium")
	if _, err := os.Stat(folder + "/node_modules/playwright-core"); err != nil {
		testkit.Skip(t, "needs `npm ci --ignore-scripts --prefix e2e/console/"+folder+"`")
	}
	t.Parallel()
	cmd := exec.Command(node, "--test-reporter=spec", "console.test.js")
	cmd.Dir, cmd.Env = folder, append(os.Environ(), "UMWELT="+testkit.Binary(t), "CHROMIUM="+chromium)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
