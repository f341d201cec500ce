package wiring

import (
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// These are for `umwelt run HARNESS`, which gives a harness the hook and installs nothing.

// Into returns the text that a file would have with the hook installed. With no path, that is a new file.
func (p Plan) Into(path string) (string, error) {
	s, err := readSettings(p.Harness, path)
	if err != nil {
		return "", err
	}
	return p.merged(s, p.bare())
}

func (p Plan) bare() string {
	return harness.Quote(append([]string{p.Program, "hook", p.Harness.Name}, p.Flags...)...)
}

// Lines returns the commands that a shell may be given for the hook, first the one that fails closed.
func (p Plan) Lines() []string { return []string{dressed(p.Harness, p.bare()).line(), p.bare()} }

// Timeout returns how long the harness is to wait for the hook.
func (p Plan) Timeout() time.Duration { return timeoutFor(p.bare()) }

// InstalledFlags returns the flags of the hook that a harness would run in a project, if any.
func InstalledFlags(h *harness.Harness, dir string) (flags []string) {
	// Where several are installed, the flags of the nearest come last and win.
	for _, path := range append([]string{UserFile(h)}, ProjectFiles(h, dir)...) {
		s, err := readSettings(h, path)
		if err != nil {
			continue // the harness skips it too
		}
		for _, e := range s.entries(h, h.Protocol.ToolEvent()) {
			words := wordsOf(undressed(e.line()))
			at := slices.Index(words, "hook")
			for _, word := range words[:at] {
				name, value, _ := strings.Cut(word, "=")
				if flag := map[string]string{hook.ModeVariable: "--mode", hook.PrincipalVariable: "--principal"}[name]; flag != "" {
					flags = append(flags, flag, value)
				}
			}
			flags = append(flags, words[at+1:]...)
		}
	}
	return flags
}
