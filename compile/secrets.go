package compile

import (
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/secretsource"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/world"
)

// usualState is where umwelt keeps its keys and its log, unless it is told otherwise.
const usualState = "~/.local/state/umwelt"

// Withheld returns the files and variables that hold the values of a world's
// secrets, and the usual state folder, whose id ends in a slash. No rule can grant them.
func Withheld(w *world.World) []checker.Ref {
	withheld, _ := secretGuards(w, newPlaces(w))
	for _, id := range w.MountedAt(usualState) {
		withheld = append(withheld, checker.Ref{Type: "file", ID: id + "/"})
	}
	return withheld
}

// secretGuards returns what holds a secret's value, and the ids of the files
// that choose the value: scripts, and links on the way.
func secretGuards(w *world.World, disk places) (withheld []checker.Ref, guarded []string) {
	for _, secret := range w.Listed("secret") {
		source := secretsource.Parse(secret.Facts[0].Attributes["source"])
		if source.Kind == "env" && source.Text != "" {
			withheld = append(withheld, checker.Ref{Type: "env", ID: source.Text})
		}
		if path := source.File(w.Root); path != "" {
			// After an error this is how far the path goes, which is withheld in its place.
			end, _ := disk.Resolve(path, true)
			for _, id := range disk.ids(end.Path) {
				withheld = append(withheld, checker.Ref{Type: "file", ID: id})
			}
			for _, link := range end.Links {
				guarded = append(guarded, disk.ids(link)...)
			}
		}
		for _, script := range source.Scripts(w.Root) {
			guarded = append(guarded, disk.idsAlong(script)...)
		}
	}
	return withheld, guarded
}

func (p *Program) withholdSecrets() {
	for _, ref := range Withheld(p.World) {
		property := "allow"
		if ref.Type == "file" {
			property = "visible"
		}
		refusal := &cascade.Declaration{Property: p.property(property), Value: cascade.Value{Text: "false", Level: checker.Deny}}
		ids := automata.Literal(ref.ID)
		if ref.Type == "file" && strings.HasSuffix(ref.ID, "/") {
			ids = automata.All().Prepend(ref.ID)
		}
		p.addGuard(ref.Type, ids, refusal)
	}
}
