package wiring

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

// An editor adds to a file in the file's own indentation and line ends. What it
// adds, [takeOut] takes out again byte for byte.
type editor struct{ newline, indent string }

func newEditor(text string) editor {
	ed := editor{"\n", "  "}
	if strings.Contains(text, "\r\n") {
		ed.newline = "\r\n"
	}
	for line := range strings.Lines(text) {
		if rest := strings.TrimLeft(line, " \t"); rest != line && strings.HasPrefix(rest, `"`) {
			ed.indent = line[:len(line)-len(rest)]
			break
		}
	}
	return ed
}

func (ed editor) line(depth int) hujson.Extra {
	return hujson.Extra(ed.newline + strings.Repeat(ed.indent, depth))
}

const spaces = " \t\r\n"

// open makes room at the end of an object or a list, and returns what is to
// stand before the new item. A comment there stays with the item that it followed.
func (ed editor) open(closing *hujson.Extra, depth int) hujson.Extra {
	comment := bytes.TrimRight(*closing, spaces)
	before := slices.Concat(comment, ed.line(depth+1))
	*closing = (*closing)[len(comment):]
	return before
}

// commaLike returns what makes a new last item end in a comma if the old one did.
func commaLike(last *hujson.Value) hujson.Extra {
	if last.AfterExtra == nil {
		return nil
	}
	return hujson.Extra{}
}

// member returns an object's member, which it first adds if need be. An object or a
// list that it adds closes on a line of its own, by which [wasAdded] knows it.
func (ed editor) member(parent *hujson.Value, name, empty string, depth int) *hujson.Value {
	if v := parent.Find("/" + name); v != nil {
		return v
	}
	if empty == "{}" || empty == "[]" {
		empty = empty[:1] + string(ed.line(depth+1)) + empty[1:]
	}
	object := parent.Value.(*hujson.Object)
	value, _ := hujson.Parse([]byte(" " + empty)) // a constant
	if n := len(object.Members); n > 0 {
		value.AfterExtra = commaLike(&object.Members[n-1].Value)
	}
	object.Members = append(object.Members, hujson.ObjectMember{
		Name:  hujson.Value{BeforeExtra: ed.open(&object.AfterExtra, depth), Value: hujson.String(name)},
		Value: value,
	})
	return &object.Members[len(object.Members)-1].Value
}

func (ed editor) element(list *hujson.Array, g group, depth int) error {
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	enc.SetIndent(strings.Repeat(ed.indent, depth+1), ed.indent)
	if err := enc.Encode(g); err != nil {
		return err
	}
	value, err := hujson.Parse([]byte(strings.ReplaceAll(strings.TrimSpace(text.String()), "\n", ed.newline)))
	value.BeforeExtra = ed.open(&list.AfterExtra, depth)
	if n := len(list.Elements); n > 0 {
		value.AfterExtra = commaLike(&list.Elements[n-1])
	}
	list.Elements = append(list.Elements, value)
	return err
}

// wasAdded says that an object or a list is empty, and was not there before an
// editor filled it. One that a person left empty reads {} or [], or has a comment.
func wasAdded(v *hujson.Value) bool {
	var closing hujson.Extra
	switch c := v.Value.(type) {
	case *hujson.Object:
		if len(c.Members) == 0 {
			closing = c.AfterExtra
		}
	case *hujson.Array:
		if len(c.Elements) == 0 {
			closing = c.AfterExtra
		}
	}
	return bytes.Contains(closing, []byte("\n")) && len(bytes.Trim(closing, spaces)) == 0
}

// takeOut removes an item of an object or a list, and keeps the comments around it.
// ends gives an item's first and last value, which for a member are its name and its value.
func takeOut[Item any](items *[]Item, at int, closing *hujson.Extra, ends func(*Item) (first, last *hujson.Value)) {
	first, last := ends(&(*items)[at])
	comment, hadComma := bytes.TrimRight(first.BeforeExtra, spaces), last.AfterExtra != nil
	*items = slices.Delete(*items, at, at+1)
	next := closing
	if at < len(*items) {
		following, _ := ends(&(*items)[at])
		next = &following.BeforeExtra
	}
	// A line comment must still end before what follows it.
	if line := comment[bytes.LastIndexByte(comment, '\n')+1:]; bytes.Contains(line, []byte("//")) && !bytes.Contains(*next, []byte("\n")) {
		comment = first.BeforeExtra
	}
	*next = slices.Concat(comment, *next)
	if at < len(*items) || at == 0 {
		return
	}
	_, newLast := ends(&(*items)[at-1])
	if hadComma {
		newLast.AfterExtra = append(hujson.Extra{}, newLast.AfterExtra...)
	} else {
		*closing, newLast.AfterExtra = slices.Concat(newLast.AfterExtra, *closing), nil
	}
}

func removeElement(list *hujson.Array, at int) {
	takeOut(&list.Elements, at, &list.AfterExtra, func(v *hujson.Value) (first, last *hujson.Value) { return v, v })
}

func removeMember(parent *hujson.Value, name string) {
	object := parent.Value.(*hujson.Object)
	at := slices.IndexFunc(object.Members, func(m hujson.ObjectMember) bool { return m.Name.Value.(hujson.Literal).String() == name })
	takeOut(&object.Members, at, &object.AfterExtra, func(m *hujson.ObjectMember) (first, last *hujson.Value) { return &m.Name, &m.Value })
}
