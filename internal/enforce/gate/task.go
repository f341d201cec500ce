package gate

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate/client"
	"github.com/umwelt-policy/umwelt/internal/enforce/inward"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// ClientRole says how an enforcer stands to the process that started it. One agent
// is one task, and that process is all that its enforcers have in common.
type ClientRole uint8

const (
	// NoClient is for an enforcer whose agent is not the process that started it.
	NoClient ClientRole = iota
	// LeadsClient is for a hook: its conversation becomes the client's task.
	LeadsClient
	// FollowsClient is for an MCP proxy, which is in the client's task.
	FollowsClient
	// FollowsKnownClient is for a command. It is in the task of a client that has
	// a hook or a proxy, while each that a person runs is a task of its own.
	FollowsKnownClient
)

// findTask settles the name of the gate's task.
func (g *Gate) findTask(ctx context.Context) error {
	role, named := g.opts.Client, g.opts.Conversation != ""
	g.opts.Conversation = cmp.Or(g.opts.Conversation, g.unnamedConversation())
	if role == NoClient || (named && role != LeadsClient) {
		return nil
	}
	process := g.opts.ClientName
	if process == "" {
		process, g.unshared = client.Find()
	}
	if g.unshared != nil {
		return nil //nolint:nilerr // only a name can join the tasks then
	}
	name := inward.ClientPrefix + process
	if named {
		return g.inward.MoveClient(ctx, name, g.opts.Conversation)
	}
	known, err := g.inward.HasClient(ctx, name)
	switch {
	case known || err != nil:
		// This holds for a hook's event with no id too, which must not shed the client's taints.
		g.opts.Conversation = name
		return err
	case role == FollowsClient:
		g.opts.Conversation = name
		return g.inward.AddClient(ctx, name)
	case role == LeadsClient && g.source != nil:
		// The project's task stands in for the conversation that the harness did not name.
		return g.inward.MoveClient(ctx, name, g.opts.Conversation)
	}
	return nil
}

// DescribeClient returns what can be told of the program that started this one.
func DescribeClient() (c harness.Client) {
	c.Argv, c.OnTerminal = client.Describe()
	return c
}

// Unshared returns why the gate could not find its client's task, or nil.
func (g *Gate) Unshared() error { return g.unshared }

// unnamedConversation names the task of a gate that was given no name for it.
func (g *Gate) unnamedConversation() string {
	if g.opts.SharedByProject && g.source != nil {
		return "unnamed:" + g.source.Root()
	}
	return "run " + rand.Text()
}

// Conversation returns the name of the task.
func (g *Gate) Conversation() string { return g.opts.Conversation }

// Who returns the context in which the gate's agent uses a tool, or none.
func (g *Gate) Who(tool string) checker.Context {
	who := checker.Context{Principal: g.opts.Principal, Mode: g.opts.Mode, Tool: tool}
	if g.opts.Confines {
		who.Enforces = checker.ProcessCaps
	}
	return who
}

// Exists fails if the world lacks the principal, the mode or the tool of a context.
func (g *Gate) Exists(who checker.Context) error {
	if err := g.Err(); err != nil {
		return err
	}
	for _, ref := range []checker.Ref{{Type: "principal", ID: who.Principal}, {Type: "mode", ID: who.Mode}, {Type: "tool", ID: who.Tool}} {
		if ref.ID != "" && !g.Judge().Table().Exists(ref.Type, ref.ID) {
			return fmt.Errorf("there is no %s %q in the world: list it there, or name another", ref.Type, ref.ID)
		}
	}
	return nil
}

// AddRequest adds a person's own words to what `:requested` sees.
func (g *Gate) AddRequest(ctx context.Context, text string) error {
	return g.inward.AddRequest(ctx, g.Conversation(), text)
}
