package typed

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"
)

// maxText is the size of the longest call, or of its arguments as JSON.
const maxText = 16 << 20

var (
	errLong = fmt.Errorf("a call can be at most %d MiB long", maxText>>20)
	errDeep = fmt.Errorf("a value can be nested at most %d deep", maxDepth)
)

type shape int

const (
	// word is a number, or a label such as true, none or ok, which may have one item.
	word shape = iota
	// quoted is a string or a character.
	quoted
	// sequence is a list, a tuple or a set of flags.
	sequence
	// object is a record, whose items have keys.
	object
)

// A node is a value as it was written, in JSON or in WAVE, before its type is known.
type node struct {
	shape shape
	text  string
	key   string
	items []node
}

// parseCall reads a call such as `summarize("x", {words: 5})`.
func parseCall(text string) (name string, args []node, err error) {
	switch {
	case len(text) > maxText:
		return "", nil, errLong
	case !utf8.ValidString(text):
		return "", nil, errors.New("the call is not UTF-8")
	}
	p := &parser{all: text, rest: text}
	name = strings.TrimPrefix(p.word(), "%")
	if name == "" {
		p.fail(`a function's name, as in summarize("x")`)
	}
	if !p.skip("(") {
		p.fail(fmt.Sprintf(`"(" after the name, as in %.100s()`, name))
	}
	args = p.items(")", 0).items
	p.rest = strings.TrimSpace(p.rest)
	if p.rest != "" {
		p.fail("nothing more")
	}
	return name, args, p.err
}

// parser reads WAVE. After an error it has no more text.
type parser struct {
	all, rest string
	err       error
}

func (p *parser) fail(expected string) {
	column := utf8.RuneCountInString(p.all[:len(p.all)-len(p.rest)]) + 1
	p.stop(fmt.Errorf("at character %d: expected %s", column, expected))
}

func (p *parser) stop(err error) {
	if p.err == nil {
		p.all, p.rest, p.err = "", "", err
	}
}

// skip moves past blanks, and past a mark if that comes next.
func (p *parser) skip(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " \t\r\n"), mark)
	return found
}

func (p *parser) word() string {
	p.skip("")
	start := p.rest
	p.rest = strings.TrimLeft(start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-+._%")
	return start[:len(start)-len(p.rest)]
}

func (p *parser) value(depth int) node {
	if depth > maxDepth {
		p.stop(errDeep)
	}
	switch {
	case p.skip(`"`):
		return p.quoted(`"`)
	case p.skip("'"):
		return p.quoted("'")
	case p.skip("["):
		return p.items("]", depth)
	case p.skip("("):
		return p.items(")", depth)
	case p.skip("{:}"):
		return node{shape: object}
	case p.skip("{"):
		return p.items("}", depth)
	}
	n := node{text: p.word()}
	if n.text == "" {
		p.fail("a value")
	} else if p.skip("(") {
		n.items = []node{p.value(depth + 1)}
		if !p.skip(")") {
			p.fail(`")"`)
		}
	}
	return n
}

// items reads values with commas between them, and the mark that ends them. In braces they may have keys.
func (p *parser) items(end string, depth int) node {
	n := node{shape: sequence}
	for p.err == nil && !p.skip(end) {
		item := p.value(depth + 1)
		hasKey := end == "}" && item.shape == word && item.items == nil && p.skip(":")
		if hasKey {
			key := strings.TrimPrefix(item.text, "%")
			item = p.value(depth + 1)
			item.key = key
		}
		if len(n.items) == 0 && hasKey {
			n.shape = object
		} else if hasKey != (n.shape == object) {
			p.fail("either all fields or all flags in these braces")
		}
		n.items = append(n.items, item)
		if !p.skip(",") && !strings.HasPrefix(p.rest, end) {
			p.fail(`"," or "` + end + `"`)
		}
	}
	return n
}

func (p *parser) quoted(quote string) node {
	var text strings.Builder
	for p.err == nil {
		at := strings.IndexAny(p.rest, quote+`\`)
		if at < 0 {
			p.rest = ""
			p.fail("the closing " + quote)
			break
		}
		text.WriteString(p.rest[:at])
		mark := p.rest[at]
		p.rest = p.rest[at+1:]
		if mark != '\\' {
			break
		}
		text.WriteRune(p.escape())
	}
	return node{shape: quoted, text: text.String()}
}

// escape reads what follows a backslash.
func (p *parser) escape() rune {
	if inside, ok := strings.CutPrefix(p.rest, "u{"); ok {
		digits, rest, closed := strings.Cut(inside, "}")
		if code, err := strconv.ParseUint(digits, 16, 21); err == nil && closed && utf8.ValidRune(rune(code)) {
			p.rest = rest
			return rune(code)
		}
	} else if p.rest != "" {
		if i := strings.IndexByte(`ntr\"'`, p.rest[0]); i >= 0 {
			p.rest = p.rest[1:]
			return rune("\n\t\r\\\"'"[i])
		}
	}
	p.fail(`one of \n \t \r \\ \" \' or \u{1F600}`)
	return 0
}

// parseJSON reads one JSON value.
func parseJSON(text []byte) (node, error) {
	if len(text) > maxText {
		return node{}, errLong
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	n, err := jsonValue(decoder, 0)
	if err != nil {
		return n, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return n, errors.New("there is text after the arguments")
	}
	return n, nil
}

func jsonValue(decoder *json.Decoder, depth int) (node, error) {
	if depth > maxDepth {
		return node{}, errDeep
	}
	token, err := decoder.Token()
	if err != nil {
		return node{}, err
	}
	switch token := token.(type) {
	case nil:
		return node{text: "none"}, nil
	case string:
		return node{shape: quoted, text: token}, nil
	case bool, json.Number:
		return node{text: fmt.Sprint(token)}, nil
	}
	n := node{shape: sequence}
	if token == json.Delim('{') {
		n.shape = object
	}
	for decoder.More() {
		var key node
		if n.shape == object {
			if key, err = jsonValue(decoder, depth); err != nil {
				return n, err
			}
		}
		item, err := jsonValue(decoder, depth+1)
		if err != nil {
			return n, err
		}
		item.key = key.text
		n.items = append(n.items, item)
	}
	_, err = decoder.Token() // the closing bracket
	return n, err
}
