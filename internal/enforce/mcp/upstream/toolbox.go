package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"net"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
)

// A Toolbox stands in for a server: it has tools that umwelt runs itself, confined, as a
// WebAssembly component's functions are. All that a call does is judged as it is done.
type Toolbox interface {
	Tools() []*mcp.Tool
	Call(ctx context.Context, run *gate.Run, name string, args json.RawMessage) *mcp.CallToolResult
}

// serveToolbox returns the way to a server that lists a toolbox's tools. A call needs its run, so it does not go that way.
func serveToolbox(ctx context.Context, box Toolbox, taps *taps) (mcp.Transport, error) {
	server := mcp.NewServer(Self(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	for _, tool := range box.Tools() {
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.New("the call has not been through the gate")
		})
	}
	// Its list comes as any server's does, so that the bounds of 64-bit numbers keep their digits.
	ours, theirs := net.Pipe()
	_, err := server.Connect(context.WithoutCancel(ctx), &mcp.IOTransport{Reader: theirs, Writer: theirs}, nil)
	return frames.New(ours, ours, frames.Handlers{Stray: func([]byte) {}, Edit: taps.rewrite, Sending: taps.sending}), err
}
