package service

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/umwelt-policy/umwelt/broker"
)

// role says who may use a route.
type role string

const (
	anyone   role = ""
	operator role = "operator"
	executor role = "executor"
	agent    role = "agent"
	// The operator may use an approver's routes too.
	approver role = "approver"
)

// admit authenticates a call and counts it, before its body is read.
func (s *Service) admit(who role, c *call) (leave func(), err error) {
	scheme, token, _ := strings.Cut(c.request.Header.Get("Authorization"), " ")
	token = strings.TrimSpace(token)
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	// Digests have one length, so the comparison does not tell the token's.
	digest := sha256.Sum256([]byte(token))
	switch {
	case who == anyone:
		return func() {}, nil
	case (who == operator || who == approver) && subtle.ConstantTimeCompare(digest[:], s.operator[:]) == 1:
		return s.limits.enter(string(operator), s.config.Rate*staffShare, MaxInFlight*staffShare)
	case who == executor && subtle.ConstantTimeCompare(digest[:], s.executor[:]) == 1:
		return s.limits.enter(string(executor), s.config.Rate*staffShare, MaxInFlight*staffShare)
	case who == approver:
		c.approverToken = broker.ApproverToken(token)
		named, err := s.broker.ApproverOf(c.ctx, c.approverToken)
		if err == nil {
			c.approver = &named
			return s.limits.enter("approver "+named.Name, s.config.Rate, MaxInFlight)
		}
		if !isStranger(err) {
			return nil, err
		}
	case who == agent:
		c.handle = broker.Handle(token)
		if c.task, err = s.broker.TaskOf(c.ctx, c.handle); err == nil {
			// Sub-tasks share the limit, or delegating would multiply it.
			family := c.task.ID
			if n := len(c.task.Parents); n > 0 {
				family = c.task.Parents[n-1]
			}
			return s.limits.enter("task "+family, s.config.Rate, MaxInFlight)
		}
		if !isStranger(err) {
			return nil, err
		}
	}
	// Strangers have a limit of their own, so that they cannot lock anyone out.
	if leave, err = s.limits.enter("strangers", strangerRate, MaxInFlight); err != nil {
		return nil, err
	}
	leave()
	s.config.Log.Warn("refused a caller", "route", c.request.Pattern, "from", c.request.RemoteAddr)
	needs := "the " + string(who) + "'s token"
	switch who {
	case agent:
		needs = "a task's handle"
	case approver:
		needs = "an approver's token or the operator's"
	}
	p := problemf(http.StatusUnauthorized, "this needs %s, as `Authorization: Bearer …`", needs)
	p.Control = broker.Authentication
	return nil, p
}

// isStranger tells a token that is nobody's from a failure to look it up.
func isStranger(err error) bool {
	r, ok := errors.AsType[*broker.Refusal](err)
	return ok && r.Control == broker.Authentication
}

// strangerRate is how many failures to authenticate are logged in a second.
const strangerRate = 20

// limits keeps a token bucket and a count of open requests for each caller.
type limits struct {
	mu      sync.Mutex
	callers map[string]*allowance
	swept   time.Time
}

type allowance struct {
	bucket *rate.Limiter
	open   int
}

func (l *limits) enter(caller string, perSecond, inFlight int) (leave func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callers == nil {
		l.callers = map[string]*allowance{}
	}
	if time.Since(l.swept) > time.Minute {
		l.swept = time.Now()
		maps.DeleteFunc(l.callers, func(_ string, a *allowance) bool {
			return a.open == 0 && a.bucket.Tokens() >= float64(a.bucket.Burst())
		})
	}
	a := l.callers[caller]
	if a == nil {
		a = &allowance{bucket: rate.NewLimiter(rate.Limit(perSecond), 2*perSecond)}
		l.callers[caller] = a
	}
	switch {
	case a.open >= inFlight:
		return nil, problemf(http.StatusTooManyRequests, "%d requests are already open: let one finish", inFlight)
	case !a.bucket.Allow():
		return nil, problemf(http.StatusTooManyRequests, "more than %d requests a second: wait, and try again", perSecond)
	}
	a.open++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		a.open--
	}, nil
}
