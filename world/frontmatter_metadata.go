package world

import (
	"strings"

	"gopkg.in/yaml.v3"
)

// readMetadata finds an `acc` block under `metadata`, the one place for it that the Agent Skills
// format has. That format wants each value there to be a string, so the block may also be one
// string of YAML or JSON, or come as keys such as `acc.required`.
func (m *frontMatter) readMetadata(metadata *yaml.Node) {
	if metadata == nil || target(metadata).Kind != yaml.MappingNode || !mentionsBlock(target(metadata)) {
		return
	}
	var flat *yaml.Node
	for _, f := range m.fields(metadata, `"metadata"`) {
		key, isFlat := flatKey(f.key.Text)
		switch {
		case f.key.Text == "acc":
			m.setBlock(f, m.unquoted(f.value))
		case isFlat:
			if flat == nil {
				flat = &yaml.Node{Kind: yaml.MappingNode, Tag: "!!map", Line: f.value.Line, Column: f.value.Column}
				m.setBlock(f, flat)
			}
			flat.Content = append(flat.Content, &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: key, Line: f.value.Line, Column: f.value.Column}, f.value)
		}
	}
}

// flatKey returns the rest of a key such as `acc.required` or `acc-denied-roles`.
func flatKey(key string) (rest string, ok bool) {
	const prefix = len("acc.")
	if len(key) <= prefix || !strings.HasPrefix(key, "acc") || !strings.Contains("._-", key[prefix-1:prefix]) {
		return "", false
	}
	return strings.ReplaceAll(key[prefix:], "-", "_"), true
}

func (m *frontMatter) setBlock(f field, block *yaml.Node) {
	if m.block != nil {
		m.diags.Errorf(f.key.Span, "this file has two `acc` blocks").Notef(m.span(m.block), "the other is here").Helpf("merge the two")
	}
	m.block = block
}

// unquoted returns the YAML that a string holds, with the string's place for every part of it.
func (m *frontMatter) unquoted(n *yaml.Node) *yaml.Node {
	var document yaml.Node
	if target(n).Kind != yaml.ScalarNode || yaml.Unmarshal([]byte(target(n).Value), &document) != nil || len(document.Content) == 0 {
		return n // unless it is a mapping, reading it as one is the error
	}
	var place func(inner *yaml.Node)
	place = func(inner *yaml.Node) {
		inner.Line, inner.Column = n.Line, n.Column
		for _, part := range inner.Content {
			place(part)
		}
	}
	place(&document)
	if left := maxNodes; !m.checkSize(document.Content[0], 0, &left) {
		return n
	}
	return document.Content[0]
}

// names reads a list whose items may also share one string, with spaces or commas between them.
func (m *frontMatter) names(n *yaml.Node, what string) (names []Line) {
	for _, item := range m.words(n, what) {
		for name := range strings.FieldsSeq(strings.ReplaceAll(item.Text, ",", " ")) {
			names = append(names, Line{name, item.Span})
		}
	}
	return names
}
