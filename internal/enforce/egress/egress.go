// Package egress is a confined command's only way to the network. Call [New],
// then use the [Client] as a round tripper, or serve it with [NewProxy].
// [Client.Dial] opens plain TCP.
//
// The gate decides, counts, logs and sends each request, and adds and masks secrets.
package egress

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/base/diag"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
)

// maxRefusals is how many different refusals a client remembers.
const maxRefusals = 20

// Client makes the requests of one run. It is safe for concurrent use.
type Client struct {
	run *gate.Run

	mu       sync.Mutex
	refusals []string
}

// New returns the client of a run.
func New(run *gate.Run) *Client { return &Client{run: run} }

// RoundTrip is [gate.Run.RoundTrip], and keeps a refusal for the report.
func (c *Client) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := c.run.RoundTrip(r)
	c.note(r.Method+" "+r.URL.Scheme+"://"+r.URL.Host+r.URL.EscapedPath(), err)
	// Most clients show only the status, and the host's proxy is not for them to see.
	if failure, ok := errors.AsType[outbound.ProxyError](err); ok {
		c.Tell(failure.Error())
	}
	return response, err
}

// refuse turns down what is no request that the table could judge, and logs that.
func (c *Client) refuse(host, reason string) error {
	denial := gate.Denial(checker.Request{Type: "network", ID: host}, reason)
	c.run.Refuse(checker.Connect, denial)
	return &broker.Refusal{Control: broker.Egress, Decision: denial}
}

// note keeps a refusal for the report.
func (c *Client) note(what string, err error) {
	refusal, refused := errors.AsType[*broker.Refusal](err)
	if refused {
		c.Tell(fmt.Sprintf("refused %.200s: %v", what, refusal))
	}
}

// Tell adds a line to the report, unless it is there already.
func (c *Client) Tell(line string) {
	line = diag.Printable(line)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.refusals) < maxRefusals && !slices.Contains(c.refusals, line) {
		c.refusals = append(c.refusals, line)
	}
}

// Report returns a line for each of the first refusals. A nil client has none.
func (c *Client) Report() string {
	if c == nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var text strings.Builder
	for _, line := range c.refusals {
		text.WriteString("umwelt: " + line + "\n")
	}
	return text.String()
}
