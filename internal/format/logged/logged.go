// Package logged describes a call as the audit log remembers it: enough for a person
// to see what happened, and for a policy to judge it again.
package logged

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
)

// Masked stands where a secret stood. It is a plain word to a shell and in a URL,
// so a command or an address means the same with it.
const Masked = "REDACTED"

// The enforcers.
const (
	Hook    = "hook"
	Run     = "run" // the sandbox, or WASI
	MCP     = "mcp"
	Service = "service"
	Broker  = "broker" // a program that embeds the broker
)

// Outcome says what became of a call.
type Outcome string

// The outcomes. Where a call was only observed, they say what would have become of it.
const (
	Allowed  Outcome = "allowed"
	Denied   Outcome = "denied"
	Asked    Outcome = "asked"    // the harness asked a person, whose answer umwelt never hears
	Parked   Outcome = "parked"   // it was put in the approvals queue
	Approved Outcome = "approved" // it came again, and used up a person's yes
	Declined Outcome = "declined" // it came again, and used up a person's no
	Unasked  Outcome = "unasked"  // it needed a person, and was refused because there was none
)

// Verdict returns what the policy and the task's state said, before any person did.
func (o Outcome) Verdict() checker.Verdict {
	switch o {
	case Allowed:
		return checker.Allow
	case Asked, Parked, Approved, Declined, Unasked:
		return checker.Ask
	}
	return checker.Deny
}

// Call is one decision with its text. An agent wrote most of it, so escape it before showing it.
type Call struct {
	// Seq and Time are those of the record, and Task is the id of its task.
	Seq  int64     `json:"seq,omitempty"`
	Time time.Time `json:"time,omitzero"`
	Task string    `json:"task,omitempty"`

	// Project is the world's root. Worktree is the folder that stood for it, if another did.
	Project  string `json:"project,omitempty"`
	Worktree string `json:"worktree,omitempty"`
	// Conversation is the harness's id for it, or the name that umwelt gave the task.
	Conversation string `json:"conversation,omitempty"`
	// Enforcer is [Hook] or one of its fellows. Harness is set for a hook.
	Enforcer string `json:"enforcer,omitempty"`
	Harness  string `json:"harness,omitempty"`

	// Tool and Args, or Argv, are the call, and Cwd is its folder. Secrets are [Masked],
	// and a file's body is replaced by a note of its size.
	Tool string                     `json:"tool,omitempty"`
	Args map[string]json.RawMessage `json:"args,omitempty"`
	Argv []string                   `json:"argv,omitempty"`
	Cwd  string                     `json:"cwd,omitempty"`
	// Accesses stand in place of Args and Argv if the decision was not on a whole call,
	// but on what a running one went on to do. Part is then set.
	Accesses []Access `json:"accesses,omitempty"`
	Part     bool     `json:"part,omitempty"`
	// Altered says that something in the call was masked or left out.
	Altered bool `json:"altered,omitempty"`
	// Incomplete says that something is missing on which a verdict may depend, because
	// it was too long or could not be read.
	Incomplete bool `json:"incomplete,omitempty"`
	// Text is [Call.Describe], where the call comes from the log.
	Text string `json:"text,omitempty"`

	Principal string `json:"principal,omitempty"`
	// Parent is a principal that had to be allowed the call too.
	Parent string `json:"parent,omitempty"`
	Mode   string `json:"mode,omitempty"`
	Skill  string `json:"skill,omitempty"`
	// Other names the task's entities of the policy's own context types.
	Other []Ref `json:"context,omitempty"`
	// Labels are the task's classes before the call: its taints, and [checker.Confined].
	Labels []string `json:"labels,omitempty"`
	// Sandbox is the hook's --sandbox, "auto" or "true", if the hook would confine this
	// command unless the policy let it out. Args are the agent's, from before any rewriting.
	Sandbox string `json:"sandbox,omitempty"`
	// Capped says that the enforcer held programs to the caps on processes.
	Capped bool `json:"capped,omitempty"`
	// Requested are those of the call's entities that the operator's request named.
	Requested []Ref `json:"requested,omitempty"`
	// Own are the ids of the call's files that were found to be `:own`, and NotOwn those found not to be.
	Own    []string `json:"own,omitempty"`
	NotOwn []string `json:"not_own,omitempty"`
	// Began is set for a call from a harness's transcript, which does not say whose a file
	// was. It is when the conversation began: a file born since then counts as its own.
	Began time.Time `json:"-"`
	// Limit is what the enforcer held the verdict to, on grounds that the call's text does not show.
	Limit *Limit `json:"limit,omitempty"`

	Outcome Outcome `json:"outcome,omitempty"`
	// Control names the check that did not allow the call, as the broker spells it.
	// Reason and Source are those of the decision.
	Control string `json:"control,omitempty"`
	Reason  string `json:"reason,omitempty"`
	Source  string `json:"source,omitempty"`
	// Table is the digest of the table that decided, as the record has it.
	Table string `json:"-"`
	// Observed says that the outcome was not enforced.
	Observed bool `json:"observed,omitempty"`
	// Repeat says that a hook has logged this very call already, and that this is the
	// record of the sandbox or the proxy that then made it.
	Repeat bool `json:"repeat,omitempty"`
}

// Ref names an entity. It converts to and from a [checker.Ref].
type Ref struct {
	Type string `json:"type"`
	ID   string `json:"id"`
}

// Limit is an enforcer's own bound on a verdict.
type Limit struct {
	// Verdict is "ask" or "deny".
	Verdict string `json:"verdict"`
	Reason  string `json:"reason,omitempty"`
}

// Access is one thing that a running call did or tried. Its fields are those of a [checker.Request].
type Access struct {
	Access   string `json:"access"`
	Type     string `json:"type"`
	ID       string `json:"id"`
	Alias    string `json:"alias,omitempty"`
	Method   string `json:"method,omitempty"`
	Scheme   string `json:"scheme,omitempty"`
	Port     string `json:"port,omitempty"`
	Path     string `json:"path,omitempty"`
	Resolved bool   `json:"resolved,omitempty"`
	// Args, Operands and Flags are those of a program that was started.
	Args     []string `json:"args,omitempty"`
	Operands []string `json:"operands,omitempty"`
	Flags    []string `json:"flags,omitempty"`
}

// Confined says whether the call was judged for the sandbox.
func (c *Call) Confined() bool { return slices.Contains(c.Labels, checker.Confined) }

// Taints returns the classes that the task had gained before the call.
func (c *Call) Taints() []string {
	return slices.DeleteFunc(slices.Clone(c.Labels), func(class string) bool { return class == checker.Confined })
}

// Prompted says whether the call interrupted a person, or would have if it had not been
// only observed. Each interruption has one such record.
func (c *Call) Prompted() bool { return !c.Repeat && (c.Outcome == Asked || c.Outcome == Parked) }

// IsDetail says whether the record only adds to a call that has a record of its own: it logs
// the call again, or lists what the call was allowed as it ran. A refusal is never a detail.
func (c *Call) IsDetail() bool {
	isAskedAgain := c.Repeat && (c.Outcome == Asked || c.Outcome == Approved)
	return isAskedAgain || ((c.Part || c.Repeat) && c.Outcome == Allowed)
}

// DoctorConversation is where `umwelt doctor` puts its test calls to a hook.
const DoctorConversation = "umwelt-doctor"

// IsTest says whether `umwelt doctor` made the call, and no agent.
func (c *Call) IsTest() bool { return c.Enforcer == Hook && c.Conversation == DoctorConversation }

// Context returns the context in which to judge the call again.
func (c *Call) Context() checker.Context {
	who := checker.Context{
		Principal: c.Principal, Mode: c.Mode, Tool: c.Tool, Skill: c.Skill, Task: slices.Clone(c.Labels),
		Enforces: checker.Counters | checker.Sums | checker.Taints, Admitted: c.Part,
	}
	if c.Capped {
		who.Enforces |= checker.ProcessCaps
	}
	for _, ref := range c.Other {
		who.Other = append(who.Other, checker.Ref(ref))
	}
	return who
}

// WasRequested says whether the operator's request named an entity of the call.
func (c *Call) WasRequested(entityType, id string) bool {
	return slices.Contains(c.Requested, Ref{entityType, id})
}

// Requests returns the accesses of a [Call.Part], ready to be judged again.
func (c *Call) Requests() []checker.Request {
	var requests []checker.Request
	for _, a := range c.Accesses {
		r := checker.Request{
			Context: c.Context(), Type: a.Type, ID: a.ID, Alias: a.Alias, Requested: c.WasRequested(a.Type, a.ID),
			Method: a.Method, Scheme: a.Scheme, Port: a.Port, Path: a.Path, Resolved: a.Resolved,
		}
		r.Access, _ = checker.ParseAccess(a.Access) // the zero access is denied
		if r.Access == checker.Run {
			r.Command = &checker.Command{Args: a.Args, Operands: a.Operands, Flags: a.Flags}
		}
		switch {
		case a.Type == "file" && slices.Contains(c.Own, a.ID):
			r.Own = checker.Own
		case a.Type == "file" && slices.Contains(c.NotOwn, a.ID):
			r.Own = checker.NotOwn
		}
		requests = append(requests, r)
	}
	return requests
}

// Query picks records of the log. The zero Query picks them all.
type Query struct {
	// After is a cursor: only records with a higher number.
	After int64
	// Since leaves out what is older.
	Since time.Time
	// Project picks the calls whose [Call.Project] or [Call.Worktree] is this real path.
	// That is part of their text, so it picks nothing whose text has expired.
	Project string
	// Conversation picks one task with its sub-tasks, by its id or by the harness's.
	Conversation string
	// Refused picks what was denied or needed a person, and Calls each decision that still has its text.
	Refused, Calls bool
	// Brief picks decisions only. Like Refused, it leaves out what [Call.IsDetail] or [Call.IsTest].
	Brief bool
	// Last keeps only so many from the end, and Limit then only so many from the start.
	Last, Limit int
}
