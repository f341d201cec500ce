package pin

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"gopkg.in/yaml.v3"
)

// editor changes a world's text in place. Encoding its YAML anew would move
// comments, drop blank lines and respell values.
type editor struct {
	text    string
	newline string
	// lines holds the offset of each line's start.
	lines   []int
	splices []splice
	err     error
}

type splice struct {
	from, to int
	text     string
}

// edit returns a world's text with the tools pinned. An error starts with a line number.
func edit(text string, tools []Tool) (string, []Change, error) {
	e := &editor{text: text, newline: "\n", lines: []int{0}}
	if strings.Contains(text, "\r\n") {
		e.newline = "\r\n"
	}
	for i, r := range text {
		// These are the breaks by which the parser counts lines.
		if r == '\n' || (r == '\r' && !strings.HasPrefix(text[i:], "\r\n")) || r == '\u0085' || r == '\u2028' || r == '\u2029' {
			e.lines = append(e.lines, i+utf8.RuneLen(r))
		}
	}
	var doc yaml.Node
	if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
		return "", nil, fmt.Errorf(" %w", err)
	}
	top := &yaml.Node{Kind: yaml.MappingNode}
	if len(doc.Content) > 0 && !isNull(doc.Content[0]) {
		top = e.own(doc.Content[0], yaml.MappingNode)
	}
	var changes []Change
	var added []string
	listed := e.listedTools(top)
	for _, t := range tools {
		was := ""
		if entity := listed[t.Name]; entity != nil {
			was = e.repin(entity, t)
		} else {
			added = append(added, t.Name)
		}
		if was != t.Digest {
			changes = append(changes, Change{t, was})
		}
	}
	if len(added) > 0 {
		e.unlist(field(top, "tools"), added)
		e.add(top, slices.DeleteFunc(slices.Clone(tools), func(t Tool) bool { return listed[t.Name] != nil }))
	}
	if e.err != nil {
		return "", nil, e.err
	}
	slices.SortStableFunc(e.splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var out strings.Builder
	at := 0
	for _, s := range e.splices {
		out.WriteString(text[at:max(at, s.from)] + strings.ReplaceAll(s.text, "\n", e.newline))
		at = max(at, s.to)
	}
	return out.String() + text[at:], changes, nil
}

func isNull(n *yaml.Node) bool { return n == nil || n.Tag == "!!null" }
func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

// field returns the value of a mapping's key, or nil.
func field(mapping *yaml.Node, key string) *yaml.Node {
	if i := keyIndex(mapping, key); i >= 0 {
		return mapping.Content[i+1]
	}
	return nil
}

func keyIndex(mapping *yaml.Node, key string) int {
	for i := 0; mapping != nil && mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return i
		}
	}
	return -1
}

// own returns a node if it is of the kind and stands only where it is written.
func (e *editor) own(n *yaml.Node, kind yaml.Kind) *yaml.Node {
	if n.Kind == kind && n.Anchor == "" && n.Style&yaml.TaggedStyle == 0 {
		return n
	}
	e.fail(n, "pin edits only plain lists, maps and one-line strings; write this one out without anchors, aliases or tags")
	return &yaml.Node{Kind: kind, Line: n.Line, Column: n.Column, Style: yaml.FlowStyle}
}

func (e *editor) fail(n *yaml.Node, message string) {
	if e.err == nil {
		e.err = fmt.Errorf("%d:%d: %s", n.Line, n.Column, message)
	}
}

// start returns a node's offset. The parser counts columns in characters.
func (e *editor) start(n *yaml.Node) int {
	at := e.lines[min(max(n.Line, 1), len(e.lines))-1]
	for range n.Column - 1 {
		_, size := utf8.DecodeRuneInString(e.text[at:])
		at += size
	}
	return at
}

// end returns the offset after a scalar that is written on one line without escapes.
func (e *editor) end(n *yaml.Node) int {
	at := e.start(n)
	for _, quote := range []string{"", `"`, "'"} {
		if written := quote + n.Value + quote; n.Kind == yaml.ScalarNode && strings.HasPrefix(e.text[at:], written) && written != "" {
			return at + len(written)
		}
	}
	e.fail(n, "pin cannot edit this value; write it on one line, without escapes, anchors or tags")
	return at
}

// lineEnd returns the offset of the line break at or after an offset.
func (e *editor) lineEnd(at int) int {
	if i := strings.IndexAny(e.text[at:], "\r\n"); i >= 0 {
		return at + i
	}
	return len(e.text)
}

func (e *editor) insert(at int, text string) { e.splices = append(e.splices, splice{at, at, text}) }

func indent(n *yaml.Node) string { return "\n" + strings.Repeat(" ", max(n.Column-1, 0)) }

func (e *editor) listedTools(top *yaml.Node) map[string]*yaml.Node {
	listed := map[string]*yaml.Node{}
	entities := field(top, "entities")
	if isNull(entities) {
		return listed
	}
	items := entities.Content
	if entities.Kind == yaml.MappingNode {
		items = []*yaml.Node{entities}
	}
	for _, item := range items {
		if kind, id := field(item, "type"), field(item, "id"); kind != nil && id != nil && kind.Value == "tool" {
			listed[id.Value] = item
		}
	}
	return listed
}

// repin brings a listed tool's digest up to date, and returns the one that it had.
// A server's name is added where there is none.
func (e *editor) repin(entity *yaml.Node, t Tool) (was string) {
	attributes := field(entity, "attributes")
	digest := field(attributes, "digest")
	var missing []string
	if digest == nil {
		missing = append(missing, "digest: "+quote(t.Digest))
	} else {
		was = digest.Value
	}
	if t.Server != "" && field(attributes, "server") == nil {
		missing = append(missing, "server: "+quote(t.Server))
	}
	if was == t.Digest && len(missing) == 0 {
		return was
	}
	entity = e.own(entity, yaml.MappingNode)
	if attributes != nil {
		attributes = e.own(attributes, yaml.MappingNode)
	}
	if e.err != nil {
		return ""
	}
	if digest != nil && was != t.Digest {
		e.splices = append(e.splices, splice{e.start(digest), e.end(digest), quote(t.Digest)})
	}
	var fields []string
	switch entries := strings.Join(missing, ", "); {
	case len(missing) == 0:
	case digest == nil && keyIndex(entity, "<<") >= 0:
		e.fail(entity, "pin cannot tell what this tool merges in; write it out")
	case attributes == nil:
		fields = append(fields, "attributes: {"+entries+"}")
	case !isFlow(attributes):
		first := attributes.Content[0]
		e.insert(e.start(first), strings.Join(missing, indent(first))+indent(first))
	case len(attributes.Content) == 0:
		e.insert(e.start(attributes)+1, entries)
	default:
		e.insert(e.start(attributes)+1, entries+", ")
	}
	// A person who took the `args` out of a pinned tool meant to.
	if digest == nil && field(entity, "args") == nil && t.Args != nil {
		fields = append(fields, argsField(t))
	}
	i := keyIndex(entity, "id")
	for _, text := range fields {
		if at := e.end(entity.Content[i+1]); isFlow(entity) {
			e.insert(at, ", "+text)
		} else {
			e.insert(e.lineEnd(at), indent(entity.Content[i])+text)
		}
	}
	return was
}

// unlist takes names out of the `tools` shorthand, since an id may stand only once.
func (e *editor) unlist(list *yaml.Node, names []string) {
	goes := func(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && slices.Contains(names, n.Value) }
	if list != nil && goes(list) {
		e.splices = append(e.splices, splice{e.start(list), e.end(list), "[]"})
	}
	if list == nil || !slices.ContainsFunc(list.Content, goes) {
		return
	}
	list = e.own(list, yaml.SequenceNode)
	for i, item := range list.Content {
		if !goes(item) {
			continue
		}
		from, to, text := e.start(item), e.end(item), ""
		if isFlow(list) {
			from, to = e.withComma(from, to, !slices.ContainsFunc(list.Content[i:], func(n *yaml.Node) bool { return !goes(n) }))
		} else {
			from = max(strings.LastIndex(e.text[:from], "-"), 0)
			if i == 0 && !slices.ContainsFunc(list.Content, func(n *yaml.Node) bool { return !goes(n) }) {
				text = " []" // with no items, the key would be null
			} else if end := e.lineEnd(to); strings.TrimSpace(e.text[to:end]) == "" && end < len(e.text) {
				from, to = min(from, e.lines[item.Line-1]), e.lines[item.Line]
			}
		}
		e.splices = append(e.splices, splice{from, to, text})
	}
}

// withComma widens an item of a flow list to its comma: the one before it if it is among the last.
func (e *editor) withComma(from, to int, last bool) (int, int) {
	if before := strings.TrimRight(e.text[:from], " "); last && strings.HasSuffix(before, ",") {
		return len(before) - 1, to
	}
	if after, ok := strings.CutPrefix(strings.TrimLeft(e.text[to:], " "), ","); ok {
		if rest := strings.TrimLeft(after, " "); !strings.HasPrefix(rest, "#") {
			after = rest
		}
		to = len(e.text) - len(after)
	}
	return from, to
}

// add lists new tools under `entities`.
func (e *editor) add(top *yaml.Node, tools []Tool) {
	var flow []string
	for _, t := range tools {
		flow = append(flow, "{"+strings.Join(fieldsOf(t), ", ")+"}")
	}
	block := func(dash string) (text string) {
		for _, t := range tools {
			text += dash + "- " + strings.Join(fieldsOf(t), dash+"  ")
		}
		return text
	}
	i := keyIndex(top, "entities")
	switch list := field(top, "entities"); {
	case list == nil && isFlow(top):
		e.insert(e.start(top)+1, "entities: ["+strings.Join(flow, ", ")+"]"+strings.Repeat(",", min(len(top.Content), 1)))
	case list == nil:
		text := indent(top) + "entities:" + block(indent(top)+"  ") + "\n"
		if e.text == "" || strings.HasSuffix(e.text, "\n") {
			text = text[1:]
		}
		e.insert(len(e.text), text)
	case !isFlow(top) && (isNull(list) || (isFlow(list) && list.Kind == yaml.SequenceNode && strings.HasPrefix(e.text[e.start(list):], "[]"))):
		at := e.start(list)
		if isFlow(list) || list.Value != "" {
			e.splices = append(e.splices, splice{len(strings.TrimRight(e.text[:at], " ")), at + len(cmp.Or(list.Value, "[]")), ""})
		}
		e.insert(e.lineEnd(at), block(indent(top)+"  "))
	case isFlow(e.own(list, yaml.SequenceNode)):
		e.insert(min(e.start(list)+1, len(e.text)), strings.Join(flow, ", ")+strings.Repeat(", ", min(len(list.Content), 1)))
	default:
		last := len(e.lines)
		if i+2 < len(top.Content) {
			last = top.Content[i+2].Line - 1
		}
		// Blank lines and outer comments before the next key belong to that key.
		for ; last > list.Line; last-- {
			line := e.text[e.lines[last-1]:e.lineEnd(e.lines[last-1])]
			if rest := strings.TrimSpace(line); rest != "" && line != "..." && (rest[0] != '#' || strings.Index(line, "#") >= list.Column) {
				break
			}
		}
		e.insert(e.lineEnd(e.lines[last-1]), block(indent(list)))
	}
}

func fieldsOf(t Tool) []string {
	attributes := "digest: " + quote(t.Digest)
	if t.Server != "" {
		attributes += ", server: " + quote(t.Server)
	}
	fields := []string{"type: tool", "id: " + quote(t.Name), "attributes: {" + attributes + "}"}
	if t.Args != nil {
		fields = append(fields, argsField(t))
	}
	return fields
}

func argsField(t Tool) string {
	var pairs []string
	for _, a := range t.Args {
		pairs = append(pairs, quote(a.Name)+": "+a.Effect)
	}
	return "args: {" + strings.Join(pairs, ", ") + "}"
}

// quote writes a server's text so that it stays one string.
func quote(text string) string {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	plain := text != "" && strings.Contains(letters, text[:1]) && strings.Trim(text, letters+"0123456789_-.") == ""
	if plain && !slices.Contains([]string{"null", "true", "false"}, strings.ToLower(text)) {
		return text
	}
	return strconv.Quote(text)
}
