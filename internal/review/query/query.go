// Package query is the JSON form in which `umwelt decide` is asked and answers.
package query

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/format/strictjson"
	"github.com/umwelt-policy/umwelt/internal/net/requested"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Query is a call (Tool and Args), one access (Access and Entity) or one value
// (Property and Entity), in a context.
type Query struct {
	Principal string   `json:"principal,omitempty"`
	Mode      string   `json:"mode,omitempty"`
	Tool      string   `json:"tool,omitempty"`
	Skill     string   `json:"skill,omitempty"`
	Task      []string `json:"task,omitempty"`
	// Context names entities of declared context types, by type.
	Context map[string]string `json:"context,omitempty"`

	// Args are the tool's arguments. Beside an Entity they only feed `[arg-…]`.
	Args map[string]json.RawMessage `json:"args,omitzero"`
	Cwd  string                     `json:"cwd,omitempty"`

	Access   string `json:"access,omitempty"`
	Entity   string `json:"entity,omitempty"`
	Property string `json:"property,omitempty"`

	// The conditions of one access. One that is left out is unknown.
	Command *Command    `json:"command,omitempty"`
	Method  string      `json:"method,omitempty"`
	Scheme  string      `json:"scheme,omitempty"`
	Port    json.Number `json:"port,omitempty"`
	Path    string      `json:"path,omitempty"`
	// Requested says that the operator's request names all that the query is about. In JSON,
	// the same key may hold the request's text instead, which is read into words.
	Requested bool `json:"requested,omitempty"`
	words     *requested.Set
	// Own says what `:own` sees. If it is left out, a file is the task's own where nothing is yet.
	Own *bool `json:"own,omitempty"`
	// Resolved says that the host is an address to which a granted name led.
	Resolved bool `json:"resolved,omitempty"`
}

// Command is what `:command()`, `:flag()` and `:args()` see of a run.
type Command struct {
	Operands []string `json:"operands,omitempty"`
	Flags    []string `json:"flags,omitempty"`
	// Args are by default the operands and then the flags.
	Args []string `json:"args,omitzero"`
}

var keys = [...]string{
	"principal", "mode", "tool", "skill", "task", "context", "args", "cwd", "access", "entity", "property",
	"command", "method", "scheme", "port", "path", "requested", "own", "resolved",
}

// Parse reads one query. It refuses unknown and repeated keys, since a misspelt
// "mode" would otherwise drop that mode's denials. Each of the declared context
// types may be a key too.
func Parse(line []byte, contexts ...string) (*Query, error) {
	if len(line) > maxLine {
		return nil, fmt.Errorf("it is longer than %d bytes", maxLine)
	}
	if len(bytes.TrimSpace(line)) == 0 {
		return nil, errors.New("the line is empty; write one JSON object a line")
	}
	fields, err := toolcall.ParseArgs(line)
	if err != nil {
		return nil, fmt.Errorf("the line is not one JSON object: %w", likelyCause(line, err))
	}
	var q Query
	declared := map[string]string{}
	// Of several faults the first by key is told, so that the answer is always the same.
	var fault error
	var faultyKey string
	for key, raw := range fields {
		known, err := q.set(key, raw)
		if !known {
			declared[key], err = declaredContext(key, raw, contexts)
		}
		if err != nil && (fault == nil || key < faultyKey) {
			fault, faultyKey = err, key
		}
	}
	if fault != nil {
		return nil, fault
	}
	for entityType, id := range q.Context {
		if _, twice := declared[entityType]; twice {
			return nil, fmt.Errorf(`%q is given both as a key and under "context"; keep one`, entityType)
		}
		declared[entityType] = id
	}
	if len(declared) > 0 {
		q.Context = declared
	}
	return &q, nil
}

// set reads the value of one key. Reflection is left to the rare ones, since it
// would cost more than the check, most of all in WebAssembly.
func (q *Query) set(key string, raw json.RawMessage) (known bool, err error) {
	switch key {
	case "principal":
		err = setText(&q.Principal, key, raw)
	case "mode":
		err = setText(&q.Mode, key, raw)
	case "tool":
		err = setText(&q.Tool, key, raw)
	case "skill":
		err = setText(&q.Skill, key, raw)
	case "cwd":
		err = setText(&q.Cwd, key, raw)
	case "access":
		err = setText(&q.Access, key, raw)
	case "entity":
		err = setText(&q.Entity, key, raw)
	case "property":
		err = setText(&q.Property, key, raw)
	case "method":
		err = setText(&q.Method, key, raw)
	case "scheme":
		err = setText(&q.Scheme, key, raw)
	case "path":
		err = setText(&q.Path, key, raw)
	case "args":
		if raw[0] != '{' {
			return true, setValue(&q.Args, key, raw)
		}
		q.Args, err = strictjson.Members(raw)
	case "requested":
		text, isText := strictjson.String(raw)
		if !isText {
			return true, setValue(&q.Requested, key, raw)
		}
		q.words = new(requested.Parse(text))
	case "task":
		err = setValue(&q.Task, key, raw)
	case "context":
		err = setValue(&q.Context, key, raw)
	case "command":
		err = setValue(&q.Command, key, raw)
	case "port":
		err = setValue(&q.Port, key, raw)
	case "own":
		err = setValue(&q.Own, key, raw)
	case "resolved":
		err = setValue(&q.Resolved, key, raw)
	default:
		return false, nil
	}
	return true, err
}

func setText(field *string, key string, raw json.RawMessage) error {
	text, ok := strictjson.String(raw)
	if !ok {
		return setValue(field, key, raw) // null, or a fault
	}
	*field = text
	return nil
}

func setValue[T any](field *T, key string, raw json.RawMessage) error {
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(field)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%q cannot be a JSON %s; see `umwelt decide --help`", strings.TrimSuffix(key+"."+wrong.Field, "."), wrong.Value)
	} else if err != nil {
		return errors.New("a value has the wrong form; see `umwelt decide --help`")
	}
	return nil
}

// declaredContext reads a key that is not built in, which must be one of the declared context types.
func declaredContext(key string, raw json.RawMessage, contexts []string) (id string, err error) {
	if slices.Contains(contexts, key) {
		if setText(&id, key, raw) != nil {
			return "", fmt.Errorf("%q must be a string, the id of a %[1]s", key)
		}
		return id, nil
	}
	known := slices.Concat(keys[:], contexts)
	if guess, ok := diag.Suggest(key, known); ok {
		return "", fmt.Errorf("unknown key %q; did you mean %q?", key, guess)
	}
	return "", fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(known, ", "))
}

// names says whether the operator's request names an entity.
func (q *Query) names(entityType, id string) bool {
	return q.Requested || (q.words != nil && q.words.Names(entityType, id))
}

// likelyCause names the slips for which the JSON parser shows only a byte.
func likelyCause(line []byte, err error) error {
	switch text := string(bytes.TrimSpace(line)); {
	case json.Valid(line):
	case strings.Contains(text, "}\r{"):
		return errors.New("a lone carriage return does not end a line; save the file with LF or CRLF line endings")
	case strings.ContainsAny(text, "“”‘’„"):
		return fmt.Errorf("%w; JSON takes straight quotes, not curly ones", err)
	case strings.Contains(text, "True"), strings.Contains(text, "False"), strings.Contains(text, "None"):
		return fmt.Errorf("%w; JSON has true, false and null, in lower case", err)
	}
	return err
}

// context returns the query's context. A query does nothing, so the taints that
// it would cause are reported and need no state; counters do.
func (q *Query) context() checker.Context {
	c := checker.Context{Principal: q.Principal, Mode: q.Mode, Tool: q.Tool, Skill: q.Skill, Task: q.Task, Enforces: checker.Taints | checker.ProcessCaps}
	for _, entityType := range sortedKeys(q.Context) {
		c.Other = append(c.Other, checker.Ref{Type: entityType, ID: q.Context[entityType]})
	}
	return c
}

// Request returns the checker's form of a query about one entity.
func (q *Query) Request() (*checker.Request, error) {
	entityType, id, ok := strings.Cut(q.Entity, "#")
	if !ok || id == "" {
		return nil, fmt.Errorf(`the entity %q is not TYPE#ID, such as "file#/src/a.py"`, q.Entity)
	}
	req := &checker.Request{
		Context: q.context(), Type: entityType, ID: id, Resolved: q.Resolved,
		Method: strings.ToUpper(q.Method), Scheme: strings.ToLower(q.Scheme), Port: string(q.Port), Path: q.Path,
	}
	if req.Access, ok = checker.ParseAccess(q.Access); !ok && (q.Access != "" || q.Property == "") {
		return nil, fmt.Errorf(`"access" is %q; it must be read, write, delete, run, connect, send or use`, q.Access)
	}
	if strings.Trim(req.Port, "0123456789") != "" || (q.Path != "" && q.Path[0] != '/') {
		return nil, errors.New(`"port" must be a whole number, and "path" must start with a slash`)
	}
	if q.Own != nil {
		req.Own = map[bool]checker.Ownership{true: checker.Own, false: checker.NotOwn}[*q.Own]
	}
	var err error
	switch entityType {
	case "file":
		req.ID = "/" + strings.TrimPrefix(strings.TrimPrefix(id, "./"), "/")
	case "network":
		req.ID, err = toolcall.Host(id)
	case "recipient":
		req.ID = strings.ToLower(id)
	case "exec":
		if slash := strings.LastIndexByte(id, '/'); slash >= 0 {
			req.Alias = id[slash+1:]
		}
	}
	req.Requested = q.names(entityType, req.ID)
	if c := q.Command; c != nil {
		req.Command = &checker.Command{Operands: c.Operands, Flags: c.Flags, Args: c.Args}
		if c.Args == nil {
			req.Command.Args = slices.Concat(c.Operands, c.Flags)
		}
	}
	req.ArgsKnown = q.Args != nil
	for _, name := range sortedKeys(q.Args) {
		// Only a whole call is judged item by item; here a list has no one text.
		req.Args = append(req.Args, toolcall.Arg(name, q.Args[name]))
	}
	return req, err
}

// sortedKeys costs nothing for the empty map, which is the usual one.
func sortedKeys[V any](m map[string]V) []string {
	if len(m) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(m))
}
