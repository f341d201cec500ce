package outbound

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"

	"golang.org/x/net/http/httpproxy"
	socks "golang.org/x/net/proxy"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
)

// maxProxyHead is the size of a proxy's answer to CONNECT, in bytes.
const maxProxyHead = 64 << 10

// ProxyError is a failure of the host's proxy, or of its setting. It holds no password.
type ProxyError string

func (e ProxyError) Error() string { return string(e) }

func proxyErrorf(format string, args ...any) error { return ProxyError(fmt.Sprintf(format, args...)) }

// IsProxyVariable says whether a variable names a proxy, as HTTPS_PROXY and
// npm_config_proxy do. Its value may hold a password.
func IsProxyVariable(name string) bool { return strings.HasSuffix(strings.ToUpper(name), "_PROXY") }

// setting returns the first of the variables that is set, in either case.
func setting(names ...string) (name, value string) {
	for _, upper := range names {
		for _, name := range []string{strings.ToLower(upper), upper} {
			if value := strings.TrimSpace(os.Getenv(name)); value != "" {
				return name, value
			}
		}
	}
	return "", ""
}

// ProxyFor returns the proxy that the environment names for a connection, or nil
// if there is none. A setting that cannot be read is an error, not a way round the proxy.
func (p *Pool) ProxyFor(connect *checker.Request) (*url.URL, error) {
	// A dialer of the program's own has its own way out.
	if p.Network.Dial != nil || IsLocalhost(connect.ID) {
		return nil, nil
	}
	var name, value string
	switch connect.Scheme {
	case "http":
		name, value = setting("HTTP_PROXY", "ALL_PROXY")
	case "https":
		name, value = setting("HTTPS_PROXY", "ALL_PROXY")
	default:
		name, value = setting("ALL_PROXY", "HTTPS_PROXY")
	}
	if value == "" {
		return nil, nil
	}
	// The library only reads NO_PROXY, since it passes over a proxy that it cannot parse.
	_, exempt := setting("NO_PROXY")
	exemptions := httpproxy.Config{HTTPSProxy: "proxy", NoProxy: strings.ReplaceAll(exempt, " ", ",")}
	if used, err := exemptions.ProxyFunc()(&url.URL{Scheme: "https", Host: net.JoinHostPort(connect.ID, connect.Port)}); used == nil {
		return nil, err
	}
	proxy, err := parseProxy(value)
	if err != nil {
		return nil, proxyErrorf("$%s %v", name, err)
	}
	return proxy, nil
}

// parseProxy returns a URL that has a port. Errors never quote the text, which may hold a password.
func parseProxy(text string) (*url.URL, error) {
	if !strings.Contains(text, "://") {
		text = "http://" + text
	}
	proxy, err := url.Parse(text)
	// A / or # in the password makes its start look like a host and port.
	if err != nil || proxy.Hostname() == "" || strings.Contains(proxy.Path+proxy.RawQuery+proxy.Fragment, "@") {
		return nil, errors.New("is not a URL such as http://user:password@proxy.example:3128; write marks in the password as %XX")
	}
	port := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[proxy.Scheme]
	if port == "" {
		return nil, errors.New("must start with http://, https://, socks5:// or socks5h://")
	}
	return &url.URL{Scheme: proxy.Scheme, User: proxy.User, Host: net.JoinHostPort(proxy.Hostname(), cmp.Or(proxy.Port(), port))}, nil
}

// ProxyLogins returns the texts that would give away the password of a proxy in the environment.
func ProxyLogins() (logins []string) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		at := strings.LastIndexByte(value, '@')
		if !IsProxyVariable(name) || at < 0 {
			continue
		}
		written := value[:at]
		if _, rest, hasScheme := strings.Cut(written, "://"); hasScheme {
			written = rest
		}
		// A user's name alone is no secret, and masking it would garble ordinary text.
		if !strings.Contains(written, ":") {
			continue
		}
		logins = append(logins, written)
		if plain, err := url.PathUnescape(written); err == nil && plain != written {
			logins = append(logins, plain)
		}
	}
	return logins
}

func login(proxy *url.URL) string {
	password, _ := proxy.User.Password()
	return proxy.User.Username() + ":" + password
}

func speaksHTTP(proxy *url.URL) bool { return strings.HasPrefix(proxy.Scheme, "http") }

// through opens a tunnel to a host and port.
func (p *Pool) through(ctx context.Context, proxy *url.URL, hostPort string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", proxy.Host)
	if err != nil {
		return nil, proxyErrorf("cannot reach the host's proxy: %v", err)
	}
	if proxy.Scheme == "https" {
		conn = tls.Client(conn, &tls.Config{ServerName: proxy.Hostname(), RootCAs: p.Network.Roots, MinVersion: tls.VersionTLS12})
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	if speaksHTTP(proxy) {
		err = askForTunnel(conn, proxy, hostPort)
	} else {
		err = askSOCKS(conn, proxy, hostPort)
	}
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close() // the first error says more
		return nil, proxyErrorf("the proxy at %s gave no tunnel to %s (%v); if that needs no proxy, add it to $NO_PROXY", proxy.Host, hostPort, err)
	}
	return conn, nil
}

func askForTunnel(conn net.Conn, proxy *url.URL, hostPort string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: hostPort}, Host: hostPort, Header: http.Header{}}
	if proxy.User != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(login(proxy))))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// What follows the head is the server's, so none of it may be read ahead.
	response, err := http.ReadResponse(bufio.NewReader(oneByte{io.LimitReader(conn, maxProxyHead)}), request) //nolint:bodyclose // its body is the tunnel
	if _, failed := errors.AsType[*net.OpError](err); failed {
		return err
	}
	// The proxy's own words are left out, since they may repeat the request.
	switch {
	case err != nil && proxy.Scheme == "https":
		return errors.New("its certificate is not trusted, or its answer is not HTTP")
	case err != nil:
		return errors.New("its answer is not HTTP")
	case response.StatusCode/100 != 2:
		return fmt.Errorf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}

type oneByte struct{ from io.Reader }

func (r oneByte) Read(p []byte) (int, error) { return r.from.Read(p[:min(1, len(p))]) }

func askSOCKS(conn net.Conn, proxy *url.URL, hostPort string) error {
	dialer, err := socks.FromURL(proxy, dialed{conn})
	if err == nil {
		_, err = dialer.Dial("tcp", hostPort)
	}
	return err
}

// dialed is a dialer that has its connection already.
type dialed struct{ conn net.Conn }

func (d dialed) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }

// forward hands a plain HTTP request to a proxy, as most open no tunnel to port 80.
// The request then holds the proxy's password, which must not come back.
func forward(transport *http.Transport, proxy *url.URL, r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Del("Proxy-Authorization")
	if r.Method == http.MethodTrace {
		return nil, errors.New("TRACE is not sent to a proxy, which may echo its password")
	}
	response, err := transport.RoundTrip(r)
	switch {
	case proxy.User == nil && (err != nil || response.StatusCode != http.StatusProxyAuthRequired):
		return response, err
	case err != nil:
		return nil, secret.NewScrubber(login(proxy)).Error(err)
	case response.StatusCode == http.StatusProxyAuthRequired:
		return nil, errors.Join(proxyErrorf("the proxy at %s wants another user or password", proxy.Host), response.Body.Close())
	case response.StatusCode < http.StatusBadRequest:
		return response, nil
	}
	// A proxy's error page may quote the request's headers.
	if err := secret.NewScrubber(login(proxy)).Response(response, true); err != nil {
		return nil, err
	}
	return response, nil
}
