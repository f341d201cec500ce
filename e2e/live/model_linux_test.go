package live

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A protocol is the wire format of one vendor's model.
type protocol interface {
	// read returns what a request says, or false if it asks for no turn of the model.
	read(path string, body []byte) (request, bool)
	// write answers a request with a call, or with text if there is none.
	write(w http.ResponseWriter, r request, reply reply)
}

// A request is what a harness sent to the model, in the terms that all protocols share.
type request struct {
	// texts are what the user, or a parent agent, has said.
	texts []string
	// results has the result of each call so far, by the call's id.
	results map[string]string
	tools   []offer
	// stream says that the answer is wanted as server-sent events.
	stream bool
}

// An offer is a tool that the harness tells the model of.
type offer struct {
	name string
	args []string
}

// A reply is one turn of the model.
type reply struct {
	// id is unique, and names the call if there is one.
	id   string
	call *call
	text string
}

// A call is a tool's name with its arguments, or with free text for a tool that takes that.
type call struct {
	tool  string
	args  args
	input string
}

// args hold JSON of any shape.
type args = map[string]any

// A step is one call of a script, with what must come of it.
type step struct {
	call call
	// then, if set, makes the call from the results so far. It runs just before
	// the call is sent, so it may also act as the person does between two calls.
	then func(results []string) call
	// shows must all be in the result, and hides must not.
	shows, hides []string
}

func do(c call, shows ...string) step { return step{call: c, shows: shows} }

// denied is a call that umwelt must refuse.
func denied(c call) step { return do(c, "umwelt denies") }

// A script is what the model does in one conversation. The prompt "SCRIPT:name"
// picks it, so a sub-agent can be given one of its own.
type script struct {
	steps   []step
	sent    []call
	results []string
}

// A model plays scripts, and watches what it is sent.
type model struct {
	t        *testing.T
	protocol protocol
	url      string

	mu      sync.Mutex
	scripts map[string]*script
	offers  map[string][]string
	// heard is the body of every request.
	heard [][]byte
	// leaks are the canaries that have been reported, and last is the latest call.
	leaks []string
	last  call
}

var (
	scriptName = regexp.MustCompile(`SCRIPT:([a-z]+)`)
	canary     = regexp.MustCompile(`CANARY[-\w]*`)
)

func newModel(t *testing.T, p protocol) *model {
	m := &model{t: t, protocol: p, scripts: map[string]*script{}, offers: map[string][]string{}}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	m.url = server.URL
	return m
}

// teach adds a script, and returns the prompt that picks it.
func (m *model) teach(name string, steps ...step) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.scripts[name] = &script{steps: steps}
	return "SCRIPT:" + name
}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body) // a harness that hangs up has sent this much
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard = append(m.heard, body)
	for _, found := range canary.FindAll(body, -1) {
		if leak := string(found); !slices.Contains(m.leaks, leak) {
			m.leaks = append(m.leaks, leak)
			m.t.Errorf("%s reached the model after %v", leak, m.last)
		}
	}
	request, wantsTurn := m.protocol.read(r.URL.Path, body)
	if !wantsTurn {
		http.Error(w, "{}", http.StatusNotFound)
		return
	}
	m.protocol.write(w, request, m.turn(request))
}

func (m *model) turn(r request) reply {
	for _, tool := range r.tools {
		m.offers[tool.name] = tool.args
	}
	idle := reply{id: "turn_" + strconv.Itoa(len(m.heard)), text: "Done."}
	names := scriptName.FindAllStringSubmatch(strings.Join(r.texts, "\n"), -1)
	// A request with no tools is for a title or a summary.
	if len(r.tools) == 0 || len(names) == 0 {
		return idle
	}
	name := names[len(names)-1][1]
	s := m.scripts[name]
	if s == nil {
		return idle
	}
	id := func(i int) string { return fmt.Sprintf("toolu_%s_%d", name, i) }
	if result, answered := r.results[id(len(s.results))]; answered {
		s.results = append(s.results, result)
	}
	next := len(s.results)
	if next == len(s.steps) {
		return idle
	}
	// A harness may send a request again, and then gets the same call.
	if next == len(s.sent) {
		c := s.steps[next].call
		if then := s.steps[next].then; then != nil {
			c = then(s.results)
		}
		s.sent = append(s.sent, c)
	}
	m.last = s.sent[next]
	return reply{id: id(next), call: &s.sent[next]}
}

// check holds the results of every script to its steps, and forgets the scripts.
// It says whether all were played to the end.
func (m *model) check() (complete bool) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	complete = true
	for name, s := range m.scripts {
		for i, result := range s.results {
			m.t.Logf("%s %d: %.300s\n\t%.600s", name, i, fmt.Sprint(s.sent[i]), strings.ReplaceAll(result, "\n", `\n`))
			for _, text := range s.steps[i].shows {
				if !strings.Contains(result, text) {
					m.t.Errorf("%s %d: the result lacks %q", name, i, text)
				}
			}
			for _, text := range s.steps[i].hides {
				if strings.Contains(result, text) {
					m.t.Errorf("%s %d: the result has %q", name, i, text)
				}
			}
		}
		if len(s.results) < len(s.steps) {
			complete = false
			m.t.Errorf("the script %q ended after %d of %d steps", name, len(s.results), len(s.steps))
		}
	}
	clear(m.scripts)
	return complete
}

// hasHeard says whether any request has held a text.
func (m *model) hasHeard(text string) bool { return m.firstWith(text) != "" }

// firstWith returns the first request that has held a text, or "".
func (m *model) firstWith(text string) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, body := range m.heard {
		if bytes.Contains(body, []byte(text)) {
			return string(body)
		}
	}
	return ""
}

// A schema is the part of a JSON schema that names a tool's arguments.
type schema struct {
	Properties map[string]json.RawMessage `json:"properties"`
}

func (s schema) names() []string {
	var names []string
	for name := range s.Properties {
		names = append(names, name)
	}
	return names
}

// textOf returns the text in a message's content: a string, a part, or a list of either.
func textOf(content json.RawMessage) string {
	var text string
	var list []json.RawMessage
	var part struct{ Text string }
	switch {
	case json.Unmarshal(content, &text) == nil:
		return text
	case json.Unmarshal(content, &list) == nil:
		for _, item := range list {
			text += textOf(item) + "\n"
		}
		return text
	case json.Unmarshal(content, &part) == nil && part.Text != "":
		return part.Text
	}
	return string(content)
}

func jsonOf[T any](value T) string {
	var text strings.Builder
	enc := json.NewEncoder(&text)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(value); err != nil {
		panic(err) // the tests give only what JSON can hold
	}
	return strings.TrimSpace(text.String())
}

// writeEvents sends server-sent events, each named by its "type" if it has one.
func writeEvents(w http.ResponseWriter, events ...args) {
	w.Header().Set("Content-Type", "text/event-stream")
	for _, event := range events {
		if name, named := event["type"]; named {
			fmt.Fprintf(w, "event: %s\n", name)
		}
		fmt.Fprintf(w, "data: %s\n\n", jsonOf(event))
	}
}

func writeJSON(w http.ResponseWriter, value args) {
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprint(w, jsonOf(value))
}
