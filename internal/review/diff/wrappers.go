package diff

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/world"
)

// A wrapper such as `timeout` needs no grant, so a denial that names one matters
// even where nothing grants it.

const wrapperNote = "this program needs no grant when it passes a command on, so only a denial stops it"

// shellTools returns the sorted ids of the tools that run commands.
func (c *comparison) shellTools() []string {
	var ids []string
	for _, s := range c.Sides {
		for _, e := range s.World.Listed("tool") {
			if len(commandArgs(&e)) > 0 {
				ids = append(ids, e.ID)
			}
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// commandArgs returns the arguments in which a tool may take a command.
func commandArgs(tool *world.Entity) []string {
	var names []string
	if slices.Contains(harness.Classes(tool.ID), "shell") {
		names = []string{"command", "cmd"}
	}
	for _, arg := range tool.Args {
		if strings.HasPrefix(arg.Effect, "run ") {
			names = append(names, arg.Name)
		}
	}
	return names
}

// wrapped looks for a call in which a wrapper passes on something that may run.
func (c *comparison) wrapped(d direction) prove.Confirm {
	return func(access query.Query) *prove.Example {
		tool, listed := d.more.World.Entity("tool", access.Tool)
		if !listed {
			return c.Ask(access)
		}
		inner := []string{"true"}
		for _, e := range d.more.World.Listed("exec") {
			inner = append(inner, prove.CommandLine(query.Query{Entity: "exec#" + e.ID}))
		}
		for _, command := range inner {
			for _, line := range []string{" " + command, " 5 " + command, " -c " + strconv.Quote(command), ""} {
				for _, name := range commandArgs(tool) {
					q := prove.InShell(access, tool.ID, prove.CommandLine(access)+line)
					q.Args = map[string]json.RawMessage{name: q.Args["command"]}
					if e := c.Ask(q); d.shownBy(e) {
						return e
					}
				}
			}
		}
		return c.Ask(access)
	}
}
