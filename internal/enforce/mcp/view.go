package mcpproxy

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
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// look returns what the client may know of now. What needs approval is shown,
// since a call can always be parked for a person.
func (p *Proxy) look(ctx context.Context) (*gate.View, error) {
	if err := p.gate.Recheck(); err != nil {
		return nil, err
	}
	return p.gate.View(ctx, true)
}

// sees says whether an access is allowed, or could be approved.
func sees(v *gate.View, r checker.Request) bool { return v.Possible(r, gate.Regular) }

// untainted returns the view that the task had before it gained any class.
func untainted(v *gate.View) *gate.View {
	return v.With(func(who *checker.Context) { who.Task = nil })
}

// hasTool says whether a tool could be allowed. One that a taint has taken away
// stays, so that its denial can say why.
func hasTool(v *gate.View, name string) bool {
	calling := v.With(func(who *checker.Context) { who.Tool = name })
	return slices.ContainsFunc([]*gate.View{calling, untainted(calling)}, func(v *gate.View) bool {
		_, best := v.Bounds(checker.Request{Access: checker.Use, Type: "tool", ID: name})
		return best > checker.Deny
	})
}

// readOf returns the access that reading an absolute, clean path makes. Its id
// keeps the links on the way, so that the name given is judged too.
func readOf(v *gate.View, file string) (checker.Request, bool) {
	judge := v.Judge()
	id, inWorld := judge.ID(file)
	_, _, projected := worldpath.MountOf(judge.Table().Mounts(), id)
	rel, inRoot := worldpath.Rel(judge.Root(), file)
	if inWorld && !projected && inRoot {
		given := path.Join("/", filepath.ToSlash(rel))
		if at, placed := judge.Path(given); placed && at == file {
			id = given
		}
	}
	return gate.File(checker.Read, id), inWorld
}

// shows says whether a listing may name what is at an absolute, clean path.
func shows(v *gate.View, file string) bool {
	read, inWorld := readOf(v, file)
	kind := gate.Regular
	if info, err := os.Lstat(file); err == nil {
		kind = gate.KindOf(info.Mode())
	}
	return inWorld && v.Shows(read.ID, kind)
}

// withoutHiddenName takes out of a refusal the name of a hidden file that the call
// reached without naming it, beneath a folder or behind a link. The audit log has it.
func withoutHiddenName(v *gate.View, err error, args []byte) error {
	refusal, refused := errors.AsType[*broker.Refusal](err)
	if !refused || refusal.Entity.Type != "file" {
		return err
	}
	id := refusal.Entity.ID
	at, placed := v.Judge().Path(id)
	if (placed && shows(v, at)) || strings.Contains(string(args), strings.TrimPrefix(id, "/")) {
		return err
	}
	vague := *refusal
	vague.Entity, vague.Reason = checker.Ref{}, "the call reaches a hidden file: "+strings.ReplaceAll(refusal.Reason, strconv.Quote(id), "it")
	return &vague
}
