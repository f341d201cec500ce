package broker

import (
	"context"
	"fmt"
	"net/http"
	"slices"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/net/outbound"
	"github.com/umwelt-policy/umwelt/internal/net/secret"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// granted returns the wanted secrets on which, added to the question, the tables
// say at least so much.
func (b *Broker) granted(q *question, least checker.Verdict, wanted func(secret.Secret) bool) []secret.Secret {
	// Observing stops nothing, but neither does it hand out what the policy does not grant.
	p := b.projectPolicy()
	if p == nil {
		return nil
	}
	var found []secret.Secret
	for _, s := range p.secrets {
		one := *q
		one.requests = append(slices.Clone(q.requests), useOf(s))
		if wanted(s) && p.evaluate(&one, *q.lineage.taints.Load()).Decision.Verdict >= least {
			found = append(found, s)
		}
	}
	return found
}

func useOf(s secret.Secret) checker.Request {
	return checker.Request{Access: checker.Use, Type: "secret", ID: s.ID}
}

func (b *Broker) addSecrets(r *http.Request, secrets []secret.Secret) error {
	for _, s := range secrets {
		value, err := b.vault.Value(r.Context(), s)
		if err != nil {
			return refusal(err)
		}
		s.Add(r, value)
	}
	return nil
}

// handOut returns the wanted secrets that a task may use without asking, and logs their use.
func (r *Run) handOut(ctx context.Context, wanted func(secret.Secret) bool) ([]secret.Secret, error) {
	b := r.broker
	q, err := r.question()
	if err != nil {
		return nil, err
	}
	secrets := b.granted(q, checker.Allow, wanted)
	for _, s := range secrets {
		q.requests = append(q.requests, useOf(s))
	}
	if len(secrets) > 0 {
		_, err = b.access(ctx, q)
	}
	return secrets, err
}

// secretTransport returns the way to a server whose URL the operator chose, and
// whose host therefore needs no grant. It adds the task's secrets that are for
// that host. Pass all that the server says through [Broker.Scrubber]. Never offer
// this to an agent.
func (r *Run) secretTransport(ctx context.Context, url string) (http.RoundTripper, error) {
	connect, err := toolcall.ParseURL(http.MethodPost, url)
	if err != nil {
		return nil, err
	}
	secrets, err := r.handOut(ctx, func(s secret.Secret) bool { return s.For(&connect) })
	if err != nil {
		return nil, err
	}
	for i, s := range secrets {
		if j := slices.IndexFunc(secrets[:i], s.Clashes); j >= 0 {
			return nil, fmt.Errorf("the secrets %q and %q go in the same place of a request to the server; grant only one", secrets[j].ID, s.ID)
		}
	}
	return &secretTransport{r.broker, secrets}, nil
}

type secretTransport struct {
	broker  *Broker
	secrets []secret.Secret
}

func (t *secretTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	connect, err := toolcall.ParseURL(r.Method, r.URL.String())
	if err == nil {
		// A redirect may lead to a host that the secrets are not for.
		err = t.broker.addSecrets(r, slices.DeleteFunc(slices.Clone(t.secrets), func(s secret.Secret) bool { return !s.For(&connect) }))
	}
	route := outbound.Route{ByName: true}
	if err == nil {
		route.Proxy, err = t.broker.pool.ProxyFor(&connect)
	}
	if err != nil {
		if r.Body != nil {
			_ = r.Body.Close() // nothing was sent
		}
		return nil, err
	}
	return t.broker.pool.Send(r, route)
}

// secretEnv returns the task's secrets as NAME=value, for a server that makes
// its own requests. Pass all that the server says through [Broker.Scrubber].
// Never offer this to an agent.
func (r *Run) secretEnv(ctx context.Context) ([]string, error) {
	secrets, err := r.handOut(ctx, func(s secret.Secret) bool { return s.Env != "" })
	if err != nil {
		return nil, err
	}
	// Such a server also gets the host's proxy settings.
	for _, login := range outbound.ProxyLogins() {
		r.broker.vault.Mask(login)
	}
	env := make([]string, len(secrets))
	for i, s := range secrets {
		value, err := r.broker.vault.Value(ctx, s)
		if err != nil {
			return nil, refusal(err)
		}
		env[i] = s.Env + "=" + value
	}
	return env, nil
}
