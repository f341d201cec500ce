// Package frames carries MCP's messages as lines, in the place of the SDK's stdio
// transport. That one ends a connection at the first line that is not a message,
// and holds a dozen copies of a large one.
package frames

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// Handlers say what becomes of lines. All but Sending run in the order of the stream.
type Handlers struct {
	// Stray gets each line that is not a message.
	Stray func(line []byte)
	// Take, if set, sees each request or notification that stands alone, and
	// returns true to keep it from the reader.
	Take func(*jsonrpc.Request) bool
	// Edit, if set, returns the text to read in the place of a message's. See [Own] for how long that lasts.
	Edit func(message []byte) []byte
	// Sending, if set, is told of each call before it is written.
	Sending func(context.Context, *jsonrpc.Request)
}

// Conn is a connection, and the transport that makes it.
type Conn struct {
	handlers Handlers
	lines    *Lines
	messages chan jsonrpc.Message
	// failure says why messages was closed.
	failure error
	closed  chan struct{}
	close   func() error

	writing sync.Mutex
	out     io.Writer

	mu sync.Mutex
	// batches has the batch of each open call that came in one.
	batches map[jsonrpc.ID]*batch
}

// A batch gathers the answers to calls that came in one list, since they go back in one.
type batch struct {
	open    int
	answers [][]byte
}

// New returns a connection. Closing it closes out, and leaves in open.
func New(in io.Reader, out io.WriteCloser, h Handlers) *Conn {
	c := &Conn{handlers: h, lines: NewLines(in), out: out, messages: make(chan jsonrpc.Message), closed: make(chan struct{})}
	c.close = sync.OnceValue(func() error {
		close(c.closed)
		return out.Close()
	})
	return c
}

// Connect implements [mcp.Transport].
func (c *Conn) Connect(context.Context) (mcp.Connection, error) {
	go func() {
		c.failure = c.receive()
		close(c.messages)
	}()
	return c, nil
}

func (c *Conn) receive() error {
	for {
		line, err := c.lines.Next()
		if err != nil {
			return err
		}
		line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
		if len(line) == 0 {
			continue
		}
		messages, ok := c.decode(line)
		if !ok {
			c.handlers.Stray(line)
		}
		for _, message := range messages {
			select {
			case c.messages <- message:
			case <-c.closed:
				return io.EOF
			}
		}
	}
}

// decode returns those of a line's messages that are for the reader.
func (c *Conn) decode(line []byte) (messages []jsonrpc.Message, ok bool) {
	texts, isBatch := []json.RawMessage{line}, line[0] == '['
	if isBatch {
		texts = nil
		if json.Unmarshal(line, &texts) != nil || len(texts) == 0 {
			return nil, false
		}
	}
	for _, text := range texts {
		if c.handlers.Edit != nil {
			text = c.handlers.Edit(text)
		}
		message, err := jsonrpc.DecodeMessage(text)
		// The SDK would overlook what follows the message.
		if err != nil || !json.Valid(text) {
			return nil, false
		}
		messages = append(messages, message)
	}
	if isBatch {
		if !c.open(messages) {
			return nil, false
		}
	} else if request, ok := messages[0].(*jsonrpc.Request); ok && c.handlers.Take != nil && c.handlers.Take(request) {
		return nil, true
	}
	return messages, true
}

// open notes the calls of a batch, unless one has the id of another that is open.
func (c *Conn) open(messages []jsonrpc.Message) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	calls := map[jsonrpc.ID]bool{}
	for _, message := range messages {
		if r, ok := message.(*jsonrpc.Request); ok && r.IsCall() {
			if calls[r.ID] || c.batches[r.ID] != nil {
				return false
			}
			calls[r.ID] = true
		}
	}
	if c.batches == nil {
		c.batches = map[jsonrpc.ID]*batch{}
	}
	b := &batch{open: len(calls)}
	for id := range calls {
		c.batches[id] = b
	}
	return true
}

// Read implements [mcp.Connection].
func (c *Conn) Read(ctx context.Context) (jsonrpc.Message, error) {
	select {
	case message, ok := <-c.messages:
		if !ok {
			return nil, c.failure
		}
		return message, nil
	case <-c.closed:
		return nil, io.EOF
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Write implements [mcp.Connection].
func (c *Conn) Write(ctx context.Context, message jsonrpc.Message) error {
	text, err := jsonrpc.EncodeMessage(message)
	if err := errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	switch m := message.(type) {
	case *jsonrpc.Request:
		if m.IsCall() && c.handlers.Sending != nil {
			c.handlers.Sending(ctx, m)
		}
	case *jsonrpc.Response:
		text = c.gather(m.ID, text)
		if text == nil {
			return nil
		}
	}
	return c.WriteLine(text)
}

// gather returns what is to be written for an answer: itself, its whole batch, or nothing yet.
func (c *Conn) gather(id jsonrpc.ID, answer []byte) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.batches[id]
	if b == nil {
		return answer
	}
	delete(c.batches, id)
	b.answers = append(b.answers, answer)
	if len(b.answers) < b.open {
		return nil
	}
	return append(append([]byte{'['}, bytes.Join(b.answers, []byte{','})...), ']')
}

// WriteLine writes a text that has no line end, with one.
func (c *Conn) WriteLine(text []byte) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.out.Write(append(text, '\n'))
	return err
}

// Close implements [mcp.Connection].
func (c *Conn) Close() error { return c.close() }

// SessionID implements [mcp.Connection]. Lines have none.
func (*Conn) SessionID() string { return "" }
