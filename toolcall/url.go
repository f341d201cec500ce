package toolcall

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/weburl"
	"github.com/umwelt-policy/umwelt/internal/shell"
)

// ParseURL returns the connection that fetching a URL makes, without a context.
// It names the host that a browser reaches, and refuses a URL about whose host
// clients disagree. An empty method is unknown. Errors never quote the URL,
// which may hold a password.
func ParseURL(method, rawURL string) (checker.Request, error) {
	return weburl.Parse(method, rawURL)
}

// Host returns the id of a host: in lower case and ASCII, with no dot at its
// end. An IP address gets its usual spelling, an IPv6 one without brackets.
func Host(host string) (string, error) { return weburl.Host(host) }

// fileURLPath returns the path that a file: URL names.
func fileURLPath(text string) (string, bool) {
	if len(text) < 6 || !strings.EqualFold(text[:6], "file:/") {
		return "", false
	}
	u, err := url.Parse(text)
	if err != nil || (u.Host != "" && u.Host != "localhost") {
		return "", false
	}
	if windows {
		return strings.TrimPrefix(u.Path, "/"), true
	}
	return u.Path, true
}

// address judges a URL or a bare host, perhaps with a port and a path.
func (t *tracker) address(text, method string) {
	if scheme, _, ok := strings.Cut(strings.TrimSpace(text), ":/"); ok && weburl.IsScheme(scheme) {
		t.fetch(shell.Fetch{URL: text, Method: method})
		return
	}
	t.connect(shell.Fetch{URL: "https://" + strings.TrimSpace(text), Method: method}, false)
}

func (t *tracker) fetch(e shell.Fetch) {
	if path, ok := fileURLPath(strings.TrimSpace(e.URL)); ok && !e.Open {
		access := checker.Read
		if e.Method == "PUT" { //nolint:usestdlibvars // not worth linking net/http
			access = checker.Write
		}
		t.named(path, t.cwd, shell.File{Access: access})
		return
	}
	if e.Open {
		// The host is settled only once something has ended it.
		if _, rest, _ := strings.Cut(e.URL, "://"); strings.IndexAny(rest, "/?#") <= 0 {
			t.unknown("it may reach a host that is not known before it runs")
			if !t.confined {
				t.add(checker.Request{Access: checker.Connect, Type: "network", Open: true, Method: e.Method}, counted)
			}
			return
		}
		e.AnyPath = e.AnyPath || !strings.ContainsAny(e.URL, "?#")
	}
	t.connect(e, true)
}

func (t *tracker) connect(e shell.Fetch, schemeKnown bool) {
	r, err := ParseURL(e.Method, e.URL)
	if err != nil {
		t.refuse(err.Error())
		return
	}
	if e.AnyPath {
		r.Path = ""
	}
	if !schemeKnown {
		// A port that was not given depends on the scheme.
		r.Scheme = ""
		if r.Port == "443" && !strings.Contains(e.URL, ":443") {
			r.Port = ""
		}
	}
	if t.meansOwnServer(r) {
		return
	}
	t.add(r, counted)
}

// meansOwnServer says that a confined command names a port of the loopback at which
// a person would be asked about nothing. The sandbox judges it if a server appears there.
func (t *tracker) meansOwnServer(r checker.Request) bool {
	port, err := strconv.ParseUint(r.Port, 10, 16)
	isLoopback := slices.Contains([]string{"localhost", "127.0.0.1", "0.0.0.0", "::1"}, r.ID)
	if !t.confined || !isLoopback || err != nil || t.listens == nil {
		return false
	}
	r.Context = t.contexts[0]
	return t.check(&r).Verdict == checker.Ask && !t.listens(uint16(port))
}
