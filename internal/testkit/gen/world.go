package gen

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// World is a world file, perhaps with one that it includes.
type World struct {
	// Root is the file's `root`: "." or, for an included world, "src".
	Root string
	// Each of these is one line of YAML under its key.
	Entities, Discover, Projections, Fixed []string
	Base                                   *World
	// Ignore holds the text of each .gitignore file by its path.
	Ignore map[string]string
}

// BaseFile is the file of [World.Base].
const BaseFile = "base.world.yml"

// World makes a world. One in three includes another.
func (g *Gen) World() *World {
	if g.oneIn(3) {
		return g.Narrowing(g.Standalone(g.pick(".", ".", "src")))
	}
	return g.Standalone(".")
}

// Standalone makes a world that includes no other.
func (g *Gen) Standalone(root string) *World {
	w := &World{Root: root, Ignore: map[string]string{}}
	for _, entityType := range []string{"tool", "exec", "network", "recipient", "mode", "principal", "skill", "resource", "pipeline", "stage"} {
		for i, id := range IDs(entityType) {
			if i < 2 || (id != "Missing" && !g.oneIn(3)) {
				w.Entities = append(w.Entities, g.entity(entityType, id))
			}
		}
	}
	g.scopes(w)
	w.Projections = g.some(`{type: network, match: "*.a.test"}`, `{type: recipient, match: "*@a.test"}`, `{type: exec, match: "*"}`)
	if g.oneIn(2) {
		w.Ignore[".gitignore"] = strings.Join(g.some("*.log", "!keep.log", "/out/", ".env", "docs/gen/"), "\n") + "\n"
	}
	if g.oneIn(4) {
		w.Ignore["src/.gitignore"] = g.pick("*.go\n", "!c.log\n", "/gen/*\n!/gen/a.py\n")
	}
	g.clamps(w)
	return w
}

// Narrowing makes a world that includes another, and restates some of it.
func (g *Gen) Narrowing(base *World) *World {
	w := &World{Root: ".", Base: base, Ignore: base.Ignore}
	for _, entityType := range g.some("tool", "mode", "exec", "network") {
		for _, id := range IDs(entityType)[:2] {
			w.Entities = append(w.Entities, g.entity(entityType, id))
		}
	}
	if !g.oneIn(3) {
		g.scopes(w)
	}
	g.clamps(w)
	return w
}

func (g *Gen) entity(entityType, id string) string {
	attributes := ""
	if entityType == "tool" && (id == "Look" || g.oneIn(2)) {
		attributes = fmt.Sprintf(", attributes: {vendor: %s}", g.pick("acme", "acme labs", "other"))
	}
	return fmt.Sprintf("{type: %s, id: %q, classes: [%s]%s}", entityType, id, strings.Join(g.some("red", "blue"), ", "), attributes)
}

// scopes gives each discovery /src/a.py, so that narrowing never leaves one empty.
func (g *Gen) scopes(w *World) {
	for range 1 + g.IntN(2) {
		root := "."
		if w.Root == "." && g.oneIn(4) {
			root = "src/"
		}
		w.Discover = append(w.Discover, fmt.Sprintf("{matcher: filesystem, root: %q, classes: [%s]%s%s%s}", root, strings.Join(g.some("red", "blue"), ", "),
			g.pick("", "", "", `, include: ["**/*.py", "*.md"]`),
			g.pick("", "", "", `, exclude: ["**/gen/**"]`, `, exclude: [".env*"]`),
			g.pick("", "", "", ", gitignore: false")))
	}
}

func (g *Gen) clamps(w *World) {
	var selectors []string
	for range g.IntN(3) {
		entityType := g.pick(g.Types...)
		selector, d := g.Selector(entityType), g.Declaration(entityType)
		if d.Property != "language" && !slices.Contains(selectors, selector) {
			selectors = append(selectors, selector)
			w.Fixed = append(w.Fixed, Clamp(selector, d))
		}
	}
}

// Clamp returns a line for [World.Fixed].
func Clamp(selector string, d Declaration) string {
	return fmt.Sprintf("%s: {%s: %s}", strconv.Quote(selector), d.Property, d.Value)
}

// String returns the world's own file.
func (w *World) String() string {
	text := "root: " + w.Root + "\n"
	if w.Base != nil {
		text += "include: [" + BaseFile + "]\n"
	}
	section := func(key, lead string, lines []string) {
		if len(lines) > 0 {
			text += key + ":\n" + lead + strings.Join(lines, "\n"+lead) + "\n"
		}
	}
	section("entities", "  - ", w.Entities)
	section("discover", "  - ", w.Discover)
	section("projections", "  - ", w.Projections)
	section("fixed", "  ", w.Fixed)
	return text
}

// Files returns the tree, its .gitignore files and the world files, by path.
func (w *World) Files() map[string]string {
	files := map[string]string{WorldFile: w.String()}
	if w.Base != nil {
		files[BaseFile] = w.Base.String()
	}
	for _, id := range Tree() {
		files[id[1:]] = id + "\n"
	}
	for name, text := range w.Ignore {
		files[name] = text
	}
	return files
}
