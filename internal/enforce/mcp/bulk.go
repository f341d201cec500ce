package mcpproxy

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/scrub"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

// unsentTime is how long a large value outlives its request, if it was withheld or the client has left.
const unsentTime = 10 * time.Second

// keeping returns a context in which the large values of a flight's result go past the SDK.
// They are masked now, since later only their tickets are seen.
func (l *link) keeping(ctx context.Context, f *flight) context.Context {
	return upstream.Keeping(ctx, func(key string, value []byte) []byte {
		ticket := l.bulk.Keep(scrub.Value(l.gate, key, value))
		context.AfterFunc(f.ctx, func() {
			// The flight has landed, and its last request ends once the answer has been written.
			context.AfterFunc(f.current().written, func() { time.AfterFunc(unsentTime, func() { l.bulk.Take(ticket) }) })
		})
		return []byte(ticket)
	})
}

// bulkWriter writes to a client, with the large values put back.
type bulkWriter struct {
	bulk *frames.Bulk
	w    io.Writer
}

func (b bulkWriter) Write(message []byte) (int, error) { return b.bulk.Write(b.w, message) }

// Close leaves the client's stream open.
func (bulkWriter) Close() error { return nil }

// bulkResponse is bulkWriter for HTTP.
type bulkResponse struct {
	http.ResponseWriter
	bulk *frames.Bulk
}

func (b bulkResponse) Write(message []byte) (int, error) {
	return b.bulk.Write(b.ResponseWriter, message)
}

// Unwrap lets the SDK flush.
func (b bulkResponse) Unwrap() http.ResponseWriter { return b.ResponseWriter }
