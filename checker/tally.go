package checker

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Tally enforces `ask-above` for one call. Give it each access with [Tally.Add].
// The zero value is ready. It is not safe for concurrent use.
type Tally struct {
	rules []*tallied
	// unknown numbers the accesses that are known only in part, since no two of
	// them can be taken for the same.
	unknown int
}

// tallied is one `ask-above` rule, and the accesses that it has counted.
type tallied struct {
	limit Limit
	// entity is the first to which the rule applied: the tool, if it is the tool's.
	entity Ref
	// places says of each access that it was the first, the second and so on.
	places map[accessKey]int64
	// approved is how many of them a person has let through.
	approved int64
}

// accessKey is equal for accesses that count as one.
type accessKey struct {
	access  Access
	entity  Ref
	detail  string
	unknown int
}

// Add counts an access under the rules that apply to it, and under those of the
// request's tool, which count everything that the call does. An access that was
// added before is not counted again. The use of a tool is not counted.
//
// The verdict is Ask, with the rule, if the access is beyond a cap and has not
// been approved. Otherwise it is Allow. The table may change between accesses.
func (t *Tally) Add(table *Table, req *Request) Decision {
	d := Decision{Verdict: Allow}
	if req.Type == "tool" {
		// The use of the tool is the call itself, not one of its accesses.
		return d
	}
	subjects := []*Request{req}
	if req.Tool != "" {
		subjects = []*Request{{Context: req.Context, Access: Use, Type: "tool", ID: req.Tool}, req}
	}
	if knownInPart(req) {
		t.unknown++
	}
	for _, subject := range subjects {
		for _, limit := range table.limits(subject, 1<<askAbove) {
			rule := t.rule(limit, Ref{subject.Type, subject.ID})
			place := rule.count(t.key(req))
			if d.Verdict == Allow && place > max(limit.Count, rule.approved) {
				d = rule.ask()
			}
		}
	}
	return d
}

// Decision is the verdict on all the accesses so far: Ask, with the rule, if
// any is beyond a cap and has not been approved, and otherwise Allow.
func (t *Tally) Decision() Decision {
	for _, rule := range t.rules {
		if int64(len(rule.places)) > max(rule.limit.Count, rule.approved) {
			return rule.ask()
		}
	}
	return Decision{Verdict: Allow}
}

// Approve lets the accesses so far through. A further one beyond a cap asks again.
func (t *Tally) Approve() {
	for _, rule := range t.rules {
		rule.approved = int64(len(rule.places))
	}
}

func (t *Tally) rule(limit Limit, entity Ref) *tallied {
	i := slices.IndexFunc(t.rules, func(r *tallied) bool { return r.limit.Counter == limit.Counter })
	if i >= 0 {
		return t.rules[i]
	}
	t.rules = append(t.rules, &tallied{limit: limit, entity: entity, places: map[accessKey]int64{}})
	return t.rules[len(t.rules)-1]
}

// knownInPart reports whether two requests like this one may be different
// accesses, as those of `rm $A; rm $B` are.
func knownInPart(req *Request) bool {
	unknownWords := req.Command != nil && req.Command.MoreArgs
	// Without a method it is a tunnel, which is one access to its host.
	unknownPath := req.Access == Connect && req.Method != "" && req.Path == ""
	return req.Open || unknownWords || unknownPath
}

func (t *Tally) key(req *Request) accessKey {
	key := accessKey{access: req.Access, entity: Ref{req.Type, req.ID}}
	if knownInPart(req) {
		key.unknown = t.unknown
	}
	// A program with other words, or another URL of a host, is another access.
	switch {
	case req.Command != nil:
		key.detail = strings.Join(req.Command.Args, "\x00")
	case req.Access == Connect:
		key.detail = strings.Join([]string{req.Method, req.Scheme, req.Port, req.Path}, "\x00")
	}
	return key
}

func (r *tallied) count(key accessKey) (place int64) {
	if r.places[key] == 0 {
		r.places[key] = int64(len(r.places)) + 1
	}
	return r.places[key]
}

func (r *tallied) ask() Decision {
	reason := fmt.Sprintf("the call makes %d accesses, and more than %d need approval", len(r.places), r.limit.Count)
	return Decision{Verdict: Ask, Cause: Rule, Entity: r.entity, Source: r.limit.Source, Rule: r.limit.Rule, Reason: cmp.Or(r.limit.Reason, reason)}
}
