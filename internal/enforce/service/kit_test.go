package service

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/broker/store/postgres"
	"github.com/umwelt-policy/umwelt/internal/testkit"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

const (
	operatorToken = "operator-0123456789abcdef0123456789"
	executorToken = "executor-0123456789abcdef0123456789"
	secretValue   = "sesame-8f3a61c2"

	testWorld = `
principals: [ana]
discover: [{matcher: filesystem, root: "."}]
projections: [{type: network, match: "*"}]
entities:
  - {type: team, id: blue}
  - {type: tool, id: note, args: {text: none}}
  - {type: tool, id: get, args: {path: read file}}
  - {type: tool, id: deploy, args: {}}
  - {type: tool, id: pay, args: {}}
  - {type: tool, id: weather, args: {}}
  - {type: secret, id: key, attributes: {source: "file:key.txt", hosts: [127.0.0.1], header: X-Key}}
`
	testPolicy = `
@entity team { context: true; }
tool, secret { allow: true; }
tool#deploy { allow: ask; }
tool#pay { max-calls: 7; }
tool#weather network#127.0.0.1[path^="/open/"] { allow: true; }
tool#get network { allow: true; }
`
	noteCall = `{"tool":"note","args":{"text":"<é>"}}`
)

// site is a world and a store, on which any number of replicas can be started.
type site struct {
	t                     testing.TB
	root, state, postgres string
}

func newSite(t testing.TB) *site {
	root := testkit.Tree(t, map[string]string{"umwelt.world.yml": testWorld, "umwelt.umw": testPolicy, "key.txt": secretValue, "a.md": "a"})
	return &site{t: t, root: root, state: t.TempDir()}
}

func onBothStores(t *testing.T, test func(*testing.T, *site)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, newSite(t)) })
	t.Run("postgres", func(t *testing.T) {
		s := newSite(t)
		s.postgres = pgtest.Schema(t)
		test(t, s)
	})
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type replica struct {
	*Service
	t    testing.TB
	url  string
	stop func() error
}

func (s *site) start(config Config) *replica {
	t := s.t
	opts, err := grants.Load(grants.Files{Dir: s.root})
	must(t, err)
	opts.State, opts.CredentialTTL = s.state, broker.MaxCredentialTTL
	if s.postgres != "" {
		opts.Store, err = postgres.Open(t.Context(), s.postgres)
		must(t, err)
	}
	b, err := broker.Open(opts)
	must(t, err)
	config.OperatorToken, config.ExecutorToken, config.Log = operatorToken, executorToken, slog.New(slog.DiscardHandler)
	if config.Grace == 0 {
		config.Grace = 1
	}
	api, err := New(b, config)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- api.Serve(ctx, l) }()
	r := &replica{api, t, "http://" + l.Addr().String(), sync.OnceValue(func() error {
		cancel()
		return errors.Join(<-done, b.Close())
	})}
	t.Cleanup(func() { _ = r.stop() })
	return r
}

// send makes a request, and holds a successful exchange to the OpenAPI description.
func (r *replica) send(token, target, body string, headers ...string) (int, string) {
	r.t.Helper()
	method, path, _ := strings.Cut(target, " ")
	request, err := http.NewRequest(method, r.url+path, strings.NewReader(body))
	must(r.t, err)
	request.Close = true
	request.Header.Set("Authorization", "Bearer "+token)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if request.Header.Set(name, value); name == "Host" {
			request.Host = value
		}
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	must(r.t, err)
	if response.StatusCode != http.StatusOK {
		conforms(r.t, described().Components.Responses["Problem"], string(text))
	} else if _, pattern := r.mux.Handler(request); response.Header.Get("Content-Type") != linesType {
		o := described().Paths[strings.Fields(pattern)[1]][strings.ToLower(method)]
		conforms(r.t, o.RequestBody, strings.TrimPrefix(body, "\ufeff"))
		conforms(r.t, o.Responses["200"], string(text))
	}
	return response.StatusCode, string(text)
}

// want fails the test unless the answer has a status and holds some text.
func (r *replica) want(status int, part, token, target, body string, headers ...string) string {
	r.t.Helper()
	got, text := r.send(token, target, body, headers...)
	if got != status || !strings.Contains(text, part) {
		r.t.Fatalf("%s %.200s\ngot  %d %.500s\nwant %d with %q", target, body, got, text, status, part)
	}
	return text
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	must(t, json.Unmarshal([]byte(text), &value))
	return value
}

func (r *replica) open(spec string) (handle, id string) {
	r.t.Helper()
	opened := parse[openedTask](r.t, r.want(200, "", operatorToken, "POST /v1/tasks", spec))
	return string(opened.Handle), opened.Task.ID
}

func (r *replica) sub(handle, spec string) string {
	r.t.Helper()
	return string(parse[openedTask](r.t, r.want(200, "", handle, "POST /v1/delegate", spec)).Handle)
}

// mint returns the body with which an executor spends the call.
func (r *replica) mint(handle, call string) string {
	r.t.Helper()
	return `{"credential":"` + parse[minted](r.t, r.want(200, "", handle, "POST /v1/authorize", call)).Credential + `",` + call[1:]
}

// run returns the path of a new run.
func (r *replica) run(handle, call string) string {
	r.t.Helper()
	return "/v1/runs/" + parse[startedRun](r.t, r.want(200, "", executorToken, "POST /v1/runs", r.mint(handle, call))).Run
}

type description struct {
	Paths map[string]map[string]struct {
		Security    []map[role][]string
		RequestBody payload
		Responses   map[string]payload
	}
	Components struct {
		Schemas   map[string]*jsonschema.Schema
		Responses map[string]payload
	}
}

type payload struct {
	Content map[string]struct{ Schema *jsonschema.Schema }
}

var described = sync.OnceValue(func() (d description) {
	text, err := OpenAPI()
	if err = errors.Join(err, json.Unmarshal(text, &d)); err != nil {
		panic(err)
	}
	return d
})

func conforms(t testing.TB, p payload, text string) {
	t.Helper()
	schema := p.Content["application/json"].Schema
	if text == "" || schema == nil {
		return
	}
	if name, ok := strings.CutPrefix(schema.Ref, "#/components/schemas/"); ok {
		schema = described().Components.Schemas[name]
	}
	resolved, err := schema.CloneSchemas().Resolve(nil)
	must(t, err)
	if err := resolved.Validate(parse[map[string]any](t, text)); err != nil {
		t.Errorf("%.300s is not as described: %v", text, err)
	}
}
