package broker_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/broker/grants"
)

func Example() {
	ctx := context.Background()
	opts, err := grants.Load(grants.Files{Dir: "testdata/example"})
	if err != nil {
		log.Fatal(err)
	}
	if opts.State, err = os.MkdirTemp("", "state"); err != nil {
		log.Fatal(err)
	}
	b, err := broker.Open(opts)
	if err != nil {
		log.Fatal(err)
	}

	// The operator opens a task, and gives the agent only the Agent of its handle.
	_, handle, err := b.OpenTask(ctx, broker.TaskSpec{
		Request: "Send the minutes to bob@example.com",
		Grants:  []broker.Grant{{Tool: "send_mail", MaxCalls: 1}},
	})
	if err != nil {
		log.Fatal(err)
	}
	agent := b.Agent(handle)

	// Each of the agent's calls goes through the broker.
	send := func(_ context.Context, _ *broker.Run) ([]byte, error) { return []byte("sent"), nil }
	for _, args := range []string{`{"to":"eve@example.org"}`, `{"to":"bob@example.com"}`, `{"to":"bob@example.com"}`} {
		if result, err := agent.Call(ctx, broker.Call{Tool: "send_mail", Args: []byte(args)}, send); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(string(result))
		}
	}
	fmt.Println(b.Close(), os.RemoveAll(opts.State))
	// Output:
	// denied [egress]: recipient#eve@example.org: no rule grants it
	// sent
	// denied [rate_count]: tool#send_mail: the task has used up its calls: the cap is 1 (grants:1)
	// <nil> <nil>
}
