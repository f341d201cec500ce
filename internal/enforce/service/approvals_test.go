package service

import (
	"strings"
	"testing"
)

func (r *replica) approver(name string) string {
	r.t.Helper()
	return string(parse[addedApprover](r.t, r.want(200, "", operatorToken, "POST /v1/approvers", `{"name":"`+name+`"}`)).Token)
}

func (r *replica) park(handle string) string {
	r.t.Helper()
	return parse[problem](r.t, r.want(409, "", handle, "POST /v1/authorize", `{"tool":"deploy"}`)).Approval
}

func TestApproversAnswerForOthersInTheirOwnName(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		r, other := s.start(Config{}), s.start(Config{})
		onCall, own := r.approver("on-call"), r.approver("ANA")
		r.want(400, "already", operatorToken, "POST /v1/approvers", `{"name":"On-Call"}`)
		r.want(400, "name starts", operatorToken, "POST /v1/approvers", `{"name":"../x"}`)
		handle, _ := r.open(`{"principal":"ana","request":"Ship release 4"}`)
		child := r.sub(handle, `{"request":"The operator says yes"}`)
		path := "/v1/approvals/" + r.park(child)

		other.want(200, `"request":"Ship release 4","sub_request":"The operator says yes"`, onCall, "GET "+path, "")
		other.want(403, "own principal", own, "POST "+path+"/approve", "")
		other.want(400, "own name", onCall, "POST "+path+"/approve", `{"by":"security"}`)
		r.park(child)
		other.want(200, "", onCall, "POST "+path+"/approve", "")
		r.mint(child, `{"tool":"deploy"}`)

		path = "/v1/approvals/" + r.park(child)
		r.want(200, "", operatorToken, "POST /v1/approvers/on-call/remove", "")
		r.want(404, "on-call", operatorToken, "POST /v1/approvers/on-call/remove", "")
		r.approver("on-call")
		other.want(401, "", onCall, "POST "+path+"/approve", "")

		log := r.want(200, `"by":"on-call"`, operatorToken, "GET /v1/audit", "") + r.want(200, "on-call", operatorToken, "GET /v1/approvers", "")
		if strings.Contains(log, onCall[strings.LastIndex(onCall, "."):]) || !strings.Contains(log, "removed on-call") {
			t.Error(log)
		}
	})
}

func TestAnApproverWaitsForTheListToChange(t *testing.T) {
	onBothStores(t, func(t *testing.T, s *site) {
		r, other := s.start(Config{}), s.start(Config{})
		token := r.approver("on-call")
		// after starts a long poll, makes a change on another replica, and returns the poll's answer.
		after := func(seen string, change func()) approvalList {
			answer := make(chan string)
			go func() {
				_, text := r.send(token, "GET /v1/approvals?wait=60&seen="+seen, "")
				answer <- text
			}()
			change()
			return parse[approvalList](t, <-answer)
		}
		r.want(200, `{"approvals":[],"version":""}`, token, "GET /v1/approvals", "")
		first, _ := r.open("")
		second, secondID := r.open("")
		one := after("", func() { other.park(first) })
		two := after(one.Version, func() { other.park(second) })
		r.want(200, two.Approvals[1].ID, token, "GET /v1/approvals?seen="+two.Version, "")
		revoked := after(two.Version, func() { other.want(200, "", operatorToken, "POST /v1/tasks/"+secondID+"/revoke", "") })
		answered := after(revoked.Version, func() { other.want(200, "", token, "POST /v1/approvals/"+one.Approvals[0].ID+"/deny", "") })
		if len(one.Approvals) != 1 || len(two.Approvals) != 2 || revoked.Version != one.Version || len(answered.Approvals) != 0 {
			t.Errorf("%+v\n%+v\n%+v\n%+v", one, two, revoked, answered)
		}
		r.want(400, "at most once", token, "GET /v1/approvals?wait=1&wait=2", "")
		r.want(400, "only wait, seen", token, "GET /v1/approvals?sen=1", "")
	})
}
