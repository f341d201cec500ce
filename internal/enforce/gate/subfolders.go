package gate

import (
	"os"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Subfolders applies the policies in subfolders as every enforcer does, for a command
// that has a judge and keeps no state. It is not safe for concurrent use.
type Subfolders struct{ gate *Gate }

// judgeAlone stands in for the broker, of which the inner policies need only the judge.
type judgeAlone struct {
	inward.Broker
	judge *toolcall.Judge
}

func (j judgeAlone) Judge() *toolcall.Judge { return j.judge }

// OpenSubfolders returns those beneath a judge's root. It must be closed.
func OpenSubfolders(judge *toolcall.Judge) *Subfolders {
	g := &Gate{inward: judgeAlone{judge: judge}}
	g.makeScratch = func() (scratch string, err error) {
		if g.opts.State == "" {
			g.opts.State, err = os.MkdirTemp("", "umwelt-decide")
		}
		return g.opts.State, err
	}
	return &Subfolders{g}
}

// Close removes what has been compiled.
func (s *Subfolders) Close() { _ = os.RemoveAll(s.gate.opts.State) } // it is only a temporary folder

// NarrowCall returns the lowest of a call's decision and theirs.
func (s *Subfolders) NarrowCall(cwd string, result *toolcall.Result) checker.Decision {
	return s.gate.narrowCall(cwd, result)
}

// NarrowAccess returns the lowest of a decision on one access and theirs.
func (s *Subfolders) NarrowAccess(request checker.Request, d checker.Decision) checker.Decision {
	requests := []checker.Request{request}
	if target, isLink := s.gate.Judge().Target(&request); isLink {
		requests = append(requests, target)
	}
	for _, r := range requests {
		d = s.gate.narrowed(d, s.gate.innersOf(&r, false), r, Regular)
	}
	return d
}
