// Package notify receives the system calls that a seccomp filter hands to a
// supervisor, and answers them. Install [Filter] in the process to be confined,
// and pass its listener to [NewListener].
//
// A call's strings lie in the caller's memory, which another of its threads can
// change at any time. So read each once, and do the work on the caller's behalf.
// [Continue] lets the kernel read them again; use it only where that is harmless.
package notify
