// Package inside is the first code that runs in a sandbox. Bubblewrap starts
// the running binary again with [Marker] as its first argument; this package's
// init then gives up what bubblewrap leaves, and becomes the command.
//
// It imports next to nothing, so that it runs before the other packages start.
package inside
