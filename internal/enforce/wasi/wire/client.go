package wire

import (
	"bufio"
	"io"
	"math"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/samyfodil/wazy/sys"
)

// Client is the runtime's end. If umwelt has gone, its methods end the process.
// Only [Client.Tell] and [Client.End] are safe for concurrent use.
type Client struct {
	in      *bufio.Reader
	sending sync.Mutex
	out     *bufio.Writer
}

// NewClient returns the runtime's end.
func NewClient(in io.Reader, out io.Writer) *Client {
	return &Client{in: bufio.NewReaderSize(in, 64<<10), out: bufio.NewWriterSize(out, 64<<10)}
}

func orExit(err error) {
	if err != nil {
		os.Exit(1)
	}
}

// Next waits for an order.
func (c *Client) Next() (Order, []byte) {
	order, data, err := Receive[Order](c.in, math.MaxInt32, math.MaxInt32, nil)
	orExit(err)
	return order, data
}

// Tell sends a note that gets no reply.
func (c *Client) Tell(note Note, data []byte) {
	c.sending.Lock()
	defer c.sending.Unlock()
	orExit(Send(c.out, note, data))
}

// End says how the guest ended, and ends the process.
func (c *Client) End(end End, value []byte) {
	c.Tell(Note{End: &end}, value)
	os.Exit(0)
}

func (c *Client) ask(request Request, data []byte) (Reply, []byte) {
	return c.askInto(request, data, nil)
}

// askInto has the reply's data put into room.
func (c *Client) askInto(request Request, data, room []byte) (Reply, []byte) {
	c.Tell(Note{Request: &request}, data)
	reply, data, err := Receive[Reply](c.in, math.MaxInt32, math.MaxInt32, room)
	orExit(err)
	return reply, data
}

// Output returns a writer to [Stdout] or [Stderr].
func (c *Client) Output(op Op) io.Writer { return output{c, op} }

type output struct {
	client *Client
	op     Op
}

func (o output) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, MaxChunk) {
		o.client.Tell(Note{Request: &Request{Op: o.op}}, chunk)
	}
	return len(data), nil
}

// Read reads the standard input.
func (c *Client) Read(buf []byte) (int, error) {
	if len(buf) == 0 {
		return 0, nil
	}
	reply, data := c.askInto(Request{Op: Stdin, A: int64(len(buf))}, nil, buf)
	return len(data), InputError(reply, data)
}

// InputError returns the error of a read that was to give at least a byte.
func InputError(reply Reply, data []byte) error {
	switch {
	case reply.Errno != 0:
		return reply.Errno
	case len(data) == 0:
		return io.EOF
	}
	return nil
}

// ReadLater starts to read the standard input.
func (c *Client) ReadLater(most int) (Handle, sys.Errno) {
	reply, _ := c.ask(Request{Op: Stdin, A: int64(most), Later: true}, nil)
	return reply.Handle, reply.Errno
}

// Fetch makes an HTTP request.
func (c *Client) Fetch(request HTTPRequest, body []byte) (HTTPAnswer, []byte) {
	reply, data := c.ask(Request{Op: Fetch, HTTP: &request}, body)
	return reply.HTTP, data
}

// FetchLater starts an HTTP request. It fails if too many are under way.
func (c *Client) FetchLater(request HTTPRequest, body []byte) (Handle, sys.Errno) {
	reply, _ := c.ask(Request{Op: Fetch, HTTP: &request, Later: true}, body)
	return reply.Handle, reply.Errno
}

// Wait returns those of some jobs that are done, once one is or the time is up.
func (c *Client) Wait(jobs []Handle, most time.Duration) []Handle {
	reply, _ := c.ask(Request{Op: Wait, Jobs: jobs, A: int64(most)}, nil)
	return reply.Jobs
}

// Take waits for a job, and returns its reply.
func (c *Client) Take(job Handle) (Reply, []byte) { return c.ask(Request{Op: Take, Handle: job}, nil) }

// Cancel gives a job up.
func (c *Client) Cancel(job Handle) { c.ask(Request{Op: Cancel, Handle: job}, nil) }
