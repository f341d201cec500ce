package console

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
)

const (
	// TicketLifetime is how long a ticket can be used, and sessionLifetime how long its holder then stays signed in.
	TicketLifetime  = 10 * time.Minute
	sessionLifetime = 24 * time.Hour

	minKey     = 26
	cookieName = "umwelt"
)

// session is a person who has signed in. It lives in a sealed cookie, so that replicas need not share it.
//
// A browser sends a host's cookies to every port of that host, and an agent's own
// server may have one. So the cookie is only for a path that cannot be guessed, and
// the console lies beneath that path.
type session struct {
	// ID is the random part of the path.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Approver is the approver's id, and empty for the owner.
	Approver string    `json:"approver,omitempty"`
	Expires  time.Time `json:"expires"`
}

// IsOwner says that the person is no mere approver.
func (s *session) IsOwner() bool { return s.Approver == "" }

// Path returns the address of the session's page.
func (s *session) Path() string { return pathOf(s.ID) }

func pathOf(session string) string { return "/s/" + url.PathEscape(session) + "/" }

func (s *session) approver() broker.Approver { return broker.Approver{Name: s.Name, ID: s.Approver} }

// seal signs some words with the console's key.
func (c *Console) seal(words ...string) string {
	mac := hmac.New(sha256.New, c.Key)
	fmt.Fprintf(mac, "%q", words)
	return base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

func (c *Console) isSealed(seal string, words ...string) bool {
	return hmac.Equal([]byte(seal), []byte(c.seal(words...)))
}

// tickets are the owner's ways in, each good once.
type tickets struct {
	mu sync.Mutex
	// expiry is kept by the ticket's digest, so that looking one up tells nothing of it.
	expiry map[[sha256.Size]byte]time.Time
}

// Ticket returns a token that signs the owner in once. What is left of it in a terminal,
// a browser's history or a file is then of no use.
func (c *Console) Ticket() string {
	t, ticket := &c.tickets, rand.Text()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.expiry == nil {
		t.expiry = map[[sha256.Size]byte]time.Time{}
	}
	maps.DeleteFunc(t.expiry, func(_ [sha256.Size]byte, at time.Time) bool { return time.Now().After(at) })
	// Round drops the monotonic clock, which stands still while a laptop sleeps.
	t.expiry[sha256.Sum256([]byte(ticket))] = time.Now().Add(TicketLifetime).Round(0)
	return ticket
}

func (t *tickets) use(ticket string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	digest := sha256.Sum256([]byte(ticket))
	expires := t.expiry[digest]
	delete(t.expiry, digest)
	return time.Now().Before(expires)
}

var errStranger = errors.New("the token is nobody's")

// holderOf returns a new session for whoever holds a token.
func (c *Console) holderOf(ctx context.Context, token string) (*session, error) {
	s := &session{ID: rand.Text(), Name: c.Owner, Expires: time.Now().Add(sessionLifetime)}
	isOwnersToken := c.OwnerToken != "" && c.isSealed(c.seal("token", token), "token", c.OwnerToken)
	if isOwnersToken || c.tickets.use(token) {
		return s, nil
	}
	who, err := c.Broker.ApproverOf(ctx, broker.ApproverToken(token))
	if refusal, ok := errors.AsType[*broker.Refusal](err); ok && refusal.Control == broker.Authentication {
		return nil, errStranger
	} else if err != nil {
		return nil, err
	}
	s.Name, s.Approver = who.Name, who.ID
	return s, nil
}

// signInView is the page for somebody without a session.
type signInView struct {
	Problem string
	// HasTickets says that the owner comes by a link, and has no token.
	HasTickets bool
}

func (c *Console) showSignIn(w http.ResponseWriter, status int, problem string) {
	_ = render(w, status, "sign-in", signInView{problem, c.OwnerToken == ""}) // the browser has gone
}

func (c *Console) signIn(w http.ResponseWriter, r *http.Request) {
	token := r.PostFormValue("token")
	// A whole link may have been pasted.
	token = strings.TrimSpace(token[strings.LastIndexByte(token, '#')+1:])
	s, err := c.holderOf(r.Context(), token)
	if errors.Is(err, errStranger) {
		c.showSignIn(w, http.StatusUnauthorized, "That token is not known, or it has been used.")
		return
	}
	var data []byte
	if err == nil {
		data, err = json.Marshal(s)
	}
	if err != nil {
		c.fail(w, r, err)
		return
	}
	text := base64.RawURLEncoding.EncodeToString(data)
	setCookie(w, r, s, text+"."+c.seal("session", text), sessionLifetime)
	http.Redirect(w, r, s.Path(), http.StatusSeeOther)
}

func (c *Console) signOut(w http.ResponseWriter, r *http.Request, s *session) error {
	setCookie(w, r, s, "", -time.Second)
	http.Redirect(w, r, "/", http.StatusSeeOther)
	return nil
}

func setCookie(w http.ResponseWriter, r *http.Request, s *session, value string, lifetime time.Duration) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: value, Path: s.Path(), MaxAge: int(lifetime.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode,
		// The origin tells of TLS even where a proxy ends it.
		Secure: strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
}

// sessionOf returns the session of a request, or errStranger.
func (c *Console) sessionOf(r *http.Request) (*session, error) {
	// Another port of this host can add cookies of the same name.
	for _, cookie := range r.CookiesNamed(cookieName) {
		text, seal, _ := strings.Cut(cookie.Value, ".")
		data, err := base64.RawURLEncoding.DecodeString(text)
		var s session
		if err != nil || !c.isSealed(seal, "session", text) || json.Unmarshal(data, &s) != nil {
			continue
		}
		if s.ID != r.PathValue("session") || !time.Now().Before(s.Expires) {
			continue
		}
		if s.IsOwner() {
			return &s, nil
		}
		// An approver who is removed is signed out with it.
		all, err := c.Broker.Approvers(r.Context())
		if err != nil || slices.ContainsFunc(all, func(a broker.Approver) bool { return a.ID == s.Approver }) {
			return &s, err
		}
	}
	return nil, errStranger
}

// handler serves somebody who has signed in.
type handler func(http.ResponseWriter, *http.Request, *session) error

func (c *Console) signedIn(serve handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s, err := c.sessionOf(r)
		if err == nil {
			err = serve(w, r, s)
		}
		switch {
		case errors.Is(err, errStranger) && r.Method == http.MethodGet:
			c.showSignIn(w, http.StatusUnauthorized, "")
		case errors.Is(err, errStranger):
			tell(w, r, http.StatusUnauthorized, "You are signed out. Load the page again.")
		case err != nil:
			c.fail(w, r, err)
		}
	})
}

func forOwner(serve handler) handler {
	return func(w http.ResponseWriter, r *http.Request, s *session) error {
		if !s.IsOwner() {
			return &problem{http.StatusForbidden, "An approver can only answer calls."}
		}
		return serve(w, r, s)
	}
}
