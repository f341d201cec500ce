// Package usage holds what is known of programs: their options, and which of
// their words are read, written, fetched or run.
//
// The knowledge is in the text files beside this one, in the format that
// docs/shell.md describes. A line "[a b]" starts the lines that programs a and
// b share, and a program may stand in several such headings.
package usage

import (
	_ "embed"
	"fmt"
	"iter"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

var (
	//go:embed files.txt
	filesText string
	//go:embed system.txt
	systemText string
	//go:embed develop.txt
	developText string
	//go:embed git.txt
	gitText string
	//go:embed packages.txt
	packagesText string
	//go:embed bsd.txt
	bsdText string
)

// Spec describes one program. Earlier lines take precedence.
type Spec []Line

// parsed holds the Spec of each program that has been asked for, by its variant.
var parsed sync.Map

// undescribed counts the programs in parsed of which nothing is known.
var undescribed atomic.Int64

const maxUndescribed = 1000

type variant struct {
	program string
	bsd     bool
}

// Builtin returns what is known of a program, or nil. Only that program's lines
// are parsed, and only once.
func Builtin(program string) (Spec, error) { return load(program, false) }

// BSD is [Builtin] for the system's own program on macOS and the BSDs.
func BSD(program string) (Spec, error) { return load(program, true) }

func load(program string, bsd bool) (Spec, error) {
	key := variant{program, bsd}
	if known, ok := parsed.Load(key); ok {
		spec, _ := known.(Spec)
		return spec, nil
	}
	var spec Spec
	for heading, body := range sections(bsd) {
		if !strings.Contains(heading, program) || !slices.Contains(strings.Fields(heading), program) {
			continue
		}
		for text := range strings.Lines(body) {
			if text == "\n" || text[0] == '#' {
				continue
			}
			l, err := parseLine(text, true)
			if err != nil {
				return nil, fmt.Errorf("usage of %s: %w", program, err)
			}
			spec = append(spec, l)
		}
	}
	// There is no end to the names that nothing describes, so only some are kept.
	if spec != nil || undescribed.Add(1) <= maxUndescribed {
		parsed.Store(key, slices.Clip(spec))
	}
	return slices.Clip(spec), nil
}

func sections(bsd bool) iter.Seq2[string, string] {
	texts := []string{bsdText, filesText, systemText, developText, gitText, packagesText}
	if !bsd {
		texts = texts[1:]
	}
	return func(yield func(string, string) bool) {
		for _, text := range texts {
			for section := range strings.SplitSeq(text, "\n[") {
				if heading, body, ok := strings.Cut(section, "]\n"); ok && !yield(heading, body) {
					return
				}
			}
		}
	}
}

// Parse reads a world's lines for one program.
func Parse(lines []string) (Spec, error) {
	var spec Spec
	for _, text := range lines {
		l, err := parseLine(text, false)
		if err != nil {
			return nil, err
		}
		spec = append(spec, l)
	}
	return spec, nil
}

// Options returns the spec with nothing but its options and the way in which
// they are spelt.
func (s Spec) Options() Spec {
	out := make(Spec, len(s))
	for i, l := range s {
		out[i] = Line{Path: l.Path, Options: l.Options}
		for _, t := range l.Traits {
			if t == SingleDash || t == OwnOptions {
				out[i].Traits = append(out[i].Traits, t)
			}
		}
	}
	return out
}

// Taught returns the spec with the options of another that it lacks. One that
// is given for a subcommand which s does not know is left out, since a new
// subcommand would change the meaning of an operand.
func (s Spec) Taught(other Spec) Spec {
	out := slices.Clip(s)
	for _, l := range other {
		var path []string
		for _, names := range l.Path {
			path = append(path, names[0])
		}
		if len(path) > 0 && !slices.ContainsFunc(s, func(k Line) bool { return len(k.Path) == len(path) && k.Covers(path) }) {
			continue
		}
		known := s.OptionsAt(path)
		taught := Line{Path: l.Path}
		for _, o := range l.Options {
			// A short form of a known option is that option.
			shadows := func(name string) bool {
				return slices.ContainsFunc(known, func(k *Option) bool {
					return slices.ContainsFunc(k.Names, func(n string) bool { return n == name || (name[1] == '-' && strings.HasPrefix(n, name)) })
				})
			}
			if !slices.ContainsFunc(o.Names, shadows) {
				taught.Options = append(taught.Options, o)
			}
		}
		if taught.Options != nil {
			out = append(out, taught)
		}
	}
	return out
}

// MainName returns the usual spelling of a subcommand. A line with a
// subcommand and nothing else, such as "install|i:", lists its spellings.
func (s Spec) MainName(typed string) string {
	for _, l := range s {
		if len(l.Path) == 1 && len(l.Options)+len(l.Slots)+len(l.Traits)+len(l.If) == 0 && slices.Contains(l.Path[0], typed) {
			return l.Path[0][0]
		}
	}
	return typed
}

// Covers reports whether the line is about the subcommand or one above it.
func (l *Line) Covers(path []string) bool {
	if len(l.Path) > len(path) {
		return false
	}
	for i, names := range l.Path {
		if !slices.Contains(names, path[i]) {
			return false
		}
	}
	return true
}

// Subcommands returns the spellings of each subcommand directly beneath path.
func (s Spec) Subcommands(path []string) iter.Seq[[]string] {
	return func(yield func([]string) bool) {
		for i := range s {
			l := &s[i]
			if len(l.Path) <= len(path) {
				continue
			}
			above := Line{Path: l.Path[:len(path)]}
			if above.Covers(path) && !yield(l.Path[len(path)]) {
				return
			}
		}
	}
}

// Has reports whether a line that covers path states the trait with no condition.
func (s Spec) Has(path []string, t Trait) bool {
	for i := range s {
		if l := &s[i]; slices.Contains(l.Traits, t) && l.If == nil && l.Covers(path) {
			return true
		}
	}
	return false
}

// OptionsAt returns the options that a subcommand takes, its own first.
func (s Spec) OptionsAt(path []string) []*Option {
	least := 0
	if len(path) > 0 && s.Has(nil, OwnOptions) {
		least = 1
	}
	var out []*Option
	for depth := len(path); depth >= least; depth-- {
		for i := range s {
			if l := &s[i]; len(l.Path) == depth && len(l.Options) > 0 && l.Covers(path) {
				if out == nil {
					out = make([]*Option, 0, 64)
				}
				for j := range l.Options {
					out = append(out, &l.Options[j])
				}
			}
		}
	}
	return out
}

// Acts reports whether a value of the option is certainly more than text.
func (o *Option) Acts() bool {
	return slices.ContainsFunc(o.Values, func(r Role) bool { return r != Text && r != Any && r != AnyRead && r != Code })
}
