// Package frames reads the lines of MCP's stdio transport ahead of the SDK,
// which ends a connection at the first line that is not a message.
package frames

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// MaxMessage is the size in bytes of the longest message, in either direction.
const MaxMessage = 64 << 20

// Handlers say what becomes of lines. They run in the order of the stream.
type Handlers struct {
	// Stray gets each line that is not a message.
	Stray func(line []byte)
	// Take, if set, sees each request or notification that stands alone, and
	// returns true to keep it from the reader.
	Take func(*jsonrpc.Request) bool
}

// Filter returns the messages in r, one a line. Closing it leaves r open.
func Filter(r io.Reader, h Handlers) io.ReadCloser {
	out, in := io.Pipe()
	go func() {
		lines := bufio.NewScanner(r)
		lines.Buffer(nil, MaxMessage)
		for lines.Scan() {
			line := bytes.TrimSpace(bytes.TrimPrefix(lines.Bytes(), []byte("\ufeff")))
			if len(line) == 0 || !h.passes(line) {
				continue
			}
			if _, err := in.Write(append(bytes.Clone(line), '\n')); err != nil {
				return
			}
		}
		err := lines.Err()
		if errors.Is(err, bufio.ErrTooLong) {
			err = fmt.Errorf("a message is longer than %d MB", MaxMessage>>20)
		}
		in.CloseWithError(err)
	}()
	return out
}

func (h Handlers) passes(line []byte) bool {
	batch := []json.RawMessage{line}
	valid := json.Valid(line)
	if valid && line[0] == '[' {
		batch = nil
		valid = json.Unmarshal(line, &batch) == nil && len(batch) > 0
	}
	for i := 0; valid && i < len(batch); i++ {
		message, err := jsonrpc.DecodeMessage(batch[i])
		valid = err == nil
		if request, ok := message.(*jsonrpc.Request); ok && valid && line[0] != '[' && h.Take != nil && h.Take(request) {
			return false
		}
	}
	if !valid {
		h.Stray(line)
	}
	return valid
}
