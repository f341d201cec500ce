package transcript

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/toolcall"
)

const claudeName = "claude-code"

// claudeLine is a line of Claude Code's. The model's holds calls, and the user's their results.
type claudeLine struct {
	SessionID      string `json:"sessionId"`
	Cwd            string `json:"cwd"`
	PermissionMode string `json:"permissionMode"`
	// Agent is the type of the sub-agent that made the calls.
	Agent   string `json:"attributionAgent"`
	Message struct {
		Content []claudeBlock `json:"content"`
	} `json:"message"`
	// Older versions write neither of these.
	DenialKind string `json:"toolDenialKind"`
	Permission struct {
		Decision   string `json:"decision"`
		Source     string `json:"source"`
		ReasonType string `json:"reasonType"`
	} `json:"permissionDecision"`
}

type claudeBlock struct {
	Type  string          `json:"type"`
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input"`

	CallID  string          `json:"tool_use_id"`
	IsError bool            `json:"is_error"`
	Content json.RawMessage `json:"content"`
}

func (v *conversation) readClaude(l *line) {
	v.mode = cmp.Or(l.PermissionMode, v.mode)
	// Its other kinds of line repeat what was sent to the model.
	if l.Type != "user" && l.Type != "assistant" {
		return
	}
	v.id = cmp.Or(l.SessionID, v.id)
	v.enter(claudeName, cmp.Or(l.Cwd, v.cwd, v.Root))
	for i := range l.Message.Content {
		switch block := &l.Message.Content[i]; block.Type {
		case "tool_use":
			args, err := toolcall.ParseArgs(block.Input)
			call := logged.Call{Time: l.Timestamp, Tool: block.Name, Args: args, Principal: l.Agent, Incomplete: err != nil || block.Name == ""}
			identity := ""
			if block.ID != "" {
				identity = block.ID + " " + l.Timestamp.String()
			}
			v.begin(block.ID, call, identity)
		case "tool_result":
			v.end(block.CallID, claudeOutcome(l, block))
		}
	}
}

func claudeOutcome(l *line, result *claudeBlock) logged.Outcome {
	p, refusal := l.Permission, ""
	if result.IsError {
		refusal = textOf(result.Content)
	}
	// An answer that is to last is named as the rule is that it leaves behind, but has no reason.
	byPerson := strings.HasPrefix(p.Source, "user_") && p.ReasonType != "rule" && p.ReasonType != "subcommandResults"
	switch {
	case p.Decision == "accept" && byPerson:
		return logged.Asked
	case p.Decision == "accept":
		return logged.Allowed
	case byPerson || l.DenialKind == "user-rejected" || strings.HasPrefix(refusal, "The user doesn't want to"):
		// The person said no, or there was none to ask. It did not run.
		return logged.Unasked
	case p.Decision == "reject" || l.DenialKind != "":
		return hookOutcome(refusal)
	case strings.HasPrefix(refusal, "Permission to use ") && strings.Contains(refusal, "has been denied"), strings.HasPrefix(refusal, "PreToolUse:"):
		return hookOutcome(refusal)
	}
	return logged.Allowed
}
