package harness

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"
)

// A sandbox cannot start inside Codex's own. So a rule lets one command out of that,
// which runs only what the hook has vouched for, and confines it.

// codexRule returns the file with that rule.
func codexRule(program string) string {
	text := "# Written by `umwelt hook install codex`, which also replaces any change to it.\n" +
		"# This command runs only what umwelt's hook has just written, and confines it in umwelt's own sandbox.\n"
	if !strings.ContainsAny(program, `/\`) {
		// Otherwise any program of that name would match, wherever it is.
		text += "host_executable(name = " + strconv.Quote(program) + ", paths = [])\n"
	}
	return text + "prefix_rule(pattern = [" + strconv.Quote(program) + `, "run", "--vouched"], decision = "allow")` + "\n"
}

// QuoteWithoutBackslash is [Quote] with a quote written "'", and not \'.
func QuoteWithoutBackslash(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
		if strings.Contains(word, "'") {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'"'"'`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

// IsKeptReadOnly says that the harness's own sandbox lets a command change nothing.
// The person chose that, so a command must not be let out of it. Codex says so only in its transcript.
func (e *Event) IsKeptReadOnly() bool {
	if !e.Harness.Protocol.HasOwnSandbox || e.transcript == "" {
		return false
	}
	turn := lastLineWith(e.transcript, []byte(`"type":"turn_context"`))
	has := func(text string) bool { return bytes.Contains(turn, []byte(text)) }
	return has(`"sandbox_policy":{"type":"read-only"`) || (has(`"file_system":{"type":"restricted"`) && !has(`"access":"write"`))
}

// lastLineWith reads a file from its end, no more than it must, and returns the line from the mark on.
func lastLineWith(path string, mark []byte) []byte {
	f, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer f.Close()
	size, err := f.Seek(0, io.SeekEnd)
	for window := int64(64 << 10); err == nil; window *= 4 {
		tail := make([]byte, min(window, size))
		_, err = f.ReadAt(tail, size-int64(len(tail)))
		if at := bytes.LastIndex(tail, mark); at >= 0 {
			line, _, _ := bytes.Cut(tail[at:], []byte("\n"))
			return line
		}
		if window >= size {
			break
		}
	}
	return nil
}
