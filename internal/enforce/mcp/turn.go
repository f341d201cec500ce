package mcpproxy

import (
	"context"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// maxTurn is how long one request can hold up those behind it.
const maxTurn = 30 * time.Second

// turn is a request's place in the order in which a client wrote them. The SDK
// handles each on a goroutine of its own, so without turns a read could overtake
// the write before it, and a cap would admit calls at random. A nil turn is no place.
type turn struct {
	before context.Context
	end    context.CancelFunc
}

// turns carries turns from the connection to the handlers, by the one thing that the SDK hands through.
type turns struct {
	mu      sync.Mutex
	last    context.Context
	waiting map[*mcp.RequestExtra]*turn
}

func (q *turns) give(request *mcp.RequestExtra) {
	q.mu.Lock()
	defer q.mu.Unlock()
	t := &turn{before: q.last}
	q.last, t.end = context.WithTimeout(context.Background(), maxTurn)
	if q.waiting == nil {
		q.waiting = map[*mcp.RequestExtra]*turn{}
	}
	q.waiting[request] = t
}

func (q *turns) take(request *mcp.RequestExtra) *turn {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer delete(q.waiting, request)
	return q.waiting[request]
}

// await returns once the earlier requests are with the server, with a person, or answered.
func (t *turn) await(ctx context.Context) {
	if t != nil && t.before != nil {
		select {
		case <-t.before.Done():
		case <-ctx.Done():
		}
	}
}

// pass lets the next request go, as soon as the earlier ones have.
func (t *turn) pass() {
	if t != nil && t.before != nil {
		context.AfterFunc(t.before, t.end)
	} else if t != nil {
		t.end()
	}
}
