package secret

import (
	"compress/gzip"
	"errors"
	"io"
	"net/http"
	"strings"
)

// Plain asks for an answer in which a secret can be found: whole, not compressed,
// and in HTTP to its end. A secret could be read a few bytes at a time by ranges.
func Plain(r *http.Request) {
	if r.Header == nil {
		r.Header = http.Header{}
	}
	for _, name := range []string{"Accept-Encoding", "Range", "If-Range", "Upgrade"} {
		dropHeader(r.Header, name)
	}
	r.Header.Set("Accept-Encoding", "identity")
}

// Response masks an answer's status, headers, body and trailers. If the host
// knows a secret, an answer that cannot be searched is closed and refused.
func (s *Scrubber) Response(r *http.Response, knowsSecret bool) error {
	if len(s.needles) == 0 {
		return nil
	}
	r.Status = s.String(r.Status)
	s.header(r.Header)
	s.header(r.Trailer)
	encoding := strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ","))
	var text io.Reader = r.Body
	var err error
	switch opaque := (encoding != "" && encoding != "identity") || r.StatusCode == http.StatusSwitchingProtocols; {
	case r.Body == nil || r.Body == http.NoBody || (opaque && !knowsSecret):
		return nil
	case encoding == "gzip":
		text, err = gzip.NewReader(r.Body)
		r.Header.Del("Content-Encoding")
		r.Header.Del("Content-Length")
		r.ContentLength, r.Uncompressed = -1, true
	case opaque:
		err = errors.New("the host knows a secret, and its answer is in a form that cannot be searched for it")
	}
	if err != nil {
		return errors.Join(err, r.Body.Close())
	}
	r.Body = &body{s.Reader(text), r.Body, func() { s.header(r.Trailer) }}
	return nil
}

func (s *Scrubber) header(h http.Header) {
	for name, values := range h {
		// A name has lost its case, so it is searched without.
		for _, needle := range s.needles {
			if len(name) >= len(needle) && strings.Contains(strings.ToLower(name), strings.ToLower(string(needle))) {
				delete(h, name)
			}
		}
		for i := range values {
			values[i] = s.String(values[i])
		}
	}
}

// body masks the trailers too, which arrive with its last bytes.
type body struct {
	text     io.Reader
	closer   io.Closer
	trailers func()
}

func (b *body) Read(p []byte) (int, error) {
	defer b.trailers()
	return b.text.Read(p)
}

func (b *body) Close() error {
	defer b.trailers()
	return b.closer.Close()
}
