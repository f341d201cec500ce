package service

import (
	"encoding/base64"
	"strings"
	"testing"
)

func TestACallWithoutACredential(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		r := s.start(Config{})
		handle, id := r.open(`{}`)
		of := func(call string) string { return `{"handle":"` + handle + `",` + call[1:] }
		start := func(call string) string {
			return "POST /v1/runs/" + parse[startedRun](t, r.want(200, "", executorToken, "POST /v1/calls", of(call))).Run + "/output"
		}
		encoded := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

		// An agent cannot be its own executor, and an executor cannot do without a task.
		r.want(401, "executor", handle, "POST /v1/calls", of(noteCall))
		r.want(403, "authentication", executorToken, "POST /v1/calls", `{"handle":"umwh1.0.0",`+noteCall[1:])
		r.want(400, "name the tool", executorToken, "POST /v1/calls", of(`{"args":{}}`))
		r.want(409, `"approval"`, executorToken, "POST /v1/calls", of(`{"tool":"deploy"}`))
		r.want(200, `"id":"/a.md"`, executorToken, "POST /v1/calls", of(`{"tool":"get","args":{"path":"a.md"}}`))
		r.want(403, "resource_scope", executorToken, "POST /v1/calls", of(`{"tool":"get","args":{"path":"a.md"},"cwd":".."}`))

		output := start(noteCall)
		r.want(200, `{"clean":true}`, executorToken, output, `{"data":"`+encoded("\xffplain")+`","more":true}`)
		masked := encoded("\xff" + strings.Repeat("*", len(secretValue)) + "!")
		r.want(200, `{"clean":false,"masked":"`+masked+`"}`, executorToken, output, `{"data":"`+encoded("\xff"+secretValue+"!")+`"}`)
		r.want(404, "no such run", executorToken, output, `{"data":""}`)

		for range 7 {
			r.want(200, "", executorToken, start(`{"tool":"pay"}`), `{"data":""}`)
		}
		r.want(403, "rate_count", executorToken, "POST /v1/calls", of(`{"tool":"pay"}`))

		output = start(noteCall)
		r.want(200, "", handle, "POST /v1/task/end", "")
		r.want(403, "revocation", executorToken, output, `{"data":"","more":true}`)
		r.want(403, "revocation", executorToken, output, `{"data":""}`)
		r.want(200, `"revoked":true`, operatorToken, "GET /v1/tasks/"+id, "")
	})
}
