package wiring

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
)

// sandbox reports the start of a real sandbox, and what its failure means for the hooks with these commands.
func (d *doctor) sandbox(failure error, commands []string) {
	if failure == nil {
		d.say(Fine, "a real sandbox started, and its process was supervised")
		if slices.ContainsFunc(commands, func(command string) bool { return sandboxingOf(command) == hook.Never }) {
			d.say(Note, "a hook does not use it, so commands are judged by their text alone; to confine them, install with --sandbox=auto")
		}
		return
	}
	level, outcome := Note, "commands run unconfined, and are judged by their text alone"
	if slices.ContainsFunc(commands, alwaysConfines) {
		level, outcome = Problem, "every shell command fails, since a hook has --sandbox"
	}
	cause, advice, _ := strings.Cut(failure.Error(), "\n")
	d.say(level, "%s", cause)
	// These go on from the first line, and so have no level.
	for line := range strings.Lines(advice) {
		d.say("", "%s", strings.TrimSpace(line))
	}
	d.say("", "as it is, %s", outcome)
}

func alwaysConfines(command string) bool { return sandboxingOf(command) == hook.Always }

func sandboxingOf(command string) hook.Sandboxing {
	when := hook.Never
	for _, word := range wordsOf(undressed(command)) {
		if word == "--sandbox" {
			when = hook.Always
		} else if value, ok := strings.CutPrefix(word, "--sandbox="); ok {
			_ = when.Set(value) // running the hook has shown a bad value already
		}
	}
	return when
}
