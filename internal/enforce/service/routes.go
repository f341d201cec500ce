package service

import (
	"encoding/json"
	"net/http"
	"reflect"
)

// route is one operation. The server and its OpenAPI description are both made from these.
type route struct {
	pattern, name, summary string
	role                   role
	// waits says that it takes ?wait=SECONDS.
	waits bool
	// parameters are the others that its query may have.
	parameters []parameter
	in, out    reflect.Type
	handle     func(*Service, *call, http.ResponseWriter) error
}

// parameter is an optional part of a route's query.
type parameter struct{ name, description string }

func routes() []route {
	return []route{
		op(anyone, "GET /healthz", "live", (*Service).live, "Say that the process is up."),
		op(anyone, "GET /readyz", "ready", (*Service).ready, "Say whether a call could be decided now, by the right table, and the service is not stopping."),
		op(anyone, "GET /openapi.json", "describe", (*Service).describe, "Return this description."),
		op(anyone, "GET /v1/keys", "listKeys", (*Service).keys, "List the public keys that sign credentials and the log, the current one last."),

		op(operator, "POST /v1/tasks", "openTask", (*Service).openTask, "Open a task. Its handle is shown only here."),
		op(operator, "GET /v1/tasks", "listTasks", (*Service).tasks, "List the tasks, oldest first. An expired one is soon deleted."),
		op(operator, "GET /v1/tasks/{id}", "getTask", (*Service).task, "Describe a task."),
		op(operator, "POST /v1/tasks/{id}/revoke", "revokeTask", (*Service).revoke, "Revoke a task and its sub-tasks. After the answer, no credential of theirs can be spent."),
		exportRoute(),
		pageRoute(),
		op(operator, "GET /v1/audit/checkpoint", "checkpoint", (*Service).checkpoint, "Return the log's signed end, to keep elsewhere."),
		op(operator, "POST /v1/audit/verify", "verifyAudit", (*Service).verifyAudit, "Verify the stored log. A bad record is a 422 that names it."),
		op(operator, "POST /v1/keys/rotate", "rotateKey", (*Service).rotateKey, "Replace the signing key, on every replica."),
		op(operator, "POST /v1/approvers", "addApprover", (*Service).addApprover, "Add an approver. Their token is shown only here."),
		op(operator, "GET /v1/approvers", "listApprovers", (*Service).approvers, "List the approvers."),
		op(operator, "POST /v1/approvers/{id}/remove", "removeApprover", (*Service).removeApprover, "Remove the approver with this name. Their token ends at once."),

		op(approver, "GET /v1/approvals", "listApprovals", (*Service).approvals, "List the calls that wait for a person. Their text is the agent's, so escape it.").
			waiting().taking("seen", "The version of the last list. A wait ends when the list has another; without one, when any call waits."),
		op(approver, "GET /v1/approvals/{id}", "getApproval", (*Service).approval, "Show all that a parked call would do."),
		op(approver, "POST /v1/approvals/{id}/approve", "approve", answer(true), "Let a parked call run, once. An approver who is the task's own principal gets a 403."),
		op(approver, "POST /v1/approvals/{id}/deny", "deny", answer(false), "Refuse a parked call."),

		op(agent, "POST /v1/authorize", "authorize", (*Service).authorize, "Decide a call, and mint its credential. A call that needs a person is a 409."),
		op(agent, "POST /v1/delegate", "delegate", (*Service).delegate, "Open a sub-task, which never has more than this task."),
		op(agent, "GET /v1/task", "getOwnTask", (*Service).ownTask, "Describe this task. A wait ends when the task does.").waiting(),
		op(agent, "POST /v1/task/end", "endOwnTask", (*Service).endTask, "Give up this task and its sub-tasks."),
		op(agent, "GET /v1/task/approvals/{id}", "awaitAnswer", (*Service).awaitAnswer, "Say whether a person has answered. To get the answer, authorize the same call again.").waiting(),

		op(executor, "POST /v1/runs", "spend", (*Service).spend, "Verify a credential and spend it. Run the tool only after a 200."),
		op(executor, "POST /v1/calls", "startCall", (*Service).startCall, "Decide a task's call and start its run, with no credential. Run the tool only after a 200. A call that needs a person is a 409."),
		op(executor, "GET /v1/runs/{id}", "watchRun", (*Service).watchRun, "Renew a run's lease. A wait ends when the run is cancelled; stop the tool on anything but a 200.").waiting(),
		op(executor, "POST /v1/runs/{id}/fetch", "fetch", (*Service).fetch, "Make an HTTP request for a run. Each hop is decided, and secrets are added and scrubbed."),
		op(executor, "POST /v1/runs/{id}/result", "report", (*Service).report, "End a run, and get its result back without secrets. If the task has ended, it is withheld."),
		op(executor, "POST /v1/runs/{id}/output", "output", (*Service).output, "Search a run's output of any form for secrets, and end the run unless more follows. If the task has ended, it is withheld."),
	}
}

func op[In, Out any](who role, pattern, name string, do func(*Service, *call, In) (Out, error), summary string) route {
	return route{
		pattern: pattern, name: name, summary: summary, role: who, in: reflect.TypeFor[In](), out: reflect.TypeFor[Out](),
		handle: func(s *Service, c *call, w http.ResponseWriter) (err error) {
			var in In
			if c.request.Method == http.MethodPost {
				if in, err = readBody[In](c.request); err != nil {
					return err
				}
			}
			out, err := do(s, c, in)
			if err != nil {
				return err
			}
			if write, ok := any(out).(lines); ok {
				return s.stream(w, write)
			}
			reply(w, http.StatusOK, out)
			return nil
		},
	}
}

func (r route) waiting() route {
	r.waits = true
	return r
}

func (r route) taking(name, description string) route {
	r.parameters = append(r.parameters, parameter{name, description})
	return r
}

type health struct {
	Status string `json:"status"`
	Table  string `json:"table" jsonschema:"The digest of the table in force."`
}

func (s *Service) live(*call, none) (health, error) { return health{"ok", s.broker.Digest()}, nil }

func (*Service) describe(*call, none) (json.RawMessage, error) { return OpenAPI() }
