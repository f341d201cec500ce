package diff

import (
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/acc"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/prove"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// remark is a change in what an entity stands for, which no rule has to mention.
// One whose direction cannot be known widens.
type remark struct {
	widens bool
	text   string
	// arg is the tool's argument that it is about.
	arg string
}

func remarks(old, now *world.Entity) []remark {
	before, after := old.Facts[0].Attributes, now.Facts[0].Attributes
	switch now.Type {
	case "tool":
		return slices.Concat(argRemarks(old, now), digestRemarks(before["digest"], after["digest"]), spellingRemarks(old, now))
	case "exec":
		if !slices.EqualFunc(old.Usage, now.Usage, func(a, b world.Line) bool { return slices.Equal(strings.Fields(a.Text), strings.Fields(b.Text)) }) {
			return []remark{{widens: true, text: "its usage changed, and with it what its arguments are taken to touch"}}
		}
	case "secret":
		return secretRemarks(before, after)
	case "principal", "role":
		return slices.Concat(capabilityRemarks(true, after, before), capabilityRemarks(false, before, after), constraintRemarks(before, after))
	case "skill":
		// The broker holds a sub-task to these, even where no principal has the role.
		if lost := without(strings.Fields(before[acc.AttrDeniedRoles]), strings.Fields(after[acc.AttrDeniedRoles])); len(lost) > 0 {
			return []remark{{widens: true, text: "it no longer denies " + strings.Join(lost, ", ")}}
		}
	}
	return nil
}

func argRemarks(old, now *world.Entity) []remark {
	if old.Described != now.Described {
		// A built-in tool is stricter about the arguments that no world describes.
		if now.Described {
			return []remark{{widens: harness.Classes(now.ID) != nil && len(now.Args) > 0, text: "its arguments are now described"}}
		}
		return []remark{{widens: true, text: "its arguments are no longer described, so they are not checked"}}
	}
	effects := func(e *world.Entity) map[string][]string {
		all := map[string][]string{}
		for _, arg := range e.Args {
			all[arg.Name] = append(all[arg.Name], strings.Join(strings.Fields(arg.Effect), " "))
		}
		return all
	}
	before, after := effects(old), effects(now)
	var found []remark
	names := slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))))
	for _, name := range slices.Compact(names) {
		lost, gained := without(before[name], after[name]), without(after[name], before[name])
		if len(lost)+len(gained) == 0 {
			continue
		}
		spell := func(effects []string) string {
			return either(effects == nil, world.Unlisted, strings.Join(effects, " and "))
		}
		found = append(found, remark{
			widens: before[name] == nil || len(without(lost, []string{"none"})) > 0, arg: name,
			text: "its argument " + name + " was " + spell(before[name]) + " and is " + spell(after[name]),
		})
	}
	return found
}

func spellingRemarks(old, now *world.Entity) []remark {
	gained := without(now.Spellings, old.Spellings)
	if len(gained) == 0 {
		return nil
	}
	return []remark{{widens: true, text: "a call of " + strings.Join(gained, " or ") + " is now a call of it"}}
}

func digestRemarks(before, after string) []remark {
	switch {
	case before == after:
		return nil
	case before == "":
		return []remark{{text: "its description is now pinned"}}
	case after == "":
		return []remark{{widens: true, text: "its description is no longer pinned"}}
	}
	return []remark{{widens: true, text: "it is pinned to another description"}}
}

// secretRemarks never quotes a source, in case a value was written there.
func secretRemarks(before, after map[string]string) []remark {
	var found []remark
	hosts := func(of map[string]string) []string {
		return strings.Fields(strings.ToLower(strings.ReplaceAll(of["hosts"], ",", " ")))
	}
	if gained := without(hosts(after), hosts(before)); len(gained) > 0 {
		found = append(found, remark{widens: true, text: "it is now sent to " + strings.Join(gained, ", ")})
	}
	if lost := without(hosts(before), hosts(after)); len(lost) > 0 {
		found = append(found, remark{text: "it is no longer sent to " + strings.Join(lost, ", ")})
	}
	for _, name := range []string{"source", "env", "header", "query", "format", "user"} {
		if before[name] != after[name] {
			found = append(found, remark{widens: name != "source" || after[name] != "", text: "its " + name + " changed"})
		}
	}
	return found
}

// capabilityRemarks names what a principal or a role holds on one side only.
func capabilityRemarks(gains bool, more, less map[string]string) []remark {
	// What is malformed holds nothing.
	has, _ := acc.Parse(more[acc.AttrCapabilities], more[acc.AttrDenied])
	lacks, _ := acc.Parse(less[acc.AttrCapabilities], less[acc.AttrDenied])
	var names []string
	for _, capability := range slices.Concat(has.Granted(), lacks.Denied()) {
		// Denials aside, or else a wildcard with one hole would never count.
		wide, _ := acc.New(has.Granted(), nil)
		known, _ := acc.New(lacks.Granted(), nil)
		holed := strings.HasSuffix(capability, "*") && wide.Holds(capability) && !slices.Contains(has.Denied(), capability) &&
			(!known.Holds(capability) || slices.Contains(lacks.Denied(), capability))
		if (holed || (has.Holds(capability) && !lacks.Holds(capability))) && !slices.Contains(names, capability) {
			names = append(names, capability)
		}
	}
	if names == nil {
		return nil
	}
	return []remark{{widens: gains, text: "it " + either(gains, "gains", "loses") + " the " + either(len(names) == 1, "capability ", "capabilities ") + strings.Join(names, ", ")}}
}

// constraintRemarks covers what the broker checks at a delegation, for which there is no rule.
func constraintRemarks(before, after map[string]string) (found []remark) {
	old, now := acc.ParseConstraints(before[acc.AttrConstraints]), acc.ParseConstraints(after[acc.AttrConstraints])
	if names := old.Loosened(now); names != nil {
		found = append(found, remark{widens: true, text: "it is less bound by " + strings.Join(names, ", ")})
	}
	if names := without(now.Loosened(old), old.Loosened(now)); len(names) > 0 {
		found = append(found, remark{text: "it is more bound by " + strings.Join(names, ", ")})
	}
	return found
}

// joined returns the remarks of one direction as a note, and an argument that one is about.
func joined(all []remark, widens bool) (note, arg string) {
	var texts []string
	for _, r := range all {
		if r.widens == widens {
			texts, arg = append(texts, r.text), either(arg == "", r.arg, arg)
		}
	}
	return strings.Join(texts, "; "), arg
}

func (c *comparison) descriptions() {
	for i := range c.after.World.Entities {
		e := &c.after.World.Entities[i]
		old, listed := c.before.World.Entity(e.Type, e.ID)
		if !listed {
			if (e.Type != "tool" && e.Type != "exec") || !c.before.Table.Exists(e.Type, e.ID) {
				continue
			}
			old = &world.Entity{Facts: make([]world.Facts, 1)}
		}
		c.describe(old, e)
	}
	for i := range c.before.World.Entities {
		// What still exists by a pattern has lost its description.
		old := &c.before.World.Entities[i]
		if _, listed := c.after.World.Entity(old.Type, old.ID); !listed && (old.Type == "tool" || old.Type == "exec") && c.after.Table.Exists(old.Type, old.ID) {
			c.describe(old, &world.Entity{Type: old.Type, ID: old.ID, Span: old.Span, Facts: make([]world.Facts, 1)})
		}
	}
}

func (c *comparison) describe(old, now *world.Entity) {
	all, name := remarks(old, now), now.Type+"#"+now.ID
	for _, widens := range []bool{true, false} {
		note, arg := joined(all, widens)
		if note == "" {
			continue
		}
		e := c.Ask(query.Query{Entity: name, Property: "available"})
		for _, q := range c.trials(old, now, arg) {
			if call := c.Ask(q); (direction{widens: widens}).shownBy(call) {
				e = call
				break
			}
		}
		c.show(widens, cause{key: "description " + name, verb: changed, text: name, at: now.Span}, e, note)
	}
}

// trials returns queries whose answers a change in an entity's description may move.
func (c *comparison) trials(old, now *world.Entity, arg string) []query.Query {
	var all []query.Query
	if now.Type == "principal" {
		for _, skill := range c.after.World.Listed("skill") {
			all = append(all, query.Query{Principal: now.ID, Access: "use", Entity: "skill#" + skill.ID})
		}
	}
	if arg == "" && len(old.Args)+len(now.Args) > 0 && old.Described != now.Described {
		arg = slices.Concat(old.Args, now.Args)[0].Name
	}
	if arg != "" {
		for _, value := range []string{`"someone@example.com"`, `"https://example.com/"`, `"/outside"`} {
			all = append(all, query.Query{Tool: now.ID, Args: map[string]json.RawMessage{arg: json.RawMessage(value)}})
		}
	}
	return all
}

// mounts shows the ids that exist on both sides and lead to other folders.
func (c *comparison) mounts() {
	files := prove.Subject{Type: "file"}
	for _, m := range slices.Concat(c.after.World.Mounts, c.before.World.Mounts) {
		before, after := folderAt(c.before.World, m.At), folderAt(c.after.World, m.At)
		if why := (cause{key: "mount " + m.At, verb: changed, text: "mount " + m.At}); before != after && !c.has(true, why) {
			beneath := c.Or(c.Is(files, automata.All().Prepend(m.At+"/")), c.Is(files, automata.Literal(m.At)))
			c.showAt(true, why, "file", c.And(beneath, c.before.Exists(files), c.after.Exists(files)), "visible", "it led to "+before+" and leads to "+after)
		}
	}
}

func folderAt(w *world.World, id string) string {
	if mount, rest, ok := worldpath.MountOf(w.Mounts, id); ok {
		return path.Join(mount.Root, rest)
	}
	return path.Join(".", id)
}
