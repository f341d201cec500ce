package gate

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
)

// ErrConditional is what [Run.Dial] says of a host and port whose requests must each be judged.
var ErrConditional = inward.ErrConditional

// Stream is a plain TCP connection that has been allowed. It is cut when the run
// ends, or when a taint or a change of policy lowers its verdict.
type Stream struct {
	net.Conn
	run    *Run
	judged []checker.Request
	// own are the classes that the connection or its call gave the task. They do
	// not count against it, as a fetch that taints does not forbid itself.
	own  []string
	stop func() bool

	mu sync.Mutex
	// verdict is the one with which it was opened, and least the lowest for anything
	// that could be sent over it. Both still held in view and table.
	verdict, least checker.Verdict
	view           *View
	table          *checker.Table
}

// Dial opens a connection to a host and port. The broker decides, counts and logs
// it as one access. One that is not allowed fails with a [*broker.Refusal], or with [ErrConditional].
// mayBeHTTP says that the caller could still read requests from its client instead.
func (r *Run) Dial(ctx context.Context, connect checker.Request, mayBeHTTP bool) (*Stream, error) {
	before, err := r.View()
	if err != nil {
		return nil, err
	}
	owner := r.partOf(connect)
	var conn net.Conn
	var judged []checker.Request
	err = r.gate.withApproval(ctx, owner.person, func() (err error) {
		conn, judged, err = owner.inward.Dial(ctx, connect, mayBeHTTP)
		return err
	})
	r.mayHaveGained()
	owner.mayHaveGained()
	if err != nil {
		return nil, err
	}
	// The verdict that must hold is the one from before any wait for a person or a server.
	return owner.newStream(conn, judged, before.With(func(who *checker.Context) { *who = judged[len(judged)-1].Context })), nil
}

// Accept admits a connection that has come to the run from a host, as an access to
// that host. It closes one that is not allowed.
func (r *Run) Accept(ctx context.Context, connect checker.Request, conn net.Conn) (*Stream, error) {
	before, err := r.View()
	if err == nil {
		err = r.Access(ctx, connect)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	connect.Context = before.Context
	return r.newStream(conn, []checker.Request{connect}, before), nil
}

func (r *Run) newStream(conn net.Conn, judged []checker.Request, opened *View) *Stream {
	s := &Stream{Conn: conn, run: r, judged: judged}
	for i := range judged {
		gained := opened.Table().Taints(&judged[i])
		// A class that the task had already is not the connection's doing.
		s.own = append(s.own, slices.DeleteFunc(slices.Clone(gained), func(class string) bool { return slices.Contains(opened.Context.Task, class) })...)
		if r.Declares(judged[i]) {
			s.own = append(s.own, r.inward.Gained()...)
		}
	}
	d, least := s.decide(opened)
	s.verdict, s.least = max(d.Verdict, checker.Ask), least
	s.stop = context.AfterFunc(r.Context(), func() { _ = conn.Close() })
	return s
}

// decide returns the lowest decision on what was judged, and its lower bound.
func (s *Stream) decide(view *View) (lowest checker.Decision, least checker.Verdict) {
	view = view.With(func(who *checker.Context) {
		who.Task = slices.DeleteFunc(who.Task, func(class string) bool { return slices.Contains(s.own, class) })
	})
	lowest.Verdict, least = checker.Allow, checker.Allow
	for _, request := range s.judged {
		if d := view.Check(request, Regular); d.Verdict < lowest.Verdict {
			lowest = d
		}
		low, _ := view.Bounds(request)
		least = min(least, low)
	}
	return lowest, least
}

// holds cuts the connection if it would no longer be allowed as it was.
func (s *Stream) holds() error {
	view, err := s.run.View()
	if err != nil {
		return errors.Join(err, s.Close())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	table := view.Table()
	if view == s.view && table == s.table {
		return nil
	}
	if d, least := s.decide(view); d.Verdict < s.verdict || least < s.least {
		s.run.Refuse(checker.Connect, d)
		return errors.Join(&broker.Refusal{Control: broker.Egress, Decision: d}, s.Close())
	}
	s.view, s.table = view, table
	return nil
}

func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.Conn.Read(p)
	// The wait may have been long, so the check comes after it.
	if n > 0 {
		if err := s.holds(); err != nil {
			return 0, err
		}
	}
	return n, err
}

func (s *Stream) Write(p []byte) (int, error) {
	if err := s.holds(); err != nil {
		return 0, err
	}
	return s.Conn.Write(p)
}

// CloseWrite says that nothing more will be sent.
func (s *Stream) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return s.Close()
}

// Close ends the connection.
func (s *Stream) Close() error {
	s.stop()
	return s.Conn.Close()
}
