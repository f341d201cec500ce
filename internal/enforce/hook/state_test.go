package hook

import (
	"encoding/json"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

func TestAFlagsSecretIsMaskedWhereItIsTakenForAFile(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy)
	f.expect("deny", "Bash", `{"command":"rm --token Abc12345"}`, "")
	var log strings.Builder
	_, err := gate.ReadLog(t.Context(), f.opts.State, logged.Query{}, func(e broker.LogEntry) error { return json.NewEncoder(&log).Encode(e) })
	if err != nil || strings.Contains(log.String(), "Abc12345") || !strings.Contains(log.String(), "delete file#/REDACTED") {
		t.Errorf("%v: %s", err, &log)
	}
}

func TestASearchThatCrossesTheStateIsToldTheWayRound(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy)
	f.opts.Observe, f.opts.Warnings, f.opts.State = true, io.Discard, filepath.Join(f.root, "state")
	out := f.expect("deny", "Bash", `{"command":"grep -r x ."}`, "")
	if out.Specific == nil || !strings.Contains(out.Specific.Reason, "Leave the whole folder "+f.opts.State) {
		t.Errorf("got %+v", out.Specific)
	}
	f.expect("", "Bash", `{"command":"grep -r --exclude-dir=state x ."}`, "")
}

func TestTimeThatIsSpentIsNotGivenAgain(t *testing.T) {
	f := newFixture(t, claudeCode, testPolicy)
	f.opts.Deadline, f.opts.Spent = time.Hour, time.Hour-time.Millisecond
	silent, end := io.Pipe()
	defer end.Close()
	if err := Run(f.opts, silent, io.Discard); err == nil || !strings.Contains(err.Error(), "no answer within 1h") {
		t.Errorf("got %v", err)
	}
}
