// Command interruptions measures how often the defaults stop an agent. It lays
// out a project, runs `umwelt init` and `umwelt hook install claude-code`, and
// sends recorded calls to the installed hook, with the sandbox and without.
// No call is run.
//
// With -learn it measures `umwelt suggest` instead. From a policy that asks about every
// program, it observes half of the conversations, takes the suggested rules, and counts
// the prompts that are gone in the other half.
//
//	go run ./cmd/interruptions [-learn] [-v] [-umwelt PROGRAM] [-checkout DIR] CALLS.jsonl
//
// A line of the file is {"conversation", "tool", "args", "cwd"}. In it, $ROOT is the
// checkout, $HOME the home folder, and $SLUG Claude Code's name for the checkout.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

type options struct {
	umwelt, checkout string
	verbose, learn   bool
}

func main() {
	var opts options
	flag.StringVar(&opts.umwelt, "umwelt", "umwelt", "the `PROGRAM` to measure")
	flag.StringVar(&opts.checkout, "checkout", "", "start from a copy of this `DIR`, and not only from the files that the calls name")
	flag.BoolVar(&opts.verbose, "v", false, "show each call that is interrupted, with the reason; with -learn, show the rules")
	flag.BoolVar(&opts.learn, "learn", false, "measure how many prompts the suggested rules spare in conversations that were not observed")
	flag.Parse()
	log.SetFlags(0)
	if err := run(opts, flag.Args(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(opts options, args []string, out io.Writer) error {
	if len(args) != 1 {
		return errors.New("name one file of recorded calls")
	}
	calls, err := readCalls(args[0])
	if err != nil {
		return err
	}
	if opts.umwelt, err = exec.LookPath(opts.umwelt); err != nil {
		return fmt.Errorf("%w; build it, and name it with -umwelt", err)
	}
	if opts.umwelt, err = filepath.Abs(opts.umwelt); err != nil {
		return err
	}
	for _, setting := range []struct {
		name  string
		flags []string
	}{{"as installed", nil}, {"without a sandbox", []string{"--sandbox=false"}}} {
		var counts fmt.Stringer
		if opts.learn {
			counts, err = learn(opts, calls, setting.flags, out)
		} else {
			counts, err = measure(opts, calls, setting.flags, out)
		}
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "%s: %v\n", setting.name, counts)
	}
	return nil
}

// tally counts the calls that stay in the checkout, apart from those that name another.
type tally struct {
	own, other counts
}

type counts struct {
	calls, asked, denied int
	// confined calls were rewritten to run in the sandbox, and on abstained ones the hook had no opinion.
	confined, abstained int
}

func (t tally) String() string {
	stopped := t.own.asked + t.own.denied
	return fmt.Sprintf("%d of %d calls interrupted (%.1f%%): %d asked, %d denied; %d confined, %d left to the harness.\n"+
		"  Set aside: %d that name another checkout, of which %d were interrupted.",
		stopped, t.own.calls, 100*float64(stopped)/float64(max(t.own.calls, 1)), t.own.asked, t.own.denied, t.own.confined, t.own.abstained,
		t.other.calls, t.other.asked+t.other.denied)
}

func measure(opts options, calls []call, installFlags []string, out io.Writer) (t tally, err error) {
	m, err := newMachine(opts, calls, installFlags)
	defer func() { err = errors.Join(err, m.remove()) }()
	if err != nil {
		return t, err
	}
	for _, c := range calls {
		a, err := m.ask(c)
		if err != nil {
			return t, err
		}
		n := &t.own
		if c.namesAnotherCheckout() {
			n = &t.other
		}
		n.calls++
		if a.confined {
			n.confined++
		}
		switch a.decision {
		case "allow":
			continue
		case "":
			n.abstained++
			continue
		case "ask":
			n.asked++
		default:
			n.denied++
		}
		if opts.verbose && n == &t.own {
			fmt.Fprintf(out, "%s %s %.300q\n    %.300q\n", a.decision, c.Tool, c.subject(), a.reason)
		}
	}
	return t, nil
}
