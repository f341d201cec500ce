// Package transcript reads the calls in Claude Code's and Codex's own records of their
// conversations, as the audit log would have kept them. Call [Find] or [Read].
package transcript

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/textfile"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/harness"
	"github.com/umwelt-policy/umwelt/internal/net/calltext"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
)

// maxLine is the length in bytes of the longest line. One may hold several pictures.
const maxLine = 256 << 20

// Options say for which project transcripts are read.
type Options struct {
	// Table says which of a harness's modes and sub-agents the world names, and Root is that world's.
	Table *checker.Table
	Root  string
	// Since leaves out what is older.
	Since time.Time
	// Conversation, if set, picks one by the harness's id.
	Conversation string
}

// Find returns the calls of the conversations that the harnesses have had in the project, oldest first.
func Find(home string, opts Options) ([]logged.Call, error) {
	c := newCollector(opts)
	c.onlyHere = true
	for _, place := range [][2]string{{claudeName, "projects"}, {codexName, "sessions"}, {codexName, "archived_sessions"}} {
		h, err := harness.Find(place[0])
		if err == nil {
			err = c.readFolder(filepath.Join(h.HomeFolder(home), place[1]))
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return c.finish(), nil
}

// Read returns the calls in some transcripts, or folders of them, oldest first.
func Read(paths []string, opts Options) ([]logged.Call, error) {
	c := newCollector(opts)
	for _, path := range paths {
		info, err := os.Stat(path)
		had := c.transcripts
		switch {
		case err != nil:
		case info.IsDir():
			err = c.readFolder(path)
		default:
			err = c.readFile(path)
		}
		if err == nil && c.transcripts == had {
			err = fmt.Errorf("%s holds no transcript of Claude Code's or Codex's; theirs are the .jsonl files in ~/.claude/projects and ~/.codex/sessions", path)
		}
		if err != nil {
			return nil, err
		}
	}
	return c.finish(), nil
}

// A collector gathers the calls of many files.
type collector struct {
	Options
	// onlyHere leaves out the conversations that began outside the project.
	onlyHere bool
	calls    []logged.Call
	// seen holds what tells calls apart, since a conversation that is taken up again is copied.
	seen map[string]bool
	// transcripts counts the files that were one.
	transcripts int
	// scrubber has the world's own secrets.
	scrubber *secret.Scrubber
}

func newCollector(opts Options) *collector {
	secrets, _ := secret.All(opts.Table) // a faulty one keeps any call from being judged
	return &collector{Options: opts, seen: map[string]bool{}, scrubber: secret.NewVault(opts.Root).Scrubber(secrets)}
}

func (c *collector) readFolder(folder string) error {
	// The separator has a link to a folder followed.
	return filepath.WalkDir(folder+string(filepath.Separator), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || filepath.Ext(path) != ".jsonl" {
			return err
		}
		if info, err := entry.Info(); err == nil && c.onlyHere && info.ModTime().Before(c.Since) {
			return nil
		}
		// A harness clears old transcripts away while it runs.
		if err := c.readFile(path); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		return nil
	})
}

func (c *collector) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := c.read(textfile.Decode(file)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// A line has the members of both formats that matter here.
type line struct {
	Type      string    `json:"type"`
	Timestamp time.Time `json:"timestamp"`
	claudeLine
	Payload codexPayload `json:"payload"`
}

// A conversation is one file as it is read.
type conversation struct {
	*collector
	harness, id, cwd, mode string
	// isElsewhere says that it began outside the project.
	isElsewhere bool
	// waiting has, by a call's id, its place among the calls until its result is read.
	waiting map[string]int
	codexState
}

func (c *collector) read(r io.Reader) error {
	v := &conversation{collector: c, waiting: map[string]int{}}
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 64<<10), maxLine)
	number := 1
	for ; !v.isElsewhere && lines.Scan(); number++ {
		// Most of a transcript is talk, which is told from a call far quicker than it is parsed.
		has := func(text string) bool { return bytes.Contains(lines.Bytes(), []byte(text)) }
		isAboutCall := has(`"tool_use`) || has(`"call_id"`) || has(`"item_completed"`)
		if !isAboutCall && !has(`"permissionMode"`) && !has(`"turn_context"`) && (v.harness != "" || !has(`"cwd"`)) {
			continue
		}
		var l line
		err := json.Unmarshal(lines.Bytes(), &l)
		// Other kinds of line use the same names for other things.
		if _, isOtherType := errors.AsType[*json.UnmarshalTypeError](err); err != nil && !isOtherType {
			if isAboutCall && v.harness != "" {
				v.add(logged.Call{Incomplete: true}, "")
			}
			continue
		}
		if l.Payload.Type != "" || l.Payload.Cwd != "" {
			v.readCodex(&l)
		} else {
			v.readClaude(&l)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than %d MB; name the other transcripts, without this one", number, maxLine>>20)
	}
	return lines.Err()
}

// enter notes whose transcript it is, and in which folder the conversation now is.
func (v *conversation) enter(harnessName, cwd string) {
	if cwd == "" {
		return
	}
	v.cwd = cwd
	if v.harness != "" {
		return
	}
	v.harness = harnessName
	v.transcripts++
	if resolved, err := filepath.EvalSymlinks(cwd); err == nil {
		cwd = resolved
	}
	v.isElsewhere = v.onlyHere && !worldpath.Within(cwd, v.Root) && !worldpath.Within(cwd, worldpath.RootFor(v.Root, cwd))
}

// add keeps a call, unless one with the same identity has been kept. It says whether it did.
func (v *conversation) add(call logged.Call, identity string) bool {
	if v.isElsewhere || (identity != "" && v.seen[identity]) {
		return false
	}
	v.seen[identity] = true
	call.Project, call.Conversation, call.Enforcer, call.Harness, call.Outcome = v.Root, v.id, logged.Hook, v.harness, logged.Allowed
	call.Cwd, call.Mode = cmp.Or(call.Cwd, v.cwd), v.mode
	// A transcript has every secret that was typed, and a suggestion's comment may be committed.
	cleaner := calltext.Cleaner{Scrub: v.scrubber.String}
	call.Args = cleaner.Args(v.Table, call.Tool, call.Args)
	call.Altered, call.Incomplete = cleaner.Altered, call.Incomplete || cleaner.Incomplete
	v.calls = append(v.calls, call)
	return true
}

// begin is add for a call whose result follows.
func (v *conversation) begin(id string, call logged.Call, identity string) {
	if v.add(call, identity) {
		v.waiting[id] = len(v.calls) - 1
	}
}

// end notes what became of a call.
func (v *conversation) end(id string, outcome logged.Outcome) {
	if at, ok := v.waiting[id]; ok {
		v.calls[at].Outcome = outcome
		delete(v.waiting, id)
	}
}

func (c *collector) finish() []logged.Call {
	slices.SortStableFunc(c.calls, func(a, b logged.Call) int { return a.Time.Compare(b.Time) })
	began, modes := map[string]time.Time{}, map[string]string{}
	for i := range c.calls {
		call := &c.calls[i]
		if began[call.Conversation].IsZero() {
			began[call.Conversation] = call.Time
		}
		call.Began = began[call.Conversation]
		// A sub-agent's file does not name the mode, which is that of the conversation.
		call.Mode = cmp.Or(call.Mode, modes[call.Conversation])
		modes[call.Conversation] = call.Mode
		// As at a hook, what the harness says counts only where the world names it.
		if call.Mode != "" && !c.Table.Exists("mode", call.Mode) {
			call.Mode = ""
		}
		if call.Principal != "" && !c.Table.Exists("principal", call.Principal) {
			call.Principal = ""
		}
	}
	return slices.DeleteFunc(c.calls, func(call logged.Call) bool {
		isOld := !call.Time.IsZero() && call.Time.Before(c.Since)
		return isOld || (c.Conversation != "" && call.Conversation != c.Conversation)
	})
}

// textOf returns the text in a result, which is a string or a list of parts.
func textOf(result json.RawMessage) (text string) {
	var parts []struct{ Text string }
	if json.Unmarshal(result, &text) != nil && json.Unmarshal(result, &parts) == nil {
		for _, part := range parts {
			text += part.Text
		}
	}
	return text
}

// hookOutcome returns what umwelt's own hook said, if it is quoted in a refusal.
func hookOutcome(refusal string) logged.Outcome {
	if strings.Contains(refusal, "umwelt wants a person to approve") {
		return logged.Parked
	}
	return logged.Denied
}
