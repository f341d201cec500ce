package service

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
)

func TestTheDescriptionAndTheManualHaveEveryRoute(t *testing.T) {
	want, err := OpenAPI()
	must(t, err)
	got, err := os.ReadFile("../../../docs/openapi.json")
	if diff := cmp.Diff(string(want)+"\n", string(got)); err != nil || diff != "" {
		t.Errorf("run `go run ./cmd/umwelt-broker openapi > docs/openapi.json` (%v)\n%s", err, diff)
	}
	var served, inDescription, inManual []string
	for _, r := range routes() {
		served = append(served, r.pattern)
	}
	for path, methods := range described().Paths {
		for method := range methods {
			inDescription = append(inDescription, strings.ToUpper(method)+" "+path)
		}
	}
	page, err := os.ReadFile("../../../docs/service.md")
	must(t, err)
	for _, m := range regexp.MustCompile("`((?:GET|POST) /[^`?]*)`").FindAllStringSubmatch(string(page), -1) {
		inManual = append(inManual, m[1])
	}
	slices.Sort(served)
	for _, list := range [][]string{inDescription, inManual} {
		slices.Sort(list)
		if diff := cmp.Diff(served, slices.Compact(list)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestEachRouteAdmitsOnlyTheCallerThatIsDescribed(t *testing.T) {
	t.Parallel()
	r := newSite(t).start(Config{})
	handle, _ := r.open("")
	named := r.approver("on-call")
	callers := map[string]role{
		named: approver, named + "0": "nobody",
		operatorToken: operator, executorToken: executor, handle: agent,
		"": "nobody", operatorToken[1:]: "nobody", operatorToken + "0": "nobody", handle + "0": "nobody",
	}
	for path, methods := range described().Paths {
		for method, o := range methods {
			if public := method == "get" && (!strings.HasPrefix(path, "/v1/") || path == "/v1/keys"); public != (len(o.Security) == 0) {
				t.Errorf("%s %s has the security %v", method, path, o.Security)
			}
			if admitsApprovers := len(o.Security) > 0 && o.Security[0][approver] != nil; admitsApprovers != strings.HasPrefix(path, "/v1/approvals") {
				t.Errorf("%s %s has the security %v", method, path, o.Security)
			}
			for token, who := range callers {
				r.limits.mu.Lock()
				delete(r.limits.callers, "strangers")
				r.limits.mu.Unlock()
				status, text := r.send(token, strings.ToUpper(method)+" "+strings.Replace(path, "{id}", "x", 1), "")
				admitted := len(o.Security) == 0 || slices.ContainsFunc(o.Security, func(one map[role][]string) bool { return one[who] != nil })
				if admitted == (status == http.StatusUnauthorized) || status >= 500 || status == 0 {
					t.Errorf("%s %s as %s: %d %s", method, path, who, status, text)
				}
			}
		}
	}
}

func TestWebPagesAreRefused(t *testing.T) {
	t.Parallel()
	r := newSite(t).start(Config{Hosts: []string{"Broker.example"}})
	for header, status := range map[string]int{
		"Origin: https://page.example": 403, "Origin: null": 403, "Origin: " + r.url: 403,
		"Host: page.example": 421, "Host: localhost.page.example": 421, "Host: 127.0.0.1.page.example:80": 421,
		"Host: LOCALHOST:1": 200, "Host: [::1]:1": 200, "Host: broker.example:443": 200,
	} {
		r.want(status, "", operatorToken, "GET /v1/tasks", "", header)
	}
}

func TestBadRequests(t *testing.T) {
	t.Parallel()
	r := newSite(t).start(Config{})
	handle, _ := r.open("")
	for body, part := range map[string]string{
		`{"grant":[{"tool":"note"}]}`:                "unknown field",
		`{"grants":[{"tool":"note","max-calls":1}]}`: "unknown field",
		`{"Mode":"x"}`:                                 "unknown field",
		`{"request":"a","request":"b"}`:                "request",
		`{"grants":[]}`:                                "grants are empty",
		`{"sheet":""}`:                                 "grants are empty",
		`{"grants":[{"tool":"get","resource":""}]}`:    "empty resource",
		`{"grants":[{"tool":"note","max_calls":0}]}`:   "allows no call",
		`{"grants":[{"tool":"note","recipients":[]}]}`: "no recipient",
		`{"ttl_seconds":0}`:                            "ttl_seconds",
		`{"ttl_seconds":9223372036854775807}`:          "ttl_seconds",
		`{"ttl_seconds":"1h"}`:                         "ttl_seconds",
		`{"principal":"nobody"}`:                       "no principal",
		`{"context":["blue"]}`:                         "type#id",
		`{"sheet":"tool { alow: true; }"}`:             "did you mean",
		"{\"request\":\"\xff\"}":                       "UTF-8",
		`{} {}`:                                        "cannot read",
		`[]`:                                           "cannot read",
		`{"request":` + strings.Repeat("[", 100_000):   "cannot read",
	} {
		r.want(400, part, operatorToken, "POST /v1/tasks", body)
	}
	for _, body := range []string{`{"tool":"note","cwd":"/"}`, `{"tool":"note","mode":"x"}`, `{"argv":["ls"]}`, `{"tool":"note","args":[]}`} {
		r.want(400, "", handle, "POST /v1/authorize", body)
	}
	r.want(400, "unknown field", handle, "POST /v1/delegate", `{"principal":"ana"}`)
	r.want(400, "wait=SECONDS", handle, "GET /v1/task?wait=61", "")
	r.want(400, "no query", operatorToken, "GET /v1/audit/checkpoint?after=3", "")
	r.want(404, "openapi.json", operatorToken, "DELETE /v1/tasks", "")
}

func statusOf(err error) int {
	if p, ok := errors.AsType[*problem](err); ok {
		return p.status
	}
	return 0
}

func TestLimits(t *testing.T) {
	t.Parallel()
	r := newSite(t).start(Config{Rate: 1})
	handle, _ := r.open("")
	other, _ := r.open("")
	child := r.sub(handle, "")
	exhaust := func(token string) {
		eventually(t, "it was slowed", func() bool {
			statuses := make(chan int)
			for range 2 * strangerRate {
				go func() {
					status, _ := r.send(token, "GET /v1/task", "")
					statuses <- status
				}()
			}
			slowed := false
			for range 2 * strangerRate {
				slowed = <-statuses == http.StatusTooManyRequests || slowed
			}
			return slowed
		})
	}
	exhaust(child)
	exhaust("stranger")
	r.want(200, "", other, "GET /v1/task", "")
	r.limits.mu.Lock()
	if n := len(r.limits.callers); n != 4 {
		t.Errorf("%d limits, want the operator's, the strangers' and one for each family", n)
	}
	r.limits.mu.Unlock()

	for _, length := range []int64{MaxBody + 1, -1} {
		request := httptest.NewRequest(http.MethodPost, "http://localhost/v1/tasks", io.MultiReader(strings.NewReader(strings.Repeat(" ", MaxBody+1))))
		request.ContentLength = length
		request.Header.Set("Authorization", "Bearer "+operatorToken)
		w := httptest.NewRecorder()
		if r.dispatch(w, request); w.Code != http.StatusRequestEntityTooLarge {
			t.Errorf("a long body with the length %d: %d", length, w.Code)
		}
	}

	leave, err := r.limits.enter("one", 100, 1)
	must(t, err)
	if _, err = r.limits.enter("one", 100, 1); statusOf(err) != http.StatusTooManyRequests {
		t.Error("a second request at once:", err)
	}
	leave()
	_, err = r.limits.enter("one", 100, 1)
	must(t, err)

	full := runs{places: MaxRuns}
	_, _, err = full.start(DefaultLease, func() (*broker.Run, error) { return nil, errors.New("the credential was spent") })
	if statusOf(err) != http.StatusTooManyRequests {
		t.Error("one run too many:", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"principal":"ana","ttl_seconds":5,"grants":[{"tool":"note","max_calls":1}]}`))
	f.Add([]byte(`{"sheet":"tool{allow:true}"}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		in, err := decode[taskSpec](body)
		if err != nil {
			return
		}
		spec, err := in.spec()
		if narrowed := in.Grants != nil || in.Sheet != nil; err == nil && (spec.TTL < 0 || narrowed != (spec.Grants != nil || spec.Sheet != "")) {
			t.Errorf("%s became %+v", body, spec)
		}
	})
}
