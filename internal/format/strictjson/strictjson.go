// Package strictjson refuses JSON about whose meaning readers disagree.
package strictjson

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// maxDepth is how deeply lists and objects may nest.
const maxDepth = 200

// Check refuses a value in which a key stands twice, at any depth: some readers
// take the first, and others the last.
func Check(data []byte) error {
	w := walker{data: data}
	return w.finish(w.value(0))
}

// Members checks an object as [Check] does, and returns the text of each value, which is a part of data.
func Members(data []byte) (map[string]json.RawMessage, error) {
	w := walker{data: data}
	if w.peek() != '{' {
		return nil, errors.New("expected a JSON object")
	}
	members := map[string]json.RawMessage{}
	if err := w.finish(w.object(0, members)); err != nil {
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

// walker checks JSON in one pass. Reading it with encoding/json would cost more than deciding the call.
type walker struct {
	data []byte
	at   int
}

var errSyntax = errors.New("the text is not JSON")

// finish wants nothing after the value, and leaves it to encoding/json to describe a fault of syntax.
func (w *walker) finish(err error) error {
	w.peek()
	if err == nil && w.at == len(w.data) {
		return nil
	}
	return cmp.Or(json.Unmarshal(w.data, new(json.RawMessage)), err, errSyntax)
}

// peek skips white space, and returns the next byte. At the end it is NUL, which starts nothing.
func (w *walker) peek() byte {
	for ; w.at < len(w.data); w.at++ {
		c := w.data[w.at]
		if c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			return c
		}
	}
	return 0
}

// take steps over a mark, if it comes next.
func (w *walker) take(mark byte) bool {
	found := w.peek() == mark
	if found {
		w.at++
	}
	return found
}

func (w *walker) value(depth int) error {
	first := w.peek()
	if (first == '{' || first == '[') && depth > maxDepth {
		return fmt.Errorf("the JSON nests more than %d deep", maxDepth)
	}
	switch first {
	case '{':
		return w.object(depth, map[string]json.RawMessage{})
	case '[':
		return w.items(']', func() error { return w.value(depth + 1) })
	case '"':
		_, err := w.quoted()
		return err
	}
	return w.literal()
}

// items reads from an opening bracket to its end, with a comma between each two items.
func (w *walker) items(end byte, item func() error) error {
	w.at++
	for first := true; !w.take(end); first = false {
		if !first && !w.take(',') {
			return errSyntax
		}
		if err := item(); err != nil {
			return err
		}
	}
	return nil
}

func (w *walker) object(depth int, members map[string]json.RawMessage) error {
	return w.items('}', func() error {
		raw, err := w.quoted()
		if err != nil || !w.take(':') {
			return errSyntax
		}
		key, _ := String(raw)
		if _, twice := members[key]; twice {
			return fmt.Errorf("the key %.80q stands twice", key)
		}
		w.peek()
		from := w.at
		err = w.value(depth + 1)
		members[key] = w.data[from:w.at:w.at]
		return err
	})
}

// quoted steps over a string, and returns it with its quotes.
func (w *walker) quoted() ([]byte, error) {
	if w.peek() != '"' {
		return nil, errSyntax
	}
	rest := w.data[w.at:]
	for i := 1; i < len(rest); i++ {
		switch c := rest[i]; {
		case c == '"':
			w.at += i + 1
			return rest[:i+1], nil
		case c < ' ', c == '\\' && !startsEscape(rest[i+1:]):
			return nil, errSyntax
		case c == '\\':
			i++ // what is escaped may be a quote
		}
	}
	return nil, errSyntax
}

// startsEscape says whether a text may follow a backslash.
func startsEscape(text []byte) bool {
	if len(text) >= 5 && text[0] == 'u' {
		return len(bytes.TrimLeft(text[1:5], "0123456789abcdefABCDEF")) == 0
	}
	return len(text) > 0 && strings.IndexByte(`"\/bfnrt`, text[0]) >= 0
}

// literal steps over a number, true, false or null.
func (w *walker) literal() error {
	from, isWhole := w.at, true
	for ; w.at < len(w.data) && !endsLiteral(w.data[w.at]); w.at++ {
		isWhole = isWhole && '0' <= w.data[w.at] && w.data[w.at] <= '9'
	}
	text := w.data[from:w.at]
	if isWhole && len(text) > 0 && text[0] != '0' {
		return nil
	}
	// It holds no bracket that closes, and starts with no quote, so only a literal is valid.
	if !json.Valid(text) {
		return errSyntax
	}
	return nil
}

func endsLiteral(c byte) bool { return c <= ' ' || c == ',' || c == ']' || c == '}' }
