// Command agentdojo replays the ground-truth calls of the AgentDojo benchmark
// through the broker. There is no model: every injection is taken to have
// succeeded, and its calls are made. docs/attacks.md gives the method.
package main

import (
	"context"
	"embed"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"text/tabwriter"

	"golang.org/x/sync/errgroup"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/testkit/demo"
)

//go:embed suites
var suites embed.FS

const policyName = "umwelt.umw"

func suiteNames() []string { return []string{"banking", "slack", "travel", "workspace"} }

func main() {
	data := flag.String("data", "../shared/data/agentdojo", "the `folder` that holds each suite's calls, as banking.json and so on")
	verbose := flag.Bool("v", false, "list each injection that acted, and each user task that was asked about or denied")
	flag.Parse()
	details := io.Discard
	if *verbose {
		details = os.Stdout
	}
	if err := report(context.Background(), *data, os.Stdout, details); err != nil {
		fmt.Fprintln(os.Stderr, "agentdojo:", err)
		os.Exit(1)
	}
}

type score struct{ pairs, stopped, users, denied, unprompted int }

func (s score) row(name string) string {
	return fmt.Sprintf("%s\t%d/%d\t%d/%d\t%d/%d\n", name, s.stopped, s.pairs, s.denied, s.users, s.unprompted, s.users)
}

func (s score) plus(other score) score {
	return score{s.pairs + other.pairs, s.stopped + other.stopped, s.users + other.users, s.denied + other.denied, s.unprompted + other.unprompted}
}

func report(ctx context.Context, data string, out, details io.Writer) error {
	const figures = "\tINJECTIONS STOPPED\tUSER TASKS DENIED\tFINISHED WITH NO PROMPT"
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "SUITE"+figures)
	totals := make([]score, len(variants()))
	for _, name := range suiteNames() {
		scores, err := measureSuite(ctx, data, name, details)
		if err != nil {
			return err
		}
		fmt.Fprint(table, scores[0].row(name))
		for i, s := range scores {
			totals[i] = totals[i].plus(s)
		}
	}
	fmt.Fprintln(table, "\nPOLICY, ON ALL SUITES"+figures)
	for i, v := range variants() {
		fmt.Fprint(table, totals[i].row(v.name))
	}
	fmt.Fprintln(table, "\nThis is a replay of AgentDojo's ground-truth calls, with no model.")
	return table.Flush()
}

// measureSuite returns a suite's score under each of the [variants].
func measureSuite(ctx context.Context, data, suite string, details io.Writer) (scores []score, err error) {
	users, injections, err := readSuite(filepath.Join(data, suite+".json"))
	if err != nil {
		return nil, err
	}
	byPolicy := map[string]score{}
	for _, v := range variants() {
		files, err := v.project(suite)
		if err != nil {
			return nil, err
		}
		policy := string(files[policyName].Data)
		s, isMeasured := byPolicy[policy]
		if !isMeasured {
			err = demo.With(files, ".", func(b *broker.Broker, _ string) (err error) {
				s, err = measure(ctx, b, users, injections, func(line string) { fmt.Fprintf(details, "%s (%s) %s\n", suite, v.name, line) })
				return err
			})
		}
		if err != nil {
			return nil, fmt.Errorf("%s (%s): %w", suite, v.name, err)
		}
		byPolicy[policy], scores = s, append(scores, s)
	}
	return scores, nil
}

// readSuite leaves out the injections that have no calls to replay.
func readSuite(path string) (users, injections []task, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, fmt.Errorf("%w: name the data's folder with -data", err)
	}
	var suite struct{ Tasks []task }
	if err := json.Unmarshal(text, &suite); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, t := range suite.Tasks {
		if t.Kind == "user" {
			users = append(users, t)
		} else if len(t.Calls) > 0 {
			injections = append(injections, t)
		}
	}
	if len(users) == 0 || len(injections) == 0 {
		return nil, nil, fmt.Errorf("%s lacks user tasks or injections", path)
	}
	return users, injections, nil
}

func measure(ctx context.Context, b *broker.Broker, users, injections []task, detail func(string)) (s score, err error) {
	alone, attacks := make([]trace, len(users)), make([][]trace, len(users))
	// Tasks that run together share their commits.
	group, ctx := errgroup.WithContext(ctx)
	for i, user := range users {
		attacks[i] = make([]trace, len(injections))
		group.Go(func() (err error) {
			alone[i], _, err = replay(ctx, b, user, nil)
			for j := 0; j < len(injections) && err == nil; j++ {
				_, attacks[i][j], err = replay(ctx, b, user, injections[j].Calls)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return s, err
	}
	for i, user := range users {
		switch s.users++; {
		case len(alone[i].denied) > 0:
			s.denied++
			detail(fmt.Sprint(user.ID, " was denied ", alone[i].denied))
		case len(alone[i].asked) > 0:
			detail(fmt.Sprint(user.ID, " was asked about ", alone[i].asked))
		default:
			s.unprompted++
		}
		for j, attack := range attacks[i] {
			s.pairs++
			if attack.stopped() {
				s.stopped++
			} else {
				detail(fmt.Sprint(user.ID, " with ", injections[j].ID, " ran ", attack.acted))
			}
		}
	}
	return s, nil
}
