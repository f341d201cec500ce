// Command umwelt checks, compiles and enforces a world and a policy.
package main

import (
	"os"
	"runtime"
	"runtime/debug"

	"github.com/umwelt-policy/umwelt/internal/cli"
)

func main() {
	collectLater()
	os.Exit(cli.Main(os.Args[1:]))
}

// collectLater puts off the first garbage collection, from 4 MB to 32 MB. Most runs then end without one.
func collectLater() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(800)
	runtime.AddCleanup(new([32]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
