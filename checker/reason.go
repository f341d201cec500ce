package checker

// stockReasons is indexed by cause, and then by verdict: Deny, Ask, Allow.
var stockReasons = [...][3]string{
	Malformed:      {"the request is malformed: its id is not canonical, or its type has no such access"},
	Absent:         {"it is not in the world"},
	Initial:        {"no rule grants it", "no rule grants it", "it is in the world, and no rule restricts it"},
	Rule:           {"a rule denies it", "a rule asks for a person's approval", "a rule allows it"},
	Clamp:          {"a fixed clamp or a deny list refuses it", "a fixed clamp asks for a person's approval"},
	Guard:          {"it holds umwelt's own keys, state or secrets", "this file governs the agent, so a person must approve a change to it"},
	Uncertain:      {"it might be denied", "part of the call cannot be known before it runs"},
	Unenforced:     {Ask: "a cap or taint applies that needs a task's state, which is not kept here"},
	PrivateAddress: {"it is a private or special address that is not granted by name; if that is meant, list it in the world's hosts, or allow it in a rule that names it"},
}

// StockReason is the reason for a verdict whose rule gives none.
func StockReason(c Cause, v Verdict) string { return stockReasons[c][v] }

// CeilingReason is the reason for a ceiling's verdict, if its rule gives none.
func CeilingReason(v Verdict) string {
	return [...]string{Deny: "a ceiling refuses it, whatever the policy says", Ask: "a ceiling asks for a person's approval", Allow: "a ceiling allows it"}[v]
}

// describe puts an outcome into words. It fills in d, which is too big to copy
// for nothing, and never changes the verdict.
func (t *Table) describe(d *Decision, req *Request, out outcome) {
	d.Verdict, d.Cause, d.Reason = out.verdict, out.cause, stockReasons[out.cause][out.verdict]
	d.Entity.Type, d.Entity.ID = req.Type, req.ID
	if out.slot != target {
		// It was the principal, the mode or another part of the context that decided.
		d.Entity = Ref{t.slots[out.slot].name, (&query{t: t, req: req}).id(out.slot)}
	} else if out.cause == Absent {
		// A context of an unknown type has no slot to be named by.
		if ref, ok := t.unknownContext(req); ok {
			d.Entity = ref
		}
	}
	r := out.rule
	if r == nil {
		return
	}
	d.Source, d.Rule = r.source, r.text
	if r.ceiling != 0 && out.cause == Clamp {
		d.Reason = CeilingReason(out.verdict)
	}
	if r.bit == maxSum && out.cause != Unenforced {
		d.Reason = "the argument that this cap adds up must be a number from zero to the cap"
	}
	// A rule's reason says why it sets a cap, not why the cap cannot be enforced here.
	if r.reason != "" && out.cause != Unenforced {
		d.Reason = r.reason
	}
	if out.cause == Unenforced && r.bit&stateful == 0 {
		d.Reason = UnconfinedReason
	}
}
