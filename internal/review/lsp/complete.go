package lsp

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/project/packs"
	"github.com/umwelt-policy/umwelt/internal/review/lint"
	"github.com/umwelt-policy/umwelt/internal/shell/usage"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxItems bounds an answer. The editor asks again as more is typed.
const maxItems = 500

// A completer gathers the words that may stand at one offset.
type completer struct {
	*analysis
	doc    *document
	offset int
	items  []completionItem
}

func complete(a *analysis, doc *document, offset int) completionList {
	c := &completer{analysis: a, doc: doc, offset: offset, items: []completionItem{}}
	if doc.isWorld() {
		c.world(doc.source.Text[:offset])
	} else {
		c.policy(cursorAfter(doc.source.Text[:offset]))
	}
	slices.SortStableFunc(c.items, func(x, y completionItem) int { return strings.Compare(x.Label, y.Label) })
	items := slices.CompactFunc(c.items, func(x, y completionItem) bool { return x.Label == y.Label })
	return completionList{IsIncomplete: true, Items: items[:min(len(items), maxItems)]}
}

// offer adds the words that could replace what has been typed of one.
func (c *completer) offer(typed string, kind itemKind, detail string, words ...string) {
	at := rangeOf(diag.Span{Source: c.doc.source, Start: max(c.offset-len(typed), 0), End: c.offset})
	for _, word := range words {
		if strings.HasPrefix(strings.ToLower(word), strings.ToLower(typed)) {
			c.items = append(c.items, completionItem{word, kind, detail, textEdit{at, word}})
		}
	}
}

func (c *completer) policy(at cursor) {
	if at.inComment {
		return
	}
	if m, ok := match(`^@import\s+["']([^"']*)$`, at.statement); ok {
		for _, name := range packs.Names() {
			c.offer(m[1], fileItem, packs.Summary(name), packs.Prefix+name)
		}
		c.onDisk(m[1], ".umw")
		return
	}
	if strings.HasPrefix(at.statement, "@") {
		c.offer(at.statement[1:], keywordItem, "", "import", "layer", "assert", "entity", "property")
		return
	}
	if m, ok := match(`^([\w-]+)\s*:\s*([\w-]*)$`, at.statement); ok && at.target() != "" && c.Sheet.Property(m[1]) != nil {
		c.values(m[2], c.Sheet.Property(m[1]))
		return
	}
	if _, isWord := match(`^[\w-]*$`, at.statement); isWord && at.target() != "" {
		c.properties(at.statement, at.target())
	}
	if _, inValue := match(`^[\w-]+\s*:\s`, at.statement); !inValue {
		c.compound(at.typeOf(at.compound), at.compound)
	}
}

func (c *completer) properties(typed, target string) {
	if target == "dir" {
		target = "file"
	}
	for _, p := range c.Sheet.Properties {
		// A handle may be on any type.
		if p.On(target) || target == "use" {
			c.offer(typed, propertyItem, [...]string{cascade.Permission: "permission", cascade.Cap: "cap", cascade.List: "list", cascade.Fact: "fact"}[p.Kind], p.Name)
		}
	}
}

func (c *completer) values(typed string, p *cascade.Property) {
	c.offer(typed, valueItem, "", p.Keywords()...)
	for _, known := range checker.Caps(checker.PerTask, checker.PerCall, checker.PerProcess) {
		if known.Name == p.Name {
			c.offer(typed, valueItem, "for example", known.Example)
		}
	}
}

// compound completes the last simple selector of a compound.
func (c *completer) compound(entityType, text string) {
	isPath := entityType == "file" || entityType == "dir"
	if m, ok := match(`:(command|flag)\(([^()]*)$`, text); ok {
		c.command(text, m[1] == "flag", m[2])
	} else if m, ok := match(`(?::glob\(|\[(?:id|path)\^?=)["']([^"']*)$`, text); ok && isPath {
		c.paths(m[1], entityType, true)
	} else if m, ok := match(`\[id=["']([^"']*)$`, text); ok {
		c.offer(m[1], valueItem, entityType, c.ids(entityType)...)
	} else if m, ok := match(`\[([\w-]*)$`, text); ok {
		c.offer(m[1], propertyItem, "attribute", c.Sheet.Attributes(entityType)...)
	} else if m, ok := match(`#([^\s#:,()\[\]"']*)$`, text); ok && isPath {
		c.paths(m[1], entityType, false)
	} else if ok && (!strings.Contains(m[1], ".") || slices.Contains([]string{"network", "recipient", "exec"}, entityType)) {
		c.offer(m[1], valueItem, entityType, c.ids(entityType)...)
	} else if m, ok := match(`^[^"']*\.([\w-]*)$`, text); ok {
		c.offer(m[1], classItem, "class", c.classes(entityType)...)
	} else if m, ok := match(`:([\w-]*)$`, text); ok {
		for name, example := range cascade.PseudoClasses() {
			c.offer(m[1], keywordItem, example, name)
		}
	} else if text == entityType {
		c.offer(text, classItem, "type", "dir", "use")
		for _, t := range c.Sheet.Types {
			c.offer(text, classItem, "type", t.Name)
		}
	}
}

// command completes a subcommand or a flag of the program that a compound names.
func (c *completer) command(compound string, isFlag bool, arguments string) {
	program, named := match(`#([^\s#:,()\[\]]+)`, compound)
	if !named {
		program = []string{"", ""}
	}
	typed := arguments[strings.LastIndexAny(arguments, " ,")+1:]
	subcommands, flags := lint.Words(c.Project, program[1], strings.Fields(strings.TrimSuffix(arguments, typed)))
	if isFlag {
		c.offer(typed, valueItem, "flag", flags...)
	} else {
		c.offer(typed, valueItem, "subcommand", subcommands...)
	}
}

func (c *completer) ids(entityType string) []string {
	var ids []string
	for _, e := range c.World.Listed(entityType) {
		ids = append(append(ids, e.ID), e.Spellings...)
	}
	if entityType == "exec" {
		for _, name := range usage.Programs() {
			// A ceiling has no world, and may name any.
			if _, exists := c.World.Facts("exec", name, 0); exists || c.World.Root == "" {
				ids = append(ids, name)
			}
		}
	}
	return ids
}

func (c *completer) classes(entityType string) []string {
	var classes []string
	for _, e := range c.World.Listed(entityType) {
		classes = append(classes, e.Facts[0].Classes...)
	}
	for _, scope := range c.World.Scopes {
		if scope.Type == entityType {
			classes = append(classes, scope.Classes[0]...)
		}
	}
	if entityType != "task" {
		return classes
	}
	for _, rule := range c.Sheet.Rules {
		for _, d := range rule.Declarations {
			if d.Property.Name == "taints" {
				classes = append(classes, d.Value.Items...)
			}
		}
	}
	return append(classes, checker.EnforcersClasses()...)
}

// paths completes an id by one folder or file of the world.
func (c *completer) paths(typed, entityType string, isQuoted bool) {
	if c.World.Root == "" {
		return
	}
	written := typed[:strings.LastIndex(typed, "/")+1]
	if typed == "" {
		written = "/"
	}
	folder := "/" + strings.TrimPrefix(written, "/")
	names := worldpath.MountsIn(c.World.Mounts, filepath.ToSlash(filepath.Clean(folder)))
	entries, _ := os.ReadDir(c.World.PathOf(folder)) // what is typed may be no folder
	for _, e := range entries {
		names = append(names, e.Name())
	}
	for _, name := range names {
		// Such a name needs quotes or escapes, and as it is would mean something else.
		if strings.ContainsAny(name, "\"'\\*?[]{}\n") || (!isQuoted && strings.ContainsAny(name, " :,()#;>&")) {
			continue
		}
		_, exists := c.World.Facts("file", folder+name, 0)
		switch isFolder := c.World.IsFolder(folder + name); {
		case isFolder && entityType == "dir":
			c.offer(typed, fileItem, "folder", written+name)
		case isFolder:
			c.offer(typed, fileItem, "folder", written+name+"/")
		case exists && entityType == "file":
			c.offer(typed, fileItem, "file", written+name)
		}
	}
}

// onDisk completes a path from the document's folder, to a folder or to a file with a suffix.
func (c *completer) onDisk(typed, suffix string) {
	written := typed[:strings.LastIndex(typed, "/")+1]
	entries, _ := os.ReadDir(worldpath.Join(filepath.Dir(c.doc.path), filepath.FromSlash(written))) // what is typed may be no folder
	for _, e := range entries {
		if e.IsDir() {
			c.offer(typed, fileItem, "folder", written+e.Name()+"/")
		} else if suffix != "" && strings.HasSuffix(e.Name(), suffix) {
			c.offer(typed, fileItem, "file", written+e.Name())
		}
	}
}
