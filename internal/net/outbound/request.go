// Package outbound sends an HTTP request just as it was judged, and only to the
// addresses that were. It decides nothing: that is the broker's part.
package outbound

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/weburl"
)

// overrides are headers with which some servers let a client replace the method, the host or the path.
const overrides = `X-Http-Method-Override X-Http-Method X-Method-Override X-Original-Method X-Forwarded-Method
	X-Original-Url X-Original-Uri X-Rewrite-Url X-Forwarded-Uri X-Forwarded-Host X-Original-Host X-Host Forwarded`

// Pin leaves a request only one reading, and returns that as an access. Of the
// upgrades, it keeps only a WebSocket's.
func Pin(r *http.Request) (checker.Request, error) {
	connect, err := weburl.Parse(cmp.Or(r.Method, http.MethodGet), r.URL.String())
	switch {
	case err != nil:
		return connect, err
	case connect.Scheme != "http" && connect.Scheme != "https":
		return connect, errors.New("only http and https are carried")
	case r.URL.Opaque != "" || connect.Method == http.MethodConnect:
		return connect, errors.New("only ordinary requests are carried")
	case r.Host != "" && !names(r.Host, connect):
		return connect, errors.New("the Host header names another host or port")
	}
	r.Method, r.Host, r.URL.Host = connect.Method, "", Authority(connect)

	if connect.Path != "" && slices.ContainsFunc(strings.Split(r.URL.Path, "/"), func(s string) bool { return s == "." || s == ".." }) {
		// Not every server takes dot segments out.
		r.URL.RawPath = connect.Path
		if r.URL.Path, err = url.PathUnescape(connect.Path); err != nil {
			return connect, errors.New("the path is malformed")
		}
	}
	header := make(http.Header, len(r.Header))
	for name, values := range r.Header {
		// CGI and its heirs read _ as -.
		if !slices.Contains(strings.Fields(overrides), http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))) {
			name = http.CanonicalHeaderKey(name)
			header[name] = append(header[name], values...)
		}
	}
	r.Header = header
	if !strings.EqualFold(strings.Join(header.Values("Upgrade"), ","), "websocket") {
		header.Del("Upgrade")
		header.Del("Connection")
	}
	return connect, nil
}

// names says whether a Host header is that of a connection.
func names(header string, connect checker.Request) bool {
	named, err := weburl.Parse("", connect.Scheme+"://"+header)
	return err == nil && named.ID == connect.ID && named.Port == connect.Port && !strings.ContainsAny(header, "@/?#")
}

// Authority spells a connection's host and port as a URL does.
func Authority(connect checker.Request) string {
	full := net.JoinHostPort(connect.ID, connect.Port)
	if connect.Scheme == "http" {
		return strings.TrimSuffix(full, ":80")
	}
	return strings.TrimSuffix(full, ":443")
}
