package secret

import (
	"fmt"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/userconfig"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// stateEntries are what umwelt keeps in a state folder. They are hidden by name
// as well, for a state folder that is the world's root or lies above a mount.
var stateEntries = [...]string{
	"keys.json", "state.db", "state.db-wal", "state.db-shm", "state.db-journal", "operator.token", "executor.token", "tables", "own", "undo",
	"trusted", "defaults", "ends", "consoles", "hooks", "wasi", "vouchers", "held", "folders", "scheduled", "places",
}

// Protect adds to a table the one thing that the compiler cannot know: where
// this machine keeps umwelt's secrets. The state folder, if one is given, is
// hidden whole. The guards that the table has on the sources of secrets follow
// them to where they lead on this disk today, which a link or "~" may change.
//
// The broker, `decide` and `explain` all take their table from here.
func Protect(table *checker.Table, root, state string, opts worldpath.Options) (*checker.Table, error) {
	return protect(table, root, state, opts, true)
}

// ProtectOwn is [Protect] for umwelt's own state and settings alone.
func ProtectOwn(table *checker.Table, root, state string, opts worldpath.Options) (*checker.Table, error) {
	return protect(table, root, state, opts, false)
}

func protect(table *checker.Table, root, state string, opts worldpath.Options, everything bool) (*checker.Table, error) {
	opts.IgnoreCase = opts.IgnoreCase || worldpath.DiskIgnoresCase(root)
	root, err := worldpath.RealRoot(root, opts.IgnoreCase)
	if err != nil {
		return nil, fmt.Errorf("finding the world's root: %w", err)
	}
	var hiddenPaths []string
	var guardedPaths []string
	if state != "" {
		if state, err = filepath.Abs(state); err != nil {
			return nil, fmt.Errorf("finding the state folder: %w", err)
		}
		hiddenPaths = append(hiddenPaths, state)
	}
	var secrets []Secret
	if everything {
		secrets, _ = All(table) // a faulty secret is never fetched
	}
	for _, s := range secrets {
		if path := s.source.File(root); path != "" {
			hiddenPaths = append(hiddenPaths, path)
		}
		guardedPaths = append(guardedPaths, s.source.Scripts(root)...)
	}

	disk := worldpath.New(root, table.Mounts(), opts)
	var hidden, entries, guarded []string
	if state != "" {
		// The way to the folder is followed once, and not again for each entry.
		folder, _ := disk.Resolve(state, true)
		for _, name := range stateEntries {
			if entry := filepath.Join(folder.Path, name); opts.IgnoreCase || isLink(entry) {
				hiddenPaths = append(hiddenPaths, entry)
			} else {
				entries = append(entries, disk.IDs(entry)...)
			}
		}
	}
	for _, path := range hiddenPaths {
		// After an error this is how far the path goes, which is hidden in its place.
		end, _ := disk.Resolve(path, true)
		hidden = append(hidden, disk.IDs(end.Path)...)
		// A link on the way may lead to much else, so it stays visible. But
		// whoever changes it chooses the file.
		for _, link := range end.Links {
			guarded = append(guarded, disk.IDs(link)...)
		}
	}
	hidden = append(hidden, entries...)
	// These hold the ceilings, and say whether a repository's policy needs trust.
	for _, folder := range userconfig.Folders() {
		for _, id := range disk.IDsAlong(folder) {
			// That file names a program to run, and a webhook whose URL is a secret.
			guarded, hidden = append(guarded, id), append(hidden, id+"/"+userconfig.NotifyName)
		}
	}
	for _, path := range guardedPaths {
		guarded = append(guarded, disk.IDsAlong(path)...)
	}
	if !everything {
		return table.Hiding(hidden...).Guarding(guarded...), nil
	}
	// The table leaves the .gitignore files in a temporary folder alone. But the root
	// may lie in one, and those of the folders above it count.
	for dir := root; len(table.Mounts()) > 0 && dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if id, ok := disk.ID(filepath.Join(dir, ".gitignore")); ok && !table.Guards(id) {
			guarded = append(guarded, id)
		}
	}
	keys, settings := harnessFiles(disk)
	hidden, guarded = append(hidden, keys...), append(guarded, settings...)
	if len(hidden)+len(guarded) == 0 {
		return table, nil
	}
	return table.Hiding(hidden...).Guarding(guarded...), nil
}
