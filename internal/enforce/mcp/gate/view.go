package gate

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// View is what the task may know of at one moment. It counts and logs nothing.
type View struct {
	gate    *Gate
	context checker.Context
}

// ErrRevoked is the error of [Gate.Look] once the task has been revoked.
var ErrRevoked = errors.New("umwelt: the task has been revoked")

// Look brings the table up to date.
func (g *Gate) Look(ctx context.Context) (*View, error) {
	if err := g.update(g.reopen); err != nil {
		return nil, err
	}
	task, err := g.Broker.TaskOf(ctx, g.Handle)
	if err != nil {
		return nil, err
	}
	if task.Revoked {
		return nil, ErrRevoked
	}
	return &View{g, checker.Context{
		Principal: task.Principal, Mode: task.Mode, Task: task.Taints, Enforces: checker.Counters | checker.Taints,
	}}, nil
}

// In returns the view from inside a tool that is running.
func (v *View) In(tool string) *View {
	inside := *v
	inside.context.Tool, inside.context.Admitted = tool, true
	return &inside
}

// Stamp differs between two views that may show different things.
func (v *View) Stamp() string { return v.Table().Digest() + " " + strings.Join(v.context.Task, " ") }

// Table returns the table in force.
func (v *View) Table() *checker.Table { return v.gate.Broker.Judge().Table() }

// Root returns the world's root folder.
func (v *View) Root() string { return v.gate.Broker.Judge().Root() }

// HasTool reports whether a tool could be allowed. One that a taint has taken
// away stays, so that its denial can say why.
func (v *View) HasTool(name string) bool {
	r := checker.Request{Context: v.context, Access: checker.Use, Type: "tool", ID: name}
	r.Tool = name
	if _, high := v.Table().Bounds(&r); high > checker.Deny {
		return true
	}
	r.Task = nil
	_, high := v.Table().Bounds(&r)
	return high > checker.Deny
}

// Untainted returns the view that the task had before it gained any class.
func (v *View) Untainted() *View {
	clean := *v
	clean.context.Task = nil
	return &clean
}

// Verdict decides an access by the table alone. For an open id it is the best that any ending gets.
func (v *View) Verdict(r checker.Request) checker.Verdict {
	r.Context = v.context
	judge := v.gate.Broker.Judge()
	if r.Open {
		_, high := judge.Table().Bounds(&r)
		return high
	}
	if r.Type == "file" {
		var ok bool
		if judge, ok = v.judgeOf(r.ID); !ok {
			return checker.Deny
		}
	}
	return judge.Check(&r).Verdict
}

// Sees reports whether an access is allowed, or could be approved.
func (v *View) Sees(r checker.Request) bool { return v.Verdict(r) > checker.Deny }

// judgeOf returns a judge that is current for a file and for the one that it leads to.
func (v *View) judgeOf(id string) (*toolcall.Judge, bool) {
	judge, err := v.gate.enter(path.Dir(id))
	if err != nil {
		return nil, false
	}
	if at, ok := judge.Path(id); ok {
		if target, ok := judge.ID(at); ok && target != id {
			judge, err = v.gate.enter(path.Dir(target))
		}
	}
	return judge, err == nil
}

// Read returns the access that reading an absolute, clean path makes. Its id
// keeps the links on the way, so that the name given is judged too.
func (v *View) Read(file string) (checker.Request, bool) {
	judge := v.gate.Broker.Judge()
	id, ok := judge.ID(file)
	if rel, err := filepath.Rel(judge.Root(), file); ok && err == nil && filepath.IsLocal(rel) {
		given := path.Join("/", filepath.ToSlash(rel))
		if at, placed := judge.Path(given); placed && at == file && !v.mounted(id) {
			id = given
		}
	}
	return checker.Request{Access: checker.Read, Type: "file", ID: id}, ok
}

func (v *View) mounted(id string) bool {
	for _, m := range v.Table().Mounts() {
		if strings.HasPrefix(id+"/", strings.TrimSuffix(m.At, "/")+"/") {
			return true
		}
	}
	return false
}

// Shows reports whether a listing may name the file or folder at an absolute, clean path.
func (v *View) Shows(file string) bool {
	r, ok := v.Read(file)
	if !ok {
		return false
	}
	if info, err := os.Stat(file); err != nil || !info.IsDir() {
		return v.Sees(r)
	}
	judge, ok := v.judgeOf(r.ID)
	if !ok {
		return false
	}
	r.Context = v.context
	target := r
	target.ID, _ = judge.ID(file)
	return judge.CheckFolder(&r).Verdict > checker.Deny && (target.ID == r.ID || judge.CheckFolder(&target).Verdict > checker.Deny)
}

// Lister returns [View.Shows] for the many files of one listing. It resolves each folder only once.
func (v *View) Lister() func(file string) bool {
	folders := map[string]string{}
	return func(file string) bool {
		dir, name := filepath.Split(file)
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() || v.mountsFile(name) {
			return v.Shows(file)
		}
		folder, known := folders[dir]
		if !known {
			if r, ok := v.Read(file); ok {
				if _, ok := v.judgeOf(r.ID); ok {
					folder = path.Dir(r.ID)
				}
			}
			folders[dir] = folder
		}
		r := checker.Request{Context: v.context, Access: checker.Read, Type: "file", ID: path.Join(folder, name)}
		return folder != "" && v.gate.Broker.Judge().Check(&r).Verdict > checker.Deny
	}
}

// mountsFile reports whether a projection may give a file of that name an id outside its folder's.
func (v *View) mountsFile(name string) bool {
	return slices.ContainsFunc(v.Table().Mounts(), func(m checker.Mount) bool { return path.Base(m.Root) == name })
}

// veil takes out of a refusal the name of a hidden file that the call reached
// without naming it, beneath a folder or behind a link. The audit log has it.
func (v *View) veil(err error, call broker.Call) error {
	refusal, ok := errors.AsType[*broker.Refusal](err)
	if !ok || refusal.Entity.Type != "file" {
		return err
	}
	id := refusal.Entity.ID
	shown := v.Sees(checker.Request{Access: checker.Read, Type: "file", ID: id})
	if at, placed := v.gate.Broker.Judge().Path(id); placed {
		shown = v.Shows(at) // a folder is hidden with its files
	}
	if shown || strings.Contains(string(call.Args), strings.TrimPrefix(id, "/")) {
		return err
	}
	veiled := *refusal
	veiled.Entity, veiled.Reason = checker.Ref{}, "the call reaches a hidden file: "+strings.ReplaceAll(refusal.Reason, strconv.Quote(id), "it")
	return &veiled
}
