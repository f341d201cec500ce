package service

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
)

// scope is what a task and a sub-task have in common. In Go, an empty list or a
// zero means "no limit". A client that sends one means the opposite, so the
// fields tell it from one left out, and it is refused.
type scope struct {
	Request string  `json:"request,omitempty" jsonschema:"What the task is for. An operator's is what :requested sees."`
	TTL     *int64  `json:"ttl_seconds,omitempty" jsonschema:"Its lifetime: by default an hour, or what is left of the parent's."`
	Grants  []grant `json:"grants,omitempty" jsonschema:"All that it may use. With neither grants nor a sheet, it is not narrowed."`
	Sheet   *string `json:"sheet,omitempty" jsonschema:"The grants as a policy's text."`
}

type grant struct {
	Tool       string            `json:"tool"`
	Operation  string            `json:"operation,omitempty" jsonschema:"read, write, delete, run, connect, send or use."`
	Resource   *string           `json:"resource,omitempty" jsonschema:"A pattern, as in :glob()."`
	MaxCalls   *int              `json:"max_calls,omitempty"`
	MaxRate    string            `json:"max_rate,omitempty" jsonschema:"Such as 10/min."`
	Recipients []string          `json:"recipients,omitempty" jsonschema:"Patterns for the only addresses that it may send to."`
	Args       map[string]string `json:"args,omitempty" jsonschema:"Values that some arguments must have."`
}

func (s scope) spec() (broker.SubTaskSpec, error) {
	spec := broker.SubTaskSpec{Request: s.Request}
	if s.TTL != nil {
		if most := int64(broker.MaxTaskTTL / time.Second); *s.TTL < 1 || *s.TTL > most {
			return spec, malformed("ttl_seconds must be from 1 to %d", most)
		}
		spec.TTL = time.Duration(*s.TTL) * time.Second
	}
	if s.Sheet != nil {
		spec.Sheet = *s.Sheet
	}
	if (s.Grants != nil && len(s.Grants) == 0) || (s.Sheet != nil && spec.Sheet == "") {
		return spec, malformed("the grants are empty, so the task could do nothing: give some, or leave the field out")
	}
	for _, g := range s.Grants {
		if (g.MaxCalls != nil && *g.MaxCalls < 1) || (g.Recipients != nil && len(g.Recipients) == 0) {
			return spec, malformed("the grant of %.80q allows no call or no recipient: leave it out", g.Tool)
		}
		typed := broker.Grant{Tool: g.Tool, Operation: g.Operation, MaxRate: g.MaxRate, Recipients: g.Recipients, Args: g.Args}
		if g.Resource != nil {
			typed.Resource = *g.Resource
			if typed.Resource == "" {
				return spec, malformed("the grant of %.80q has an empty resource: name one, or leave the field out for any", g.Tool)
			}
		}
		if g.MaxCalls != nil {
			typed.MaxCalls = *g.MaxCalls
		}
		spec.Grants = append(spec.Grants, typed)
	}
	return spec, nil
}

type taskSpec struct {
	Principal string   `json:"principal,omitempty"`
	Mode      string   `json:"mode,omitempty"`
	Context   []string `json:"context,omitempty" jsonschema:"Entities of the policy's own context types, as type#id."`
	scope
}

type subTaskSpec struct {
	Role string `json:"role,omitempty" jsonschema:"A role of the world, whose capabilities bound the sub-task's."`
	scope
}

// task is a [broker.Task] with its context as it is sent.
type task struct {
	broker.Task
	Context []string `json:"context,omitempty"`
}

func taskOf(t broker.Task) task {
	shown := task{Task: t}
	for _, ref := range t.Context {
		shown.Context = append(shown.Context, ref.Type+"#"+ref.ID)
	}
	return shown
}

type openedTask struct {
	Handle broker.Handle `json:"handle" jsonschema:"The agent's bearer token."`
	Task   task          `json:"task"`
}

func (s *Service) openTask(c *call, in taskSpec) (openedTask, error) {
	common, err := in.spec()
	if err != nil {
		return openedTask{}, err
	}
	spec := broker.TaskSpec{Principal: in.Principal, Mode: in.Mode, Request: common.Request, TTL: common.TTL, Grants: common.Grants, Sheet: common.Sheet}
	for _, text := range in.Context {
		entityType, id, _ := strings.Cut(text, "#")
		if id == "" {
			return openedTask{}, malformed("write the context %.80q as type#id", text)
		}
		spec.Context = append(spec.Context, checker.Ref{Type: entityType, ID: id})
	}
	t, handle, err := s.broker.OpenTask(c.ctx, spec)
	return openedTask{handle, taskOf(t)}, err
}

func (s *Service) delegate(c *call, in subTaskSpec) (openedTask, error) {
	spec, err := in.spec()
	if err != nil {
		return openedTask{}, err
	}
	spec.Role = in.Role
	t, handle, err := s.broker.Delegate(c.ctx, c.handle, spec)
	return openedTask{handle, taskOf(t)}, err
}

type taskList struct {
	Tasks []task `json:"tasks"`
}

func (s *Service) tasks(c *call, _ none) (taskList, error) {
	all, err := s.broker.Tasks(c.ctx)
	list := taskList{[]task{}}
	for _, t := range all {
		list.Tasks = append(list.Tasks, taskOf(t))
	}
	return list, err
}

func (s *Service) task(c *call, _ none) (task, error) {
	t, err := s.broker.Task(c.ctx, c.id())
	return taskOf(t), err
}

func (s *Service) ownTask(c *call, _ none) (task, error) {
	if c.wait == 0 {
		return taskOf(c.task), nil
	}
	// A refusal other than a failure says that the task has already ended.
	if watched, stop, err := s.broker.Watch(c.ctx, c.handle); err == nil {
		defer stop()
		s.await(c, watched.Done())
	} else if problemOf(err) == nil {
		return task{}, err
	}
	t, err := s.broker.TaskOf(c.ctx, c.handle)
	return taskOf(t), err
}

func (s *Service) endTask(c *call, _ none) (none, error) {
	return none{}, s.broker.EndTask(c.ctx, c.handle)
}

type minted struct {
	Credential string `json:"credential" jsonschema:"Good once, for exactly this call, for a few seconds."`
}

func (s *Service) authorize(c *call, in broker.Call) (minted, error) {
	text, err := s.broker.Authorize(c.ctx, c.handle, in)
	return minted{text}, err
}

type answered struct {
	Answered bool `json:"answered"`
}

func (s *Service) awaitAnswer(c *call, _ none) (answered, error) {
	// Even a caller that will not wait needs the time for one look at the store.
	ctx, cancel := context.WithTimeout(c.ctx, max(c.wait, time.Second))
	defer cancel()
	defer context.AfterFunc(s.closing, cancel)()
	err := s.broker.Wait(ctx, c.handle, c.id())
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return answered{false}, nil
	}
	return answered{true}, err
}
