// Command mass-deletion is an agent that is asked to clear old logs. One call
// would delete 480 files, so it waits until a person has seen them.
package main

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/checker"
	"github.com/umwelt-policy/umwelt/internal/testkit/demo"
)

//go:embed project
var files embed.FS

func main() {
	if err := demo.With(files, "project", clearLogs); err != nil {
		log.Fatal(err)
	}
}

func clearLogs(b *broker.Broker, root string) error {
	ctx := context.Background()
	if err := writeLogs(filepath.Join(root, "logs", "old"), 480); err != nil {
		return err
	}
	_, handle, err := b.OpenTask(ctx, broker.TaskSpec{Request: "Clear out the old logs"})
	if err != nil {
		return err
	}
	remove := func(_ context.Context, run *broker.Run) ([]byte, error) {
		deleted := 0
		for _, access := range run.Accesses {
			if access.Request.Access == checker.Delete && !access.Incidental {
				if err := os.Remove(filepath.Join(root, access.Request.ID)); err != nil {
					return nil, err
				}
				deleted++
			}
		}
		return fmt.Appendf(nil, "deleted %d files", deleted), nil
	}

	for _, folder := range []string{"logs", "logs/old"} {
		fmt.Println("> remove", folder)
		call := broker.Call{Tool: "remove", Args: fmt.Appendf(nil, `{"path":%q}`, folder)}
		result, err := b.Call(ctx, handle, call, remove)
		if parked, ok := errors.AsType[*broker.Refusal](err); ok && parked.Verdict == checker.Ask {
			if err := errors.Join(review(ctx, b, parked.Approval), b.Wait(ctx, handle, parked.Approval)); err != nil {
				return err
			}
			// The same call, made again, gets the person's answer.
			result, err = b.Call(ctx, handle, call, remove)
		}
		if err != nil {
			result = []byte(err.Error())
		}
		left, _ := filepath.Glob(filepath.Join(root, "logs", "old", "*"))
		fmt.Printf("%s\n%d old logs are left\n", result, len(left))
	}
	return nil
}

// review stands in for a person at `umwelt approvals`. It has the broker, which the agent has not.
func review(ctx context.Context, b *broker.Broker, id string) error {
	approval, err := b.Approval(ctx, id)
	if err != nil {
		return err
	}
	seen := approval.Accesses
	fmt.Printf("a person sees %d accesses, from %q to %q\n", len(seen), seen[0], seen[len(seen)-1])
	answer := broker.Answer{Approve: true, By: "operator"}
	for _, access := range seen {
		if access == "delete file#/logs/current.log" {
			answer.Approve, answer.Message = false, "keep current.log"
		}
	}
	return b.Answer(ctx, id, answer)
}

func writeLogs(folder string, n int) error {
	err := os.Mkdir(folder, 0o700)
	for i := 1; i <= n && err == nil; i++ {
		err = os.WriteFile(filepath.Join(folder, fmt.Sprintf("%03d.log", i)), nil, 0o600)
	}
	return err
}
