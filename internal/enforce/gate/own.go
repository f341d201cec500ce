package gate

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/own"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Where umwelt makes a file itself, as the sandbox does, it says so with
// [Run.Created]. Any other call claims the free paths that it is going to write.

// owner holds the record of what the gate's task has made.
type owner struct {
	mu     sync.Mutex
	task   string
	record *own.Record
}

// ownRecord returns the record of the task that the gate was in at its last call.
func (g *Gate) ownRecord() *own.Record {
	g.owner.mu.Lock()
	record := g.owner.record
	g.owner.mu.Unlock()
	if record == nil {
		return g.settleOwn(context.Background())
	}
	return record
}

// settleOwn follows the gate to the task that it is in now, and settles the claims
// of that task's earlier calls.
func (g *Gate) settleOwn(ctx context.Context) *own.Record {
	// After a failure this is the client's own task, and the call fails for the same cause.
	task, _ := g.inward.Task(ctx, g.Conversation())
	o := &g.owner
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.task != task {
		if o.record != nil {
			o.record.Close()
		}
		o.task, o.record = task, own.Open(g.State(), task)
	}
	o.record.SettleLeft()
	return o.record
}

func (o *owner) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.record != nil {
		o.record.Close()
	}
}

// claims returns the claims of a call that is about to run where umwelt does not see it.
func (g *Gate) claims(call *Call, accesses []toolcall.Access) (claims []own.Claim) {
	if g.Observes() {
		// No sandbox will say what the call has made, and it is the policy that asks whose a file is.
		accesses = call.observed.Accesses
	} else if slices.Contains(call.Context.Task, checker.Confined) {
		return nil
	}
	judge := g.Policy().Judge()
	var others []string
	seen := map[string]bool{}
	for i := range accesses {
		r := &accesses[i].Request
		changesOneFile := r.Type == "file" && !r.Open && r.Access != checker.Read
		place, placed := judge.Path(r.ID)
		switch {
		case !changesOneFile || !placed:
		case r.Access != checker.Write || r.Own != checker.Own:
			others = append(others, place)
		case !seen[place]:
			seen[place] = true
			claims = append(claims, own.NewClaim(place, contentOf(call)))
		}
	}
	if len(claims) > 0 {
		// The call may be moving these to a path that it claims, which changes nobody's owner.
		record := g.ownRecord()
		for _, place := range others {
			record.Mark(place, record.Has(place))
		}
	}
	return claims
}

// contentOf returns what a call says that it will write, as the harnesses' tools
// for writing a whole file do, or nil.
func contentOf(call *Call) *string { return textArgument(call, "content", "contents", "file_text") }

// textArgument returns the first of some arguments that is a string, or nil.
func textArgument(call *Call, names ...string) *string {
	for _, name := range names {
		var text *string
		if json.Unmarshal(call.Args[name], &text) == nil && text != nil {
			return text
		}
	}
	return nil
}

// madeFiles is what one call has made. It holds only the topmost of them, since
// all in a new folder is new.
type madeFiles struct {
	mu  sync.Mutex
	new map[string]bool
	// brought holds what the call has moved or linked among them from elsewhere.
	brought map[string]bool
}

// has needs the lock.
func (m *madeFiles) has(id string) bool {
	for ; len(m.new) > 0 && len(id) > 1 && !m.brought[id]; id = worldpath.FolderOf(id) {
		if m.new[id] {
			return true
		}
	}
	return false
}

// add needs the lock. It says whether the id lies in no folder that the call made.
func (m *madeFiles) add(id string) (isTopmost bool) {
	delete(m.brought, id)
	if m.has(worldpath.FolderOf(id)) {
		return false
	}
	if m.new == nil {
		m.new = map[string]bool{}
	}
	m.new[id] = true
	return true
}

// Created says that umwelt has just made a file, folder or link for the run, where
// nothing was. It touches the disk only where a rule has `:own`.
func (r *Run) Created(id string) {
	made := &r.currentCall().made
	made.mu.Lock()
	isTopmost := made.add(id)
	made.mu.Unlock()
	judge := r.gate.Judge()
	if !isTopmost || !judge.TestsOwn(id) {
		return
	}
	if place, placed := judge.Path(id); placed {
		r.gate.ownRecord().Add(place)
	}
}

// Moving says that umwelt is about to rename a file or folder for the run, or to
// make a hard link to it. Under its new id it belongs to whom it did before. What a
// rename replaces must be put to [Run.Keep] first.
func (r *Run) Moving(from, to string) {
	call, judge := r.currentCall(), r.gate.Judge()
	isNew := call.made.move(from, to)
	place, placed := judge.Path(from)
	if target, ok := judge.Path(to); ok && placed && !isNew {
		call.losses.open().Moving(place, target)
	}
	if placed && judge.TestsOwn(to) {
		record := r.gate.ownRecord()
		record.Mark(place, isNew || record.Has(place))
	}
}

// move says whether the call made what it moves.
func (m *madeFiles) move(from, to string) (isNew bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.brought == nil {
		m.brought = map[string]bool{}
	}
	if !m.has(from) {
		delete(m.new, to)
		// Only in a new folder would it pass for new.
		if m.has(to) {
			m.brought[to] = true
		}
		return false
	}
	m.add(to)
	var along []string
	for id := range m.brought {
		if rest, ok := worldpath.BeneathID(from, id); ok {
			along = append(along, to+rest)
		}
	}
	for _, id := range along {
		m.brought[id] = true
	}
	return true
}
