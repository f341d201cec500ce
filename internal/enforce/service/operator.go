package service

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/audit"
)

// author is who acts with the operator's token.
type author struct {
	By string `json:"by,omitempty" jsonschema:"The person, for the audit log."`
}

func (a author) name() string { return cmp.Or(a.By, string(operator)) }

type note struct {
	author
	Message string `json:"message,omitempty" jsonschema:"Why. It is logged, and an answer's is told to the agent."`
}

func (s *Service) revoke(c *call, in note) (none, error) {
	// A caller that hangs up must not leave the task alive.
	return none{}, s.broker.Revoke(context.WithoutCancel(c.ctx), c.id(), in.name(), in.Message)
}

func (s *Service) checkpoint(c *call, _ none) (lines, error) {
	return func(w io.Writer) error {
		line, err := s.broker.Checkpoint(c.ctx)
		if err == nil {
			_, err = w.Write(append(bytes.Clone(line), '\n'))
		}
		return err
	}, nil
}

type verifySpec struct {
	Checkpoint json.RawMessage `json:"checkpoint,omitempty" jsonschema:"An earlier checkpoint, with its fields in their order, that the log must still contain."`
}

type verified struct {
	Records int64  `json:"records"`
	Pruned  int64  `json:"pruned,omitempty" jsonschema:"How many records came before these, and were removed."`
	Head    string `json:"head" jsonschema:"The hash of the last record."`
}

func (s *Service) verifyAudit(c *call, in verifySpec) (verified, error) {
	var trust audit.Trust
	if in.Checkpoint != nil {
		var line bytes.Buffer
		_ = json.Compact(&line, in.Checkpoint) // it was decoded, so it is JSON
		anchor, err := audit.Parse(line.Bytes())
		if err != nil || !anchor.Signed() {
			return verified{}, malformed("that is not a checkpoint: send one as GET /v1/audit/checkpoint gave it")
		}
		trust.Anchor = &anchor
	}
	summary, err := s.broker.VerifyAudit(c.ctx, trust)
	return verified{summary.Records - summary.Skipped, summary.Skipped, summary.Head}, auditProblem(err)
}

// auditProblem gives a bad record its own status.
func auditProblem(err error) error {
	if fault, ok := errors.AsType[*audit.Fault](err); ok {
		return problemf(http.StatusUnprocessableEntity, "bad %v", fault)
	}
	return err
}

type keyList struct {
	Keys []broker.Key `json:"keys"`
}

func (s *Service) keys(*call, none) (keyList, error) {
	keys, err := s.broker.Keys()
	return keyList{keys}, err
}

type rotation struct {
	author
	Local bool `json:"local,omitempty" jsonschema:"Keep the new key out of the database. Other replicas then refuse every call until they get this one's keys.json."`
}

func (s *Service) rotateKey(c *call, in rotation) (keyList, error) {
	rotate := s.broker.RotateKey
	if in.Local {
		rotate = s.broker.RotateKeyLocally
	}
	if _, err := rotate(c.ctx, in.name()); err != nil {
		return keyList{}, err
	}
	return s.keys(c, none{})
}
