// Command umwelt-broker serves the broker over HTTP. It is a binary of its own
// so that hooks do not pay for its drivers at every start.
package main

import (
	"os"

	"github.com/umwelt-policy/umwelt/internal/cli/daemon"
)

func main() { os.Exit(daemon.Main(os.Args[1:], os.Stdout, os.Stderr)) }
