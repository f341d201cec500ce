package prove

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"mvdan.cc/sh/v3/syntax"

	"github.com/umwelt-policy/umwelt/cascade"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/decimal"
	"github.com/umwelt-policy/umwelt/internal/pattern/automata"
	"github.com/umwelt-policy/umwelt/internal/review/query"
	"github.com/umwelt-policy/umwelt/internal/review/solve"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Example is a query, and what `umwelt decide` answers on each side.
type Example struct {
	Query   query.Query
	Answers []query.Answer
}

// Confirm puts an access, or a query made from it, to the sides. It returns nil
// if the answers do not show what is sought.
type Confirm func(access query.Query) *Example

// ErrUnconfirmed says that a formula holds somewhere, but that `umwelt decide`
// showed it for none of the requests tried, as when they are all links on disk
// or no command has such operands, flags and words at once.
var ErrUnconfirmed = errors.New("no real call that shows it was found")

// A search gives up after this many requests that show nothing, or this many
// combinations of operands, flags and words that no command has.
const (
	maxAttempts = 24
	maxUnreal   = 400
)

// Find returns a short example of an access to a type that satisfies a formula,
// or nil if there is none.
func (s *Space) Find(goal solve.Lit, entityType string, confirm Confirm) (*Example, error) {
	target := Subject{Type: entityType}
	// exhaustive holds while nothing real has been ruled out.
	exhaustive, settled := true, map[[2]string]bool{}
	for attempts, unreal := 0, 0; attempts < maxAttempts && unreal < maxUnreal; {
		m, err := s.solve(goal)
		if err != nil || (m == nil && exhaustive) {
			return nil, err
		}
		if m == nil {
			break
		}
		s.polish(m, entityType)
		var args []string
		if entityType == "exec" {
			var found bool
			args, found = s.realize(m)
			if !found {
				lesson, exact := s.unreal(m, settled)
				goal, exhaustive, unreal = s.And(goal, lesson), exhaustive && exact, unreal+1
				continue
			}
		}
		if e := confirm(s.access(m, entityType, args)); e != nil {
			return s.shorten(e), nil
		}
		goal = s.And(goal, s.Is(target, automata.Literal(m.Get(s.id(target)).Text)).Not())
		exhaustive, attempts = false, attempts+1
	}
	return nil, ErrUnconfirmed
}

// Ask puts a query to every side.
func (s *Space) Ask(q query.Query) *Example {
	e := &Example{Query: q}
	for _, side := range s.Sides {
		e.Answers = append(e.Answers, q.Answer(side.Judge))
	}
	return e
}

// ForProperty turns an access into a query for a value.
func ForProperty(access query.Query, property string) query.Query {
	access.Property = property
	return access
}

// Said returns an answer's decision or value, and whether it has one.
func Said(a query.Answer) (string, bool) {
	var value *string
	if a.Decision != "" || json.Unmarshal(a.Value, &value) != nil || value == nil {
		return a.Decision, a.Decision != ""
	}
	return *value, true
}

// JSON returns the query on one line.
func (e *Example) JSON() string { return string(JSON(e.Query)) }

// JSON encodes plain data on one line, with all that a terminal would obey or
// hide written as an escape.
func JSON[T any](v T) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	// Strings, and structures made of them, always encode.
	_ = encoder.Encode(v)
	var out []byte
	for _, r := range strings.TrimSpace(text.String()) {
		if r < unicode.MaxASCII || diag.Printable(string(r)) == string(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	return out
}

// access spells a model as a query in which nothing is unknown.
func (s *Space) access(m *solve.Model, entityType string, args []string) query.Query {
	get := func(kind cascade.DimKind) string { return m.Get(s.variable(cascade.DimKey{Kind: kind})).Text }
	q := query.Query{
		Entity: entityType + "#" + m.Get(s.id(Subject{Type: entityType})).Text,
		Access: checker.AccessTo(entityType).String(), Args: map[string]json.RawMessage{},
	}
	switch entityType {
	case "file":
		q.Access = get(cascade.DimAccess)
		if own, tested := s.vars[cascade.DimKey{Kind: cascade.DimOwn}]; tested {
			q.Own = new(m.Get(own).Present)
		}
	case "network":
		q.Method, q.Scheme, q.Port, q.Path = get(cascade.DimMethod), get(cascade.DimScheme), json.Number(get(cascade.DimPort)), get(cascade.DimPath)
	case "exec":
		q.Command = &query.Command{Operands: operands(get(cascade.DimOperands)), Flags: s.present(m, cascade.DimFlag), Args: append([]string{}, args...)}
	}
	q.Task, q.Requested = s.present(m, cascade.DimClass), len(s.present(m, cascade.DimRequested)) > 0
	for _, name := range s.present(m, cascade.DimArg) {
		text := m.Get(s.vars[cascade.DimKey{Kind: cascade.DimArg, Name: name}]).Text
		q.Args[name] = JSON(text)
		// A number goes without its quotes, if rules see the same text then.
		if decimal.IsPlain(text) && toolcall.Arg(name, json.RawMessage(text)) == (checker.Arg{Name: name, Value: text}) {
			q.Args[name] = json.RawMessage(text)
		}
	}
	builtin := map[string]*string{"principal": &q.Principal, "mode": &q.Mode, "tool": &q.Tool, "skill": &q.Skill}
	for _, t := range s.Contexts {
		switch id := m.Get(s.variable(contextKey(t))); {
		case !id.Present:
		case builtin[t] != nil:
			*builtin[t] = id.Text
		case q.Context == nil:
			q.Context = map[string]string{t: id.Text}
		default:
			q.Context[t] = id.Text
		}
	}
	return q
}

// present returns the sorted names of the dimensions of a kind that have a value.
func (s *Space) present(m *solve.Model, kind cascade.DimKind) []string {
	var names []string
	for _, v := range m.Present() {
		if key := s.keys[v]; key.Kind == kind {
			names = append(names, key.Name)
		}
	}
	slices.Sort(names)
	return names
}

func operands(joined string) []string {
	words := strings.Split(joined, "\x00")
	return words[:len(words)-1]
}

// shorten drops the conditions that make no difference to any answer.
func (s *Space) shorten(e *Example) *Example {
	try := func(edit func(q *query.Query)) {
		q := e.Query
		edit(&q)
		if bytes.Equal(JSON(q), JSON(e.Query)) {
			return
		}
		next := s.Ask(q)
		if next.answersAlike(e) {
			e = next
		}
	}
	if e.Query.Entity == "" {
		return e
	}
	// A condition that a rule for this host tests is part of the story, even
	// where leaving it unknown gives the same answers.
	host, isHost := strings.CutPrefix(e.Query.Entity, "network#")
	untested := func(kind cascade.DimKind, edit func(q *query.Query)) {
		if isHost && !slices.ContainsFunc(s.Sides, func(side *Side) bool { return side.tests(host, kind) }) {
			try(edit)
		}
	}
	untested(cascade.DimPort, func(q *query.Query) { q.Port = "" })
	untested(cascade.DimScheme, func(q *query.Query) { q.Scheme = "" })
	untested(cascade.DimPath, func(q *query.Query) { q.Path = "" })
	untested(cascade.DimMethod, func(q *query.Query) { q.Method = "" })
	if e.Query.Own != nil && !s.ownMatters(e) {
		try(func(q *query.Query) { q.Own = nil })
	}
	if len(e.Query.Args) == 0 {
		try(func(q *query.Query) { q.Args = nil })
	}
	if e.Query.Property != "" {
		try(func(q *query.Query) { q.Access = "" })
	}
	if c := e.Query.Command; c != nil {
		isPlain := e.Query.Property == "" && !e.Query.Requested && len(e.Query.Args) == 0
		if isPlain && (e.Query.Tool == "" || e.Query.Tool == "Bash") {
			try(func(q *query.Query) { *q = InShell(*q, "Bash", CommandLine(*q)) })
		}
		if e.Query.Command != nil && slices.Equal(c.Args, slices.Concat(c.Operands, c.Flags)) {
			try(func(q *query.Query) { q.Command = &query.Command{Operands: c.Operands, Flags: c.Flags} })
		}
		if e.Query.Command != nil && len(c.Args) == 0 {
			try(func(q *query.Query) { q.Command = nil })
		}
	}
	return e
}

func (e *Example) answersAlike(other *Example) bool {
	return slices.EqualFunc(e.Answers, other.Answers, func(x, y query.Answer) bool {
		return x.Decision == y.Decision && bytes.Equal(x.Value, y.Value) && x.Source == y.Source
	})
}

// ownMatters says whether an example depends on whose the file is. It must then
// say so, or it would hold only for the files that are on this disk today.
func (s *Space) ownMatters(e *Example) bool {
	flipped := e.Query
	flipped.Own = new(!*e.Query.Own)
	return !s.Ask(flipped).answersAlike(e)
}

// InShell returns a call of a shell tool, in the context of an access.
func InShell(access query.Query, tool, command string) query.Query {
	return query.Query{
		Principal: access.Principal, Mode: access.Mode, Tool: tool, Skill: access.Skill, Task: access.Task, Context: access.Context,
		Args: map[string]json.RawMessage{"command": JSON(command)},
	}
}

// CommandLine spells a query about a program as a shell would take it.
func CommandLine(q query.Query) string {
	words := []string{strings.TrimPrefix(q.Entity, "exec#")}
	if c := q.Command; c != nil && c.Args != nil {
		words = append(words, c.Args...)
	} else if c != nil {
		words = slices.Concat(words, c.Operands, c.Flags)
	}
	for i, word := range words {
		if quoted, err := syntax.Quote(word, syntax.LangBash); err == nil && (i == 0 || strings.Trim(word, plain) != "" || word == "") {
			words[i] = quoted
		}
	}
	return strings.Join(words, " ")
}

const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./=:,@%+"

// describe puts what a query is about, and its context, into a few words.
func describe(q query.Query) string {
	text := q.Entity
	var details []string
	add := func(label, value string) {
		if value != "" {
			details = append(details, strings.TrimSpace(label+" "+value))
		}
	}
	if c := q.Command; c != nil && c.Args != nil && !slices.Equal(c.Args, slices.Concat(c.Operands, c.Flags)) {
		add("operands", strings.Join(c.Operands, " "))
		add("flags", strings.Join(c.Flags, " "))
	}
	if q.Command != nil {
		text = "exec#" + CommandLine(q)
	}
	if q.Entity == "" {
		text, q.Tool = "tool#"+q.Tool, ""
	} else if q.Property != "" && strings.HasPrefix(q.Entity, "file#") {
		add("on", q.Access)
	}
	for _, name := range slices.Sorted(maps.Keys(q.Args)) {
		add(name, string(q.Args[name]))
	}
	add("method", q.Method)
	add("scheme", q.Scheme)
	add("port", string(q.Port))
	add("path", q.Path)
	if q.Requested {
		add("", "requested")
	}
	if q.Own != nil {
		add("", map[bool]string{true: "the task's own", false: "not the task's own"}[*q.Own])
	}
	add("principal", q.Principal)
	add("mode", q.Mode)
	add("tool", q.Tool)
	add("skill", q.Skill)
	for _, t := range slices.Sorted(maps.Keys(q.Context)) {
		add(t, q.Context[t])
	}
	add("task", strings.Join(q.Task, " "))
	if details != nil {
		text += " (" + strings.Join(details, ", ") + ")"
	}
	return text
}
