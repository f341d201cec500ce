package hook

import (
	"context"
	"os"
)

// claimSavedOutput makes the task's own each file of saved output that the call names.
// Some harnesses save that of all projects in one folder. A name there is random and
// no listing shows it, so a call can have it only from the harness.
func (s *session) claimSavedOutput(ctx context.Context) error {
	paths := s.event.SavedOutput()
	if len(paths) == 0 {
		return nil
	}
	run, err := s.gate.Join(ctx, nil)
	if err != nil {
		return err
	}
	for _, path := range paths {
		info, err := os.Lstat(path)
		if id, inWorld := s.gate.Judge().ID(path); inWorld && err == nil && info.Mode().IsRegular() {
			run.Created(id)
		}
	}
	return run.End()
}
