// Package inward is the side of the broker that faces umwelt's own gate. Programs
// that embed the broker do not need it, so it is kept out of the public package.
//
// Every task here is a conversation: it is named by an id, not held by a handle,
// and its calls run in the process that decides them, so they need no credential.
package inward

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/toolcall"
)

// Of returns the inward side of a *broker.Broker. Package broker sets it, since
// that package imports this one.
var Of func(broker io.Closer) Broker

// ClientPrefix starts the name of a client process. Wherever a conversation is
// named, such a name stands for the one that the client is then in.
const ClientPrefix = "client "

// ErrConditional says that the policy must see each request to a host and port,
// so that plain TCP is not carried there. Nothing has been counted or logged.
var ErrConditional = errors.New("a rule for it has a condition on the request's scheme, method or path, so only HTTP is carried")

// Broker keeps the state of conversations. What it refuses is a *broker.Refusal.
type Broker interface {
	// Load gives a broker that was opened without a table its first one.
	Load(table *checker.Table, root string) error
	// Borrow returns another *broker.Broker, without a table, on the same store and keys.
	// Closing it leaves them open.
	Borrow(toolcall.Options) io.Closer
	// IsDisplaced says that the state folder no longer holds the database that is open.
	IsDisplaced() bool
	// Hurry says that the process ends as soon as the broker has been closed.
	Hurry()
	// Reload puts another table in force.
	Reload(table *checker.Table) error
	// Observe says, before Load, that the table is a lifted one. The project's own is to be
	// loaded into the broker that it returns, and is then asked for the log alone.
	Observe(Watch) Broker
	// Binding returns what is to be enforced of a lifted table's result.
	Binding(*toolcall.Result) checker.Decision
	// SetOrigin tells the log whose calls these are.
	SetOrigin(Origin)
	// Judge returns the judge of the table in force, or nil if there is none.
	Judge() *toolcall.Judge

	// Begin decides a call, counts it, taints the task and logs it, all in one
	// commit. The result is there for a refusal too. The run is nil if there is
	// an error, and otherwise must be ended.
	Begin(ctx context.Context, call Call) (toolcall.Result, Run, error)
	// Join returns a run that is part of no call, for what an enforcer does on
	// the task's behalf.
	Join(ctx context.Context, conversation string, who checker.Context) (Run, error)
	// Wait returns once a person has answered a parked call.
	Wait(ctx context.Context, conversation, approval string) error

	// Task returns the id of the task that a conversation's name now stands for.
	Task(ctx context.Context, conversation string) (string, error)
	// Classes returns what a conversation has gained through `taints`. It fails
	// once the conversation has been revoked.
	Classes(ctx context.Context, conversation string) ([]string, error)
	// AddRequest adds a person's own words to what `:requested` sees.
	AddRequest(ctx context.Context, conversation, text string) error

	// AddClient makes a client known, and HasClient says whether one is.
	AddClient(ctx context.Context, client string) error
	HasClient(ctx context.Context, client string) (bool, error)
	// MoveClient records the conversation that a client is in. Its first one takes
	// over the taints and counts that the client has had so far.
	MoveClient(ctx context.Context, client, conversation string) error

	// Control names the check behind a decision of the table.
	Control(checker.Decision) string
	// Log records, in one commit, what was decided without the task's state.
	Log(ctx context.Context, conversation string, who checker.Context, entries []Entry) error
	// LogReload records that the table in force has replaced one with that digest.
	LogReload(ctx context.Context, former string) error
}

// Watch is what the gate adds to a table that is only observed.
type Watch struct {
	// Err says why there is no table. Refresh and Narrow are those of a [Call].
	Err     func() error
	Refresh func(*toolcall.Result) (changed bool, err error)
	Narrow  func(cwd string, result *toolcall.Result) checker.Decision
}

// Origin is what the log's texts say of the enforcer that holds a broker.
type Origin struct {
	Enforcer, Harness string
	// Project is the real path of the world's root, where a worktree may stand for it.
	Project string
}

// Asking says what becomes of a call to which the policy says `ask`.
type Asking uint8

const (
	// NobodyAsks refuses the call.
	NobodyAsks Asking = iota
	// Park refuses the call and puts it in the approvals queue. The same call
	// made again gets the person's answer.
	Park
	// HarnessAsks leaves the question to the harness. Its answer never comes
	// back, so the call counts and taints as if it ran.
	HarnessAsks
)

// Call is one call in a conversation.
type Call struct {
	Conversation string
	// Call names its own principal and mode, since a harness changes them.
	toolcall.Call
	// Parent is a principal that must be allowed the call too, as a sub-agent has
	// no more than the agent that started it. It may be the call's own.
	Parent string
	Asking Asking
	// Counted says that a hook has already counted this very call.
	Counted bool
	// Observed, if set, gets the result of a table that is only observed.
	Observed *toolcall.Result
	// Sandbox is for the log: how the hook would confine the command.
	Sandbox string
	// ToProxy says that an MCP proxy may see the call next, and Proxied that the
	// caller is one. The call is then counted, and asked about, only once.
	ToProxy bool
	Proxied *Proxied
	// Hook names the hook that asks. A call that the harness puts to two is counted and
	// approved once. ExpectsTwin says that this is likely, and it is then also logged once.
	Hook        string
	ExpectsTwin bool
	// SeenAgain, if set, says of a verdict that another event will bring the same
	// call, and will count and log it.
	SeenAgain func(checker.Verdict) bool
	// Refresh brings the table up to date for the files that a result names. If
	// it says that the table changed, the call is judged again.
	Refresh func(*toolcall.Result) (changed bool, err error)
	// Narrow returns the decision of other policies on a result. The answer is no higher.
	Narrow func(*toolcall.Result) checker.Decision
	// Keep, if set, saves what a call that may run would lose. It returns an access
	// that needs a person because that failed, or nil.
	Keep func(*toolcall.Result) *toolcall.Access
}

// Proxied is how a proxy knows its call among those that a hook has seen.
type Proxied struct {
	// IsTool says whether a hook's name for a tool can mean the proxy's.
	IsTool func(name string) bool
	// Args are the arguments as the client sent them.
	Args map[string]json.RawMessage
	// Started is when the proxy started.
	Started time.Time
}

// Run is a call that has been let through.
type Run interface {
	// Context ends when the task is revoked.
	Context() context.Context
	End()
	// Gained returns the classes that the call itself gave the task.
	Gained() []string
	// Access decides, counts and logs a further access with the task's state. The
	// answer is no higher than the ceiling, if there is one.
	Access(ctx context.Context, request checker.Request, ceiling *checker.Decision) error
	// Transport judges each request as an access, and adds and masks secrets.
	Transport() http.RoundTripper
	// Dial decides, counts and logs a plain TCP connection as one access, and makes
	// it. It also returns what was judged: the host, and its private addresses.
	// mayBeHTTP says that the caller could still read requests from the client instead.
	Dial(ctx context.Context, connect checker.Request, mayBeHTTP bool) (net.Conn, []checker.Request, error)

	// SecretEnv returns the granted secrets as NAME=value, for a server that makes
	// its own requests.
	SecretEnv(ctx context.Context) ([]string, error)
	// SecretTransport adds the granted secrets to requests for a URL that the
	// operator chose, and whose host therefore needs no grant.
	SecretTransport(ctx context.Context, url string) (http.RoundTripper, error)
}

// Entry is one thing for the log.
type Entry struct {
	Access checker.Access
	checker.Decision
	// Control names the check that refused. By default it follows from the decision.
	Control string
	// Call is the whole call that was refused, if it was one. Its context is not used.
	Call *toolcall.Call
}

// Approved is the reason of a decision that a person has raised from `ask`.
const Approved = "a person approved it"
