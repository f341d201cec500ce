package lint

import (
	"path"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/pattern/glob"
	"github.com/umwelt-policy/umwelt/world"
)

// selectors judges each selector by itself.
func (l *linter) selectors() {
	// The compiler has worked out most shapes, and kept those that are not empty.
	inhabited := map[*cascade.Selector]bool{}
	if l.Program != nil {
		for _, r := range l.Program.Rules {
			inhabited[r.Selector] = true
		}
	}
	var empty []diag.Span
	rules := slices.Clone(l.Sheet.Rules)
	for _, rule := range l.Sheet.Fixed {
		if !rule.Generated {
			rules = append(rules, rule)
		}
	}
	for _, rule := range rules {
		for rest := rule.Selectors; len(rest) > 0; {
			n := 1
			for n < len(rest) && rest[n].Span == rest[0].Span {
				n++
			}
			if !slices.ContainsFunc(rest[:n], func(s *cascade.Selector) bool { return inhabited[s] || !isEmpty(s) || isVoid(s) }) {
				l.reportEmpty(rest[0])
				empty = append(empty, rest[0].Span)
			}
			rest = rest[n:]
		}
		l.skillContexts(rule)
		for _, s := range rule.Selectors {
			l.partialNames(s, s.Target.Type, s.Target.Conds, grants(rule))
		}
	}
	l.unmatched(append(empty, l.mentions(slices.Concat(rules, l.Sheet.Asserts))...))
}

// unmatched adds the ids and classes that match nothing, but for those in a
// selector that has been reported whole.
func (l *linter) unmatched(reported []diag.Span) {
	for _, d := range l.Sheet.Unmatched() {
		within := func(s diag.Span) bool {
			return s.Source == d.Span.Source && s.Start <= d.Span.Start && d.Span.Start < s.End
		}
		if !slices.ContainsFunc(reported, within) {
			l.diags = append(l.diags, d)
		}
	}
}

// isVoid reports whether one condition empties the target, which has a warning of its own.
func isVoid(s *cascade.Selector) bool {
	return slices.ContainsFunc(s.Target.Conds, func(c cascade.Cond) bool { return c.Void() && !c.Negated })
}

func isEmpty(s *cascade.Selector) bool {
	shape, err := cascade.ShapeOf(s)
	return err == nil && shape.Empty
}

func (l *linter) reportEmpty(s *cascade.Selector) {
	atHome := *s
	atHome.Frame = world.Frame{}
	if isEmpty(&atHome) {
		l.diags.Warnf(neverMatches, s.Span, "`%s` can match nothing in any world: its conditions contradict each other", s.Text).
			Helpf("all the conditions of one selector must hold together; for either one, put a comma between two selectors")
		return
	}
	l.diags.Warnf(unreachableClamp, s.Span, "`%s` names paths outside the root of %s, so it clamps nothing there", s.Text, path.Base(l.World.Sources[0].Name)).
		Helpf("a clamp's paths start from its own world's root; start the pattern with **/ to hold in any folder, or if that is meant, put # %s %s above it", marker, unreachableClamp)
}

func grants(rule *cascade.Rule) bool {
	return slices.ContainsFunc(rule.Declarations, func(d *cascade.Declaration) bool {
		return d.Property.Kind == cascade.Permission && d.Value.Level == checker.Allow
	})
}

// partialNames finds conditions that stop in the middle of a name. To match too
// much is safe in a denial, so one is reported only if it names a real folder.
func (l *linter) partialNames(s *cascade.Selector, entityType string, conds []cascade.Cond, granting bool) {
	for _, c := range conds {
		l.partialNames(s, "dir", c.Folder, granting != c.Negated)
		widens := granting != c.Negated
		isAttr := func(op string, names ...string) bool {
			return c.Kind == cascade.CondAttr && c.Op == op && slices.Contains(names, c.Name)
		}
		warn := func(also, fix string) {
			l.diags.Warnf(partialName, c.Span, "%q ends in the middle of a name, so it also matches %s", c.Value, also).Helpf("write %s", fix).Offer(firstChoice(c, fix))
		}
		starts := func(also, fix string) {
			l.diags.Warnf(partialName, c.Span, "%q starts in the middle of a name, so it also matches %s", c.Value, also).Helpf("write %s", fix).Offer(firstChoice(c, fix))
		}
		switch {
		case c.Void():
		case entityType == "file" || entityType == "dir":
			if isAttr("^=", "id", "path") {
				l.partialPath(s, entityType, c, widens, warn)
			}
		case !widens || (entityType != "network" && entityType != "recipient"):
		case isAttr("^=", "path") && endsInWord(c.Value):
			warn(c.Value+"-other", "`:is([path="+cssparse.Quote(c.Value)+"], [path^="+cssparse.Quote(c.Value+"/")+"])`")
		case isAttr("^=", "id", "name") && endsInWord(c.Value) && strings.Contains(c.Value, "."):
			warn(c.Value+".other.example", "`[id="+cssparse.Quote(c.Value)+"]`")
		case isAttr("$=", "id", "name") && startsInWord(c.Value) && strings.Contains(c.Value, "."):
			starts("other-"+c.Value, wholeDomain(entityType, c.Value))
		case c.Kind == cascade.CondGlob && strings.HasPrefix(c.Value, "*") && startsInWord(c.Value[1:]) && strings.Contains(c.Value, "."):
			starts("other-"+c.Value[1:], wholeDomain(entityType, c.Value[1:]))
		}
	}
}

// firstChoice returns the fix that puts the first text in backticks in a condition's place.
func firstChoice(c cascade.Cond, advice string) (title string, certain bool, edit diag.Edit) {
	text := strings.Split(advice, "`")[1]
	return "write " + text, false, diag.Edit{Span: c.Span, Text: text}
}

func (l *linter) partialPath(s *cascade.Selector, entityType string, c cascade.Cond, widens bool, warn func(also, fix string)) {
	if strings.HasSuffix(c.Value, "/") {
		return
	}
	// "test_" and ".env" are how one writes the start of some files' names.
	folderLike := endsInWord(c.Value) && !strings.Contains(path.Base(c.Value), ".")
	isFolder := s.Frame.Up == "" && !s.Frame.Apart && l.World.IsFolder(s.Frame.Down+c.Value)
	if !isFolder && (!widens || !folderLike) {
		return
	}
	folder := "`[path^=" + cssparse.Quote(c.Value+"/") + "]`"
	if entityType == "dir" {
		folder = "`[path=" + cssparse.Quote(c.Value) + "]`"
	}
	warn(c.Value+"-old/", folder+" for the folder, or `:glob("+cssparse.Quote(glob.Escape(c.Value)+"*")+")` for names that start so")
}

func wholeDomain(entityType, domain string) string {
	switch {
	case entityType == "network":
		return "`:glob(" + cssparse.Quote("{"+domain+",*."+domain+"}") + ")`"
	case strings.Contains(domain, "@"):
		return "`[id=" + cssparse.Quote(domain) + "]`"
	}
	return "`:glob(" + cssparse.Quote("*@"+domain) + ")`"
}

func inWord(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func endsInWord(s string) bool {
	r, _ := utf8.DecodeLastRuneInString(s)
	return inWord(r)
}

func startsInWord(s string) bool {
	r, _ := utf8.DecodeRuneInString(s)
	return inWord(r)
}
