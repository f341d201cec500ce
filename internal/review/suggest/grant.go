package suggest

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/compile"
	"github.com/umwelt-policy/umwelt/cssparse"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/project"
	"github.com/umwelt-policy/umwelt/internal/review/replay"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// A spelling is the narrowest rule for one cause, in parts. Those that differ only in
// their condition are gathered into one rule.
type spelling struct {
	// head is the context and the entity, such as "task.confined exec#git".
	head string
	// condition follows it, such as ":command(status)". It may be empty.
	condition string
	// declarations are such as "allow: true;".
	declarations string
	// verb and name say it to a person, such as "run" and "git status".
	verb, name string
}

// A grant is what would spare one cause of prompts.
type grant struct {
	spelling
	// why is set once it is known that it must not be suggested.
	why string
	// causes are those that it is to spare.
	causes []*replay.Cause
	// within is another grant that allows all that this one does.
	within *grant
}

func (g *grant) subject() string { return strings.TrimSpace(g.verb + " " + g.name) }

func (g *grant) text() string { return g.head + g.condition + " { " + g.declarations + " }" }

// standing returns the grant that is suggested for this one's causes.
func (g *grant) standing() *grant {
	for g.within != nil {
		g = g.within
	}
	return g
}

// A drafter spells the grants for a project's causes.
type drafter struct {
	*project.Project
	judge *toolcall.Judge
	// asks has the policy's rules that ask, by their position and their text.
	asks    map[[2]string]*compile.Rule
	folders folders
	// programs remembers what is known of each program.
	programs map[string]*program
}

// draft gives each prompt the grants that it needs, and returns them all.
func draft(p *project.Project, prompts []*prompt) (grants []*grant, err error) {
	d := &drafter{Project: p, asks: map[[2]string]*compile.Rule{}, programs: map[string]*program{}}
	if d.judge, err = toolcall.New(p.Table, p.World.Root, toolcall.Options{}); err != nil {
		return nil, err
	}
	for _, r := range p.Program.Rules {
		if r.Cause == checker.Rule && r.Declaration.Property.Kind == cascade.Permission && r.Declaration.Value.Level == checker.Ask {
			d.asks[[2]string{r.Declaration.Span.String(), r.Text()}] = r
		}
	}
	d.folders = d.surveyFolders(prompts)

	type key struct {
		spelling
		why string
	}
	known, byCause := map[key]*grant{}, map[*replay.Cause]*grant{}
	grantFor := func(s spelling, why string) *grant {
		g := known[key{s, why}]
		if g == nil {
			g = &grant{spelling: s, why: why}
			known[key{s, why}], grants = g, append(grants, g)
		}
		return g
	}
	for _, p := range prompts {
		for _, cause := range p.causes {
			g := byCause[cause]
			if g == nil {
				g = grantFor(d.spell(cause))
				byCause[cause], g.causes = g, append(g.causes, cause)
			}
			if !slices.Contains(p.needs, g) {
				p.needs = append(p.needs, g)
			}
		}
		if p.hasMore {
			p.needs = append(p.needs, grantFor(spelling{name: "the call"}, "it is asked about for too many files"))
		}
	}
	return grants, nil
}

// spell returns the grant for a cause, or else its name and why there can be none.
func (d *drafter) spell(c *replay.Cause) (s spelling, why string) {
	asking := d.asks[[2]string{c.Source, c.Rule}]
	why = d.refusal(c, asking)
	if c.Request == nil || c.Request.Open {
		return spelling{name: c.Subject()}, why
	}
	r := *c.Request
	if r.Type != c.Entity.Type {
		r.Type, r.ID, r.Access = c.Entity.Type, c.Entity.ID, checker.Use
	}
	var particular string
	switch r.Type {
	case "exec":
		s, particular = d.spellRun(&r, c.Unseen)
	case "file":
		s, particular = d.spellFile(c, asking)
	case "network":
		s, particular = spellConnect(&r)
	default:
		s, particular = spellUse(&r)
	}
	if !isWritable(r.ID) {
		particular = "its name was masked, or holds characters that a person could misread"
	}
	why = cmp.Or(why, particular)
	if why != "" {
		return spelling{verb: s.verb, name: s.name}, why
	}
	// An exception lies inside its rule only if it repeats that rule's classes.
	s.head = contextOf(&r, asking) + r.Type + classesOf(asking.Selector.Target) + s.head
	return s, ""
}

// refusal says why no grant may spare a cause, whatever it is about.
func (d *drafter) refusal(c *replay.Cause, asking *compile.Rule) string {
	at := ""
	if c.Source != "" {
		at = " (" + c.Source + ")"
	}
	switch {
	case c.Cause == checker.Clamp:
		return "a ceiling or the world's `fixed` block asks, and no rule lifts that" + at
	case c.Cause == checker.Guard:
		return "the policy guards this file, and no rule lifts that"
	case c.Request == nil && asking != nil && asking.Declaration.Property.Name == "unconfined":
		return "it leaves the sandbox, with all your rights" + at
	case c.Request != nil && c.Request.Open:
		return "it is not known beforehand"
	case c.Request == nil || c.Cause != checker.Rule || asking == nil:
		return strings.TrimSuffix(c.Reason, ".") + at
	case testsTaint(asking.Shape) || d.asksForTaint(c):
		return "it asks because of what the task has taken in" + at
	}
	return ""
}

// asksForTaint says that a cause would be none in a task without taints.
func (d *drafter) asksForTaint(c *replay.Cause) bool {
	clean := *c
	clean.Request = new(*c.Request)
	clean.Request.Task = slices.DeleteFunc(slices.Clone(c.Request.Task), func(class string) bool { return class != checker.Confined })
	return isSpared(d.judge, &clean)
}

// isSpared says whether a judge allows what a cause is about.
func isSpared(judge *toolcall.Judge, c *replay.Cause) bool {
	r := *c.Request
	// The tool is a cause of its own.
	r.Admitted = true
	if r.Type != c.Entity.Type {
		r = checker.Request{Context: r.Context, Access: checker.Use, Type: c.Entity.Type, ID: c.Entity.ID}
	}
	if isFolder(judge, c) {
		return judge.CheckFolder(&r).Verdict == checker.Allow
	}
	return judge.Check(&r).Verdict == checker.Allow
}

// testsTaint says that a selector depends on a class that a task can gain.
func testsTaint(s *cascade.Shape) bool {
	return slices.ContainsFunc(s.Dims, func(d cascade.Dim) bool {
		return d.Of == "task" && d.Kind == cascade.DimClass && d.Name != checker.Confined
	})
}

// contextOf returns the context of a grant, ending in a space unless it is empty. A
// grant holds only for the principal and in the mode that were asked about.
func contextOf(r *checker.Request, asking *compile.Rule) (context string) {
	tested := func(entityType string) (cascade.Compound, bool) {
		i := slices.IndexFunc(asking.Selector.Context, func(c cascade.Compound) bool { return c.Type == entityType })
		if i < 0 {
			return cascade.Compound{}, false
		}
		return asking.Selector.Context[i], true
	}
	named := append([]checker.Ref{{Type: "principal", ID: r.Principal}, {Type: "mode", ID: r.Mode}, {Type: "skill", ID: r.Skill}, {Type: "tool", ID: r.Tool}}, r.Other...)
	for _, ref := range named {
		compound, isTested := tested(ref.Type)
		isWanted := isTested || ref.Type == "principal" || ref.Type == "mode"
		if isWanted && ref.ID != "" && ref.Type != r.Type {
			context += ref.Type + classesOf(compound) + idOf(ref.Type, ref.ID) + " "
		}
	}
	_, testsTask := tested("task")
	runsCode := r.Type == "exec" || (r.Type == "tool" && harness.IsShell(r.ID))
	switch isConfined := slices.Contains(r.Task, checker.Confined); {
	case isConfined && (runsCode || testsTask):
		context += "task.confined "
	case testsTask:
		context += "task:not(.confined) "
	}
	return context
}

// classesOf spells the conditions on classes in a compound of the policy's own.
func classesOf(c cascade.Compound) (text string) {
	for _, cond := range c.Conds {
		switch {
		case cond.Kind == cascade.CondClass && cond.Negated:
			text += ":not(." + cond.Name + ")"
		case cond.Kind == cascade.CondClass:
			text += "." + cond.Name
		}
	}
	return text
}

// plainName matches an id that needs no quotes, and plainDotted does for the types whose ids take dots.
var (
	plainName   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_][\w-]*$`) })
	plainDotted = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\w[\w-]*(\.[\w-]+)*$`) })
)

// idOf spells the condition that an entity has an id, which an agent may have chosen.
func idOf(entityType, id string) string {
	takesDots := entityType == "exec" || entityType == "network"
	if plainName().MatchString(id) || (takesDots && plainDotted().MatchString(id)) {
		return "#" + id
	}
	return "[id=" + cssparse.Quote(id) + "]"
}

// isWritable says that a name reads in a rule as what it is.
func isWritable(name string) bool {
	const maxName = 300
	return name != "" && len(name) <= maxName && diag.Printable(name) == name && !strings.Contains(name, logged.Masked)
}

const allowIt = "allow: true;"

func spellConnect(r *checker.Request) (s spelling, why string) {
	s = spelling{head: idOf(r.Type, r.ID), declarations: allowIt, verb: "connect to", name: r.ID}
	address, err := netip.ParseAddr(r.ID)
	switch {
	case err == nil && !address.IsLoopback():
		return s, "only a person should grant a bare address"
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		return s, "it does more than fetch, so it can send data or change something there"
	}
	s.verb, s.condition = "fetch from", fmt.Sprintf("[method=%s][port=%s]", cssparse.Quote(r.Method), cssparse.Quote(r.Port))
	return s, ""
}

// spellUse is for a tool, a skill, a variable and all else that only has an id.
func spellUse(r *checker.Request) (s spelling, why string) {
	s = spelling{head: idOf(r.Type, r.ID), declarations: allowIt, verb: r.Access.String(), name: r.Type + "#" + r.ID}
	words := wordsOfName(r.ID)
	has := func(list string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return isIn(list, word) })
	}
	switch {
	case r.Type == "secret" || r.Type == "recipient":
		return s, "only a person should grant a " + r.Type
	case r.Type == "env" && has(secretWords):
		return s, "it may hold a secret"
	case r.Type == "tool" && harness.IsShell(r.ID) && !slices.Contains(r.Task, checker.Confined):
		return s, unseenOutside
	case r.Type == "tool" && !harness.Knows(r.ID) && has(runningWords):
		return s, unseenOutside
	case r.Type != "env" && has(destructiveWords):
		return s, destructive
	}
	return s, ""
}

// secretWords are parts of the names of variables that hold secrets, and runningWords of tools that run code.
const (
	secretWords  = "token secret password passwd pass key apikey credential credentials auth cookie session dsn url uri pat"
	runningWords = "exec execute eval evaluate run shell bash python script code command sql"
)

var wordStart = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`) })

// wordsOfName splits "deleteIssue" or "DELETE_ISSUE" into its words, in lower case.
func wordsOfName(name string) []string {
	return strings.Fields(strings.ToLower(strings.Join(wordStart().FindAllString(name, -1), " ")))
}

// isIn says whether a word is in a list with spaces between its words.
func isIn(list, word string) bool {
	for listed := range strings.FieldsSeq(list) {
		if listed == word {
			return true
		}
	}
	return false
}
