package replay

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// maxCauses is how many causes of one call are kept.
const maxCauses = 500

// Answer is what a call would get now. Equal calls may share one, so do not change it.
type Answer struct {
	// Unjudged says why the call cannot be judged again. All else is then empty.
	Unjudged string

	Decision checker.Decision
	// Confined says that the call would run in the sandbox.
	Confined bool
	// Causes are all that keeps the call from being allowed, the strictest first.
	// More counts those that are left out.
	Causes []Cause
	More   int
	// Grants are the rules that decide its allowed accesses.
	Grants []Grant

	// taints are the classes that it gives its task, and counts says that a cap counts it.
	taints []string
	counts bool
}

// Grant is a rule's position and its text, as a [checker.Decision] has them.
type Grant struct{ Source, Rule string }

// Cause is one reason for which a call asks or is denied.
type Cause struct {
	checker.Decision
	// Request is the access that it is about. It is nil if it is about the whole call.
	Request *checker.Request
	// Incidental is [toolcall.Access.Incidental], and Unseen is [toolcall.Result.RunsUnseen].
	Incidental, Unseen bool
}

// Subject names what a cause is about, such as "run exec#git".
func (c *Cause) Subject() string {
	switch {
	case c.Request != nil && c.Request.Type == c.Entity.Type && c.Request.Open:
		return c.Request.Access.String() + " " + c.Entity.Type + "#" + c.Entity.ID + "…"
	case c.Request != nil && c.Request.Type == c.Entity.Type:
		return c.Request.Access.String() + " " + c.Entity.Type + "#" + c.Entity.ID
	case c.Request == nil && strings.Contains(c.Rule, "{ unconfined:"):
		return "run " + c.Entity.Type + "#" + c.Entity.ID + " outside the sandbox"
	case c.Entity.ID == "" || (c.Request == nil && c.Entity.Type == "tool" && c.Source == ""):
		return "the call"
	}
	return c.Entity.Type + "#" + c.Entity.ID
}

func summarize(table *checker.Table, call *logged.Call, result *toolcall.Result) Answer {
	a := Answer{Decision: result.Decision}
	for i := range result.Accesses {
		access := &result.Accesses[i]
		a.noteEffects(table, access)
		if access.Decision.Verdict == checker.Allow {
			continue
		}
		cause := Cause{Decision: access.Decision, Incidental: access.Incidental, Unseen: result.RunsUnseen(access)}
		if access.Request.Type != "" {
			// A copy, so that the result's list need not be kept.
			cause.Request = new(access.Request)
		}
		a.add(cause)
	}
	for _, reason := range result.Unknown {
		a.add(Cause{Decision: checker.Decision{Verdict: checker.Ask, Cause: checker.Uncertain, Reason: reason}})
	}
	// A cap, or a call that makes no sense, shows only in the decision.
	d := result.Decision
	isListed := slices.ContainsFunc(a.Causes, func(c Cause) bool {
		return c.Verdict == d.Verdict && c.Source == d.Source && strings.HasPrefix(d.Reason, c.Reason)
	})
	if d.Verdict != checker.Allow && !isListed {
		a.Causes = append(a.Causes, Cause{Decision: d})
	}
	slices.SortStableFunc(a.Causes, func(x, y Cause) int { return int(x.Verdict) - int(y.Verdict) })

	// A running command is let off what was approved with it, and what only a rule for
	// every program asks. Its record does not show that, so only a denial is certain.
	wasLetThrough := call.Part && call.Outcome == logged.Allowed
	if wasLetThrough && (d.Verdict == checker.Ask || d.Cause == checker.Initial) {
		a.Decision, a.Causes = checker.Decision{Verdict: checker.Allow}, nil
	}
	return a
}

func (a *Answer) noteEffects(table *checker.Table, access *toolcall.Access) {
	r, d := &access.Request, &access.Decision
	if r.Type == "" {
		return
	}
	a.Confined = a.Confined || slices.Contains(r.Task, checker.Confined)
	a.taints = union(a.taints, table.Taints(r))
	isCounter := func(limit checker.Limit) bool { return limit.Scope() == checker.PerTask }
	a.counts = a.counts || (!access.Incidental && slices.ContainsFunc(table.Limits(r), isCounter))
	by := Grant{d.Source, d.Rule}
	if d.Verdict == checker.Allow && d.Source != "" && !slices.Contains(a.Grants, by) {
		a.Grants = append(a.Grants, by)
	}
}

func (a *Answer) add(cause Cause) {
	r := cause.Request
	// A tool that asks lowers each access of its call, and is still one cause.
	isAboutContext := r != nil && r.Type != cause.Entity.Type
	repeats := func(known Cause) bool {
		if known.Decision != cause.Decision {
			return false
		}
		return isAboutContext || r == nil || (known.Request != nil && isSameAccess(known.Request, r))
	}
	switch {
	case len(a.Causes) >= maxCauses:
		a.More++
	case !slices.ContainsFunc(a.Causes, repeats):
		a.Causes = append(a.Causes, cause)
	}
}

func isSameAccess(x, y *checker.Request) bool {
	sameWords := x.Command == y.Command || (x.Command != nil && y.Command != nil && slices.Equal(x.Command.Args, y.Command.Args))
	return sameWords && x.Access == y.Access && x.Principal == y.Principal && x.Method == y.Method && x.Port == y.Port && x.Path == y.Path
}

// The reasons for which a call cannot be judged again.
const (
	notWhole    = "the record does not hold the whole call"
	notByPolicy = "it was refused for a reason outside the policy"
	textMissing = "the answer depends on text that the log does not keep"
)

// obstacle says why a call cannot be judged again, or returns "".
func obstacle(table *checker.Table, call *logged.Call) string {
	switch {
	case call.Incomplete || (call.Part && len(call.Accesses) == 0):
		return notWhole
	case slices.Contains([]string{"revocation", "expiry", "authentication", "signature", "single_use"}, call.Control),
		strings.HasPrefix(call.Reason, "by the task's grants"):
		return notByPolicy
	case call.Altered && (testsAlteredArgument(table, call) || writesInstructions(call)):
		return textMissing
	}
	return ""
}

// testsAlteredArgument says that a rule has a condition on an argument which was masked or left out.
func testsAlteredArgument(table *checker.Table, call *logged.Call) bool {
	return slices.ContainsFunc(table.ArgNames(), func(name string) bool {
		outer, _, _ := strings.Cut(name, ".")
		return bytes.Contains(call.Args[outer], []byte(logged.Masked)) || bytes.Contains(call.Args[outer], []byte(" bytes]"))
	})
}

// writesInstructions says that a call changes a file such as CLAUDE.md, and so is judged by what its text imports.
func writesInstructions(call *logged.Call) bool {
	var file string
	_ = json.Unmarshal(call.Args["file_path"], &file) // another tool has none
	file = filepath.ToSlash(file)
	return slices.ContainsFunc(harness.Effects(call.Tool), func(e harness.Effect) bool {
		if e.Does != harness.LoadsImports || len(e.Text) == 0 {
			return false
		}
		imports := e.ImportsOf().Imports
		return slices.Contains(imports.Files, path.Base(file)) ||
			slices.ContainsFunc(imports.Folders, func(folder string) bool { return strings.Contains(file, folder+"/") })
	})
}

// A key is the same for calls that get the same answer.
type key [sha256.Size]byte

func keyOf(call *logged.Call) key {
	judged := *call
	judged.Seq, judged.Time, judged.Task, judged.Conversation, judged.Text = 0, call.Began, "", "", ""
	judged.Control, judged.Reason, judged.Source, judged.Observed = "", "", "", false
	if !call.Part {
		judged.Outcome = ""
	}
	text, _ := json.Marshal(&judged) // its arguments have been read as JSON
	return sha256.Sum256(text)
}
