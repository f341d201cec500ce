// Package jsonc reads a harness's settings: a JSON object that may have comments.
package jsonc

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/umwelt-policy/umwelt/internal/format/strictjson"
)

// MaxSize is the size of a settings file in bytes.
const MaxSize = 4 << 20

// maxBrackets bounds the parser's recursion, since a stack overflow cannot be caught.
const maxBrackets = 50_000

// Parse refuses a key that stands twice. An error that has a place starts "line 1, column 2".
func Parse(text string) (hujson.Value, error) {
	if strings.Count(text, "[")+strings.Count(text, "{") > maxBrackets {
		return hujson.Value{}, fmt.Errorf("it has more than %d opening brackets", maxBrackets)
	}
	// A last comment may have no line end, which hujson wants.
	end := ""
	if strings.Contains(text[strings.LastIndexByte(text, '\n')+1:], "//") {
		end = "\n"
	}
	root, err := hujson.Parse([]byte(text + end))
	switch {
	case err != nil:
		return root, errors.New(strings.TrimPrefix(err.Error(), "hujson: "))
	case root.Value.Kind() != '{':
		return root, errors.New("expected a JSON object")
	}
	root.AfterExtra = root.AfterExtra[:len(root.AfterExtra)-len(end)]
	return root, strictjson.Check(Plain(&root))
}

// Plain returns a value as JSON with no comments or spaces.
func Plain(v *hujson.Value) []byte {
	plain := v.Clone()
	plain.Minimize()
	return plain.Pack()
}
