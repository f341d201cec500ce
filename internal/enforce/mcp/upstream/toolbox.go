package upstream

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// A Toolbox stands in for a server: it has tools that umwelt runs itself, confined, as a
// WebAssembly component's functions are. All that a call does is judged as it is done.
type Toolbox interface {
	Tools() []*mcp.Tool
	Call(ctx context.Context, run *gate.Run, name string, args json.RawMessage) *mcp.CallToolResult
}

// serveToolbox returns the way to a server that lists a toolbox's tools. A call needs its run, so it does not go that way.
func serveToolbox(ctx context.Context, box Toolbox) (mcp.Transport, error) {
	server := mcp.NewServer(Self(), &mcp.ServerOptions{Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}}})
	for _, tool := range box.Tools() {
		server.AddTool(tool, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return nil, errors.New("the call has not been through the gate")
		})
	}
	ours, theirs := mcp.NewInMemoryTransports()
	_, err := server.Connect(context.WithoutCancel(ctx), theirs, nil)
	return ours, err
}
