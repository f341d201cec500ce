package console

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/internal/format/logged"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/internal/net/reserved"
	"github.com/umwelt-policy/umwelt/internal/testkit"
)

type site struct {
	*Console
	t      testing.TB
	handle broker.Handle
	stop   func()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSite(t testing.TB) *site {
	opts, err := grants.Load(grants.Files{Dir: testkit.Tree(t, map[string]string{
		"umwelt.world.yml": "principals: [release]\nentities: [{type: tool, id: pay, args: {to: none}}, {type: tool, id: note, args: {text: none}}]",
		"umwelt.umw":       "tool#pay { allow: ask; } tool#note { allow: true; }",
	})})
	must(t, err)
	opts.State = t.TempDir()
	b, err := broker.Open(opts)
	must(t, err)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	c, err := New(l, Config{
		Broker: b, State: opts.State, Key: []byte(strings.Repeat("k", minKey)), Owner: "owner", AnswersTo: outbound.NamesLoopback,
		Review: func(root string, _ []logged.Call) (Review, error) { return Review{Notice: "reviewed " + root}, nil },
	})
	must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		if err := c.Serve(ctx); err != nil {
			t.Error(err)
		}
	}()
	s := &site{Console: c, t: t, stop: func() { cancel(); <-ended }}
	t.Cleanup(func() { s.stop(); must(t, b.Close()) })
	_, s.handle, err = b.OpenTask(t.Context(), broker.TaskSpec{Principal: "release"})
	must(t, err)
	return s
}

func (s *site) park(to string) string {
	args, _ := json.Marshal(map[string]string{"to": to})
	_, err := s.Broker.Authorize(s.t.Context(), s.handle, broker.Call{Tool: "pay", Args: args})
	refusal, _ := errors.AsType[*broker.Refusal](err)
	return refusal.Approval
}

// visitor is a browser on the console's own page.
type visitor struct {
	*site
	cookie *http.Cookie
}

func (v visitor) send(target string, form url.Values, headers ...string) *httptest.ResponseRecorder {
	method, path, _ := strings.Cut(target, " ")
	if !strings.HasPrefix(path, "/") {
		path = v.cookie.Path + path
	}
	r := httptest.NewRequest(method, "http://127.0.0.1:8378"+path, strings.NewReader(form.Encode()))
	if method == http.MethodPost {
		r.Header = http.Header{"Origin": {"http://127.0.0.1:8378"}, "Content-Type": {"application/x-www-form-urlencoded"}}
	}
	if v.cookie != nil {
		r.AddCookie(v.cookie)
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		if r.Header.Set(name, value); name == "Host" {
			r.Host = value
		}
	}
	w := httptest.NewRecorder()
	v.guard(v.routes()).ServeHTTP(w, r)
	return w
}

func (v visitor) want(status int, target string, form url.Values, headers ...string) string {
	v.t.Helper()
	w := v.send(target, form, headers...)
	if w.Code != status {
		v.t.Errorf("%s %v %q: got %d, want %d", target, form, headers, w.Code, status)
	}
	return w.Body.String()
}

func (s *site) enter(token string) visitor {
	return visitor{s, visitor{site: s}.send("POST /sign-in", url.Values{"token": {token}}).Result().Cookies()[0]} //nolint:bodyclose // a recorder's
}

func (s *site) enterAs(name string) visitor {
	_, token, err := s.Broker.AddApprover(s.t.Context(), name, "")
	must(s.t, err)
	return s.enter(string(token))
}

// approval returns the form that approves a call, as a page has it.
func (v visitor) approval(page, id string) url.Values {
	shown := regexp.MustCompile(`(?s)action="\S+/calls/` + id + `".*?name="shown" value="([^"]*)`).FindStringSubmatch(v.want(200, "GET "+page, nil))
	return url.Values{"answer": {"approve"}, "shown": {shown[1]}}
}

func TestNothingIsServedWithoutASession(t *testing.T) {
	s := newSite(t)
	id, owner := s.park("sesame"), s.enter(s.Ticket())
	if c := owner.cookie; !c.HttpOnly || c.SameSite != http.SameSiteStrictMode || len(c.Path) < 26 {
		t.Errorf("the cookie is %v", c)
	}
	form, path := owner.approval("", id), owner.cookie.Path
	valueOf := func(one session) string {
		data, _ := json.Marshal(one)
		return base64.RawURLEncoding.EncodeToString(data)
	}
	own := session{ID: strings.Split(path, "/")[2], Expires: time.Now().Add(time.Hour)}
	expired := valueOf(session{ID: own.ID, Expires: time.Now()})
	_, seal, _ := strings.Cut(owner.cookie.Value, ".")
	for _, value := range []string{"", valueOf(own), valueOf(own) + "." + seal, expired + "." + s.seal("session", expired), s.enter(s.Ticket()).cookie.Value} {
		stranger := visitor{s, &http.Cookie{Name: cookieName, Value: value, Path: path}}
		for _, target := range []string{"GET ", "GET waiting", "GET activity", "GET review", "GET calls/" + id, "POST calls/" + id, "POST undo/x"} {
			if strings.Contains(stranger.want(401, target, form), "sesame") {
				t.Errorf("%s shows the call", target)
			}
		}
	}
	stale := s.Ticket()
	for digest := range s.tickets.expiry {
		s.tickets.expiry[digest] = time.Now()
	}
	for _, token := range []string{"", stale, string(s.handle), "umwa1.owner.x"} {
		owner.want(401, "POST /sign-in", url.Values{"token": {token}})
	}
	owner.want(200, "POST calls/"+id, form)
}

func TestForeignPagesAreTurnedAway(t *testing.T) {
	s := newSite(t)
	id, owner := s.park("a"), s.enter(s.Ticket())
	form := owner.approval("", id)
	for _, header := range []string{"Origin: ", "Origin: null", "Origin: http://127.0.0.1:5173", "Origin: http://localhost:8378", "Sec-Fetch-Site: same-site"} {
		owner.want(403, "POST calls/"+id, form, header)
		owner.want(403, "POST /sign-in", url.Values{"token": {s.Ticket()}}, header)
	}
	owner.want(421, "POST calls/"+id, form, "Host: page.example:8378", "Origin: http://page.example:8378")
	owner.want(421, "GET ", nil, "Host: 127.0.0.1.page.example")
	owner.want(403, "GET waiting", nil, "Origin: http://127.0.0.1:5173")
	owner.want(403, "GET ", nil, "Sec-Fetch-Site: same-site", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: iframe")
	owner.want(200, "GET /", nil, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document")
	if policy := owner.send("GET ", nil).Header().Get("Content-Security-Policy"); !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Error(policy)
	}
	owner.want(200, "POST calls/"+id, form)
}

func TestAnApprovalIsOfTheCallThatWasShown(t *testing.T) {
	s := newSite(t)
	small, other, long := s.park("a"), s.park("b"), s.park(strings.Repeat("\n", maxCardLines)+"c")
	owner := s.enter(s.Ticket())
	owner.want(403, "POST calls/"+other, owner.approval("", small))
	owner.want(403, "POST calls/"+small, s.enter(s.Ticket()).approval("", small))
	owner.want(403, "POST calls/"+long, owner.approval("", long))
	owner.want(403, "POST undo/"+small, owner.approval("", small))
	owner.want(200, "POST calls/"+long, owner.approval("calls/"+long, long))

	// The same call parked again is another question.
	form := owner.approval("", small)
	owner.want(200, "POST calls/"+small, url.Values{"answer": {"deny"}})
	s.park("a")
	again := s.park("a")
	owner.want(410, "POST calls/"+small, form)
	owner.want(403, "POST calls/"+again, form)
}

func TestAnApproverOnlyAnswersForOthers(t *testing.T) {
	s := newSite(t)
	id, onCall, own := s.park("a"), s.enterAs("on-call"), s.enterAs("Release")
	for _, target := range []string{"GET activity", "GET review", "POST undo/x"} {
		onCall.want(403, target, nil)
	}
	if page := own.want(200, "GET ", nil); !strings.Contains(page, "another approver") || strings.Contains(page, "Recent activity") {
		t.Error(page)
	}
	own.want(403, "POST calls/"+id, url.Values{"answer": {"approve"}, "shown": {s.seal("shown", strings.Split(own.cookie.Path, "/")[2], id)}})

	form := onCall.approval("", id)
	must(t, s.Broker.RemoveApprover(t.Context(), "on-call", ""))
	successor := s.enterAs("on-call")
	onCall.want(401, "POST calls/"+id, form)
	successor.want(200, "POST calls/"+id, successor.approval("", id))
}

func TestOnlyAProjectOfTheLogIsLoaded(t *testing.T) {
	s := newSite(t)
	s.park("a")
	if view := s.reviewView(t.Context(), "/etc"); view.Project == "/etc" || len(view.Projects) != 1 {
		t.Errorf("%+v", view)
	}
}

func TestThePortIsReservedWhileItServes(t *testing.T) {
	s := newSite(t)
	at := s.listener.Addr().(*net.TCPAddr).AddrPort()
	reaches := func(address string, port uint16) bool {
		return reserved.Reaches(s.State, []netip.Addr{netip.MustParseAddr(address)}, port)
	}
	got := []bool{reaches("127.0.0.9", at.Port()), reaches("::", at.Port()), reaches("::ffff:127.0.0.1", at.Port()), reaches("203.0.113.1", at.Port()), reaches("::1", at.Port()-1)}
	if runtime.GOOS == "linux" && !reserved.Reaches(t.TempDir(), []netip.Addr{at.Addr()}, at.Port()) {
		t.Error("the port is open to an enforcer with another state folder")
	}
	s.stop()
	// A console that crashed leaves its file.
	testkit.Write(t, s.State, map[string]string{fmt.Sprint(reserved.Folder, "/", at.Port()): ""})
	if diff := cmp.Diff([]bool{true, true, true, false, false, false}, append(got, reaches("127.0.0.1", at.Port()))); diff != "" {
		t.Error(diff)
	}
}

func TestBarsCountByTheDay(t *testing.T) {
	now := time.Date(2026, 3, 15, 0, 30, 0, 0, time.UTC)
	var got []int
	for _, one := range barsOf([]time.Time{now, now.Add(-time.Hour), now.Add(-2 * time.Hour), now.AddDate(0, 0, -13), now.AddDate(0, 0, -14)}, now) {
		got = append(got, one.Count)
	}
	if diff := cmp.Diff([]int{1, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 2, 1}, got); diff != "" {
		t.Error(diff)
	}
}

func FuzzVisible(f *testing.F) {
	for _, seed := range []string{"a <b> & \"c\"", "é\n\tß", "\u202e\u2066\u200b\u00a0\u3164\ufe0f\U000e0041\x00\r\xff\ufffd"} {
		f.Add(seed)
	}
	ours := regexp.MustCompile(`<span class="eol"></span>|<span class="mark">[U+\\x0-9A-F]+</span>`)
	f.Fuzz(func(t *testing.T, text string) {
		rest := ours.ReplaceAllString(string(visible(text)), "")
		kept := strings.Map(func(r rune) rune {
			if r != '\n' && needsMark(r) {
				return -1
			}
			return r
		}, text)
		if strings.ContainsAny(rest, "<>\"'\u202e\u2066\u200b\u00a0\u3164\ufe0f\U000e0041\x00\r") || !utf8.ValidString(rest) || html.UnescapeString(rest) != kept {
			t.Errorf("%q became %q", text, visible(text))
		}
	})
}
