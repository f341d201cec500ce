// Package mcpproxy puts an MCP server behind the broker. Call [New], then
// [Proxy.ServeStdio] or [Proxy.Serve].
//
// The proxy is a server to its client and a client to its server, and relays
// no message as it came: what it does not know has no way through.
package mcpproxy

import (
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/upstream"
)

// Proxy stands for one server, under one task.
type Proxy struct {
	gate   *gate.Gate
	target upstream.Target
	// dir is the server's working folder, from which its relative paths start.
	dir string
	// broken holds the pins that a tool has failed to match. Changing back does not mend one.
	broken sync.Map
	// bulk holds the large values of results that are on their way to a client.
	bulk *frames.Bulk
	// started is when the proxy was made.
	started time.Time
}

// New returns a proxy. Each client's session gets a server of its own, and all share the gate's task.
func New(g *gate.Gate, target upstream.Target) (*Proxy, error) {
	// Each start of the server is refused too, but by then only the client would hear of it.
	if !target.Sandbox && !target.IsComponent && target.URL == "" {
		if err := upstream.Unconfined(g); err != nil {
			return nil, err
		}
	}
	dir, err := os.Getwd()
	return &Proxy{gate: g, target: target, dir: dir, bulk: frames.NewBulk(), started: time.Now()}, err
}

// warn tells the operator something that the client must not learn.
func (p *Proxy) warn(format string, args ...any) {
	fmt.Fprintln(p.target.Stderr, "umwelt:", diag.Printable(p.gate.Scrubber().String(fmt.Sprintf(format, args...))))
}
