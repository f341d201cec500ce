package service

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"go.opentelemetry.io/otel/propagation"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// call is one request, once its caller is known.
type call struct {
	ctx     context.Context
	request *http.Request
	// handle and task are an agent's.
	handle broker.Handle
	task   broker.Task
	// approver and approverToken are set for a named approver, and not for the operator.
	approver      *broker.Approver
	approverToken broker.ApproverToken
	// query has only the route's own parameters, each at most once.
	query url.Values
	wait  time.Duration
}

func (c *call) id() string { return c.request.PathValue("id") }

// none is the body of a request or an answer that has no fields.
type none struct{}

// lines is an answer that is streamed as JSON lines.
type lines func(io.Writer) error

// problem is every answer but a success.
type problem struct {
	Message  string         `json:"error" jsonschema:"What went wrong, in words fit for a model or a person."`
	Decision string         `json:"decision,omitempty" jsonschema:"deny or ask, if the broker refused."`
	Control  broker.Control `json:"control,omitempty" jsonschema:"The check that refused."`
	Source   string         `json:"source,omitempty" jsonschema:"The position of the rule that decided."`
	Approval string         `json:"approval,omitempty" jsonschema:"The id under which the call is parked."`

	status int
}

func (p *problem) Error() string { return p.Message }

func problemf(status int, format string, args ...any) *problem {
	return &problem{Message: fmt.Sprintf(format, args...), status: status}
}

func malformed(format string, args ...any) *problem {
	p := problemf(http.StatusBadRequest, format, args...)
	p.Control = broker.Malformed
	return p
}

// problemOf returns nil for a failure of the service's own.
func problemOf(err error) *problem {
	if r, ok := errors.AsType[*broker.Refusal](err); ok && r.Control != broker.Unavailable {
		p := &problem{r.Error(), r.Verdict.String(), r.Control, r.Source, "", http.StatusForbidden}
		switch {
		case r.Verdict == checker.Ask:
			p.status, p.Approval = http.StatusConflict, r.Approval
		case r.Control == broker.Malformed:
			p.status = http.StatusBadRequest
		}
		return p
	} else if !ok && errors.Is(err, broker.ErrNotFound) {
		return problemf(http.StatusNotFound, "%v", err)
	}
	p, _ := errors.AsType[*problem](err)
	return p
}

func (s *Service) fail(w http.ResponseWriter, r *http.Request, err error) {
	p := problemOf(err)
	if p == nil {
		// The cause may name the store's host or the state's path, which are no agent's business.
		if r.Context().Err() == nil {
			s.config.Log.Error("cannot serve", "route", r.Pattern, "error", s.broker.Scrubber().Error(err))
		}
		p = problemf(http.StatusServiceUnavailable, "the broker is unavailable, so nothing is allowed: its log says why")
		if errors.Is(err, broker.ErrNotReady) {
			p.Message = err.Error() // it names no host and no path
		}
		p.Decision, p.Control = checker.Deny.String(), broker.Unavailable
	}
	switch p.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	reply(w, p.status, p)
}

func (s *Service) serve(r route, w http.ResponseWriter, request *http.Request) {
	c := &call{request: request, ctx: propagation.TraceContext{}.Extract(request.Context(), propagation.HeaderCarrier(request.Header))}
	request.Body = http.MaxBytesReader(w, request.Body, MaxBody)
	leave, err := s.admit(r.role, c)
	if err == nil {
		defer leave()
		err = c.readQuery(&r)
	}
	if err == nil {
		err = r.handle(s, c, w)
	}
	if err != nil {
		s.fail(w, request, err)
	}
}

func (c *call) readQuery(r *route) (err error) {
	if c.request.URL.RawQuery == "" {
		return nil
	}
	var known []string
	if r.waits {
		known = append(known, "wait")
	}
	for _, p := range r.parameters {
		known = append(known, p.name)
	}
	if known == nil {
		return malformed("this takes no query")
	}
	c.query, err = url.ParseQuery(c.request.URL.RawQuery)
	isWellFormed := err == nil
	for name, values := range c.query {
		isWellFormed = isWellFormed && slices.Contains(known, name) && len(values) == 1
	}
	if !isWellFormed {
		return malformed("the query takes only %s, each at most once", strings.Join(known, ", "))
	}
	if c.query.Has("wait") {
		seconds, err := strconv.ParseUint(c.query.Get("wait"), 10, 16)
		c.wait = time.Duration(seconds) * time.Second
		if err != nil || c.wait > MaxWait {
			return malformed("write wait=SECONDS, from 0 to %.0f", MaxWait.Seconds())
		}
	}
	return nil
}

// await returns when done is closed, the caller's time is up or the service stops.
func (s *Service) await(c *call, done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(c.wait):
	case <-c.ctx.Done():
	case <-s.closing.Done():
	}
}

func readBody[T any](r *http.Request) (value T, err error) {
	var body []byte
	if r.ContentLength <= MaxBody {
		body, err = io.ReadAll(r.Body)
	}
	if _, long := errors.AsType[*http.MaxBytesError](err); long || r.ContentLength > MaxBody {
		return value, problemf(http.StatusRequestEntityTooLarge, "the body is longer than %d bytes", MaxBody)
	}
	if err == nil {
		value, err = decode[T](body)
	}
	if err != nil {
		return value, malformed("cannot read the body: %.300s; see GET /openapi.json", strings.TrimPrefix(err.Error(), "json: "))
	}
	return value, nil
}

// decode refuses what two parsers could read differently, and any field that it would drop.
func decode[T any](body []byte) (value T, err error) {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(body) == 0 {
		return value, nil
	}
	if !utf8.Valid(body) {
		return value, errors.New("it is not UTF-8")
	}
	fields, err := toolcall.ParseArgs(body)
	if err != nil {
		return value, err
	}
	for name := range fields {
		if strings.ContainsFunc(name, func(r rune) bool { return (r < 'a' || r > 'z') && r != '_' }) {
			return value, fmt.Errorf("unknown field %q", name)
		}
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(&value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		// The path to it has the names of Go's embedded types, which no caller knows.
		err = fmt.Errorf("the field %q cannot be this %s", wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], wrong.Value)
	}
	return value, err
}

func reply[T any](w http.ResponseWriter, status int, value T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	encoder := json.NewEncoder(&patientWriter{w: w})
	// Arguments must keep the very text that their credential binds.
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // the caller has gone
}

func (s *Service) stream(w http.ResponseWriter, write lines) error {
	w.Header().Set("Content-Type", linesType)
	out := &patientWriter{w: w}
	err := write(out)
	if err != nil && out.started {
		// Break the connection, so that a part is not taken for the whole.
		s.config.Log.Error("an export was cut short", "error", err)
		panic(http.ErrAbortHandler)
	}
	return err
}

const linesType = "application/jsonl"

// patientWriter bounds each write and not the whole, which may be a long log.
type patientWriter struct {
	w       http.ResponseWriter
	started bool
}

func (p *patientWriter) Write(data []byte) (int, error) {
	p.started = true
	if err := http.NewResponseController(p.w).SetWriteDeadline(time.Now().Add(ioTimeout)); err != nil {
		return 0, err
	}
	return p.w.Write(data)
}
