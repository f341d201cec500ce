package world

import (
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
)

// reader takes typed values, with their places, out of one YAML document. Each
// method reports its own faults and accepts a nil node, which is an absent key.
type reader struct {
	source *diag.Source
	diags  *diag.List
	// vars is nil in front matter, where strings are taken as they stand.
	vars *variables
	// last is the latest position, from which the next on its line is found.
	last struct{ line, column, offset int }
}

// field is one entry of a mapping.
type field struct {
	key   Line
	value *yaml.Node
}

// decode parses text, with which the source starts. It returns nil if the text
// is empty, and false if it is faulty.
func (r *reader) decode(text string) (*yaml.Node, bool) {
	if !r.checkCharacters(text) {
		return nil, false
	}
	if snapshot.Crowded(text, maxNodes) {
		r.diags.Errorf(r.source.At(1, 1, 0), "the file holds more than %d values or lines", maxNodes).
			Helpf("describe files with `discover`, and other entities with `projections`")
		return nil, false
	}
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, true
		case err != nil:
			r.syntaxError(text, err)
			return nil, false
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			r.diags.Errorf(r.span(document.Content[0]), "a second YAML document starts here").Helpf("remove the --- line above it, or move it to its own file")
			return nil, false
		default:
			root = document.Content[0]
			if left := maxNodes; !r.checkSize(root, 0, &left) {
				return nil, false
			}
		}
	}
}

// checkCharacters finds what the YAML parser refuses without a position, and
// what would make a file read otherwise than it looks.
func (r *reader) checkCharacters(text string) bool {
	for i, c := range text {
		at := diag.Span{Source: r.source, Start: i, End: i + 1}
		switch {
		case (c >= ' ' && c <= '~') || c == '\n' || c == '\t' || (c == '\r' && strings.HasPrefix(text[i:], "\r\n")):
			continue
		case c == '\r':
			r.diags.Errorf(at, "this line ends in a lone carriage return").Helpf("save the file with LF or CRLF line endings")
		case c == 0 || (c == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD")):
			r.diags.Errorf(at, "the file is not UTF-8 text").Helpf("save it with the UTF-8 encoding")
		case unicode.In(c, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp):
			r.diags.Errorf(at, "the control character %U is not allowed", c).Helpf("remove it")
		default:
			continue
		}
		return false
	}
	return true
}

// checkSize counts nodes as if aliases were expanded. That also ends an alias
// which holds itself.
func (r *reader) checkSize(n *yaml.Node, depth int, left *int) bool {
	*left--
	if *left < 0 {
		r.diags.Errorf(r.span(n), "the file holds more than %d values once its aliases are expanded", maxNodes).Helpf("use fewer aliases")
		return false
	}
	if depth > maxNesting {
		r.diags.Errorf(r.span(n), "values or aliases are nested more than %d deep", maxNesting).Helpf("flatten them; an alias cannot hold itself")
		return false
	}
	return !slices.ContainsFunc(target(n).Content, func(child *yaml.Node) bool { return !r.checkSize(child, depth+1, left) })
}

func target(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

func isNull(n *yaml.Node) bool {
	return n == nil || (target(n).Kind == yaml.ScalarNode && target(n).Tag == "!!null")
}

// span returns a node's place: all of a scalar on one line, else its start.
func (r *reader) span(n *yaml.Node) diag.Span {
	text := r.source.Text
	if r.last.line != n.Line || r.last.column > n.Column {
		r.last.line, r.last.column, r.last.offset = n.Line, 1, r.source.At(n.Line, 1, 0).Start
	}
	for ; r.last.column < n.Column && r.last.offset < len(text); r.last.column++ {
		_, size := utf8.DecodeRuneInString(text[r.last.offset:])
		r.last.offset += size
	}
	start, length := r.last.offset, max(1, len(n.Value))
	if n.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0 {
		length = len(n.Value) + 2
	}
	end := min(start+length, len(text))
	if cut := strings.IndexAny(text[start:end], "\r\n"); cut >= 0 {
		end = start + cut
	}
	return diag.Span{Source: r.source, Start: start, End: end}
}

// is checks a node's kind; what names the value, and want what it should be.
func (r *reader) is(n *yaml.Node, kind yaml.Kind, what, want string) bool {
	at := r.span(n)
	switch rest := r.source.Text[at.Start:]; {
	case r.vars != nil && n.Kind == yaml.MappingNode && (strings.HasPrefix(rest, "{{") || strings.HasPrefix(rest, "{%")):
		residue(r.diags, at)
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.Tag, "!!"):
		r.diags.Errorf(at, "%s is read as a YAML tag, which means nothing here", n.Tag).Helpf("put the value in quotes")
	case isNull(n) && n.Value == "":
		r.diags.Errorf(at, "%s is empty", what).Helpf("write %s, or remove it", want)
	case isNull(n):
		r.diags.Errorf(at, "%s is null", what).Helpf("write %s; to mean the text %s, put it in quotes", want, n.Value)
	case target(n).Kind != kind && strings.ContainsAny(n.Value, oddSpaces):
		oddSpace(r.diags, at)
	case target(n).Kind != kind:
		r.diags.Errorf(at, "%s must be %s", what, want)
	default:
		return true
	}
	return false
}

// text returns a scalar with its vars expanded. It may be empty.
func (r *reader) text(n *yaml.Node, what string) (Line, bool) {
	if n == nil || !r.is(n, yaml.ScalarNode, what, "a string") {
		return Line{}, false
	}
	line := Line{target(n).Value, r.span(n)}
	if first, _ := utf8.DecodeRuneInString(line.Text); target(n).Style == 0 && strings.ContainsRune(curlyQuotes, first) {
		curly(r.diags, line.Span)
		return line, false
	}
	if target(n).Style == 0 && strings.Trim(line.Text, oddSpaces) != line.Text {
		oddSpace(r.diags, line.Span)
		return line, false
	}
	if r.vars == nil {
		return line, true
	}
	return r.vars.expand(line)
}

// word returns a scalar that is not empty.
func (r *reader) word(n *yaml.Node, what string) (Line, bool) {
	line, ok := r.text(n, what)
	if ok && line.Text == "" {
		r.diags.Errorf(line.Span, "%s is empty", what).Helpf("give it a value")
		return line, false
	}
	return line, ok
}

// items returns the members of a list. Anything else stands for a list of one.
func (r *reader) items(n *yaml.Node, what string) []*yaml.Node {
	switch {
	case n == nil:
		return nil
	case !isNull(n) && target(n).Kind != yaml.SequenceNode:
		return []*yaml.Node{n}
	case !r.is(n, yaml.SequenceNode, what, "a list ([] for none)"):
		return nil
	}
	return target(n).Content
}

func (r *reader) words(n *yaml.Node, what string) []Line {
	var lines []Line
	for _, item := range r.items(n, what) {
		if line, ok := r.word(item, "an item of "+what); ok {
			lines = append(lines, line)
		}
	}
	return lines
}

func (r *reader) boolean(n *yaml.Node, what string, absent bool) bool {
	line, ok := r.text(n, what)
	if !ok {
		return absent
	}
	if !strings.EqualFold(line.Text, "true") && !strings.EqualFold(line.Text, "false") {
		r.diags.Errorf(line.Span, "%s must be true or false, not %q", what, line.Text)
		return absent
	}
	return strings.EqualFold(line.Text, "true")
}

// fields returns a mapping's entries, with those that `<<` merges in.
func (r *reader) fields(n *yaml.Node, what string) []field {
	if n == nil || !r.is(n, yaml.MappingNode, what, "a mapping such as {key: value}") {
		return nil
	}
	var own, merged []field
	seen := map[string]diag.Span{}
	for pair := range slices.Chunk(target(n).Content, 2) {
		if pair[0].Tag == "!!merge" {
			for _, item := range r.items(pair[1], "<<") {
				merged = append(merged, r.fields(item, "what << merges")...)
			}
			continue
		}
		key, ok := r.word(pair[0], "a key")
		if first, twice := seen[key.Text]; ok && twice {
			r.diags.Errorf(key.Span, "duplicate key %q", key.Text).Notef(first, "first given here").Helpf("merge the two")
		} else if ok {
			seen[key.Text], own = key.Span, append(own, field{key, pair[1]})
		}
	}
	for _, f := range merged {
		if _, overridden := seen[f.key.Text]; !overridden {
			seen[f.key.Text], own = f.key.Span, append(own, f)
		}
	}
	return own
}

// record returns the values of a mapping that may have only the known keys. It
// is nil if the node is no mapping.
func (r *reader) record(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	fields := r.fields(n, what)
	if fields == nil && (n == nil || target(n).Kind != yaml.MappingNode || len(target(n).Content) > 0) {
		return nil
	}
	values := map[string]*yaml.Node{}
	for _, f := range fields {
		switch {
		case slices.Contains(known, f.key.Text):
			values[f.key.Text] = f.value
		case !r.passedOver(f.key):
			suggest(r.diags.Errorf(f.key.Span, "unknown key %q in %s", f.key.Text, what), f.key.Text, known)
		}
	}
	return values
}

// passedOver reports whether a key is an extension, or a conditional, which is
// an error.
func (r *reader) passedOver(key Line) bool {
	if slices.Contains([]string{"if", "when", "unless", "else"}, key.Text) {
		r.diags.Errorf(key.Span, "conditional key %q: a world has no conditions", key.Text).
			Helpf("write one world for each case, and share what they have in common with `include`")
		return true
	}
	return strings.HasPrefix(key.Text, "x-")
}

// need returns a key that a record must have.
func (r *reader) need(n *yaml.Node, values map[string]*yaml.Node, key, what string) (Line, bool) {
	if values != nil && values[key] == nil {
		r.diags.Errorf(r.span(n), "%s needs %q", what, key).Helpf("add `%s: …`", key)
	}
	return r.word(values[key], strconv.Quote(key))
}

// suggest offers the nearest candidate, or else all of them if they are few.
func suggest(d *diag.Diagnostic, word string, candidates []string) {
	const few = 16
	if near, ok := diag.Suggest(word, candidates); ok {
		d.Helpf("did you mean %q?", near).Respell(word, near, diag.OnlySlip(word, candidates))
	} else if len(candidates) > 0 && len(candidates) <= few {
		d.Helpf("use one of: %s", strings.Join(candidates, ", "))
	}
}

func texts(lines []Line) []string {
	var list []string
	for _, line := range lines {
		list = append(list, line.Text)
	}
	return list
}
