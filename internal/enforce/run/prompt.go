package run

import (
	"bufio"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/umwelt-policy/umwelt/internal/base/diag"
)

const terminalFile = "/dev/tty"

// canPrompt says that a person is watching. A harness that captures the output
// may have a terminal too, but nobody would see a question on it.
func (r *Command) canPrompt() bool {
	if f, ok := r.Stderr.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return false
	}
	tty, err := os.Open(terminalFile)
	return err == nil && tty.Close() == nil
}

// confirm asks on the terminal itself, so that piped input cannot answer. Anything but yes is no.
func (r *Command) confirm(title string, lines []string) bool {
	tty, err := os.Open(terminalFile)
	if err != nil {
		return false
	}
	defer tty.Close()
	interrupted := make(chan os.Signal, 1)
	signal.Notify(interrupted, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(interrupted)

	fmt.Fprintln(r.Stderr, "umwelt:", title)
	for _, line := range lines {
		fmt.Fprintln(r.Stderr, " ", diag.Printable(line))
	}
	fmt.Fprint(r.Stderr, "Allow? [y/N] ")
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(tty).ReadString('\n')
		answer <- line
	}()
	select {
	case line := <-answer:
		return slices.Contains([]string{"y", "yes"}, strings.ToLower(strings.TrimSpace(line)))
	case <-interrupted:
		fmt.Fprintln(r.Stderr)
		return false
	}
}
