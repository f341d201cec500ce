package world

import (
	"errors"
	"net/netip"
	"path"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/idna"
	"gopkg.in/yaml.v3"

	"github.com/umwelt-policy/umwelt/internal/format/snapshot"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// listing is an entity as one file states it, with one view.
type listing struct {
	Entity
	hasClasses, hasAttributes bool
	// optional says that it was not named one by one, so it is dropped, not
	// refused, where the included worlds lack it.
	optional bool
	// declared says that an RBAC.md, a SOUL.md or a SKILL.md made it.
	declared bool
}

func newListing(entityType string, id Line) *listing {
	return &listing{Entity: Entity{Type: entityType, ID: id.Text, Span: id.Span, Facts: make([]Facts, 1), Origin: Origin{Provenance: snapshot.Explicit}}}
}

func (p *parser) readEntities(top map[string]*yaml.Node) {
	for _, short := range [][2]string{{"tools", "tool"}, {"modes", "mode"}, {"principals", "principal"}, {"execs", "exec"}, {"hosts", "network"}} {
		key, entityType := short[0], short[1]
		if top[key] != nil {
			p.d.narrows[entityType] = true
		}
		for _, id := range p.words(top[key], `"`+key+`"`) {
			if strings.Contains(id.Text, ", ") {
				p.diags.Errorf(id.Span, "this is one id with a comma in it").Helpf("write a list: [%s]", id.Text)
				continue
			}
			p.list(entityType, id)
		}
	}
	for _, n := range p.items(top["entities"], `"entities"`) {
		p.readEntity(n)
	}
	for _, name := range p.words(top["harnesses"], `"harnesses"`) {
		tools := harness.Tools(name.Text)
		if tools == nil {
			suggest(p.diags.Errorf(name.Span, "unknown harness %q", name.Text), name.Text, harness.Names())
		}
		for _, tool := range tools {
			if p.listed[[2]string{"tool", tool}] == nil {
				p.list("tool", Line{tool, name.Span}).optional = true
			}
		}
	}
}

// list adds an entity. If that fails, the listing it returns belongs to nothing.
func (p *parser) list(entityType string, id Line) *listing {
	p.d.narrows[entityType] = true
	id, ok := p.id(entityType, id)
	e, key := newListing(entityType, id), [2]string{entityType, id.Text}
	if first := p.listed[key]; ok && first != nil {
		p.diags.Errorf(id.Span, "duplicate id: %s#%s is already listed", entityType, id.Text).
			Notef(first.Span, "the other is here").Helpf("list it once, with all its classes and attributes")
	} else if ok {
		p.listed[key], p.d.entities = e, append(p.d.entities, e)
	}
	return e
}

// id checks an id and gives it its canonical form in the outermost frame.
func (p *parser) id(entityType string, written Line) (Line, bool) {
	id := written
	if entityType == "file" {
		return p.fileID(written)
	}
	var err error
	switch id.Text, err = Canonical(entityType, id.Text); {
	case strings.Contains(written.Text, "*"):
		p.diags.Errorf(id.Span, "%q is a pattern, but an id names one entity", written.Text).
			Helpf("write it under `projections`: {type: %s, match: %q}", entityType, written.Text)
	case err != nil:
		p.diags.Errorf(id.Span, "%q is not a host: %v", written.Text, err).
			Helpf("write only the name, such as api.example.com; the policy can test the scheme, port and path")
	case !glob.IDs(entityType).Matches(id.Text) || strings.TrimSpace(id.Text) != id.Text || strings.ContainsFunc(id.Text, unicode.IsControl):
		p.diags.Errorf(id.Span, "%q is not a well-formed id", written.Text).Helpf("remove the control characters, and the spaces at its ends")
	default:
		return id, true
	}
	return id, false
}

func (p *parser) fileID(written Line) (Line, bool) {
	clean := path.Clean(strings.TrimLeft(written.Text, "/"))
	_, home := worldpath.BeneathID("~", written.Text)
	if _, above := worldpath.BeneathID("..", clean); above || home {
		p.diags.Errorf(written.Span, "%q lies outside the root", written.Text).Helpf("bring its folder in with a projection that has `at`")
		return written, false
	}
	if !glob.IDs("file").Matches("/"+clean) || strings.HasSuffix(written.Text, "/") || p.l.isFolder(join(p.d.root, clean)) {
		p.diags.Errorf(written.Span, "%q does not name a file", written.Text).Helpf("bring a folder in with `discover`")
		return written, false
	}
	// A file of an included world that lies outside the outermost root is left out.
	id, inside := p.d.frame.outer("/" + clean)
	return Line{id, written.Span}, inside
}

// Canonical returns an id as the world holds it. Hosts and addresses are in
// lower case; a host has no final dot, and is in punycode.
func Canonical(entityType, id string) (string, error) {
	switch entityType {
	case "recipient":
		return strings.ToLower(id), nil
	case "network":
		if address, err := netip.ParseAddr(strings.Trim(id, "[]")); err == nil {
			return address.Unmap().String(), nil
		}
		if strings.ContainsAny(id, ":/@?#\\ ,") {
			return "", errors.New("it holds more than a name")
		}
		return asciiHost(id)
	}
	return id, nil
}

// asciiHost converts a host, or a pattern of hosts, label by label.
func asciiHost(host string) (string, error) {
	labels := strings.Split(host, ".")
	for i, label := range labels {
		if !strings.ContainsFunc(label, func(c rune) bool { return c > unicode.MaxASCII }) {
			labels[i] = strings.ToLower(label)
			continue
		}
		var err error
		if labels[i], err = idna.Lookup.ToASCII(label); err != nil {
			return "", err
		}
	}
	return strings.TrimSuffix(strings.Join(labels, "."), "."), nil
}

func (p *parser) readEntity(n *yaml.Node) {
	values := p.record(n, "an entity", "type", "id", "classes", "attributes", "args", "usage")
	entityType, typed := p.entityType(n, values, "an entity")
	id, named := p.need(n, values, "id", "an entity")
	if !typed || !named {
		return
	}
	e := p.list(entityType, id)
	e.hasClasses, e.hasAttributes = values["classes"] != nil, values["attributes"] != nil
	e.Facts[0] = Facts{p.classes(values["classes"]), p.attributes(entityType, values["attributes"])}
	for key, owner := range map[string]string{"args": "tool", "usage": "exec"} {
		if values[key] != nil && entityType != owner {
			p.diags.Errorf(p.span(values[key]), "only an entity of type %s has %q", owner, key).Helpf("remove it, or correct the type %q", entityType)
			return
		}
	}
	e.Described, e.Args = values["args"] != nil, p.args(values["args"])
	for _, block := range p.words(values["usage"], `"usage"`) {
		for text := range strings.Lines(block.Text) {
			text = strings.TrimSpace(text)
			if text == "" {
				continue
			}
			e.Usage = append(e.Usage, Line{text, block.Span})
		}
	}
}

// entityType lets through any name that a policy could declare.
func (p *parser) entityType(n *yaml.Node, values map[string]*yaml.Node, what string) (string, bool) {
	name, ok := p.need(n, values, "type", what)
	switch {
	case !ok:
	case name.Text == "dir" || name.Text == "use" || name.Text == "task":
		p.diags.Errorf(name.Span, "%q belongs to selectors, and is not a type of entity", name.Text).Helpf("use one of: %s", strings.Join(Types(), ", "))
	case !isName(name.Text):
		suggest(p.diags.Errorf(name.Span, "unknown type %q", name.Text), name.Text, Types())
	default:
		if !slices.Contains(Types(), name.Text) {
			p.l.ownTypes = append(p.l.ownTypes, name)
		}
		return name.Text, true
	}
	return "", false
}

// isName reports whether a selector can spell a word without escapes.
func isName(word string) bool {
	return word != "" && !strings.ContainsFunc(word, func(c rune) bool {
		return c != '-' && c != '_' && !unicode.In(c, unicode.Letter, unicode.Digit, unicode.Mark)
	})
}

func (p *parser) classes(n *yaml.Node) []string {
	var classes []string
	for _, class := range p.words(n, `"classes"`) {
		if isName(class.Text) {
			classes = append(classes, class.Text)
		} else {
			p.diags.Errorf(class.Span, "%q is not a class name", class.Text).Helpf("use letters, digits, - and _, and write several classes as a list")
		}
	}
	return sortedSet(classes)
}

func (p *parser) attributes(entityType string, n *yaml.Node) map[string]string {
	var attributes map[string]string
	for _, f := range p.fields(n, `"attributes"`) {
		name := f.key.Text
		switch {
		case !isName(name):
			p.diags.Errorf(f.key.Span, "%q is not an attribute name", name).Helpf("use letters, digits, - and _")
			continue
		case builtInAttribute(entityType, name):
			p.diags.Errorf(f.key.Span, "%q is built in for type %s, and cannot be set", name, entityType).Helpf("give the attribute another name")
			continue
		}
		var parts []string
		for _, item := range p.items(f.value, "the attribute "+name) {
			if value, ok := p.text(item, "the attribute "+name); ok && target(item).Tag == "!!bool" {
				parts = append(parts, strings.ToLower(value.Text))
			} else if ok {
				parts = append(parts, value.Text)
			}
		}
		if entityType == "secret" && name == "hosts" {
			parts = p.hostPatterns(Line{strings.Join(parts, " "), p.span(f.value)})
		}
		if attributes == nil {
			attributes = map[string]string{}
		}
		attributes[name] = strings.Join(parts, " ")
	}
	return attributes
}

func (p *parser) hostPatterns(list Line) []string {
	var hosts []string
	for _, written := range splitPatterns(list.Text) {
		host, err := asciiHost(written)
		if err != nil {
			p.diags.Errorf(list.Span, "%q is not a host: %v", written, err)
		}
		hosts = append(hosts, host)
	}
	return hosts
}

// builtInAttribute reports whether selectors already give a name a meaning.
func builtInAttribute(entityType, name string) bool {
	own := map[string][]string{"file": {"path", "ext", "access"}, "network": {"method", "scheme", "port", "path"}}
	return name == "id" || name == "name" || slices.Contains(own[entityType], name) ||
		(entityType == "tool" && strings.HasPrefix(name, "arg-"))
}

func (p *parser) args(n *yaml.Node) []Arg {
	var args []Arg
	for _, f := range p.fields(n, `"args"`) {
		for _, effect := range p.words(f.value, "the effect of "+f.key.Text) {
			effect.Text = strings.Join(strings.Fields(effect.Text), " ")
			if p.checkEffect(effect) {
				args = append(args, Arg{f.key.Text, effect.Text, effect.Span})
			}
		}
	}
	slices.SortStableFunc(args, func(a, b Arg) int { return strings.Compare(a.Name, b.Name) })
	return args
}

// checkEffect checks the general shape: "none", or an access and a type with an
// optional qualifier. Which access suits which type is for toolcall to say.
func (p *parser) checkEffect(effect Line) bool {
	words := strings.Fields(effect.Text)
	mostWords := 3
	if strings.HasPrefix(effect.Text, "connect network ") {
		mostWords++ // it may state a method too
	}
	if effect.Text == "none" || (len(words) >= 2 && len(words) <= mostWords && isName(strings.Join(words, ""))) {
		return true
	}
	forms := []string{"none", "read file", "write file", "delete file", "connect network", "send recipient", "run exec", "use <type>"}
	suggest(p.diags.Errorf(effect.Span, "unknown effect %q", effect.Text), effect.Text, forms)
	return false
}
