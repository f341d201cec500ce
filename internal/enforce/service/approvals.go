package service

import (
	"cmp"
	"context"
	"strings"

	"github.com/umwelt-policy/umwelt/broker"
)

type approvalList struct {
	Approvals []broker.Approval `json:"approvals"`
	Version   string            `json:"version" jsonschema:"The same for as long as the same calls wait, and empty while none does."`
}

func (s *Service) approvals(c *call, _ none) (approvalList, error) {
	waiting, cancel := context.WithCancel(c.ctx)
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	_, _, err := s.broker.WaitQueue(waiting, c.query.Get("seen"), c.wait)
	if err != nil && waiting.Err() == nil {
		return approvalList{}, err
	}
	if c.approver != nil && c.wait > 0 {
		// Somebody who was removed during the wait learns nothing more.
		if _, err := s.broker.ApproverOf(c.ctx, c.approverToken); err != nil {
			return approvalList{}, err
		}
	}
	queue, _, err := s.broker.WaitQueue(c.ctx, "", 0)
	return approvalList{append([]broker.Approval{}, queue.Approvals...), queue.Version}, err
}

func (s *Service) approval(c *call, _ none) (broker.Approval, error) {
	return s.broker.Approval(c.ctx, c.id())
}

func answer(approve bool) func(*Service, *call, note) (none, error) {
	return func(s *Service, c *call, in note) (none, error) {
		given := broker.Answer{Approve: approve, By: in.name(), Message: in.Message}
		if c.approver == nil {
			return none{}, s.broker.Answer(c.ctx, c.id(), given)
		}
		if !strings.EqualFold(cmp.Or(in.By, c.approver.Name), c.approver.Name) {
			return none{}, malformed("an approver answers in their own name: leave out the field \"by\"")
		}
		return none{}, s.broker.AnswerAs(c.ctx, *c.approver, c.id(), given)
	}
}

type approverSpec struct {
	author
	Name string `json:"name" jsonschema:"It stands in the audit log, and is compared with each task's principal."`
}

type addedApprover struct {
	Token    broker.ApproverToken `json:"token" jsonschema:"The approver's bearer token."`
	Approver broker.Approver      `json:"approver"`
}

func (s *Service) addApprover(c *call, in approverSpec) (addedApprover, error) {
	added, token, err := s.broker.AddApprover(c.ctx, in.Name, in.name())
	return addedApprover{token, added}, err
}

type approverList struct {
	Approvers []broker.Approver `json:"approvers"`
}

func (s *Service) approvers(c *call, _ none) (approverList, error) {
	all, err := s.broker.Approvers(c.ctx)
	return approverList{all}, err
}

func (s *Service) removeApprover(c *call, in author) (none, error) {
	// A caller that hangs up must not leave the token alive.
	return none{}, s.broker.RemoveApprover(context.WithoutCancel(c.ctx), c.id(), in.name())
}
