// Package service offers a broker over HTTP. Call [New], then [Service.Serve].
//
// It has four kinds of caller. The operator, the executors and each approver have a
// token, and an agent has its task's handle. The operator may answer approvals too;
// otherwise none can do another's work.
package service

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
)

// The limits on callers.
const (
	MaxBody     = 2 * broker.MaxArgs // bytes in a request, and in an answer fetched for a run
	MaxHeader   = 64 << 10           // bytes in a request's headers
	MaxWait     = time.Minute        // for which a request may ask to wait
	MaxInFlight = 128                // open requests of a task and its sub-tasks
	MaxRuns     = 2048               // calls that are running, on one replica
	MinToken    = 32                 // characters in a token

	DefaultRate  = 200              // requests a second of a task and its sub-tasks
	DefaultLease = 5 * time.Minute  // for which a run lasts without word from its executor
	DefaultGrace = 10 * time.Second // for which a shutdown waits for runs

	// staffShare multiplies the limits for the operator and the executors, who serve every task.
	staffShare = 32
	// ioTimeout bounds the reading of a request, and each write of an answer.
	ioTimeout = time.Minute
)

// Config configures a service. Only the tokens are required.
type Config struct {
	OperatorToken, ExecutorToken string
	// Hosts are the names, beside loopback's, that a Host header may give. With
	// none, a service that listens beyond loopback answers to any.
	Hosts        []string
	Rate         int
	Lease, Grace time.Duration
	Log          *slog.Logger
}

// Service is a broker's HTTP interface.
type Service struct {
	broker             *broker.Broker
	config             Config
	operator, executor [sha256.Size]byte
	answersTo          func(host string) bool
	mux                *http.ServeMux
	limits             limits
	runs               runs
	// closing ends when waiting requests must return.
	closing context.Context
	hangUp  context.CancelFunc

	probe struct {
		sync.Mutex
		at  time.Time
		err error
	}
}

// New returns a service on a broker, which stays the caller's to close.
func New(b *broker.Broker, config Config) (*Service, error) {
	if err := errors.Join(checkToken("operator", config.OperatorToken), checkToken("executor", config.ExecutorToken)); err != nil {
		return nil, err
	}
	if config.OperatorToken == config.ExecutorToken {
		return nil, errors.New("the operator and the executors have the same token: give each their own")
	}
	if config.Rate < 0 || config.Lease < 0 || config.Grace < 0 {
		return nil, errors.New("a rate or a time cannot be negative")
	}
	config.Rate, config.Log = cmp.Or(config.Rate, DefaultRate), cmp.Or(config.Log, slog.Default())
	config.Lease, config.Grace = cmp.Or(config.Lease, DefaultLease), cmp.Or(config.Grace, DefaultGrace)
	s := &Service{
		broker: b, config: config, mux: http.NewServeMux(), answersTo: outbound.NamesLoopback,
		operator: sha256.Sum256([]byte(config.OperatorToken)), executor: sha256.Sum256([]byte(config.ExecutorToken)),
	}
	s.closing, s.hangUp = context.WithCancel(context.Background())
	for _, r := range routes() {
		s.mux.HandleFunc(r.pattern, func(w http.ResponseWriter, req *http.Request) { s.serve(r, w, req) })
	}
	return s, nil
}

func checkToken(whose, token string) error {
	if len(token) < MinToken || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fmt.Errorf("the %s's token must be at least %d ASCII characters, with no spaces: make one with `openssl rand -hex 32`", whose, MinToken)
	}
	return nil
}

// Serve answers on a listener until ctx ends. It then starts no more runs, gives
// those that are open time to report, and finishes the requests in progress.
func (s *Service) Serve(ctx context.Context, l net.Listener) error {
	s.answersTo = HostRule(l.Addr(), s.config.Hosts)
	server := &http.Server{
		Handler: http.HandlerFunc(s.dispatch), MaxHeaderBytes: MaxHeader,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: ioTimeout, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.config.Log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l) }()
	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	if abandoned := s.runs.drain(s.config.Grace); abandoned > 0 {
		s.config.Log.Warn("cancelled the runs that had not reported", "runs", abandoned)
	}
	s.hangUp()
	last, cancel := context.WithTimeout(context.Background(), DefaultGrace)
	defer cancel()
	if server.Shutdown(last) != nil {
		err = errors.Join(err, server.Close())
	}
	return err
}

// HostRule returns the test of a Host header, for a server at an address with [Config.Hosts].
func HostRule(at net.Addr, hosts []string) func(header string) bool {
	anyHost := !outbound.NamesLoopback(at.String()) && len(hosts) == 0
	return func(header string) bool {
		isNamed := func(host string) bool { return outbound.HostOf(host) == outbound.HostOf(header) }
		return anyHost || outbound.NamesLoopback(header) || slices.ContainsFunc(hosts, isNamed)
	}
}

// dispatch turns away web pages, which can reach loopback and can rebind a name to it.
func (s *Service) dispatch(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	_, pattern := s.mux.Handler(r)
	switch {
	case len(r.Header.Values("Origin")) > 0:
		s.fail(w, r, problemf(http.StatusForbidden, "requests from web pages are refused: send no Origin header"))
	case !s.answersTo(r.Host):
		s.fail(w, r, problemf(http.StatusMisdirectedRequest, "the service does not answer to this Host: start it with --host NAME"))
	case pattern == "" && strings.HasPrefix(r.URL.Path, "/console"):
		s.fail(w, r, problemf(http.StatusNotFound, "the console has an address of its own: start the service with --console ADDRESS"))
	case pattern == "":
		s.fail(w, r, problemf(http.StatusNotFound, "there is no such method and path: see GET /openapi.json"))
	default:
		s.mux.ServeHTTP(w, r)
	}
}

// ready takes the store's lock, so it looks at most once a second, whoever asks.
func (s *Service) ready(c *call, _ none) (health, error) {
	if s.runs.draining() {
		return health{}, errDraining()
	}
	p := &s.probe
	p.Lock()
	defer p.Unlock()
	if time.Since(p.at) > time.Second {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(c.ctx), 5*time.Second)
		defer cancel()
		p.err = s.broker.Ping(ctx)
		p.at = time.Now()
	}
	return health{"ok", s.broker.Digest()}, p.err
}
