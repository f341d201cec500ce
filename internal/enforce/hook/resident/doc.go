// Package resident keeps one process that answers hooks, so that each need not start the
// whole program, decode the table and open the database. A hook that has answered by itself
// calls [Offer], and later hooks then find the process by themselves; see package thin.
//
// The process does what the hook would have done: it runs the same command, with the hook's
// arguments, environment, folder and parent. So it takes one call at a time, and only from
// a process that sees the same machine as it does. It keeps nothing that a file could
// have changed, and leaves at the first failure. It exists only on Linux.
package resident

import "io"

// Flag is the flag of `umwelt hook` that starts the process. Its value is the socket.
const Flag = "resident"

// Command runs a command line, and returns its exit status.
type Command func(args []string, stdin io.Reader, stdout, stderr io.Writer) int
