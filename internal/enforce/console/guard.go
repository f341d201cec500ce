package console

import (
	"errors"
	"net/http"
	"net/url"
	"strings"

	"github.com/umwelt-policy/umwelt/broker"
)

// maxForm is the size of a form, in bytes.
const maxForm = 16 << 10

// contentPolicy lets the page load its own script, style and icon, and nothing else.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// guard turns away what other pages send. They can reach loopback, and can rebind a name to it.
func (c *Console) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Frame-Options", "DENY")
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Cross-Origin-Opener-Policy", "same-origin")
		h.Set("Cross-Origin-Resource-Policy", "same-origin")
		// With no-referrer, a browser would send our own forms with the Origin "null".
		h.Set("Referrer-Policy", "same-origin")
		h.Set("Cache-Control", "no-store")
		r.Body = http.MaxBytesReader(w, r.Body, maxForm)
		switch {
		case !c.AnswersTo(r.Host):
			http.Error(w, "The console does not answer to this host name.", http.StatusMisdirectedRequest)
		case isForeign(r):
			http.Error(w, "Only the console's own page may send this.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// isForeign says that another page made a request. A server on another port of this
// host is foreign too, since it may be an agent's.
func isForeign(r *http.Request) bool {
	origin, err := url.Parse(r.Header.Get("Origin"))
	hasOwnOrigin := err == nil && strings.EqualFold(origin.Host, r.Host)
	site := r.Header.Get("Sec-Fetch-Site")
	fromElsewhere := site != "" && site != "same-origin" && site != "none"
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		// A browser names the origin of every form, so one without is refused too.
		return !hasOwnOrigin || fromElsewhere
	}
	// A link in a chat or a mail may open the page, which changes nothing.
	isLink := r.Header.Get("Sec-Fetch-Mode") == "navigate" && r.Header.Get("Sec-Fetch-Dest") == "document"
	return (fromElsewhere && !isLink) || (r.Header.Get("Origin") != "" && !hasOwnOrigin)
}

// problem is an error that the person is told of as it is.
type problem struct {
	status int
	text   string
}

func (p *problem) Error() string { return p.text }

var errNotShown = &problem{http.StatusForbidden, "This form is not one that you were shown. Load the page again."}

// fail tells the person what went wrong.
func (c *Console) fail(w http.ResponseWriter, r *http.Request, err error) {
	known, isKnown := errors.AsType[*problem](err)
	refusal, isRefusal := errors.AsType[*broker.Refusal](err)
	switch {
	case isKnown:
		tell(w, r, known.status, known.text)
	case errors.Is(err, broker.ErrNotFound):
		tell(w, r, http.StatusGone, "Too late: this call no longer waits.")
	case isRefusal && refusal.Control != broker.Unavailable:
		tell(w, r, http.StatusForbidden, "Refused: "+refusal.Reason+".")
	case r.Context().Err() == nil:
		// The cause may name the store's host, which is no approver's business.
		c.Log.Error("the console cannot serve", "route", r.Pattern, "error", c.Broker.Scrubber().Error(err))
		tell(w, r, http.StatusServiceUnavailable, "That failed. The output of the console's command says why.")
	}
}

// message is a page with one sentence.
type message struct{ Text, Back string }

// tell sends a sentence: bare to the page's script, and as a page where there is none.
func tell(w http.ResponseWriter, r *http.Request, status int, text string) {
	if r.Header.Get("Accept") == "text/plain" {
		http.Error(w, text, status)
		return
	}
	_ = render(w, status, "message", message{text, pathOf(r.PathValue("session"))}) // the browser has gone
}
