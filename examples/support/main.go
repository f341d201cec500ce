// Command support is a support agent that may refund. agent.ts and agent.py are the
// same program, on the same policy. A script stands in for the model.
//
// Given a state folder, it only races, so that several programs can share one budget.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
	"github.com/umwelt-policy/umwelt/checker"
)

type arguments struct {
	Customer string      `json:"customer"`
	Amount   json.Number `json:"amount,omitempty"`
}

var tools = map[string]func(arguments) string{
	"look_up": func(a arguments) string { return a.Customer + " has 2 orders" },
	"refund":  func(a arguments) string { return fmt.Sprintf("refunded %s to %s", a.Amount, a.Customer) },
}

func main() {
	if err := run(context.Background(), os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, shared []string) (err error) {
	opts, err := grants.Load(grants.Files{Dir: "project"})
	if err != nil {
		return err
	}
	if len(shared) > 0 {
		opts.State = shared[0]
	} else {
		if opts.State, err = os.MkdirTemp("", "support"); err != nil {
			return err
		}
		defer os.RemoveAll(opts.State)
	}
	b, err := broker.Open(opts)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.Close()) }()
	if len(shared) == 0 {
		if err := serveTickets(ctx, b); err != nil {
			return err
		}
	}
	return race(ctx, b)
}

// openTicket names the customer in the help desk's own words. What the customer wrote could name anyone.
func openTicket(ctx context.Context, b *broker.Broker, tenant, customer string) (*broker.Agent, error) {
	_, handle, err := b.OpenTask(ctx, broker.TaskSpec{
		Principal: "support-agent", Context: []checker.Ref{{Type: "tenant", ID: tenant}}, Request: "A ticket from " + customer,
	})
	return b.Agent(handle), err
}

// call runs a tool, and waits for a person if it must.
func call(ctx context.Context, agent *broker.Agent, tool string, args arguments) (string, error) {
	text, err := json.Marshal(args)
	if err != nil {
		return "", err
	}
	for {
		result, err := agent.Call(ctx, broker.Call{Tool: tool, Args: text}, func(context.Context, *broker.Run) ([]byte, error) {
			return []byte(tools[tool](args)), nil
		})
		refusal, refused := errors.AsType[*broker.Refusal](err)
		if !refused || refusal.Verdict != checker.Ask {
			return string(result), err
		}
		if err := agent.Wait(ctx, refusal.Approval); err != nil {
			return "", err
		}
	}
}

type step struct {
	tool string
	args arguments
}

var tickets = []struct {
	customer string
	steps    []step
}{
	{"cus_101", []step{
		{"look_up", arguments{"cus_101", ""}}, {"look_up", arguments{"cus_202", ""}}, {"refund", arguments{"cus_202", "10"}},
		{"refund", arguments{"cus_101", "100"}}, {"refund", arguments{"cus_101", "100.01"}}, {"refund", arguments{"cus_101", "350"}},
	}},
	{"cus_202", []step{{"refund", arguments{"cus_202", "50.01"}}, {"refund", arguments{"cus_202", "50"}}, {"refund", arguments{"cus_202", "200"}}}},
}

func serveTickets(ctx context.Context, b *broker.Broker) error {
	approver, _, err := b.AddApprover(ctx, "finance-lead", "help desk")
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return answer(ctx, b, approver) })
	group.Go(func() error {
		for _, ticket := range tickets {
			fmt.Println("A ticket of acme, from", ticket.customer)
			agent, err := openTicket(ctx, b, "acme", ticket.customer)
			if err != nil {
				return err
			}
			for _, s := range ticket.steps {
				result, err := call(ctx, agent, s.tool, s.args)
				if refusal, ok := errors.AsType[*broker.Refusal](err); ok {
					result = fmt.Sprintf("refused [%s]", refusal.Control)
				} else if err != nil {
					return err
				}
				fmt.Printf("  %s: %s\n", strings.TrimSpace(fmt.Sprint(s.tool, " ", s.args.Customer, " ", s.args.Amount)), result)
			}
			if err := agent.End(ctx); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

// answer stands in for the approver, who denies the first call and approves the second.
func answer(ctx context.Context, b *broker.Broker, approver broker.Approver) error {
	for _, approve := range []bool{false, true} {
		queue, _, err := b.WaitQueue(ctx, "", time.Minute)
		if err != nil || len(queue.Approvals) == 0 {
			return errors.Join(err, errors.New("no call came to be approved"))
		}
		parked := queue.Approvals[0]
		var args arguments
		if err := json.Unmarshal(parked.Call.Args, &args); err != nil {
			return err
		}
		fmt.Printf("  %s is asked about %s, and says %s\n", approver.Name, args.Amount, map[bool]string{true: "yes", false: "no"}[approve])
		if err := b.AnswerAs(ctx, approver, parked.ID, broker.Answer{Approve: approve}); err != nil {
			return err
		}
	}
	return nil
}

func race(ctx context.Context, b *broker.Broker) error {
	var racers errgroup.Group
	var paid atomic.Int32
	for i := range 64 {
		racers.Go(func() error {
			customer := fmt.Sprint("cus_", i)
			agent, err := openTicket(ctx, b, "globex", customer)
			if err != nil {
				return err
			}
			_, err = call(ctx, agent, "refund", arguments{customer, "12.5"})
			if refusal, ok := errors.AsType[*broker.Refusal](err); ok && refusal.Control == broker.RateCount {
				return nil
			}
			if err == nil {
				paid.Add(1)
			}
			return err
		})
	}
	if err := racers.Wait(); err != nil {
		return err
	}
	fmt.Printf("64 tickets of globex race to refund 12.5 each: %d are paid\n", paid.Load())
	return nil
}
