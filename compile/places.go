package compile

import (
	"path/filepath"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// places names the files that a table guards. A mount of "/" or "~" gives each file
// of the project a second id, which says where the checkout lies on this machine.
// No access is judged by such an id alone, so it is left out, and the table is the
// same everywhere.
type places struct {
	*worldpath.Map
	// near lacks the mounts that hold the root, unless they are written from it.
	near *worldpath.Map
}

func newPlaces(w *world.World) places {
	all := worldpath.New(w.Root, w.Mounts, worldpath.Options{})
	near := slices.DeleteFunc(slices.Clone(w.Mounts), func(m world.Mount) bool {
		_, fromHome := worldpath.BeneathID("~", m.Root)
		folder, _ := all.Path(m.At)
		_, holdsRoot := worldpath.Beneath(folder, w.Root)
		return holdsRoot && (fromHome || filepath.IsAbs(filepath.FromSlash(m.Root)))
	})
	return places{all, worldpath.New(w.Root, near, worldpath.Options{})}
}

// ids returns the ids of a real path.
func (p places) ids(realPath string) []string {
	ids := p.near.IDs(realPath)
	if id, ok := p.ID(realPath); ok && id != "/" && !slices.Contains(ids, id) {
		ids = append(ids, id)
	}
	return ids
}

// idsAlong returns the ids of each link on the way to a path, and then those of the
// file. A relative path starts from the root.
func (p places) idsAlong(path string) []string {
	// A path that cannot be followed to its end still has the links before the fault.
	at, _ := p.Resolve(worldpath.Join(p.Root(), path), true)
	var ids []string
	for _, step := range append(at.Links, at.Path) {
		ids = append(ids, p.ids(step)...)
	}
	return ids
}
