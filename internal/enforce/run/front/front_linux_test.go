package front

import (
	"strings"
	"testing"
)

func TestWhichCommandLinesGetAFront(t *testing.T) {
	for line, want := range map[string]bool{
		"umwelt run --conversation c -- make":    true,
		"umwelt -C dir run --conversation=c ls":  true,
		"umwelt run -- make --conversation c":    false,
		"umwelt run make":                        false,
		"umwelt audit show --conversation run":   false,
		"umwelt run --conversations c -- make x": false,
	} {
		if got := runsInConversation(strings.Fields(line)); got != want {
			t.Errorf("%s: %v, want %v", line, got, want)
		}
	}
}
