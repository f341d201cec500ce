package live

import (
	"regexp"
	"testing"
)

// TestObserving has each harness do what the policy denies, with a hook that only observes.
func TestObserving(t *testing.T) {
	underEach(t, func(t *testing.T, s *session) {
		s.addRules(`file#/package.json { visible: false; }`)
		s.install("--observe")
		s.play([]step{do(s.shell("head package.json"), "shop"), do(s.read(s.path("package.json")), "shop")})
		log := s.sh("umwelt audit show --refused")
		if !regexp.MustCompile(`deny .*\(observed\) text=head package.json`).MatchString(log) {
			t.Errorf("the log lacks the denial:\n%s", log)
		}
	})
}
