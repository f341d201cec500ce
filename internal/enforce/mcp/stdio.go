package mcpproxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
)

// Once a connection ends, the requests under way get drainTime for each next
// answer. The first gets firstDrainTime, since the server may still be starting.
const drainTime, firstDrainTime = 5 * time.Second, 10 * time.Second

// ServeStdio serves one client until it leaves or ctx ends. It is an error if the server goes first.
func (p *Proxy) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	l := p.newLink(ctx, false)
	defer l.close()
	stdio := &stdio{in: in, out: bulkWriter{p.bulk, out}, open: map[jsonrpc.ID]*mcp.RequestExtra{}, cancelled: map[jsonrpc.ID]bool{}, turns: &l.turns}
	session, err := l.server.Connect(ctx, stdio, nil)
	if err != nil {
		return err
	}
	left := make(chan error, 1)
	go func() { left <- session.Wait() }()
	select {
	case <-ctx.Done():
		return nil
	case err := <-left:
		if l.ctx.Err() == nil || ctx.Err() != nil {
			return err
		}
	case <-l.ctx.Done():
		if ctx.Err() != nil {
			return nil
		}
		stdio.drain()
	}
	return context.Cause(l.ctx)
}

// stdio is the client's connection. It answers a line that is not a message, and
// lets the requests that came before the end of the input finish.
type stdio struct {
	mcp.Connection
	in  io.Reader
	out io.WriteCloser

	turns *turns

	mu   sync.Mutex
	open map[jsonrpc.ID]*mcp.RequestExtra
	// cancelled has an entry for each open request outside a batch. The SDK would answer one that was cancelled.
	cancelled map[jsonrpc.ID]bool
	answers   int
}

// Connect implements [mcp.Transport].
func (s *stdio) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	var conn *frames.Conn
	stray := func([]byte) {
		// If the client has left, the next read says so.
		_ = conn.WriteLine(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":null,"error":{"code":%d,"message":"the line is not a JSON-RPC message"}}`, jsonrpc.CodeParseError))
	}
	conn = frames.New(s.in, s.out, frames.Handlers{Stray: stray, Take: s.note})
	s.Connection, err = conn.Connect(ctx)
	return s, err
}

func (s *stdio) note(r *jsonrpc.Request) (taken bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var p mcp.CancelledParams
	if r.IsCall() {
		s.cancelled[r.ID] = false
	} else if r.Method == "notifications/cancelled" && json.Unmarshal(r.Params, &p) == nil {
		id, _ := jsonrpc.MakeID(p.RequestID) // what is no id is not open
		if _, open := s.cancelled[id]; open {
			s.cancelled[id] = true
		}
	}
	return false
}

func (s *stdio) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := s.Connection.Read(ctx)
	if errors.Is(err, io.EOF) {
		s.drain()
	}
	if r, ok := message.(*jsonrpc.Request); ok && r.IsCall() && r.Method != "subscriptions/listen" {
		s.mu.Lock()
		defer s.mu.Unlock()
		extra := &mcp.RequestExtra{}
		if r.Method == "tools/call" || r.Method == "resources/read" || r.Method == "prompts/get" {
			s.turns.give(extra)
		}
		r.Extra, s.open[r.ID] = extra, extra
	}
	return message, err
}

func (s *stdio) Write(ctx context.Context, message jsonrpc.Message) error {
	r, ok := message.(*jsonrpc.Response)
	if !ok {
		return s.Connection.Write(ctx, message)
	}
	s.mu.Lock()
	cancelled := s.cancelled[r.ID]
	delete(s.cancelled, r.ID)
	s.turns.take(s.open[r.ID]).pass() // the SDK may have refused it itself
	s.mu.Unlock()
	var err error
	if !cancelled {
		err = s.Connection.Write(ctx, message)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open, r.ID)
	s.answers++
	return err
}

func (s *stdio) drain() {
	for seen, end := 0, time.Now().Add(firstDrainTime); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		s.mu.Lock()
		open, answers := len(s.open), s.answers
		s.mu.Unlock()
		if open == 0 {
			return
		} else if answers > seen {
			seen, end = answers, time.Now().Add(drainTime)
		}
	}
}
