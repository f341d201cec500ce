package explain

import (
	"fmt"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// Existence says why an entity is in the world, or is not.
type Existence struct {
	Entity string `json:"entity"`
	Exists bool   `json:"exists"`
	Why    string `json:"why"`
	// LinkTarget marks the file that the question's own leads to.
	LinkTarget bool              `json:"link_target,omitempty"`
	Classes    []string          `json:"classes,omitempty"`
	Attributes map[string]string `json:"attributes,omitempty"`
	// IncludedClasses are those that only an included world gives it.
	IncludedClasses []string `json:"included_classes,omitempty"`
}

// exists records an entity when it is first judged.
func (x *explainer) exists(j *cascade.Judgement, linkTarget bool) {
	entity, all := name(j.Entity.Type, j.Entity.ID), &x.report.Entities
	i := slices.IndexFunc(*all, func(e Existence) bool { return e.Entity == entity })
	if i < 0 {
		e := Existence{Entity: entity, Exists: len(j.Outcomes) > 0, LinkTarget: linkTarget, Classes: j.Facts.Classes, Attributes: j.Facts.Attributes}
		switch w := x.project.World; {
		case e.Exists:
			e.Why = whyPresent(w, j.Entity)
		case j.Cause == checker.Malformed:
			e.Why = `its id is not canonical; a path starts from the world's root, and has no empty, "." or ".." part`
		case j.Entity.Type == "file":
			e.Why = whyNoFile(w, j.Entity.ID)
		default:
			e.Why = whyUnlisted(w, j.Entity)
		}
		i, *all = len(*all), append(*all, e)
	}
	e := &(*all)[i]
	for _, class := range j.Facts.Classes {
		if !slices.Contains(e.Classes, class) && !slices.Contains(e.IncludedClasses, class) {
			e.IncludedClasses = append(e.IncludedClasses, class)
		}
	}
}

func whyPresent(w *world.World, ref checker.Ref) string {
	var grounds []string
	if e, listed := w.Entity(ref.Type, ref.ID); listed {
		grounds = append(grounds, "listed at "+e.Span.String())
	}
	for i := range w.Scopes {
		if s := &w.Scopes[i]; s.Type == ref.Type && w.Holds(s, ref.ID) {
			ground := "in the projection at " + s.Span.String()
			if s.Enumerated {
				ground = "in the discovery at " + s.Span.String()
			}
			grounds = append(grounds, ground)
		}
	}
	why := strings.Join(slices.Compact(grounds), ", and ")
	if ref.Type == "file" && w.IsFolder(ref.ID) {
		why += "; on disk this is a folder, and the answers are for a file of that name"
	}
	return why
}

func whyNoFile(w *world.World, id string) string {
	scoped := slices.ContainsFunc(w.Scopes, func(s world.Scope) bool { return s.Type == "file" && s.IDs.Matches(id) })
	if line, ignored := w.IgnoredBy(id); ignored && scoped {
		return fmt.Sprintf(`%s ignores it; a discovery with "gitignore: false" would bring it back`, line.Span)
	}
	if strings.Contains(id+"/", "/.git/") {
		return "discovery leaves out .git"
	}
	var looked []string
	for _, found := range w.Discoveries {
		if found.Matcher != "filesystem" {
			continue
		}
		if found.IDs.Matches(id) && len(w.Sources) > 1 {
			return fmt.Sprintf("the discovery at %s holds it, but `include` keeps only what both worlds hold", found.Span)
		}
		looked = append(looked, found.Span.String())
	}
	if looked == nil {
		return "the world discovers no files, and no projection holds it"
	}
	return "no projection holds it, and it is outside each discovery (" + strings.Join(slices.Compact(looked), ", ") + ")"
}

func whyUnlisted(w *world.World, ref checker.Ref) string {
	why := "the world does not list it, and no projection holds it"
	if len(w.Sources) > 1 {
		why = "it is neither listed nor projected in what `include` leaves of the world"
	}
	var ids []string
	for _, e := range w.Listed(ref.Type) {
		ids = append(ids, e.ID)
	}
	if guess, found := diag.Suggest(ref.ID, ids); found {
		why += fmt.Sprintf("; did you mean %q?", guess)
	}
	return why
}
