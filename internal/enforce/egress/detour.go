package egress

import (
	"net/http"

	"github.com/umwelt-policy/umwelt/checker"
)

// A Detour carries some requests in the run's stead: those that a confined harness makes for itself.
type Detour interface {
	// Has says whether any request to a host could be one. A target with no port stands for every port.
	Has(target checker.Request) bool
	// Takes says whether a request is one, which is then given to RoundTrip.
	Takes(*http.Request) bool
	http.RoundTripper
}

// With returns a proxy that has this one's authority, and first offers each request to a detour.
func (p *Proxy) With(detour Detour) *Proxy {
	other := *p
	other.detour, other.forward = detour, forwarder(detoured{detour, p.client})
	return &other
}

func (p *Proxy) detours(target checker.Request) bool { return p.detour != nil && p.detour.Has(target) }

type detoured struct {
	detour Detour
	client *Client
}

func (d detoured) RoundTrip(r *http.Request) (*http.Response, error) {
	if !d.detour.Takes(r) {
		return d.client.RoundTrip(r)
	}
	response, err := d.detour.RoundTrip(r)
	d.client.note(r.Method+" "+r.URL.Scheme+"://"+r.URL.Host+r.URL.EscapedPath(), err)
	return response, err
}
