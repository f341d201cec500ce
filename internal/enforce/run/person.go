package run

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/umwelt-policy/umwelt/broker"
	"github.com/umwelt-policy/umwelt/internal/enforce/gate"
)

const terminalFile = "/dev/tty"

// person returns whoever can be asked about the command, or nil.
func (c *Command) person() *gate.Person {
	switch {
	case c.Wait:
		return &gate.Person{Ask: c.announce}
	case c.isWatched():
		return &gate.Person{Name: "the terminal", Ask: c.confirm}
	}
	return nil
}

// announce says what waits in the approvals queue.
func (c *Command) announce(_ context.Context, a broker.Approval) gate.Reply {
	fmt.Fprintf(c.Stderr, "umwelt: this needs approval:\n%sumwelt: waiting for `umwelt approvals approve %s`\n", gate.Describe(a), a.ID)
	return gate.InQueue
}

// isWatched says that a person is at the terminal. A harness that captures the
// output may have a terminal too, but nobody would see a question on it.
func (c *Command) isWatched() bool {
	if f, ok := c.Stderr.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return false
	}
	tty, err := os.Open(terminalFile)
	return err == nil && tty.Close() == nil
}

// confirm asks on the terminal itself, so that piped input cannot answer. Anything but yes is no.
func (c *Command) confirm(ctx context.Context, a broker.Approval) gate.Reply {
	// A sandboxed command that holds the terminal could type the answer itself.
	if process := c.process.Load(); process != nil {
		giveBack, ok := process.BorrowTerminal()
		if !ok {
			return gate.Silence
		}
		defer giveBack()
	}
	tty, err := os.Open(terminalFile)
	if err != nil {
		return gate.Silence
	}
	defer tty.Close()
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(interrupted)

	fmt.Fprintf(c.Stderr, "umwelt: this needs your approval:\n%sAllow? [y/N] ", gate.Describe(a))
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(tty).ReadString('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		if slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line))) {
			return gate.Yes
		}
	case <-ctx.Done():
		fmt.Fprintln(c.Stderr)
	case <-interrupted:
		fmt.Fprintln(c.Stderr)
	}
	return gate.No
}
