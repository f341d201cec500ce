// Package inside is the first process in a sandbox. Bubblewrap starts the running
// binary again with [Marker] as its first argument. This package's init then
// holds the namespaces open, and starts each command that a supervisor asks for
// under that supervisor's own seccomp filter. It decides nothing.
//
// It imports next to nothing, so that it runs before the other packages start.
package inside
