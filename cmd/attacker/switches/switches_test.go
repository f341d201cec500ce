package switches_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	_ "github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/cmd/attacker/switches"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

func TestReleasedCommandsHoldNoSwitch(t *testing.T) {
	if switches.Present {
		t.Error("an ordinary build of the broker has the switches")
	}
	for _, system := range []string{"linux", "darwin", "windows"} {
		list := exec.Command("go", "list", "-deps", "./cmd/umwelt", "./cmd/umwelt-broker")
		list.Dir, list.Env = testkit.Repo(), append(os.Environ(), "GOOS="+system)
		linked, err := list.Output()
		if err != nil || !strings.Contains(string(linked), "/umwelt/broker\n") {
			t.Fatalf("%s: the broker is not among the packages: %v", system, err)
		}
		if strings.Contains(string(linked), "cmd/attacker") {
			t.Errorf("%s: a released command links the attacker's code", system)
		}
	}
	release, err := os.ReadFile(filepath.Join(testkit.Repo(), ".goreleaser.yml"))
	if err != nil || strings.Contains(string(release), "attacker") || strings.Contains(string(release), "overlay") {
		t.Error("the release must not build the attacker or its overlay:", err)
	}
}
