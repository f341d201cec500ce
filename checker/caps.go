package checker

import "slices"

// Cap describes one built-in cap. The vocabulary, the compiler, the reviews and
// the enforcers all work from these descriptions, so a new cap is one entry in
// [Caps] and the code that enforces it.
type Cap struct {
	// Name is the property, as a policy spells it.
	Name string
	// Scope says what is measured, and so which types have the cap and who enforces it.
	Scope CapScope
	// Unit is the [Value.Unit] of the cap's values, and says how they are read.
	Unit string
	// Example is a value, for messages.
	Example string
}

// CapScope is what a cap measures. The zero value is no built-in cap's.
type CapScope uint8

const (
	// PerTask counts a task's calls, or those of all who share the counter. A caller
	// that takes on [Counters] and [Sums] enforces it.
	PerTask CapScope = iota + 1
	// PerCall counts the accesses of one call. It is on the same types, and a [Tally] enforces it.
	PerCall
	// PerProcess bounds what a program uses. It is on resources, and a caller
	// that takes on [ProcessCaps] enforces it.
	PerProcess
)

// AnyCap is the property that stands for whichever [PerProcess] cap its resource
// is named after, as in `resource#memory { limit: 1GB; }`.
const AnyCap = "limit"

var builtinCaps = [...]Cap{
	{Name: "max-calls", Scope: PerTask, Example: "20"},
	{Name: "max-rate", Scope: PerTask, Unit: "rate", Example: "10/min"},
	{Name: "max-sum", Scope: PerTask, Example: "amount 500/d"},
	{Name: "ask-above", Scope: PerCall, Example: "25"},
	{Name: "memory", Scope: PerProcess, Unit: "bytes", Example: "512MB"},
	{Name: "wall-time", Scope: PerProcess, Unit: "seconds", Example: "90s"},
	{Name: "cpu-time", Scope: PerProcess, Unit: "seconds", Example: "90s"},
	{Name: "max-fds", Scope: PerProcess, Example: "256"},
}

// Caps returns the built-in caps that have one of some scopes.
func Caps(scopes ...CapScope) []Cap {
	var caps []Cap
	for _, c := range builtinCaps {
		if slices.Contains(scopes, c.Scope) {
			caps = append(caps, c)
		}
	}
	return caps
}

// CapNames returns the names of [Caps].
func CapNames(scopes ...CapScope) []string {
	var names []string
	for _, c := range Caps(scopes...) {
		names = append(names, c.Name)
	}
	return names
}

// ScopeOf returns the scope of a property, which is zero unless it is a built-in cap.
func ScopeOf(property string) CapScope {
	for i := range builtinCaps {
		if builtinCaps[i].Name == property {
			return builtinCaps[i].Scope
		}
	}
	return 0
}

// Scope says whether the limit is on a task's calls or on one call's accesses.
func (l Limit) Scope() CapScope { return ScopeOf(l.Property) }

// CapsProcess reports whether a property of a resource is a cap on processes.
func CapsProcess(property, resource string) bool {
	if property == AnyCap {
		property = resource
	}
	return ScopeOf(property) == PerProcess
}

// unenforced lowers the verdict where a cap is zero, or where a cap or taint
// applies that the caller does not enforce.
func (q *query) unenforced(hits []hit) outcome {
	out := outcome{verdict: Allow}
	for _, h := range hits {
		r := h.rule
		if r.bit&stateful == 0 || !q.applies(hits, h) {
			continue
		}
		restriction := outcome{verdict: Ask, cause: Unenforced, rule: r}
		switch {
		case r.property == taints:
			if q.req.Enforces&Taints != 0 || len(r.items) == 0 {
				// The caller records the classes, or there are none to record.
				continue
			}
		case r.property == askAbove && r.count == 0:
			// Even one access is above this cap, so the rule itself asks.
			restriction.cause = r.cause
		case r.property == askAbove:
			// One access is within the cap. A Tally adds up those of a call.
			continue
		case r.bit == maxSum:
			switch admitted := r.admits(&q.req.Context); {
			case admitted == no:
				// No counter is needed to know that this amount cannot be added.
				restriction.verdict, restriction.cause = Deny, r.cause
			case admitted == maybe && q.assume != bestCase:
				restriction.verdict, restriction.cause = q.assume.soften(Deny), r.cause
			case q.req.Enforces&Sums != 0:
				// The caller adds up the amounts.
				continue
			}
		case r.count == 0:
			// No counter is needed to know that a budget of zero is spent.
			restriction.verdict, restriction.cause = Deny, r.cause
		case q.req.Enforces&Counters != 0:
			// The caller counts the calls.
			continue
		}
		if h.certainty == maybe {
			restriction.verdict = q.assume.soften(restriction.verdict)
		}
		out = out.lower(restriction)
	}
	return out
}

// admits says whether a call's own amount lies between zero and a `max-sum`.
func (r *rule) admits(c *Context) certainty {
	for _, arg := range c.Args {
		if arg.Name == r.argument {
			return min(certainly(!arg.Unknown), r.admitted.holds(arg.Value, false), r.admitted.holds(arg.Amount(), false))
		}
	}
	if c.ArgsKnown {
		// The tool would choose an amount itself, which could be any.
		return no
	}
	return maybe
}

// UnconfinedReason is the reason of a verdict that a cap on processes has lowered.
const UnconfinedReason = "a cap on processes applies, which only a sandbox can enforce: use `umwelt run`, or add --sandbox"

// Unconfined decides whether a context's caps let a process start: Ask if a cap
// on processes applies and the caller has not taken on [ProcessCaps], and
// otherwise Allow. If that depends on a context that is not in the world, it is
// Deny. [Table.Check] includes it for every Run. Call it for a process that is
// no access, such as a shell or a server.
func (t *Table) Unconfined(ctx *Context) (d Decision) {
	t.describe(&d, &Request{Context: *ctx, Type: "tool", ID: ctx.Tool}, t.unconfined(ctx))
	return d
}

func (t *Table) unconfined(ctx *Context) outcome {
	resources := t.entityType("resource")
	callerConfines := ctx.Enforces&ProcessCaps != 0
	// The caps on processes are among the properties that share the last bit.
	mayHaveCaps := resources != nil && resources.ruledProperties&(1<<otherProperties) != 0
	if callerConfines || !mayHaveCaps {
		return outcome{verdict: Allow}
	}
	// A cap holds on any resource of the world. One that exists only by a
	// pattern has no name to ask about, unless it is named after a cap.
	out := outcome{verdict: Allow}
	for i := 0; out.verdict == Allow && i < len(builtinCaps); i++ {
		if builtinCaps[i].Scope == PerProcess {
			out = t.processCap(ctx, builtinCaps[i].Name)
		}
	}
	for i := 0; out.verdict == Allow && i < len(resources.entities); i++ {
		out = t.processCap(ctx, resources.entities[i].ID)
	}
	return out
}

// processCap asks if a rule caps processes through one resource.
func (t *Table) processCap(ctx *Context, resource string) outcome {
	var atoms [32]match
	var buffer [16]hit
	q := query{t: t, req: &Request{Context: *ctx, Access: Use, Type: "resource", ID: resource}, assume: askIfUnsure}
	found, existence := q.resolve(atoms[:0])
	if !q.resolved {
		// The rules could not be looked up, so a cap cannot be ruled out.
		return existence
	}
	if existence.verdict == Deny {
		// A rule on a resource that the world lacks caps nothing.
		return outcome{verdict: Allow}
	}
	for view := range t.views {
		hits, _ := q.hits(buffer[:0], found, search{target, view, Use, 1 << otherProperties})
		for _, h := range hits {
			if CapsProcess(t.properties[h.rule.property].name, resource) && q.applies(hits, h) {
				return outcome{verdict: Ask, cause: Unenforced, rule: h.rule}
			}
		}
	}
	return outcome{verdict: Allow}
}
