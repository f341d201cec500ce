package world

import (
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

// maxExpanded bounds the text that vars may add to one file.
const maxExpanded = 8 * maxFileSize

// variables expands ${name} in one file's strings.
type variables struct {
	diags *diag.List
	// written holds the declared values, and known those already expanded.
	written map[string]Line
	known   map[string]string
	// open holds the vars being expanded, and faulty those that failed.
	open   []string
	faulty map[string]bool
	added  int
}

// readVars sets up a reader's vars. They come first, since any key may use them.
func (r *reader) readVars(root *yaml.Node, overrides map[string]string) {
	v := &variables{diags: r.diags, written: map[string]Line{}, known: map[string]string{}, faulty: map[string]bool{}}
	at := r.source.At(1, 1, 0)
	if root != nil && root.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(root.Content, 2) {
			if pair[0].Value != "vars" || isNull(pair[1]) {
				continue
			}
			at = r.span(pair[0])
			for _, f := range r.fields(pair[1], `"vars"`) {
				value, ok := r.text(f.value, "the value of "+f.key.Text)
				v.written[f.key.Text], v.faulty[f.key.Text] = value, !ok
			}
		}
	}
	names := slices.Sorted(maps.Keys(v.written))
	for name, value := range overrides {
		if _, declared := v.written[name]; !declared {
			d := r.diags.Errorf(at, "--var sets %q, which this world does not declare", name).Helpf("declare it under `vars`")
			suggest(d, name, names)
		}
		v.known[name] = value
	}
	for _, name := range names {
		v.value(name, v.written[name].Span)
	}
	r.vars = v
}

// expand replaces each ${name}; $${ stands for ${ itself.
func (v *variables) expand(line Line) (Line, bool) {
	var out strings.Builder
	for rest := line.Text; out.Len() <= maxString; {
		before, after, found := strings.Cut(rest, "${")
		if !found {
			out.WriteString(before)
			break
		}
		if plain, escaped := strings.CutSuffix(before, "$"); escaped {
			out.WriteString(plain + "${")
			rest = after
			continue
		}
		if strings.HasPrefix(after, "{") {
			residue(v.diags, line.Span)
			return line, false
		}
		name, after, closed := strings.Cut(after, "}")
		if !closed {
			v.diags.Errorf(line.Span, "${ is never closed").Helpf("add }, or write $${ for the characters themselves")
			return line, false
		}
		value, ok := v.value(name, line.Span)
		if !ok {
			return line, false
		}
		out.WriteString(before + value)
		rest = after
		v.added += len(value)
		if v.added > maxExpanded {
			v.diags.Errorf(v.written[name].Span, "vars add more than %d MB to this file", maxExpanded>>20).Helpf("shorten them")
			return line, false
		}
	}
	line.Text = out.String()
	switch {
	case len(line.Text) > maxString:
		v.diags.Errorf(line.Span, "this string is longer than %d KB", maxString>>10).Helpf("shorten it")
	case strings.Contains(line.Text, "{{") || strings.Contains(line.Text, "{%"):
		residue(v.diags, line.Span)
	default:
		return line, true
	}
	return line, false
}

func (v *variables) value(name string, use diag.Span) (string, bool) {
	if value, ok := v.known[name]; ok {
		return value, true
	}
	written, declared := v.written[name]
	switch {
	case v.faulty[name]:
	case !declared:
		d := v.diags.Errorf(use, "undeclared variable ${%s}", name).Helpf("declare it under `vars`; the environment is never read")
		if near, ok := diag.Suggest(name, slices.Collect(maps.Keys(v.written))); ok {
			d.Helpf("did you mean ${%s}?", near)
		}
	case slices.Contains(v.open, name):
		v.diags.Errorf(use, "the variable ${%s} is defined by itself", name).Helpf("break the cycle")
	case len(v.open) >= maxNesting:
		v.diags.Errorf(use, "vars are nested more than %d deep", maxNesting).Helpf("write some of them out")
	default:
		v.open = append(v.open, name)
		line, ok := v.expand(written)
		v.open = v.open[:len(v.open)-1]
		v.faulty[name] = !ok
		if ok {
			v.known[name] = line.Text
		}
		return line.Text, ok
	}
	return "", false
}
