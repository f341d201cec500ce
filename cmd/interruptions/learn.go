package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// askAboutPrograms is the rule that follows the defaults at the start of the loop. It wins over every pack's grant.
const askAboutPrograms = "exec { allow: ask; }\n"

// split sorts the conversations by their ids, and deals them out in turn.
func split(calls []call) (observed, heldOut []call) {
	var ids []string
	for _, c := range calls {
		ids = append(ids, c.Conversation)
	}
	slices.Sort(ids)
	ids = slices.Compact(ids)
	for _, c := range calls {
		if place, _ := slices.BinarySearch(ids, c.Conversation); place%2 == 0 {
			observed = append(observed, c)
		} else {
			heldOut = append(heldOut, c)
		}
	}
	return observed, heldOut
}

// A lesson is what came of observing half of the conversations.
type lesson struct {
	observed, heldOut, rules int
	// before and after count the held-out calls that the hook asks about, and denied those that it denies.
	before, after             int
	deniedBefore, deniedAfter int
	// unfaithful counts the observed calls for which `umwelt replay` gives another answer with the policy unchanged.
	unfaithful, unjudged int
	// stopped counts the observed calls on which the hook had an opinion all the same.
	stopped int
}

func (l lesson) String() string {
	return fmt.Sprintf("%d rules from %d observed calls. Of %d other calls, %d asked before and %d after: %.1f%% of the prompts are gone.\n"+
		"  Denied: %d before, %d after. Of the observed calls the hook stopped %d; with the policy unchanged, replay differed on %d and could not judge %d.",
		l.rules, l.observed, l.heldOut, l.before, l.after, 100*float64(l.before-l.after)/float64(max(l.before, 1)),
		l.deniedBefore, l.deniedAfter, l.stopped, l.unfaithful, l.unjudged)
}

// learn observes half of the conversations, appends what `umwelt suggest` prints, and
// sends the other half to the enforcing hook before and after.
func learn(opts options, calls []call, installFlags []string, out io.Writer) (l lesson, err error) {
	observed, heldOut := split(calls)
	l.observed, l.heldOut = len(observed), len(heldOut)
	m, err := newMachine(opts, calls, installFlags)
	defer func() { err = errors.Join(err, m.remove()) }()
	if err != nil {
		return l, err
	}
	if err := m.addRules(askAboutPrograms); err != nil {
		return l, err
	}
	// Each pass has a state of its own, so no held-out call is in the log that `suggest` reads.
	if l.before, l.deniedBefore, err = m.pass("before", heldOut, installFlags); err != nil {
		return l, err
	}
	asked, denied, err := m.pass("observed", observed, append(slices.Clip(installFlags), "--observe"))
	if err != nil {
		return l, err
	}
	l.stopped = asked + denied
	if l.unfaithful, l.unjudged, err = m.replay(); err != nil {
		return l, err
	}
	rules, summary, err := m.output(m.umwelt, "suggest")
	if err != nil {
		return l, err
	}
	if opts.verbose {
		fmt.Fprint(out, rules, "\n", summary)
	}
	// Each rule has one comment, and nothing else starts a line so.
	l.rules = strings.Count(rules, "\n/* ")
	if err := m.addRules(rules); err != nil {
		return l, err
	}
	if _, _, err := m.output(m.umwelt, "check", "--strict"); err != nil {
		return l, err
	}
	l.after, l.deniedAfter, err = m.pass("after", heldOut, installFlags)
	return l, err
}

func (m *machine) addRules(rules string) error {
	policy := filepath.Join(m.root, "umwelt.umw")
	text, err := os.ReadFile(policy)
	if err != nil {
		return err
	}
	return os.WriteFile(policy, append(text, rules...), 0o644)
}

// pass installs the hook anew, with a state of that name, and sends it some calls.
func (m *machine) pass(state string, calls []call, installFlags []string) (asked, denied int, err error) {
	m.state = filepath.Join(m.home, ".local", "state", state)
	if _, _, err := m.output(append([]string{m.umwelt, "hook", "install", "claude-code"}, installFlags...)...); err != nil {
		return 0, 0, err
	}
	if err := m.findHook(); err != nil {
		return 0, 0, err
	}
	for _, c := range calls {
		a, err := m.ask(c)
		switch {
		case err != nil:
			return 0, 0, err
		case a.decision == "ask":
			asked++
		case a.decision == "deny":
			denied++
		}
	}
	return asked, denied, nil
}

// replay counts the logged calls that get another answer, and those that get none.
func (m *machine) replay() (changed, unjudged int, err error) {
	text, _, err := m.output(m.umwelt, "replay", "--format", "json")
	if err != nil {
		return 0, 0, err
	}
	var report struct {
		Changed  []json.RawMessage
		Unjudged int
	}
	err = json.Unmarshal([]byte(text), &report)
	return len(report.Changed), report.Unjudged, err
}

// output runs a command that must succeed.
func (m *machine) output(words ...string) (stdout, stderr string, err error) {
	var errText strings.Builder
	cmd := m.command(words...)
	cmd.Stderr = &errText
	out, err := cmd.Output()
	if err != nil {
		return "", "", fmt.Errorf("%s: %w: %s", strings.Join(words, " "), err, &errText)
	}
	return string(out), errText.String(), nil
}
