package toolcall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/strictjson"
)

// maxContexts is how many combinations of items from list-valued arguments
// are judged one by one. Past it, a list's value counts as unknown.
const maxContexts = 1024

type object = map[string]json.RawMessage

// ParseArgs reads a JSON object of arguments. It refuses a key that stands
// twice, at any depth, because readers disagree on which one counts. Empty
// input and null give no arguments.
func ParseArgs(data []byte) (map[string]json.RawMessage, error) {
	args := object{}
	if !given(data) {
		return args, nil
	}
	if kind(data) != '{' {
		return nil, errors.New("expected a JSON object")
	}
	if err := json.Unmarshal(data, &args); err != nil {
		return nil, err
	}
	if err := strictjson.Check(data); err != nil {
		return nil, err
	}
	return args, nil
}

// kind returns the first byte of a JSON value, or 'n' for none.
func kind(raw []byte) byte {
	if raw = bytes.TrimSpace(raw); len(raw) == 0 {
		return 'n'
	}
	return raw[0]
}

func given(raw []byte) bool {
	raw = bytes.TrimSpace(raw)
	return len(raw) > 0 && string(raw) != "null"
}

// lookup returns the values of an argument. A dotted name reaches into objects
// and lists of them. A key that differs from the name only by case is an error,
// since some tools would take it for that argument.
func lookup(args object, name string) ([]json.RawMessage, error) {
	var values []json.RawMessage
	for _, key := range slices.Sorted(maps.Keys(args)) {
		raw := args[key]
		switch rest, inside := strings.CutPrefix(name, key+"."); {
		case !given(raw):
		case key == name:
			values = append(values, raw)
		case inside:
			list, err := items(raw)
			if err != nil {
				return nil, err
			}
			for _, item := range list {
				nested, err := ParseArgs(item)
				if err != nil {
					return nil, fmt.Errorf("argument %.80q: %w", key, err)
				}
				more, err := lookup(nested, rest)
				if err != nil {
					return nil, err
				}
				values = append(values, more...)
			}
		case spells(key, name):
			return nil, fmt.Errorf("argument %.80q differs from %q only by case", key, name)
		}
	}
	return values, nil
}

// spells says whether key is the name, or its first parts, in any case.
func spells(key, name string) bool {
	for i := range len(name) + 1 {
		if (i == len(name) || name[i] == '.') && strings.EqualFold(key, name[:i]) {
			return true
		}
	}
	return false
}

// items returns the items of a list, or else the value alone.
func items(raw json.RawMessage) ([]json.RawMessage, error) {
	if kind(raw) != '[' {
		return []json.RawMessage{raw}, nil
	}
	var list []json.RawMessage
	err := json.Unmarshal(raw, &list)
	return list, err
}

// lookupItems is lookup with each list taken apart.
func lookupItems(args object, name string) ([]json.RawMessage, error) {
	values, err := lookup(args, name)
	var all []json.RawMessage
	for _, raw := range values {
		list, err := items(raw)
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	return all, err
}

func stringOf(raw json.RawMessage) (string, bool) {
	var s string
	ok := kind(raw) == '"' && json.Unmarshal(raw, &s) == nil
	return s, ok
}

// textOf returns the text of a string, a boolean or a number. A number has one
// text however it is spelt, so 1e3 meets a rule about "1000".
func textOf(raw json.RawMessage) (string, bool) {
	text := string(bytes.TrimSpace(raw))
	switch {
	case kind(raw) == '"':
		return stringOf(raw)
	case text == "true", text == "false":
		return text, true
	}
	n, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil:
		return "", false
	case n == 0:
		return "0", true
	case strings.ContainsAny(text, ".eE"):
		return strconv.FormatFloat(n, 'f', -1, 64), true
	}
	return text, true
}

// argContexts returns one context for each choice of one item from each
// argument that a rule tests.
func argContexts(base checker.Context, args object, tested []string) []checker.Context {
	base.Args, base.ArgsKnown = nil, true
	contexts := []checker.Context{base}
	for _, name := range tested {
		values, err := lookupItems(args, name)
		var choices []checker.Arg
		seen := map[checker.Arg]bool{}
		for _, raw := range values {
			text, ok := textOf(raw)
			if arg := (checker.Arg{Name: name, Value: text, Unknown: !ok}); !seen[arg] {
				seen[arg], choices = true, append(choices, arg)
			}
		}
		if err != nil || len(choices)*len(contexts) > maxContexts {
			choices = []checker.Arg{{Name: name, Unknown: true}}
		}
		if len(choices) == 0 {
			continue
		}
		var next []checker.Context
		for _, ctx := range contexts {
			known := slices.Clip(ctx.Args)
			for _, arg := range choices {
				ctx.Args = append(known, arg)
				next = append(next, ctx)
			}
		}
		contexts = next
	}
	return contexts
}
