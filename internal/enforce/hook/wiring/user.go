package wiring

import (
	"slices"

	"github.com/umwelt-policy/umwelt/internal/harness"
)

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
