package diff

import (
	"fmt"
	"slices"
)

// server compares how an MCP server is started. Pins, the sandbox and the secrets that the
// broker holds are there only behind `umwelt mcp`. usedProxy says that some server was.
func (r *Report) server(before, after Hook, usedProxy bool) {
	add := func(widens bool, verb, note string) {
		r.add(widens, &Change{Verb: verb, Cause: "the MCP server " + after.Server, Source: after.File, Note: note})
	}
	switch {
	case after.Server == "", slices.Equal(before.Commands, after.Commands) && before.Server != "":
	case before.Server == "":
		// A server may also leave its proxy by way of another name or file.
		if usedProxy && !after.exists() {
			add(true, added, "it is not behind `umwelt mcp`")
		}
	case !after.exists():
		add(true, changed, "it is no longer behind `umwelt mcp`")
	case !before.exists():
		add(false, changed, "it is now behind `umwelt mcp`")
	default:
		// Another policy, mode or program may stand behind a new command.
		add(true, changed, fmt.Sprintf("its proxy was started as %s and is started as %s", before.Commands[0], after.Commands[0]))
	}
}
