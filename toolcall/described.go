package toolcall

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/argeffect"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// tool judges a call's arguments by what is built in and by what the world adds.
func (t *tracker) tool(name string, args object) {
	c := &toolCall{tracker: t, args: args, known: make([]string, 0, 16)}
	entity, listed := t.table.Entity("tool", name)
	// A component's function is no harness's tool, whatever its name, and all that it does is judged as it is done.
	isFunction := t.ofServer && t.inSandbox()
	if !listed || !entity.Described {
		if isFunction {
			return
		}
		c.builtIn(harness.BuiltIn(name))
		// A new version of a harness may have the tool reach further by a new argument.
		if harness.Knows(name) && (!t.ofServer || harness.IsFilesystemTool(harness.BuiltIn(name))) {
			c.unlisted("", args)
		}
		// The filesystem server may go by any name, so a tool that could be one of
		// its own is judged by the paths that it is given, until the world says better.
		if guess, ok := harness.FilesystemTool(name); ok && harness.BuiltIn(name) == name {
			c.lenient = true
			c.builtIn(guess)
		}
		return
	}
	described := make([]argument, len(entity.Args))
	for i, arg := range entity.Args {
		var err error
		if described[i], err = readArgument(arg, args); err != nil {
			t.refuse(err.Error())
			return
		}
		c.known = append(c.known, arg.Name)
	}
	// A tool can be another of the same name if it was pinned from its own schema or
	// is given something else to act on. The filesystem server's names are anyone's.
	_, pinned := entity.Attribute("digest")
	commonName := len(args) > 0 && harness.IsFilesystemTool(name)
	c.lenient = pinned || commonName || slices.ContainsFunc(described, func(a argument) bool { return len(a.values) > 0 && a.Verb != "unlisted" })
	if !isFunction {
		c.builtIn(harness.BuiltIn(name))
	}
	sends, connects := agreed(described, "send"), agreed(described, "connect")
	for _, arg := range described {
		// One recipient is enough, and a message needs no attachment.
		spared := arg.Optional || (!arg.Required && ((arg.Verb == "send" && sends) || (arg.Verb == "read" && (sends || connects))))
		switch {
		case arg.Verb == "none":
		case arg.Verb == "unlisted":
			if len(arg.values) > 0 {
				t.unknown(fmt.Sprintf("not every world says what the argument %q touches", arg.name))
			}
		case len(arg.values) == 0 && !spared:
			t.refuse(fmt.Sprintf("argument %q is missing, and the world does not call it optional", arg.name))
		default:
			c.described(arg.name, arg.Effect, arg.values)
		}
	}
	c.unlisted("", args)
}

// An argument is one world's description of an argument, with what the call gives for it.
type argument struct {
	argeffect.Effect
	name   string
	values []json.RawMessage
}

func readArgument(arg checker.ArgEffect, args object) (argument, error) {
	e, err := argeffect.Parse(arg.Effect, checker.AccessTo)
	a := argument{Effect: e, name: arg.Name}
	if err != nil || e.Verb == "none" {
		return a, err
	}
	if a.values, err = lookupItems(args, arg.Name); e.Verb != "unlisted" {
		a.values = slices.DeleteFunc(a.values, func(raw json.RawMessage) bool { text, ok := stringOf(raw); return ok && text == "" })
	}
	return a, err
}

// agreed says whether an argument is given that has the verb, and is not optional,
// in every world that describes the tool. So restating `args` spares no other.
func agreed(described []argument, verb string) bool {
	return slices.ContainsFunc(described, func(a argument) bool {
		return len(a.values) > 0 && !slices.ContainsFunc(described, func(other argument) bool {
			return other.name == a.name && (other.Verb != verb || other.Optional)
		})
	})
}

func (c *toolCall) described(name string, e argeffect.Effect, values []json.RawMessage) {
	texts := make([]string, len(values))
	for i, raw := range values {
		var ok bool
		if texts[i], ok = stringOf(raw); !ok && e.Verb == "use" && kind(raw) != 't' && kind(raw) != 'f' {
			texts[i], ok = textOf(raw)
		}
		if !ok {
			c.refuse(fmt.Sprintf("argument %q must be a string or a list of strings", name))
			return
		}
	}
	if e.Verb == "run" && len(texts) > 1 {
		// A list is one command's words if its first item is a bare word.
		if !strings.ContainsAny(texts[0], " \t\n") {
			c.argv(texts, c.cwd)
			return
		}
	}
	for _, text := range texts {
		switch e.Verb {
		case "read", "write", "delete":
			access, _ := checker.ParseAccess(e.Verb)
			c.named(text, c.cwd, shell.File{Access: access, Walk: &shell.Walk{Follow: access != checker.Delete}})
		case "list":
			c.list(text)
		case "search":
			c.named(text, c.cwd, shell.File{Access: checker.Read, Walk: &shell.Walk{Search: true, SkipIgnored: true, SkipGit: true}})
		case "patch":
			c.patch(text, c.cwd)
		case "run":
			c.script(text, c.cwd)
		case "connect":
			c.address(text, e.Method)
		case "send":
			c.send(text)
		default:
			c.add(checker.Request{Access: checker.Use, Type: e.Type, ID: text}, counted)
		}
	}
}

// unlisted asks about each argument that nothing describes.
func (c *toolCall) unlisted(prefix string, args object) {
	for _, key := range sortedKeys(args, func(key string) bool { return !slices.Contains(c.known, prefix+key) }) {
		name := prefix + key
		if !slices.ContainsFunc(c.known, func(known string) bool { return strings.HasPrefix(known, name+".") }) {
			c.unknown(fmt.Sprintf("the world does not say what the argument %.80q touches", name))
			continue
		}
		list, err := items(args[key])
		for i := 0; err == nil && i < len(list); i++ {
			var nested object
			nested, err = ParseArgs(list[i])
			c.unlisted(name+".", nested)
		}
		if err != nil {
			c.refuse(fmt.Sprintf("argument %.80q: %v", name, err))
		}
	}
}
