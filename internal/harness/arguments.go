package harness

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// These turn the arguments that a harness sent into those that it will act on.

// harmless lists the arguments of a tool that touch nothing.
func harmless(args ...string) Effect { return Effect{Does: Nothing, Args: args} }

// jsonValue encodes strings, and what is made of them, which cannot fail.
func jsonValue[T any](value T) json.RawMessage {
	line, _ := jsonLine(value)
	return line[:len(line)-1]
}

// fromCwd returns a path as a harness written in JavaScript resolves it.
func (e *Event) fromCwd(path string) string {
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(e.Cwd, path)
}

// keepGlobWhole is for a harness that gives ripgrep an argument as one glob, where
// [Ripgreps] would split it at spaces and commas. The glob that is judged matches no less.
func (e *Event) keepGlobWhole(name string) {
	f := fields{all: e.Args}
	glob := f.text(name)
	splits := strings.ContainsFunc(glob, unicode.IsSpace) || (strings.Contains(glob, ",") && !strings.Contains(glob, "{"))
	switch {
	case !splits:
	case strings.HasPrefix(glob, "!"):
		delete(e.Args, name) // it only leaves files out
	default:
		e.Args[name] = jsonValue("*")
	}
}

// nameServer respells SERVER, a separator, TOOL as other harnesses do, so that one
// rule holds in all. A name that two servers could have is left as it is.
func (e *Event) nameServer(servers []string, separator string) {
	var spelt []string
	for _, server := range servers {
		if tool, ok := strings.CutPrefix(e.Tool, Identifier(server)+separator); ok {
			spelt = append(spelt, e.Harness.MCPNames.spell(server, tool))
		}
	}
	slices.Sort(spelt)
	if len(slices.Compact(spelt)) == 1 {
		e.Tool = spelt[0]
	}
}

// refuseBorrowedArguments fails if a call narrows what it reaches with an argument that
// only another harness's tool of that name has. This one would ignore it, and reach more.
func (e *Event) refuseBorrowedArguments() error {
	own := e.Harness.tool(e.Tool)
	sharesName := func(h *Harness) bool { return h.PlainNames && h.tool(e.Tool) != nil }
	if own == nil || !slices.ContainsFunc(all[:], sharesName) {
		return nil
	}
	narrowing := func(effects []Effect) (args []string) {
		for _, effect := range effects {
			args = slices.Concat(args, effect.Folders, effect.Include, effect.Types)
		}
		return args
	}
	for _, name := range narrowing(Effects(e.Tool)) {
		if e.Args[name] != nil && !slices.Contains(narrowing(own.Effects), name) {
			return fmt.Errorf("%s's tool %s has no argument %q; call it without", e.Harness, e.Tool, name)
		}
	}
	return nil
}

// HasPlainName says that only harnesses with PlainNames have a tool of this name.
// An MCP server's tool that is pinned under such a name is no built-in one.
func HasPlainName(tool string) bool {
	has := func(plain bool) bool {
		return slices.ContainsFunc(all[:], func(h *Harness) bool { return h.PlainNames == plain && h.tool(tool) != nil })
	}
	return has(true) && !has(false)
}

// SavedOutput returns the paths in the call that have the form of the harness's saved output.
func (e *Event) SavedOutput() (paths []string) {
	end := e.Harness.Protocol.savedOutput
	for _, value := range e.Args {
		// Few calls have one, and the rest must not pay for the pattern.
		if end != "" && strings.Contains(string(value), "tool-output") {
			paths = append(paths, regexp.MustCompile(`/[^\s"'\\]*`+end).FindAllString(string(value), -1)...)
		}
	}
	return paths
}
