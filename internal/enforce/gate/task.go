package gate

import (
	"context"
	"crypto/rand"
	"fmt"

	"github.com/umwelt-policy/umwelt/checker"
)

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
