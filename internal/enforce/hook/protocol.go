package hook

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Harness is a program that asks a hook before each tool call.
type Harness string

// The harnesses whose protocols are spoken.
const (
	ClaudeCode Harness = "claude-code"
	Codex      Harness = "codex"
	Gemini     Harness = "gemini"
	Cursor     Harness = "cursor"
)

// Harnesses returns them all.
func Harnesses() []Harness { return []Harness{ClaudeCode, Codex, Gemini, Cursor} }

// ParseHarness returns the harness with a name.
func ParseHarness(name string) (Harness, error) {
	if !slices.Contains(Harnesses(), Harness(name)) {
		return "", fmt.Errorf("unknown harness %q; use claude-code, codex, gemini or cursor", name)
	}
	return Harness(name), nil
}

// ToolEvent is the event that comes before every tool call.
func (h Harness) ToolEvent() string {
	switch h {
	case Gemini:
		return "BeforeTool"
	case Cursor:
		return "preToolUse"
	}
	return "PreToolUse"
}

// PromptEvent is the event that carries what the operator typed.
func (h Harness) PromptEvent() string {
	switch h {
	case Gemini:
		return "BeforeAgent"
	case Cursor:
		return "beforeSubmitPrompt"
	}
	return "UserPromptSubmit"
}

// ProjectVariable names the environment variable that holds the folder in which
// the harness was started, if there is one.
func (h Harness) ProjectVariable() string {
	switch h {
	case ClaudeCode:
		return "CLAUDE_PROJECT_DIR"
	case Gemini:
		return "GEMINI_PROJECT_DIR"
	case Cursor:
		return "CURSOR_PROJECT_DIR"
	}
	return ""
}

// PermissionModes are the values of permission_mode that the harness sends.
func (h Harness) PermissionModes() []string {
	switch h {
	case ClaudeCode:
		return []string{"default", "plan", "acceptEdits", "auto", "dontAsk", "bypassPermissions"}
	case Codex:
		return []string{"default", "plan", "acceptEdits", "dontAsk", "bypassPermissions"}
	}
	return nil
}

// Cursor's events for particular kinds of call.
const (
	ShellEvent = "beforeShellExecution"
	MCPEvent   = "beforeMCPExecution"
	ReadEvent  = "beforeReadFile"
)

// bystanders are the events, of any harness, at which no call waits for an answer.
const bystanders = `PostToolUse PostToolUseFailure PermissionRequest PermissionDenied Notification Stop SubagentStart
SubagentStop SessionStart SessionEnd PreCompact PostCompact AfterTool AfterAgent BeforeModel AfterModel
BeforeToolSelection PreCompress postToolUse postToolUseFailure afterShellExecution afterMCPExecution afterFileEdit
afterAgentResponse afterAgentThought sessionStart sessionEnd subagentStart subagentStop preCompact stop`

type eventKind uint8

const (
	toolCall eventKind = iota
	typed              // the operator typed a prompt
	bystander
)

type arguments = map[string]json.RawMessage

// An event is what a harness sent, in the terms that all share.
type event struct {
	harness Harness
	name    string
	kind    eventKind

	conversation, cwd, workspace string
	permissionMode, agent        string
	tool                         string
	// sent are the arguments as they came, and args as they are judged.
	sent, args arguments
	prompt     string
}

// fields reads the strings of a JSON object, and remembers the first that is not one.
type fields struct {
	all arguments
	err error
}

func (f *fields) text(names ...string) string {
	for _, name := range names {
		var s string
		if raw, ok := f.all[name]; ok && json.Unmarshal(raw, &s) != nil && f.err == nil {
			f.err = fmt.Errorf("%q is not a string", name)
		}
		if s != "" {
			return s
		}
	}
	return ""
}

func parseEvent(h Harness, input []byte) (*event, error) {
	all, err := toolcall.ParseArgs(input)
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errors.New("it is empty")
	}
	// Cursor also runs the hooks that were installed for Claude Code.
	if _, ok := all["cursor_version"]; ok && h == ClaudeCode {
		h = Cursor
	}
	f := &fields{all: all}
	e := &event{
		harness: h, name: f.text("hook_event_name"), conversation: f.text("conversation_id", "session_id"), cwd: f.text("cwd"),
		permissionMode: f.text("permission_mode"), agent: f.text("agent_type"), tool: f.text("tool_name"),
	}
	var roots []string
	if json.Unmarshal(all["workspace_roots"], &roots) == nil && len(roots) > 0 {
		e.workspace = roots[0]
	}
	switch {
	case e.name == h.PromptEvent(), h == Cursor && e.name == ClaudeCode.PromptEvent():
		e.kind, e.prompt = typed, f.text("prompt")
	case slices.Contains(strings.Fields(bystanders), e.name):
		e.kind = bystander
	case h == Cursor && e.name == ShellEvent:
		e.tool, e.sent = "Shell", arguments{"command": all["command"]}
	case h == Cursor && (e.name == ReadEvent || e.name == "beforeTabFileRead"):
		e.tool, e.sent = "Read", arguments{"file_path": all["file_path"]}
	case e.name == "", e.name == h.ToolEvent(), h == Cursor && (e.name == MCPEvent || e.name == ClaudeCode.ToolEvent()):
		if e.sent, err = toolInput(h, all["tool_input"]); err != nil {
			return nil, fmt.Errorf(`"tool_input": %w`, err)
		}
		if e.tool == "" && f.err == nil {
			return nil, errors.New(`it has no "tool_name"`)
		}
	default:
		return nil, fmt.Errorf("%s has no event %.80q before a call; check the harness named in the hook's command", h, e.name)
	}
	e.args = maps.Clone(e.sent)
	e.adapt()
	return e, f.err
}

func toolInput(h Harness, raw json.RawMessage) (arguments, error) {
	var text string
	if h == Cursor && json.Unmarshal(raw, &text) == nil {
		raw = []byte(text) // an MCP call's arguments come as JSON in a string
	}
	return toolcall.ParseArgs(raw)
}

// adapt gives the arguments of a shared tool name the form that they have in Claude Code.
func (e *event) adapt() {
	supply := func(name string, value json.RawMessage) {
		if _, ok := e.args[name]; !ok && value != nil {
			e.args[name] = value
		}
	}
	var words []string
	switch {
	case e.harness == Cursor && slices.Contains([]string{"Read", "Write", "Edit", "MultiEdit"}, e.tool):
		supply("file_path", e.args["path"])
	case e.harness == Cursor && e.tool == "Grep":
		supply("pattern", json.RawMessage(`""`))
	case e.harness == Codex && e.tool == "Bash" && json.Unmarshal(e.args["command"], &words) == nil && len(words) > 0:
		e.args["command"] = jsonText(Quote(words...))
	}
}

func jsonText(s string) json.RawMessage {
	raw, _ := json.Marshal(s) // a string always encodes
	return raw
}

// canAsk says whether the harness stops for a person when it is told to.
func (e *event) canAsk() bool {
	return e.harness == ClaudeCode || e.harness == Gemini || e.name == ShellEvent || e.name == MCPEvent
}

// An answer is what the harness is told.
type answer struct {
	verdict checker.Verdict
	reason  string
	// abstain leaves an allowed call to the harness's own permissions.
	abstain bool
	// input, if set, replaces the call's arguments.
	input arguments
}

func abstention() answer { return answer{verdict: checker.Allow, abstain: true} }

type claudeOutput struct {
	Event    string    `json:"hookEventName,omitempty"`
	Decision string    `json:"permissionDecision,omitempty"`
	Reason   string    `json:"permissionDecisionReason,omitempty"`
	Input    arguments `json:"updatedInput,omitempty"`
	// ToolInput is Gemini's word for Input.
	ToolInput arguments `json:"tool_input,omitempty"`
}

// Output holds the fields of every harness's answer. Each gets only its own.
type Output struct {
	Decision string        `json:"decision,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"systemMessage,omitempty"`
	Specific *claudeOutput `json:"hookSpecificOutput,omitempty"`

	Permission   string    `json:"permission,omitempty"`
	UserMessage  string    `json:"user_message,omitempty"`
	AgentMessage string    `json:"agent_message,omitempty"`
	Input        arguments `json:"updated_input,omitempty"`
	Continue     bool      `json:"continue,omitempty"`
}

// Denial returns the reason for which the output denies a call in a harness, if it does.
func (o *Output) Denial(h Harness) (string, bool) {
	switch {
	case h == Gemini:
		return o.Reason, o.Decision == "deny"
	case h == Cursor:
		return o.AgentMessage, o.Permission == "deny"
	case o.Specific == nil:
		return "", false
	}
	return o.Specific.Reason, o.Specific.Decision == "deny"
}

// render returns the output for an answer, or nil for none at all.
func (e *event) render(a answer) *Output {
	word := a.verdict.String()
	if a.abstain {
		word, a.reason = "", ""
	}
	switch e.harness {
	case Gemini:
		out := &Output{Decision: word, Reason: a.reason}
		if a.verdict == checker.Ask {
			out.Message = a.reason // this is what the prompt shows
		}
		if a.input != nil {
			out.Specific = &claudeOutput{Event: Gemini.ToolEvent(), ToolInput: a.input}
		}
		return out
	case Cursor:
		// Under failClosed, Cursor takes silence for a failure.
		if e.kind != toolCall {
			return &Output{Continue: e.kind == typed}
		}
		if a.verdict == checker.Allow {
			return &Output{Permission: "allow", Input: a.input}
		}
		return &Output{Permission: word, UserMessage: a.reason, AgentMessage: a.reason, Input: a.input}
	}
	// To Codex, "allow" is a failure of the hook.
	if a.verdict == checker.Allow && a.input == nil && (a.abstain || e.harness == Codex) {
		return nil
	}
	return &Output{Specific: &claudeOutput{Event: ClaudeCode.ToolEvent(), Decision: word, Reason: a.reason, Input: a.input}}
}

// Quote returns words as a command for a POSIX shell.
func Quote(words ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@%"
	quoted := make([]string, len(words))
	for i, w := range words {
		if quoted[i] = w; w == "" || strings.Trim(w, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
