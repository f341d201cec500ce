package mcpproxy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const (
	// maxAsks is how often one call is put to a person, if what it would do keeps changing.
	maxAsks = 3
	// maxShownBytes and maxShownLines bound each argument and each list in a question.
	maxShownBytes = 2000
	maxShownLines = 40
)

func takesForms(can *mcp.ClientCapabilities) bool {
	return can.Elicitation != nil && (can.Elicitation.Form != nil || can.Elicitation.URL == nil)
}

// approved runs decide, and again once the client's user has answered what it
// parked. Without an answer the refusal stands, and the call stays in the queue.
// The approval's id never leaves this function, so no other answer can reach it.
func (l *link) approved(ctx context.Context, f *flight, decide func() error) error {
	err := decide()
	for range maxAsks {
		approval, ok := l.parked(ctx, err)
		if !ok || f == nil || !takesForms(f.current().can) {
			break
		}
		yes, answered := l.confirm(ctx, f, approval)
		if !answered {
			break
		}
		err = l.settle(ctx, approval, yes, decide)
	}
	return err
}

// parked returns the approval for which a refusal waits.
func (l *link) parked(ctx context.Context, err error) (broker.Approval, bool) {
	refusal, ok := errors.AsType[*broker.Refusal](err)
	if !ok || refusal.Verdict != checker.Ask || refusal.Approval == "" {
		return broker.Approval{}, false
	}
	approval, gone := l.gate.Broker.Approval(ctx, refusal.Approval)
	return approval, gone == nil
}

// settle records a person's answer, never more than once, and decides again.
func (l *link) settle(ctx context.Context, shown broker.Approval, yes bool, decide func() error) error {
	l.answering.Lock()
	defer l.answering.Unlock()
	answer := broker.Answer{Approve: yes, By: "the MCP client's user"}
	if l.gate.Broker.Answer(ctx, shown.ID, answer) == nil {
		return decide()
	}
	// Equal calls share one place in the queue, and another has been answered first.
	if !yes {
		return errors.New("denied [elevation]: a person denied it")
	}
	err := decide()
	if again, ok := l.parked(ctx, err); ok && sameQuestion(again, shown) && l.gate.Broker.Answer(ctx, again.ID, answer) == nil {
		return decide()
	}
	return err
}

func sameQuestion(a, b broker.Approval) bool {
	return slices.Equal(a.Accesses, b.Accesses) && slices.Equal(a.Unknown, b.Unknown) && slices.Equal(a.Reasons, b.Reasons) && bytes.Equal(a.Call.Args, b.Call.Args)
}

// confirm puts a parked call to the client's user.
func (l *link) confirm(ctx context.Context, f *flight, a broker.Approval) (yes, answered bool) {
	response, err := f.ask(ctx, &mcp.ElicitParams{
		Mode: "form", Message: l.gate.Text(describe(a)),
		RequestedSchema: map[string]any{"type": "object", "properties": map[string]any{}},
	})
	answer, ok := response.(*mcp.ElicitResult)
	if err != nil || !ok || answer == nil {
		return false, false
	}
	return answer.Action == "accept", answer.Action == "accept" || answer.Action == "decline"
}

// describe words a parked call for a person. The agent wrote its text, which must not pass for a line of ours.
func describe(a broker.Approval) string {
	var b strings.Builder
	b.WriteString("umwelt needs your approval. Accept to allow this once, or decline.\n")
	section := func(title string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&b, "\n%s:\n", title)
		}
		for i, line := range lines {
			if i == maxShownLines {
				fmt.Fprintf(&b, "  and %d more\n", len(lines)-i)
				break
			}
			if more := len(line) - maxShownBytes; more > 0 {
				line = fmt.Sprintf("%s… and %d more bytes", strings.ToValidUTF8(line[:maxShownBytes], ""), more)
			}
			fmt.Fprintf(&b, "  %s\n", diag.Printable(line))
		}
	}
	if a.Call.Tool != "" {
		section("Tool", []string{a.Call.Tool})
	}
	args, _ := toolcall.ParseArgs(a.Call.Args) // the broker has read them
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(args)) {
		lines = append(lines, fmt.Sprintf("%s: %s", name, args[name]))
	}
	section("Arguments", lines)
	section("It would", a.Accesses)
	section("Not known ahead", a.Unknown)
	section("Why you are asked", a.Reasons)
	return b.String()
}
