// Package stage keeps the private folder that a sandbox has as its root. The
// folder starts nearly empty. A file is put there when a process first names
// it, if the [Source] has it, and its bytes when it is first opened. Nothing of
// the host's is mounted, so no race or trick reaches a file that was left out.
//
// Call [New], then [Stage.Resolve] for each path used. [Stage.Changes] finds
// what the processes changed, and [Stage.Apply] takes one change to the host.
//
// The processes can swap any part of the folder for a link at any time, so all
// access to it refuses to follow links.
package stage
