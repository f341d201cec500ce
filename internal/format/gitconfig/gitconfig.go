// Package gitconfig reads and writes the settings files of git-config(1).
package gitconfig

import (
	"fmt"
	"slices"
	"strings"
)

// An Entry is one setting.
type Entry struct {
	// Section and Name are in lower case. Subsection keeps its case, and may be "".
	Section, Subsection, Name string
	// Value is "true" for a name that stands alone.
	Value string
}

// Key returns the entry's name without its subsection, such as "remote.url".
func (e Entry) Key() string { return e.Section + "." + e.Name }

const harmlessKeys = `user.name user.email branch.merge branch.rebase branch.description branch.vscode-merge-base
	pull.rebase pull.ff merge.ff merge.conflictstyle rebase.autostash rebase.autosquash rerere.enabled fetch.prune
	core.autocrlf core.eol core.filemode core.quotepath init.defaultbranch`

// IsHarmless reports whether anyone may set or remove an entry: it runs no program, names no host and turns no check off.
func (e Entry) IsHarmless() bool {
	if e.Key() == "branch.remote" || e.Key() == "branch.pushremote" {
		// Anything but a remote's name would be taken for a URL or a path.
		return e.Value == "." || !strings.ContainsAny(e.Value, "/:.\\")
	}
	return slices.Contains(strings.Fields(harmlessKeys), e.Key())
}

// Last returns the value that holds for a key which has no subsection, or "".
func Last(entries []Entry, key string) (value string) {
	for _, e := range entries {
		if e.Subsection == "" && e.Key() == key {
			value = e.Value
		}
	}
	return value
}

// Format returns a file that git reads as the entries.
func Format(entries []Entry) []byte {
	subsection := strings.NewReplacer(`\`, `\\`, `"`, `\"`)
	value := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var text []byte
	for _, e := range entries {
		text = append(text, "["+e.Section...)
		if e.Subsection != "" {
			text = append(text, ` "`+subsection.Replace(e.Subsection)+`"`...)
		}
		text = append(text, "]\n\t"+e.Name+` = "`+value.Replace(e.Value)+"\"\n"...)
	}
	return text
}

// Parse returns a file's settings in order. It follows no includes. Its errors
// name a line and never quote it, since the line may hold a credential.
func Parse(text []byte) ([]Entry, error) {
	whole := strings.ReplaceAll(strings.TrimPrefix(string(text), "\ufeff"), "\r\n", "\n")
	p := &parser{rest: whole}
	var entries []Entry
	for {
		p.rest = strings.TrimLeft(p.rest, blanks+"\n")
		ok := true
		switch {
		case p.rest == "":
			return entries, nil
		case p.rest[0] == '#' || p.rest[0] == ';':
			_, p.rest, _ = strings.Cut(p.rest, "\n")
		case p.skip("["):
			ok = p.header()
		default:
			ok = p.setting()
			entries = append(entries, p.Entry)
		}
		if !ok {
			return nil, fmt.Errorf("line %d is not in git's format", 1+strings.Count(whole[:len(whole)-len(p.rest)], "\n"))
		}
	}
}

const blanks = " \t\r"

// A parser holds the entry being read, and the text that is left.
type parser struct {
	Entry
	rest string
}

func (p *parser) skip(prefix string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, prefix)
	return found
}

// next takes one byte. The end of the text reads as the end of a line.
func (p *parser) next() byte {
	if p.rest == "" {
		return '\n'
	}
	c := p.rest[0]
	p.rest = p.rest[1:]
	return c
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }

// word takes letters, digits and the given marks, in lower case.
func (p *parser) word(marks string) string {
	n := 0
	for n < len(p.rest) && (isLetter(p.rest[n]) || strings.IndexByte("0123456789"+marks, p.rest[n]) >= 0) {
		n++
	}
	word := p.rest[:n]
	p.rest = p.rest[n:]
	return strings.ToLower(word)
}

// header reads what follows "[": `section]`, `section "sub"]` or the old `section.sub]`.
func (p *parser) header() bool {
	var dotted bool
	p.Section, p.Subsection, dotted = strings.Cut(p.word("-."), ".")
	if p.skip("]") {
		return p.Section != "" && (!dotted || p.Subsection != "")
	}
	p.rest = strings.TrimLeft(p.rest, blanks)
	if !p.skip(`"`) {
		return false
	}
	name := []byte(p.Subsection)
	if dotted {
		name = append(name, '.')
	}
	for !p.skip(`"`) {
		p.skip(`\`)
		c := p.next()
		if c == '\n' || c == 0 {
			return false
		}
		name = append(name, c)
	}
	p.Subsection = string(name)
	return p.Section != "" && p.Subsection != "" && p.skip("]")
}

func (p *parser) setting() bool {
	if p.Section == "" || !isLetter(p.rest[0]) {
		return false
	}
	p.Name = p.word("-")
	p.rest = strings.TrimLeft(p.rest, " \t")
	if p.skip("=") {
		return p.value()
	}
	p.Value = "true"
	return p.rest == "" || p.skip("\n")
}

func (p *parser) value() bool {
	// Blanks outside quotes count only once something follows them.
	var value, pending []byte
	for quoted := false; ; {
		c := p.next()
		switch {
		case c == 0:
			return false
		case !quoted && (c == '#' || c == ';'):
			_, p.rest, _ = strings.Cut(p.rest, "\n")
			fallthrough
		case c == '\n':
			p.Value = string(value)
			return !quoted
		case !quoted && strings.IndexByte(blanks, c) >= 0:
			if len(value) > 0 {
				pending = append(pending, c)
			}
			continue
		}
		value, pending = append(value, pending...), nil
		switch {
		case c == '"':
			quoted = !quoted
		case c != '\\':
			value = append(value, c)
		case p.rest != "" && !p.skip("\n"):
			escape := strings.IndexByte(`ntb\"`, p.next())
			if escape < 0 {
				return false
			}
			value = append(value, "\n\t\b\\\""[escape])
		}
	}
}
