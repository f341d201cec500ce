package wiring

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// UserFlag marks the hook in a user's own settings. It only tells that one from a project's.
const UserFlag = "user"

func isUsers(h *harness.Harness, path string) bool {
	abs, err := filepath.Abs(path)
	return err == nil && abs == UserFile(h)
}

// twins reports hooks that would confine one command in different ways. The harness takes either's rewriting.
func (d *doctor) twins(h *harness.Harness, holders []*settings) {
	confinement := func(s *settings) (values []string) {
		bare := undressed(s.entries(h, h.Protocol.ToolEvent())[0].line())
		for _, flag := range strings.Fields("--mode --principal --world --policy --table --root --var --state --conversation") {
			if value := flagValue(bare, flag); value != "" {
				values = append(values, flag+" "+value)
			}
		}
		return values
	}
	confining := slices.DeleteFunc(slices.Clone(holders), func(s *settings) bool {
		return sandboxingOf(undressed(s.entries(h, h.Protocol.ToolEvent())[0].line())) == hook.Never
	})
	for _, s := range confining {
		if a, b := confinement(confining[0]), confinement(s); !slices.Equal(a, b) {
			d.say(Problem, "%s: the hooks in %s and %s differ (%s), and either may be the one to confine a command; install both with the same flags",
				h, d.name(confining[0].path), d.name(s.path), strings.Join(append(without(a, b), without(b, a)...), ", "))
		}
	}
}

// AnyForUser reports whether some harness may have the hook for all of this user's projects.
func AnyForUser() bool {
	return slices.ContainsFunc(harness.Hooked(), func(h *harness.Harness) bool {
		s, err := readSettings(h, UserFile(h))
		// A file that cannot be read today may be repaired tomorrow.
		if err != nil {
			return mentionsHookIn(UserFile(h))
		}
		return len(s.entries(h, h.Protocol.ToolEvent())) > 0
	})
}

// ceilings names the ceilings in force, with what is doubtful in them.
func (d *doctor) ceilings() {
	for _, c := range d.project.Sheet.Ceilings {
		d.say(Fine, "the ceiling %s applies", c.Path)
		for _, doubt := range c.Doubts {
			d.say(Note, "%s: %s; %s", doubt.Span, doubt.Message, doubt.Help)
		}
	}
}
