package cascade

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	a "github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// Places relates a world's ids to the names by which a ceiling knows files. A world
// chooses its root and its mounts, so it could move a file out from under a rule.
// A ceiling's names follow the disk instead: they are the ids that `umwelt init`
// would give, from the top of the repository or beneath /.home, /.temporary and /.outside.
//
// The places are sorted by id, so each comes before those inside it.
type Places []renaming

// A renaming says that what lies at or beneath an id has the same path from a name.
// Both are empty for a root.
type renaming struct{ id, name string }

func newPlaces(w *world.World, top string) Places {
	ids := worldpath.New(w.Root, w.Mounts, worldpath.Options{})
	// This map has a root that no path lies in, so that it names every path by a mount.
	outside := worldpath.New(filepath.VolumeName(top)+"\x00", packs.Outside(), worldpath.Options{})
	var folders []string
	for _, mount := range packs.Outside() {
		folder, _ := outside.Path(mount.At)
		folders = append(folders, folder)
	}
	nameOf := func(path string) string {
		rest, inTop := worldpath.Beneath(top, path)
		// Where a repository holds the home folder, ~/.ssh is still /.home/.ssh.
		isClaimed := slices.ContainsFunc(folders, func(folder string) bool { return worldpath.Within(folder, top) && worldpath.Within(path, folder) })
		if inTop && !isClaimed {
			return strings.ReplaceAll(rest, `\`, "/")
		}
		name, _ := outside.ID(path)
		return name
	}
	places := Places{{"", nameOf(w.Root)}}
	for _, mount := range w.Mounts {
		if folder, placed := ids.Path(mount.At); placed {
			places = append(places, renaming{mount.At, nameOf(folder)})
		}
	}
	for _, folder := range append(folders, top) {
		if id, reached := ids.ID(folder); reached {
			// A mount may stand where the root has this folder.
			shown, _ := ids.Path(id)
			places = append(places, renaming{strings.TrimSuffix(id, "/"), nameOf(shown)})
		}
	}
	slices.SortStableFunc(places, func(x, y renaming) int { return cmp.Compare(x.id, y.id) })
	return slices.Compact(places)
}

// Name returns what a ceiling calls the file with an id.
func (p Places) Name(id string) string {
	for _, place := range slices.Backward(p) {
		if rest, ok := strings.CutPrefix(id, place.id); ok && (rest == "" || rest[0] == '/') {
			return place.name + rest
		}
	}
	return id
}

// IDs returns the ids of the files with some names.
func (p Places) IDs(names *a.Lang) (*a.Lang, error) {
	ids := names
	for _, place := range p {
		beneath := names.After(place.name + "/")
		// Most patterns, and most worlds, say the same either way.
		if beneath.Key() != ids.After(place.id+"/").Key() {
			var err error
			if ids, err = replace(ids, a.All().Prepend(place.id+"/"), beneath.Prepend(place.id+"/")); err != nil {
				return nil, err
			}
		}
		// A mount may be one file.
		if isNamed := names.Matches(place.name); place.id != "" && isNamed != ids.Matches(place.id) {
			file, kept := a.Literal(place.id), a.None()
			if isNamed {
				kept = file
			}
			var err error
			if ids, err = replace(ids, file, kept); err != nil {
				return nil, err
			}
		}
	}
	return ids, nil
}

// replace returns ids with other members in one region.
func replace(ids, region, members *a.Lang) (*a.Lang, error) {
	rest, err := a.Minus(ids, region)
	if err != nil {
		return nil, err
	}
	return a.Union(rest, members)
}
