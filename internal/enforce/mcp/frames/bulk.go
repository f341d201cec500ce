package frames

import (
	"bytes"
	"crypto/rand"
	"io"
	"sync"
)

// Bulk carries the large values of results past the SDK, which would copy each several
// times. A random ticket stands in a value's place until the message is written.
// It is safe for concurrent use.
type Bulk struct {
	// start begins each ticket, with its opening quote.
	start []byte

	mu     sync.Mutex
	values map[string][]byte
}

// NewBulk returns a store that holds nothing.
func NewBulk() *Bulk { return &Bulk{start: []byte(`"` + ticketHalf()), values: map[string][]byte{}} }

// halfTicket is a multiple of four, so that a ticket is valid base64 and can stand for an image too.
const halfTicket = 24

func ticketHalf() string { return rand.Text()[:halfTicket] }

// Keep takes a JSON value, and returns the JSON string that stands for it.
func (b *Bulk) Keep(value []byte) (ticket string) {
	ticket = string(b.start) + ticketHalf() + `"`
	b.mu.Lock()
	defer b.mu.Unlock()
	b.values[ticket] = value
	return ticket
}

// Take returns the value that a ticket stands for, and forgets it.
func (b *Bulk) Take(ticket string) ([]byte, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	value, kept := b.values[ticket]
	delete(b.values, ticket)
	return value, kept
}

// Write writes a whole message to w, with each value in the place of its ticket.
func (b *Bulk) Write(w io.Writer, message []byte) (int, error) {
	size := len(message)
	for {
		at := bytes.Index(message, b.start)
		end := at + len(b.start) + halfTicket + len(`"`)
		if at < 0 || end > len(message) {
			_, err := w.Write(message)
			return size, err
		}
		value, kept := b.Take(string(message[at:end]))
		if !kept {
			value = []byte(`"[umwelt no longer has this part of the result]"`)
		}
		for _, piece := range [][]byte{message[:at], value} {
			if _, err := w.Write(piece); err != nil {
				return 0, err
			}
		}
		message = message[end:]
	}
}
