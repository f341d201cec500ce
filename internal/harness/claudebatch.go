package harness

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"time"
)

// Claude Code checks a call's arguments before it asks the hook, and for some tools that
// opens the file. The check's error then quotes a line, or says whether a text is there.
// It tells a hook of such a call only after the batch, just before the model would hear.

// Opened is a file that a harness has looked into with no leave from a hook.
type Opened struct {
	// Path is as the call gave it, or "" if the calls cannot be read.
	// IsUncertain says that it may have led elsewhere then.
	Path        string
	IsUncertain bool
}

// claudeBlindAnswers start the errors that it gives without a look inside the file.
var claudeBlindAnswers = [...]string{
	"File has not been read yet", "File does not exist", "File is covered by a Read deny rule", "File is in a directory that is denied",
	"File is a Jupyter Notebook", "No changes to make", "scriptPath must be", "Workflow script file not found",
	"InputValidationError", "Error: No such tool", "Cancelled",
}

// claudeOpened returns the files that it has opened by itself for a batch of calls.
func claudeOpened(f *fields) (opened []Opened) {
	var calls []struct {
		ID       string          `json:"tool_use_id"`
		Tool     string          `json:"tool_name"`
		Input    json.RawMessage `json:"tool_input"`
		Response json.RawMessage `json:"tool_response"`
	}
	// The model writes the calls, and must gain nothing by making them unreadable.
	if json.Unmarshal(f.all["tool_calls"], &calls) != nil {
		return []Opened{{IsUncertain: true}}
	}
	// All calls share one wait, or enough of them would outlast the hook's deadline.
	until := time.Now().Add(transcriptDelay)
	hasCommand := false
	for _, call := range calls {
		hasCommand = hasCommand || slices.Contains(names{"Bash", "PowerShell", "Monitor"}, call.Tool)
	}
	for _, call := range calls {
		if !slices.Contains(names{"Edit", "MultiEdit", "NotebookEdit", "Workflow"}, call.Tool) || !claudeTellsOfFile(call.Response) {
			continue
		}
		var args fields
		if json.Unmarshal(call.Input, &args.all) != nil {
			continue // then it had no path either
		}
		// With nothing to replace, an edit makes a new file.
		makesFile := call.Tool == "Edit" && string(args.all["old_string"]) == `""`
		path := args.text("scriptPath", "notebook_path", "file_path", "path")
		if path != "" && !makesFile && !claudeHasRead(f, call.ID, path, until) {
			// A command may since have moved a link or left the folder, which matters most where a line is quoted.
			opened = append(opened, Opened{Path: path, IsUncertain: hasCommand && call.Tool == "Workflow"})
		}
	}
	return opened
}

// claudeTellsOfFile says whether the answer to a call that did not run may depend on what a file holds.
func claudeTellsOfFile(response json.RawMessage) bool {
	text := string(response)
	_ = json.Unmarshal(response, &text) // an answer of another form is searched as it is
	const failure = "<tool_use_error>"
	if message, failed := strings.CutPrefix(text, failure); failed {
		return !slices.ContainsFunc(claudeBlindAnswers[:], func(start string) bool { return strings.HasPrefix(message, start) })
	}
	// Only a call that has passed the check comes to the hook, so a refusal tells that it did.
	// So does a failure of the hook, which the model can bring about with an argument that cannot be read.
	marks := []string{"umwelt denies", "umwelt wants", "umwelt: ", failure}
	return slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(text, mark) })
}

// claudeHasRead says whether the transcript shows that the model was given a file before a call.
func claudeHasRead(f *fields, call, path string, until time.Time) bool {
	// A sub-agent is given the transcript of its parent, who may know more.
	transcript := f.text("transcript_path")
	if transcript == "" || f.text("agent_id") != "" {
		return false
	}
	const pause = 50 * time.Millisecond
	for ; time.Now().Before(until); time.Sleep(pause) {
		hasRead, hasCall := searchTranscript(transcript, call, path)
		if hasRead || hasCall {
			return hasRead
		}
	}
	return false
}

// transcriptDelay is how late an entry may be written.
const transcriptDelay = 2 * time.Second

func searchTranscript(transcript, call, path string) (hasRead, hasCall bool) {
	file, err := os.Open(transcript)
	if err != nil {
		return false, false
	}
	defer file.Close()
	member, id := append([]byte(`"filePath":`), jsonValue(path)...), jsonValue(call)
	lines := bufio.NewScanner(file)
	lines.Buffer(nil, maxTranscriptLine)
	for lines.Scan() {
		// The model chooses a call's arguments, but not this record of its result.
		var entry struct {
			ToolUseResult struct {
				FilePath string
				File     struct{ FilePath string }
			}
		}
		hasCall = hasCall || bytes.Contains(lines.Bytes(), id)
		if !bytes.Contains(lines.Bytes(), member) || json.Unmarshal(lines.Bytes(), &entry) != nil {
			continue
		}
		if result := entry.ToolUseResult; result.FilePath == path || result.File.FilePath == path {
			return true, hasCall
		}
	}
	return false, hasCall
}

// maxTranscriptLine is the size in bytes of the longest entry. Nothing past a longer one is seen.
const maxTranscriptLine = 64 << 20
