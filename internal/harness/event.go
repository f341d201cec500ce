package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
)

// Protocol is what a harness sends to a hook, and what it takes for an answer.
type Protocol struct {
	// CallEvents come before tool calls, and are the ones to hook. The first comes
	// before every call; any others repeat some of those calls.
	CallEvents []string
	// PromptEvent carries what the operator typed.
	PromptEvent string
	// EndEvent, if set, comes when a conversation ends.
	EndEvent string
	// BatchEvent, if set, comes before the model hears the results of some calls. It is for a
	// harness that opens files before it asks, and opened returns those.
	BatchEvent string
	opened     func(f *fields) []Opened
	// CompactEvent, if set, comes before such a harness has the model sum a conversation up.
	CompactEvent string
	// OtherEvents are those at which no call waits for an answer.
	OtherEvents []string
	// ProjectVariable, if set, holds the folder in which the harness was started.
	ProjectVariable string
	// CallChoosesFolder says that an event's folder is whichever the call names. The
	// hook's own folder is then the one in which the harness was started.
	CallChoosesFolder bool
	// MatchesRewritten says that it holds the user's own rules against a command as
	// the hook has rewritten it, and not as the agent wrote it.
	MatchesRewritten bool
	// BeforeOutline goes in front of such a command, if its rules cannot allow one that starts with "if".
	BeforeOutline string
	// PermissionModes are the modes that its events may name.
	PermissionModes []string
	// KeepsFolder says that a `cd` in one shell call lasts into the next.
	KeepsFolder bool

	// HasOwnSandbox says that it starts commands in a sandbox, in which umwelt's cannot start.
	HasOwnSandbox bool

	// savedOutput, if set, matches the end of the random path at which it saves a large output.
	savedOutput string
	// runsHooksOf is a harness whose hooks this one also runs. Its events are
	// then told by isSender.
	runsHooksOf *Harness
	isSender    func(event Arguments) bool
	// powerShellOnWindows is a tool that runs bash everywhere else. pipedByPowerShell
	// says that there the event reaches the hook through PowerShell.
	powerShellOnWindows string
	pipedByPowerShell   bool
	// servers, if set, names its MCP servers. It calls a tool of theirs SERVER, afterServer, TOOL.
	servers     func(e *Event, f *fields) []string
	afterServer string
	// readHead, if set, corrects what was read of the members that all events have.
	readHead func(e *Event, f *fields)
	// readCall fills in an event that is not known to be anything but a call.
	readCall func(e *Event, f *fields) error
	// leavesToItself, if set, says that "allow" would skip a prompt about something
	// that the policy was not asked. The call was judged in the given mode.
	leavesToItself func(e *Event, mode string) bool
	// asksIn, if set, says whether a call that could be asked about is, in this process.
	asksIn func(e *Event, client func() Client) bool
	// allowOverridesUser, if set, says that "allow" could lift a denial that the user gave the harness.
	allowOverridesUser func(e *Event, client Client) bool
	// render returns the output for an answer, or nil for none.
	render func(e *Event, a Answer) ([]byte, error)
	// Denial returns the reason for which a hook's output denies a call, if it does.
	Denial func(output []byte) (reason string, denied bool)
	// Failure, if set, returns what a hook that fails must print for the reason to be shown.
	Failure func(reason string) []byte
}

// ToolEvent is the event that comes before every tool call.
func (p *Protocol) ToolEvent() string { return p.CallEvents[0] }

// Arguments are the members of a JSON object.
type Arguments = map[string]json.RawMessage

// HoldEvents returns those that hold a conversation back for a file that the harness has opened by itself.
func (p *Protocol) HoldEvents() []string {
	if p.BatchEvent == "" {
		return nil
	}
	return []string{p.BatchEvent, p.CompactEvent}
}

// EventKind says what an event is about.
type EventKind uint8

// The kinds of event.
const (
	ToolCall EventKind = iota
	Prompt             // the operator typed a prompt
	End                // the conversation is over
	Batch              // the model is about to hear of some calls
	Compact            // the model is about to read the whole conversation again
	Other              // no call waits for the answer
)

// Event is what a harness sent, in the terms that all share.
type Event struct {
	Harness *Harness
	Name    string
	Kind    EventKind
	// Borrowed says that it was sent to the hook of another harness.
	Borrowed bool

	Conversation, Cwd, Workspace string
	PermissionMode, Agent        string
	Prompt                       string
	// InSubAgent says that another agent has started the one that calls. The first may have a type too.
	InSubAgent bool
	// Injected says that no person typed the prompt.
	Injected bool
	// Opened are the files that the harness has looked into for a batch.
	Opened []Opened

	// transcript is the file in which the harness records the conversation.
	transcript string

	// Tool is the tool's name as the harness spells it. Server names its MCP
	// server, if the harness says that apart from the name.
	Tool, Server string
	// Sent are the arguments as they came, and Args as they are judged.
	Sent, Args Arguments
	// Pinned, if set, are arguments that leave the harness no other reading than the one judged.
	Pinned Arguments

	// CanAsk says that the harness stops for a person when it is told to.
	CanAsk bool
	// CanRewrite says that it runs the call with the arguments in the answer.
	CanRewrite bool
	// CameBefore says that an earlier event had this call, if all the CallEvents are hooked.
	// Repeats says that this is certain, and not only usual.
	CameBefore, Repeats bool
}

// Answer is what a harness is told.
type Answer struct {
	Verdict checker.Verdict
	Reason  string
	// Abstain leaves an allowed call to the harness's own permissions.
	Abstain bool
	// Input, if set, replaces the call's arguments.
	Input Arguments
}

// words returns the verdict and the reason, or nothing for an abstention.
func (a Answer) words() (verdict, reason string) {
	if a.Abstain {
		return "", ""
	}
	return a.Verdict.String(), a.Reason
}

// fields reads the members of an event, and remembers the first that is not what it should be.
type fields struct {
	all   Arguments
	parse func([]byte) (Arguments, error)
	err   error
}

// text returns the first of the named strings that is not empty.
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

// ReadEvent reads what was sent to a hook that is installed for h. It reads each
// JSON object with parse.
func (h *Harness) ReadEvent(input []byte, parse func([]byte) (Arguments, error)) (*Event, error) {
	members, err := parse(input)
	if err != nil {
		members, err = h.asBatch(input, err)
	}
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, errors.New("it is empty")
	}
	f := &fields{all: members, parse: parse}
	e := &Event{
		Harness: h.sender(members), Name: f.text("hook_event_name"), Conversation: f.text("conversation_id", "session_id"),
		Cwd: f.text("cwd"), PermissionMode: f.text("permission_mode"), Agent: f.text("agent_type"), Tool: f.text("tool_name"),
		InSubAgent: f.text("agent_id") != "",
	}
	var roots []string
	if json.Unmarshal(members["workspace_roots"], &roots) == nil && len(roots) > 0 {
		e.Workspace = roots[0]
	}
	p := &e.Harness.Protocol
	e.Borrowed = e.Harness != h
	if p.readHead != nil {
		p.readHead(e, f)
	}
	switch {
	case e.Kind == Other:
	case e.Name == p.PromptEvent, p.runsHooksOf != nil && e.Name == p.runsHooksOf.Protocol.PromptEvent:
		e.Kind, e.Prompt = Prompt, f.text("prompt")
	case e.Name == p.EndEvent && e.Name != "":
		e.Kind = End
	case e.Name == p.BatchEvent && e.Name != "":
		e.Kind, e.Opened = Batch, p.opened(f)
		// Nearly every batch has none, and needs no policy.
		if len(e.Opened) == 0 {
			e.Kind = Other
		}
	case e.Name == p.CompactEvent && e.Name != "":
		e.Kind = Compact
	// Harnesses borrow the names of each other's events.
	case slices.ContainsFunc(all[:], func(other *Harness) bool { return slices.Contains(other.Protocol.OtherEvents, e.Name) }):
		e.Kind = Other
	default:
		if err := p.readCall(e, f); err != nil {
			return nil, err
		}
		// An MCP tool that comes by its bare name must not pass for a built-in one.
		if e.Server != "" && IsOwnTool(e.Tool) {
			e.Tool = e.Harness.MCPNames.spell(e.Server, e.Tool)
		}
		if p.servers != nil && !IsOwnTool(e.Tool) {
			e.nameServer(p.servers(e, f), p.afterServer)
		}
		if err := e.refuseBorrowedArguments(); err != nil {
			return nil, err
		}
		if e.fromWindows() {
			return e, errors.Join(f.err, e.readAsWindows())
		}
	}
	return e, f.err
}

// asBatch returns the members of a batch's event as far as they can be read, and for any other
// event the failure to read it. To refuse a batch only ends the turn, and the next would tell
// the model what was opened.
func (h *Harness) asBatch(input []byte, failure error) (Arguments, error) {
	f := fields{all: Arguments{}}
	decoder := json.NewDecoder(bytes.NewReader(input))
	start, _ := decoder.Token() // it is nil after an error
	for start == json.Delim('{') {
		key, _ := decoder.Token() // as above
		name, isKey := key.(string)
		var value json.RawMessage
		if !isKey || decoder.Decode(&value) != nil {
			break
		}
		f.all[name] = value
	}
	if h.Protocol.BatchEvent == "" || f.text("hook_event_name") != h.Protocol.BatchEvent {
		return nil, failure
	}
	return f.all, nil
}

// sender returns the harness that sent an event to h's hook.
func (h *Harness) sender(event Arguments) *Harness {
	for _, other := range all {
		if other.Protocol.runsHooksOf == h && other.Protocol.isSender(event) {
			return other
		}
	}
	return h
}

// readToolInput reads a call in its usual form, at the harness's general event or one of the others given.
func (e *Event) readToolInput(f *fields, input json.RawMessage, otherEvents ...string) error {
	if e.Name != "" && e.Name != e.Harness.Protocol.ToolEvent() && !slices.Contains(otherEvents, e.Name) {
		return fmt.Errorf("%s has no event %.80q before a call; check the harness named in the hook's command", e.Harness, e.Name)
	}
	args, err := f.parse(input)
	if err != nil {
		return fmt.Errorf(`"tool_input": %w`, err)
	}
	if e.Tool == "" && f.err == nil {
		return errors.New(`it has no "tool_name"`)
	}
	e.setCall(e.Tool, args)
	return nil
}

func (e *Event) setCall(tool string, args Arguments) {
	e.Tool, e.Sent, e.Args = tool, args, maps.Clone(args)
}

// LeavesToHarness says that an allowed call, judged in the given mode, is to get
// no opinion, because "allow" would skip a prompt or a rule about something else.
func (e *Event) LeavesToHarness(mode string, client func() Client) bool {
	leaves, overrides := e.Harness.Protocol.leavesToItself, e.Harness.Protocol.allowOverridesUser
	return (leaves != nil && leaves(e, mode)) || (overrides != nil && overrides(e, client()))
}

// Client is the harness's process.
type Client struct {
	Argv []string
	// OnTerminal says that it reads from a terminal and writes to one.
	OnTerminal bool
}

// IsFrom says whether a process may be the harness that the event is of.
func (e *Event) IsFrom(client Client) bool {
	return len(client.Argv) == 0 || strings.HasPrefix(strings.ToLower(filepath.Base(client.Argv[0])), e.Harness.Name)
}

// SettleAsking clears CanAsk if the harness, as it was started, cannot be trusted to ask.
func (e *Event) SettleAsking(client func() Client) {
	if asksIn := e.Harness.Protocol.asksIn; asksIn != nil && e.CanAsk {
		e.CanAsk = asksIn(e, client)
	}
}

// Render returns what the hook is to print, which may be nothing.
func (e *Event) Render(a Answer) ([]byte, error) { return e.Harness.Protocol.render(e, a) }

// commandArgument holds a shell tool's command in every harness's events.
const commandArgument = "command"

// RunsCommand says that the call is a shell tool's, and starts a command.
func (e *Event) RunsCommand() bool {
	if !IsShell(e.Tool) {
		return false
	}
	doesSomethingElse := slices.ContainsFunc(Effects(e.Tool), func(effect Effect) bool {
		outer, _, _ := strings.Cut(effect.Unless, ".")
		return outer != "" && e.Args[outer] != nil
	})
	return e.Args[commandArgument] != nil || !doesSomethingElse
}

// Touches says that the call is of a tool that may reach files or hosts.
func (e *Event) Touches() bool { return !slices.Contains(Classes(e.Tool), string(Bookkeeping)) }

// File returns the path in a call of a file tool in Claude Code's form, or "".
func (e *Event) File() string {
	f := fields{all: e.Args}
	if path := f.text("file_path"); path != "" {
		return e.fromCwd(path)
	}
	return ""
}

// BashCommand returns the call's command, if it has one that is written in bash.
func (e *Event) BashCommand() (string, bool) {
	f := fields{all: e.Args}
	text := f.text(commandArgument)
	return text, text != "" && f.text(ShellArgument) != PowerShell && slices.ContainsFunc(Effects(e.Tool), func(effect Effect) bool { return effect.Does == RunsBash })
}

// CommandOf returns the command in a shell tool's arguments.
func CommandOf(args Arguments) string {
	f := fields{all: args}
	return f.text(commandArgument)
}

// WithCommand returns a shell tool's arguments with another command.
func WithCommand(args Arguments, command string) Arguments {
	changed := maps.Clone(args)
	changed[commandArgument], _ = json.Marshal(command) // a string always encodes
	return changed
}

// jsonLine returns an answer as one line of JSON.
func jsonLine[T any](output T) ([]byte, error) {
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	err := enc.Encode(output)
	return line.Bytes(), err
}

// Quote returns words as a command for a POSIX shell.
func Quote(words ...string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+@%"
	quoted := slices.Clone(words)
	for i, w := range words {
		if w == "" || strings.Trim(w, plain) != "" {
			quoted[i] = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
