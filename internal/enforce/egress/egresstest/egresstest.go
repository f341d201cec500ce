// Package egresstest runs HTTPS servers on the loopback that stand in for any host.
package egresstest

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/umwelt-policy/umwelt/internal/enforce/egress"
)

// Server answers to every name, and remembers what it was asked.
type Server struct {
	Port string
	// CAFile holds the certificate by which the server is trusted, for SSL_CERT_FILE.
	CAFile string

	mu   sync.Mutex
	seen []string
}

// New starts a server that ends with the test.
func New(t testing.TB, handle http.HandlerFunc) *Server {
	t.Helper()
	authority, err := egress.NewAuthority()
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{CAFile: filepath.Join(t.TempDir(), "ca.pem")}
	if err := os.WriteFile(s.CAFile, authority.PEM(), 0o644); err != nil {
		t.Fatal(err)
	}
	inner := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, _ := net.SplitHostPort(r.Host)
		s.mu.Lock()
		s.seen = append(s.seen, r.Method+" "+host+r.RequestURI)
		s.mu.Unlock()
		handle(w, r)
	}))
	inner.Config.ErrorLog = log.New(io.Discard, "", 0)
	inner.TLS = &tls.Config{GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		return authority.Issue(hello.ServerName)
	}}
	inner.StartTLS()
	t.Cleanup(inner.Close)
	_, s.Port, _ = net.SplitHostPort(inner.Listener.Addr().String())
	return s
}

// URL returns the server's address under a name.
func (s *Server) URL(name string) string { return "https://" + name + ":" + s.Port }

// Seen returns the requests since it was last called, each as "GET host/path".
func (s *Server) Seen() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := slices.Clone(s.seen)
	s.seen = nil
	return seen
}
