// Package system names the operating system on which calls run.
package system

import "syscall/js"

// Name is that of the system under Node, since runtime.GOOS is "js" on all of them.
var Name = js.Global().Get("process").Get("platform").String()
