package toolcall

import (
	"path"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxListed is how many accesses a result lists before it leaves out the reads
// that are allowed and that no cap or taint concerns.
const maxListed = 10_000

// A trial gathers the accesses of one call.
type trial struct {
	*Judge
	// contexts has one element for each choice of items from list-valued arguments.
	contexts  []checker.Context
	cwd       string
	requested func(entityType, id string) bool

	result  Result
	decided bool
	tally   checker.Tally

	seen            map[fileKey]bool
	written         []string
	walked, carried int
	detours         []detour
	scouted         bool
	worktrees       *worldpath.Worktrees
}

type fileKey struct {
	access checker.Access
	weight weight
	id     string
}

// weight says whether an access counts towards caps.
type weight bool

const (
	counted    weight = false
	incidental weight = true
)

func (j *Judge) newTrial(ctx checker.Context) *trial {
	return &trial{Judge: j, contexts: []checker.Context{ctx}}
}

func (t *trial) denied() bool { return t.decided && t.result.Decision.Verdict == checker.Deny }

// lower keeps the lowest decision. Between equals it keeps the first, unless
// that only says that the tool may be used.
func (t *trial) lower(d checker.Decision) {
	old := t.result.Decision
	if !t.decided || d.Verdict < old.Verdict || d.Verdict == checker.Allow && old.Verdict == checker.Allow && old.Entity.Type == "tool" {
		t.result.Decision, t.decided = d, true
	}
}

// refuse denies a call that makes no sense.
func (t *trial) refuse(reason string) {
	t.lower(checker.Decision{Cause: checker.Malformed, Entity: t.toolRef(), Reason: reason})
}

// unknown notes a part of the call that cannot be known before it runs.
func (t *trial) unknown(reason string) {
	if !slices.Contains(t.result.Unknown, reason) {
		t.result.Unknown = append(t.result.Unknown, reason)
	}
	t.lower(checker.Decision{Verdict: checker.Ask, Cause: checker.Uncertain, Entity: t.toolRef(), Reason: reason})
}

func (t *trial) toolRef() checker.Ref {
	if tool := t.contexts[0].Tool; tool != "" {
		return checker.Ref{Type: "tool", ID: tool}
	}
	return checker.Ref{}
}

// add judges one access in every context.
func (t *trial) add(r checker.Request, w weight) {
	if t.requested != nil && !r.Open {
		r.Requested = t.requested(r.Type, r.ID)
	}
	var counters, taints []string
	var lowest checker.Verdict
	for i, ctx := range t.contexts {
		r.Context = ctx
		d := t.check(&r)
		// A further context is listed only for what it adds.
		news := i > 0 && d.Verdict < lowest
		if i == 0 || news {
			lowest = d.Verdict
		}
		for _, limit := range t.table.Limits(&r) {
			if key := limit.Property + limit.Counter; w == counted && !slices.Contains(counters, key) {
				counters, news = append(counters, key), true
			}
		}
		if w == counted {
			t.tally.Add(t.table, &r)
		}
		for _, class := range t.table.Taints(&r) {
			if !slices.Contains(taints, class) {
				taints, news = append(taints, class), true
			}
		}
		routine := r.Access == checker.Read && d.Verdict == checker.Allow && len(t.result.Accesses) >= maxListed &&
			path.Dir(r.ID) == path.Dir(t.result.Accesses[len(t.result.Accesses)-1].Request.ID)
		if news || i == 0 && !routine {
			t.record(r, d, w)
		}
	}
}

func (t *trial) record(r checker.Request, d checker.Decision, w weight) {
	t.result.Accesses = append(t.result.Accesses, Access{Request: r, Decision: d, Incidental: bool(w)})
	t.lower(d)
}
