package service

import (
	"bytes"
	"context"

	"github.com/umwelt-policy/umwelt/broker"
)

// These two routes are for a program that holds the task's handle and also runs
// the tool. It needs no credential, so a call is one request before the tool and one after.

type callSpec struct {
	Handle broker.Handle `json:"handle" jsonschema:"The task's handle."`
	broker.Call
	Cwd string `json:"cwd,omitempty" jsonschema:"The folder from which the tool reads a relative path, by default the world's root."`
}

func (s *Service) startCall(c *call, in callSpec) (startedRun, error) {
	if in.Tool == "" {
		return startedRun{}, malformed("name the tool")
	}
	in.Call.Cwd = in.Cwd
	started, err := s.startRun(func() (*broker.Run, error) {
		// The run outlives this request.
		return s.broker.Start(context.WithoutCancel(c.ctx), in.Handle, in.Call)
	})
	started.Args = nil // they may be large, and the caller has them
	return started, err
}

type toolOutput struct {
	Data []byte `json:"data" jsonschema:"All that the tool would tell the agent, be it output or an error, in any form."`
	More bool   `json:"more,omitempty" jsonschema:"The tool has more to tell, so the run stays open."`
}

type searchedOutput struct {
	Clean  bool   `json:"clean" jsonschema:"The data holds no secret, and may be passed on as it is."`
	Masked []byte `json:"masked,omitempty" jsonschema:"Otherwise, the data with a * for each byte of a secret, so that offsets stay right."`
}

func (s *Service) output(c *call, in toolOutput) (searchedOutput, error) {
	if err := s.mayPassOn(c.id(), !in.More); err != nil {
		return searchedOutput{}, err
	}
	masked := s.broker.Scrubber().Bytes(in.Data)
	if bytes.Equal(masked, in.Data) {
		return searchedOutput{Clean: true}, nil
	}
	return searchedOutput{Masked: masked}, nil
}
