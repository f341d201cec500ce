package diff

import (
	"maps"
	"path"
	"slices"
	"strings"
)

// HookReader reads the hooks that a project's harness settings install. A policy
// holds only as far as its hook does.
type HookReader struct {
	// Names are the settings files, from a project's folder.
	Names []string
	// Read reads some of them in one folder.
	Read func(dir string, names []string) []Hook
}

// Hook is what one folder's settings say of one harness's hook.
type Hook struct {
	Harness, File string
	// Commands are the ways in which it is started, and Faults those in which calls get past it.
	Commands, Faults []string
}

// split parts the path of a settings file into its project's folder and its name.
func (h HookReader) split(file string) (dir, name string, isSettings bool) {
	for _, name := range h.Names {
		if dir, found := strings.CutSuffix(file, name); found && (dir == "" || strings.HasSuffix(dir, "/")) {
			return dir, name, true
		}
	}
	return "", "", false
}

func (s *survey) hooks(r *Report) {
	found := map[string][2]Hook{}
	for i, t := range s.trees {
		settings := map[string][]string{}
		for _, file := range t.names {
			if dir, name, isSettings := s.opts.Hooks.split(file); isSettings {
				settings[dir] = append(settings[dir], name)
			}
		}
		for dir, names := range settings {
			for _, hook := range s.opts.Hooks.Read(t.path(dir), names) {
				key := dir + "\x00" + hook.Harness
				both := found[key]
				hook.File = path.Join(dir, hook.File)
				both[i] = hook
				found[key] = both
			}
		}
	}
	for _, key := range slices.Sorted(maps.Keys(found)) {
		r.hook(found[key][0], found[key][1])
	}
}

func (r *Report) hook(before, after Hook) {
	add := func(widens bool, verb string, of Hook, note string) {
		r.add(widens, &Change{Verb: verb, Cause: "the hook for " + of.Harness, Source: of.File, Note: note})
	}
	gained, lost := without(after.Faults, before.Faults), without(before.Faults, after.Faults)
	switch {
	case len(before.Commands) > 0 && len(after.Commands) == 0:
		add(true, removed, before, "these settings no longer put its calls to the policy")
		return
	case len(without(before.Commands, after.Commands)) > 0:
		// Another policy, mode or program may stand behind a new command.
		gained = append(gained, "it was started as "+strings.Join(before.Commands, " and ")+" and is started as "+strings.Join(after.Commands, " and "))
	case len(before.Commands) == 0 && len(after.Commands) > 0:
		add(false, added, after, "its calls are now put to the policy")
	}
	if len(gained) > 0 {
		add(true, changed, after, strings.Join(gained, "; "))
	} else if len(lost) > 0 {
		add(false, changed, before, "this no longer holds: "+strings.Join(lost, "; "))
	}
}
