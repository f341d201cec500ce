package wiring

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

// ObserveFlag makes a hook or a proxy log what the policy says, and enforce only the ceilings.
const ObserveFlag = "--observe"

// observes says whether some words of umwelt's turn observing on.
func observes(words []string) (on bool) {
	for _, word := range words {
		if word == ObserveFlag {
			on = true
		} else if value, ok := strings.CutPrefix(word, ObserveFlag+"="); ok {
			on, _ = strconv.ParseBool(value) // with a bad value the command does not run at all
		}
	}
	return on
}

func isObserving(command string) bool { return observes(wordsOf(undressed(command))) }

// withObserve returns a bare command that observes, or one that does not.
func withObserve(h *harness.Harness, bare string, on bool) string {
	if isObserving(bare) == on {
		return bare
	}
	words := slices.DeleteFunc(strings.Split(bare, " "), func(word string) bool {
		word = strings.Trim(word, `'"`)
		return word == ObserveFlag || strings.HasPrefix(word, ObserveFlag+"=")
	})
	bare = strings.Join(words, " ")
	if !on {
		return bare
	}
	start := " hook " + h.Name
	return strings.Replace(bare, start, start+" "+ObserveFlag, 1)
}

// Observes says whether the hook in a settings file only observes.
func Observes(path string, h *harness.Harness) bool {
	s, err := readSettings(h, path)
	return err == nil && s.observes(h)
}

func (s *settings) observes(h *harness.Harness) bool {
	have := s.entries(h, h.Protocol.ToolEvent())
	return len(have) > 0 && !slices.ContainsFunc(have, func(e entry) bool { return !isObserving(e.line()) })
}

// RemoveOwnRules takes what [WriteOwnRules] wrote out of a file, and says whether there was any.
func RemoveOwnRules(h *harness.Harness, path string) (bool, error) {
	s, err := readSettings(h, path)
	if err != nil || h.Settings.Form == harness.Plugin || !s.removeOwnRules(h) {
		return false, err
	}
	return writeIfChanged(path, s.text, string(s.root.Pack()))
}

// observing tells of a hook that only observes. The findings from first on are about it.
func (d *doctor) observing(h *harness.Harness, files []*settings, first int) {
	// Plain `hook install` would start enforcing, which is not what a repair should do.
	for i := first; i < len(d.findings); i++ {
		install := "`umwelt hook install " + h.Name
		d.findings[i].Text = strings.ReplaceAll(d.findings[i].Text, install+"`", install+" "+ObserveFlag+"`")
	}
	d.say(Note, "%s: the hook only observes (--observe): it logs what the policy would do, and enforces nothing but ceilings; to enforce the policy, run `umwelt hook install %s`", h, h)
	for _, s := range files {
		if s.denials().hasBlock {
			d.say(Note, "%s: the deny rules that umwelt wrote into %s still stop reads; run `umwelt hook install %s %s`", h, d.name(s.path), h, ObserveFlag)
		}
	}
}

// proxies tells of each MCP proxy that only observes.
func (d *doctor) proxies() {
	var paths []string
	for _, name := range serverFiles {
		paths = append(paths, filepath.Join(d.dir, filepath.FromSlash(name)))
	}
	if home, err := os.UserHomeDir(); err == nil && home != d.dir {
		for _, name := range homeServerFiles {
			paths = append(paths, filepath.Join(home, filepath.FromSlash(name)))
		}
	}
	for _, path := range paths {
		proxies := serversIn(path)
		for _, name := range slices.Sorted(maps.Keys(proxies)) {
			if proxies[name].Observes {
				d.say(Note, "the proxy for the MCP server %q in %s only observes (--observe): it logs what the policy would do, and enforces nothing but ceilings", name, d.name(path))
			}
		}
	}
}
