// Package gen makes seeded worlds, policies and requests for property tests.
// They all draw on one small set of names, so that rules often meet. Every
// world loads with every policy.
package gen

import (
	"math/rand/v2"
	"slices"
)

// The files that a generated project starts from.
const (
	WorldFile  = "umwelt.world.yml"
	PolicyFile = "umwelt.umw"
)

// Gen is a stream of generated things. The same seed gives the same stream.
type Gen struct {
	*rand.Rand
	// Types are those that targets and requests are drawn from, with repeats
	// for weight. Narrow it to test one type closely.
	Types []string
	// Plain leaves out contexts and conditions on the call, but for modes.
	Plain bool
}

// New starts a stream.
func New(seed uint64) *Gen {
	return &Gen{
		Rand:  rand.New(rand.NewPCG(seed, 0)), //nolint:gosec // tests need repeatable numbers
		Types: []string{"file", "file", "file", "file", "tool", "exec", "exec", "network", "network", "recipient", "resource", "pipeline", "skill"},
	}
}

// Project returns the files of a world and a policy of some number of rules.
func (g *Gen) Project(rules int) map[string]string {
	files := g.World().Files()
	files[PolicyFile] = g.Policy(rules).String()
	return files
}

func (g *Gen) pick(choices ...string) string { return choices[g.IntN(len(choices))] }

// oneIn is true once in n times.
func (g *Gen) oneIn(n int) bool { return g.IntN(n) == 0 }

// some keeps each choice half of the time.
func (g *Gen) some(choices ...string) []string {
	return slices.DeleteFunc(slices.Clone(choices), func(string) bool { return g.oneIn(2) })
}

// Tree returns the ids of the files that every generated project has on disk.
func Tree() []string {
	return []string{
		"/README.md", "/.env", "/a.py", "/src/a.py", "/src/b.go", "/src/.env", "/src/gen/a.py", "/src/gen/c.log",
		"/srcs/a.py", "/docs/a.md", "/docs/gen/b.md", "/out/x.log",
	}
}

// IDs returns the ids of a type that requests name. Some exist in no world.
func IDs(entityType string) []string {
	switch entityType {
	case "file":
		return append(Tree(), "/new.py", "/src/new.py", "/src/gen/deep/n.go", "/src/a b.py", "/src/é.md", "/docs/README.md", "/.env.example",
			"/out/keep.log", "/src/src/a.py", "/Makefile", "/.git/config", "/.gitignore", "/src/x.umw", "/"+PolicyFile, "/.claude/settings.json")
	case "tool":
		return []string{"Look", "Change", "Run", "deploy", "Missing"}
	case "exec":
		return []string{"git", "rm", "python3.12", "go", "./x.sh"}
	case "network":
		return []string{"a.test", "api.a.test", "x.api.a.test", "b.test", "c.test"}
	case "recipient":
		return []string{"ana@a.test", "help@a.test", "eve@b.test"}
	case "mode":
		return []string{"build", "review", "debug"}
	case "principal":
		return []string{"ana", "root"}
	case "skill":
		return []string{"post", "fetch"}
	case "resource":
		return []string{"memory", "scratch"}
	case "pipeline":
		return []string{"ship", "lint"}
	case "stage":
		return []string{"dev", "prod"}
	}
	return nil
}
