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
	// Server is set in place of Harness for an MCP server, whose Commands start its proxy. Observes says that either only logs.
	Server   string
	Observes bool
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
				if hook.Server != "" {
					key += "\x00" + hook.Server + "\x00" + hook.File
				}
				both := found[key]
				hook.File = path.Join(dir, hook.File)
				both[i] = hook
				found[key] = both
			}
		}
	}
	usedProxy := slices.ContainsFunc(slices.Collect(maps.Values(found)), func(both [2]Hook) bool { return both[0].Server != "" && both[0].exists() })
	for _, key := range slices.Sorted(maps.Keys(found)) {
		before, after := found[key][0], found[key][1]
		r.observing(before, after)
		if before.Server+after.Server != "" {
			r.server(before, after, usedProxy)
		} else {
			r.hook(before, after)
		}
	}
}

func (h Hook) name() string {
	if h.Server != "" {
		return "the proxy for the MCP server " + h.Server
	}
	return "the hook for " + h.Harness
}

func (h Hook) exists() bool { return len(h.Commands) > 0 }

// observing tells of --observe, also where it has not changed, since no other change is then enforced.
func (r *Report) observing(before, after Hook) {
	const meaning = "only observes (--observe): it logs what the policy would do, and enforces nothing but ceilings"
	if after.Observes {
		r.Observed = append(r.Observed, after.name()+" ("+after.File+") "+meaning)
	}
	change := &Change{Verb: changed, Cause: after.name(), Source: after.File}
	switch {
	case !before.exists() || !after.exists() || before.Observes == after.Observes:
	case after.Observes:
		change.Note = "it now " + meaning
		r.add(true, change)
	default:
		change.Note = "it no longer only observes, and now enforces the policy"
		r.add(false, change)
	}
}

func (r *Report) hook(before, after Hook) {
	add := func(widens bool, verb string, of Hook, note string) {
		r.add(widens, &Change{Verb: verb, Cause: of.name(), Source: of.File, Note: note})
	}
	gained, lost := without(after.Faults, before.Faults), without(before.Faults, after.Faults)
	switch {
	case after.Observes && !before.exists():
		return // it changes no answer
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
