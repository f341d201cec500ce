package hook

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/atomicfile"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/harness"
)

// A harness may open a file before it asks, and keep what it has found for the model's
// next turn. No hook can take that out again. So it is judged as a read of the file,
// and until that read passes, the conversation is held: no turn, prompt, call or summary goes on.

// A heldFile is the note of one such file.
type heldFile struct {
	harness.Opened
	Cwd string
}

// heldFolder has a note for each file that the conversation is held for.
func (s *session) heldFolder() string {
	// A hook that judges otherwise must not release what this one holds.
	o := &s.opts
	judge := fmt.Sprintf("%q", []string{s.gate.Conversation(), o.Mode, o.Principal, o.Project.World, o.Table, strconv.FormatBool(o.Observe)})
	return filepath.Join(s.gate.State(), "held", digest(judge))
}

func digest(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }

// hold notes the files that the harness has opened. That comes first, so that a failure leaves them held.
func (s *session) hold() error {
	// Outside any project nothing is hidden, and no read could ever release the conversation.
	if errors.Is(s.gate.Err(), gate.ErrNoWorld) {
		return nil
	}
	for _, opened := range s.event.Opened {
		note, _ := json.Marshal(heldFile{opened, s.event.Cwd}) // strings always encode
		if err := os.MkdirAll(s.heldFolder(), 0o700); err != nil {
			return err
		}
		if err := atomicfile.Write(filepath.Join(s.heldFolder(), digest(string(note))+".json"), note, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// release judges the reads that the conversation is held for, and fails unless all pass.
func (s *session) release(ctx context.Context) error {
	if s.event.Harness.Protocol.BatchEvent == "" {
		return nil
	}
	notes, err := os.ReadDir(s.heldFolder())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := errors.Join(err, s.gate.Err()); err != nil {
		return fmt.Errorf("this conversation is held back until a file that %s opened can be judged: %w", s.event.Harness, err)
	}
	for _, entry := range notes {
		note := filepath.Join(s.heldFolder(), entry.Name())
		text, err := os.ReadFile(note)
		if filepath.Ext(note) != ".json" || errors.Is(err, fs.ErrNotExist) {
			continue // another hook is still writing it, or has just released it
		}
		var file heldFile
		if err := cmp.Or(err, json.Unmarshal(text, &file)); err != nil {
			return fmt.Errorf("this conversation is held back, and %s does not say why: %w; go on with /clear", note, err)
		}
		if err := s.passRead(ctx, file); err != nil {
			return err
		}
		_ = os.Remove(note) // one that stays is only judged again
	}
	_ = os.Remove(s.heldFolder()) // it may have a new note
	return nil
}

func (s *session) passRead(ctx context.Context, file heldFile) error {
	what, doubt := part(file.Path), "a command ran beside it, so the path may have led to another file"
	if file.Path == "" {
		file.Path, what, doubt = ".", "an unknown file", "the calls of that turn cannot be read"
	}
	quoted, _ := json.Marshal(file.Path) // a string always encodes
	call := gate.Call{Asking: gate.Park, Hook: s.installation()}
	call.Context, call.Args = s.context(), harness.Arguments{"file_path": quoted}
	call.Context.Tool, call.Cwd = "Read", file.Cwd
	if file.IsUncertain {
		call.Ceiling = &checker.Decision{Verdict: checker.Ask, Cause: checker.Uncertain, Reason: doubt}
	}
	result, approval, err := s.gate.Decide(ctx, call)
	d := result.Decision
	if err != nil || d.Verdict == checker.Allow {
		return err
	}
	next := "Go on with /clear, or rewind to before that call and /branch"
	if approval != "" {
		next = "Go on once the user has run `" + s.approveCommand(approval) + "`, or with /clear"
	}
	return fmt.Errorf("this conversation is held back: %s opened %s before it asked, and would tell the model what it found. The policy says %s: %s. %s",
		s.event.Harness, what, d.Verdict, part(d.Reason), next)
}
