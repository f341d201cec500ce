package hook

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// wrapper returns the command, up to its last word, that runs a script in the sandbox.
func (s *session) wrapper() (string, error) {
	self, err := os.Executable()
	words := []string{self, "run"}
	flag := func(name, value string) {
		if value != "" {
			words = append(words, name, value)
		}
	}
	if s.opts.Table != "" {
		flag("--table", s.opts.Table)
		flag("--root", s.gate.Judge().Root())
	}
	files, _ := s.gate.Source()
	flag("--world", files.World)
	for _, policy := range files.Policies {
		flag("--policy", policy)
	}
	for _, name := range slices.Sorted(maps.Keys(files.Reading.Vars)) {
		flag("--var", name+"="+files.Reading.Vars[name])
	}
	c := s.context()
	flag("--mode", c.Mode)
	flag("--principal", c.Principal)
	flag("--tool", c.Tool)
	flag("--state", s.gate.State())
	flag("--conversation", s.gate.Conversation())
	return harness.Quote(append(words, "--approved", "--", "bash", "-c")...) + " ", err
}

// unwrap replaces a command that is exactly one of our rewrites with the script
// inside it, and says whether it was. A harness may ask again after a rewrite.
func (s *session) unwrap() bool {
	text, ok := s.event.BashCommand()
	if !ok || !s.opts.Sandbox {
		return false
	}
	prefix, err := s.wrapper()
	quoted, ok := strings.CutPrefix(text, prefix)
	script := quoted
	if len(quoted) > 1 && quoted[0] == '\'' {
		script = strings.ReplaceAll(quoted[1:len(quoted)-1], `'\''`, "'")
	}
	if err != nil || !ok || harness.Quote(script) != quoted {
		return false
	}
	s.event.Args = harness.WithCommand(s.event.Args, script)
	return true
}

// confine lowers a call that starts programs where the sandbox or the caps
// cannot hold. It returns the arguments with which the call is to run, or nil
// to leave them as they are.
func (s *session) confine(call *toolcall.Call, wrapped bool) (harness.Arguments, error) {
	e := s.event
	script, isBash := e.BashCommand()
	if !s.opts.Sandbox || !e.RunsCommand() {
		return nil, nil
	}
	call.Context.Enforces |= checker.ProcessCaps
	if wrapped {
		return nil, nil
	}
	limit := checker.Decision{Cause: checker.Unenforced, Entity: checker.Ref{Type: "tool", ID: call.Context.Tool}}
	switch {
	case !e.CanRewrite:
		limit.Reason = "commands must run in the sandbox, and this harness does not let the hook rewrite them; start the harness itself under `umwelt run`, without --sandbox"
	case !isBash:
		limit.Reason = "commands must run in the sandbox, which takes only bash commands"
	case s.gate.Judge().Root() != s.worldRoot() && s.opts.Table == "":
		limit.Reason = "commands must run in the sandbox, which cannot be set up for another worktree; start the harness in that worktree"
	default:
		prefix, err := s.wrapper()
		return harness.WithCommand(e.Sent, prefix+harness.Quote(script)), err
	}
	call.Ceiling = &limit
	return nil, nil
}
