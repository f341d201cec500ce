package secret

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// harnessFiles returns the ids of the harnesses' credentials in the home folder, and
// of those of their settings there that the table's patterns miss. Patterns go by
// the folder's name, which a projection, a link or a variable can change.
func harnessFiles(disk *worldpath.Map) (credentials, settings []string) {
	if disk.Home() == "" {
		return nil, nil
	}
	for _, h := range harness.Hooked() {
		folder, _ := disk.ResolveInHome(h.HomeFolder(disk.Home())) // after an error, as far as it goes
		idsOf := func(rel string) (ids []string) {
			places := []string{filepath.Join(folder.Path, rel)}
			// People keep such files among their dotfiles, and link to them.
			if written := filepath.Join(h.HomeFolder(disk.Home()), rel); folder.Exists && (len(folder.Links) > 0 || isLink(written)) {
				end, _ := disk.ResolveInHome(written)
				places = append(places, end.Path)
			}
			for _, place := range places {
				if id, ok := disk.ID(place); ok {
					ids = append(ids, id)
				}
				ids = append(ids, disk.MountsWithin(place)...)
			}
			return ids
		}
		for _, rel := range h.Credentials {
			// A harness that has never run here has no keys.
			if folder.Exists {
				credentials = append(credentials, idsOf(rel)...)
			}
		}
		guarded, name := h.HomeGuarded()
		for _, rel := range guarded {
			for _, id := range idsOf(rel) {
				// Each guard is tried on every check, so those of the patterns are not repeated.
				if !strings.HasSuffix(id, "/"+path.Join(name, rel)) && id != "/" {
					settings = append(settings, id)
				}
			}
		}
	}
	return credentials, settings
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && worldpath.IsLink(info.Mode())
}
