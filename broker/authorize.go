package broker

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"

	"github.com/umwelt-policy/umwelt/broker/audit"
	"github.com/umwelt-policy/umwelt/broker/credential"
	"github.com/umwelt-policy/umwelt/broker/internal/ledger"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Call is what an agent asks for. Who asks, and in which mode, is the task's.
type Call struct {
	Tool string `json:"tool,omitempty"`
	// Args is a JSON object, or empty.
	Args json.RawMessage `json:"args,omitempty"`

	// The rest is the word of the program that runs the tool, and must never come
	// from the agent: it changes what the arguments are taken to mean.

	// Argv is a command to judge instead of Args. The tool is then optional.
	Argv []string `json:"-"`
	// Cwd is the folder that relative paths start from, by default the root.
	Cwd string `json:"-"`
	// Skill names the skill in which the call is made.
	Skill string `json:"-"`
}

// bind reads the call as a credential binds it.
func (c Call) bind() (credential.Call, error) {
	bound := credential.Call{Tool: c.Tool, Skill: c.Skill, Cwd: c.Cwd}
	size := len(c.Args) + len(c.Tool) + len(c.Skill) + len(c.Cwd)
	for _, word := range c.Argv {
		size += len(word) + 1
	}
	switch {
	case size > MaxArgs:
		return bound, refuse(Malformed, "the call is longer than %d bytes", MaxArgs)
	case len(c.Argv) > 0 && len(c.Args) > 0:
		return bound, refuse(Malformed, "a call has arguments or a command, not both")
	case len(c.Argv) > 0:
		bound.Argv = c.Argv
	case len(c.Args) > 0:
		var err error
		if bound.Args, err = toolcall.ParseArgs(c.Args); err != nil {
			return bound, failed(Malformed, err)
		}
	}
	return bound, nil
}

func (l *lineage) context(tool, skill string) checker.Context {
	t := l.task()
	return checker.Context{Principal: t.Principal, Mode: t.Mode, Other: t.Context, Tool: tool, Skill: skill}
}

func (l *lineage) question(call Call, bound credential.Call) *question {
	return &question{
		lineage: l, digest: bound.Digest(), shown: func() (Call, error) { return call, nil },
		call: toolcall.Call{Context: l.context(call.Tool, call.Skill), Args: bound.Args, Argv: bound.Argv, Cwd: call.Cwd},
	}
}

// callQuestion finds a handle's task and reads its call. If either fails, the refusal is logged.
func (b *Broker) callQuestion(ctx context.Context, span span, h Handle, call Call) (*question, error) {
	l, err := b.authenticate(ctx, h)
	if err != nil {
		return nil, b.logRefusal(ctx, audit.Record{Kind: audit.KindDecision, Tool: clip(call.Tool)}, err)
	}
	span.task(l)
	bound, err := call.bind()
	q := l.question(call, bound)
	if err != nil {
		return nil, b.turnDown(ctx, q, refusal(err))
	}
	return q, nil
}

// Authorize decides a call and counts it. It returns a credential for
// [Broker.Execute] that is good once, for exactly this call, for a few seconds.
//
// A call that needs a person is parked, and refused with the verdict Ask. The
// same call made again after [Broker.Wait] gets the person's answer.
func (b *Broker) Authorize(ctx context.Context, h Handle, call Call) (text string, err error) {
	ctx, span := b.telemetry.begin(ctx, "authorize", call.Tool)
	defer func() { span.end(ctx, err) }()

	q, err := b.callQuestion(ctx, span, h, call)
	if err != nil {
		return "", err
	}
	claims := credential.Claims{ID: newID(), Task: q.lineage.task().ID, Tool: call.Tool, Call: q.digest}
	r, err := b.decide(ctx, q, func(t *transaction) error {
		paid, err := b.admit(ctx, t, nil)
		t.log(t.decision())
		if err != nil || !t.allowed() {
			return err
		}
		claims.Expires = t.tx.Now.UTC().Add(b.opts.CredentialTTL)
		// The row makes the credential good once: spending deletes it.
		ledger.Put(t.tx, mintedKey(claims), minted{paid, t.fingerprint, t.approval})
		t.logMint(claims.ID)
		return nil
	})
	if err := outcome(r, err); err != nil {
		return "", err
	}
	ring, err := b.ledger.Keys.Load()
	if err == nil {
		text, err = credential.Mint(ring.Signer, claims, rand.Reader)
	}
	if err != nil {
		return "", refusal(err)
	}
	return text, nil
}

// access decides bare accesses. The error is nil only if they are allowed.
func (b *Broker) access(ctx context.Context, q *question) (r *judgement, err error) {
	ctx, span := b.telemetry.begin(ctx, "access", q.call.Context.Tool)
	defer func() { span.end(ctx, err) }()
	span.task(q.lineage)
	r, err = b.decide(ctx, q, func(t *transaction) error {
		var paid []receipt
		if q.within != nil && !t.denied() {
			// The call was counted when it began, so its first access under each cap is paid for.
			paid = q.within.prepaid(t.charges)
		}
		_, err := b.admit(ctx, t, paid)
		record := t.decision()
		if t.allowed() {
			// The caller makes the access at once, with no credential to spend first.
			record.Taints = t.taint()
		}
		t.log(record)
		return err
	})
	return r, outcome(r, err)
}

// detailText describes an access with its conditions, for a person.
func detailText(r *checker.Request) string {
	text := accessText(r)
	for _, part := range [][2]string{{"method", r.Method}, {"scheme", r.Scheme}, {"port", r.Port}, {"path", r.Path}} {
		if part[1] != "" {
			text += fmt.Sprintf("[%s=%q]", part[0], part[1])
		}
	}
	if r.Command != nil {
		for _, word := range r.Command.Args {
			text += fmt.Sprintf(" %q", word)
		}
		if r.Command.MoreArgs {
			text += " …"
		}
	}
	return text
}
