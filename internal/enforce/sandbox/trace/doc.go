// Package trace follows a tree of processes with ptrace: it stops each after an
// exec, so that the program can be judged before its first instruction, holds
// them to their caps, and has the kernel kill them all if the tracer dies. Call
// [Attach], then [Tracer.Run], on one locked thread.
package trace
