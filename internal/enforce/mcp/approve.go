package mcpproxy

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

// maxQuestion is the length, in bytes, of the longest question that is put to a
// client's user. A longer one waits in the approvals queue, where it is shown whole.
const maxQuestion = 256 << 10

func takesForms(can *mcp.ClientCapabilities) bool {
	return can.Elicitation != nil && (can.Elicitation.Form != nil || can.Elicitation.URL == nil)
}

// person returns the user of a request's client, or nil if the client cannot ask.
func (l *link) person(f *flight) *gate.Person {
	if f == nil || !takesForms(f.current().can) {
		return nil
	}
	return &gate.Person{Name: "the MCP client's user", Ask: func(ctx context.Context, a broker.Approval) gate.Reply {
		question := "umwelt needs your approval. Accept to allow this once, or decline.\n\n" + gate.Describe(a)
		if len(question) > maxQuestion {
			return gate.Silence
		}
		response, err := f.ask(ctx, &mcp.ElicitParams{
			Mode: "form", Message: l.gate.Scrubber().String(question),
			RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}},
		})
		answer, ok := response.(*mcp.ElicitResult)
		if err != nil || !ok || answer == nil {
			return gate.Silence
		}
		// Any other action, such as closing the question, is silence.
		return map[string]gate.Reply{"accept": gate.Yes, "decline": gate.No}[answer.Action]
	}}
}
