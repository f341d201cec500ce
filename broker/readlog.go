package broker

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/broker/store"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

// LogQuery picks records for [Broker.ReadLog].
type LogQuery = logged.Query

// LoggedCall is what the log keeps of a call beside its record.
type LoggedCall = logged.Call

// The parts of a [LoggedCall].
type (
	// LoggedOutcome is how the call was answered.
	LoggedOutcome = logged.Outcome
	// LoggedAccess is one thing that the call reads, changes, starts or reaches.
	LoggedAccess = logged.Access
	// LoggedLimit is a bound that the enforcer put on the verdict.
	LoggedLimit = logged.Limit
	// LoggedRef names an entity.
	LoggedRef = logged.Ref
)

// LogEntry is a record of the log. Text is set for a decision whose text is still kept.
type LogEntry struct {
	audit.Record
	Text *LoggedCall `json:"text,omitempty"`
}

var errEnough = errors.New("enough has been read")

// ReadLog calls each with the records that a query picks, oldest first, without
// verifying the chain. An error from each stops it. The cursor, given as the After of
// the same query without its Last, picks what follows.
func (b *Broker) ReadLog(ctx context.Context, q LogQuery, each func(LogEntry) error) (cursor int64, err error) {
	if err := b.ledger.Expire(ctx); err != nil {
		return q.After, err
	}
	r, err := b.newLogReader(ctx, q)
	if err != nil {
		return q.After, err
	}
	given := 0
	give := func(entry LogEntry) error {
		if err := each(entry); err != nil {
			return err
		}
		cursor, given = entry.Seq, given+1
		if given == q.Limit {
			return errEnough
		}
		return nil
	}
	cursor = q.After
	if q.Last > 0 {
		err = r.last(ctx, give)
	} else {
		err = r.forward(ctx, give)
	}
	switch {
	case errors.Is(err, errEnough):
		return cursor, nil
	case err != nil:
		return cursor, err
	}
	return max(q.After, r.span.Next-1), nil
}

// logReader answers one query.
type logReader struct {
	ledger *ledger.Ledger
	query  LogQuery
	// span is the part of the log that can hold what the query picks.
	span ledger.Span
	// expired is the time before which a text is not shown, whether or not it has been erased yet.
	expired time.Time
	// tasks are the ids that the query's conversation can mean.
	tasks []string
	// project is the query's project as a text spells it.
	project []byte
}

func (b *Broker) newLogReader(ctx context.Context, q LogQuery) (*logReader, error) {
	keep, err := b.ledger.Keep(ctx)
	if err != nil {
		return nil, err
	}
	r := &logReader{ledger: b.ledger, query: q, expired: b.opts.Now().Add(-keep)}
	if r.span, err = b.ledger.Span(ctx); err != nil {
		return nil, err
	}
	if q.Conversation != "" {
		r.tasks = []string{q.Conversation, ConversationTask(q.Conversation)}
	}
	if q.Project != "" {
		quoted, _ := json.Marshal(q.Project) // a string always encodes
		r.project, _ = audit.Canonical(quoted)
	}
	since := q.Since
	if r.needsText() && since.Before(r.expired) {
		since = r.expired
	}
	r.span.First = max(r.span.First, min(q.After, r.span.Next-1)+1)
	if !since.IsZero() {
		r.span.First, err = b.ledger.FirstSince(ctx, r.span, since)
	}
	return r, err
}

func (r *logReader) needsText() bool { return r.query.Calls || r.query.Project != "" }

// firstPage is small, since most who ask for a few records find them at once.
const firstPage = 32

func (r *logReader) forward(ctx context.Context, each func(LogEntry) error) error {
	for from, size := r.span.First, int64(firstPage); from < r.span.Next; from, size = from+size, min(4*size, ledger.Page) {
		if err := r.read(ctx, from, min(from+size, r.span.Next), each); err != nil {
			return err
		}
	}
	return nil
}

// last reads from the end until it has as many records as the query wants.
func (r *logReader) last(ctx context.Context, each func(LogEntry) error) error {
	var latestFirst []LogEntry
	for to, size := r.span.Next, int64(firstPage); to > r.span.First && len(latestFirst) < r.query.Last; to, size = to-size, min(4*size, ledger.Page) {
		had := len(latestFirst)
		err := r.read(ctx, max(to-size, r.span.First), to, func(entry LogEntry) error {
			latestFirst = append(latestFirst, entry)
			return nil
		})
		if err != nil {
			return err
		}
		slices.Reverse(latestFirst[had:])
	}
	for _, entry := range slices.Backward(latestFirst[:min(len(latestFirst), r.query.Last)]) {
		if err := each(entry); err != nil {
			return err
		}
	}
	return nil
}

// read calls each with what the query picks from one number up to another.
func (r *logReader) read(ctx context.Context, from, to int64, each func(LogEntry) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	lines, err := r.ledger.Store.Lines(ctx, from-1, int(to-from))
	if err != nil {
		return err
	}
	// Parsing costs more than reading, so what cannot be picked is dropped by its bytes.
	lines = slices.DeleteFunc(lines, func(line store.Line) bool { return line.Seq >= to || !r.mayPick(line.Text) })
	if len(lines) == 0 {
		return nil
	}
	texts, err := r.ledger.Texts(ctx, lines[0].Seq, lines[len(lines)-1].Seq+1)
	if err != nil {
		return err
	}
	for _, line := range lines {
		text := texts[line.Seq]
		if r.needsText() && (text == nil || !bytes.Contains(text, r.project)) {
			continue
		}
		entry, err := r.parse(line.Text, text)
		if err != nil {
			return &audit.Fault{Seq: line.Seq, Problem: err.Error()}
		}
		if !r.picks(&entry) {
			continue
		}
		if err := each(entry); err != nil {
			return err
		}
	}
	return nil
}

func (r *logReader) mayPick(line []byte) bool {
	has := func(text string) bool { return bytes.Contains(line, []byte(text)) }
	isAllowed := has(`"decision":"allow"`) || !has(`"decision":`)
	return (r.tasks == nil || slices.ContainsFunc(r.tasks, has)) && (!r.query.Refused || !isAllowed)
}

func (r *logReader) picks(e *LogEntry) bool {
	q := &r.query
	isWanted := func(task string) bool { return slices.Contains(r.tasks, task) }
	switch {
	case r.tasks != nil && !isWanted(e.Task) && !slices.ContainsFunc(e.Parents, isWanted):
		return false
	case e.Timestamp.Before(q.Since):
		return false
	case q.Brief && e.Kind != audit.KindDecision:
		return false
	case e.Text == nil:
		return !r.needsText()
	case (q.Brief || q.Refused) && (e.Text.IsDetail() || e.Text.IsTest()):
		return false
	case q.Calls && e.Text.Part && len(e.Text.Accesses) == 0:
		return false // it lists a batch of changes, and is no one decision
	}
	return q.Project == "" || q.Project == e.Text.Project || q.Project == e.Text.Worktree
}

func (r *logReader) parse(line, text []byte) (entry LogEntry, err error) {
	if entry.Record, err = audit.Parse(line); err != nil || text == nil || !entry.Timestamp.After(r.expired) {
		return entry, err
	}
	call := new(logged.Call)
	if !entry.HasText(text) || json.Unmarshal(text, call) != nil {
		return entry, errors.New("its text was changed")
	}
	call.Seq, call.Time, call.Task, call.Text = entry.Seq, entry.Timestamp, entry.Task, call.Describe()
	call.Outcome, call.Observed = outcomeOf(&entry.Record), entry.Observed
	call.Control, call.Reason, call.Source, call.Table = entry.Control, entry.Reason, entry.Source, entry.Table
	entry.Text = call
	return entry, nil
}

// The reasons by which a record tells what became of a call that needed a person.
const (
	nobodyToAsk       = "nobody can be asked here: "
	declinedByPerson  = "a person denied it"
	approvedInHarness = "a person approved it in the harness"
)

func outcomeOf(r *audit.Record) logged.Outcome {
	wasQueued := r.Approval != ""
	switch {
	case r.Decision == "allow" && (wasQueued || r.Reason == approvedInHarness):
		return logged.Approved
	case r.Decision == "allow":
		return logged.Allowed
	case r.Decision == "ask" && wasQueued:
		return logged.Parked
	case r.Decision == "ask":
		return logged.Asked
	case wasQueued && strings.HasPrefix(r.Reason, declinedByPerson):
		return logged.Declined
	case strings.HasPrefix(r.Reason, nobodyToAsk):
		return logged.Unasked
	}
	return logged.Denied
}
