package wiring

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

// `diff` and `doctor` must see that a proxy only observes, whatever stands before the flag.
func FuzzProxyOf(f *testing.F) {
	for _, value := range []string{"it's", `C:\state\`, `"`, "a -- b", "a mcp b"} {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value string) {
		args := []string{"mcp", "--state=" + strings.ToValidUTF8(value, ""), ObserveFlag, "--", "server"}
		for _, command := range [][]string{append([]string{"umwelt"}, args...), {"sh", "-c", "umwelt " + harness.Quote(args...)}} {
			entry, _ := json.Marshal(map[string][]string{"command": command})
			if !proxyOf(entry).Observes {
				t.Errorf("%s seems to enforce", entry)
			}
		}
	})
}

func TestTheLastOfARepeatedFlagCounts(t *testing.T) {
	if got := flagValue("umwelt hook codex --sandbox=always --sandbox never", "--sandbox"); got != "never" {
		t.Errorf("got %q", got)
	}
}
