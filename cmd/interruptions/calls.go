package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
)

// A call is one line of the recording.
type call struct {
	Conversation string          `json:"conversation"`
	Tool         string          `json:"tool"`
	Args         json.RawMessage `json:"args"`
	Cwd          string          `json:"cwd"`

	named arguments
}

// arguments are those that say what a call is about.
type arguments struct {
	Command string `json:"command"`
	File    string `json:"file_path"`
	Path    string `json:"path"`
}

func readCalls(path string) ([]call, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var calls []call
	for i, line := range bytes.Split(bytes.TrimPrefix(text, []byte("\ufeff")), []byte("\n")) {
		if len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		var c call
		if err = json.Unmarshal(line, &c); err == nil {
			err = json.Unmarshal(c.Args, &c.named)
		}
		if err != nil {
			return nil, fmt.Errorf(`%s:%d: %w; a line is {"conversation", "tool", "args", "cwd"}`, path, i+1, err)
		}
		calls = append(calls, c)
	}
	return calls, nil
}

func (c call) subject() string { return cmp.Or(c.named.Command, c.named.File, c.named.Path) }

// beside matches a path that goes up from the checkout, or starts with its name and goes on.
var beside = regexp.MustCompile(`(^|[\s"'=])(\$ROOT/)?\.\./|\$ROOT[-_.]\w`)

// namesAnotherCheckout says that the call is rightly interrupted, since nobody has let the agent go there.
func (c call) namesAnotherCheckout() bool { return beside.MatchString(c.subject()) }
