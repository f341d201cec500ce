package toolcall

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/net/weburl"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A toolCall reads the arguments of one call.
type toolCall struct {
	*tracker
	args object
	// lenient says that this may be another tool of the same name, so that a
	// built-in argument can be absent.
	lenient bool
	// known are the arguments that something describes.
	known []string
}

// knownEffects holds what [effectsOf] has returned for each built-in tool.
var knownEffects sync.Map

// effectsOf returns a tool's effects in the order in which they are judged. The caller must not change them.
func effectsOf(tool string) []harness.Effect {
	known, _ := knownEffects.Load(tool)
	if effects, ok := known.([]harness.Effect); ok {
		return effects
	}
	effects := harness.Effects(tool)
	// What the harness loads depends on all else that the call touches.
	if at := slices.IndexFunc(effects, func(e harness.Effect) bool { return e.Does == harness.LoadsImports }); at >= 0 {
		effects = slices.Concat(effects[:at], effects[at+1:], effects[at:at+1])
	}
	// There is no end to the names of other tools.
	if effects != nil {
		knownEffects.Store(tool, effects)
	}
	return effects
}

// builtIn judges the arguments of a harness's own tool.
func (c *toolCall) builtIn(tool string) {
	for _, e := range effectsOf(tool) {
		if e.Unless != "" && len(c.optional(e.Unless)) > 0 {
			e.Optional = true
		}
		if e.Does == harness.RunsBash && slices.Contains(c.optional(harness.ShellArgument), harness.PowerShell) {
			e.Does = harness.RunsPowerShell
			c.optional(e.Folders...) // where it starts no longer matters
		}
		c.builtInEffect(&e)
	}
}

func (c *toolCall) builtInEffect(e *harness.Effect) {
	switch e.Does {
	case harness.RunsBash:
		c.shellTool(e)
	case harness.RunsPowerShell:
		for range c.subjects(e) {
			c.unknown("PowerShell commands are not understood")
			c.effects([]shell.Effect{shell.Run{Open: true}})
		}
	case harness.Reads:
		c.each(c.subjects(e), shell.File{Access: checker.Read})
	case harness.Writes:
		c.each(c.subjects(e), shell.File{Access: checker.Write})
	case harness.Edits:
		c.edit(c.subjects(e))
	case harness.Deletes:
		c.each(c.subjects(e), shell.File{Access: checker.Delete, Walk: &shell.Walk{}})
	case harness.MakesFolder:
		c.each(c.subjects(e), shell.File{Access: checker.Write, Folder: true})
	case harness.Moves:
		c.move(c.subjects(e), c.required(e.To...))
	case harness.Patches:
		for _, text := range c.subjects(e) {
			// The patch may come as the second word of a command.
			if text != "apply_patch" {
				c.patch(text, c.cwd)
			}
		}
	case harness.Lists:
		c.list(c.subjects(e)...)
	case harness.ListsTree:
		c.serverListing(c.subjects(e), "**")
	case harness.FindsNames:
		c.findNames(e)
	case harness.Globs:
		c.glob(e)
	case harness.Ripgreps:
		c.ripgrep(e)
	case harness.Greps:
		c.grep(e)
	case harness.ReadsGlobs:
		c.readGlobs(e)
	case harness.ReadsURI:
		c.readURIs(c.subjects(e))
	case harness.Fetches:
		c.get(c.subjects(e))
	case harness.FetchesInText:
		addresses := weburl.Find(strings.Join(c.optional(e.Args...), "\n"))
		if len(addresses) == 0 && !e.Optional && !c.lenient {
			c.refuse(fmt.Sprintf("argument %q holds no URL that starts with http:// or https://", e.Args[0]))
		}
		c.get(addresses)
	case harness.LoadsSkill:
		c.skills(c.subjects(e))
	case harness.LoadsImports:
		c.known = slices.Concat(c.known, e.Text, e.Replaced)
		c.loadsImports(e)
	case harness.ExpandsSkill:
		c.expandsSkill(e)
	case harness.Mentions:
		c.mentions(harness.Mentioned(strings.Join(c.optional(e.Args...), "\n")), c.cwd, "the call mentions it", true)
	case harness.GuessesFile:
		c.guessesFile(e)
	case harness.Nothing:
		c.known = append(c.known, e.Args...)
	default:
		c.refuse("the tool does something that cannot be judged; please report it")
	}
}

// subjects returns what an effect acts on in this call.
func (c *toolCall) subjects(e *harness.Effect) []string {
	read := c.optional
	if e.List {
		read = c.lists
	}
	texts := read(e.Args...)
	if e.Optional {
		return texts
	}
	return c.need(texts, e.Args[0])
}

func (c *toolCall) readURIs(uris []string) {
	for _, uri := range uris {
		if path, ok := fileURLPath(uri); ok {
			c.named(path, c.cwd, shell.File{Access: checker.Read})
		} else if strings.HasPrefix(strings.ToLower(strings.TrimSpace(uri)), "file:") {
			c.unknown("the resource is a file whose path cannot be told; write file:///PATH")
		}
	}
}

func (c *toolCall) get(addresses []string) {
	for _, address := range addresses {
		c.fetch(shell.Fetch{URL: address, Method: "GET"})
	}
}

// values returns those of the named arguments that are given.
func (c *toolCall) values(name string) []json.RawMessage {
	c.known = append(c.known, name)
	values, err := lookup(c.args, name)
	if err != nil {
		c.refuse(err.Error())
	}
	return values
}

func (c *toolCall) texts(name string, values []json.RawMessage) []string {
	var texts []string
	for _, raw := range values {
		text, ok := stringOf(raw)
		if !ok {
			c.refuse(fmt.Sprintf("argument %q must be a string", name))
			return nil
		}
		texts = append(texts, text)
	}
	return texts
}

// optional returns the named arguments that are given and not empty. Each must be a string.
func (c *toolCall) optional(names ...string) []string {
	var texts []string
	for _, name := range names {
		texts = append(texts, c.texts(name, c.values(name))...)
	}
	return slices.DeleteFunc(texts, func(s string) bool { return s == "" })
}

// required is optional, but for wanting at least one.
func (c *toolCall) required(names ...string) []string { return c.need(c.optional(names...), names[0]) }

func (c *toolCall) need(texts []string, name string) []string {
	if len(texts) == 0 && !c.lenient {
		c.refuse(fmt.Sprintf("argument %q is missing", name))
	}
	return texts
}

// lists returns the items of the named arguments, each a string or a list of strings.
func (c *toolCall) lists(names ...string) []string {
	var texts []string
	for _, name := range names {
		c.known = append(c.known, name)
		values, err := lookupItems(c.args, name)
		if err != nil {
			c.refuse(err.Error())
		}
		texts = append(texts, c.texts(name, values)...)
	}
	return texts
}

// mayBe says whether one of the switches is given and is anything but its usual value.
func (c *toolCall) mayBe(unusual bool, names []string) bool {
	var values []json.RawMessage
	for _, name := range names {
		values = append(values, c.values(name)...)
	}
	return slices.ContainsFunc(values, func(raw json.RawMessage) bool {
		return strings.TrimSpace(string(raw)) != fmt.Sprint(!unusual)
	})
}

func (c *toolCall) each(paths []string, how shell.File) {
	for _, path := range paths {
		c.named(path, c.cwd, how)
	}
}

// edit judges a change to a file that also shows some of it.
func (c *toolCall) edit(paths []string) {
	c.each(paths, shell.File{Access: checker.Write})
	for _, path := range paths {
		for _, spelt := range c.spellings(path, c.cwd, checker.Read) {
			if at, ok := c.locate(spelt, true); ok && at.Exists && !at.IsDir() {
				c.fileAt(checker.Read, at, incidental)
			}
		}
	}
}

func (c *toolCall) list(paths ...string) {
	c.each(paths, shell.File{Access: checker.Read, Folder: true})
}

func (c *toolCall) move(sources, targets []string) {
	for _, source := range sources {
		for _, from := range c.spellings(source, c.cwd, checker.Read) {
			for _, target := range targets {
				for _, to := range c.spellings(target, c.cwd, checker.Write) {
					// The server resolves links before it renames.
					c.copy(shell.Copy{From: shell.Path{Text: from}, To: shell.Path{Text: to}, Move: true, Walk: &shell.Walk{}})
				}
			}
		}
	}
}

// shellTool judges a command in each of the folders in which it may start.
func (c *toolCall) shellTool(e *harness.Effect) {
	if e.Optional && len(c.optional(e.Args...)) == 0 {
		return
	}
	dirs := c.optional(e.Folders...)
	if len(c.values("env")) > 0 {
		c.unknown("the call sets environment variables outside its command")
	}
	for _, program := range c.optional("shell") {
		if !slices.Contains([]string{"bash", "sh", "/bin/bash", "/bin/sh", "/usr/bin/bash"}, program) {
			c.unknown("the call names a shell that is not understood")
		}
	}
	if len(dirs) == 0 || e.MayIgnoreFolders {
		dirs = append(dirs, ".")
	}
	var commands []string
	for _, name := range e.Args {
		for _, raw := range c.values(name) {
			for _, dir := range dirs {
				for _, cwd := range c.spellings(dir, c.cwd, checker.Read) {
					commands = append(commands, name)
					if kind(raw) == '[' && e.List {
						c.argv(c.lists(name), cwd)
					} else if texts := c.texts(name, []json.RawMessage{raw}); len(texts) == 1 {
						c.script(texts[0], cwd)
					}
				}
			}
		}
	}
	c.need(commands, e.Args[0])
}

// guessesFile refuses an edit for which the tool would search the tree. Which file it
// would find depends on its own limits and ignore files.
func (c *toolCall) guessesFile(e *harness.Effect) {
	for _, path := range c.optional(e.Args...) {
		_, missing := os.Stat(filepath.Clean(worldpath.Join(c.cwd, path)))
		if missing != nil && !filepath.IsAbs(path) && len(c.optional(e.Replaced...)) > 0 {
			c.refuse(fmt.Sprintf("there is no file %.200q; give its whole path from the project's folder", path))
		}
	}
}
