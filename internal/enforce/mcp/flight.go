//nolint:staticcheck // The newest revision deprecates sampling, roots and logging, which peers still use.
package mcpproxy

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

const (
	// maxFlights is how many requests of one client may be under way, those that wait for its input included.
	maxFlights = 1024
	// inputTime is how long a client may take over a question.
	inputTime = broker.DefaultApprovalTTL
	// progressLag is the head start that the last notifications get on an answer. Those from
	// a URL may come after it, and the TypeScript client drops those that it reads along with it.
	progressLag = 10 * time.Millisecond
	// inputKey names the one question of an "input required" result.
	inputKey = "input"
)

// caller is one request of the client.
type caller struct {
	// ctx ends with the request's handler, and written once its answer has gone out.
	ctx, written context.Context
	session      *mcp.ServerSession
	can          *mcp.ClientCapabilities
	sessionless  bool
	meta         mcp.Meta
	turn         *turn
}

func newCaller(ctx context.Context, req mcp.Request) *caller {
	c := &caller{ctx: ctx}
	c.session, _ = req.GetSession().(*mcp.ServerSession)
	if r, ok := req.(*mcp.ServerRequest[*mcp.InitializeParams]); ok {
		c.can = r.Params.Capabilities
	} else if r, ok := req.(interface {
		ClientCapabilities() *mcp.ClientCapabilities
		ProtocolVersion() string
	}); ok {
		c.can, c.sessionless = r.ClientCapabilities(), r.ProtocolVersion() >= upstream.Sessionless
	}
	c.can = cmp.Or(c.can, &mcp.ClientCapabilities{})
	if params := reflect.ValueOf(req.GetParams()); params.IsValid() && !params.IsNil() {
		c.meta = req.GetParams().GetMeta()
	}
	return c
}

// ask puts a question to a client that has a session.
func (c *caller) ask(ctx context.Context, input mcp.InputRequest) (mcp.InputResponse, error) {
	// The request's values say on which HTTP stream the question travels.
	routed, cancel := context.WithCancel(context.WithoutCancel(c.ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	switch p := input.(type) {
	case *mcp.ElicitParams:
		return c.session.Elicit(routed, p)
	case *mcp.CreateMessageWithToolsParams:
		return c.session.CreateMessageWithTools(routed, p)
	case *mcp.ListRootsParams:
		return c.session.ListRoots(routed, p)
	}
	return nil, fmt.Errorf("a client cannot be asked a %T", input)
}

// flight is a call, a read or a prompt from its start to its result. A client
// without a session answers a question by making its request again. The flight
// waits meanwhile, so the retry resumes it: nothing is judged or run twice.
type flight struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	// id is the flight's progress token with the server, and request what it was started for.
	id, request string
	questions   chan *question
	done        chan struct{}
	result      mcp.Result
	err         error

	mu     sync.Mutex
	caller *caller
	// parked is the question that the client holds, and state the secret that it must show with its answer.
	parked *question
	state  string
	// heard is when the server last gave a sign of life. It is zero unless the request is with the server.
	heard  time.Time
	asking int
}

type question struct {
	input  mcp.InputRequest
	answer chan mcp.InputResponse
}

type flightKey struct{}

// retry is what a client adds to a request that it makes again.
type retry struct {
	state     string
	responses mcp.InputResponseMap
}

// requestText is the same for two requests only if they ask for the same thing.
func requestText(method, name string, args any) string {
	data, _ := json.Marshal(args) // they have just been decoded
	return fmt.Sprintf("%s %q %s", method, name, data)
}

// fly starts or resumes a flight, and waits for its result or its next question,
// which asks wraps as a result.
func (l *link) fly(c *caller, request string, again retry, work func(*flight) (mcp.Result, error), asks func(mcp.InputRequestMap, string) mcp.Result) (mcp.Result, error) {
	var f *flight
	var q *question
	var err error
	if again.state == "" {
		f, err = l.launch(c, request, work)
	} else {
		c.turn.pass() // its flight has had one
		if f, q, err = l.resume(c, request, again.state); err == nil && again.responses[inputKey] != nil {
			q.answer <- again.responses[inputKey]
			q = nil
		}
	}
	if err != nil {
		return nil, err
	}
	if q == nil {
		select {
		case q = <-f.questions:
		case <-f.done:
			l.land(f)
			return f.result, f.err
		case <-c.ctx.Done():
			f.cancel(context.Cause(c.ctx))
			<-f.done
			l.land(f)
			return f.result, f.err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.parked, f.state = q, rand.Text()
	return asks(mcp.InputRequestMap{inputKey: q.input}, f.state), nil
}

func (l *link) launch(c *caller, request string, work func(*flight) (mcp.Result, error)) (*flight, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.flights) == maxFlights {
		return nil, fmt.Errorf("umwelt: %d requests are already under way", maxFlights)
	}
	f := &flight{id: rand.Text(), request: request, caller: c, questions: make(chan *question), done: make(chan struct{})}
	f.ctx, f.cancel = context.WithCancelCause(l.ctx)
	l.flights = append(l.flights, f)
	go func() {
		growStack()
		f.result, f.err = work(f)
		close(f.done)
		// The result is kept for a client that is still away with a question.
		select {
		case <-f.ctx.Done():
		case <-time.After(inputTime):
		}
		l.land(f)
	}()
	return f, nil
}

func (l *link) land(f *flight) {
	f.cancel(nil)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flights = slices.DeleteFunc(l.flights, func(other *flight) bool { return other == f })
}

// resume finds the flight that a request state was issued for, and uses the state up.
func (l *link) resume(c *caller, request, state string) (*flight, *question, error) {
	var q *question
	f := l.find(func(f *flight) bool {
		if f.state != state || f.request != request {
			return false
		}
		q, f.parked, f.state, f.caller = f.parked, nil, "", c
		return true
	})
	if f == nil {
		return nil, nil, invalid("the request state is not that of this request, or has been used or has expired; make the request anew")
	}
	return f, q, nil
}

// find returns the newest flight that matches, or nil. The flight is locked while it is tested.
func (l *link) find(matches func(*flight) bool) *flight {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range slices.Backward(l.flights) {
		f.mu.Lock()
		found := matches(f)
		f.mu.Unlock()
		if found {
			return f
		}
	}
	return nil
}

// waits reports whether the request is with the server. The flight must be locked.
func (f *flight) waits() bool { return !f.heard.IsZero() }

func (f *flight) current() *caller {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.caller
}

func (f *flight) setHeard(at time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.heard = at
}

// note records a sign of life, and a change in the number of open questions.
func (f *flight) note(asking int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.asking += asking
	if f.waits() {
		f.heard = time.Now()
	}
}

// ask puts a question to the client, in whichever way its revision has.
func (f *flight) ask(ctx context.Context, input mcp.InputRequest) (mcp.InputResponse, error) {
	f.current().turn.pass()
	f.note(+1)
	defer f.note(-1)
	ctx, cancel := context.WithTimeoutCause(ctx, inputTime, errors.New("the client did not answer in time"))
	defer cancel()
	defer context.AfterFunc(f.ctx, cancel)()
	if c := f.current(); !c.sessionless {
		return c.ask(ctx, input)
	}
	q := &question{input, make(chan mcp.InputResponse, 1)}
	for questions := f.questions; ; questions = nil {
		select {
		case questions <- q:
		case answer := <-q.answer:
			return answer, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// forward makes a flight's request of the server, and gives up if the server stays silent for too long.
func forward[R any](ctx context.Context, l *link, f *flight, send func(context.Context, mcp.Meta) (*R, error)) (*R, error) {
	meta, c := mcp.Meta{}, f.current()
	if c.meta["progressToken"] != nil {
		meta["progressToken"] = f.id
	}
	if err := l.passLogLevel(ctx, c, meta); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(context.WithValue(ctx, flightKey{}, f))
	defer cancel(nil)
	start := time.Now()
	f.setHeard(start)
	defer f.setHeard(time.Time{})
	defer f.watch(cancel, l.target.Timeout)()

	type outcome struct {
		result *R
		err    error
	}
	// A write to a server that has stopped reading ignores its context.
	sent := make(chan outcome, 1)
	go func() {
		growStack()
		c.turn.pass()
		result, err := send(ctx, meta)
		sent <- outcome{result, err}
	}()
	var got outcome
	select {
	case got = <-sent:
	case <-ctx.Done():
	}
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	f.mu.Lock()
	spoke := f.heard.After(start)
	f.mu.Unlock()
	if len(meta) > 0 && (spoke || l.target.URL != "") {
		time.Sleep(progressLag)
	}
	if told := upstream.Answered(got.err); told != nil && told.Code == mcp.CodeURLElicitationRequired {
		return nil, l.vetVisits(ctx, told)
	}
	return got.result, got.err
}

// watch cancels a request once the server has been silent for so long, until stop is called.
func (f *flight) watch(cancel context.CancelCauseFunc, limit time.Duration) (stop func()) {
	// The lock keeps the timer from being used before it is set, or after it is stopped.
	f.mu.Lock()
	defer f.mu.Unlock()
	var timer *time.Timer
	timer = time.AfterFunc(limit, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		switch left := limit - time.Since(f.heard); {
		case timer == nil:
		case f.asking > 0:
			timer.Reset(limit)
		case left > 0:
			timer.Reset(left)
		default:
			cancel(upstream.Silent(limit))
		}
	})
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// growStack gives a new goroutine the stack that a request needs, while there is nothing on
// it to move. To double it time and again, deep in SQLite or JSON, costs a good part of a call.
//
//go:noinline
func growStack() {
	var room [20 << 10]byte
	runtime.KeepAlive(&room)
}
