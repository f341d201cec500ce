// Package strictjson refuses JSON about whose meaning readers disagree.
package strictjson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// maxDepth is how deeply lists and objects may nest.
const maxDepth = 200

// Check refuses a value in which a key stands twice, at any depth: some readers
// take the first, and others the last.
func Check(data []byte) error {
	w, err := newWalker(data)
	if err != nil {
		return err
	}
	return w.value(0)
}

// Members checks an object as [Check] does, and returns the text of each value, which is a part of data.
func Members(data []byte) (map[string]json.RawMessage, error) {
	w, err := newWalker(data)
	if err != nil {
		return nil, err
	}
	if w.next() != '{' {
		return nil, errors.New("expected a JSON object")
	}
	members := map[string]json.RawMessage{}
	if err := w.object(0, members); err != nil {
		return nil, err
	}
	return members, nil
}

// String returns the text of a value that [Members] gave, if it is a string.
func String(raw []byte) (string, bool) {
	if len(raw) < 2 || raw[0] != '"' {
		return "", false
	}
	inside := raw[1 : len(raw)-1]
	if bytes.IndexByte(inside, '\\') < 0 && utf8.Valid(inside) {
		return string(inside), true
	}
	var text string
	err := json.Unmarshal(raw, &text)
	return text, err == nil
}

// walker steps over JSON that encoding/json has found valid, so it only has to see where things end.
type walker struct {
	data []byte
	at   int
}

func newWalker(data []byte) (walker, error) {
	if !json.Valid(data) {
		return walker{}, json.Unmarshal(data, new(json.RawMessage)) // for its account of the fault
	}
	return walker{data: data}, nil
}

// next skips to the next value or closing bracket, and returns its first byte.
func (w *walker) next() byte {
	for ; ; w.at++ {
		switch c := w.data[w.at]; c {
		case ' ', '\t', '\r', '\n', ',', ':':
		default:
			return c
		}
	}
}

func (w *walker) value(depth int) error {
	first := w.next()
	if (first == '{' || first == '[') && depth > maxDepth {
		return fmt.Errorf("the JSON nests more than %d deep", maxDepth)
	}
	switch first {
	case '{':
		return w.object(depth, map[string]json.RawMessage{})
	case '[':
		for w.at++; w.next() != ']'; {
			if err := w.value(depth + 1); err != nil {
				return err
			}
		}
		w.at++
	case '"':
		w.quoted()
	default:
		for w.at < len(w.data) && !endsLiteral(w.data[w.at]) {
			w.at++
		}
	}
	return nil
}

func endsLiteral(c byte) bool { return c <= ' ' || c == ',' || c == ']' || c == '}' }

func (w *walker) object(depth int, members map[string]json.RawMessage) error {
	for w.at++; w.next() != '}'; {
		key, _ := String(w.quoted())
		if _, twice := members[key]; twice {
			return fmt.Errorf("the key %.80q stands twice", key)
		}
		w.next()
		from := w.at
		if err := w.value(depth + 1); err != nil {
			return err
		}
		members[key] = w.data[from:w.at:w.at]
	}
	w.at++
	return nil
}

// quoted steps over a string, and returns it with its quotes.
func (w *walker) quoted() []byte {
	from := w.at
	for w.at++; w.data[w.at] != '"'; w.at++ {
		if w.data[w.at] == '\\' {
			w.at++
		}
	}
	w.at++
	return w.data[from:w.at]
}
