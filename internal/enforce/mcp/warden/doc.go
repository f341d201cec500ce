// Package warden runs a program so that nothing which it starts outlives it, or
// the process that called [Start].
//
// On Unix the current binary runs again as the program's parent, which needs no
// code in main. That warden ends the program's process group, and on Linux also
// the descendants that have left it, as a browser or a daemon does. On Windows
// only the program itself is ended, and only by [Process.Kill].
package warden
