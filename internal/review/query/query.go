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
	Command   *Command    `json:"command,omitempty"`
	Method    string      `json:"method,omitempty"`
	Scheme    string      `json:"scheme,omitempty"`
	Port      json.Number `json:"port,omitempty"`
	Path      string      `json:"path,omitempty"`
	Requested bool        `json:"requested,omitempty"`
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
	if len(bytes.TrimSpace(line)) == 0 {
		return nil, errors.New("the line is empty; write one JSON object a line")
	}
	fields, err := toolcall.ParseArgs(line)
	if err != nil {
		return nil, fmt.Errorf("the line is not one JSON object: %w", likelyCause(line, err))
	}
	declared := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if slices.Contains(keys[:], key) {
			continue
		}
		if slices.Contains(contexts, key) {
			var id string
			if json.Unmarshal(fields[key], &id) != nil {
				return nil, fmt.Errorf("%q must be a string, the id of a %[1]s", key)
			}
			declared[key] = id
			delete(fields, key)
			continue
		}
		known := slices.Concat(keys[:], contexts)
		if guess, ok := diag.Suggest(key, known); ok {
			return nil, fmt.Errorf("unknown key %q; did you mean %q?", key, guess)
		}
		return nil, fmt.Errorf("unknown key %q; the keys are %s", key, strings.Join(known, ", "))
	}
	if len(declared) > 0 {
		if line, err = json.Marshal(fields); err != nil {
			return nil, err
		}
	}
	var q Query
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&q); err != nil {
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
			return nil, fmt.Errorf("%q cannot be a JSON %s; see `umwelt decide --help`", wrong.Field, wrong.Value)
		}
		return nil, errors.New("a value has the wrong form; see `umwelt decide --help`")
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
	for _, entityType := range slices.Sorted(maps.Keys(q.Context)) {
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
		Context: q.context(), Type: entityType, ID: id, Requested: q.Requested, Resolved: q.Resolved,
		Method: strings.ToUpper(q.Method), Scheme: strings.ToLower(q.Scheme), Port: string(q.Port), Path: q.Path,
	}
	if req.Access, ok = checker.ParseAccess(q.Access); !ok && (q.Access != "" || q.Property == "") {
		return nil, fmt.Errorf(`"access" is %q; it must be read, write, delete, run, connect, send or use`, q.Access)
	}
	if strings.Trim(req.Port, "0123456789") != "" || q.Path != "" && q.Path[0] != '/' {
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
	if c := q.Command; c != nil {
		req.Command = &checker.Command{Operands: c.Operands, Flags: c.Flags, Args: c.Args}
		if c.Args == nil {
			req.Command.Args = slices.Concat(c.Operands, c.Flags)
		}
	}
	req.ArgsKnown = q.Args != nil
	for _, name := range slices.Sorted(maps.Keys(q.Args)) {
		// Only a whole call is judged item by item; here a list has no one text.
		req.Args = append(req.Args, toolcall.Arg(name, q.Args[name]))
	}
	return req, err
}
