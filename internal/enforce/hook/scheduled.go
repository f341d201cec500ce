package hook

import (
	"os"
	"path/filepath"
	"strings"
)

// The model can schedule a prompt, which comes back word for word as if a person had typed
// it, perhaps in another conversation. It must not count for `:requested`, so it is noted.

func (s *session) scheduledNote(prompt string) string {
	return filepath.Join(s.gate.State(), "scheduled", digest(strings.TrimSpace(prompt)))
}

// noteScheduled notes the prompt that the call schedules, if any.
func (s *session) noteScheduled() error {
	prompt := s.event.Schedules()
	if prompt == "" {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(s.scheduledNote(prompt)), 0o700); err != nil {
		return err
	}
	return os.WriteFile(s.scheduledNote(prompt), nil, 0o600)
}

// isTyped says whether the event's prompt is a person's own.
func (s *session) isTyped() bool {
	_, err := os.Lstat(s.scheduledNote(s.event.Prompt))
	return os.IsNotExist(err) && !s.event.Injected
}
