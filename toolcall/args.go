package toolcall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/format/decimal"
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
	if !given(data) {
		return object{}, nil
	}
	if kind(data) != '{' {
		return nil, errors.New("expected a JSON object")
	}
	return strictjson.Members(bytes.Clone(data))
}

// kind returns the first byte of a JSON value, or 'n' for none.
func kind(raw []byte) byte {
	raw = bytes.TrimSpace(raw)
	if len(raw) == 0 {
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
	for _, key := range sortedKeys(args, func(key string) bool { return spells(key, name) }) {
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

// sortedKeys returns the keys that are wanted. There is seldom more than one, so they are picked first.
func sortedKeys(args object, wanted func(key string) bool) []string {
	var keys []string
	for key := range args {
		if wanted(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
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
	// Most strings are their own text between quotes.
	if len(raw) >= 2 && raw[0] == '"' && raw[len(raw)-1] == '"' {
		text := raw[1 : len(raw)-1]
		if !slices.ContainsFunc(text, isSpecialInString) {
			return string(text), true
		}
	}
	var s string
	ok := kind(raw) == '"' && json.Unmarshal(raw, &s) == nil
	return s, ok
}

func isSpecialInString(c byte) bool { return c < ' ' || c > '~' || c == '"' || c == '\\' }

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
	return decimal.FromJSON(text)
}

// Arg returns one value of an argument as rules see it. A list or an object is unknown.
func Arg(name string, raw json.RawMessage) checker.Arg {
	text, ok := textOf(raw)
	arg := checker.Arg{Name: name, Value: text, Unknown: !ok}
	// Most tools read a number with a point or an exponent into 64 bits, and so round it.
	if ok && kind(raw) != '"' && bytes.ContainsAny(raw, ".eE") {
		n, err := strconv.ParseFloat(text, 64)
		rounded, _ := decimal.FromJSON(strconv.FormatFloat(n, 'f', -1, 64))
		if err == nil && rounded != text {
			arg.Alias = rounded
		}
	}
	return arg
}

// totalOf adds up those values that a `max-sum` would take, if there are several.
func totalOf(values []json.RawMessage) string {
	if len(values) < 2 {
		return ""
	}
	total := new(big.Rat)
	for _, raw := range values {
		text, _ := textOf(raw)
		n, ok := decimal.Parse(text)
		switch {
		case !ok && decimal.IsPlain(text):
			return "too long" // which is no number, so the cap refuses it
		case ok && n.Sign() > 0:
			total.Add(total, n)
		}
	}
	return decimal.Format(total)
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
		total := totalOf(values)
		for _, raw := range values {
			arg := Arg(name, raw)
			arg.Total = total
			if !seen[arg] {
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
