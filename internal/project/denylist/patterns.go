package denylist

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// patternsOf returns the conditions on a rule's id that can be worded, the negated ones or the others.
func patternsOf(rule *compile.Rule, negated bool) (patterns []string) {
	if id, single := rule.Shape.IDs.Single(); single && !negated {
		return []string{glob.Escape(id)}
	}
	for _, cond := range rule.Selector.Target.Conds {
		if pattern := patternOf(cond); pattern != "" && cond.Negated == negated {
			patterns = append(patterns, pattern)
		}
	}
	return patterns
}

// classPatterns returns patterns that match every file to which a world gives a class.
func classPatterns(w *world.World, class string) (patterns []string) {
	for _, scope := range w.Scopes {
		if scope.Type != "file" || !slices.Contains(slices.Concat(scope.Classes...), class) {
			continue
		}
		root := glob.Escape(strings.TrimSuffix(scope.Pattern.Root, "/"))
		// Patterns that start above the root say nothing that is easily used.
		if len(scope.Pattern.Match) == 0 || scope.Pattern.Up != "" {
			patterns = append(patterns, root+"/**")
			continue
		}
		for _, match := range scope.Pattern.Match {
			choices, _ := glob.Expand(match) // it has been compiled
			for _, choice := range choices {
				anchored, _ := glob.Anchor("file", choice)
				patterns = append(patterns, root+anchored)
			}
		}
	}
	for _, file := range w.Listed("file") {
		if slices.ContainsFunc(file.Facts, func(f world.Facts) bool { return slices.Contains(f.Classes, class) }) {
			patterns = append(patterns, glob.Escape(file.ID))
		}
	}
	return patterns
}

// patternOf words one condition, or returns "". It may be wrong, since the result is proved.
func patternOf(cond cascade.Cond) string {
	value := glob.Escape(cond.Value)
	switch cond.Kind {
	case cascade.CondGlob:
		pattern, _ := glob.Anchor("file", cond.Value) // it has been compiled
		return pattern
	case cascade.CondBeneath, cascade.CondWithin:
		if len(cond.Folder) != 1 || patternOf(cond.Folder[0]) == "" {
			return ""
		}
		if cond.Kind == cascade.CondWithin {
			return patternOf(cond.Folder[0]) + "/*"
		}
		return patternOf(cond.Folder[0]) + "/**"
	case cascade.CondAttr:
		switch cond.Name + cond.Op {
		case "id=", "path=":
			return value
		case "id^=", "path^=":
			if strings.HasSuffix(value, "/") {
				return value + "**"
			}
			return value + "*"
		case "name=":
			return "/**/" + value
		case "name^=":
			return "/**/" + value + "*"
		case "name$=", "id$=", "path$=":
			return "/**/*" + value
		case "name*=":
			return "/**/*" + value + "*"
		case "ext=":
			return "/**/*." + value
		}
	}
	return ""
}

// meet returns patterns that together match every file that all of some patterns do,
// and as few others as it can.
func meet(patterns []string) []string {
	var folders, names []string
	for _, pattern := range patterns {
		name, anywhere := strings.CutPrefix(pattern, "/**/")
		switch {
		case anywhere && !strings.Contains(name, "/"):
			names = withAll(names, name)
		case strings.HasSuffix(pattern, "/**"):
			folders = withAll(folders, pattern)
		default:
			return []string{pattern}
		}
	}
	folders = meetFolders(folders)
	if len(names) == 0 {
		return folders
	}
	var met []string
	for _, folder := range folders {
		for _, name := range meetNames(names) {
			met = append(met, folder+"/"+name)
		}
	}
	return met
}

// meetFolders is meet for patterns that end in "/**".
func meetFolders(folders []string) []string {
	if len(folders) == 0 {
		return []string{"/**"}
	}
	a, b := folders[0], folders[len(folders)-1]
	isAnywhere := func(folder string) bool { return strings.HasPrefix(folder, "/**/") }
	switch {
	case a != b && isAnywhere(a) && isAnywhere(b):
		return []string{a + b[len("/**"):], b + a[len("/**"):]} // either may lie in the other
	case isAnywhere(a):
		return []string{b}
	}
	return []string{a}
}

// meetNames is meet for names. It joins "a*" and "*b", and else picks one.
func meetNames(names []string) []string {
	var start, end string
	for _, name := range names {
		switch before, after, _ := strings.Cut(name, "*"); {
		case !strings.ContainsAny(name, "*?["):
			return []string{name}
		case strings.ContainsAny(before+after, `*?[\`):
			return names[:1]
		default:
			start, end = longer(start, before), longer(end, after)
		}
	}
	met := []string{start + "*" + end}
	// The two may overlap, as ".env." and ".example" do in ".env.example".
	for n := 1; len(names) > 1 && n <= min(len(start), len(end)); n++ {
		if strings.HasSuffix(start, end[:n]) {
			met = append(met, start+end[n:])
		}
	}
	return met
}

func longer(a, b string) string {
	if len(b) > len(a) {
		return b
	}
	return a
}
