package transcript

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/shell"

	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Codex's models call a tool in one of two ways. Some name it, and the transcript has the
// call. Others send JavaScript that makes any number of calls, and those show only as the
// items that Codex completes for them.

const codexName = "codex"

type codexPayload struct {
	Type      string `json:"type"`
	ID        string `json:"id"`
	SessionID string `json:"session_id"`
	Cwd       string `json:"cwd"`

	CallID    string `json:"call_id"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	// A call has Arguments, which are JSON in a string, or free Input, or an Action.
	Arguments string          `json:"arguments"`
	Input     string          `json:"input"`
	Action    json.RawMessage `json:"action"`
	Output    json.RawMessage `json:"output"`

	Item codexItem `json:"item"`
}

type codexItem struct {
	Type   string `json:"type"`
	ID     string `json:"id"`
	Status string `json:"status"`

	Command  []string `json:"command"`
	Cwd      string   `json:"cwd"`
	ExitCode *int     `json:"exit_code"`
	Changes  map[string]struct {
		Type     string `json:"type"`
		MovePath string `json:"move_path"`
	} `json:"changes"`
	Server    string          `json:"server"`
	Tool      string          `json:"tool"`
	Arguments json.RawMessage `json:"arguments"`
	Path      string          `json:"path"`
}

type codexState struct {
	// named holds the ids of the calls that the model made by name, whose items only repeat them.
	named map[string]bool
	// script is the id of the latest JavaScript.
	script string
	// lastFailed is the place, counted from one, of a command of that script which never started.
	lastFailed int
}

func (v *conversation) readCodex(l *line) {
	p := &l.Payload
	switch {
	case l.Type == "session_meta":
		v.id = cmp.Or(v.id, p.SessionID, p.ID)
		v.enter(codexName, p.Cwd)
	case l.Type == "turn_context":
		v.enter(codexName, p.Cwd)
	case p.Type == "custom_tool_call" && p.Name == "exec":
		v.script, v.lastFailed = p.CallID, 0
	case p.Type == "function_call" || p.Type == "custom_tool_call" || p.Type == "local_shell_call":
		v.enter(codexName, cmp.Or(v.cwd, v.Root))
		v.codexCall(l)
	case strings.HasSuffix(p.Type, "_call_output") && p.CallID == v.script:
		v.scriptEnded(l)
	case strings.HasSuffix(p.Type, "_call_output"):
		v.end(p.CallID, codexOutcome(textOf(p.Output)))
	case p.Type == "item_completed" && !v.named[p.Item.ID]:
		v.codexItem(l)
	}
}

// codexCall takes in a call by name, in the form in which a hook is told of it.
func (v *conversation) codexCall(l *line) {
	p := &l.Payload
	if v.named == nil {
		v.named = map[string]bool{}
	}
	v.named[p.CallID] = true
	call := logged.Call{Time: l.Timestamp, Tool: strings.TrimPrefix(p.Namespace, "functions") + p.Name}
	if strings.HasPrefix(p.Namespace, "mcp__") {
		call.Tool = strings.TrimSuffix(p.Namespace, "__") + "__" + p.Name
	}
	var err error
	switch {
	case call.Tool == "wait" || call.Tool == "write_stdin":
		return // no hook is asked about these
	case p.Type == "custom_tool_call":
		call.Args = withCommand(p.Input)
	case p.Type == "local_shell_call":
		call.Tool = "local_shell"
		call.Args, err = toolcall.ParseArgs(p.Action)
	default:
		call.Args, err = toolcall.ParseArgs([]byte(p.Arguments))
	}
	call.Incomplete = err != nil
	if harness.IsShell(call.Tool) {
		v.asBash(&call)
	}
	call.Tool = harness.CodexName(call.Tool)
	v.begin(p.CallID, call, cmp.Or(p.ID, p.CallID+" "+l.Timestamp.String()))
}

func withCommand(command string) harness.Arguments {
	return harness.WithCommand(harness.Arguments{}, command)
}

// asBash turns a call of any of Codex's shell tools into the one of which a hook is told.
func (v *conversation) asBash(call *logged.Call) {
	var script, folder string
	var words []string
	for _, name := range []string{"cmd", "command"} {
		if json.Unmarshal(call.Args[name], &script) != nil && json.Unmarshal(call.Args[name], &words) == nil {
			script = scriptOf(words)
		}
	}
	for _, name := range []string{"workdir", "working_directory"} {
		_ = json.Unmarshal(call.Args[name], &folder) // most calls have none
	}
	if folder != "" {
		call.Cwd = worldpath.Join(v.cwd, folder)
	}
	call.Tool, call.Args, call.Incomplete = "Bash", withCommand(script), script == ""
}

// scriptOf returns the command that the agent wrote, given the words that were run.
func scriptOf(words []string) string {
	isShell := len(words) == 3 && slices.Contains([]string{"bash", "zsh", "sh"}, path.Base(words[0])) && (words[1] == "-c" || words[1] == "-lc")
	if !isShell {
		return harness.Quote(words...)
	}
	// umwelt's hook may have rewritten it to run in the sandbox.
	if strings.Contains(words[2], " run --vouched ") {
		// What is more than plain words is no rewrite, and has no fields.
		fields, _ := shell.Fields(words[2], func(string) string { return "" })
		if len(fields) > 3 && fields[2] == "--vouched" {
			return fields[len(fields)-1]
		}
	}
	return words[2]
}

// codexItem takes in something that a script has done.
func (v *conversation) codexItem(l *line) {
	item := &l.Payload.Item
	call := logged.Call{Time: l.Timestamp}
	switch item.Type {
	case "CommandExecution":
		call.Tool, call.Args, call.Cwd = "Bash", withCommand(scriptOf(item.Command)), pathOf(item.Cwd)
	case "FileChange":
		call.Tool, call.Args = "apply_patch", withCommand(item.patch())
	case "ImageView":
		file, _ := json.Marshal(pathOf(item.Path)) // a string always encodes
		call.Tool, call.Args = "view_image", harness.Arguments{"path": file}
	case "McpToolCall":
		call.Tool = "mcp__" + item.Server + "__" + item.Tool
		call.Args, _ = toolcall.ParseArgs(item.Arguments) // a tool may take none
	default:
		return
	}
	v.enter(codexName, cmp.Or(v.cwd, v.Root))
	if !v.add(call, item.ID) {
		v.script = "" // it is a copy, and so is its end
		return
	}
	if item.Status == "declined" {
		v.calls[len(v.calls)-1].Outcome = logged.Unasked
	}
	if item.Type == "CommandExecution" && item.ExitCode == nil {
		v.lastFailed = len(v.calls)
	}
}

// scriptEnded takes in the refusal with which a script ended, if it did.
func (v *conversation) scriptEnded(l *line) {
	_, failure, failed := strings.Cut(textOf(l.Payload.Output), "Script error:\n")
	switch outcome := codexOutcome(failure); {
	case !failed || outcome == logged.Allowed:
	case v.lastFailed > 0:
		v.calls[v.lastFailed-1].Outcome = outcome
	default:
		// A call that is stopped before it starts leaves no item, so only the script says what it was.
		v.add(logged.Call{Time: l.Timestamp, Incomplete: true}, l.Payload.ID)
	}
}

// patch returns a patch that names the files of a change.
func (item *codexItem) patch() string {
	text := "*** Begin Patch\n"
	for _, file := range slices.Sorted(maps.Keys(item.Changes)) {
		change := item.Changes[file]
		text += "*** " + cmp.Or(map[string]string{"add": "Add", "delete": "Delete"}[change.Type], "Update") + " File: " + pathOf(file) + "\n"
		if change.MovePath != "" {
			text += "*** Move to: " + pathOf(change.MovePath) + "\n"
		}
	}
	return text + "*** End Patch"
}

// pathOf returns the path that a text gives, as itself or as a file's URL.
func pathOf(text string) string {
	if address, err := url.Parse(text); err == nil && address.Scheme == "file" {
		return worldpath.Native(address.Path)
	}
	return text
}

// codexOutcome reads a call's result. Codex does not record that a person said yes.
func codexOutcome(result string) logged.Outcome {
	first, _, _ := strings.Cut(result, "\n")
	switch {
	case strings.Contains(first, "blocked by PreToolUse hook"):
		return hookOutcome(first)
	case strings.Contains(first, "rejected by user") || strings.Contains(first, "approval request failed"):
		return logged.Unasked
	case strings.Contains(first, `Rejected(`) || strings.HasPrefix(first, "patch rejected"):
		return logged.Denied
	}
	return logged.Allowed
}
