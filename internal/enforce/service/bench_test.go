package service

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/testkit/pgtest"
)

// caller keeps its connections open, as a real client does.
type caller struct {
	*replica
	client *http.Client
	handle string
}

func newCaller(b *testing.B, postgres bool) *caller {
	s := newSite(b)
	if postgres {
		s.postgres = pgtest.Schema(b)
	}
	c := &caller{replica: s.start(Config{Rate: 1 << 20}), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}}
	b.Cleanup(c.client.CloseIdleConnections)
	c.handle = c.do(operatorToken, "POST /v1/tasks", "{}", "handle")
	return c
}

// do returns one string of the answer, without the cost of decoding it all.
func (c *caller) do(token, target, body, field string) string {
	method, path, _ := strings.Cut(target, " ")
	request, _ := http.NewRequest(method, c.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+token)
	response, err := c.client.Do(request)
	if err != nil {
		c.t.Error(err)
		return ""
	}
	defer response.Body.Close()
	var text strings.Builder
	if _, err := io.Copy(&text, response.Body); err != nil || response.StatusCode != http.StatusOK {
		c.t.Errorf("%s: %v %.200s", target, err, text.String())
	}
	_, value, _ := strings.Cut(text.String(), `"`+field+`":"`)
	value, _, _ = strings.Cut(value, `"`)
	return value
}

// guarded is a call as the npm and Python packages make it.
func (c *caller) guarded(text, output string) {
	run := c.do(executorToken, "POST /v1/calls", `{"handle":"`+c.handle+`","tool":"note","args":{"text":"`+text+`"}}`, "run")
	c.do(executorToken, "POST /v1/runs/"+run+"/output", `{"data":"`+output+`"}`, "")
}

func (c *caller) withCredential(text string) {
	call := `"tool":"note","args":{"text":"` + text + `"}}`
	credential := c.do(c.handle, "POST /v1/authorize", "{"+call, "credential")
	run := c.do(executorToken, "POST /v1/runs", `{"credential":"`+credential+`",`+call, "run")
	c.do(executorToken, "POST /v1/runs/"+run+"/result", `{"result":"done"}`, "")
}

func prose(size int) string { return strings.Repeat(`a line of text, ok\n`, size/20) }

// workloads each return the work for an input of some size, which starts at their usual one.
var workloads = []struct {
	name    string
	size    int
	prepare func(c *caller, size int) func()
}{
	{"health", 1, func(c *caller, _ int) func() { return func() { c.do("", "GET /healthz", "", "") } }},
	{"small call", 20, func(c *caller, size int) func() { return func() { c.guarded(prose(size), "") } }},
	{"arguments", 100_000, func(c *caller, size int) func() {
		text := prose(size)
		return func() { c.guarded(text, "") }
	}},
	{"output", 100_000, func(c *caller, size int) func() {
		output := base64.StdEncoding.EncodeToString([]byte(prose(size)))
		return func() { c.guarded("", output) }
	}},
	{"credential", 20, func(c *caller, size int) func() { return func() { c.withCredential(prose(size)) } }},
	{"task request", 10_000, func(c *caller, size int) func() {
		c.handle = c.do(operatorToken, "POST /v1/tasks", `{"request":"`+prose(size)+`"}`, "handle")
		return func() { c.withCredential("") }
	}},
	{"grants", 10, func(c *caller, size int) func() {
		opened := 0
		return func() {
			grants := make([]broker.Grant, size)
			for i := range grants {
				grants[i] = broker.Grant{Tool: "get", Operation: "read", Resource: fmt.Sprintf("/t%d/d%d/**", opened, i)}
			}
			opened++
			list, _ := json.Marshal(grants)
			c.do(operatorToken, "POST /v1/tasks", `{"grants":`+string(list)+`}`, "")
		}
	}},
	{"list tasks", 200, func(c *caller, size int) func() {
		together(size, 64, func() { c.do(operatorToken, "POST /v1/tasks", "{}", "") })
		return func() { c.do(operatorToken, "GET /v1/tasks", "", "") }
	}},
	{"verify log", 300, func(c *caller, size int) func() {
		together(size, 64, func() { c.guarded("", "") })
		return func() { c.do(operatorToken, "POST /v1/audit/verify", "{}", "") }
	}},
}

func together(times, callers int, work func()) {
	var done atomic.Int64
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for done.Add(1) <= int64(times) {
				work()
			}
		})
	}
	group.Wait()
}

// BenchmarkHTTP has the client in the same process. It runs on PostgreSQL where the tests would.
func BenchmarkHTTP(b *testing.B) {
	postgres := os.Getenv("UMWELT_TEST_POSTGRES") != ""
	for _, w := range workloads {
		for _, times := range []int{1, 10} {
			b.Run(fmt.Sprintf("%s/x%d", w.name, times), func(b *testing.B) {
				work := w.prepare(newCaller(b, postgres), w.size*times)
				b.ReportAllocs()
				for b.Loop() {
					work()
				}
			})
		}
	}
	b.Run("64 callers", func(b *testing.B) {
		c := newCaller(b, postgres)
		b.ResetTimer()
		together(b.N, 64, func() { c.guarded(prose(20), "") })
	})
}
