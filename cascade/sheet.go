// Package cascade gives a policy its meaning: the vocabulary, which declaration
// overrides which, and a plain reference evaluator. Call [Load] first.
package cascade

import (
	"cmp"
	"math"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/world"
)

// Sheet is a policy and its world's clamps, checked and flattened.
type Sheet struct {
	// Types and Properties hold the built-in vocabulary, then the declared.
	// Each `--anything` in use is a property too.
	Types      []*Type
	Properties []*Property
	// Rules are in source order. Fixed and Asserts have no layer.
	Rules, Fixed, Asserts []*Rule
	// Ceilings lie over the policy, if [Sheet.AddCeilings] was called, and Places are their names for files.
	Ceilings []*Ceiling
	Places   Places
	// Inputs are the policy files, the ceilings and their imports.
	Inputs []world.Input
	// Packs are the built-in packs that are imported, by names such as "umwelt:git".
	Packs []world.Input

	world *world.World
	vocab *vocabulary
	// doubts are warnings for [Sheet.Unmatched]. It says nothing more of their
	// places, or of the others in reported.
	doubts   diag.List
	reported map[diag.Span]bool
}

// Type is a type of entity. `dir` and `use` are syntax, not types.
type Type struct {
	Name string
	// Context says that the type may stand before the target.
	Context bool
}

// Kind is the way in which a property's values combine.
type Kind uint8

// The kinds of property. A declared boolean is a Permission without `ask`.
const (
	Permission Kind = iota
	Cap
	List
	Fact
)

// Property is one property of the vocabulary.
type Property struct {
	Name string
	Kind Kind
	// Types names the types that have it; nil means all.
	Types []string
	// Initial is the value where nothing matches; nil means none.
	Initial *Value
	// Rising says that the larger value of a cap is the stricter.
	Rising bool

	syntax valueSyntax
	// restrictive is the word, "false" or "true", that a permission ranks lowest.
	restrictive string
}

// Value is a checked value.
type Value struct {
	// Text is as written, less quotes. A permission's is in lower case.
	Text string
	// Level ranks a permission; Deny is its restrictive value.
	Level checker.Verdict
	// Amount is a cap in Unit: "bytes", "seconds", "" for a plain number, or
	// "rate" for that many calls in each Per.
	Amount float64
	Unit   string
	Per    time.Duration
	Items  []string
	// Argument is the one whose total a `max-sum` caps, and Sum is Amount as an exact decimal.
	Argument, Sum string
	// CountedPer says who shares a cap's counter. It is empty for a task.
	CountedPer string
}

// forever is the window of a `max-sum` that has none.
const forever = time.Duration(math.MaxInt64)

// Window returns the time for which a call counts towards a cap.
func (v Value) Window() time.Duration { return cmp.Or(v.Per, forever) }

// Shares reports whether any calls that share a counter under the cap other share one under v too.
func (v Value) Shares(other Value) bool {
	return v.CountedPer == other.CountedPer || v.CountedPer == checker.CountedPerAll || other.CountedPer == ""
}

// Rank is what a cap is compared by: its amount, or for a rate the calls in a second.
func (v Value) Rank() float64 {
	if v.Per > 0 || v.Argument != "" {
		return v.Amount / v.Window().Seconds()
	}
	return v.Amount
}

// Rule is one block, with its nesting resolved.
type Rule struct {
	// Selectors has one element for each member of a selector list, `:is()`,
	// `:flag()` or `{a,b}`.
	Selectors    []*Selector
	Declarations []*Declaration
	// Text is the whole selector list on one line, and Span its place.
	Text  string
	Span  diag.Span
	Layer Layer
	// Reason is the block's own `reason`, which is also among Declarations.
	Reason string
	// Guard marks a clamp by which the world guards its own files.
	Guard bool
	// Generated marks a clamp that no person wrote.
	Generated bool
	// Pack marks a rule of a built-in pack. It serves every project, so it need match nothing in this one.
	Pack bool
	// Ceiling numbers the ceiling that the rule is in, from one. It is zero for any other rule.
	Ceiling int
}

// Layer places a rule. Position rises through the sheet: a layer has that of
// its first naming, and a rule in no layer that of where it is written.
type Layer struct {
	Name     string
	Position int
}

// Before reports whether l is an earlier layer than other.
func (l Layer) Before(other Layer) bool {
	return (l.Name != "" || other.Name != "") && l.Position < other.Position
}

// Declaration is one property and value.
type Declaration struct {
	Property  *Property
	Value     Value
	Important bool
	Span      diag.Span
	// written is the value with its quotes, if it is not just Value.Text.
	written string
}

// String returns the declaration as a policy would write it, without a semicolon.
func (d *Declaration) String() string {
	text := d.Property.Name + ": " + cmp.Or(d.written, d.Value.Text)
	if d.Important {
		text += " !important"
	}
	return text
}

// Selector is a selector without alternatives.
type Selector struct {
	Context []Compound
	Target  Compound
	// Handle marks a `use` rule; Target is then what it is a handle on.
	Handle bool
	// Frame is where a clamp's paths start from.
	Frame       world.Frame
	Specificity [3]int
	// InCeiling says that its paths are those of [Places].
	InCeiling bool
	Text      string
	Span      diag.Span
}

// Compound is a type and conditions that must all hold.
type Compound struct {
	Type  string
	Conds []Cond
}

// CondKind tells the simple selectors apart.
type CondKind uint8

// The kinds of condition, and the fields of [Cond] that each uses.
const (
	// CondAttr uses Name, Op and Value. `#x` is [id="x"], or [name="x"] for a
	// file or folder without a slash. Name may be "id", "name", a file's "path"
	// or "ext", a condition on the call, or an attribute from the world.
	CondAttr      CondKind = iota
	CondClass              // Name
	CondGlob               // Value, without braces
	CondBeneath            // Folder: some folder above the file meets these
	CondWithin             // Folder: the file's own folder meets these
	CondCommand            // Words
	CondFlag               // Name, with its dashes
	CondArgs               // Value
	CondRequested          // nothing
	CondOwn                // nothing
	CondIgnored            // nothing
)

// Cond is one simple selector, or its negation.
type Cond struct {
	Kind    CondKind
	Negated bool
	Name    string
	// Op is "", "=", "^=", "$=", "*=" or "~=", or for an argument "<", "<=", ">" or ">=".
	Op string
	// AnyCase says that Value matches whatever the case of its ASCII letters.
	AnyCase bool
	// Value is canonical. A file's "id" or "path" has a leading slash under =
	// and ^=, and is matched against the id. Hosts, addresses and schemes are
	// in lower case, methods in upper case.
	Value  string
	Words  []string
	Folder []Cond
	// A pattern that matches the names which harnesses give to pinned tools
	// accepts those tools' ids, in Also, in place of the names, in Except.
	Also, Except []string
	Span         diag.Span
}

// Compares reports whether the condition compares an argument as a number.
func (c Cond) Compares() bool { return c.Kind == CondAttr && strings.ContainsAny(c.Op, "<>") }

// Exactly reports whether the condition accepts one value alone.
func (c Cond) Exactly() bool { return c.Kind == CondAttr && c.Op == "=" && !c.AnyCase }

// Void reports whether the condition is one that, as in CSS, nothing meets:
// [a^=""], or [a~="two words"].
func (c Cond) Void() bool {
	seeksPart := c.Kind == CondAttr && c.Op != "" && c.Op != "="
	isNoWord := c.Op == "~=" && strings.ContainsAny(c.Value, " \t\r\n\f")
	return seeksPart && (c.Value == "" || isNoWord)
}
