// Package trace supervises a tree of processes with ptrace. A seccomp filter
// stops each one at the system calls that name a path, and the kernel stops it
// after each exec. Call [Attach], then [Tracer.Run], on one locked thread.
//
// A path is read from the process's memory, which another of its threads can
// change before the kernel reads it. So nothing that must hold may rest on
// [Handler.Before]. [Handler.Started] has no such race.
package trace
