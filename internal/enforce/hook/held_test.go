package hook

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/umwelt-policy/umwelt/toolcall"
)

func TestTheModelCannotSlipAnOpenedFilePastTheHold(t *testing.T) {
	edit := func(more, response string) string {
		return `{"tool_use_id":"1","tool_name":"Edit","tool_input":{"file_path":"src/a.go","old_string":"x"` + more + `},"tool_response":"` + response + `"}`
	}
	nested := func(depth int) string { return `,"more":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	const notFound = "<tool_use_error>String to replace not found"
	for name, test := range map[string]struct{ calls, want string }{
		"a failure of the hook":        {edit("", "PreToolUse:Edit hook error: umwelt: cannot read the event"), "opened src/a.go"},
		"an argument that nests":       {edit(nested(300), notFound), "opened src/a.go"},
		"one that nobody can read":     {edit(nested(20_000), notFound), "umwelt approvals approve"},
		"many waits for no transcript": {strings.Repeat(edit("", notFound)+",", 9) + edit("", notFound), "opened src/a.go"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, claudeCode, testPolicy+`file#/src/a.go { visible: false; }`)
			head := `{"session_id":"one","cwd":"$ROOT",`
			if strings.Contains(name, "transcript") {
				head += `"transcript_path":"$ROOT/missing.jsonl",`
			}
			for _, event := range []string{`"PostToolBatch","tool_calls":[` + test.calls + `]`, `"UserPromptSubmit","prompt":"Go on."`, `"PreCompact"`} {
				if _, err := f.raw(head + `"hook_event_name":` + event + `}`); err == nil || !strings.Contains(err.Error(), test.want) {
					t.Errorf("%.20s: got %v, want %q", event, err, test.want)
				}
			}
		})
	}
}

func TestNothingIsHeldWithoutCause(t *testing.T) {
	const head = `{"session_id":"one","cwd":"$ROOT","hook_event_name":`
	f := newFixture(t, claudeCode, testPolicy)
	passes := func(event string) {
		t.Helper()
		if out, err := f.raw(head + event + `}`); out != "" || err != nil {
			t.Errorf("%.20s: got %q, %v", event, out, err)
		}
	}
	passes(`"PostToolBatch","tool_calls":[{"tool_name":"mcp__a__b","tool_input":{},"tool_response":` + strings.Repeat("[", 300) + strings.Repeat("]", 300) + `}]`)
	passes(`"PreCompact"`)

	// Outside any project, a person may still talk.
	for _, name := range []string{"umwelt.world.yml", "umwelt.umw"} {
		if err := os.Remove(filepath.Join(f.root, name)); err != nil {
			t.Fatal(err)
		}
	}
	f.opts.ImportsOnly = true
	passes(`"PostToolBatch","tool_calls":[{"tool_name":"Edit","tool_input":{"file_path":"a"},"tool_response":"<tool_use_error>String to replace not found"}]`)
	passes(`"UserPromptSubmit","prompt":"Go on."`)
}

// Whatever a batch's calls are, its event is read, or the conversation could not be held.
func FuzzBatch(f *testing.F) {
	f.Add(`{"tool_name":"Edit","tool_input":{"file_path":"a","a":1,"a":2},"tool_response":"<tool_use_error>"}`)
	f.Add(`{"tool_name":"Workflow","tool_input":{"scriptPath":[`)
	f.Fuzz(func(t *testing.T, input string) {
		calls := `[{"tool_name":"Bash","tool_input":` + input + `}]`
		// The harness writes the frame, so the model cannot close it and add members.
		if !json.Valid([]byte(input)) && json.NewDecoder(strings.NewReader(calls)).Decode(new(json.RawMessage)) == nil {
			return
		}
		e, err := claudeCode.ReadEvent([]byte(`{"session_id":"one","hook_event_name":"PostToolBatch","tool_calls":`+calls+`}`), toolcall.ParseArgs)
		if err != nil || e.Conversation != "one" || (len(e.Opened) > 0) == json.Valid([]byte(calls)) {
			t.Errorf("%q: got %+v, %v", input, e, err)
		}
	})
}
