// Package console serves one page for a person: the calls that wait, what happened
// lately, what keeps causing prompts, and what agents may do. Call [New], then
// [Console.Serve].
//
// Whoever can use the page can approve calls, so it is closed three times over. Every
// request needs a session (session.go). Requests that a foreign page makes are turned
// away (guard.go). And umwelt carries no agent's connection to its port (package reserved).
package console

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/net/reserved"
)

// Config says what a console shows, and to whom.
type Config struct {
	Broker *broker.Broker
	// State is the state folder, which holds what can be undone.
	State string
	// Project is the root of the project that is shown first, if any.
	Project string
	Review  Reviewer

	// Key seals sessions. Consoles with the same key accept each other's.
	Key []byte
	// Owner is the log's name for whoever signs in with a [Console.Ticket] or with OwnerToken.
	// They see everything, while an approver sees only the calls that wait.
	Owner, OwnerToken string
	// AnswersTo says whether a request's Host header names this console.
	AnswersTo func(host string) bool
	Log       *slog.Logger
}

// Console is the page and its server.
type Console struct {
	Config
	listener net.Listener
	release  func() error
	// acting is read-locked while an answer or an undo is under way.
	acting   sync.RWMutex
	tickets  tickets
	recent   recentCalls
	undoable cached[[]undoEntry]
	reviews  reviews
}

// New returns a console on a listener, whose port is closed to agents from now on.
// [Console.Serve] must follow.
func New(l net.Listener, config Config) (*Console, error) {
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	at, isTCP := l.Addr().(*net.TCPAddr)
	if !isTCP || len(config.Key) < minKey {
		return nil, errors.New("a console needs a TCP address and a key")
	}
	release, err := reserved.Hold(config.State, at.AddrPort().Port())
	if err != nil {
		return nil, fmt.Errorf("cannot close the console's port to agents: %w", err)
	}
	return &Console{Config: config, listener: l, release: release}, nil
}

// Serve answers until ctx ends.
func (c *Console) Serve(ctx context.Context) error {
	server := &http.Server{
		Handler: c.guard(c.routes()), MaxHeaderBytes: 64 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, WriteTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(c.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(c.listener) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	// An answer or an undo that has begun gets time to finish. A browser's spare
	// connections would hold Shutdown up, so it is not used.
	c.acting.Lock()
	defer c.acting.Unlock()
	return errors.Join(err, server.Close(), c.release())
}

func (c *Console) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /static/{file}", serveStatic)
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { c.showSignIn(w, http.StatusOK, "") })
	mux.HandleFunc("POST /sign-in", c.signIn)

	const in = "/s/{session}/"
	mux.Handle("GET "+in+"{$}", c.signedIn(c.showPage))
	mux.Handle("POST "+in+"sign-out", c.signedIn(c.signOut))
	mux.Handle("GET "+in+"waiting", c.signedIn(c.showWaiting))
	mux.Handle("GET "+in+"calls/{id}", c.signedIn(c.showCall))
	mux.Handle("POST "+in+"calls/{id}", c.signedIn(c.action(c.answer)))
	mux.Handle("GET "+in+"activity", c.signedIn(forOwner(c.showActivity)))
	mux.Handle("POST "+in+"undo/{id}", c.signedIn(forOwner(c.action(c.undo))))
	mux.Handle("GET "+in+"review", c.signedIn(forOwner(c.showReview)))
	return mux
}

// page is the whole console. An approver's has neither Activity nor Review.
type page struct {
	Session  *session
	Waiting  *waitingView
	Activity *activityView
	Review   *reviewView
	// Alone says that the page is about one call, and does not update.
	Alone bool
}

func (c *Console) showPage(w http.ResponseWriter, r *http.Request, s *session) error {
	queue, _, err := c.Broker.WaitQueue(r.Context(), "", 0)
	if err != nil {
		return err
	}
	p := page{Session: s, Waiting: c.waitingView(s, queue)}
	if s.IsOwner() {
		// What is wrong with the log must not keep a person from answering calls.
		p.Activity = c.activityView(r.Context(), s)
		p.Review = c.reviewView(r.Context(), r.URL.Query().Get("project"))
	}
	return render(w, http.StatusOK, "console", p)
}

// action serves a form. do returns what to tell the person.
func (c *Console) action(do func(*http.Request, *session) (string, error)) handler {
	return func(w http.ResponseWriter, r *http.Request, s *session) error {
		c.acting.RLock()
		defer c.acting.RUnlock()
		outcome, err := do(r, s)
		if err == nil {
			tell(w, r, http.StatusOK, outcome)
		}
		return err
	}
}
