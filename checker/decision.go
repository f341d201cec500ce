package checker

import "time"

// Verdict is an answer. The order is Deny < Ask < Allow, so the built-in min
// combines answers, and the zero value refuses.
type Verdict uint8

// The verdicts. Ask means that a person must approve the call.
const (
	Deny Verdict = iota
	Ask
	Allow
)

// String returns "deny", "ask" or "allow".
func (v Verdict) String() string {
	switch v {
	case Allow:
		return "allow"
	case Ask:
		return "ask"
	}
	return "deny"
}

// Cause says which link of the chain gave a verdict.
type Cause uint8

// The causes of a verdict.
const (
	Malformed      Cause = iota // the request makes no sense
	Absent                      // the entity is not in the world
	Initial                     // no rule matched
	Rule                        // a rule of the policy
	Clamp                       // a `fixed` clamp, a `deny` list or a ceiling
	Guard                       // the policy guards itself and the sources of its secrets
	Uncertain                   // part of the call is unknown
	Unenforced                  // a cap or taint applies that the caller does not enforce
	PrivateAddress              // no grant names this private address
)

// Decision is a verdict and what gave it.
type Decision struct {
	Verdict Verdict
	Cause   Cause
	// Entity is what the verdict is about: the request's entity, or the
	// principal, mode, tool or skill that stopped it.
	Entity Ref
	// Reason is the deciding rule's `reason`, or else a stock phrase.
	Reason string
	// Source is the deciding rule's position, such as "umwelt.umw:12", and
	// Rule its text. Both are empty where no rule decided.
	Source, Rule string
}

// Value is the value of one property.
type Value struct {
	// Text is the value as written in its rule; a list is joined with ", ".
	Text string
	// Amount is a cap in its base unit: bytes, seconds, calls a second, or a
	// plain number. Unit is "bytes", "seconds", "rate" or "".
	Amount float64
	Unit   string
	Source string
}

// Limit is one `max-calls`, `max-rate`, `max-sum` or `ask-above` rule that applies.
type Limit struct {
	Property string
	// Counter is shared by all that the rule matches, and stays the same from
	// table to table while the rule's text does.
	Counter string
	Count   int64
	// Per is the window of a `max-rate` or a `max-sum`.
	Per                  time.Duration
	Source, Rule, Reason string
	// CountedPer says who shares the counter: "principal", [CountedPerAll] or a declared
	// context type. It is empty where each task has its own.
	CountedPer string
	// Argument names the argument whose total a `max-sum` holds to Sum, a plain
	// decimal. Count then means nothing.
	Argument, Sum string
}

// CountedPerAll is the [Limit.CountedPer] of a counter that all tasks share.
const CountedPerAll = "all"

// Entity is an entity that the world lists, as its outermost file sees it.
type Entity struct {
	Type, ID   string
	Classes    []string
	Attributes []Attribute
	// Described says that the world gave the tool `args`, even an empty map.
	Described bool
	Args      []ArgEffect
	// Usage holds the lines with which the world describes a program.
	Usage  []string
	Source string
}

// Attribute is one attribute of an entity. A YAML list is joined with spaces.
type Attribute struct{ Name, Value string }

// Attribute returns the named attribute.
func (e *Entity) Attribute(name string) (string, bool) {
	for _, a := range e.Attributes {
		if a.Name == name {
			return a.Value, true
		}
	}
	return "", false
}

// ArgEffect says what a tool's argument touches, in the world's words: "none",
// "read file", "send recipient". An argument may have several.
type ArgEffect struct{ Name, Effect string }

// Mount places a folder from outside the world's root at an id. Root is
// absolute, starts with "~", or is relative to the world's root.
type Mount struct{ At, Root string }

// Input is a file that the table was built from. Path has forward slashes and
// is relative to the world's root.
type Input struct {
	Path   string
	SHA256 [32]byte
}
