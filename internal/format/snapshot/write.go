package snapshot

import (
	"bufio"
	"fmt"
	"io"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Write streams a snapshot, with the given entities in place of its own. Each
// item of a list takes one line, and adding an entity changes no other line; no
// library's encoder promises that.
func Write(out io.Writer, s *Snapshot, entities iter.Seq[Entity], asJSON bool) error {
	e := &encoder{out: bufio.NewWriterSize(out, 64<<10), json: asJSON}
	if asJSON {
		e.raw(`{"snapshot": ` + strconv.Itoa(s.Version))
	} else {
		e.raw("# Written by `umwelt materialize`.")
		if s.Version > WorldVersion {
			e.raw(" A file without `may` has the rights of the nearest dir that holds it.")
		}
		e.raw("\nsnapshot: " + strconv.Itoa(s.Version))
	}
	e.top("level")
	e.raw(" ")
	e.text(string(s.Level))
	if s.Views > 0 {
		e.top("views")
		e.raw(" " + strconv.Itoa(s.Views))
	}
	section(e, "inputs", s.Inputs, e.text)
	section(e, "packs", s.Packs, e.pack)
	section(e, "counts", s.Counts, e.count)
	section(e, "attributes", s.Attributes, e.names)
	section(e, "discoveries", s.Discoveries, e.scope)
	section(e, "projections", s.Projections, e.scope)
	section(e, "ignores", s.Ignores, e.ignore)
	section(e, "mounts", s.Mounts, e.mount)
	section(e, "fixed", s.Fixed, e.fixed)
	section(e, "rules", s.Rules, e.rule)
	if s.Level != Summary {
		lines(e, "entities", func(yield func(Entity) bool) {
			if !asJSON || yield(Entity{Type: Folder, ID: "/"}) {
				entities(yield)
			}
		}, e.entity)
	}
	if asJSON {
		e.raw("\n}")
	}
	e.raw("\n")
	e.flush()
	return e.out.Flush()
}

// encoder writes JSON, or YAML whose list items are in flow style.
type encoder struct {
	out  *bufio.Writer
	json bool
	line []byte
}

func (e *encoder) raw(text string) { e.line = append(e.line, text...) }

// flush reports whether writing still works; bufio keeps the error.
func (e *encoder) flush() bool {
	_, err := e.out.Write(e.line)
	e.line = e.line[:0]
	return err == nil
}

func (e *encoder) top(key string) {
	if e.json {
		e.raw(",\n \"" + key + `":`)
	} else {
		e.raw("\n" + key + ":")
	}
}

func section[T any](e *encoder, key string, items []T, write func(T)) {
	if len(items) > 0 {
		lines(e, key, slices.Values(items), write)
	}
}

// lines writes a list at the top level. In JSON each comma leads its line, so
// that an item can be added at the end without touching the one before.
func lines[T any](e *encoder, key string, items iter.Seq[T], write func(T)) {
	e.top(key)
	lead, next, end := "\n  - ", "\n  - ", ""
	if e.json {
		lead, next, end = "\n  [ ", "\n  , ", "\n  ]"
	}
	for item := range items {
		e.raw(lead)
		write(item)
		lead = next
		if !e.flush() {
			break
		}
	}
	e.raw(end)
}

// key starts a field of the mapping being written.
func (e *encoder) key(name string) {
	if e.line[len(e.line)-1] != '{' {
		e.raw(", ")
	}
	e.text(name)
	e.raw(": ")
}

func (e *encoder) field(name, value string) {
	if value != "" {
		e.key(name)
		e.text(value)
	}
}

func (e *encoder) flag(name string, set bool) {
	if set {
		e.key(name)
		e.raw("true")
	}
}

func list[T any](e *encoder, name string, items []T, write func(T)) {
	if len(items) == 0 {
		return
	}
	e.key(name)
	e.raw("[")
	for i, item := range items {
		if i > 0 {
			e.raw(", ")
		}
		write(item)
	}
	e.raw("]")
}

func (e *encoder) mapping(name string, values map[string]string) {
	if len(values) == 0 {
		return
	}
	e.key(name)
	e.object(func() {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			e.key(key)
			e.text(values[key])
		}
	})
}

func (e *encoder) object(fields func()) {
	e.raw("{")
	fields()
	e.raw("}")
}

func (e *encoder) entity(v Entity) {
	e.object(func() {
		e.field("type", v.Type)
		e.field("id", v.ID)
		e.field("harness", v.Harness)
		e.facts(v.Facts, v.Views)
		e.rights(v.Rights)
		list(e, "except", v.Except, func(x Exception) {
			e.object(func() {
				list(e, "tools", x.Tools, e.text)
				e.rights(x.Rights)
			})
		})
		e.flag("described", v.Described)
		list(e, "args", v.Args, func(arg Arg) {
			e.object(func() {
				e.field("name", arg.Name)
				e.field("effect", arg.Effect)
			})
		})
		list(e, "usage", v.Usage, e.text)
		e.field("link", v.Link)
		e.field("provenance", v.Provenance)
		e.field("from", v.From)
	})
}

func (e *encoder) facts(first Facts, views []Facts) {
	list(e, "classes", first.Classes, e.text)
	e.mapping("attributes", first.Attributes)
	list(e, "views", views, func(view Facts) { e.object(func() { e.facts(view, nil) }) })
}

func (e *encoder) rights(v Rights) {
	e.field("may", v.May)
	e.mapping("when", v.When)
}

func (e *encoder) rule(v Rule) {
	e.object(func() {
		e.field("match", v.Match)
		e.field("sets", v.Sets)
		e.field("may", v.May)
	})
}

func (e *encoder) pack(v Pack) {
	e.object(func() {
		e.field("name", v.Name)
		e.field("sha256", v.SHA256)
	})
}

func (e *encoder) count(v Count) {
	e.object(func() {
		e.field("type", v.Type)
		e.key("count")
		e.raw(strconv.Itoa(v.Count))
	})
}

func (e *encoder) names(v Names) {
	e.object(func() {
		e.field("type", v.Type)
		list(e, "names", v.Names, e.text)
	})
}

func (e *encoder) scope(v Scope) {
	e.object(func() {
		e.field("type", v.Type)
		e.pattern(v.Pattern)
		e.flag("gitignore", v.Gitignore)
		e.facts(Facts{Classes: v.Classes}, v.Views)
		e.rights(v.Rights)
		e.field("provenance", v.Provenance)
		e.field("from", v.From)
	})
}

func (e *encoder) pattern(v Pattern) {
	inner := func(p Pattern) { e.object(func() { e.pattern(p) }) }
	e.field("root", v.Root)
	e.field("up", v.Up)
	list(e, "match", v.Match, e.text)
	list(e, "exclude", v.Exclude, e.text)
	e.flag("nogit", v.NoGit)
	list(e, "and", v.And, inner)
	list(e, "not", v.Not, inner)
}

func (e *encoder) ignore(v Ignore) {
	e.object(func() {
		e.field("folder", v.Folder)
		e.field("root", v.Root)
		list(e, "lines", v.Lines, e.text)
	})
}

func (e *encoder) mount(v Mount) {
	e.object(func() {
		e.field("at", v.At)
		e.field("root", v.Root)
	})
}

func (e *encoder) fixed(v Fixed) {
	e.object(func() {
		e.field("selector", v.Selector)
		e.mapping("clamps", v.Clamps)
		e.field("down", v.Down)
		e.field("up", v.Up)
		e.flag("apart", v.Apart)
		list(e, "mounts", v.Mounts, e.text)
		e.flag("generated", v.Generated)
		e.flag("guard", v.Guard)
		e.field("from", v.From)
	})
}

// text writes a string, escaping all that a terminal would obey or hide.
func (e *encoder) text(s string) {
	bare, printable := classify(s)
	switch {
	case bare && !e.json:
		e.raw(s)
		return
	case printable:
		e.line = append(append(append(e.line, '"'), s...), '"')
		return
	case !e.json && !strings.ContainsFunc(s, func(c rune) bool { return c == '\'' || !unicode.IsPrint(c) }):
		e.raw("'" + strings.ToValidUTF8(s, "\uFFFD") + "'")
		return
	}
	e.raw(`"`)
	for _, c := range s {
		switch high, low := utf16.EncodeRune(c); {
		case c == '"' || c == '\\':
			e.raw(`\` + string(c))
		case c == '\n':
			e.raw(`\n`)
		case unicode.IsPrint(c):
			e.raw(string(c))
		case c <= 0xFFFF:
			e.line = fmt.Appendf(e.line, `\u%04x`, c)
		case e.json:
			e.line = fmt.Appendf(e.line, `\u%04x\u%04x`, high, low)
		default:
			e.line = fmt.Appendf(e.line, `\U%08x`, c)
		}
	}
	e.raw(`"`)
}

// classify reports whether every YAML reader takes s without quotes for that
// string, and whether it is ASCII that needs no escape within quotes.
func classify(s string) (bare, printable bool) {
	bare = s != "" && (s[0] == '/' || (s[0]|0x20 >= 'a' && s[0]|0x20 <= 'z'))
	for i := range len(s) {
		switch c := s[i]; {
		case c >= 'a' && c <= 'z', c >= '-' && c <= '9', c >= 'A' && c <= 'Z', c == '_':
		case c < ' ' || c > '~' || c == '"' || c == '\\':
			return false, false
		default:
			bare = false
		}
	}
	if bare && len(s) <= len("false") {
		switch strings.ToLower(s) {
		case "true", "false", "null", "yes", "no", "on", "off", "y", "n":
			bare = false
		}
	}
	return bare, true
}
