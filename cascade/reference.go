package cascade

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/decimal"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/world"
)

// Reference is the plain evaluator. It tries every rule on every request and
// keeps its workings, so it is slow and can explain itself. It shares nothing
// with a compiled table but [Relate] and the world.
type Reference struct {
	Sheet *Sheet
	// These are the files that are never more editable than `ask`, as
	// compile.Guards gives them.
	GuardPatterns, GuardIDs []string
	// Withheld holds the sources of secrets, as compile.Withheld gives them.
	Withheld []checker.Ref
}

// Explanation is a verdict with all that led to it.
type Explanation struct {
	Verdict checker.Verdict
	// Judgements has the context's entities and then the request's own, each
	// once for each view. If that is a link, the file that it leads to follows.
	Judgements []*Judgement
	// Deciding is the one that gave the verdict.
	Deciding *Judgement
}

// Judgement is about one entity in one view.
type Judgement struct {
	Entity checker.Ref
	View   int
	// Context says that the call is made in the entity, and not on it.
	Context bool
	Facts   world.Facts
	// Outcomes is empty if the entity is malformed or absent.
	Outcomes []*Outcome
	Ruling
}

// Ruling is a verdict and what gave it.
type Ruling struct {
	Verdict checker.Verdict
	Cause   checker.Cause
	// By is nil where no rule decided.
	By *Match
}

// Explain decides as [checker.Table.Check] does. It fails on an Open id, and
// where two selectors are too costly to compare.
func (r *Reference) Explain(req *checker.Request) (*Explanation, error) {
	e := evaluation{Reference: r, req: req}
	x := &Explanation{Judgements: e.judgeAll()}
	for _, j := range x.Judgements {
		isStricter := x.Deciding == nil || j.Verdict < x.Verdict
		// Short of a denial, the entity's own judgement says more than an equal one of its context.
		saysMore := !isStricter && j.Verdict == x.Verdict && j.Verdict != checker.Deny && x.Deciding.Context && !j.Context
		if isStricter || saysMore {
			x.Verdict, x.Deciding = j.Verdict, j
		}
	}
	if req.Open {
		e.fail(errors.New("the reference evaluator needs a whole id"))
	}
	if e.err != nil {
		return nil, e.err
	}
	return x, nil
}

// evaluation is one request. It keeps the first failure, after which its answers mean nothing.
type evaluation struct {
	*Reference
	req *checker.Request
	err error
}

func (e *evaluation) fail(err error) { e.err = cmp.Or(e.err, err) }

// context returns the entities that the call names as its context.
func (e *evaluation) context() []checker.Ref {
	c := &e.req.Context
	all := []checker.Ref{{Type: "principal", ID: c.Principal}, {Type: "mode", ID: c.Mode}, {Type: "tool", ID: c.Tool}, {Type: "skill", ID: c.Skill}}
	return slices.DeleteFunc(append(all, c.Other...), func(ref checker.Ref) bool { return ref.ID == "" })
}

// targets returns the request's entity, and the file that it is a link to.
func (e *evaluation) targets() []checker.Ref {
	all := []checker.Ref{{Type: e.req.Type, ID: e.req.ID}}
	if listed, ok := e.Sheet.world.Entity(e.req.Type, e.req.ID); ok && listed.Link != "" {
		all = append(all, checker.Ref{Type: "file", ID: listed.Link})
	}
	return all
}

func (e *evaluation) judgeAll() []*Judgement {
	req := e.req
	own := checker.Ref{Type: req.Type, ID: req.ID}
	fits := req.Access == checker.AccessTo(req.Type) || (req.Type == "file" && (req.Access == checker.Write || req.Access == checker.Delete))
	if !fits || !canonicalID(own) || (req.Command != nil && strings.Contains(strings.Join(req.Command.Operands, ""), "\x00")) {
		return []*Judgement{{Entity: own, Ruling: Ruling{Cause: checker.Malformed}}}
	}
	for i, ref := range req.Other {
		t := e.Sheet.Type(ref.Type)
		if t == nil || !t.Context || !e.Sheet.vocab.declares(ref.Type) || slices.ContainsFunc(req.Other[:i], func(r checker.Ref) bool { return r.Type == ref.Type }) {
			return []*Judgement{{Entity: ref, Context: true, Ruling: Ruling{Cause: checker.Absent}}}
		}
	}
	var all []*Judgement
	for _, ref := range e.context() {
		// Of a context, only the tool must be allowed. The others need only be available.
		var access checker.Access
		if ref.Type == "tool" && !e.req.Admitted {
			access = checker.Use
		}
		for view := range e.Sheet.world.Views {
			all = append(all, e.judge(inCall{Ref: ref, view: view, access: access, context: true}))
		}
	}
	for _, ref := range e.targets() {
		for view := range e.Sheet.world.Views {
			all = append(all, e.judge(inCall{Ref: ref, view: view, access: req.Access}))
		}
	}
	return all
}

func canonicalID(ref checker.Ref) bool {
	id := ref.ID
	switch {
	case id == "" || !utf8.ValidString(id) || strings.Contains(id, "\x00"):
		return false
	case ref.Type == "file":
		return id != "/" && id == path.Join("/", id)
	case ref.Type == "network" && (strings.Contains(id, "/") || strings.HasSuffix(id, ".")):
		return false
	case ref.Type == "network" || ref.Type == "recipient":
		return !strings.ContainsFunc(id, func(r rune) bool { return 'A' <= r && r <= 'Z' })
	}
	return true
}

// inCall is an entity that rules are tried on as their target.
type inCall struct {
	checker.Ref
	view    int
	access  checker.Access
	context bool
	// namingGrantsOnly says that a rule grants only if it names an address.
	namingGrantsOnly bool
	// grant says that the declaration being tried is a grant.
	grant bool
}

func (e *evaluation) judge(on inCall) *Judgement {
	j := &Judgement{Entity: on.Ref, View: on.view, Context: on.context}
	var exists bool
	j.Facts, exists = e.Sheet.world.Facts(on.Type, on.ID, on.view)
	if !exists {
		j.Cause = checker.Absent
		return j
	}
	needs := "allow"
	switch on.access {
	case 0:
		needs = "available"
	case checker.Read:
		needs = "visible"
	case checker.Write, checker.Delete:
		needs = "editable"
	default:
	}
	j.Outcomes = e.permissions(on, e.Sheet.Property(needs))
	j.Ruling = lowest(j.Outcomes)
	if o := e.privateAddress(on); o != nil && o.Verdict < j.Verdict {
		j.Outcomes[len(j.Outcomes)-1], j.Ruling = o, o.Ruling
	}
	if on.access == 0 {
		return j
	}
	for _, name := range append(checker.CapNames(checker.PerTask, checker.PerCall), "taints") {
		if o := e.accumulate(on, e.Sheet.Property(name)); len(o.Matches) > 0 {
			e.enforce(o)
			j.Outcomes = append(j.Outcomes, o)
			if o.Verdict < j.Verdict {
				j.Ruling = o.Ruling
			}
		}
	}
	// A program would escape its caps, unless the caller confines it.
	if on.access == checker.Run && j.Verdict == checker.Allow && e.req.Enforces&checker.ProcessCaps == 0 {
		if o := e.processCap(on.view); o != nil {
			j.Outcomes, j.Ruling = append(j.Outcomes, o), o.Ruling
		}
	}
	return j
}

// processCap returns a cap on processes that applies in the call's context, or nil.
func (e *evaluation) processCap(view int) *Outcome {
	caps := checker.CapNames(checker.PerProcess)
	resources := slices.Clone(caps)
	for _, listed := range e.Sheet.world.Listed("resource") {
		resources = append(resources, listed.ID)
	}
	// What the request says of its program does not hold for a resource.
	inner := evaluation{Reference: e.Reference, req: &checker.Request{Context: e.req.Context}}
	defer func() { e.fail(inner.err) }()
	for _, id := range resources {
		if _, exists := e.Sheet.world.Facts("resource", id, view); !exists {
			continue
		}
		on := inCall{Ref: checker.Ref{Type: "resource", ID: id}, view: view, access: checker.Use}
		for _, name := range append(caps, checker.AnyCap) {
			o := inner.accumulate(on, e.Sheet.Property(name))
			stands := slices.IndexFunc(o.Matches, func(m *Match) bool { return m.OverriddenBy == nil })
			if stands >= 0 && checker.CapsProcess(name, id) {
				o.Ruling = Ruling{Verdict: checker.Ask, Cause: checker.Unenforced, By: o.Matches[stands]}
				return o
			}
		}
	}
	return nil
}

// permissions resolves a permission after those that it is never above.
func (e *evaluation) permissions(on inCall, p *Property) []*Outcome {
	basics := []*Property{e.Sheet.Property("available")}
	if p.Name == "editable" {
		basics = append(basics, e.Sheet.Property("visible"))
	}
	var all []*Outcome
	for _, basic := range basics {
		if basic == p {
			continue
		}
		o := e.permission(on, basic)
		if p.Name == "editable" {
			// What cannot be read cannot be changed.
			reading := on
			reading.access = checker.Read
			if read := e.permission(reading, basic); read.Verdict < o.Verdict {
				o = read
			}
		}
		all = append(all, o)
	}
	return append(all, e.permission(on, p))
}

// lowest returns the first refusal of the lowest kind, or else the last outcome.
func lowest(outcomes []*Outcome) Ruling {
	ruling := Ruling{Verdict: checker.Allow}
	for _, o := range outcomes {
		if o.Verdict < ruling.Verdict || ruling.Verdict == checker.Allow {
			ruling = o.Ruling
		}
	}
	return ruling
}

// enforce sets the verdict that a cap or a taint gives by itself.
func (e *evaluation) enforce(o *Outcome) {
	for _, m := range o.Matches {
		ruling := Ruling{Verdict: checker.Ask, Cause: checker.Unenforced, By: m}
		perCall, none := checker.ScopeOf(o.Property.Name) == checker.PerCall, m.Declaration.Value.Amount == 0
		switch {
		case m.OverriddenBy != nil:
			continue
		case o.Property.Name == "taints":
			if e.req.Enforces&checker.Taints != 0 {
				continue
			}
		case m.Declaration.Value.Argument != "":
			admitted := e.admits(m.Declaration.Value)
			if admitted == Certain && e.req.Enforces&checker.Sums != 0 {
				continue
			}
			if admitted != Certain {
				ruling.Cause = m.Cause
			}
			if admitted == NoMatch && m.Certainty != Might {
				ruling.Verdict = checker.Deny
			}
		case none && (perCall || m.Certainty == Might):
			ruling.Cause = m.Cause
		case none:
			ruling.Verdict, ruling.Cause = checker.Deny, m.Cause
		case perCall || e.req.Enforces&checker.Counters != 0:
			continue
		}
		if ruling.Verdict < o.Verdict {
			o.Ruling = ruling
		}
	}
}

// admits says whether the call's own amount lies between zero and a `max-sum`.
func (e *evaluation) admits(limit Value) Certainty {
	for _, arg := range e.req.Args {
		if arg.Name != limit.Argument {
			continue
		}
		fits := func(n string) bool {
			return decimal.IsPlain(n) && compareNumbers(n, ">=", "0") && compareNumbers(n, "<=", limit.Sum)
		}
		return certainIf(!arg.Unknown && fits(arg.Value) && fits(arg.Amount()))
	}
	if e.req.ArgsKnown {
		return NoMatch
	}
	return Might
}

// matches returns the declarations of a property that match, in source order,
// and then the clamps.
func (e *evaluation) matches(on inCall, p *Property) []*Match {
	var found []*Match
	for i, rule := range slices.Concat(e.Sheet.Rules, e.Sheet.Fixed, e.Sheet.CeilingRules()) {
		for _, d := range rule.Declarations {
			cause := checker.Rule
			if rule.Guard {
				cause = checker.Guard
			} else if i >= len(e.Sheet.Rules) {
				cause = checker.Clamp
			}
			if d.Property == p {
				found = e.try(found, on, Match{Entry: &Entry{Rule: rule, Declaration: d}, Cause: cause, Ceiling: rule.Ceiling, Level: d.Value.Level})
			} else if d.Property.Name == "deny" && p.Name == "allow" {
				for _, pattern := range d.Value.Items {
					refusal := Match{Entry: &Entry{Rule: rule, Declaration: d}, Cause: checker.Clamp, Level: checker.Deny}
					found = e.try(found, on, refusal, Cond{Kind: CondGlob, Value: pattern})
				}
			}
		}
	}
	if p.Name == "editable" && e.guarded(on.ID) {
		ask := &Declaration{Property: p, Value: Value{Text: "ask", Level: checker.Ask}}
		found = append(found, &Match{Entry: &Entry{Rule: &Rule{}, Selector: &Selector{}, Declaration: ask}, Certainty: Certain, Cause: checker.Guard, Level: checker.Ask})
	}
	if (p.Name == "visible" || p.Name == "allow") && e.withheld(on.Ref) {
		refusal := &Declaration{Property: p, Value: Value{Text: "false"}}
		found = append(found, &Match{Entry: &Entry{Rule: &Rule{}, Selector: &Selector{}, Declaration: refusal}, Certainty: Certain, Cause: checker.Guard})
	}
	return found
}

func (e *evaluation) withheld(ref checker.Ref) bool {
	return slices.ContainsFunc(e.Withheld, func(source checker.Ref) bool {
		if source.Type != "file" || ref.Type != "file" {
			return source == ref
		}
		id := ref.ID
		if strings.HasSuffix(source.ID, "/") {
			// All beneath a folder is withheld.
			id = id[:min(len(id), len(source.ID))]
		}
		return source.ID == id || (e.req.IgnoreCase && strings.EqualFold(source.ID, id))
	})
}

func (e *evaluation) guarded(id string) bool {
	fold := func(s string) string { return s }
	if e.req.IgnoreCase {
		fold = strings.ToLower
	}
	if fold(path.Base(id)) == ".gitignore" && e.heedsIgnoreFile(id) {
		return true
	}
	// A harness's file may lie in any folder, but for those of installed packages.
	for rest := id; strings.Count(rest, "/") > 0; {
		if slices.ContainsFunc(harness.GuardedFiles(), func(pattern string) bool { return globMatches("file", fold(pattern[len("**"):]), fold(rest)) }) {
			return true
		}
		name, _, _ := strings.Cut(rest[1:], "/")
		// Where case is ignored, the folder has other spellings, which are guarded.
		if slices.Contains(harness.DependencyFolders(), name) && !e.req.IgnoreCase {
			break
		}
		rest = rest[1+len(name):]
	}
	return slices.ContainsFunc(e.GuardIDs, func(guarded string) bool { return fold(guarded) == fold(id) }) ||
		slices.ContainsFunc(e.GuardPatterns, func(pattern string) bool { return globMatches("file", fold(pattern), fold(id)) })
}

// heedsIgnoreFile says whether the .gitignore with an id can change the world.
func (e *evaluation) heedsIgnoreFile(id string) bool {
	w := e.Sheet.world
	isTemporary := slices.ContainsFunc(w.TemporaryFolders(), func(folder string) bool { return strings.HasPrefix(id, folder+"/") })
	_, _, isMounted := worldpath.MountOf(w.Mounts, id)
	ignoresItself := !isMounted && slices.Contains(e.req.Task, checker.IgnoresNewFolder)
	// The exception for temporary files holds only for the name's usual spelling.
	return !w.InIgnoredFolder(id) && !ignoresItself && (!isTemporary || path.Base(id) != ".gitignore")
}

// try appends a copy of a match for each selector of its rule that matches,
// with some further conditions on the target.
func (e *evaluation) try(found []*Match, on inCall, m Match, more ...Cond) []*Match {
	on.grant = m.Declaration.grants()
	for _, s := range m.Rule.Selectors {
		if s.Target.Type != on.Type {
			continue
		}
		conds := slices.Concat(s.Target.Conds, more)
		m.Certainty = e.onTarget(s, conds, on, on.ID, on.ID)
		if !on.context && e.req.Alias != "" {
			m.Certainty = max(m.Certainty, min(AsDenial, e.onTarget(s, conds, on, e.req.Alias, e.req.Alias)))
		}
		// In another spelling, a denial keeps none of its exceptions.
		if onID, others := partByID(conds); on.Type == "file" && e.req.IgnoreCase && e.onTarget(s, onID, on, on.ID, on.ID) == NoMatch {
			folded := e.onTarget(s, lowerCased(onID), on, on.ID, strings.ToLower(on.ID))
			m.Certainty = max(m.Certainty, min(AsDenial, folded, e.onTarget(s, others, on, on.ID, on.ID)))
		}
		for i := 0; i < len(s.Context) && m.Certainty != NoMatch; i++ {
			m.Certainty = min(m.Certainty, e.onContext(s.Context[i], on.view))
		}
		if m.Certainty != NoMatch {
			shape, err := ShapeOf(s)
			e.fail(err)
			if err != nil || (shape.Empty && m.Certainty == Might) {
				// Each condition might hold, but no call could meet them all.
				continue
			}
			match := m
			match.Entry = &Entry{Rule: m.Rule, Selector: s, Declaration: m.Declaration, Shape: shape.under(m.Declaration)}
			found = append(found, &match)
		}
	}
	return found
}

// onTarget tries conditions on the entity with an id, under some spelling of it.
func (e *evaluation) onTarget(s *Selector, conds []Cond, on inCall, id, spelt string) Certainty {
	facts, _ := e.Sheet.world.Facts(on.Type, id, on.view)
	if on.Type == "file" && s.InCeiling {
		// Only an id that was folded to lower case differs from the one that is asked about.
		isFolded := spelt != id
		spelt = e.Sheet.Places.Name(id)
		if isFolded {
			spelt = strings.ToLower(spelt)
		}
	} else if on.Type == "file" {
		// Beyond its own world's root, a clamp holds unless it names a path from that root.
		if local, inside := s.Frame.Local(spelt); inside {
			spelt = local
		} else if s.Target.anchored() {
			return NoMatch
		}
	}
	target := newElement(on.Type, spelt, facts, e.req, on.access)
	target.ignored = on.Type == "file" && e.Sheet.world.GitIgnores(on.ID)
	certainty, err := target.meetsSpelt(conds, on.grant)
	e.fail(err)
	return certainty
}

func (e *evaluation) onContext(c Compound, view int) Certainty {
	var id string
	var facts world.Facts
	for _, ref := range e.context() {
		if ref.Type == c.Type {
			id = ref.ID
			facts, _ = e.Sheet.world.Facts(c.Type, id, view)
		}
	}
	if c.Type == "task" {
		facts.Classes = e.req.Task
	}
	certainty, err := newElement(c.Type, id, facts, e.req, checker.Use).meets(c.Conds)
	e.fail(err)
	return certainty
}
