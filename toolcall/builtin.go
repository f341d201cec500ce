package toolcall

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/shell"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// A toolCall reads the arguments of one call.
type toolCall struct {
	*trial
	args object
	// lenient says that this may be another tool of the same name, so that a
	// built-in argument can be absent.
	lenient bool
	// known are the arguments that something describes.
	known []string
}

// builtIn judges the arguments of the harnesses' own tools. Where harnesses
// share a name and differ in an argument's, all that are given are judged.
func (c *toolCall) builtIn(tool string) {
	switch tool {
	case "Bash":
		// Claude Code has no such argument, so it may be ignored.
		c.shellTool(append(c.optional("workdir"), "."), false, "command")
	case "Shell", "run_shell_command", "shell_command":
		c.shellTool(c.optional("cwd", "working_directory", "workdir", "dir_path", "directory"), false, "command")
	case "shell", "local_shell", "exec_command":
		c.shellTool(c.optional("workdir", "working_directory"), true, "command", "cmd")
	case "Monitor":
		sockets := c.optional("ws.url")
		for _, address := range sockets {
			c.fetch(shell.Fetch{URL: address, Method: "GET"})
		}
		if len(sockets) == 0 || len(c.optional("command")) > 0 {
			c.shellTool(nil, false, "command")
		}
	case "PowerShell":
		for range c.required("command") {
			c.unknown("PowerShell commands are not understood")
			c.effects([]shell.Effect{shell.Run{Open: true}})
		}
	case "Read":
		c.each(checker.Read, c.required("file_path"), c.optional("path"))
	case "read_file":
		c.each(checker.Read, c.required("file_path", "path", "absolute_path"))
	case "read_text_file", "read_media_file", "get_file_info", "view_image":
		c.each(checker.Read, c.required("path"))
	case "NotebookRead":
		c.each(checker.Read, c.required("notebook_path"))
	case "LSP":
		c.each(checker.Read, c.required("filePath", "file_path"))
	case "read_multiple_files":
		c.each(checker.Read, c.need(c.lists("paths"), "paths"))
	case "Workflow":
		c.each(checker.Read, c.optional("scriptPath"))
	case "Artifact", "SendUserFile":
		c.each(checker.Read, c.lists("file_path", "path", "files"))
	case "Write":
		c.each(checker.Write, c.required("file_path"), c.optional("path"))
	case "write_file":
		c.each(checker.Write, c.required("file_path", "path"))
	case "Edit", "MultiEdit", "replace":
		c.edit(c.required("file_path"))
	case "StrReplace", "edit_file":
		c.edit(c.required("path", "file_path"))
	case "NotebookEdit":
		c.edit(c.required("notebook_path"))
	case "Delete":
		for _, path := range c.required("file_path", "path") {
			c.named(path, c.cwd, shell.File{Access: checker.Delete, Walk: &shell.Walk{}})
		}
	case "create_directory":
		for _, path := range c.required("path") {
			c.named(path, c.cwd, shell.File{Access: checker.Write, Folder: true})
		}
	case "move_file":
		c.move(c.required("source"), c.required("destination"))
	case "apply_patch":
		c.patchTool()
	case "LS", "List", "list_directory", "list_directory_with_sizes":
		c.list(c.required("path", "dir_path", "file_path", "target_directory")...)
	case "directory_tree":
		c.serverListing("**")
	case "search_files":
		c.searchFiles()
	case "ReadMcpResourceTool":
		for _, uri := range c.optional("uri") {
			if path, ok := fileURLPath(uri); ok {
				c.each(checker.Read, []string{path})
			} else if strings.HasPrefix(strings.ToLower(strings.TrimSpace(uri)), "file:") {
				c.unknown("the resource is a file whose path cannot be told; write file:///PATH")
			}
		}
	case "EnterWorktree":
		c.list(c.optional("path")...)
	case "Glob", "glob":
		c.glob()
	case "Grep":
		c.grep()
	case "grep_search", "search_file_content":
		c.geminiGrep()
	case "read_many_files":
		c.readMany()
	case "WebFetch":
		for _, address := range c.required("url") {
			c.fetch(shell.Fetch{URL: address, Method: "GET"})
		}
	case "web_fetch":
		addresses := c.optional("url")
		for _, prompt := range c.optional("prompt") {
			addresses = append(addresses, urlsIn(prompt)...)
		}
		if len(addresses) == 0 && !c.lenient {
			c.refuse(`argument "prompt" holds no URL that starts with http:// or https://`)
		}
		for _, address := range addresses {
			c.fetch(shell.Fetch{URL: address, Method: "GET"})
		}
	case "Skill":
		c.skills(c.required("skill", "command"))
	case "activate_skill":
		c.skills(c.required("name"))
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

// mayBe says whether a switch is given and is anything but its usual value.
func (c *toolCall) mayBe(unusual bool, name string) bool {
	return slices.ContainsFunc(c.values(name), func(raw json.RawMessage) bool {
		return strings.TrimSpace(string(raw)) != fmt.Sprint(!unusual)
	})
}

func (c *toolCall) each(access checker.Access, paths ...[]string) {
	for _, path := range slices.Concat(paths...) {
		c.named(path, c.cwd, shell.File{Access: access})
	}
}

// edit judges a change to a file that also shows some of it.
func (c *toolCall) edit(paths []string) {
	c.each(checker.Write, paths)
	for _, path := range paths {
		for _, spelt := range c.spellings(path, c.cwd, checker.Read) {
			if at, ok := c.locate(spelt, true); ok && at.Exists && !at.IsDir() {
				c.place(checker.Read, at, incidental)
			}
		}
	}
}

func (c *toolCall) list(paths ...string) {
	for _, path := range paths {
		c.named(path, c.cwd, shell.File{Access: checker.Read, Folder: true})
	}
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

func (c *toolCall) patchTool() {
	for _, text := range c.need(c.lists("command", "input", "patch", "patchText"), "command") {
		// The patch may come as the second word of a command.
		if text != "apply_patch" {
			c.patch(text, c.cwd)
		}
	}
}

// shellTool judges a command in each of the folders in which it may start.
func (c *toolCall) shellTool(dirs []string, takesArgv bool, names ...string) {
	if len(c.values("env")) > 0 {
		c.unknown("the call sets environment variables outside its command")
	}
	for _, program := range c.optional("shell") {
		if !slices.Contains([]string{"bash", "sh", "/bin/bash", "/bin/sh", "/usr/bin/bash"}, program) {
			c.unknown("the call names a shell that is not understood")
		}
	}
	if len(dirs) == 0 {
		dirs = []string{"."}
	}
	var commands []string
	for _, name := range names {
		for _, raw := range c.values(name) {
			for _, dir := range dirs {
				for _, cwd := range c.spellings(dir, c.cwd, checker.Read) {
					commands = append(commands, name)
					if kind(raw) == '[' && takesArgv {
						c.argv(c.lists(name), cwd)
					} else if texts := c.texts(name, []json.RawMessage{raw}); len(texts) == 1 {
						c.script(texts[0], cwd)
					}
				}
			}
		}
	}
	c.need(commands, names[0])
}

// named judges a path that a tool is given as text.
func (t *trial) named(text, dir string, e shell.File) {
	for _, path := range t.spellings(text, dir, e.Access) {
		e.Path = shell.Path{Text: path}
		t.file(e)
	}
}

// spellings returns the absolute paths that a tool may take a text for. The
// first is the kernel's reading. The others are what tools make of it before
// they open it: they trim it, unquote it, decode it, or drop ".." by the letter.
func (t *trial) spellings(text, dir string, access checker.Access) []string {
	if text == "." {
		return []string{dir}
	}
	trimmed := strings.Trim(strings.TrimSpace(text), `"'`)
	readings := []string{text, trimmed}
	if decoded, err := url.PathUnescape(trimmed); err == nil {
		readings = append(readings, decoded)
	}
	if path, ok := fileURLPath(trimmed); ok {
		readings = append(readings, path)
	}
	if user, _, nested := strings.Cut(text, "/"); nested && len(user) > 1 && user[0] == '~' {
		t.unknown("the path may start from another user's home")
	}
	var paths, places []string
	keep := func(path string) {
		at, err := t.paths.Resolve(path, true)
		if len(paths) == 0 || err == nil && !slices.Contains(places, at.Path) && (at.Exists || access == checker.Write) {
			paths, places = append(paths, path), append(places, at.Path)
		}
	}
	for _, reading := range slices.Compact(readings) {
		expanded, ok := worldpath.ExpandHome(reading, t.paths.Home())
		if !ok {
			t.refuse("the home folder is not known, so \"~\" cannot be followed")
			return nil
		}
		path := worldpath.Join(dir, expanded)
		keep(path)
		if strings.Contains(path, "..") {
			keep(filepath.Clean(path))
		}
		if expanded != reading {
			if _, err := os.Lstat(worldpath.Join(dir, "~")); err == nil {
				keep(worldpath.Join(dir, reading))
			}
		}
	}
	return paths
}
