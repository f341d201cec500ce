// Package front lets `umwelt run` exit while its supervisor stays.
//
// A command of a conversation may leave a server running, which needs its
// supervisor, while the harness waits for `umwelt run` to exit. So the process that
// the harness started is only a front. It starts the supervisor, hands it signals,
// and exits with the status that it is told. The supervisor calls [Behind].
//
// A program becomes a front as this package is initialised. That comes before
// nearly all other packages, since it imports so few, and so costs little. Keep it so.
package front

// HarnessMarker is a file that exists only in a harness's sandbox, from where commands are relayed and need no front.
const HarnessMarker = "/etc/umwelt-harness"
