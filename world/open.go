package world

import (
	"slices"

	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
)

// Open makes every entity of some types exist, and adds the mounts whose ids are free.
// What the world says of its own entities stays.
func (w *World) Open(types []string, mounts []Mount) error {
	for _, entityType := range types {
		ids, err := language(entityType, snapshot.Pattern{})
		if err != nil {
			return err
		}
		w.Scopes = append(w.Scopes, Scope{Type: entityType, IDs: ids, Classes: make([][]string, w.Views), Origin: Origin{Provenance: "projected"}})
	}
	for _, mount := range mounts {
		if !slices.ContainsFunc(w.Mounts, func(m Mount) bool { return m.At == mount.At || m.Root == mount.Root }) {
			w.Mounts = append(w.Mounts, mount)
		}
	}
	return nil
}
