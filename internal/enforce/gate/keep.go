package gate

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/undo"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Loss is the way in which a file's content is about to be lost.
type Loss = undo.Loss

// The ways of losing a file; see package undo.
const (
	Overwritten = undo.Overwritten
	Unlinked    = undo.Unlinked
)

// maxWhat is how much of a command is stored, for a person to know it by.
const maxWhat = 200

// losses keeps, for `umwelt undo`, what one call deletes or overwrites. Where umwelt
// makes the changes itself, each is kept just before it. For any other call, all
// that its text shows is kept ahead.
type losses struct {
	gate *Gate
	// call is nil for a run that is part of none.
	call *Call

	once   sync.Once
	keeper *undo.Keeper
	// accepted says that a person has let the call lose what cannot be kept.
	accepted atomic.Bool
}

func (l *losses) open() *undo.Keeper {
	l.once.Do(func() { l.keeper = l.newKeeper() })
	return l.keeper
}

func (l *losses) newKeeper() *undo.Keeper {
	g, what := l.gate, "a server"
	if l.call != nil {
		what = commandOf(l.call)
	}
	what = g.Scrubber().String(what)
	what = strings.ToValidUTF8(what[:min(len(what), maxWhat)], "")
	return undo.NewKeeper(g.State(), undo.Call{Root: g.Judge().Root(), What: what, Task: broker.ConversationTask(g.Conversation())})
}

// commandOf returns a call's command as the agent wrote it, or else its tool.
func commandOf(call *Call) string {
	isScript := len(call.Argv) == 3 && strings.HasSuffix(call.Argv[0], "sh") && call.Argv[1] == "-c"
	if isScript {
		return call.Argv[2]
	}
	return cmp.Or(strings.Join(call.Argv, " "), *cmp.Or(textArgument(call, "command", "cmd"), &call.Context.Tool))
}

// end closes the keeper, if one was needed, in one of its ways.
func (l *losses) end(how func(*undo.Keeper) error) {
	l.once.Do(func() {})
	if l.keeper != nil {
		_ = how(l.keeper) // all that was kept is on the disk already
	}
}

// placeOf returns the real path of a file that is worth keeping. For one in git's folder,
// isRoutine says whether it is git that replaces it in the course of its work.
func (l *losses) placeOf(id string, isRoutine func() bool) (string, bool) {
	judge := l.gate.Judge()
	if undo.IsOutput(id, judge.Table().Ignores) {
		return "", false
	}
	// Git replaces its own files all the time, and loses nothing by it.
	if _, inGit := worldpath.BeneathID("/.git", id); inGit && isRoutine() {
		return "", false
	}
	place, placed := judge.Path(id)
	// What the task has made outside the project is its scratch work.
	isScratch := !worldpath.Within(place, judge.Root()) && judge.TestsOwn(id) && l.gate.ownRecord().Has(place)
	return place, placed && !isScratch
}

// ahead keeps what a call's text shows that it will lose. If something cannot be
// kept, it returns the access that a person must then approve.
func (l *losses) ahead(result *toolcall.Result) *toolcall.Access {
	l.accepted.Store(false)
	lost := lostBy(result.Accesses)
	if len(lost) == 0 {
		return nil
	}
	keep := l.open().Keep
	if slices.Contains(l.call.Context.Task, checker.Confined) {
		// The sandbox will keep them. But only now can the harness still ask.
		scales := l.newKeeper()
		defer func() { _ = scales.Leave() }() // it has written nothing
		keep = scales.Weigh
	} else if len(lost) == 1 {
		l.keeper.Predict = predictionOf(l.call)
	}
	var needsPerson *toolcall.Access
	for _, one := range lost {
		place, worthIt := l.placeOf(one.Request.ID, func() bool { return one.how != undo.Deleted })
		if !worthIt {
			continue
		}
		// A file that is moved is most likely not lost at all.
		if err := keep(place, one.how); err != nil && !one.Moved && needsPerson == nil {
			needsPerson = &toolcall.Access{Request: one.Request, Decision: cannotKeep(one.Request.ID, err)}
			// The call runs only if a person says yes.
			l.accepted.Store(true)
		}
	}
	return needsPerson
}

type lostFile struct {
	*toolcall.Access
	how Loss
}

// lostBy returns the files that a call may lose, those that it writes first.
func lostBy(accesses []toolcall.Access) []lostFile {
	var written, deleted []lostFile
	programs := 0
	for i := range accesses {
		switch a := &accesses[i]; {
		case a.Request.Access == checker.Run:
			programs++
		case a.Request.Type != "file" || a.Request.Open:
		case a.Request.Access == checker.Write && !a.Incidental:
			written = append(written, lostFile{a, Overwritten})
		case a.Request.Access == checker.Delete:
			deleted = append(deleted, lostFile{a, undo.Deleted})
		}
	}
	if programs <= 1 {
		// No second program follows that could delete what the first has moved.
		deleted = slices.DeleteFunc(deleted, func(f lostFile) bool { return f.Moved })
	}
	return append(written, deleted...)
}

func cannotKeep(id string, err error) checker.Decision {
	return checker.Decision{
		Verdict: checker.Ask, Cause: checker.Guard, Entity: checker.Ref{Type: "file", ID: id},
		Reason: fmt.Sprintf("neither git nor `umwelt undo` could bring it back: %v", diag.WithoutPath(err)),
	}
}

// predictionOf works out what the harnesses' tools for writing and editing make of a file.
func predictionOf(call *Call) func(before []byte) []byte {
	return func(before []byte) []byte {
		if content := contentOf(call); content != nil {
			return []byte(*content)
		}
		old, replacement := textArgument(call, "old_string", "oldString", "old_str"), textArgument(call, "new_string", "newString", "new_str")
		if old == nil || replacement == nil || *old == "" || !bytes.Contains(before, []byte(*old)) {
			return nil
		}
		// A text that is there twice is replaced everywhere, or the tool fails. The result is not nil even if it is empty.
		return append([]byte{}, bytes.ReplaceAll(before, []byte(*old), []byte(*replacement))...)
	}
}

// Keep is to be called before an allowed operation loses the file, link or folder at
// an id. It is cheap where there is nothing to keep. What cannot be kept is put to a
// person, and without a yes the error is a [*broker.Refusal].
func (r *Run) Keep(ctx context.Context, id string, how Loss) error {
	return r.KeepUnlessByGit(ctx, id, how, func() bool { return false })
}

// KeepUnlessByGit is [Run.Keep] where the operation may be git's. isGit is asked only about
// files in git's folder, which any other program loses the history with.
func (r *Run) KeepUnlessByGit(ctx context.Context, id string, how Loss, isGit func() bool) error {
	call := r.currentCall()
	call.made.mu.Lock()
	isNew := call.made.has(id)
	call.made.mu.Unlock()
	if isNew {
		return nil
	}
	place, worthIt := call.losses.placeOf(id, func() bool { return isGit() && !call.declaresDeleting(id) })
	if !worthIt {
		return nil
	}
	err := call.losses.open().Keep(place, how)
	if err == nil || call.losses.accepted.Load() {
		return nil
	}
	request, ask := File(checker.Delete, id), cannotKeep(id, err)
	if how == Overwritten {
		request.Access = checker.Write
	}
	err = call.commit(ctx, request, &ask)
	if refusal, refused := errors.AsType[*broker.Refusal](err); refused {
		// The broker has logged it, so it is kept only for the report.
		r.journal.remember(Refused{request.Access, refusal.Decision})
	}
	call.losses.accepted.Store(err == nil)
	return err
}

// declaresDeleting says whether the call's text deletes a file, or a folder above it.
func (r *Run) declaresDeleting(id string) bool {
	return slices.ContainsFunc(r.Accesses, func(a toolcall.Access) bool {
		_, covers := worldpath.BeneathID(strings.TrimSuffix(a.Request.ID, "/"), id)
		return a.Request.Access == checker.Delete && a.Request.ID != "" && covers
	})
}

// currentCall returns the call that a server took on last, or else the run itself.
func (r *Run) currentCall() *Run {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.serving) > 0 {
		return r.serving[len(r.serving)-1]
	}
	return r
}
