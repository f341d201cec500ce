package project

import (
	"slices"

	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/world"
)

// openWorld makes everything exist that a call could reach, the whole disk too, so that a
// ceiling is asked about all of it.
func (p *Project) openWorld() error {
	types := append([]string{"file"}, p.Sheet.Property("allow").Types...)
	var mounts []world.Mount
	for _, mount := range packs.Outside() {
		mounts = append(mounts, world.Mount(mount))
	}
	p.isLifted = true
	return p.World.Open(slices.Compact(types), mounts)
}
