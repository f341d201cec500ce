//go:build linux && (amd64 || arm64)

package sandbox

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// maxGained is how many classes a task can gain in one run. Each set of them is tried.
const maxGained = 6

// rules puts the sandbox's questions to the table.
type rules struct {
	judge *toolcall.Judge
	run   *gate.Run
	// view is the gate's, as the task's classes stood at the start.
	view *gate.View
	// contexts holds the context now, then each that a taint could lead to. A
	// file cannot be taken back once it is open, so all of them must allow it.
	contexts []checker.Context
	// approved holds the accesses that came with a call, and the folders above them, with that call's context.
	approved map[approval]checker.Context
	// entered holds the folders for which the table is known to be current, or the error if it is not.
	entered map[string]error
}

type approval struct {
	access checker.Access
	id     string
}

func newRules(run *gate.Run) (*rules, error) {
	view, err := run.View()
	if err != nil {
		return nil, err
	}
	now := view.Context
	r := &rules{judge: view.Judge(), run: run, view: view, entered: map[string]error{}}
	r.approve(run.Declared())
	sources := []string{"file", "exec", "env", "network", "secret"}
	r.contexts = []checker.Context{now}
	var gained []string
	for i := 0; i < len(r.contexts); i++ {
		for _, source := range sources {
			anything := checker.Request{Context: r.contexts[i], Access: checker.AccessTo(source), Type: source, Open: true}
			for _, class := range r.judge.Table().Taints(&anything) {
				if slices.Contains(now.Task, class) || slices.Contains(gained, class) {
					continue
				}
				if gained = append(gained, class); len(gained) > maxGained {
					return nil, fmt.Errorf("the command could gain more than %d classes through `taints`; let the rules share classes", maxGained)
				}
				for _, ctx := range r.contexts {
					ctx.Task = append(slices.Clip(ctx.Task), class)
					r.contexts = append(r.contexts, ctx)
				}
			}
		}
	}
	return r, nil
}

// decide returns the lowest answer in any context. A change can wait for the
// meter, which knows the task's classes by then, so it is judged in today's.
func (r *rules) decide(request checker.Request, check func(*checker.Request) checker.Decision) (lowest checker.Decision) {
	if err := r.enter(&request); err != nil {
		return checker.Decision{Entity: checker.Ref{Type: request.Type, ID: request.ID}, Reason: err.Error()}
	}
	for i, ctx := range r.contexts {
		request.Context = ctx
		if d := check(&request); i == 0 || d.Verdict < lowest.Verdict {
			lowest = d
		}
		if changes(request.Access) {
			break
		}
	}
	if r.inTool(&request) && lowest.Verdict < checker.Allow {
		if d := check(&request); d.Verdict > lowest.Verdict {
			lowest = d
		}
	}
	if lowest.Verdict == checker.Ask && r.approves(request) {
		lowest.Verdict = checker.Allow
	}
	return lowest
}

func (r *rules) approve(accesses []checker.Request) {
	r.approved = map[approval]checker.Context{}
	for _, request := range accesses {
		if request.Type != "file" || request.Open {
			continue
		}
		for id := strings.TrimSuffix(request.ID, "/"); ; id = id[:max(0, strings.LastIndexByte(id, '/'))] {
			if r.approved[approval{request.Access, id}] = request.Context; id == "" {
				break
			}
		}
	}
}

// approval returns the context of the call that came with an access to a file, or to one beneath a folder.
func (r *rules) approval(request checker.Request) (checker.Context, bool) {
	ctx, ok := r.approved[approval{request.Access, strings.TrimSuffix(request.ID, "/")}]
	return ctx, ok && request.Type == "file"
}

func (r *rules) approves(request checker.Request) bool {
	_, ok := r.approval(request)
	return ok
}

// inTool puts a request in the context of the tool whose call came with it, if
// that is not the sandbox's own: a server runs many tools, and a grant may name one.
func (r *rules) inTool(request *checker.Request) bool {
	ctx, ok := r.approval(*request)
	if !ok || ctx.Tool == "" || r.contexts[0].Tool != "" {
		return false
	}
	ctx.Task, ctx.Admitted, ctx.Enforces = r.contexts[0].Task, true, r.contexts[0].Enforces
	request.Context = ctx
	return true
}

// enter brings the table up to date for the folder that a request is about.
func (r *rules) enter(request *checker.Request) error {
	if request.Type != "file" {
		return nil
	}
	folder := path.Dir(request.ID)
	err, known := r.entered[folder]
	if !known {
		var judge *toolcall.Judge
		if judge, err = r.run.Gate().JudgeFor(folder); err == nil {
			r.judge = judge
		}
		r.entered[folder] = err
	}
	return err
}

func (r *rules) check(request *checker.Request) checker.Decision { return r.judge.Check(request) }

func (r *rules) checkLink(request *checker.Request) checker.Decision {
	return r.judge.CheckLink(request)
}

func (r *rules) checkFolder(request *checker.Request) checker.Decision {
	return r.judge.CheckFolder(request)
}

func changes(access checker.Access) bool { return access == checker.Write || access == checker.Delete }

// bounds returns the table's bounds, each at its lowest over the contexts.
func (r *rules) bounds(request checker.Request) (low, high checker.Verdict) {
	if r.enter(&request) != nil {
		return checker.Deny, checker.Deny
	}
	low, high = checker.Allow, checker.Allow
	for _, request.Context = range r.contexts {
		l, h := r.judge.Table().Bounds(&request)
		if low, high = min(low, l), min(high, h); changes(request.Access) {
			break
		}
	}
	if r.inTool(&request) {
		_, h := r.judge.Table().Bounds(&request)
		high = max(high, h)
	}
	if high == checker.Ask && r.approves(request) {
		high = checker.Allow
	}
	return low, high
}

// denial returns a rule that names an entity and certainly denies it.
func (r *rules) denial(request checker.Request) (checker.Decision, bool) {
	for _, request.Context = range r.contexts {
		if d, ok := r.judge.Table().Denial(&request); ok && d.Verdict == checker.Deny {
			return d, true
		}
	}
	return checker.Decision{}, false
}

func (r *rules) denies(request checker.Request) bool {
	_, denied := r.denial(request)
	return denied
}

func (r *rules) limits(request checker.Request) (limits []checker.Limit) {
	for _, request.Context = range r.contexts {
		for _, l := range r.judge.Table().Limits(&request) {
			if !slices.Contains(limits, l) {
				limits = append(limits, l)
			}
		}
	}
	return limits
}

// stateful says whether an access must be recorded with the task.
func (r *rules) stateful(request checker.Request) bool {
	return slices.ContainsFunc(r.limits(request), func(l checker.Limit) bool { return l.Scope() == checker.PerTask }) ||
		slices.ContainsFunc(r.contexts, func(ctx checker.Context) bool {
			request.Context = ctx
			return len(r.judge.Table().Taints(&request)) > 0
		})
}

// permit puts an access to the gate, which counts and logs it.
func (r *rules) permit(request checker.Request, kind gate.Kind) error {
	return r.run.Permit(r.run.Context(), gate.Need{Request: request, Kind: kind})
}

// needed is the least verdict with which a change can still happen.
func (r *rules) needed() checker.Verdict {
	if r.run.CanAsk() {
		return checker.Ask
	}
	return checker.Allow
}

func fileRequest(access checker.Access, id string) checker.Request {
	return checker.Request{Access: access, Type: "file", ID: id}
}

func beneathRequest(access checker.Access, id string) checker.Request {
	if id != "/" {
		id += "/"
	}
	return checker.Request{Access: access, Type: "file", ID: id, Open: true}
}

// refusal is a decision that the sandbox makes for a reason of its own.
func refusal(access checker.Access, entityType, id, reason string) Refusal {
	return Refusal{Access: access, Decision: checker.Decision{Entity: checker.Ref{Type: entityType, ID: id}, Reason: reason}}
}
