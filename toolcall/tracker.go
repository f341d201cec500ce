package toolcall

import (
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxListed is how many accesses a result lists before it leaves out the reads, and the
// writes of new copies, that are allowed and that no cap or taint concerns.
const maxListed = 10_000

// maxCrossed is how many of the hidden files that a call crosses are listed.
const maxCrossed = 100

// passable says whether a person may let a call cross a file that is denied. What the
// world fixes, and umwelt's own secrets, stay out of reach.
func passable(r *checker.Request, d checker.Decision) bool {
	isAboutFile := d.Verdict == checker.Deny && d.Entity.Type == "file"
	return isAboutFile && (d.Cause == checker.Absent || (r.Access == checker.Read && d.Cause == checker.Rule))
}

// A tracker gathers the accesses of one call, and keeps the lowest decision on them.
type tracker struct {
	*Judge
	// contexts has one element for each choice of items from list-valued arguments.
	contexts  []checker.Context
	cwd       string
	requested func(entityType, id string) bool
	owner     func(id string) checker.Ownership
	// exhaustive is [Call.Exhaustive], and pastDenial is set while a denial does not stop the work.
	exhaustive, pastDenial bool
	// confined is set while the effects of a command in the sandbox are judged.
	confined bool
	// inPassing is set while the files that a search crosses, or that git picks, are judged.
	// crossed counts those among them that are hidden.
	inPassing bool
	crossed   int

	// found is the file that was last looked up, and fresh says that what is
	// being written lies beneath a name that is free. Both spare a look at the disk.
	found struct {
		id string
		at location
	}
	fresh bool
	// listed is the folder whose entries a glob or a find last asked about.
	listed struct{ typed, resolved string }
	// lastFolder holds, for reads and for writes, the folder of the last one that was listed.
	lastFolder map[checker.Access]string

	// stated is the one request that the caller gave, if it gave no call.
	stated *checker.Request
	// verdictOnly says that there is one context and the accesses are not wanted,
	// so a file's owner is looked up only if it decides.
	verdictOnly bool

	result Result
	// spare is the list that [tracker.apart] last returned, since an access is large.
	spare []Access
	// decided is set once result.Decision holds a decision.
	decided bool
	// tally counts the accesses towards `ask-above`.
	tally checker.Tally

	// seen has the accesses to files that have been judged.
	seen map[fileKey]bool
	// written has the real paths that the call writes, for its later copies of them.
	written []string
	// walked and copiedAgain count towards maxWalked and maxCopiedAgain.
	walked, copiedAgain int
	// guardedLinks are looked for once, at the call's first change to a file.
	guardedLinks  []guardedLink
	linksSearched bool
	worktrees     *worldpath.Worktrees
	// linked returns the hidden files that have further names. It is set at the first file that has several.
	linked func() []LinkedSecret
}

type fileKey struct {
	access   checker.Access
	counting counting
	id       string
}

// counting says whether an access counts towards caps.
type counting bool

const (
	counted    counting = false
	incidental counting = true
)

func (j *Judge) newTracker(ctx checker.Context) *tracker {
	return &tracker{Judge: j, contexts: []checker.Context{ctx}}
}

func (t *tracker) denied() bool {
	return t.decided && t.result.Decision.Verdict == checker.Deny && !t.pastDenial
}

// goOn has the next part of an exhaustive call judged up to a denial of its own.
func (t *tracker) goOn() { t.pastDenial = t.exhaustive }

// keepLowest keeps the lowest decision. Between equals it keeps the first, unless
// that only says that the tool may be used.
func (t *tracker) keepLowest(d checker.Decision) {
	old := t.result.Decision
	t.pastDenial = t.pastDenial && d.Verdict != checker.Deny
	// "The file may be edited" tells a reader more than "the tool may be used".
	isMoreTelling := d.Verdict == checker.Allow && old.Verdict == checker.Allow && old.Entity.Type == "tool"
	if !t.decided || d.Verdict < old.Verdict || isMoreTelling {
		t.result.Decision, t.decided = d, true
	}
}

// refuse denies a call that makes no sense.
func (t *tracker) refuse(reason string) {
	t.keepLowest(checker.Decision{Cause: checker.Malformed, Entity: t.toolRef(), Reason: reason})
}

// unknown notes a part of the call that cannot be known before it runs.
func (t *tracker) unknown(reason string) {
	t.result.RunsUnseenCode = true
	if t.confined {
		// The sandbox puts whatever it turns out to be to the same table.
		return
	}
	if !slices.Contains(t.result.Unknown, reason) {
		t.result.Unknown = append(t.result.Unknown, reason)
	}
	t.keepLowest(checker.Decision{Verdict: checker.Ask, Cause: checker.Uncertain, Entity: t.toolRef(), Reason: reason})
}

func (t *tracker) toolRef() checker.Ref {
	if tool := t.contexts[0].Tool; tool != "" {
		return checker.Ref{Type: "tool", ID: tool}
	}
	return checker.Ref{}
}

// add judges one access in every context.
func (t *tracker) add(r checker.Request, w counting) {
	if t.requested != nil && !r.Open {
		r.Requested = t.requested(r.Type, r.ID)
	}
	if t.stated != nil && t.stated.ID == r.ID {
		r.Own = t.stated.Own
	}
	t.recallOwner(&r)
	if t.verdictOnly {
		r.Context = t.contexts[0]
		t.keepLowest(t.check(&r))
		return
	}
	r.Own = t.ownership(&r)
	var counters, taints []string
	var lowest checker.Verdict
	for i, ctx := range t.contexts {
		r.Context = ctx
		d := t.check(&r)
		// A further context is listed only if it adds a lower verdict, a counter or a taint.
		addsSomething := i > 0 && d.Verdict < lowest
		if i == 0 || addsSomething {
			lowest = d.Verdict
		}
		for _, limit := range t.table.Limits(&r) {
			key := limit.Property + limit.Counter
			if w == counted && !slices.Contains(counters, key) {
				counters, addsSomething = append(counters, key), true
			}
		}
		if w == counted {
			t.tally.Add(t.table, &r)
		}
		for _, class := range t.table.Taints(&r) {
			if !slices.Contains(taints, class) {
				taints, addsSomething = append(taints, class), true
			}
		}
		if addsSomething || (i == 0 && !t.isRepeated(&r, d)) {
			t.record(r, d, w)
		}
	}
}

// isRepeated says whether an access need not be listed. A call may read or copy a million
// files, so past maxListed, one that is allowed and destroys nothing stands for its folder.
func (t *tracker) isRepeated(r *checker.Request, d checker.Decision) bool {
	isHarmless := r.Access == checker.Read || (r.Access == checker.Write && t.fresh)
	if !isHarmless || d.Verdict != checker.Allow || len(t.result.Accesses) < maxListed {
		return false
	}
	folder := r.ID[:strings.LastIndexByte(r.ID, '/')+1]
	if t.lastFolder[r.Access] == folder {
		return true
	}
	if t.lastFolder == nil {
		t.lastFolder = map[checker.Access]string{}
	}
	t.lastFolder[r.Access] = folder
	return false
}

// ownership is [Judge.Ownership] for a file that the call has just looked up.
func (t *tracker) ownership(r *checker.Request) checker.Ownership {
	isFound := r.Type == "file" && r.ID == t.found.id && r.Own == checker.OwnershipUnknown && !r.Open
	switch {
	case !isFound || (!t.found.at.Exists && !t.fresh):
		return t.Ownership(r)
	case !t.TestsOwn(r.ID):
		return r.Own
	case !t.found.at.Exists && r.Access == checker.Write && !t.isInForeignCheckout(r.ID, t.found.at.Path),
		t.found.at.Exists && t.wasCreated(t.found.at.Path):
		return checker.Own
	case t.found.at.Exists:
		return checker.NotOwn
	}
	return t.Ownership(r)
}

// recallOwner notes in a request whose its file is, if the caller knows.
func (t *tracker) recallOwner(r *checker.Request) {
	if t.owner != nil && r.Type == "file" && !r.Open && r.Own == checker.OwnershipUnknown {
		r.Own = t.owner(r.ID)
	}
}

// moving marks the accesses that judge adds as part of a move.
func (t *tracker) moving(judge func()) {
	first := len(t.result.Accesses)
	judge()
	for i := first; i < len(t.result.Accesses); i++ {
		t.result.Accesses[i].Moved = true
	}
}

func (t *tracker) record(r checker.Request, d checker.Decision, w counting) {
	if t.inPassing && passable(&r, d) {
		// One hidden file must not put an end to all searches, so a person decides.
		d.Verdict, d.Reason = checker.Ask, "the call would also reach this file, and "+d.Reason
		t.crossed++
		if t.crossed > maxCrossed && len(t.table.Taints(&r)) == 0 {
			return
		}
	}
	if accesses := t.result.Accesses; len(accesses) == cap(accesses) {
		// Append would grow a long list by only a quarter, and copy it far more often.
		t.result.Accesses = slices.Grow(accesses, max(len(accesses), 2))
	}
	t.result.Accesses = append(t.result.Accesses, Access{Request: r, Decision: d, Incidental: bool(w)})
	t.keepLowest(d)
}
