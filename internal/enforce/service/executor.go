package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
)

// fetchTimeout bounds a request made for a run, with its redirects.
const fetchTimeout = 5 * time.Minute

type spendSpec struct {
	Credential string `json:"credential"`
	broker.Call
}

type startedRun struct {
	Run  string `json:"run" jsonschema:"Its id, known only to the replica that gave it."`
	Task string `json:"task"`
	broker.Call
	Accesses []access `json:"accesses" jsonschema:"What was judged. A tool that acts on these ids does just what was allowed."`
	Lease    float64  `json:"lease_seconds" jsonschema:"How long the run lasts after the executor's last request about it."`
}

type access struct {
	Access string `json:"access"`
	Type   string `json:"type"`
	ID     string `json:"id"`
}

func (s *Service) spend(c *call, in spendSpec) (startedRun, error) {
	if in.Tool == "" {
		return startedRun{}, malformed("name the tool that the credential is for")
	}
	return s.startRun(func() (*broker.Run, error) {
		// The run outlives this request.
		return s.broker.Spend(context.WithoutCancel(c.ctx), in.Credential, in.Call)
	})
}

func (s *Service) startRun(begin func() (*broker.Run, error)) (startedRun, error) {
	id, run, err := s.runs.start(s.config.Lease, begin)
	if err != nil {
		return startedRun{}, err
	}
	out := startedRun{Run: id, Task: run.Task(), Call: run.Call, Accesses: []access{}, Lease: s.config.Lease.Seconds()}
	for _, a := range run.Accesses {
		if !a.Incidental && a.Request.Type != "tool" {
			out.Accesses = append(out.Accesses, access{a.Request.Access.String(), a.Request.Type, a.Request.ID})
		}
	}
	return out, nil
}

// cancelled is nil while a run may go on.
func cancelled(run *broker.Run) error {
	cause := context.Cause(run.Context())
	if _, refused := errors.AsType[*broker.Refusal](cause); cause == nil || refused {
		return cause
	}
	return errNoRun()
}

func (s *Service) watchRun(c *call, _ none) (none, error) {
	run, release, err := s.runs.use(c.id(), s.config.Lease)
	if err != nil {
		return none{}, err
	}
	defer release()
	s.await(c, run.Context().Done())
	return none{}, cancelled(run)
}

type toolResult struct {
	Result string `json:"result" jsonschema:"All that the tool would tell the agent, be it output or an error."`
}

func (s *Service) report(c *call, in toolResult) (toolResult, error) {
	if err := s.mayPassOn(c.id(), true); err != nil {
		return toolResult{}, err
	}
	return toolResult{s.broker.Scrubber().String(in.Result)}, nil
}

// mayPassOn is nil if the agent may have a run's output. The last output ends the run.
func (s *Service) mayPassOn(id string, last bool) error {
	run, release, err := s.runs.use(id, s.config.Lease)
	if err != nil {
		return err
	}
	defer release()
	err = cancelled(run)
	if !last {
		return err
	}
	if open := s.runs.end(id); err == nil && !open {
		return errNoRun()
	}
	return err
}

type fetchSpec struct {
	URL     string            `json:"url"`
	Method  string            `json:"method,omitempty" jsonschema:"By default GET."`
	Headers map[string]string `json:"headers,omitempty"`
	Body    []byte            `json:"body,omitempty"`
}

type fetched struct {
	Status  int                 `json:"status"`
	Headers map[string][]string `json:"headers"`
	Body    []byte              `json:"body"`
}

func (s *Service) fetch(c *call, in fetchSpec) (fetched, error) {
	run, release, err := s.runs.use(c.id(), s.config.Lease)
	if err != nil {
		return fetched{}, err
	}
	defer release()
	ctx, cancel := context.WithTimeout(c.ctx, fetchTimeout)
	defer cancel()
	defer context.AfterFunc(run.Context(), cancel)()
	request, err := http.NewRequestWithContext(ctx, cmp.Or(in.Method, http.MethodGet), in.URL, bytes.NewReader(in.Body))
	if err != nil {
		return fetched{}, malformed("cannot make the request: %.300v", err)
	}
	for name, value := range in.Headers {
		request.Header.Set(name, value)
	}
	out, err := send(run.Client(), request)
	if ended := cancelled(run); ended != nil {
		return fetched{}, ended
	}
	if _, refused := errors.AsType[*broker.Refusal](err); err != nil && !refused {
		err = problemf(http.StatusBadGateway, "%v", s.broker.Scrubber().Error(err))
	}
	return out, err
}

func send(client *http.Client, request *http.Request) (fetched, error) {
	response, err := client.Do(request)
	if err != nil {
		return fetched{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, MaxBody))
	if _, long := errors.AsType[*http.MaxBytesError](err); long {
		err = problemf(http.StatusBadGateway, "the host's answer is longer than %d bytes", MaxBody)
	}
	return fetched{response.StatusCode, response.Header, body}, err
}
