package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/umwelt-policy/umwelt/internal/enforce/mcp/frames"
)

// maxErrorBody is how much of an HTTP error's body is read.
const maxErrorBody = 64 << 10

// A session is one with a server. Only one at a URL is ever followed by another.
type session struct {
	*mcp.ClientSession
	// begun is set after the greeting, and lost once the session is of no more use.
	begun, lost atomic.Bool
}

// Renew starts a new session if the server has ended the last, and says whether it did.
func (s *Server) Renew(ctx context.Context) (renewed bool, err error) {
	if !s.session.Load().lost.Load() {
		return false, nil
	}
	s.renewing.Lock()
	defer s.renewing.Unlock()
	old := s.session.Load()
	if !old.lost.Load() {
		return false, nil
	}
	if err := s.attempt(ctx, old.InitializeResult().ProtocolVersion); err != nil {
		return false, s.cannotConnect(err)
	}
	go old.Close() //nolint:errcheck // it waits for the calls under way, and the server has forgotten it
	return true, nil
}

// remote is the way to a server at a URL. The SDK would end the whole connection over one
// bad answer, but fails only the request if the transport does. So such an answer becomes an error here.
type remote struct {
	way     http.RoundTripper
	session *session
}

func (s *Server) overHTTP(ctx context.Context, into *session) (mcp.Transport, error) {
	way, err := transport(ctx, s.gate, s.target.URL)
	return &mcp.StreamableClientTransport{Endpoint: s.target.URL, MaxEventSize: frames.MaxMessage, HTTPClient: &http.Client{
		Transport: &remote{way, into},
		CheckRedirect: func(r *http.Request, via []*http.Request) error {
			if first := via[0].URL; r.URL.Scheme != first.Scheme || r.URL.Host != first.Host || len(via) > 1 {
				return errors.New("the server redirects elsewhere; give --url its final address")
			}
			return nil
		},
	}}, err
}

// A badAnswer is an HTTP answer that holds no message.
type badAnswer string

func (b badAnswer) Error() string { return string(b) }

func (r *remote) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.way.RoundTrip(request)
	// During the greeting, the SDK learns from a failure which revision to speak.
	if err != nil || !r.session.begun.Load() {
		return response, err
	}
	t, isPost := tapOf(request.Context()), request.Method == http.MethodPost
	isRedirect := response.StatusCode/100 == 3 && response.Header.Get("Location") != ""
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")) // then it is none that is known
	switch {
	case isRedirect:
	case response.StatusCode/100 != 2:
		if isPost {
			err = r.failure(request, response)
		}
	case t == nil, response.StatusCode == http.StatusAccepted && kind == "":
	case kind == "text/event-stream":
		response.Body = &events{Closer: response.Body, lines: frames.NewLines(response.Body), tap: t}
	case kind == "application/json":
		err = tapBody(t, response)
	default:
		err = badAnswer(fmt.Sprintf("the server answered with %.40q, which is no message", kind))
	}
	if err != nil {
		_ = response.Body.Close() // the failure says it all
		return nil, err
	}
	return response, nil
}

// failure returns nil for an error status that comes with an error of the protocol.
func (r *remote) failure(request *http.Request, response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBody)) // what has come is enough
	replaceBody(response, body)
	code := response.StatusCode
	status := fmt.Sprintf("the server answered %d %s", code, http.StatusText(code))
	// The specification has 404 for a session that is over. The official examples answer 400.
	isOver := code == http.StatusNotFound || (code == http.StatusBadRequest && bytes.Contains(bytes.ToLower(body), []byte("session")))
	if isOver && request.Header.Get("Mcp-Session-Id") != "" {
		r.session.lost.Store(true)
		return badAnswer(status + ", since it has ended the session; make the request again, which starts a new one")
	}
	message, _ := jsonrpc.DecodeMessage(body) // most are no message
	if told, ok := message.(*jsonrpc.Response); ok && told.Error != nil {
		return nil //nolint:nilerr // the server's own error is passed on as its answer
	}
	return badAnswer(status)
}

func tapBody(t *tap, response *http.Response) error {
	body, err := frames.ReadAll(response.Body)
	if err != nil {
		return err
	}
	body = t.rewrite(body)
	if _, err := jsonrpc.DecodeMessage(body); err != nil {
		return badAnswer("the server answered with JSON that is no message")
	}
	replaceBody(response, body)
	return nil
}

func replaceBody(response *http.Response, body []byte) {
	_ = response.Body.Close() // it has been read
	response.Body, response.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
}

// events passes server-sent events on, with the data of each put through a tap.
type events struct {
	io.Closer
	lines *frames.Lines
	tap   *tap
	ready []byte
}

func (e *events) Read(p []byte) (n int, err error) {
	if len(e.ready) == 0 {
		if e.ready, err = e.next(); err != nil {
			return 0, err
		}
	}
	n = copy(p, e.ready)
	e.ready = e.ready[n:]
	return n, nil
}

func (e *events) next() ([]byte, error) {
	var fields, data []byte
	for {
		line, err := e.lines.Next()
		// The SDK takes the end of the stream for the end of an event.
		if err != nil && (!errors.Is(err, io.EOF) || len(fields)+len(data) == 0) {
			return nil, err
		}
		line = bytes.TrimRight(line, "\r\n")
		more, isData := bytes.CutPrefix(line, []byte("data:"))
		switch {
		case len(fields)+len(data)+len(line) > frames.MaxMessage:
			return nil, frames.ErrTooLong
		case len(line) == 0 && data == nil:
			return append(fields, '\n'), nil
		case len(line) == 0:
			return slices.Concat(fields, []byte("data: "), e.tap.rewrite(bytes.TrimSpace(data)), []byte("\n\n")), nil
		case !isData:
			fields = append(append(fields, line...), '\n')
		case data == nil:
			data = frames.Own(more)
		default:
			data = append(append(data, ' '), more...) // in JSON a space is as good as a line end
		}
	}
}
