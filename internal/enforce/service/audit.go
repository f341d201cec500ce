package service

import (
	"encoding/json"
	"io"
	"net/url"
	"strconv"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
)

// The sizes of a page of the log.
const (
	DefaultPage = 100
	MaxPage     = 1000
)

const (
	afterHelp = "Only the records after the one with this number."
	sinceHelp = "Only what is younger than an age such as 7d, or than a time in RFC 3339."
	textHelp  = "With true, add each call's text. It is the agent's, so escape it."
)

func exportRoute() route {
	return op(operator, "GET /v1/audit", "exportAudit", (*Service).exportAudit, "Export the audit log, or its later part, ending with its signed end.").
		taking("after", afterHelp).taking("since", sinceHelp).taking("text", textHelp)
}

func pageRoute() route {
	return op(operator, "GET /v1/audit/records", "listRecords", (*Service).records, "Return one page of the audit log, oldest first.").
		taking("cursor", "The cursor of the page before.").taking("limit", "At most so many records: by default 100, and at most 1000.").
		taking("since", sinceHelp).taking("task", "Only this task or conversation, and its sub-tasks.").
		taking("project", "Only the calls of the project with this root.").
		taking("refused", "With true, only what was denied or needed a person.").taking("text", textHelp)
}

// logParameters reads a query, and keeps its first fault.
type logParameters struct {
	url.Values
	err error
}

func (p *logParameters) number(name string, fallback, least, most int64) int64 {
	if !p.Has(name) {
		return fallback
	}
	n, err := strconv.ParseInt(p.Get(name), 10, 64)
	if p.err == nil && (err != nil || n < least || n > most) {
		p.err = malformed("%s must be a number from %d to %d", name, least, most)
	}
	return n
}

// position reads the number of a record, which JSON's numbers must be able to hold.
func (p *logParameters) position(name string) int64 { return p.number(name, 0, 0, 1<<53) }

func (p *logParameters) flag(name string) bool {
	on, err := strconv.ParseBool(p.Get(name))
	if p.err == nil && p.Has(name) && err != nil {
		p.err = malformed("%s must be true or false", name)
	}
	return on
}

func (p *logParameters) since() time.Time {
	since, err := logged.ParseTime(p.Get("since"), time.Now().UTC())
	if p.err == nil && p.Has("since") && err != nil {
		p.err = malformed("since must be an age such as 7d, or a time such as 2026-05-31T14:00:00Z")
	}
	return since
}

func (s *Service) exportAudit(c *call, _ none) (lines, error) {
	p := logParameters{Values: c.query}
	what := broker.Export{After: p.position("after"), Since: p.since(), Texts: p.flag("text")}
	return func(w io.Writer) error { return s.broker.ExportSlice(c.ctx, w, what) }, p.err
}

type recordPage struct {
	Records []json.RawMessage `json:"records" jsonschema:"Each as docs/audit.md describes it."`
	Cursor  string            `json:"cursor" jsonschema:"Send it back for what follows, also for records that are yet to be written."`
	More    bool              `json:"more" jsonschema:"Whether the page is full, so that more may be there already."`
}

func (s *Service) records(c *call, _ none) (recordPage, error) {
	p := logParameters{Values: c.query}
	query := broker.LogQuery{
		After: p.position("cursor"), Limit: int(p.number("limit", DefaultPage, 1, MaxPage)), Since: p.since(),
		Conversation: p.Get("task"), Project: p.Get("project"), Refused: p.flag("refused"),
	}
	withText := p.flag("text")
	if p.err != nil {
		return recordPage{}, p.err
	}
	page := recordPage{Records: []json.RawMessage{}}
	cursor, err := s.broker.ReadLog(c.ctx, query, func(entry broker.LogEntry) error {
		if !withText {
			entry.Text = nil
		}
		record, err := json.Marshal(entry)
		page.Records = append(page.Records, record)
		return err
	})
	page.Cursor, page.More = strconv.FormatInt(cursor, 10), len(page.Records) == query.Limit
	return page, auditProblem(err)
}
