package query

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/worldpath"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// maxLine is the length of the longest query, in bytes.
const maxLine = 16 << 20

// Answer is one line of output: a decision, or else a value.
type Answer struct {
	Decision string `json:"decision,omitempty"`
	// Value is a JSON string, or null where the property has no value.
	Value  json.RawMessage `json:"value,omitempty"`
	Reason string          `json:"reason,omitempty"`
	Source string          `json:"source"`
	// Entity is what a refusal is about.
	Entity string `json:"entity,omitempty"`
	// Taints are the classes that the task would gain.
	Taints []string `json:"taints,omitempty"`
}

func refusal(err error) Answer { return Answer{Decision: checker.Deny.String(), Reason: err.Error()} }

// Subfolders lowers a decision to what the policies in subfolders allow.
type Subfolders interface {
	NarrowCall(cwd string, result *toolcall.Result) checker.Decision
	NarrowAccess(request checker.Request, d checker.Decision) checker.Decision
}

// onePolicy is the [Subfolders] of a table that is looked at by itself.
type onePolicy struct{}

func (onePolicy) NarrowCall(_ string, result *toolcall.Result) checker.Decision {
	return result.Decision
}

func (onePolicy) NarrowAccess(_ checker.Request, d checker.Decision) checker.Decision { return d }

// Answer answers a query by one table. Any error is a denial.
func (q *Query) Answer(judge *toolcall.Judge) Answer { return q.answer(judge, onePolicy{}) }

func (q *Query) answer(judge *toolcall.Judge, inner Subfolders) Answer {
	table := judge.Table()
	if q.Entity == "" {
		if q.Tool == "" || q.Access != "" || q.Property != "" || q.Command != nil || q.Own != nil || q.Method+q.Scheme+q.Path+string(q.Port) != "" {
			return refusal(errors.New(`a query needs "tool" and "args", or "entity" with "access" or "property"`))
		}
		result := judge.Decide(toolcall.Call{Context: q.context(), Args: q.Args, Cwd: q.Cwd, Requested: q.names})
		var taints []string
		for i := range result.Accesses {
			taints = append(taints, table.Taints(&result.Accesses[i].Request)...)
		}
		return decided(inner.NarrowCall(worldpath.Join(judge.Root(), q.Cwd), &result), taints)
	}
	req, err := q.Request()
	if err != nil {
		return refusal(err)
	}
	if !table.HasProperty(req.Type, "available") {
		return refusal(fmt.Errorf("there is no type %q; types are in lower case, and a folder is asked about through a file in it", req.Type))
	}
	stated := req.Own
	req.Own = judge.Ownership(req)
	if q.Property == "" {
		return decided(inner.NarrowAccess(*req, judge.Check(req)), table.Taints(req))
	}
	// Every type has every `--name`, but the table knows only those that a rule sets.
	if !table.HasProperty(req.Type, q.Property) && !strings.HasPrefix(q.Property, "--") {
		return refusal(fmt.Errorf("the type %q has no property %q", req.Type, q.Property))
	}
	value, ok := table.Value(req, q.Property)
	if link, isLink := linkTarget(judge, req); isLink {
		target := *req
		target.ID, target.Own = link, stated
		target.Own = judge.Ownership(&target)
		value, ok = throughLink(table, &target, q.Property, value, ok)
	}
	value = narrowedValue(inner, *req, q.Property, value)
	if !ok {
		return Answer{Value: json.RawMessage("null")}
	}
	var text bytes.Buffer
	if err := encoder(&text).Encode(value.Text); err != nil {
		return refusal(err)
	}
	return Answer{Value: bytes.TrimSpace(text.Bytes()), Source: value.Source}
}

// narrowedValue gives a file no permission that a subfolder's policy refuses.
func narrowedValue(inner Subfolders, req checker.Request, property string, value checker.Value) checker.Value {
	access, isPermission := map[string]checker.Access{"visible": checker.Read, "editable": checker.Write}[property]
	if !isPermission {
		return value
	}
	texts := []string{checker.Deny: "false", checker.Ask: "ask", checker.Allow: "true"}
	req.Access = access
	if d := inner.NarrowAccess(req, checker.Decision{Verdict: checker.Allow}); int(d.Verdict) < slices.Index(texts, value.Text) {
		value.Text, value.Source = texts[d.Verdict], d.Source
	}
	return value
}

// Check answers a query about one access from the table alone. The disk is not looked
// at, so a file's id must be free of links, and whose it is must be stated.
func (q *Query) Check(table *checker.Table) Answer {
	req, err := q.Request()
	if err != nil {
		return refusal(err)
	}
	return decided(table.Check(req), table.Taints(req))
}

// linkTarget returns the id that a file's id leads to, if that is another. It
// is empty for a place outside the world.
func linkTarget(judge *toolcall.Judge, req *checker.Request) (string, bool) {
	path, ok := judge.Path(req.ID)
	if req.Type != "file" || !ok {
		return "", false
	}
	id, _ := judge.ID(path)
	return id, id != req.ID
}

// throughLink gives a link no permission that its target lacks.
func throughLink(table *checker.Table, target *checker.Request, property string, own checker.Value, ok bool) (checker.Value, bool) {
	if property != "visible" && property != "editable" && property != "available" {
		return own, ok
	}
	rank := func(v checker.Value) int { return slices.Index([]string{"false", "ask", "true"}, v.Text) }
	if theirs, _ := table.Value(target, property); rank(theirs) < rank(own) {
		return theirs, true
	}
	return own, ok
}

func decided(d checker.Decision, taints []string) Answer {
	answer := Answer{Decision: d.Verdict.String(), Reason: d.Reason, Source: d.Source}
	if d.Verdict != checker.Allow && d.Entity.ID != "" {
		answer.Entity = d.Entity.Type + "#" + d.Entity.ID
	}
	if d.Verdict != checker.Deny {
		slices.Sort(taints)
		answer.Taints = slices.Compact(taints)
	}
	return answer
}

func encoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// Serve answers each line of in with one line on out, as soon as it is read. inner may be nil.
func Serve(judge *toolcall.Judge, inner Subfolders, in io.Reader, out io.Writer) error {
	if inner == nil {
		inner = onePolicy{}
	}
	reader, writer := bufio.NewReaderSize(in, 64<<10), bufio.NewWriter(out)
	answers := encoder(writer)
	var line []byte
	for number := 1; ; {
		part, more, err := reader.ReadLine()
		if errors.Is(err, io.EOF) && line == nil {
			return writer.Flush()
		} else if err != nil && !errors.Is(err, io.EOF) {
			return errors.Join(err, writer.Flush())
		}
		if len(line) <= maxLine {
			line = append(line, part...)
		}
		if more {
			continue
		}
		if err := answers.Encode(answerLine(judge, inner, line, number)); err != nil {
			return err
		}
		// A caller that waits for this answer has sent no further whole line.
		if waiting, _ := reader.Peek(reader.Buffered()); bytes.IndexByte(waiting, '\n') < 0 {
			if err := writer.Flush(); err != nil {
				return err
			}
		}
		line, number = nil, number+1
	}
}

func answerLine(judge *toolcall.Judge, inner Subfolders, line []byte, number int) Answer {
	q, err := Parse(line, judge.Table().DeclaredContexts()...)
	if err != nil {
		return refusal(fmt.Errorf("line %d: %w", number, err))
	}
	return q.answer(judge, inner)
}
