package whole

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// keyHeaders are those in which harnesses send a key.
var keyHeaders = [...]string{"Authorization", "X-Api-Key", "X-Goog-Api-Key", "Api-Key"}

// keyless is the tool as which the harness makes a request that needs no key of the broker's.
const keyless = "harness"

// privateAddresses match those that a server which the user chose may turn out to have.
const privateAddresses = "127.* 10.* 172.* 192.168.* 100.* ::1 fc* fd*"

// servers carries the requests that a harness makes for itself. They go through a gate
// of their own, so nothing that the harness needs is in the table that judges the agent.
type servers struct {
	*launch
	gate *gate.Gate
	// hookWorks is set once the hook has been heard from.
	hookWorks atomic.Bool
	// unhooked is set if a request to the model was turned down before that.
	unhooked atomic.Bool

	mu   sync.Mutex
	runs map[string]*gate.Run
}

func openServers(l *launch, client string) (*servers, error) {
	world, policy, err := l.describeServers()
	if err != nil {
		return nil, err
	}
	folder, err := l.keep(map[string]string{"umwelt.world.yml": world, "umwelt.umw": policy})
	if err != nil {
		return nil, err
	}
	opts := gate.Options{Project: gate.Project{Dir: folder}, State: l.state, Conversation: l.harness.Name + " itself, " + client}
	if opts.Network.Roots, err = authorities(); err != nil {
		return nil, err
	}
	g, err := gate.Open(opts)
	if err != nil {
		return nil, err
	}
	if err := g.Err(); err != nil {
		return nil, errors.Join(fmt.Errorf("cannot let %s reach its model: %w", l.harness, err), g.Close())
	}
	return &servers{launch: l, gate: g, runs: map[string]*gate.Run{}}, nil
}

func toolFor(k key, header string) string { return k.variable + "-in-" + header }

// describeServers returns a world that holds the servers and the keys, and its policy.
// A key is a secret for each header that it may come in, and only a tool of that name may use it.
func (l *launch) describeServers() (world, policy string, err error) {
	type entity struct {
		Type       string `json:"type"`
		ID         string `json:"id,omitempty"`
		Match      string `json:"match,omitempty"`
		Attributes struct {
			Source string   `json:"source"`
			Hosts  []string `json:"hosts"`
			Header string   `json:"header"`
		} `json:"attributes,omitzero"`
	}
	var file struct {
		Entities    []entity `json:"entities"`
		Projections []entity `json:"projections,omitempty"`
	}
	file.Entities, policy = []entity{{Type: "tool", ID: keyless}}, "tool, network { allow: true; }\n"
	var hosts []string
	for _, s := range l.servers {
		hosts = append(hosts, hostOf(s.URL).ID)
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(hosts))) {
		file.Entities = append(file.Entities, entity{Type: "network", ID: host})
	}
	if slices.ContainsFunc(l.servers, func(s server) bool { return s.chosen }) {
		file.Projections = []entity{{Type: "network", Match: "*"}}
		for pattern := range strings.FieldsSeq(privateAddresses) {
			policy += fmt.Sprintf("network:glob(%q) { allow: true; }\n", pattern)
		}
	}
	for _, k := range l.keys {
		for _, header := range keyHeaders {
			secret := entity{Type: "secret", ID: toolFor(k, header)}
			secret.Attributes.Source, secret.Attributes.Header = "env:"+k.variable, header
			for _, at := range k.servers {
				host := hostOf(at)
				secret.Attributes.Hosts = append(secret.Attributes.Hosts, strings.TrimPrefix(at.Scheme+"://", "https://")+net.JoinHostPort(host.ID, host.Port))
			}
			file.Entities = append(file.Entities, entity{Type: "tool", ID: secret.ID}, secret)
			policy += fmt.Sprintf("tool[id=%q] secret[id=%[1]q] { allow: true; }\n", secret.ID)
		}
	}
	text, err := json.MarshalIndent(file, "", "  ")
	return string(text), policy, err
}

// hostOf returns a URL's host and port as the table names them.
func hostOf(at *url.URL) checker.Request {
	host, _ := toolcall.ParseURL("", at.Scheme+"://"+at.Host) // one that is malformed matches no server
	return host
}

func isLoopback(id string) bool { return id == "127.0.0.1" || id == "::1" || outbound.IsLocalhost(id) }

func (s server) isAt(target checker.Request) bool {
	own := hostOf(s.URL)
	// A connection does not tell which name for the loopback its program used.
	sameHost := own.ID == target.ID || (isLoopback(own.ID) && isLoopback(target.ID))
	return sameHost && own.Port == cmp.Or(target.Port, own.Port)
}

// Has says whether a host, and a port if one is given, is one of the harness's.
func (s *servers) Has(target checker.Request) bool {
	return slices.ContainsFunc(s.servers, func(one server) bool { return one.isAt(target) })
}

// Takes says whether a request is the harness's own. Its fetch tool runs in the same
// process, but can only get a URL, and so is left to the agent's policy.
func (s *servers) Takes(r *http.Request) bool {
	hasCredential := slices.ContainsFunc(keyHeaders[:], func(name string) bool {
		// A URL can hold a password, which then comes in this form.
		return r.Header.Get(name) != "" && !strings.HasPrefix(strings.ToLower(r.Header.Get(name)), "basic ")
	})
	isFetch := !hasCredential && (r.Method == http.MethodGet || r.Method == http.MethodHead)
	isOpen := func(path string) bool {
		return r.URL.Path == path || (strings.HasSuffix(path, "/") && strings.HasPrefix(r.URL.Path, path))
	}
	return slices.ContainsFunc(s.servers, func(one server) bool {
		return one.isAt(hostOf(r.URL)) && (!isFetch || slices.ContainsFunc(one.open, isOpen))
	})
}

// callsModel says whether a path is that of a turn of the model, in any vendor's API.
func callsModel(path string) bool {
	return slices.ContainsFunc([]string{"/messages", "/responses", "/completions", "generatecontent", "/chat"}, func(end string) bool {
		return strings.HasSuffix(strings.ToLower(path), end)
	})
}

// RoundTrip sends a request that [servers.Takes], with the key in the place of its placeholder.
func (s *servers) RoundTrip(r *http.Request) (*http.Response, error) {
	isTurn := callsModel(r.URL.Path)
	if isTurn && r.Header.Get("Upgrade") != "" {
		// No key can be masked in a WebSocket. On this status a harness uses HTTP at once.
		return answer(r, http.StatusUpgradeRequired, "umwelt carries a model's answers only over HTTP"), nil
	}
	if isTurn && !s.hookWorks.Load() {
		s.unhooked.Store(true)
		return answer(r, http.StatusBadRequest, "umwelt: "+s.whyUnhooked()), nil
	}
	tool := keyless
	r = r.Clone(r.Context())
	for _, k := range s.keys {
		for _, header := range keyHeaders {
			if strings.Contains(r.Header.Get(header), k.placeholder()) {
				tool = toolFor(k, header)
				r.Header.Del(header)
			}
		}
	}
	run, err := s.runAs(tool)
	if err != nil {
		return nil, err
	}
	return run.RoundTrip(r)
}

func (s *servers) whyUnhooked() string {
	return fmt.Sprintf("%s has not run the hook, so it may not call its model; trust this folder in it, and remove any flag or setting that switches hooks off", s.harness)
}

// answer is an error in the form that every vendor's client shows.
func answer(r *http.Request, status int, message string) *http.Response {
	if r.Body != nil {
		_, _ = io.Copy(io.Discard, r.Body) // a client that is cut off while it sends shows only that
		_ = r.Body.Close()
	}
	quoted, _ := json.Marshal(message) // a string always encodes
	body := `{"type":"error","error":{"type":"invalid_request_error","message":` + string(quoted) + `}}`
	return &http.Response{
		StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}}, Request: r,
		Body: io.NopCloser(strings.NewReader(body)), ContentLength: int64(len(body)),
	}
}

func (s *servers) runAs(tool string) (*gate.Run, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if run, begun := s.runs[tool]; begun {
		return run, nil
	}
	run, err := s.gate.Begin(context.Background(), gate.Call{Call: toolcall.Call{Context: s.gate.Who(tool)}})
	if err == nil {
		s.runs[tool] = run
	}
	return run, err
}

func (s *servers) close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, run := range s.runs {
		err = errors.Join(err, run.End())
	}
	return errors.Join(err, s.gate.Close())
}
