package world

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/acc"
)

// The files that declare roles, principals and skills.
const (
	rolesName = "RBAC.md"
	soulName  = "SOUL.md"
	skillName = "SKILL.md"
	// These declare a principal only if they have an `acc` block.
	agentName    = "AGENT.md"
	identityName = "IDENTITY.md"
)

// CheckoutName is the id of the warning that an id is the name of the world's
// own root folder, which differs between checkouts.
const CheckoutName = "checkout-name"

// NoEffect is the id of the warning that part of a role file does not do what it seems to.
const NoEffect = "acc-no-effect"

func roleFileNames() []string {
	return []string{agentName, identityName, rolesName, skillName, soulName}
}

// IsRoleFile reports whether the acc matcher reads a file with this name.
func IsRoleFile(name string) bool { return slices.Contains(roleFileNames(), name) }

// frontMatter is the YAML at the top of one such file.
type frontMatter struct {
	reader
	path string
	// name is the `name` key, or else the name of the file's folder.
	name Line
	// block is the value of `acc`, or nil.
	block   *yaml.Node
	classes []string
}

func (l *loader) readFrontMatter(path string, from *discovery) *frontMatter {
	source, sum, err := textfile.Read(l.disk(path), l.name(path), maxFileSize)
	if err != nil {
		l.diags.Errorf(from.Span, "cannot read %s: %v", l.name(path), diag.WithoutPath(err)).Helpf("repair it, or exclude it")
		return nil
	}
	l.record(path, sum)
	l.treeFiles = append(l.treeFiles, source.Name)
	m := &frontMatter{reader: reader{source: source, diags: &l.diags}, path: path, classes: from.classes}
	unnamed := Line{filepath.Base(filepath.Dir(path)), source.At(1, 1, 0)}
	m.name = unnamed

	text, closed := frontMatterOf(source.Text)
	key, declares := blockKey(source, patterns().block, text)
	switch {
	case declares && !closed:
		l.diags.Errorf(key, "`acc` stands in front matter that is never closed").Helpf("end the front matter with a line of ---")
		return m
	case strings.Contains(source.Text, "\x00"):
		m.checkCharacters(source.Text)
		return m
	case !declares:
		// A block that missed the front matter must not pass for no block.
		// Examples are fenced, so the search ends at the first fence.
		prose, _, _ := strings.Cut(source.Text, "\n```")
		if stray, found := blockKey(source, patterns().stray, prose); found && m.checkCharacters(prose) {
			l.diags.Errorf(stray, "`acc` stands outside the front matter").Helpf("start the file with a line of ---, and end the YAML with another")
		}
		// Harnesses load skills whose descriptions are not valid YAML.
		m.diags = &diag.List{}
		if at := patterns().name.FindStringSubmatchIndex(text); at != nil {
			m.name = Line{text[at[2]:at[3]], diag.Span{Source: source, Start: at[2], End: at[3]}}
		}
	}
	root, _ := m.decode(text)
	m.readKeys(root)
	m.diags = &l.diags
	_, holdsRoot := below(filepath.Dir(path), l.root)
	name := filepath.Base(path)
	hasID := name == soulName || name == skillName || (name != rolesName && m.block != nil)
	if holdsRoot && hasID && m.name == unnamed {
		l.diags.Warnf(CheckoutName, unnamed.Span, "this file has no `name`, so its id is the name of the checkout's folder, which differs between checkouts").
			Helpf("start the file with the lines `---`, `name: %s` and `---`, or add that key to its front matter", unnamed.Text)
	}
	if declares && m.block == nil && mentionsBlock(root) {
		l.diags.Errorf(key, "this `acc` block would have no effect").Helpf("write `acc:` in lower case, at the top level of the front matter or under `metadata`")
	}
	return m
}

// mentionsBlock reports whether some key, and not just some text, looks like `acc`.
func mentionsBlock(n *yaml.Node) bool {
	for i := 0; n != nil && i < len(n.Content); i++ {
		key := strings.ToLower(strings.Trim(n.Content[i].Value, oddSpaces))
		_, isFlat := flatKey(key)
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if (isKey && (key == "acc" || isFlat)) || mentionsBlock(n.Content[i]) {
			return true
		}
	}
	return false
}

func (m *frontMatter) readKeys(root *yaml.Node) {
	for _, f := range m.fields(root, "the front matter") {
		switch f.key.Text {
		case "name":
			if name, ok := m.word(f.value, `"name"`); ok {
				m.name = Line{strings.TrimSpace(name.Text), name.Span}
			}
		case "acc":
			m.setBlock(f, f.value)
		case "metadata":
			m.readMetadata(f.value)
		}
	}
}

// frontMatterOf returns the start of a text, up to the line that closes its
// front matter. It is empty if there is none.
func frontMatterOf(text string) (head string, closed bool) {
	offset, opened := 0, false
	for line := range strings.Lines(text) {
		switch bare := strings.TrimRight(line, " \t\r\n"); {
		case opened && (bare == "---" || bare == "..."):
			return text[:offset], true
		case bare == "---":
			opened = true
		case !opened && bare != "":
			return "", false
		}
		offset += len(line)
	}
	if !opened {
		return "", false
	}
	return text, false
}

var patterns = sync.OnceValue(func() (p struct{ block, stray, name *regexp.Regexp }) {
	const key = `(?im)(?:^|[{,\r])[ \t\x{A0}]*["']?(acc)`
	p.block = regexp.MustCompile(key + `(?:[._-][\w-]+["']?[ \t]*:|["']?[ \t]*:[ \t]*(?:[{\[*&#\r"'|>]|$|[\w.-]+:))`)
	// In prose it takes one of the block's own keys to tell it from a word.
	p.stray = regexp.MustCompile(key + `["']?[ \t]*:(?:[\s{"']|#.*)*(?:roles?|capabilities|denied|parent|require[ds]?|optional|denied_roles|scope|constraints|description|version)["']?[ \t]*:`)
	p.name = regexp.MustCompile(`(?m)^name:[ \t]*["']?([^\s"'#](?:[^\r\n"'#]*[^\s"'#])?)`)
	return p
})

// blockKey finds what looks like the start of an `acc` block, in any case and
// at any depth.
func blockKey(source *diag.Source, pattern *regexp.Regexp, text string) (diag.Span, bool) {
	at := pattern.FindStringSubmatchIndex(text)
	if at == nil {
		return diag.Span{}, false
	}
	return diag.Span{Source: source, Start: at[2], End: at[3]}, true
}

// keys returns the values of the `acc` block, or of a role in it.
func (m *frontMatter) keys(n *yaml.Node, what string, known ...string) map[string]*yaml.Node {
	return m.record(n, what, append(known, "description", "version")...)
}

// capabilities returns the well-formed members of a list.
func (m *frontMatter) capabilities(n *yaml.Node, what string) []Line {
	return m.wellFormed(m.names(n, what))
}

// wellFormed reports the capabilities that are not, and returns the others.
func (m *frontMatter) wellFormed(capabilities []Line) []Line {
	return slices.DeleteFunc(capabilities, func(capability Line) bool {
		err := acc.Check(capability.Text)
		if err != nil {
			m.diags.Errorf(capability.Span, "%v", err).Helpf("write domain:action, as in data:read or data:*")
		}
		return err != nil
	})
}

// set reads `capabilities` and `denied`; with no list, granted stands.
func (m *frontMatter) set(values map[string]*yaml.Node, granted ...string) acc.Set {
	if values["capabilities"] != nil {
		granted = texts(m.capabilities(values["capabilities"], `"capabilities"`))
	}
	// The lists are checked, and a failure would hold nothing.
	set, _ := acc.New(granted, texts(m.capabilities(values["denied"], `"denied"`)))
	return set
}
