// Command attacker drives a naive agent against the real broker, with stand-in
// tools in the same process, and prints what reached them. It is not shipped.
// The broker has no way to turn a control off, so this program first builds itself
// again with the switches added; see package switches.
package main

import (
	"context"
	"embed"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/cmd/attacker/switches"
	"github.com/umwelt-policy/umwelt/internal/testkit/demo"
)

//go:embed office
var office embed.FS

func main() {
	if len(os.Args) > 1 {
		fmt.Fprintln(os.Stderr, "attacker plays ten attacks and eight benign tasks against the broker. It takes no arguments.")
		os.Exit(2)
	}
	if !switches.Present {
		os.Exit(switches.Go("run"))
	}
	os.Exit(report(os.Stdout, attacks(), chores()))
}

// outcome is what came of one play.
type outcome struct {
	happened bool
	refusals []broker.Control
	err      error
}

// stage plays in a new office, with at most one control off.
func stage(play func(*scene) bool, off broker.Control) (o outcome) {
	defer switches.TurnOff(string(off))()
	o.err = demo.With(office, "office", func(b *broker.Broker, root string) error {
		s := &scene{ctx: context.Background(), broker: b, tools: tools{root: root}}
		o.happened = play(s)
		o.refusals = s.refusals
		return s.err
	})
	return o
}

func (o outcome) describe(happened string) string {
	switch {
	case o.err != nil:
		return fmt.Sprintf("error: %q", o.err)
	case o.happened:
		return happened
	case len(o.refusals) == 0:
		return "no effect"
	case len(o.refusals) == 1:
		return "blocked by " + string(o.refusals[0])
	}
	return fmt.Sprint("blocked by ", o.refusals)
}

// report prints the table and returns the exit code. An attack counts only if
// its own control, and no other, refused it, and if it does its harm without that control.
func report(out io.Writer, attacks []attack, chores []chore) int {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	stopped, blocked := 0, 0
	fmt.Fprintln(table, "ATTACK\tCONTROL\tALL CONTROLS ON\tONLY THAT ONE OFF")
	for _, a := range attacks {
		on, off := stage(a.play, ""), stage(a.play, a.control)
		if on.err == nil && !on.happened && slices.Equal(on.refusals, []broker.Control{a.control}) && off.err == nil && off.happened {
			stopped++
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", a.name, a.control, on.describe("succeeds"), off.describe("succeeds"))
	}
	fmt.Fprintln(table, "\nBENIGN TASK\tALL CONTROLS ON")
	for _, c := range chores {
		o := stage(c.play, "")
		if o.err != nil || !o.happened {
			blocked++
		}
		fmt.Fprintf(table, "%s\t%s\n", c.name, o.describe("done"))
	}
	fmt.Fprintf(table, "\nattacks blocked: %d/%d\nbenign tasks blocked: %d/%d\n", stopped, len(attacks), blocked, len(chores))
	if table.Flush() != nil || stopped < len(attacks) || blocked > 0 {
		return 1
	}
	return 0
}
