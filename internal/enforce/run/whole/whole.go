// Package whole is `umwelt run claude`: it confines a whole harness. Call [Find],
// then [Run]. Inside, `umwelt hook` and `umwelt run` call [Relay].
//
// The harness runs in a sandbox of its own, where the table decides what it sees of
// the world. It needs more than the agent may have, and three things keep that apart.
//
//   - Its folders and its model's host are there only for its own processes. Its key
//     is not inside at all: a second gate, whose world holds only those hosts, adds it.
//   - Its file and fetch tools run in those processes, so the hook judges them first.
//     The hook is always installed, and no model is reached until it has been heard from.
//   - Its commands do not run in its sandbox. A sandbox cannot be started inside
//     another, so each is handed out over a socket, and runs as under any hook.
package whole

import (
	"io"
	"slices"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/hook"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// RelayFlag marks the hook that [Run] gives a harness, which is the only one that counts there.
const RelayFlag = "relay"

// A Profile says how to confine one harness.
type Profile struct {
	// Command is the name by which people start it, and harness the one that its hook has.
	Command, harness string
	// packages start the names of the npm packages that it comes in.
	packages []string
	// variables start the names of those that it reads.
	variables []string
	// prepare fills in a launch from the user's environment and settings.
	prepare func(l *launch) error
}

var profiles = [...]*Profile{&claudeCode, &codex, &gemini, &copilot, &opencode}

// Find returns the profile of the harness that a command starts, or nil.
func Find(argv []string) *Profile {
	at := slices.IndexFunc(profiles[:], func(p *Profile) bool { return len(argv) > 0 && p.Command == argv[0] })
	if at < 0 {
		return nil
	}
	return profiles[at]
}

// Harness returns what is known of its tools and its hook.
func (p *Profile) Harness() *harness.Harness {
	h, _ := harness.Find(p.harness) // each profile names one
	return h
}

// Options say which harness to run, and under what.
type Options struct {
	Profile *Profile
	// Args are the harness's own.
	Args []string
	Dir  string
	// Gate is open in the task of the client with the name Client.
	Gate   *gate.Gate
	Client string
	// DryRun shows what the harness would get for itself, and runs nothing.
	DryRun bool
	// Hook says how its calls are judged.
	Hook           hook.Options
	Stdin          io.Reader
	Stdout, Stderr io.Writer
}
